"""Harmonic and flat-bottomed wells: on distances, angles and positions."""

import math

import numpy as np

from kb.refine.term import Term
from kb.refine.vectors import accumulate, between, cosine_between, dot, indices, kernel, plus, row
from kb.structure.restraints import DistanceRestraints
from kb.structure.templates import Terms


@kernel
def well(excess: float, switch: float) -> tuple[float, float]:
    """The square of `excess`, continued as a straight line beyond `switch`, and its slope."""
    held = min(max(excess, -switch), switch)
    return held * (2 * excess - held), 2 * held


class DistanceWells(Term):
    """The squared violation of each r^-6 summed distance; linear beyond `switch` angstrom."""

    def __init__(self, restraints: DistanceRestraints, *, switch: float = math.inf, stride: int = 1) -> None:
        # Restraints of one size are adjacent, so that the processor can predict the inner loop.
        self.restraints = restraints = restraints.take(np.argsort(np.diff(restraints.starts), kind="stable"))
        self.switch, self.stride = switch, stride
        limits = np.column_stack([np.maximum(restraints.lower, 0), restraints.upper]).astype(float)
        with np.errstate(divide="ignore"):
            limits = np.hstack([limits, limits**-6.0])
        self._arrays = indices(restraints.pairs), indices(restraints.starts), limits

    @classmethod
    def of_bonds(cls, bonds: Terms, *, switch: float = math.inf) -> "DistanceWells":
        return cls(DistanceRestraints.between(bonds.atoms, bonds.ideal, bonds.ideal), switch=switch)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _distance_wells(xyz, gradient, weight, self.switch, *self._arrays)


@kernel
def _distance_wells(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    switch: float,
    pairs: np.ndarray,
    starts: np.ndarray,
    limits: np.ndarray,
) -> float:
    energy = 0.0
    for n in range(len(limits)):
        first, end = starts[n], starts[n + 1]
        if end - first == 1:
            line = between(xyz, pairs[first, 0], pairs[first, 1])
            squared = dot(line, line) + 1e-12
            if limits[n, 0] ** 2 <= squared <= limits[n, 1] ** 2:
                continue
            distance = math.sqrt(squared)
            value, slope = well(distance - min(max(distance, limits[n, 0]), limits[n, 1]), switch)
            energy += value
            accumulate(gradient, pairs[first, 0], -weight * slope / distance, line)
            accumulate(gradient, pairs[first, 1], weight * slope / distance, line)
            continue
        total = 0.0
        for pair in range(first, end):
            line = between(xyz, pairs[pair, 0], pairs[pair, 1])
            total += 1 / (dot(line, line) + 1e-12) ** 3
        if limits[n, 3] <= total <= limits[n, 2]:
            continue
        distance = total ** (-1 / 6)
        value, slope = well(distance - min(max(distance, limits[n, 0]), limits[n, 1]), switch)
        energy += value
        for pair in range(first, end):
            line = between(xyz, pairs[pair, 0], pairs[pair, 1])
            factor = weight * slope * distance / (total * (dot(line, line) + 1e-12) ** 4)
            accumulate(gradient, pairs[pair, 0], -factor, line)
            accumulate(gradient, pairs[pair, 1], factor, line)
    return energy


class AngleWells(Term):
    """Harmonic in the cosine, scaled to equal the squared deviation in radians near the ideal angle."""

    def __init__(self, angles: Terms) -> None:
        self.angles = angles
        self.stiffness = 1 / np.maximum(np.sin(angles.ideal) ** 2, 0.1)
        self._arrays = indices(angles.atoms), np.cos(angles.ideal), self.stiffness

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _angle_wells(xyz, gradient, weight, *self._arrays)


@kernel
def _angle_wells(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    atoms: np.ndarray,
    ideal: np.ndarray,
    stiffness: np.ndarray,
) -> float:
    energy = 0.0
    for n in range(len(atoms)):
        a, b, c = atoms[n, 0], atoms[n, 1], atoms[n, 2]
        cosine, by_a, by_c = cosine_between(between(xyz, b, a), between(xyz, b, c))
        energy += stiffness[n] * (cosine - ideal[n]) ** 2
        slope = 2 * weight * stiffness[n] * (cosine - ideal[n])
        accumulate(gradient, a, slope, by_a)
        accumulate(gradient, c, slope, by_c)
        accumulate(gradient, b, -slope, plus(by_a, 1.0, by_c))
    return energy


class Tether(Term):
    """Holds atoms near given places: free within `slack` angstrom, then harmonic, then linear."""

    def __init__(
        self,
        atoms: np.ndarray,
        places: np.ndarray,
        *,
        stiffness: float | np.ndarray = 1.0,
        slack: float = 0.0,
        switch: float = 1.0,
    ) -> None:
        each = np.full(len(atoms), stiffness, float)
        self._arguments = (
            indices(atoms),
            np.array(places, float, order="C"),
            each,
            float(slack),
            float(switch),
        )

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _tether(xyz, gradient, weight, *self._arguments)


@kernel
def _tether(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    atoms: np.ndarray,
    places: np.ndarray,
    stiffness: np.ndarray,
    slack: float,
    switch: float,
) -> float:
    energy = 0.0
    for n in range(len(atoms)):
        line = plus(row(xyz, atoms[n]), -1.0, row(places, n))
        distance = math.sqrt(dot(line, line) + 1e-12)
        value, slope = well(max(distance - slack, 0.0), switch)
        energy += stiffness[n] * value
        accumulate(gradient, atoms[n], weight * stiffness[n] * slope / distance, line)
    return energy
