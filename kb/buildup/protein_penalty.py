"""What a protein's embedding is fitted to: bounds, ambiguous restraints, handedness and excluded volume."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit

from kb.buildup.covalent import Volumes
from kb.buildup.graph import Edges
from kb.buildup.minimiser import minimise
from kb.buildup.relaxation import bound_penalty, fourth_axis_penalty
from kb.buildup.trilateration import Point, dot, position, shifted
from kb.structure.neighbours import pairs_within
from kb.structure.restraints import DistanceRestraints

_LIST_REACH = 4.2
_LIST_STEPS = 50


@dataclass(frozen=True)
class Stage:
    """The weights of the terms for a stretch of minimisation."""

    steps: int
    covalent: float
    repulsion: float
    squeeze: float


@dataclass(frozen=True, eq=False)
class ProteinPenalty:
    covalent: Edges
    soft: Edges
    """The database's bounds, and those that stand for torsion restraints."""
    restraints: DistanceRestraints
    volumes: Volumes
    contact_radius: np.ndarray

    def lower(self, points: np.ndarray, stage: Stage, force: np.ndarray | None = None) -> float:
        """Minimise in place, under a constant `force` on each atom if given, and return the penalty."""
        atoms = len(points)
        bonded = self.covalent.pairs[:, 0].astype(np.int64) * atoms + self.covalent.pairs[:, 1]
        steps = _LIST_STEPS if stage.repulsion else stage.steps
        for _ in range(stage.steps // steps):
            terms = [self.covalent._replace(weight=self.covalent.weight * stage.covalent), self.soft]
            if stage.repulsion:
                close = pairs_within(points[:, :3].copy(), _LIST_REACH)
                keys = close[:, 0].astype(np.int64) * atoms + close[:, 1]
                close = close[bonded[np.searchsorted(bonded[:-1], keys)] != keys]
                touch = self.contact_radius[close[:, 0]] + self.contact_radius[close[:, 1]]
                terms.append(
                    Edges(close, touch, np.full(len(close), 1e30), np.full(len(close), stage.repulsion))
                )
            edges = Edges(*(np.concatenate(columns) for columns in zip(*terms, strict=True)))
            value = minimise(partial(self._evaluate, edges, stage, force), points, steps=steps, gain=1e-3)
        return value

    def _evaluate(
        self, edges: Edges, stage: Stage, force: np.ndarray | None, points: np.ndarray, gradient: np.ndarray
    ) -> float:
        given, work = self.restraints, 0.0
        if force is not None:
            gradient -= force
            work = float(np.vdot(force, points))
        return (
            -work
            + bound_penalty(points, gradient, *edges)
            + restraint_penalty(points, gradient, given.pairs, given.starts, given.lower, given.upper)
            + volume_penalty(points, gradient, *self.volumes, 0.1 * stage.covalent)
            + fourth_axis_penalty(points, gradient, stage.squeeze)
        )


@njit(cache=True, error_model="numpy")
def restraint_penalty(
    points: np.ndarray,
    gradient: np.ndarray,
    pairs: np.ndarray,
    starts: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> float:
    """Squared violations of r^-6 summed distances; linear past 1 A, so that a wrong one cannot dominate."""
    total = 0.0
    for restraint in range(len(lower)):
        summed = 0.0
        for row in range(starts[restraint], starts[restraint + 1]):
            summed += 1 / _squared_distance(points, pairs[row, 0], pairs[row, 1]) ** 3
        if summed * upper[restraint] ** 6 >= 1 and summed * lower[restraint] ** 6 <= 1:
            continue
        length = summed ** (-1 / 6)
        excess = length - min(max(length, lower[restraint]), upper[restraint])
        slope = min(max(excess, -1.0), 1.0)
        total += slope * (2 * excess - slope)
        for row in range(starts[restraint], starts[restraint + 1]):
            i, j = pairs[row, 0], pairs[row, 1]
            pull = 2 * slope * length / summed / _squared_distance(points, i, j) ** 4
            for axis in range(4):
                gradient[i, axis] += pull * (points[i, axis] - points[j, axis])
                gradient[j, axis] -= pull * (points[i, axis] - points[j, axis])
    return total


@njit(cache=True)
def volume_penalty(
    points: np.ndarray,
    gradient: np.ndarray,
    atoms: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    weight: float,
) -> float:
    """Squared violations of signed volumes, taken in the first three dimensions."""
    total = 0.0
    for row in range(len(atoms)):
        first = shifted(position(points, atoms[row, 1]), -1.0, position(points, atoms[row, 0]))
        second = shifted(position(points, atoms[row, 2]), -1.0, position(points, atoms[row, 1]))
        third = shifted(position(points, atoms[row, 3]), -1.0, position(points, atoms[row, 2]))
        volume = dot(_cross(first, second), third)
        excess = volume - min(max(volume, lower[row]), upper[row])
        total += weight * excess * excess
        for bond, slope in enumerate((_cross(second, third), _cross(third, first), _cross(first, second))):
            for axis in range(3):
                gradient[atoms[row, bond + 1], axis] += 2 * weight * excess * slope[axis]
                gradient[atoms[row, bond], axis] -= 2 * weight * excess * slope[axis]
    return total


@njit(cache=True)
def _squared_distance(points: np.ndarray, first: int, second: int) -> float:
    total = 1e-6
    for axis in range(4):
        total += (points[first, axis] - points[second, axis]) ** 2
    return total


@njit(cache=True)
def _cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
