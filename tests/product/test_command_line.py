"""What holds for all commands."""

import filecmp
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import click
import pytest
from doc_samples import write_samples

from kb.cli import main

KB = Path(sys.executable).with_name("kb")


def commands(group=main, prefix=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*prefix, name))
        else:
            yield (*prefix, name), command


def test_a_short_option_always_stands_for_the_same_long_one():
    meanings = defaultdict(set)
    for _, command in commands():
        for option in command.params:
            if len(option.opts) == 2:
                meanings[min(option.opts, key=len)].add(max(option.opts, key=len))
    assert meanings["-o"] == {"--output"}
    assert {short: names for short, names in meanings.items() if len(names) > 1} == {}


def test_every_command_and_option_has_help():
    silent = [
        (*name, option.name)
        for name, command in commands()
        for option in [command, *(own for own in command.params if isinstance(own, click.Option))]
        if not option.help
    ]
    assert silent == []


def test_help_loads_no_heavy_library():
    code = "import sys, kb.cli; kb.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "matplotlib", "sqlalchemy"} & set(loaded)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("kb exp", "plain,export"),
        ("kb export bounds --format cha", "plain,charmm"),
        ("kb score mo", "file,mo"),
    ],
)
def test_shell_completion(typed, offered):
    settings = {"_KB_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert subprocess.check_output(KB, env=os.environ | settings, text=True).split() == [offered]


def test_the_run_that_compiles_gives_what_later_runs_give(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    write_samples("protein.fasta noe.tbl")
    refine = ["refine", "protein.fasta", "-r", "noe.tbl", "--models", "1", "--effort", "0.05"]
    for output in ("first.pdb", "second.pdb"):
        subprocess.run([KB, *refine, "-o", output], check=True, capture_output=True)
    assert filecmp.cmp("first.pdb", "second.pdb", shallow=False)
