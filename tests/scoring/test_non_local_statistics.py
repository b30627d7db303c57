"""The non-local tallies against brute force, and their potentials against counts with a known answer."""

import json
from itertools import combinations

import numpy as np
import pytest
from nmr_samples import dimer
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scoring_samples import bundled, model, shaken
from synthetic import write_collection

from kb.formats.coordinates import read_structure
from kb.statistics import non_local
from kb.statistics.environment import Environment, sequence_positions
from kb.statistics.environment_tables import ATOM_CLASS, ATOM_TYPE, GROUP_SLOTS, PAIR_ROW, SHAPES
from kb.structure.chemistry import CA, CB, C, N, O
from kb.structure.geometry import dihedral, unit


def environment(structure):
    position = sequence_positions(
        structure.number, structure.linked, structure.chain[1:] != structure.chain[:-1]
    )
    return Environment(structure.types, structure.positions(slice(None)), position)


def counted(structure, name):
    cells = getattr(environment(structure), name)()[0]
    return np.bincount(cells, minlength=np.prod(SHAPES[name])).reshape(SHAPES[name])


def differing(found, expected):
    """The share of the counts in another cell; rounding may put a few across a border."""
    assert expected.sum() > 20
    return np.abs(found - expected).sum() / expected.sum()


def distant_pairs():
    return [(i, j) for i, j in combinations(range(35), 2) if j - i >= 5]


def axes(first, second):
    normal = unit(np.cross(first, second))
    return np.array([unit(first), np.cross(normal, unit(first)), normal])


def test_atom_distances_are_those_of_all_distant_pairs():
    structure, expected = shaken(0.1), np.zeros(SHAPES["atom_distances"], int)
    xyz, types = structure.positions(slice(None)), ATOM_TYPE[structure.types]
    for i, j in distant_pairs():
        distance = cdist(xyz[i], xyz[j])
        for a, b in np.argwhere(distance < 10):
            expected[PAIR_ROW[types[i, a], types[j, b]], int(distance[a, b] * 4)] += 1
    assert differing(counted(structure, "atom_distances"), expected) < 1e-3


def test_group_surroundings_are_the_atoms_seen_from_each_group():
    structure, expected = model(), np.zeros(SHAPES["group_surroundings"], int)
    xyz, types = structure.positions(slice(None)), structure.types
    for pair in distant_pairs():
        for i, j in (pair, pair[::-1]):
            for kind, slots in ((types[i], GROUP_SLOTS[types[i]]), (20, [O, C, CA]), (21, [N, CA, C])):
                origin, behind, beside = xyz[i, slots]
                local = (xyz[j] - origin) @ axes(origin - behind, beside - behind).T
                for slot in np.flatnonzero(np.linalg.norm(local, axis=1) < 6):
                    expected[kind, ATOM_CLASS[types[j], slot], *(local[slot] + 6).astype(int)] += 1
    assert differing(counted(structure, "group_surroundings"), expected) < 2e-3


def test_residue_tables_follow_the_frames_at_the_ideal_beta_carbon():
    structure, types = model(), model().types
    frames = environment(structure)._frames
    centre, side = frames[:, 0], frames[:, 1]
    assert np.nanmedian(np.linalg.norm(centre - structure.positions(CB), axis=1)) < 0.2
    names = ("residue_positions", "residue_orientations", "burial")
    positions, orientations, burial = (np.zeros(SHAPES[name], int) for name in names)
    for i in range(35):
        local = (centre - centre[i]) @ axes(side[i], structure.positions(C)[i] - structure.positions(N)[i]).T
        distance = np.linalg.norm(local, axis=1)
        near = np.flatnonzero((distance < 13) & (distance > 0))
        burial[types[i], (local[near, 0] >= 0).sum(), (local[near, 0] < 0).sum()] += 1
        for j in near[abs(near - i) >= 5]:
            positions[types[i], types[j], *((local[j] + 13) / 2).astype(int)] += 1
            if j > i:
                line = unit(centre[j] - centre[i])
                tilts = (2 * (np.array([side[i] @ line, -side[j] @ line]) + 1)).astype(int)
                twist = np.degrees(dihedral(centre[i] + side[i], centre[i], centre[j], centre[j] + side[j]))
                shell = max(int((distance[j] - 4) / 1.5), 0)
                orientations[types[i], types[j], shell, *tilts, int((twist + 180) / 60)] += 1
    for name, expected in zip(names, (positions, orientations, burial), strict=True):
        assert differing(counted(structure, name), expected) < 0.01, name


@pytest.mark.parametrize("name", SHAPES)
def test_counts_do_not_depend_on_the_place_and_add_over_far_chains(name):
    turned = model().moved_to(Rotation.random(random_state=1).apply(model().xyz) + 40)
    own = counted(model(), name)
    assert differing(counted(turned, name), own) < 0.01
    far = dimer()
    far = far.moved_to(far.xyz + 30 * (far.chain == "B")[far.residue, None])
    assert differing(counted(far, name), 2 * own) < 0.01


def test_gaps_and_chains_set_the_separation():
    number, linked = np.array([1, 2, 5, 30, 31, 1]), np.array([1, 0, 0, 1, 0, 0], bool)
    assert sequence_positions(number, linked).tolist() == [0, 1, 4, 9, 10, 15]


def test_a_gas_has_no_energy_and_an_enriched_distance_has_its_log_odds():
    counts = np.tile(4000 * non_local.CENTRES**1.6, (SHAPES["atom_distances"][0], 1))
    counts[7, 12:20] *= 3
    energy = non_local.atom_distances(counts.round().astype(int))
    assert np.abs(energy[8:]).max() < 0.02
    assert energy[7, 15] == pytest.approx(-np.log(3), abs=0.03)


@pytest.mark.parametrize("name", SHAPES)
def test_potentials_are_finite_even_without_counts(name):
    for counts in (np.zeros(SHAPES[name], int), counted(model(), name), bundled().tally(name)):
        energy = getattr(non_local, name)(counts)
        assert energy.shape == SHAPES[name] and np.isfinite(energy).all()


@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [("CYS:SG", "CYS:SG", 1.9, 2.3), ("ARG:NH1", "ASP:OD2", 2.6, 3.2), ("LEU:CD1", "ILE:CD1", 3.6, 4.4)],
)
def test_the_bundled_potential_knows_chemistry(kb, first, second, low, high):
    found = json.loads(kb("query", first, second, "--non-local", "--json").stdout)
    energy = np.array(found["energy"])
    assert low < (energy.argmin() + 0.5) * found["bin_width"] < high
    assert energy.min() < -0.5 and abs(energy[-4:]).max() < 0.2


def test_a_query_of_a_loaded_set_gives_the_distances_in_its_files(kb, tmp_path):
    (file,) = write_collection(tmp_path / "in", 1)
    kb("--db", tmp_path / "own.sqlite", "ingest", file)
    found = json.loads(
        kb("--db", tmp_path / "own.sqlite", "query", "X:O", "X:N", "--non-local", "--json").stdout
    )
    structure, distances = read_structure(file), []
    for chain in "AB":
        own = structure.take_residues(structure.chain == chain)
        distance = cdist(own.positions(O), own.positions(N))
        distances += distance[(abs(own.number[:, None] - own.number) >= 5) & (distance < 10)].tolist()
    assert found["count"] == len(distances) > 50
    assert found["mean"] == pytest.approx(np.mean(distances), abs=0.03)
