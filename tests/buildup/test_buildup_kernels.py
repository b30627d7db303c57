import numpy as np
import pytest
from buildup_cases import cloud, lengths, off_centre
from scipy.optimize import approx_fprime, minimize, rosen, rosen_der

from kb.buildup.covalent import torsion_bounds
from kb.buildup.graph import graph_of, weighted_edges
from kb.buildup.minimiser import minimise
from kb.buildup.protein_penalty import restraint_penalty, volume_penalty
from kb.buildup.relaxation import bound_penalty, lifted
from kb.buildup.smoothing import smooth
from kb.buildup.subproblem import sweep
from kb.structure.geometry import dihedral
from kb.structure.restraints import DihedralRestraints

PAIRS = np.array([[0, 1], [0, 2], [1, 3], [2, 4], [3, 4]], np.int32)


def test_minimiser_solves_rosenbrock():
    def objective(point, gradient):
        gradient += rosen_der(point)
        return rosen(point)

    point = np.full(6, -0.5)
    minimise(objective, point, steps=500)
    np.testing.assert_allclose(point, 1, atol=1e-6)


@pytest.mark.parametrize(
    ("penalty", "terms"),
    [
        (bound_penalty, (PAIRS, np.array([0, 5, 1, 6, 0.0]), np.array([1, 6, 1, 9, 9.0]), np.arange(1.0, 6))),
        (
            restraint_penalty,
            (PAIRS, np.array([0, 2, 3, 5]), np.array([0, 9, 0.0]), np.array([1.5, np.inf, 1])),
        ),
        (
            volume_penalty,
            (np.array([[0, 1, 2, 3], [4, 2, 1, 0]]), np.array([0, 20.0]), np.array([0, 30.0]), 0.5),
        ),
    ],
)
def test_gradients_match_finite_differences(penalty, terms):
    points, gradient = np.random.default_rng(0).normal(size=(5, 4)), np.zeros((5, 4))
    assert penalty(points, gradient, *terms) > 0
    numeric = approx_fprime(
        points.ravel(), lambda flat: penalty(flat.reshape(5, 4), np.zeros((5, 4)), *terms)
    )
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("atom", range(0, 27, 4))
def test_subproblem_matches_a_general_solver(atom):
    true = cloud((3, 3, 3))
    bounds = off_centre(true, 0.2, seed=atom)
    own = bounds.take((bounds.pairs == atom).any(axis=1))

    def constraints(sphere):
        length = np.linalg.norm(true[own.pairs.sum(axis=1) - atom] - sphere[:3], axis=1)
        return np.concatenate([own.upper - length, length - own.lower]) - sphere[3]

    expected = minimize(
        lambda sphere: -sphere[3],
        [*true[atom], 0],
        constraints={"type": "ineq", "fun": constraints},
        tol=1e-12,
    ).x
    spheres, graph = lifted(true), graph_of(weighted_edges(bounds.pairs, bounds.lower, bounds.upper), 27)
    sweep(graph, spheres, np.array([atom]), np.ones(27, bool))
    assert spheres[atom, 3] == pytest.approx(expected[3], rel=1e-3)
    assert constraints(spheres[atom]).min() > -1e-12


def test_smoothing_matches_floyd_warshall():
    bounds = off_centre(cloud((3, 3, 4)), 0.1, cutoff=7.0, removed=0.6)
    upper, lower = np.where(np.eye(36), 0.0, np.inf), np.zeros((36, 36))
    for first, second in (bounds.pairs.T, bounds.pairs.T[::-1]):
        lower[first, second], upper[first, second] = bounds.lower, bounds.upper
    for via in range(36):
        upper = np.minimum(upper, upper[:, via, None] + upper[via])
    for via in [*range(36)] * 2:
        lower = np.maximum(
            lower, np.maximum(lower[:, via, None] - upper[via], lower[via] - upper[:, via, None])
        )
    limits = smooth(weighted_edges(bounds.pairs, bounds.lower, bounds.upper), 36, np.arange(36))
    np.testing.assert_allclose(limits.upper, upper)
    np.testing.assert_allclose(limits.lower, lower, atol=1e-12)


@pytest.mark.parametrize(("centre", "half_width"), [(-1.0, 0.4), (3.0, 0.5), (1.5, 0.3), (0.0, 2.0)])
def test_torsion_bounds_are_the_extremes_over_the_range(centre, half_width):
    angles = np.linspace(centre - half_width, centre + half_width, 2001)
    shapes = np.array([[[1.4, 0, -0.5], [0, 0, 0], [0, 0, 1.5], [np.cos(t), np.sin(t), 2]] for t in angles])
    assert np.cos(dihedral(*shapes[0]) - angles[0]) == pytest.approx(1)
    restraint = DihedralRestraints(np.arange(4)[None], np.array([centre]), np.array([half_width]))
    distances, volumes = torsion_bounds(shapes[0], restraint)
    spans = [lengths(shape, distances.pairs)[0] for shape in shapes]
    signed = np.linalg.det(np.diff(shapes, axis=1))
    found = np.concatenate([distances.lower, distances.upper, volumes.lower, volumes.upper])
    np.testing.assert_allclose(found, [min(spans), max(spans), signed.min(), signed.max()], atol=1e-5)
