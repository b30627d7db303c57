"""What the triangle inequality adds to a set of bounds: tighter limits, and proofs of contradiction."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from kb.buildup.graph import Edges


@dataclass(frozen=True, eq=False)
class Limits:
    """Smoothed bounds from a few landmark atoms to all atoms, with shape (landmarks, atoms)."""

    landmarks: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def smooth(edges: Edges, atoms: int, landmarks: np.ndarray) -> Limits:
    """The tightest limits that chains of triangle inequalities give.

    An upper limit is a shortest path of upper bounds. A lower limit is one lower bound less the upper
    bounds on the way to it and from it: a shortest path in two copies of the graph, where a lower bound
    leads from the first copy to the second. Each such path crosses once, so a constant lifts it above 0.
    """
    first, second = np.vstack([edges.pairs, edges.pairs[:, ::-1]]).T
    lift = edges.lower.max() + 1.0
    lengths = np.concatenate([np.tile(edges.upper, 4), np.tile(lift - edges.lower, 2)])
    rows, columns = np.r_[first, first + atoms, first], np.r_[second, second + atoms, second + atoms]
    paths = dijkstra(csr_array((lengths, (rows, columns)), shape=(2 * atoms, 2 * atoms)), indices=landmarks)
    return Limits(landmarks, np.maximum(lift - paths[:, atoms:], 0.0), paths[:, :atoms].copy())


def broken_triangles(edges: Edges, atoms: int, suspects: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """Proofs of contradiction among `suspects` (rows), worst first.

    Each lists the row of a pair, then those of a path between its atoms whose upper bounds add up to less
    than its lower bound, by more than `tolerance`.
    """
    both = np.vstack([edges.pairs, edges.pairs[:, ::-1]]).T
    lengths = csr_array((np.tile(edges.upper, 2), tuple(both)), shape=(atoms, atoms))
    row_of = csr_array((np.tile(np.arange(len(edges.pairs)), 2), tuple(both)), shape=(atoms, atoms))
    proofs = []
    for row in suspects:
        start, atom = edges.pairs[row]
        reach, previous = dijkstra(lengths, indices=start, limit=edges.lower[row], return_predecessors=True)
        if (excess := edges.lower[row] - reach[atom]) > tolerance:
            path = []
            while atom != start:
                path.append(row_of[previous[atom], atom])
                atom = previous[atom]
            proofs.append((excess, np.array([row, *path[::-1]])))
    return [rows for _, rows in sorted(proofs, key=lambda proof: -proof[0])]
