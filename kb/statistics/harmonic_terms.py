"""Potentials as sums of ordinary flat-bottomed restraints, for programs that have no tables.

A curve is fitted by a quadratic spline with as few knots as keep it within the tolerance, since a program's
time goes with the number of restraints. Each knot becomes a one-sided restraint with a signed weight.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from kb.statistics.histograms import BIN_WIDTH
from kb.statistics.potentials import POPULATED, Potentials

TOLERANCE = 0.05
"""kcal/mol, over the populated bins."""
_POINTS = 4
"""Fitted points in a bin; every other one may be a knot."""
_SAFETY = 0.87
"""Leaves room for the error between the fitted points."""
_LEAST_WALL = 0.2
_BASE = 3
"""The constant, linear and square columns, which come before the knots."""


@dataclass(frozen=True, eq=False)
class HarmonicTerms:
    """E(r) = offset + the sum of weight x (excess of r beyond lower and upper)^2."""

    lower: np.ndarray
    """0 where the term has no lower side."""
    upper: np.ndarray
    """Infinite where it has no upper side."""
    weight: np.ndarray
    offset: float

    def evaluate(self, distance: np.ndarray) -> np.ndarray:
        excess = distance[..., None] - np.clip(distance[..., None], self.lower, self.upper)
        return self.offset + excess**2 @ self.weight


def harmonic_terms(potentials: Potentials, row: int) -> HarmonicTerms:
    first, last = potentials.populated[row].tolist()
    points = np.arange(_POINTS * first, _POINTS * (last + 1) + 1)
    x = points * (BIN_WIDTH / _POINTS)
    energy = potentials.evaluate(np.array(row), x)[0]
    # Between peaks, where there is next to nothing, the fit may be looser.
    nearby = potentials.probability[row].take([points // _POINTS, (points - 1) // _POINTS], mode="clip")
    allowed = _SAFETY * TOLERANCE * np.clip(POPULATED / nearby.max(axis=0), 1, 20)
    return _as_terms(x[::2], _fit_spline(x - x.mean(), energy, allowed))


def _as_terms(x: np.ndarray, fit: np.ndarray) -> HarmonicTerms:
    """One full parabola, knots that face away from it on both sides, and one wall for both ends."""
    used = np.flatnonzero(fit[_BASE:])
    knots, jumps = x[used + 1] - x.mean(), fit[_BASE:][used]
    square, linear, constant = (
        np.cumsum(np.append(fit[power], jumps * factor))
        for power, factor in ((2, 1), (1, -2 * knots), (0, knots**2))
    )
    base = int(np.abs(square).argmax())  # the tightest piece has its vertex nearby
    vertex = -linear[base] / (2 * square[base])
    below = np.arange(len(knots)) < base
    lower = [vertex + x.mean(), *np.where(below, x[used + 1], 0.0)]
    upper = [vertex + x.mean(), *np.where(below, np.inf, x[used + 1])]
    weight = [square[base], *np.where(below, -jumps, jumps)]
    outward = (2 * square[[0, -1]] * (x[[0, -1]] - x.mean()) + linear[[0, -1]]) * [-1, 1]
    # An end that still falls gets a wall stiff enough to stop it within the tolerance.
    needed = (np.maximum(_LEAST_WALL, np.minimum(outward, 0) ** 2 / (4 * TOLERANCE)) - square[[0, -1]]).max()
    if needed > 0:
        lower, upper, weight = [*lower, x[0]], [*upper, x[-1]], [*weight, needed]
    offset = constant[base] - square[base] * vertex**2
    return HarmonicTerms(np.array(lower), np.array(upper), np.array(weight), float(offset))


def _fit_spline(x: np.ndarray, y: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Coefficients of 1, x, x^2 and max(0, x - knot)^2 for each possible knot; most are zero."""
    design = np.vstack([x**0, x, x**2, np.maximum(x - x[2:-2:2, None], 0) ** 2, y]) / allowed
    fit = np.zeros(len(design) - 1)
    _choose_knots(design, design @ design.T, fit)
    return fit


@njit(cache=True, fastmath=True)
def _choose_knots(design: np.ndarray, products: np.ndarray, fit: np.ndarray) -> None:
    """Add knots until the fit is close enough. The last row of `design` is what is to be fitted."""
    points = design.shape[1]
    chosen = np.zeros(len(fit), np.bool_)
    for column in range(_BASE):
        _sweep(products, chosen, column)
    for _ in range(points):
        # The largest error is well above the root mean square, so small sizes need no closer look.
        if products[-1, -1] < 4 * points:
            _move_knots(products, chosen)
        if products[-1, -1] < 0.7 * points and _minimax(design, chosen, fit) <= 1:
            return
        knot = _best_knot(products, chosen)
        if knot == 0:
            break
        _sweep(products, chosen, knot)
    _minimax(design, chosen, fit)


@njit(cache=True, fastmath=True)
def _sweep(products: np.ndarray, chosen: np.ndarray, column: int) -> None:
    """The sweep operator of stepwise regression: takes a column into the fit, or out again."""
    pivot, sign = products[column, column], -1.0 if chosen[column] else 1.0
    own = products[column].copy()
    for row in range(len(own)):
        factor = own[row] / pivot
        for other in range(len(own)):
            products[row, other] -= factor * own[other]
    for other in range(len(own)):
        products[column, other] = products[other, column] = sign * own[other] / pivot
    products[column, column] = -1 / pivot
    chosen[column] = not chosen[column]


@njit(cache=True, fastmath=True)
def _best_knot(products: np.ndarray, chosen: np.ndarray) -> int:
    """The column that lowers the squared error most, or 0 if there is none."""
    best, most = 0, 0.0
    for column in range(_BASE, len(chosen)):
        if not chosen[column] and products[column, column] > 1e-8:
            gain = products[column, -1] ** 2 / products[column, column]
            if gain > most:
                best, most = column, gain
    return best


@njit(cache=True, fastmath=True)
def _move_knots(products: np.ndarray, chosen: np.ndarray) -> None:
    for _ in range(6):
        before = products[-1, -1]
        for knot in range(_BASE, len(chosen)):
            if chosen[knot]:
                _sweep(products, chosen, knot)
                better = _best_knot(products, chosen)
                _sweep(products, chosen, better if better else knot)
        if products[-1, -1] > 0.97 * before:
            return


@njit(cache=True, fastmath=True)
def _minimax(design: np.ndarray, chosen: np.ndarray, fit: np.ndarray) -> float:
    """Lawson's reweighting: least squares that lean on the worst points. Returns the largest error."""
    rows = [row for row in range(len(design)) if row == len(chosen) or chosen[row]]
    size, points = len(rows) - 1, design.shape[1]
    weights, least = np.ones(points), 1e30
    for _ in range(20):
        products, solved = np.zeros((size + 1, size + 1)), np.zeros(size, np.bool_)
        for a in range(size + 1):
            for b in range(a + 1):
                first, second, total = design[rows[a]], design[rows[b]], 0.0
                for point in range(points):
                    total += weights[point] * first[point] * second[point]
                products[a, b] = products[b, a] = total
        for a in range(size):
            _sweep(products, solved, a)
        worst = weight_sum = 0.0
        for point in range(points):
            error = design[-1, point]
            for a in range(size):
                error -= products[a, size] * design[rows[a], point]
            worst, weight_sum = max(worst, abs(error)), weight_sum + weights[point]
            weights[point] = weights[point] * abs(error) + 1e-3
        if worst < least:
            least = worst
            fit[:] = 0.0
            for a in range(size):
                fit[rows[a]] = products[a, size]
        # The weighted mean square is a floor under the largest error that any coefficients leave.
        if least <= 1 or products[size, size] > weight_sum:
            break
    return least
