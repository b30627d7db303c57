"""Energies that are tabulated by distance: for given pairs of atoms, or for all near pairs by atom class."""

import math

import numpy as np

from kb.refine.term import SKIN, Term
from kb.refine.vectors import INDEX, accumulate, between, dot, indices, kernel, padded, spline
from kb.structure.neighbours import pairs_within


class PairTables(Term):
    """`pairs[n]` follows row `curves[n]` of `tables`: energies at the centres of bins `width` wide from 0.

    A curve is smoothed by a quadratic B-spline, and is level beyond its last bin.
    """

    def __init__(
        self, pairs: np.ndarray, curves: np.ndarray, tables: np.ndarray, width: float, *, stride: int = 1
    ) -> None:
        self.pairs, self.curves, self.tables, self.width = indices(pairs), indices(curves), tables, width
        self._padded, self.stride = padded(tables), stride

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _pair_tables(xyz, gradient, weight, self.pairs, self.curves, self._padded, 1 / self.width)


class ClassTables(PairTables):
    """All pairs of `atoms` at least `separation` apart in `position`, their place along the sequence.

    `tables` has shape (classes, classes, bins), is symmetric, and must end in two bins of zero.
    """

    def __init__(
        self,
        atoms: np.ndarray,
        classes: np.ndarray,
        position: np.ndarray,
        tables: np.ndarray,
        *,
        width: float,
        separation: int,
        stride: int = 1,
    ) -> None:
        super().__init__(
            np.empty((0, 2)), np.empty(0), tables.reshape(-1, tables.shape[-1]), width, stride=stride
        )
        self.atoms, self.classes, self.position, self.separation = atoms, classes, position, separation
        self.reach = (tables.shape[-1] - 1) * width
        self._arguments = indices(atoms), indices(classes), position.astype(np.int64), separation, len(tables)

    def refresh(self, xyz: np.ndarray) -> None:
        candidates = pairs_within(xyz.take(self.atoms, axis=0), self.reach + SKIN)
        self.pairs, self.curves = _distant_in_sequence(candidates, *self._arguments)


@kernel
def _distant_in_sequence(
    candidates: np.ndarray,
    atoms: np.ndarray,
    classes: np.ndarray,
    position: np.ndarray,
    separation: int,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    pairs, curves = np.empty((len(candidates) + 1, 2), INDEX), np.empty(len(candidates) + 1, INDEX)
    found = 0
    for n in range(len(candidates)):
        i, j = INDEX(candidates[n, 0]), INDEX(candidates[n, 1])
        pairs[found, 0], pairs[found, 1], curves[found] = atoms[i], atoms[j], classes[i] * count + classes[j]
        found += abs(position[i] - position[j]) >= separation
    return pairs[:found], curves[:found]


@kernel
def _pair_tables(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    pairs: np.ndarray,
    curves: np.ndarray,
    tables: np.ndarray,
    per_angstrom: float,
) -> float:
    end = tables.shape[1] - 3.0
    energy = 0.0
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        line = between(xyz, i, j)
        distance = math.sqrt(dot(line, line) + 1e-12)
        position = distance * per_angstrom
        value, slope = spline(tables, curves[n], position if position < end else end)
        energy += value
        factor = weight * per_angstrom * slope / distance
        accumulate(gradient, i, -factor, line)
        accumulate(gradient, j, factor, line)
    return energy
