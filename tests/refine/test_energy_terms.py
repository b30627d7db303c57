import numpy as np
import pytest
from nmr_samples import villin
from refine_samples import backbone_dihedrals, energy_and_gradient, mixed_distances, villin_system
from scipy.ndimage import map_coordinates
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from kb.refine.atom_types import AtomTypes
from kb.refine.force_field import WEIGHTS
from kb.refine.minimise import minimise
from kb.refine.pair_tables import ClassTables
from kb.refine.polish import Amber
from kb.refine.repulsion import CONTACT_LIMITS, CONTACT_SCALES, Repulsion
from kb.refine.term import SKIN
from kb.refine.torsion_terms import TorsionTables, TorsionWells
from kb.refine.wells import DistanceWells, Tether
from kb.statistics import hydrogen_bonds, torsions
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chain import protein_chains
from kb.structure.chemistry import AMINO_ACIDS
from kb.structure.geometry import dihedral
from kb.structure.topology import build_topology

NAMES = [*WEIGHTS, "united repulsion", "tether"]


def term_named(name):
    tether = Tether(np.arange(50), villin().xyz[50:100], slack=5.0, switch=3.0)
    return (villin_system().terms | {"tether": tether})[name]


def shaken(seed, size=0.1):
    return villin().xyz + np.random.default_rng(seed).normal(0, size, villin().xyz.shape)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_equal_finite_differences(name):
    term, xyz = term_named(name), shaken(0)
    _, gradient = energy_and_gradient(term, xyz, 2.5)
    assert gradient.any()
    for step in np.random.default_rng(1).normal(0, 1e-6, (4, *xyz.shape)):
        change = energy_and_gradient(term, xyz + step)[0] - energy_and_gradient(term, xyz - step)[0]
        assert 2.5 * change / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)


@pytest.mark.parametrize("name", WEIGHTS)
def test_energies_ignore_the_frame_and_outlive_half_the_skin(name):
    term, xyz = term_named(name), shaken(2)
    energy, _ = energy_and_gradient(term, xyz)
    moved = Rotation.from_rotvec([1, 2, 3]).apply(xyz) + 100
    assert energy_and_gradient(term, np.ascontiguousarray(moved))[0] == pytest.approx(energy)
    steps = np.random.default_rng(3).normal(size=xyz.shape)
    term.refresh(xyz + 0.49 * SKIN * steps / np.linalg.norm(steps, axis=1, keepdims=True))
    assert term.add(xyz, np.zeros_like(xyz), 1.0) == pytest.approx(energy)


@pytest.mark.parametrize("name", NAMES)
def test_atoms_in_one_place_give_finite_forces(name):
    energy, gradient = energy_and_gradient(term_named(name), np.zeros_like(villin().xyz))
    assert np.isfinite(energy)
    assert np.isfinite(gradient).all()


def test_wells_are_the_squared_violations():
    random, xyz = np.random.default_rng(4), shaken(4)
    distances, dihedrals = mixed_distances(villin(), random), backbone_dihedrals(villin(), random)
    for term, restraints in ((DistanceWells, distances), (TorsionWells, dihedrals)):
        miss = restraints.violations(xyz)
        assert energy_and_gradient(term(restraints), xyz)[0] == pytest.approx((miss**2).sum())
        linear = np.where(miss < 0.5, miss**2, miss - 0.25).sum()
        assert energy_and_gradient(term(restraints, switch=0.5), xyz)[0] == pytest.approx(linear)


def test_repulsion_equals_a_sum_over_all_pairs_even_across_a_disulfide():
    topology = build_topology(Structure.from_sequences({"A": "CWKRDSHFNPC"}), disulfides=[(0, 10)])
    types = AtomTypes(topology)
    xyz = np.random.default_rng(5).uniform(0, 9, topology.structure.xyz.shape)
    term = Repulsion(types, np.ones(len(xyz), bool))
    bonds = shortest_path(types.bonded, unweighted=True).astype(int)
    contact = (types.radius[:, None] + types.radius) * CONTACT_SCALES[np.clip(5 - bonds, 0, 3)]
    contact = np.minimum(contact, CONTACT_LIMITS[term.role[:, None], term.role])
    overlapping = cdist(xyz, xyz) < contact
    r, d = contact[overlapping], cdist(xyz, xyz)[overlapping]
    assert energy_and_gradient(term, xyz)[0] == pytest.approx(((r**2 - d**2) ** 2 / (4 * r**2)).sum() / 2)


def test_tables_are_scipys_splines():
    random, xyz = np.random.default_rng(6), villin().xyz
    atoms, table = random.permutation(len(xyz))[:400].reshape(-1, 4), random.normal(size=(1, 36, 36))
    term = TorsionTables(atoms, np.arange(100).reshape(-1, 2), np.zeros(50), table)
    place = (np.degrees(dihedral(*xyz[atoms.T])).reshape(-1, 2).T + 175) / 10
    expected = map_coordinates(table[0], place, order=2, mode="grid-wrap", prefilter=False).sum()
    assert energy_and_gradient(term, xyz)[0] == pytest.approx(expected, abs=1e-4)

    curve, residue = np.append(random.normal(size=10), [0, 0]), villin().residue
    everything = np.arange(len(xyz))
    term = ClassTables(everything, 0 * everything, residue, curve[None, None], width=0.5, separation=3)
    place = cdist(xyz, xyz)[residue - residue[:, None] >= 3] / 0.5 - 0.5
    expected = map_coordinates(curve, [place], order=2, mode="nearest", prefilter=False).sum()
    assert energy_and_gradient(term, xyz)[0] == pytest.approx(expected)


def test_amber_has_the_gradient_of_its_energy():
    term, xyz = Amber(villin_system().topology), shaken(7, 0.02)
    _, gradient = energy_and_gradient(term, xyz)
    step = 1e-4 * gradient
    change = energy_and_gradient(term, xyz + step)[0] - energy_and_gradient(term, xyz - step)[0]
    assert change / 2 == pytest.approx((gradient * step).sum(), rel=0.02)


def test_minimisation_finds_the_minimum_and_leaves_fixed_atoms():
    xyz, mobile = shaken(8, 0.3), villin().residue > 3
    stiffness = np.geomspace(1, 300, len(xyz))
    terms = {"tether": Tether(np.arange(len(xyz)), villin().xyz, stiffness=stiffness)}
    result = minimise(terms, {"tether": 1.0}, xyz, steps=300, mobile=mobile)
    assert np.abs(result - villin().xyz)[mobile].max() < 0.01
    assert np.array_equal(result[~mobile], xyz[~mobile])


def test_torsions_are_counted_in_their_bins():
    built = build_topology(Structure.from_sequences({"A": "GLAPG"})).structure
    counts = torsions.count_torsion_pairs(protein_chains(built)["A"])
    leucine, alanine = AMINO_ACIDS.index("LEU"), AMINO_ACIDS.index("ALA")
    assert np.argwhere(counts[torsions.Pair.CHI1_CHI2, leucine]).tolist() == [[11, 35]]  # -66 and 174 degrees
    assert counts[torsions.Pair.PHI_PSI].sum() == 2
    assert counts[torsions.Pair.PHI_PSI_BEFORE_PROLINE, alanine].sum() == 1


def test_the_potentials_know_textbook_geometry():
    knowledge = KnowledgeBase("bundled", None)
    energy = torsions.torsion_potentials(knowledge.tally("torsion_pairs"))
    lowest = 10 * np.array(np.unravel_index(energy[torsions.Pair.PHI_PSI, 0].argmin(), (36, 36))) - 175
    assert lowest == pytest.approx([-63, -42], abs=10)
    profiles = hydrogen_bonds.hydrogen_bond_profiles(knowledge.tally("hydrogen_bonds"))
    assert (profiles[0].argmax() + 0.5) / 10 == pytest.approx(1.95, abs=0.1)
    assert profiles[1].argmax() == 0
    assert np.isfinite(torsions.torsion_potentials(np.zeros(torsions.SHAPE, int))).all()


def test_hydrogen_bonds_of_a_helical_protein_are_counted():
    counts = hydrogen_bonds.count_hydrogen_bonds(protein_chains(villin())["A"])
    structure = villin()
    h, o = (np.flatnonzero(structure.atom_name == name) for name in "HO")
    apart = np.abs(structure.residue[h][:, None] - structure.residue[o]) >= 3
    assert counts[1].sum() == pytest.approx(
        (cdist(structure.xyz[h], structure.xyz[o])[apart] < 2.5).sum(), abs=2
    )
