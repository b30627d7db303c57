"""Distance bounds as a graph: atoms are its nodes and bounded pairs its edges."""

from typing import NamedTuple

import numpy as np
from numba import njit

_NARROWEST = 1e-3
"""In fits, no interval counts as narrower than this (angstrom), or than a tenth of the median."""


class Edges(NamedTuple):
    """Bounded pairs, each listed once."""

    pairs: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray
    """The inverse square of the interval's half width."""

    def take(self, rows: np.ndarray) -> "Edges":
        return Edges(*(column[rows] for column in self))

    def lengths(self, xyz: np.ndarray) -> np.ndarray:
        return _lengths(xyz, self.pairs)

    def slack(self, xyz: np.ndarray) -> np.ndarray:
        """How far each distance is from its nearer bound; negative outside the interval."""
        length = self.lengths(xyz)
        return np.minimum(length - self.lower, self.upper - length)

    def midpoints(self) -> "Edges":
        """The finite intervals, each shrunk to its middle."""
        finite = self if np.isfinite(self.upper).all() else self.take(np.isfinite(self.upper))
        middle = (finite.lower + finite.upper) / 2
        return Edges(finite.pairs, middle, middle, finite.weight)

    def narrowed(self, share: float) -> "Edges":
        """Both bounds moved inwards by a share of the half width."""
        margin = share * np.minimum((self.upper - self.lower) / 2, self.weight**-0.5)
        return Edges(self.pairs, self.lower + margin, self.upper - margin, self.weight)


class Graph(NamedTuple):
    """Each atom's edges: rows `starts[atom]:starts[atom + 1]` of the other arrays."""

    starts: np.ndarray
    other: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray


def weighted_edges(pairs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Edges:
    """Edges weighted so that a narrow interval counts for more than a wide one."""
    half = (upper - lower) / 2
    finite = np.isfinite(half)
    typical = max(float(np.median(half[finite])) if finite.any() else 1.0, _NARROWEST)
    half = np.maximum(np.where(finite, half, typical), max(typical / 10, _NARROWEST))
    return Edges(np.ascontiguousarray(pairs, np.int32), lower, upper, half**-2)


def graph_of(edges: Edges, atoms: int) -> Graph:
    starts = np.append(0, np.cumsum(np.bincount(edges.pairs.ravel(), minlength=atoms)))
    other, row = _adjacency(edges.pairs, starts)
    return Graph(starts, other, edges.lower[row], edges.upper[row], edges.weight[row])


def connected_pieces(pairs: np.ndarray, atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """The atoms in breadth-first order, piece after piece, and the piece of each atom."""
    starts = np.append(0, np.cumsum(np.bincount(pairs.ravel(), minlength=atoms)))
    return _breadth_first(starts, _adjacency(pairs, starts)[0])


@njit(cache=True)
def _lengths(xyz: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    lengths = np.empty(len(pairs))
    for row in range(len(pairs)):
        i, j = pairs[row, 0], pairs[row, 1]
        lengths[row] = np.sqrt(
            (xyz[i, 0] - xyz[j, 0]) ** 2 + (xyz[i, 1] - xyz[j, 1]) ** 2 + (xyz[i, 2] - xyz[j, 2]) ** 2
        )
    return lengths


@njit(cache=True)
def _adjacency(pairs: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    other, rows = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    free = starts.copy()
    for row in range(len(pairs)):
        for side in range(2):
            atom = pairs[row, side]
            other[free[atom]], rows[free[atom]] = pairs[row, 1 - side], row
            free[atom] += 1
    return other, rows


@njit(cache=True)
def _breadth_first(starts: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order, piece = np.empty(len(starts) - 1, np.int64), np.full(len(starts) - 1, -1)
    found = visited = pieces = 0
    for root in range(len(order)):
        if piece[root] >= 0:
            continue
        order[found], piece[root] = root, pieces
        found += 1
        while visited < found:
            for row in range(starts[order[visited]], starts[order[visited] + 1]):
                if piece[other[row]] < 0:
                    order[found], piece[other[row]] = other[row], pieces
                    found += 1
            visited += 1
        pieces += 1
    return order, piece
