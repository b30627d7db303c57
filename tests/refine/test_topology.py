from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from nmr_samples import atom, joined, villin
from openmm import app

from kb.errors import InputError
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_structure
from kb.structure.atoms import Structure
from kb.structure.geometry import dihedral
from kb.structure.selection import select_pairs, select_residues
from kb.structure.templates import measure
from kb.structure.topology import build_topology, complete_structure

ALL = "ARNDCQEGHILKMFPSTWYV"


def deviation(terms, xyz):
    return np.abs((measure(xyz, terms.atoms) - terms.ideal + np.pi) % (2 * np.pi) - np.pi)


def torsion(structure, *atoms):
    return np.degrees(dihedral(*(structure.xyz[atom(structure, *place)] for place in atoms)))


@pytest.mark.parametrize("sequence", [ALL, ALL[::-1], "PGP"])
def test_atoms_and_bonds_are_those_that_openmm_knows(sequence, tmp_path):
    topology = build_topology(Structure.from_sequences({"A": sequence}))
    write_models(tmp_path / "built.pdb", [topology.structure])
    theirs = app.PDBFile(str(tmp_path / "built.pdb")).topology
    assert app.ForceField("amber99sbildn.xml").getUnmatchedResidues(theirs) == []
    bonds = {frozenset((first.index, second.index)) for first, second in theirs.bonds()}
    assert set(map(frozenset, topology.bonds.atoms.tolist())) == bonds


def test_a_built_chain_has_its_ideal_geometry_and_l_residues():
    topology = build_topology(Structure.from_sequences({"A": ALL}), cis_peptides=[14])
    built = topology.structure
    for terms in (topology.bonds, topology.angles, topology.impropers, topology.peptides):
        assert deviation(terms, built.xyz).max() < 1e-6
    for number in set(range(1, 21)) - {8}:
        assert torsion(built, *((number, name) for name in ("C", "N", "CA", "CB"))) == pytest.approx(
            -122, abs=3
        )
    assert torsion(built, (14, "CA"), (14, "C"), (15, "N"), (15, "CA")) == pytest.approx(0, abs=1)
    assert build_topology(built).cis_peptides == (14,)


def test_ideal_geometry_is_close_to_that_of_a_simulated_protein():
    topology = build_topology(villin())
    assert deviation(topology.bonds, villin().xyz).mean() < 0.025
    assert np.degrees(deviation(topology.angles, villin().xyz)).mean() < 4
    assert np.degrees(deviation(topology.impropers, villin().xyz)).max() < 45


def test_built_hydrogens_land_on_the_given_ones_of_the_same_name():
    given = read_structure(files("openmm.app") / "data" / "test.pdb").take_residues(np.arange(35))
    built = complete_structure(given.take_atoms(given.element != "H"))
    place = dict(zip(zip(given.residue, given.atom_name, strict=True), given.xyz, strict=True))
    rigid = np.isin(built.atom_name, ["H", "HA", "HB", "HZ"])
    misses = [
        np.linalg.norm(place[residue, name] - xyz)
        for residue, name, xyz in zip(
            built.residue[rigid], built.atom_name[rigid], built.xyz[rigid], strict=True
        )
    ]
    assert len(misses) > 65
    assert np.mean(misses) < 0.15


def test_hydrogens_are_named_by_place_whatever_the_file_calls_them():
    given = villin()
    names = np.where(given.element == "H", "HX", given.atom_name)
    completed = complete_structure(replace(given, atom_name=names))
    in_threes = np.array(
        [name[-1] in "123" and f"{name[:-1]}1" in given.atom_name for name in given.atom_name]
    )
    assert (completed.atom_name == given.atom_name).all()
    assert np.array_equal(completed.xyz[~in_threes], given.xyz[~in_threes])


def test_misnamed_methyls_are_swapped_with_their_hydrogens():
    given = villin()
    swapped = given.atom_name.copy()
    for first, second in [("CG1", "CG2"), ("HG11", "HG21"), ("HG12", "HG22"), ("HG13", "HG23")]:
        swapped[[atom(given, 9, first), atom(given, 9, second)]] = second, first
    assert np.array_equal(complete_structure(replace(given, atom_name=swapped)).xyz, given.xyz)


@pytest.mark.parametrize("seed", range(4))
def test_missing_side_chains_are_built_and_the_rest_stays(seed):
    given = villin()
    stripped = np.random.default_rng(seed).random(35) < 0.5
    kept = np.isin(given.atom_name, ["N", "CA", "C"]) | ~stripped[given.residue]
    kept |= given.residue_name[given.residue] == "HIS"  # a built one would get both ring protons
    topology = build_topology(given.take_atoms(kept))
    assert (topology.built == ~kept).all()
    assert np.array_equal(topology.structure.xyz[kept], given.xyz[kept])
    assert deviation(topology.bonds, topology.structure.xyz).max() < 0.25


def test_a_gap_is_not_bonded_and_gets_no_termini():
    topology = build_topology(villin().take_residues(np.r_[0:10, 14:35]))
    assert len(topology.peptides) == 29
    assert (topology.structure.atom_name == "OXT").sum() == (topology.structure.atom_name == "H3").sum() == 1


def test_a_non_standard_residue_keeps_its_atoms_and_its_links():
    given = villin()
    given = replace(given, residue_name=np.where(given.number == 12, "NLE", given.residue_name))
    for extended in (False, True):
        topology = build_topology(given, extended=extended)
        assert (topology.structure.atom_name == given.atom_name).all()
        assert topology.standard.sum() == 34
        assert len(topology.peptides) == 34
        assert deviation(topology.bonds, topology.structure.xyz).max() < 0.12


def test_disulfides_replace_the_thiol_hydrogens():
    topology = build_topology(Structure.from_sequences({"A": "CAAC", "B": "GC"}), disulfides=[(5, 0)])
    assert topology.disulfides == ((0, 5),)
    assert topology.structure.residue[topology.structure.atom_name == "HG"].tolist() == [3]
    assert topology.structure.atom_name[topology.closures].tolist() == [["SG", "SG"]]


@pytest.mark.parametrize(
    ("sequence", "options", "message"),
    [
        ("AXA", {}, "A:UNK 2 is not a standard amino acid"),
        ("CAC", {"disulfides": [(0, 1)]}, "A:ALA 2 is not a cysteine"),
        ("CCC", {"disulfides": [(0, 1), (0, 2)]}, "A:CYS 1 is in more than one"),
        ("PAA", {"cis_peptides": [0]}, "A:PRO 1 has no peptide bond before it"),
    ],
)
def test_what_cannot_be_built_is_named(sequence, options, message):
    with pytest.raises(InputError, match=message):
        build_topology(Structure.from_sequences({"A": sequence}), **options)


def test_a_trace_of_alpha_carbons_can_only_be_folded():
    trace = villin().take_atoms(villin().atom_name == "CA")
    with pytest.raises(InputError, match="--from-extended"):
        build_topology(trace)
    assert len(build_topology(trace, extended=True).peptides) == 34


def test_models_of_another_molecule_are_refused():
    with pytest.raises(InputError, match="same residues"):
        build_topology(villin()).coordinates_of(villin().take_residues(np.arange(30)))


def test_selections():
    first = Structure.from_sequences({"A": "ACDEC"})
    both = joined(first, replace(Structure.from_sequences({"B": "ACD"}), number=np.array([-1, 0, 1])))
    assert np.flatnonzero(select_residues(both, "2-3, B:-1-0")).tolist() == [1, 2, 5, 6]
    assert np.flatnonzero(select_residues(both, "1")).tolist() == [0, 7]
    assert select_pairs(both, "A:2-B:0") == [(1, 6)]
    for text in ("3-2", "9", "C:1", "one", "", "A:1-B:1"):
        with pytest.raises(InputError):
            select_residues(both, text)
