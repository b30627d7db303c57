"""The manual's examples run, in order, among sample files of the names that they use; its links resolve."""

import glob
import os
import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from doc_samples import write_samples

import kb as package

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK = {"refine": ["--effort", "0.02"]}


def examples(page):
    return re.findall(r"^```(sh|python|sql)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run_shell(kb, text):
    for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
        words = shlex.split(line, comments=True)
        if words[0] == "kb" and not {"|", ">"} & set(words):
            expanded = (name for word in words[1:] for name in sorted(glob.glob(word)) or [word])  # noqa: PTH207
            kb(*expanded, *QUICK.get(words[1], ()))
        else:
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(line, shell=True, check=True, env=os.environ | {"PATH": path})


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, kb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_samples(" ".join(text for _, text in examples(page)))
    names = {}
    for language, text in examples(page):
        if language == "sh":
            run_shell(kb, text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        else:
            write_samples("mirror")
            package.ingest("mirror", db="example.sqlite")
            with closing(sqlite3.connect("example.sqlite")) as connection:
                assert connection.execute(text).fetchall()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page_and_the_api_page_every_name():
    readme, api = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/python.md"))
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in package.__all__ if not re.search(rf"`(kb\.)?{name}\b", api)] == []
    assert all(callable(getattr(package, name)) for name in package.__all__)
