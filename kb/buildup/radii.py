"""Fluctuation radii for placed atoms: the spheres that fit within the bounds (Eqs. 19 and 20)."""

import numpy as np
from numba import njit

from kb.buildup.graph import Edges, Graph, graph_of
from kb.buildup.joint import maximise_volume
from kb.buildup.placement import Placement
from kb.buildup.relaxation import satisfy
from kb.buildup.subproblem import sweep

RADIUS_PER_ROOT_B = 0.02
"""The scale of Eq. 21: a radius is this times the root of the B-factor. It keeps lower bounds positive."""
_MOST_STARTS = 12
_START_BUDGET = 5000
"""The joint problem is started as often as its number of pairs goes into this."""


def inflate(edges: Edges, placement: Placement, *, joint: bool, generator: np.random.Generator) -> np.ndarray:
    """Spheres (x, y, z, radius) for one connected piece, numbered in breadth-first order."""
    points = placement.points
    graph = graph_of(edges, len(points))
    ceiling = np.minimum.reduceat((graph.upper - graph.lower) / 2, graph.starts[:-1])
    if not ceiling.any():
        return points
    movable = ~(placement.determined & placement.centred)
    if placement.centred and (radii := _additive_radii(graph, edges)) is not None:
        # Every constraint is tight, and a sphere could grow only at the expense of all its neighbours.
        return _fitted(points, radii, edges, graph, movable, sweeps=int(movable.any()))
    best = _fitted(points, ceiling, edges, graph, movable, sweeps=2)
    fixed, inside, least_slack = np.flatnonzero(~movable), edges.narrowed(5e-4), edges.slack(points).min()
    for start in range(np.clip(_START_BUDGET // len(edges.pairs), 1, _MOST_STARTS) if joint else 0):
        trial = points.copy()
        maximise_volume(
            trial, inside, ceiling, fixed, np.exp(generator.normal(size=len(points)) * 0.1 * start)
        )
        radii = np.maximum(trial[:, 3], 0.0)
        trial[:, 3] = 0.0
        if not satisfy(trial, edges, fixed=fixed) and edges.slack(trial).min() < least_slack:
            trial = points
        trial = _fitted(trial, radii, edges, graph, movable, sweeps=2)
        if (trial[:, 3] ** 3).sum() > (best[:, 3] ** 3).sum():
            best = trial
    return best


def _fitted(
    points: np.ndarray, radii: np.ndarray, edges: Edges, graph: Graph, movable: np.ndarray, *, sweeps: int
) -> np.ndarray:
    """Spheres shrunk from `radii` until they fit, then each moved and enlarged as its neighbours allow."""
    spheres = points.copy()
    spheres[:, 3] = _shrunk(radii, edges.pairs, np.maximum(edges.slack(points), 0.0), movable)
    for _ in range(sweeps):
        sweep(graph, spheres, np.argsort(-spheres[:, 3]), movable)
    return spheres


@njit(cache=True)
def _shrunk(radii: np.ndarray, pairs: np.ndarray, slack: np.ndarray, movable: np.ndarray) -> np.ndarray:
    """Each pair shares its slack in proportion, except that an atom at its exact place is served first."""
    shrunk = radii.copy()
    for row in range(len(pairs)):
        wanted = radii[pairs[row, 0]] + radii[pairs[row, 1]]
        for side in range(2 if wanted > slack[row] else 0):
            atom, other = pairs[row, side], pairs[row, 1 - side]
            if movable[atom] == movable[other]:
                share = slack[row] * radii[atom] / wanted
            else:
                share = max(slack[row] - radii[other], 0.0) if movable[atom] else slack[row]
            shrunk[atom] = min(shrunk[atom], share)
    return shrunk


def _additive_radii(graph: Graph, edges: Edges) -> np.ndarray | None:
    """Radii that add up to every half width, as those of Eq. 22 do; None if there are none."""
    half = (edges.upper - edges.lower) / 2
    if not np.isfinite(half).all():
        return None
    offset, sign = _along_tree(graph)
    first, second = edges.pairs.T
    signs, left = sign[first] + sign[second], half - offset[first] - offset[second]
    if not signs.any():
        return None
    radii = offset + sign * (signs @ left) / (signs @ signs)
    for _ in range(8):  # rounding errors add up along the tree; these steps towards least squares undo that
        left = half - radii[first] - radii[second]
        radii += (
            0.5
            * (np.bincount(first, left, len(radii)) + np.bincount(second, left, len(radii)))
            / np.diff(graph.starts)
        )
    tolerance = 0.02 * half.mean()
    return np.maximum(radii, 0.0) if np.abs(left).max() < tolerance and radii.min() > -tolerance else None


@njit(cache=True)
def _along_tree(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Each radius as `offset + sign * t`, where t is the first atom's, from the edges to earlier atoms."""
    offset, sign = np.zeros(len(graph.starts) - 1), np.ones(len(graph.starts) - 1)
    for atom in range(1, len(offset)):
        edge = graph.starts[atom]
        for candidate in range(edge, graph.starts[atom + 1]):
            if graph.other[candidate] < graph.other[edge]:
                edge = candidate
        offset[atom] = (graph.upper[edge] - graph.lower[edge]) / 2 - offset[graph.other[edge]]
        sign[atom] = -sign[graph.other[edge]]
    return offset, sign
