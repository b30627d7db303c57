"""The reduced chain, its terms, and the conversion of contact maps."""

import numpy as np
import pytest
from fold_samples import SEQUENCE, protein, within_of
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from kb.folds.all_atom import consensus
from kb.folds.backbone import Backbone
from kb.folds.backbone_terms import Compactness, PeptideBonding, Spheres
from kb.folds.confidence import Calibration
from kb.folds.distogram import LIMITS, NEAREST, Distogram, background, step_heights
from kb.folds.evidence import are_probabilities, covariation, distances_from_map
from kb.folds.local_structure import sample_torsions, torsion_maps
from kb.folds.traces import OnSidePoints, side_points
from kb.statistics.torsions import torsion_potentials
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, sequence_types
from kb.structure.geometry import dihedral
from kb.structure.secondary import assign_secondary_structure
from kb.structure.superposition import rmsd
from kb.structure.topology import complete_structure


@pytest.fixture(scope="module")
def backbone():
    return Backbone(complete_structure(Structure.from_sequences({"A": SEQUENCE})))


def regular(backbone, phi, psi):
    return backbone.with_torsions(np.tile(np.radians([phi, psi]), (len(backbone) - 2, 1)))


def energy(term, xyz):
    term.refresh(xyz)
    return term.add(xyz, np.zeros_like(xyz), 1.0)


def test_the_chain_takes_the_torsions_and_keeps_its_geometry(backbone):
    wanted = np.random.default_rng(0).uniform(-3, 3, (len(backbone) - 2, 2))
    n, ca, c, _, cb = backbone.main_chain(backbone.with_torsions(wanted)).transpose(1, 0, 2)
    assert dihedral(c[:-2], n[1:-1], ca[1:-1], c[1:-1]) == pytest.approx(wanted[:, 0])
    assert dihedral(n[1:-1], ca[1:-1], c[1:-1], n[2:]) == pytest.approx(wanted[:, 1])
    assert np.linalg.norm(np.diff(ca, axis=0), axis=1) == pytest.approx(3.8, abs=0.03)
    chiral = [letter != "G" for letter in SEQUENCE]
    assert ((np.cross(n - ca, c - ca) * (cb - ca)).sum(axis=1)[chiral] > 2).all()


def test_a_helix_has_the_bonds_that_dssp_sees_and_no_overlaps(backbone):
    helix, strand = regular(backbone, -62, -43), regular(backbone, -120, 135)
    linked = np.arange(len(backbone)) < len(backbone) - 1
    states = assign_secondary_structure(backbone.main_chain(helix), backbone.types, linked)
    assert (states[2:-2] == ord("H")).all()
    assert energy(PeptideBonding(backbone), helix) < -0.4 * (len(backbone) - 4)
    assert energy(PeptideBonding(backbone), strand) == 0
    assert energy(Spheres.of_backbone(backbone), helix) < 0.2 * len(backbone)


def test_gradients_match_finite_differences(backbone):
    random = np.random.default_rng(1)
    xyz = 0.9 * regular(backbone, -62, -43) + random.normal(0, 0.3, (backbone.index.size, 3))
    ca, within = protein()[0], within_of(protein()[0])
    cases = [
        (Distogram(backbone.index[:, CB], within, funnel=1.0), xyz),
        (Spheres.of_backbone(backbone), xyz),
        (PeptideBonding(backbone), xyz),
        (Compactness(backbone.index[:, CA]), xyz),
        (OnSidePoints(Distogram(np.arange(len(ca)), within, funnel=0.3)), 1.2 * ca),
    ]
    for term, point in cases:
        gradient = np.zeros_like(point)
        term.refresh(point)
        term.add(point, gradient, 2.0)
        assert np.abs(gradient).max() > 0.1
        for _ in range(3):
            step = 2e-3 * random.normal(size=point.shape)
            change = energy(term, point + step) - energy(term, point - step)
            assert (gradient * step).sum() == pytest.approx(change, rel=0.02, abs=2e-3), type(term)


@pytest.mark.parametrize("length", [5, 12, 13, 37])
def test_the_distogram_sums_every_pair_once(length):
    """Two tight clusters: a pair is inside all the limits or outside them."""
    random = np.random.default_rng(length)
    within = np.sort(random.random((length, length, len(LIMITS))), axis=2)
    xyz = random.random((length, 3)) + 30.0 * (np.arange(length) % 4 == 1)[:, None]
    expected = step_heights(within).sum(axis=2)[np.triu(cdist(xyz, xyz) < 3, NEAREST)].sum()
    assert energy(Distogram(np.arange(length), within, funnel=0.0), xyz) == pytest.approx(expected, 1e-4)


def test_a_prediction_that_says_nothing_has_no_energy():
    assert np.abs(step_heights(background(60))).max() == 0


def test_torsions_follow_the_state_and_the_residue():
    types = sequence_types("AAPGA")
    states = np.eye(3)[[0, 1, 2, 2, 2]]
    potentials = torsion_potentials(KnowledgeBase("bundled").tally("torsion_pairs"))
    maps, random = torsion_maps(potentials, types, np.eye(20)[types], states), np.random.default_rng(0)
    phi, psi = np.degrees([sample_torsions(maps, random) for _ in range(300)]).T
    assert np.median([phi[0], psi[0]], axis=1) == pytest.approx([-63, -42], abs=9)
    assert (psi[1] > 90).mean() > 0.9
    assert (np.abs(phi[2] + 65) < 30).mean() > 0.9
    assert (phi[3] > 0).mean() > 0.4 > 0.15 > (phi[4] > 0).mean()


def test_any_scale_of_scores_gives_the_same_distances():
    random, points = np.random.default_rng(0), side_points(protein()[0])
    distances = cdist(points, points)
    noise = random.normal(0, 1, distances.shape)
    scores, weights = noise + noise.T - distances, Calibration.bundled().map_weights
    assert not are_probabilities(scores) and not are_probabilities((scores - scores.min()) / np.ptp(scores))
    assert are_probabilities(np.where(distances < 8, 0.9, np.nan))
    within = distances_from_map(scores, weights)
    assert within == pytest.approx(distances_from_map(np.exp(scores) + 5 * scores, weights))
    assert (np.diff(within) >= 0).all()
    listed = np.triu(np.ones(distances.shape, bool), 6)
    assert within[listed & (distances < 8), 1].mean() > 2.5 * within[listed & (distances > 13), 1].mean()


def test_covariation_tells_coupled_columns_from_independent_ones():
    random = np.random.default_rng(0)
    rows = random.integers(0, 6, (400, 40)).astype(np.uint8)
    assert covariation(rows, np.ones(400), random) == pytest.approx(1, abs=0.15)
    rows[:200, 30:36] = rows[:200, 2:8]
    assert covariation(rows, np.ones(400), random) > 3


def test_the_consensus_averages_errors_and_ignores_other_folds():
    random, ca = np.random.default_rng(0), protein()[0]
    turns = Rotation.random(12, random_state=0).as_matrix()
    noisy = (ca + random.normal(0, 0.8, (12, *ca.shape))) @ turns
    others = np.concatenate([noisy[1:], [random.permutation(ca) for _ in range(12)]])
    assert rmsd(consensus(noisy[0], others), ca) < 0.4 * rmsd(noisy[0], ca)
