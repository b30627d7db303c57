import json
from pathlib import Path

import gemmi
import numpy as np
import pytest
from contact_samples import PLANTED, best_pairs, coupled_family, write_fasta

from kb.contacts.contact_map import ContactMap
from kb.formats.contact_maps import read_contact_map, write_contact_map
from kb.formats.coordinates import read_structure
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.chain import protein_chains
from kb.structure.chemistry import sequence_types
from kb.tasks.contacts import METHODS, predict_contacts
from kb.tasks.contacts_maps import evaluate_contacts
from kb.tasks.contacts_training import train_contact_model


@pytest.fixture
def family(tmp_path):
    return write_fasta(tmp_path / "family.fasta", coupled_family())


@pytest.fixture(scope="module")
def villin():
    """A structure file, its sequence, and its CB distances as gemmi measures them."""
    app = pytest.importorskip("openmm.app")
    path = Path(app.__file__).parent / "data" / "test.pdb"
    residues = [r for r in gemmi.read_structure(str(path))[0][0] if r.find_atom("CA", "*")]
    points = [(r.find_atom("CB", "*") or r.find_atom("CA", "*")).pos for r in residues]
    sequence = gemmi.one_letter_code([r.name.replace("HIE", "HIS") for r in residues])
    return path, sequence, np.array([[a.dist(b) for b in points] for a in points])


@pytest.mark.parametrize("method", METHODS)
def test_predict_lists_every_pair_best_first(kb, family, tmp_path, method):
    kb("contacts", "predict", family, "--method", method, "-o", tmp_path / "out.rr")
    lines = [line.split() for line in (tmp_path / "out.rr").read_text().splitlines() if line[0].isdigit()]
    pairs, scores = [(int(w[0]) - 1, int(w[1]) - 1) for w in lines], [float(w[4]) for w in lines]
    assert sorted(pairs) == [(i, j) for i in range(40) for j in range(i + 6, 40)]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] < scores[0] <= 1
    assert set(PLANTED) <= set(pairs[: 40 if method == "learned" else 4])


@pytest.mark.parametrize("method", METHODS)
def test_conserved_and_empty_columns_give_finite_scores(kb, tmp_path, method):
    residues = coupled_family(40, 12, pairs=[])
    residues[:, 3], residues[1:, 7], residues[:, 9] = 5, 20, residues[:, 0]
    kb(
        "contacts",
        "predict",
        write_fasta(tmp_path / "a.fa", residues),
        "--method",
        method,
        "-o",
        tmp_path / "a.rr",
    )
    assert len(read_contact_map(tmp_path / "a.rr").ranked()[0]) == 21


def test_a_column_range_keeps_the_numbering(kb, family, tmp_path):
    kb("contacts", "predict", family, "--method", "dca", "--columns", "11-40", "-o", tmp_path / "out.rr")
    contacts = read_contact_map(tmp_path / "out.rr")
    assert contacts.first_number == 11
    assert best_pairs(contacts, 2) == {(1, 27), (6, 16)}


@pytest.mark.parametrize("jobs", [1, 2])
def test_one_bad_alignment_does_not_stop_the_rest(kb, family, tmp_path, jobs):
    shallow = write_fasta(tmp_path / "shallow.fa", coupled_family(3))
    result = kb(
        "contacts", "predict", shallow, family, "-o", tmp_path / "out", "-j", jobs, "--json", status=1
    )
    assert "too few sequences: 3" in json.loads(result.stdout)["failed"][0]["reason"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["family.rr"]
    kb("contacts", "predict", family, "-o", tmp_path / "alone.rr")
    assert np.allclose(
        *(read_contact_map(tmp_path / n).scores for n in ("alone.rr", "out/family.rr")),
        atol=1e-4,
        equal_nan=True,
    )


def test_refusals_leave_no_output(kb, family, tmp_path):
    def refused(*arguments, output="out"):
        message = kb("contacts", "predict", *arguments, "-o", tmp_path / output, status=1).stderr
        assert not (tmp_path / output).exists()
        return message

    wide = write_fasta(tmp_path / "wide.fa", coupled_family(20, 3000))
    gapped = coupled_family(30)
    gapped[1:15, :15] = gapped[15:, -15:] = 20
    assert "--columns 1-" in refused(wide, "--max-memory", 1)
    assert "--no-filter" in refused(write_fasta(tmp_path / "gapped.fa", gapped), "--method", "mi")
    assert "1 distinct" in refused(write_fasta(tmp_path / "copies.fa", gapped[[0] * 50]))
    assert "not within" in refused(family, "--columns", "30-50")
    assert "both be written" in refused(family, write_fasta(tmp_path / "family.a3m", gapped))
    assert "unknown format" in refused(family, output="out.xyz")
    assert "not a model" in refused(family, "--model", family)


def test_evaluate_maps_by_alignment(kb, villin, tmp_path):
    path, sequence, distances = villin
    kept = np.delete(np.arange(len(sequence)), 17)  # a deletion, and a tag that the structure lacks
    scores = np.pad(1 / (1 + distances[np.ix_(kept, kept)]), (4, 0), constant_values=1)
    write_contact_map(ContactMap("HHHH" + sequence[:17] + sequence[18:], scores), tmp_path / "map.rr")
    result = kb("contacts", "evaluate", tmp_path / "map.rr", path, "--json", "--plot", tmp_path / "map.png")
    report = json.loads(result.stdout)
    true = int((np.triu(distances[np.ix_(kept, kept)] < 8, 6)).sum())
    assert (report["mapped"], report["precision"]["all"]["contacts"]) == (len(kept), true)
    assert report["precision"]["all"]["top_l5"] == 1
    assert report["precision"]["all"]["top_l"] == pytest.approx(true / len(scores))
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_evaluate_without_a_sequence_or_with_a_wrong_one(kb, villin, tmp_path):
    path, sequence, distances = villin
    write_contact_map(ContactMap(sequence, -distances), tmp_path / "map.mat")
    assert "matched by order" in kb("contacts", "evaluate", tmp_path / "map.mat", path).stderr
    assert not kb("contacts", "evaluate", tmp_path / "map.mat", path, "--sequence", sequence).stderr
    wrong = kb("contacts", "evaluate", tmp_path / "map.mat", path, "--sequence", "CY" * 20, status=1)
    assert "no chain fits" in wrong.stderr


def test_rebalancing_a_file_equals_rebalancing_in_predict(kb, family, tmp_path):
    kb("contacts", "predict", family, "--method", "mi", "-o", tmp_path / "direct.rr")
    kb("contacts", "predict", family, "--method", "mi", "--no-rebalance", "-o", tmp_path / "raw.psicov")
    (tmp_path / "later.rr").write_text(kb("contacts", "rebalance", tmp_path / "raw.psicov").stdout)
    direct, later, raw = (
        best_pairs(read_contact_map(tmp_path / name), 40) for name in ("direct.rr", "later.rr", "raw.psicov")
    )
    assert len(direct & later) >= 38 > len(direct & raw)


def test_bundled_laws_and_potential(kb, tmp_path):
    laws = json.loads(kb("contacts", "laws", "--json", "--plot", tmp_path / "laws.svg").stdout)
    for length in (100, 200):
        assert laws["slope"] * length + laws["intercept"] == pytest.approx(3.21 * length - 95.7, rel=0.1)
    table = json.loads(kb("contacts", "potential", "--json", "--plot", tmp_path / "energies.svg").stdout)
    energies = np.array(table["energies"])
    isoleucine, lysine, glutamate = sequence_types("IKE")
    assert np.allclose(energies, energies.T)
    assert energies[isoleucine, isoleucine] < 0 < energies[glutamate, glutamate]
    assert energies[lysine, glutamate] < energies[lysine, lysine]


def test_training_is_reproducible_and_skips_reserved_groups(kb, villin, tmp_path):
    pytest.importorskip("sklearn")
    path, sequence, _ = villin
    for seed, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        residues = coupled_family(60, len(sequence), seed, pairs=[])
        residues[0] = sequence_types(sequence)
        write_fasta(tmp_path / name / "alignment.fasta", residues)
        (tmp_path / name / "structure.pdb").write_bytes(path.read_bytes())
    (tmp_path / "index.tsv").write_text(
        "id\tsplit\tgroup\na\ttrain\t1\nb\ttrain\t2\nc\ttrain\t3\nd\ttest\t3\n"
    )
    arguments = ("contacts", "train", tmp_path, "--folds", 2, "--steps", 200, "-j", 1, "-o")
    assert "kb ingest" in kb(*arguments, tmp_path / "none.npz", status=1).stderr

    structure = read_structure(path)
    parts = [protein_chains(structure.take_residues(np.arange(n))) for n in (30, 33, 35)]

    class WithChains(KnowledgeBase):
        def chains(self):
            return [(f"pdb_0000{n}abc", "A", *part.values()) for n, part in enumerate(parts)]

    with WithChains("bundled") as knowledge:
        first, second = (
            train_contact_model(tmp_path, knowledge, exclude=["0ABC"], folds=2, steps=200, jobs=1)
            for _ in range(2)
        )
    assert (first.families, first.chains) == (2, 2)
    assert np.array_equal(first.model.members[1]["taps"], second.model.members[1]["taps"])
    assert first.model.calibration[0, 0] > 0.3  # the held-out logits tell contacts from the rest


def test_real_families_are_predicted_and_calibrated(data):
    precisions, stated, true = [], 0, 0
    with KnowledgeBase("bundled") as knowledge:
        for folder in sorted((data / "families").glob("paper_*")):
            contacts = predict_contacts(folder / "alignment.fasta", knowledge).map
            evaluation = evaluate_contacts(contacts, folder / "structure.pdb")
            precisions.append(evaluation.precision["long"].top_l)
            likely = np.isfinite(evaluation.distances) & (contacts.scores > 0.3)
            stated += contacts.scores[likely].sum()
            true += (evaluation.distances[likely] < 8).sum()
    assert np.mean(precisions) > 0.6
    assert stated == pytest.approx(true, rel=0.15)
