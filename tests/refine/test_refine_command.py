import json
from dataclasses import replace

import numpy as np
import pytest
from nmr_samples import as_cns, atom, contacts, joined, renumbered, villin
from scipy.spatial.distance import cdist

from kb.errors import KbError
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_models
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, sequence_of
from kb.structure.geometry import unit
from kb.structure.superposition import rmsd
from kb.structure.templates import measure
from kb.structure.topology import build_topology
from kb.tasks.refine import partial_path, refine_nmr
from kb.tasks.refine_input import read_input

QUICK = ("--effort", 0.2, "--models", 1, "--jobs", 1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models("start.pdb", [villin()])
    (tmp_path / "start.fasta").write_text(sequence_of(villin().types))
    (tmp_path / "noe.tbl").write_text(as_cns(villin(), contacts(villin(), 300)))
    return tmp_path


def distance_to_villin(model):
    return rmsd(model.positions(CA)[2:32], villin().positions(CA)[2:32])


def core_contacts():
    """Between the side chains of the core, without which backbone NOEs leave the helices free to swing."""
    structure = villin()
    carbons = np.flatnonzero(np.isin(structure.atom_name, ["CB", "CG", "CZ"]))
    distance, residue = cdist(structure.xyz[carbons], structure.xyz[carbons]), structure.residue[carbons]
    close = np.argwhere((distance < 6.5) & (residue[:, None] + 4 < residue))
    return [(carbons[a], carbons[b], distance[a, b]) for a, b in close]


def small_molecule(name, atoms, elements, xyz, number):
    blank, size = np.array([""]), len(atoms)
    residue = np.array(["A"]), blank, np.array([number]), blank, np.array([name])
    return Structure(
        *residue, np.zeros(size, int), np.array(atoms), np.array(elements), np.zeros(size), np.array(xyz)
    )


@pytest.mark.parametrize("options", [(), ("--no-statistics",)])
def test_a_sequence_folds_to_the_structure_behind_its_restraints(kb, folder, options):
    (folder / "core.tbl").write_text(as_cns(villin(), core_contacts()))
    arguments = "start.fasta", "-r", "noe.tbl", "-r", "core.tbl", "-o", "out.cif", "--plot", "plot.svg"
    report = json.loads(
        kb("refine", *arguments, "--models", 3, "--keep", 2, "--json", "-j", 1, *options).stdout
    )
    assert (folder / "plot.svg").stat().st_size
    models = read_models("out.cif")
    assert len(models) == 2
    assert distance_to_villin(models[0]) < 1.8
    assert report["energies"] == sorted(report["energies"])
    assert report["energies"] == pytest.approx([model["energy"] for model in report["per_model"]], abs=0.01)
    assert report["per_model"][0]["distance_violations"] == 0
    assert ("torsions" in report["energy"]) == (report["statistics"] is not None) == (not options)
    topology = build_topology(models[0])
    assert not topology.built.any()
    assert np.abs(measure(models[0].xyz, topology.bonds.atoms) - topology.bonds.ideal).max() < 0.03
    assert sorted(path.name for path in folder.glob("out*")) == ["out.cif"]


def test_the_report_judges_built_atoms_as_validate_does(kb, folder):
    (folder / "crush.tbl").write_text(as_cns(villin(), [(a, b, d / 3) for a, b, d in core_contacts()]))
    ours = json.loads(
        kb("refine", "start.fasta", "-r", "crush.tbl", "-o", "out.pdb", "--json", *QUICK).stdout
    )
    again = json.loads(kb("validate", "out.pdb", "--json").stdout)
    assert ours["clashes"]["count"]["mean"] > 10
    assert ours["clashes"]["count"] == pytest.approx(again["clashes"]["count"], abs=2)
    assert ours["geometry"]["angles"] == pytest.approx(again["geometry"]["angles"], abs=0.02)


def test_a_seed_gives_the_same_models_at_any_worker_count(kb, folder):
    for name, jobs, seed in (("a", 1, 3), ("b", 2, 3), ("c", 1, 4)):
        options = "--effort", 0.1, "--models", 3, "--jobs", jobs, "--seed", seed
        kb("refine", "start.pdb", "-r", "noe.tbl", "-o", f"{name}.pdb", *options)
    assert (folder / "a.pdb").read_text() == (folder / "b.pdb").read_text()
    assert not np.allclose(read_models("a.pdb")[0].xyz, read_models("c.pdb")[0].xyz, atol=0.1)


def test_from_extended_ignores_the_coordinates(kb, folder):
    write_models("heavy.pdb", [villin().take_atoms(villin().element != "H")])
    kb("refine", "heavy.pdb", "--from-extended", "-r", "noe.tbl", "-o", "a.pdb", *QUICK)
    kb("refine", "start.fasta", "-r", "noe.tbl", "-o", "b.pdb", *QUICK)
    assert np.array_equal(read_models("a.pdb")[0].xyz, read_models("b.pdb")[0].xyz)


def test_an_unfolded_start_is_folded(kb, folder):
    write_models("extended.pdb", [build_topology(villin(), extended=True).structure])
    kb("refine", "extended.pdb", "-r", "noe.tbl", "-o", "out.pdb", "--models", 2, "--jobs", 1)
    assert distance_to_villin(read_models("out.pdb")[0]) < 1.8


def test_numbering_ligands_and_water_are_kept(kb, folder):
    given = renumbered(villin().take_atoms(villin().element != "H"), 40)
    site = given.xyz[atom(given, 61, "O")]
    around = site + 2.4 * unit(np.random.default_rng(0).normal(size=(200, 3)))
    ion = around[np.sort(cdist(around, villin().xyz))[:, 1].argmax()]
    calcium = small_molecule("CA", ["CA"], ["CA"], [ion], 101)
    water = small_molecule("HOH", ["O"], ["O"], [given.xyz[atom(given, 73, "O")] + 1.8], 102)
    write_models("bound.pdb", [joined(given, calcium, water)])
    for options, reach in (((), 3.2), (("--from-extended",), 9.0)):
        result = kb("refine", "bound.pdb", "-r", "noe.tbl", "-o", "out.pdb", *QUICK, *options)
        (model,) = read_models("out.pdb")
        assert model.number.tolist() == [*range(41, 76), 101, 102]
        assert np.linalg.norm(model.xyz[-2] - model.xyz[atom(model, 61, "O")]) < reach
        assert "CA, HOH" in result.stderr
        assert "+40" in result.stderr


def test_only_the_loops_move(kb, folder):
    kb(
        "refine",
        "start.pdb",
        "-r",
        "noe.tbl",
        "-o",
        "out.pdb",
        "--loops",
        "10-14",
        "--loops",
        "33-35",
        *QUICK,
    )
    (model,) = read_models("out.pdb")
    moved = np.abs(model.xyz - read_models("start.pdb")[0].xyz).max(axis=1) > 0
    assert set(model.number[model.residue[moved]]) == {10, 11, 12, 13, 14, 33, 34, 35}
    assert model.linked[:-1].all()
    assert distance_to_villin(model) < 1.5


def test_disulfides_cis_prolines_and_two_chains(kb, folder):
    (folder / "two.fasta").write_text(">a\nACGAPGAC\n>b\nGCAG\n")
    (folder / "ss.tbl").write_text(
        "assign (segid A and resid 8 and name SG) (segid B and resid 2 and name SG) 2.02 0.1 0.1"
    )
    kb("refine", "two.fasta", "-r", "ss.tbl", "-o", "out.pdb", "--cis", "A:5", *QUICK)
    topology = build_topology(read_models("out.pdb")[0])
    assert (topology.disulfides, topology.cis_peptides) == (((7, 9),), (4,))
    assert measure(topology.structure.xyz, topology.closures) == pytest.approx(2.04, abs=0.05)


def test_terms_are_selectable(kb, folder):
    result = kb(
        "refine", "start.pdb", "-r", "noe.tbl", "-o", "out.pdb", "--terms", "bounds", "--json", *QUICK
    )
    assert {"bounds", "potentials", "torsions", "packing"} & set(json.loads(result.stdout)["energy"]) == {
        "bounds"
    }


@pytest.mark.parametrize("term", ["secondary-structure", "residue-pairs"])
def test_guides_act_in_folding_only(folder, term):
    def model(start, terms):
        knowledge = KnowledgeBase("bundled", None)
        return (
            refine_nmr(start, "noe.tbl", knowledge, terms=terms, models=1, effort=0.05, jobs=1).models[0].xyz
        )

    assert np.array_equal(model("start.pdb", [term]), model("start.pdb", []))
    assert not np.allclose(model("start.fasta", [term]), model("start.fasta", []), atol=0.1)


@pytest.mark.parametrize(("start", "count", "warned"), [("fasta", 20, 1), ("fasta", 300, 0), ("pdb", 20, 0)])
def test_folding_under_few_restraints_is_warned_of(folder, start, count, warned):
    (folder / "some.tbl").write_text(as_cns(villin(), contacts(villin(), count)))
    assert (
        sum("may not settle the fold" in note for note in read_input(f"start.{start}", "some.tbl").notes)
        == warned
    )


def test_an_interrupted_run_keeps_its_finished_models(folder):
    def interrupt(done, total):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KbError, match=r"out\.partial\.pdb\.gz holds the finished models: 3"):
        refine_nmr("start.pdb", "noe.tbl", None, output="out.pdb.gz", effort=0.05, jobs=1, progress=interrupt)
    assert len(read_models(partial_path("out.pdb.gz"))) == 3
    assert not (folder / "out.pdb.gz").exists()


def test_the_polish_keeps_the_restraints(kb, folder):
    piece = villin().take_residues(np.arange(2, 12))
    write_models("piece.pdb", [piece])
    (folder / "piece.tbl").write_text(as_cns(piece, contacts(piece, 40)))
    arguments = "refine", "piece.pdb", "-r", "piece.tbl", "--json", *QUICK
    plain = json.loads(kb(*arguments, "-o", "plain.pdb").stdout)
    polished = json.loads(kb(*arguments, "-o", "polished.pdb", "--polish").stdout)
    assert polished["per_model"][0]["distance_violations"] == 0
    assert (
        polished["energy"]["bonds"]["mean"] > 2 * plain["energy"]["bonds"]["mean"]
    )  # Amber's lengths differ


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("start.pdb -o out.xyz", 1, "use .pdb or .cif"),
        ("start.pdb -o noe.tbl/out.pdb", 1, "cannot write"),
        ("missing.pdb -o out.pdb", 1, "missing.pdb"),
        ("noe.tbl -o out.pdb", 1, "is a restraint file, but a structure"),
        ("start.pdb -o out.pdb --loops 30-50", 1, "runs from A:LEU 1 to A:PHE 35"),
        ("start.fasta -o out.pdb --loops 3-5", 1, "needs coordinates"),
        ("start.pdb -o out.pdb --disulfide 3-5", 1, "not a cysteine"),
        ("odd.pdb -o out.pdb --polish", 1, "A:NLE 12 is not a standard amino acid"),
        ("start.pdb -o out.pdb --loops 3-5 --from-extended", 2, "excludes"),
        ("start.pdb -o out.pdb --models 2 --keep 3", 2, "more than --models"),
        ("start.pdb -o out.pdb --terms rama", 2, "'rama' is not one of"),
    ],
)
def test_mistakes_are_named_before_the_calculation(kb, folder, arguments, status, message):
    names = np.where(villin().number == 12, "NLE", villin().residue_name)
    write_models("odd.pdb", [replace(villin(), residue_name=names)])
    assert message in kb("refine", "-r", "noe.tbl", *arguments.split(), status=status).stderr
    assert not list(folder.glob("out*"))
