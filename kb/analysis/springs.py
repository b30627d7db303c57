"""Networks of unit springs: their contacts, pieces and stiffness matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kb.errors import InputError
from kb.structure.neighbours import pairs_within

MAX_SPRINGS = 10_000_000


@dataclass(frozen=True, eq=False)
class Network:
    """Points joined by springs."""

    xyz: np.ndarray
    pairs: np.ndarray

    @classmethod
    def within(cls, xyz: np.ndarray, cutoff: float) -> "Network":
        """A spring between all points that are at most `cutoff` apart."""
        if not 0 < cutoff < np.inf:
            raise InputError(f"the cutoff must be a positive distance, not {cutoff}")
        xyz = np.ascontiguousarray(xyz, float)
        if len(xyz) ** 2 > 2 * MAX_SPRINGS:
            sample = xyz[:: len(xyz) // 1000]
            if len(pairs_within(sample.copy(), float(cutoff))) * (len(xyz) / len(sample)) ** 2 > MAX_SPRINGS:
                raise InputError(f"a cutoff of {cutoff:g} A gives over {MAX_SPRINGS:,} springs; lower it")
        return cls(xyz, pairs_within(xyz, cutoff * (1 + 1e-15)))

    def __len__(self) -> int:
        return len(self.xyz)

    @cached_property
    def contacts(self) -> sparse.csr_array:
        first, second = np.concatenate([self.pairs, self.pairs[:, ::-1]]).T
        return sparse.csr_array((np.ones(len(first)), (first, second)), shape=(len(self), len(self)))

    def pieces(self) -> list[tuple[np.ndarray, "Network"]]:
        """The points of each connected piece with its own network, the largest first."""
        count, label = connected_components(self.contacts, connection="strong")
        if count == 1:
            return [(np.arange(len(self)), self)]
        pieces, place = [], np.empty(len(self), self.pairs.dtype)
        for points, springs in zip(
            _groups(label, count), _groups(label[self.pairs[:, 0]], count), strict=True
        ):
            place[points] = np.arange(len(points))
            pieces.append((points, Network(self.xyz[points], place[self.pairs[springs]])))
        return sorted(pieces, key=lambda piece: (-len(piece[0]), piece[0][0]))


def _groups(label: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(label, kind="stable"), np.cumsum(np.bincount(label, minlength=count))[:-1])


class Stiffness:
    """The Kirchhoff matrix (1 dimension) or the Hessian (3 dimensions) of a network.

    A spring along the unit vector u adds u u' to its points' own blocks and subtracts it from their shared
    ones. In one dimension u is 1.
    """

    def __init__(self, network: Network, dimensions: int) -> None:
        self.network, self.dimensions, self.size = network, dimensions, dimensions * len(network)
        self._directions = np.ones((len(network.pairs), 1))
        if dimensions == 3:
            along = network.xyz[network.pairs[:, 1]] - network.xyz[network.pairs[:, 0]]
            self._directions = along / np.linalg.norm(along, axis=1, keepdims=True)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return _spring_forces(self.network.pairs, self._directions, np.ascontiguousarray(vectors))

    def unknowns(self, points: np.ndarray) -> np.ndarray:
        """The rows that belong to these points."""
        return (self.dimensions * points[..., None] + np.arange(self.dimensions, dtype=points.dtype)).ravel()

    def stretches(self) -> sparse.csr_array:
        """Shape (springs, size): how far each spring stretches when each coordinate moves."""
        values = np.hstack([-self._directions, self._directions])
        starts = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        columns = self.unknowns(self.network.pairs)
        return sparse.csr_array((values.ravel(), columns, starts), shape=(len(values), self.size))

    def matrix(self) -> sparse.csr_array:
        stretches = self.stretches()
        return stretches.T.tocsr() @ stretches

    def own_blocks(self) -> np.ndarray:
        """Shape (points, dimensions, dimensions): the blocks on the diagonal."""
        ends, axes = self.network.pairs.ravel(), self._directions.T
        sums = [[np.bincount(ends, np.repeat(a * b, 2), len(self.network)) for a in axes] for b in axes]
        return np.array(sums).T

    def rigid_motions(self, group: np.ndarray) -> np.ndarray:
        """Shape (points, dimensions, 1 or 6): each point's share in the shifts and turns of its group."""
        xyz = self.network.xyz
        if self.dimensions == 1:
            return np.ones((len(xyz), 1, 1))
        centres = np.column_stack([np.bincount(group, axis) / np.bincount(group) for axis in xyz.T])
        turns = np.cross((xyz - centres[group])[:, None], np.eye(3))
        return np.concatenate([np.broadcast_to(np.eye(3), turns.shape), turns], axis=2)


@njit(cache=True, fastmath=True)
def _spring_forces(pairs: np.ndarray, directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    dimensions, count = directions.shape[1], vectors.shape[1]
    forces, stretch = np.zeros(vectors.shape), np.empty(count)
    for spring in range(len(pairs)):
        first, second = dimensions * pairs[spring, 0], dimensions * pairs[spring, 1]
        for column in range(count):
            stretch[column] = 0.0
        for axis in range(dimensions):
            along, here, there = directions[spring, axis], vectors[first + axis], vectors[second + axis]
            for column in range(count):
                stretch[column] += along * (here[column] - there[column])
        for axis in range(dimensions):
            along, here, there = directions[spring, axis], forces[first + axis], forces[second + axis]
            for column in range(count):
                here[column] += along * stretch[column]
            for column in range(count):
                there[column] -= along * stretch[column]
    return forces
