"""Energies of torsion angles: wells, and tables over pairs of torsions."""

import math
from abc import abstractmethod

import numpy as np

from kb.refine.term import Term
from kb.refine.vectors import (
    accumulate,
    between,
    cross,
    dot,
    indices,
    kernel,
    plus,
    row,
    scaled,
    spline_basis,
    store,
)
from kb.refine.wells import well
from kb.structure.restraints import DihedralRestraints
from kb.structure.templates import Terms

_TURN = 2 * math.pi


class _TorsionTerm(Term):
    """Measures its torsions, and turns the energy's slope by each into a Cartesian gradient."""

    def __init__(self, atoms: np.ndarray) -> None:
        self.atoms = indices(atoms).reshape(-1, 4)
        self._angles, self._slopes = np.zeros((2, len(atoms)))
        self._derivatives = np.zeros((3 * len(atoms), 3))

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        _measure(xyz, self.atoms, self._angles, self._derivatives)
        energy = self._energy(self._angles, self._slopes)
        _spread(gradient, weight, self.atoms, self._slopes, self._derivatives)
        return energy

    @abstractmethod
    def _energy(self, angles: np.ndarray, slopes: np.ndarray) -> float:
        """The energy; `slopes` is filled with its derivative by each angle."""


class TorsionWells(_TorsionTerm):
    """The squared violation in radians, linear beyond `switch`; the well recurs `fold` times in a turn."""

    def __init__(self, restraints: DihedralRestraints, *, switch: float = math.inf, fold: int = 1) -> None:
        super().__init__(restraints.atoms)
        self.restraints, self.switch, self.period = restraints, switch, _TURN / fold
        self._limits = np.array(restraints.centre, float), np.array(restraints.half_width, float)

    @classmethod
    def of_terms(cls, terms: Terms, *, switch: float = math.inf, fold: int = 1) -> "TorsionWells":
        return cls(
            DihedralRestraints(terms.atoms, terms.ideal, np.zeros(len(terms))), switch=switch, fold=fold
        )

    def _energy(self, angles: np.ndarray, slopes: np.ndarray) -> float:
        return _torsion_wells(angles, slopes, self.switch, self.period, *self._limits)


class TorsionTables(_TorsionTerm):
    """Periodic tables of energies at bin centres; the two torsions `pairs[n]` index `table_of[n]`."""

    def __init__(
        self, atoms: np.ndarray, pairs: np.ndarray, table_of: np.ndarray, tables: np.ndarray
    ) -> None:
        super().__init__(atoms)
        self.pairs, self.table_of, self.tables = indices(pairs), indices(table_of), tables
        self._padded = np.pad(tables, ((0, 0), (1, 2), (1, 2)), mode="wrap").astype(np.float32)

    def _energy(self, angles: np.ndarray, slopes: np.ndarray) -> float:
        return _torsion_tables(angles, slopes, self.pairs, self.table_of, self._padded)


@kernel
def _arctangent(y: float, x: float) -> float:
    """`atan2` to 1e-9, and faster: a series, after the argument is reduced to 22.5 degrees."""
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y)) + 1e-300
    shift = 1.0 * (small > 0.41421356 * large)
    t = (small - shift * large) / (large + shift * small)
    s = t * t
    tail = 1 / 11 - s * (1 / 13 - s * (1 / 15 - s * (1 / 17 - s / 22)))
    angle = shift * math.pi / 4 + t * (1 - s * (1 / 3 - s * (1 / 5 - s * (1 / 7 - s * (1 / 9 - s * tail)))))
    angle = math.pi / 4 + math.copysign(math.pi / 4 - angle, abs(y) - abs(x))
    return math.copysign(math.pi / 2 - math.copysign(math.pi / 2 - angle, x), y)


@kernel
def _measure(xyz: np.ndarray, atoms: np.ndarray, angles: np.ndarray, derivatives: np.ndarray) -> None:
    """Each torsion, and its derivatives by the first, second and last atom."""
    for n in range(len(atoms)):
        first = between(xyz, atoms[n, 0], atoms[n, 1])
        axis = between(xyz, atoms[n, 1], atoms[n, 2])
        last = between(xyz, atoms[n, 2], atoms[n, 3])
        near, far = cross(first, axis), cross(axis, last)
        squared = dot(axis, axis) + 1e-12
        length = math.sqrt(squared)
        angles[n] = _arctangent(length * dot(first, far), dot(near, far))
        by_first = scaled(-length / (dot(near, near) + 1e-9), near)
        by_last = scaled(length / (dot(far, far) + 1e-9), far)
        by_second = plus(
            scaled(-1 - dot(first, axis) / squared, by_first), dot(last, axis) / squared, by_last
        )
        store(derivatives, 3 * n, by_first)
        store(derivatives, 3 * n + 1, by_second)
        store(derivatives, 3 * n + 2, by_last)


@kernel
def _spread(
    gradient: np.ndarray, weight: float, atoms: np.ndarray, slopes: np.ndarray, derivatives: np.ndarray
) -> None:
    for n in range(len(atoms)):
        slope = weight * slopes[n]
        if slope != 0:
            first, second, last = (
                row(derivatives, 3 * n),
                row(derivatives, 3 * n + 1),
                row(derivatives, 3 * n + 2),
            )
            accumulate(gradient, atoms[n, 0], slope, first)
            accumulate(gradient, atoms[n, 1], slope, second)
            accumulate(gradient, atoms[n, 2], -slope, plus(plus(first, 1.0, second), 1.0, last))
            accumulate(gradient, atoms[n, 3], slope, last)


@kernel
def _torsion_wells(
    angles: np.ndarray,
    slopes: np.ndarray,
    switch: float,
    period: float,
    centre: np.ndarray,
    half_width: np.ndarray,
) -> float:
    energy = 0.0
    for n in range(len(angles)):
        offset = angles[n] - centre[n]
        offset -= period * np.rint(offset / period)
        value, slopes[n] = well(offset - min(max(offset, -half_width[n]), half_width[n]), switch)
        energy += value
    return energy


@kernel
def _torsion_tables(
    angles: np.ndarray, slopes: np.ndarray, pairs: np.ndarray, table_of: np.ndarray, tables: np.ndarray
) -> float:
    bins = tables.shape[1] - 3
    per_radian = bins / _TURN
    energy = 0.0
    slopes[:] = 0.0
    for n in range(len(pairs)):
        u, v = (angles[pairs[n, 0]] + math.pi) * per_radian, (angles[pairs[n, 1]] + math.pi) * per_radian
        i, j = min(max(int(u), 0), bins), min(max(int(v), 0), bins)
        (weights_u, slopes_u), (weights_v, slopes_v) = spline_basis(u - i), spline_basis(v - j)
        along = across = 0.0
        for step in range(3):
            table = table_of[n]
            near = tables[table, i + step, j], tables[table, i + step, j + 1], tables[table, i + step, j + 2]
            value = dot(weights_v, near)
            energy += weights_u[step] * value
            along += slopes_u[step] * value
            across += weights_u[step] * dot(slopes_v, near)
        slopes[pairs[n, 0]] += along * per_radian
        slopes[pairs[n, 1]] += across * per_radian
    return energy
