"""`kb fold` from end to end."""

import csv
import json

import numpy as np
import pytest
from fold_samples import SEQUENCE, TOPOLOGY, protein, write_inputs, write_trace

import kb as package
from kb.folds.confidence import Calibration, Verdict
from kb.folds.topology import FoldTopology
from kb.formats.coordinates import read_structure
from kb.plots.folds import plot_folds
from kb.structure.chemistry import CA, HEAVY_ATOMS, sequence_of
from kb.structure.superposition import rmsd
from kb.tasks.fold_inputs import read_family

QUICK = ("--effort", 0.15, "--models", 2, "--jobs", 1)


def ranking(folder):
    with (folder / "ranking.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def evidence_of(path, **inputs):
    return read_family(path, package.KnowledgeBase("bundled"), package.FoldInputs(**inputs)).evidence


def write_uncoupled(path):
    random = np.random.default_rng(0)
    rows = np.where(
        random.random((300, len(SEQUENCE))) < 0.5,
        list(SEQUENCE),
        random.choice(list("ACDEFGHIKLMNPQRSTVWY"), (300, len(SEQUENCE))),
    )
    path.write_text("".join(f">s{n}\n{''.join(row)}\n" for n, row in enumerate([SEQUENCE, *rows])))
    return path


def test_true_contacts_give_the_fold_as_complete_ranked_models(kb, tmp_path):
    inputs, out = write_inputs(tmp_path, tag="HHHHH"), tmp_path / "out"
    reference = write_trace(tmp_path / "true.pdb", protein()[0])
    options = ("--columns", "6-45", "--reference", reference, "--plot", tmp_path / "folds.svg", "--json")
    result = json.loads(kb("fold", *inputs, "-o", out, *QUICK, "--force", *options).stdout)
    assert result["lattice_folds"] > 0
    assert result["reference_topology"] == str(FoldTopology.parse(TOPOLOGY))
    assert sorted(path.name for path in out.iterdir()) == ["model_1.pdb", "model_2.pdb", "ranking.tsv"]
    first, second = ranking(out)
    assert first["true_fold"] == "True" and float(first["score"]) >= float(second["score"])
    product = float(first["structure_score"]) * float(first["contact_score"])
    assert float(first["score"]) == pytest.approx(product**0.5, abs=1e-3)
    model = read_structure(out / "model_1.pdb")
    assert sequence_of(model.types) == SEQUENCE and model.number.tolist() == list(range(6, 46))
    assert model.linked[:-1].all()
    assert (model.slots >= 0).sum() == sum(len(HEAVY_ATOMS[kind]) for kind in model.types)
    assert rmsd(model.positions(CA), protein()[0]) == pytest.approx(float(first["rmsd"]), abs=0.01)
    assert float(first["rmsd"]) < 3.5
    assert (tmp_path / "folds.svg").stat().st_size > 5000
    assert "choose another folder" in kb("fold", *inputs, out, "-o", out, status=1).stderr


def test_a_seed_gives_the_same_models_with_any_jobs(kb, tmp_path):
    inputs = write_inputs(tmp_path)
    for name, options in {"one": (), "two": ("--jobs", 2), "other": ("--seed", 1)}.items():
        kb("fold", *inputs, "-o", tmp_path / name, *QUICK, "--effort", 0.1, "--force", *options)
    one, two, other = ((tmp_path / name / "model_1.pdb").read_text() for name in ("one", "two", "other"))
    assert one == two != other


def test_without_a_lattice_the_contacts_fold_it(kb, tmp_path):
    inputs = write_inputs(tmp_path)
    (tmp_path / "query.ss").write_text("C" * len(SEQUENCE))
    result = json.loads(kb("fold", *inputs, "-o", tmp_path / "out", *QUICK, "--force", "--json").stdout)
    assert result["lattice_folds"] == 0 and result["ranking"][0]["origin"] == "contacts"
    assert result["ranking"][0]["contact_score"] > 0.6


def test_uncoupled_columns_get_no_fold_and_leave_no_stale_model(kb, tmp_path):
    alignment, out = write_uncoupled(tmp_path / "family.fasta"), tmp_path / "out"
    forced = kb("fold", alignment, "-o", out, *QUICK, "--effort", 0.01, "--force")
    assert "Do not rely" in forced.stderr and len(ranking(out)) == 2
    (out / "notes.txt").write_text("mine")
    result = kb("fold", alignment, "-o", out, "--json")
    assert json.loads(result.stdout)["verdict"] == "no fold" and "shuffled" in result.stderr
    assert sorted(path.name for path in out.iterdir()) == ["notes.txt", "ranking.tsv"] and not ranking(out)


def test_ranking_by_uncoupled_columns_is_flagged(kb, tmp_path):
    decoy = write_trace(tmp_path / "decoy.pdb", protein()[0])
    assert "do not rely" in kb("fold", write_uncoupled(tmp_path / "family.fasta"), decoy).stderr


def test_random_contacts_get_no_fold(kb, tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "query.fasta").write_text(f">query\n{SEQUENCE * 2}\n")
    scores = random.random((2 * len(SEQUENCE),) * 2)
    np.savetxt(tmp_path / "noise.mat", scores + scores.T)
    options = ("--contacts", tmp_path / "noise.mat", "-o", tmp_path / "out", "--jobs", 1, "--effort", 0.2)
    result = json.loads(kb("fold", tmp_path / "query.fasta", *options, "--json").stdout)
    assert result["verdict"] == "no fold" and not result["ranking"]


def test_stronger_signs_give_a_better_verdict():
    calibration = Calibration.bundled()
    signs = np.array([[1, 2.0, 0.6, 0.3], [1, 2.6, 0.8, 0.55], [1, 3.4, 1.0, 0.85]])
    verdicts = [Verdict.of(calibration.confidence(calibration.expected_tm_score(row))) for row in signs]
    assert verdicts == ["no fold", "tentative", "confident"]


def test_decoys_are_ranked_by_the_contacts(kb, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs, ca = write_inputs(tmp_path), protein()[0]
    (tmp_path / "decoys").mkdir()
    write_trace(tmp_path / "decoys" / "a_swollen.pdb", ca * [2.5, 1, 2.5])
    write_trace(tmp_path / "decoys" / "b_short.pdb", ca[:30], SEQUENCE[:30])
    write_trace(tmp_path / "decoys" / "c_other.pdb", ca, "W" * len(ca))
    write_trace(tmp_path / "=true.pdb", ca)
    options = ("-o", "out", "--reference", "=true.pdb", "--plot", "ranks.png")
    result = kb("fold", *inputs, "decoys", "=true.pdb", *options, status=1)
    assert "c_other.pdb: no chain has the sequence" in result.stderr and "differ" in result.stderr
    rows = ranking(tmp_path / "out")
    true, short, swollen = rows[0], *sorted(rows[1:], key=lambda row: row["residues"])
    assert [row["file"] for row in (true, short)] == ["./=true.pdb", "decoys/b_short.pdb"]
    assert [row["residues"] for row in (true, short, swollen)] == ["40", "30", "40"]
    assert [float(row["tm_score"]) for row in (true, short)] == [1.0, 0.75]
    for name in ("contact_score", "packing_score"):
        assert float(true[name]) > 2 * max(float(short[name]), float(swollen[name]))
    assert (tmp_path / "ranks.png").exists()


def test_structures_get_topology_strings(kb, tmp_path):
    path = write_trace(tmp_path / "true.pdb", protein()[0])
    (chain,) = json.loads(kb("fold", "--topology", path, "--json", "--plot", tmp_path / "t.pdf").stdout)
    assert chain["topology"] == str(FoldTopology.parse(TOPOLOGY)) and len(chain["elements"]) == 4
    peptide = write_trace(tmp_path / "peptide.pdb", protein()[0][:4], SEQUENCE[:4])
    assert json.loads(kb("fold", "--topology", peptide, "--json").stdout)[0]["topology"] == ""


def test_figure_5_counts_true_folds_by_each_ranking():
    figure = plot_folds({}, {"models": [(3, 1, False), (2, 2, True), (1, 3, True)]})
    counts = {line.get_label(): line.get_ydata().tolist() for line in figure.axes[0].lines}
    assert counts == {"structure score": [0, 1, 2], "contact score": [1, 2, 2], "combined": [1, 1, 2]}


def test_files_are_placed_on_the_query_by_their_sequence(tmp_path):
    query = write_inputs(tmp_path, tag="GSHM")[0]
    rows = [f"{n + 1} {letter} E 0.1 0.2 0.7" for n, letter in enumerate(SEQUENCE)]
    (tmp_path / "query.ss2").write_text("# PSIPRED VFORMAT\n\n" + "\n".join(rows))
    (tmp_path / "query.rr").write_text(f"{SEQUENCE}\n3 30 0 8 0.9\n")
    evidence = evidence_of(query, contacts=tmp_path / "query.rr", secondary_structure=tmp_path / "query.ss2")
    assert evidence.states[4:] == pytest.approx(np.tile([0.2, 0.7, 0.1], (len(SEQUENCE), 1)), abs=0.01)
    assert evidence.states[0].argmax() == 2
    assert np.unravel_index(np.triu(evidence.within[..., 1], 6).argmax(), (44, 44)) == (6, 33)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("query.fasta", ">q\nMKVLA\n", "5 residues cannot be folded"),
        ("query.fasta", f">q\n{SEQUENCE * 13}\n", "--columns"),
        ("query.ss", "HHHEEE\n", "6 letters, but the query has 40"),
        ("query.psicov", "3 90 0 8 0.9\n", "runs to residue 90"),
        ("query.psicov", "3 5 0 8 0.9\n", "no pair"),
        ("query.psicov", f"{'W' * 40}\n3 30 0 8 0.9\n", "not the query's"),
        ("out/model_1.pdb", "someone else's\n", "not written by kb fold"),
    ],
)
def test_bad_input_is_named_before_any_work(kb, tmp_path, name, text, message):
    inputs = write_inputs(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(text)
    result = kb("fold", *inputs, "-o", tmp_path / "out", status=1)
    assert message in result.stderr and name in result.stderr
    assert (tmp_path / name).read_text() == text and not (tmp_path / "out" / "ranking.tsv").exists()


def test_a_lone_sequence_needs_contacts(kb, tmp_path):
    result = kb("fold", write_inputs(tmp_path)[0], "-o", tmp_path / "out", status=1)
    assert "query.fasta: too few sequences" in result.stderr and "--contacts" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [("a.fa",), ("a.fa", "b.pdb", "--models", 3), ("--topology", "a.pdb", "-o", "out")],
)
def test_options_that_would_be_ignored_are_refused(kb, arguments):
    kb("fold", *arguments, status=2)


def test_a_real_family_folds_with_confidence(data):
    folder = data / "families" / "PF00708"
    result = package.fold(
        folder / "alignment.fasta",
        package.KnowledgeBase("bundled"),
        models=1,
        effort=0.3,
        jobs=1,
        reference=folder / "structure.pdb",
    )
    assert result.verdict == "confident" and result.ranking[0].tm_score > 0.55
