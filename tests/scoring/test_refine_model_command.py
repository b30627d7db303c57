"""`kb refine` without restraints."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from nmr_samples import atom, joined, renumbered, villin
from scipy.spatial.distance import cdist
from scoring_samples import bundled, burial, model, molecule, shaken, swollen, with_column

from kb.errors import InputError
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_models, read_structure
from kb.refine.model_confidence import find_plddt
from kb.refine.model_generations import best_by_both, contact_bounds
from kb.structure.chemistry import CA, C, N
from kb.structure.superposition import rmsd
from kb.tasks.refine_model import refine_model
from kb.tasks.refine_model_input import read_given_models


@pytest.fixture
def refined(kb, tmp_path, monkeypatch):
    """Refines these models and returns the first result and the JSON report."""
    monkeypatch.chdir(tmp_path)

    def run(models, *options):
        write_models("start.pdb", models if isinstance(models, list) else [models])
        result = kb("refine", "start.pdb", "-o", "out.pdb", "--json", "-j", 1, *options)
        return read_structure("out.pdb"), json.loads(result.stdout)

    return run


def shifts(first, second):
    return np.linalg.norm(first.positions(CA) - second.positions(CA), axis=1)


def peptide_bonds(structure):
    return np.linalg.norm(structure.positions(C)[:34] - structure.positions(N)[1:35], axis=1)


def test_a_distorted_model_comes_closer_and_loses_its_clashes(refined, tmp_path):
    write_models(tmp_path / "true.pdb", [model()])
    start = shaken(0.5)
    result, report = refined(start, "--reference", "true.pdb")
    before, after = (rmsd(own.positions(CA), model().positions(CA)) for own in (start, result))
    assert after < 0.85 * before
    assert np.abs(peptide_bonds(result) - 1.33).max() < 0.06
    (change,) = report["changes"]
    assert change["after"]["reference"]["rmsd"] == pytest.approx(after, abs=0.002)
    assert change["moved"] == pytest.approx(rmsd(start.positions(CA), result.positions(CA)), abs=0.002)
    assert change["after"]["clashes"] <= change["before"]["clashes"] / 4
    assert change["after"]["favoured"] > 0.93 and change["after"]["score"] < change["before"]["score"]
    assert result.atom_name.tolist() == start.atom_name.tolist()


def test_a_good_model_stays_and_keeps_its_hydrogens(refined):
    result, _ = refined(villin())
    assert rmsd(result.positions(CA), villin().positions(CA)) < 0.6  # it is a snapshot of a simulation
    assert result.atom_name.tolist() == villin().atom_name.tolist()


def test_confident_residues_move_less(refined):
    start = with_column(swollen(1.08), 95 + 3 * burial(model()))
    held, report = refined(start)
    free, ignored = refined(start, "--no-plddt")
    assert report["changes"][0]["plddt"] and not ignored["changes"][0]["plddt"]
    assert shifts(held, start).mean() < 0.7 * shifts(free, start).mean()
    assert held.b_factor == pytest.approx(start.b_factor, abs=0.006)


def test_plddt_is_told_from_b_factors_and_errors():
    core = burial(model())
    for values, scale in ((60 + 35 * core, 1), (0.6 + 0.35 * core, 100), (20 + 25 * core, 1)):
        assert find_plddt(with_column(model(), values)) == pytest.approx(scale * values)
    for values in (40 - 30 * core, 99 - 40 * core, 1 - 0.6 * core, 60 + 90 * core, 0 * core, 0 * core + 70):
        assert find_plddt(with_column(model(), values)) is None
    assert find_plddt(with_column(model(), 0 * core + 70), declared=True) == pytest.approx(70)
    with pytest.raises(InputError, match="not pLDDT"):
        find_plddt(with_column(model(), 2 + core), declared=True)


@pytest.mark.parametrize("options", [(), ("--protocol", "paper", "--effort", 0.03)])
def test_only_the_loops_move(refined, options):
    start = shaken(0.15)
    result, _ = refined(start, "--loops", "10-14,20-21", *options)
    moved = np.linalg.norm(result.xyz - start.xyz, axis=1) > 0.001
    assert set(start.number[start.residue[moved]]) == {10, 11, 12, 13, 14, 20, 21}
    assert np.abs(peptide_bonds(result)[8:14] - 1.33).max() < 0.1


def test_numbering_chains_ligands_and_fragments_are_kept(refined):
    first = replace(renumbered(model(), -5), insertion=np.where(np.arange(35) == 7, "A", ""))
    first = first.take_atoms((first.residue != 7) | np.isin(first.atom_name, ["N", "CA", "C"]))
    second = renumbered(model(), 100, "B").moved_to(model().xyz + 25)
    second = second.take_atoms(((second.residue < 34) | (second.atom_name == "N")) & (second.residue != 20))
    oxygen, carbon = (model().xyz[atom(model(), 4, name)] for name in ("OE1", "CD"))
    others = [
        molecule("ZN", {"ZN": "ZN"}, oxygen + 1.65 * (oxygen - carbon), 200),
        molecule(
            "EOH", {"C1": "C", "C2": "C"}, model().xyz.max(axis=0) + np.array([[0, 0, 0], [1.5, 0, 0]]), 201
        ),
        molecule("HOH", {"O": "O"}, model().xyz.min(axis=0), 202),
    ]
    start = joined(first, *others, second)
    result, report = refined(start)
    for column in ("chain", "number", "insertion", "residue_name"):
        assert getattr(result, column).tolist() == getattr(start, column).tolist()
    fixed = np.isin(np.arange(len(start.number)), [35, 36, 37, len(start.number) - 1])
    assert result.take_residues(fixed).xyz == pytest.approx(start.take_residues(fixed).xyz, abs=0.001)
    assert np.linalg.norm(result.xyz[atom(result, -1, "OE1")] - others[0].xyz[0]) < 2.6
    assert (result.residue == 7).sum() == 5
    assert len(report["warnings"]) == 2 and np.nanmax(shifts(result, start)) < 1.5


def test_each_model_of_a_file_is_refined_and_ranked(refined):
    _, report = refined([swollen(1.2), model()], "--effort", 0.3)
    assert [change["source"] for change in report["changes"]] == [2, 1]
    assert report["energies"] == sorted(report["energies"]) and len(read_models("out.pdb")) == 2
    _, report = refined(model(), "--models", 3, "--keep", 1, "--effort", 0.1)
    assert (report["calculated"], len(read_models("out.pdb"))) == (3, 1)


def test_a_seed_gives_the_same_model_at_any_worker_count(tmp_path):
    write_models(tmp_path / "start.pdb", [model()])
    alone, shared, other = (
        refine_model(tmp_path / "start.pdb", bundled(), seed=seed, jobs=jobs).models[0].xyz
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert np.array_equal(alone, shared) and not np.allclose(alone, other)


def test_the_papers_protocol_repairs_a_model(refined):
    result, report = refined(shaken(0.4), "--protocol", "paper", "--effort", 0.06)
    (change,) = report["changes"]
    assert report["protocol"] == "paper" and change["after"]["favoured"] > 0.9
    assert change["after"]["clashes"] <= change["before"]["clashes"] / 4
    assert rmsd(result.positions(CA), model().positions(CA)) < 1.5


def test_the_papers_bounds_and_choice(tmp_path):
    write_models(tmp_path / "start.pdb", [model()])
    start = read_given_models(tmp_path / "start.pdb")[0].start
    bounds, distance = contact_bounds(start, start.xyz), cdist(model().xyz, model().xyz)
    expected = np.sort(distance[(distance < 5) & (model().residue[:, None] + 1 < model().residue)])
    assert np.sort(bounds.lower) == pytest.approx(0.8 * expected, abs=0.002)
    assert np.sort(bounds.upper) == pytest.approx(1.2 * expected, abs=0.002)
    assert best_by_both(np.array([-9.0, -8, -2, -1]), np.array([20, 30, 29, 30])) == 1


def test_the_report_shows_the_change(kb, tmp_path):
    write_models(tmp_path / "start.cif", [model()])
    options = ("--html", tmp_path / "report.html", "--effort", 0.1, "--reference", tmp_path / "start.cif")
    text = kb("refine", tmp_path / "start.cif", "-o", tmp_path / "out.cif", *options).stdout
    assert "1.000 ->" in text and bundled().status().checksum in text
    assert (tmp_path / "report.html").exists()


def test_chains_named_by_segment_are_written_so(refined):
    names = np.full(35, "PROA")
    result, _ = refined(replace(model(), chain=names, segment=names), "--effort", 0.1)
    assert set(result.segment) == {"PROA"} and Path("out.pdb").read_text().count("MET    12 ") == 8


def test_a_real_prediction_gains_and_a_confident_one_stays(data):
    rough, confident = (
        refine_model(
            case / "start.pdb", bundled(), reference=case / "native.pdb", effort=0.3, jobs=1
        ).changes[0]
        for case in (data / "models/rosettacm_4fua", data / "models/casp15_T1186_AlphaFold2")
    )
    assert not rough.plddt and rough.after.reference.gdt_ha > rough.before.reference.gdt_ha
    assert confident.plddt and confident.moved < 0.15


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("one.fasta", 1, "is a sequence"),
        ("trace.pdb", 1, "CA trace"),
        ("water.pdb", 1, "has 0 amino acids"),
        ("mixed.pdb", 1, "the same residues"),
        ("start.pdb --loops 30-50", 1, "lacks a residue of 30-50"),
        ("start.pdb --plddt", 1, "not pLDDT"),
        ("start.pdb --reference water.pdb", 1, "no chain with the sequence"),
        ("start.pdb -o start.pdb/out.pdb", 1, "cannot write"),
        ("start.pdb -o out.txt", 1, "unknown coordinate format"),
        ("start.pdb --from-extended", 2, "--from-extended needs restraints"),
        ("start.pdb --no-statistics", 2, "--no-statistics needs restraints"),
        ("start.pdb -r noe.tbl --protocol paper", 2, "without restraints"),
    ],
)
def test_mistakes_are_named_before_the_calculation(kb, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    Path("one.fasta").write_text(">one\nLSDEDFKAVFGM\n")
    write_models("start.pdb", [with_column(model(), np.full(35, 150))])
    write_models("trace.pdb", [model().take_atoms(model().slots[:, CA])])
    write_models("water.pdb", [molecule("HOH", {"O": "O"}, [0, 0, 0], 1)])
    write_models("mixed.pdb", [model(), model().take_residues(np.arange(30))])
    assert message in kb("refine", "-o", "out.pdb", *arguments.split(), status=status).stderr
    assert not Path("out.pdb").exists()
