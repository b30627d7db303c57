"""Which distances are exported, under which names, and whether the files are valid in their formats."""

import importlib
import json

import numpy as np
import pynmrstar
import pytest
from synthetic import atom_lines, write_entry

from kb.formats.exports import BOUNDS_FORMATS, FORMATS, POTENTIAL_FORMATS
from kb.store.knowledge_base import KnowledgeBase


@pytest.fixture
def table(kb, tmp_path):
    """Export bounds as TSV and return {(chain1, res1, atom1, chain2, res2, atom2): (lower, upper)}."""

    def export(*arguments):
        kb("export", "bounds", *arguments, "--format", "tsv", "-o", tmp_path / "bounds")
        header, *rows = (line.split("\t") for line in (tmp_path / "bounds").read_text().splitlines())
        assert header == ["chain1", "res1", "atom1", "chain2", "res2", "atom2", "lower", "upper"]
        return {tuple(row[:6]): (float(row[6]), float(row[7])) for row in rows}

    return export


def residue_pairs(bounds):
    return {(key[0] + key[1], key[3] + key[4]) for key in bounds}


def test_bounds_are_those_of_the_queries(table):
    bounds, sequence = table("--sequence", "awgp", "-k", 3), "AWGP"
    assert len(bounds) == 25 + 20 + 20 + 20 + 25
    knowledge = KnowledgeBase()
    for (_, first, a, _, last, b), limits in bounds.items():
        window = sequence[int(first) - 1 : int(last)]
        found = knowledge.query(f"{window[0]}:{a}", f"{window[-1]}:{b}", via=window[1:-1], k=3)
        assert limits == pytest.approx((found.lower, found.upper), abs=2e-3)


def test_breaks_cis_peptides_and_numbering(table, tmp_path):
    lines = atom_lines(np.random.default_rng(0), "AAPAAAAAA", "B", first=-1, cis=[1], missing=[5])
    text = "\n".join(lines).replace("B   2 ", "B   1A").replace("B   7 ", "B  40 ")
    (tmp_path / "in.pdb").write_text(text)
    expected = "B-1 B0, B1 B1A, B1 B3, B1A B3, B5 B6, B5 B40, B6 B40"
    assert residue_pairs(table(tmp_path / "in.pdb")) == {tuple(pair.split()) for pair in expected.split(",")}
    assert residue_pairs(table(tmp_path / "in.pdb", "--residues", "B:-1-0, 6-40")) == {
        ("B-1", "B0"),
        ("B6", "B40"),
    }
    assert residue_pairs(table("--sequence", "AAP/GG", "--cis", "A:3")) == {("A1", "A2"), ("B1", "B2")}


def test_secondary_structure_narrows_the_bounds_from_any_source(table, tmp_path):
    sequence, letters, key = "ACDEFGHIK", "CHHHHCEEE", ("A", "2", "CA", "A", "4", "CA")
    files = {
        "a.ss2": "# PSIPRED\r\n\r\n"
        + "".join(
            f"{n:4} {r} {s}  0.1 0.8 0.1\r\n"
            for n, (r, s) in enumerate(zip(f"M{sequence}", f"C{letters}", strict=True), 1)
        ),
        "a.horiz": f"Conf: 999999999\nPred: {letters}\n  AA: {sequence}\n",
        "a.txt": ">mine\n-hhhh\n-eee\n",
    }
    given = table("--sequence", sequence, "--ss", letters)
    assert np.ptp(given[key]) < 0.4 * np.ptp(table("--sequence", sequence)[key])
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        assert table("--sequence", sequence, "--ss", tmp_path / name) == given


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--sequence A -o a.tbl", "nothing to restrain"),
        ("--sequence AC$D -o a.tbl", "position 3"),
        ("--sequence ACD -o a.xyz", "--format"),
        ("--sequence ACD -o a.itp", "pdb2gmx"),
        ("--sequence ACD/ACD -o a.upl", "shares its label"),
        ("--sequence ACD -o a.tbl --ss HH", "2 letters for 3 residues"),
        ("--sequence ACD -o a.tbl --residues 7-9", "7-9"),
        ("missing.pdb -o a.tbl", "No such file"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(kb, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in kb("export", "bounds", *arguments.split(), status=1).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", BOUNDS_FORMATS)
def test_users_text_stays_out_of_scripts(kb, tmp_path, name):
    file, output = write_entry(tmp_path / "in.pdb", "1abc", "ACD"), tmp_path / 'x"\nstop $(boom)'
    printed = json.loads(kb("export", "bounds", file, "--format", name, "-o", output, "--json").stdout)
    assert "boom" not in output.read_text() + "".join(printed["instructions"])
    file.write_text(file.read_text().replace(" A   ", ' "   '))
    assert (
        "letters or digits" in kb("export", "bounds", file, "--format", name, "-o", output, status=1).stderr
    )


def syntax_errors(grammar, path):
    from antlr4 import CommonTokenStream, FileStream
    from antlr4.error.ErrorListener import ErrorListener

    errors = []

    class Listener(ErrorListener):
        def syntaxError(self, recognizer, symbol, line, column, message, error):
            errors.append((line, message))

    def load(part):
        return getattr(importlib.import_module(f"wwpdb.utils.nmr.mr.{grammar}MR{part}"), f"{grammar}MR{part}")

    lexer = load("Lexer")(FileStream(str(path)))
    parser = load("Parser")(CommonTokenStream(lexer))
    for stage in (lexer, parser):
        stage.removeErrorListeners()
        stage.addErrorListener(Listener())
    getattr(parser, f"{'xplor_nih' if grammar == 'Xplor' else grammar.lower()}_mr")()
    return errors


@pytest.mark.parametrize(
    ("kind", "name"),
    [("bounds", name) for name in ("cns", "xplor", "charmm", "cyana", "amber", "rosetta")]
    + [("potentials", name) for name in ("cns", "charmm", "rosetta")],
)
def test_the_wwpdb_grammars_accept_the_files(kb, tmp_path, kind, name):
    chains = "GG" if name == "cyana" else ["GG", "GG"]
    file = write_entry(tmp_path / "in.pdb", "1abc", chains, first=5)
    kb("export", kind, file, "--format", name, "-o", tmp_path / f"out{FORMATS[name].extension}")
    for path in tmp_path.glob("out*"):
        assert syntax_errors(name.capitalize(), path) == []
        path.write_text(path.read_text() + "\n) 1 (\n")
        assert syntax_errors(name.capitalize(), path) != []


def test_nef_holds_the_same_bounds(kb, table, tmp_path):
    kb("export", "bounds", "--sequence", "ACD/EG", "-o", tmp_path / "out.nef")
    entry = pynmrstar.Entry.from_file(str(tmp_path / "out.nef"), raise_parse_warnings=True)
    tags = [f"{tag}_{n}" for n in (1, 2) for tag in ("chain_code", "sequence_code", "atom_name")]
    rows = entry.get_loops_by_category("nef_distance_restraint")[0].get_tag(
        [*tags, "lower_limit", "upper_limit"]
    )
    assert {tuple(row[:6]): (float(row[6]), float(row[7])) for row in rows} == table("--sequence", "ACD/EG")
    assert entry.get_tag("_nef_sequence.linking") == ["start", "middle", "end", "start", "end"]


@pytest.mark.parametrize("kind", ["bounds", "potentials"])
def test_plots(kb, tmp_path, kind):
    file = write_entry(tmp_path / "in.pdb", "1abc", "ACDEFG")
    kb(
        "export",
        kind,
        file,
        "--format",
        POTENTIAL_FORMATS[-1],
        "-o",
        tmp_path / "out",
        "--plot",
        tmp_path / "a.svg",
    )
    assert "<svg" in (tmp_path / "a.svg").read_text()
