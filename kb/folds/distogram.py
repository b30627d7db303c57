"""The energy of predicted distances: minus the logarithm of their odds against a chain of unknown fold."""

import math

import numpy as np

from kb.contacts.contact_map import separations
from kb.refine.term import Term
from kb.refine.vectors import kernel

LIMITS = (6.0, 8.0, 10.0, 13.0)
"""A prediction is the chance that two CB atoms are nearer than each of these, in angstrom."""
NEAREST = 4
"""Pairs that are fewer residues apart have no prediction."""

_HALF_WIDTHS = (1.3, 1.6, 2.0, 3.0)
_FUNNEL_MIDDLE, _FUNNEL_HALF_WIDTH = 8.0, 40.0
_FUNNEL_DEPTH = 20.0
_LEAST_CHANCE = 0.002
_LANES = 8


def background(length: int) -> np.ndarray:
    """Shape (length, length, limits): the chances for a compact chain of which nothing else is known."""
    apart = np.maximum(separations(length), NEAREST)[..., None]
    distant = np.array([0.016, 0.045, 0.1, 0.22]) * (100 / max(length, 40)) ** 0.75
    near = np.array([0.08, 0.22, 0.4, 0.7]) * np.exp(-(apart - NEAREST) / np.array([1.5, 1.3, 2.0, 3.5]))
    return 1 - (1 - distant) * (1 - near)


def step_heights(within: np.ndarray) -> np.ndarray:
    """Shape (length, length, limits), in kT: what a pair gains or pays as it comes within each limit."""

    def log_shares(cumulative: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.diff(cumulative, prepend=0.0, append=1.0), 0) + _LEAST_CHANCE)

    energy = log_shares(background(len(within))) - log_shares(within)
    return -np.diff(energy) * (separations(len(within)) >= NEAREST)[..., None]


def information(within: np.ndarray) -> float:
    """What the prediction expects the true structure to gain, in kT, over one with no near pairs."""
    return float(-(step_heights(within) * within).sum() / 2)


class Distogram(Term):
    """Smooth steps at `LIMITS` for every pair of `atoms`, and a wide funnel that draws likely contacts in."""

    stride = 2

    def __init__(self, atoms: np.ndarray, within: np.ndarray, *, funnel: float) -> None:
        self.atoms, length = np.asarray(atoms, np.int64), len(atoms)
        pull = -2 * _FUNNEL_DEPTH * funnel * within[..., 1] ** 2 * (separations(length) >= NEAREST)
        heights = np.dstack([step_heights(within), pull])
        # Each row holds the partners of one residue, padded so that the kernel runs in whole vectors.
        self._heights = np.zeros((length, heights.shape[2], length + _LANES), np.float32)
        for first in range(length - NEAREST):
            self._heights[first, :, : length - first - NEAREST] = heights[first, first + NEAREST :].T
        self._work = np.zeros((7, length + 2 * _LANES), np.float32)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _all_pairs(xyz, gradient, weight, self.atoms, self._heights, self._work)


@kernel
def _step(distance: np.float32, middle: float, half_width: float) -> tuple[np.float32, np.float32]:
    """A cubic that falls from 1 to 0 about `middle`, and its slope."""
    one, scale = np.float32(1), np.float32(1 / half_width)
    x = min(max((distance - np.float32(middle)) * scale, -one), one)
    return np.float32(0.5) + x * (np.float32(0.25) * x * x - np.float32(0.75)), (
        np.float32(0.75) * scale * (x * x - one)
    )


@kernel
def _all_pairs(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    atoms: np.ndarray,
    heights: np.ndarray,
    work: np.ndarray,
) -> float:
    """In single precision and in plain loops over rows, which the compiler turns into vector code."""
    length, energy = len(atoms), 0.0
    for axis in range(3):
        work[3 + axis] = 0
        for n in range(length):
            work[axis, n] = xyz[atoms[n], axis]
    pulls = work[6]
    for first in range(length - NEAREST):
        start = first + NEAREST
        count = (length - start + _LANES - 1) // _LANES * _LANES
        x, y, z, own = work[0, start:], work[1, start:], work[2, start:], heights[first]
        x0, y0, z0, total = work[0, first], work[1, first], work[2, first], np.float32(0)
        for n in range(count):
            distance = math.sqrt((x[n] - x0) ** 2 + (y[n] - y0) ** 2 + (z[n] - z0) ** 2 + np.float32(1e-6))
            value, slope = _step(distance, _FUNNEL_MIDDLE, _FUNNEL_HALF_WIDTH)
            total += own[4, n] * (value - np.float32(0.5))
            pull = own[4, n] * slope
            for k in range(4):
                value, slope = _step(distance, LIMITS[k], _HALF_WIDTHS[k])
                total += own[k, n] * value
                pull += own[k, n] * slope
            pulls[n] = pull / distance
        energy += float(total)
        for axis in range(3):
            place, slopes = work[axis, start:], work[3 + axis, start:]
            origin, reaction = work[axis, first], np.float32(0)
            for n in range(count):
                part = pulls[n] * (place[n] - origin)
                slopes[n] += part
                reaction += part
            work[3 + axis, first] -= reaction
    for n in range(length):
        for axis in range(3):
            gradient[atoms[n], axis] += weight * work[3 + axis, n]
    return energy
