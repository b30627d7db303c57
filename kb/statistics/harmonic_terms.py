"""Potentials as sums of ordinary flat-bottomed restraints, for programs that have no tables.

A curve is fitted by a quadratic spline. A restraint with a signed weight gives it a knot at each limit.
A program's time goes with the number of restraints, so the fit takes as few as keep it within the tolerance.
"""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from kb.statistics.histograms import BIN_WIDTH
from kb.statistics.potentials import POPULATED, Potentials

TOLERANCE = 0.05
"""kcal/mol, over the populated bins; it scales with the weight and the temperature."""
_FITTED, _CHECKED = 4, 16
"""Points in a bin. Every other fitted point may be a knot."""
_LEAST_WALL = 0.2
_WIDEST = 24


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
    points = np.arange(_CHECKED * first, _CHECKED * (last + 1) + 1)
    x = points * (BIN_WIDTH / _CHECKED)
    energy = potentials.evaluate(np.array(row), x)[0] / potentials.scale
    # Between peaks, where there is next to nothing, the fit may be looser.
    nearby = potentials.probability[row].take([points // _CHECKED, (points - 1) // _CHECKED], mode="clip")
    allowed = TOLERANCE * np.clip(POPULATED / nearby.max(axis=0), 1, 20)
    fitted = slice(None, None, _CHECKED // _FITTED)
    for share in (0.94, 0.85, 0.7, 0.5):
        terms = _fit(x[fitted], energy[fitted], share * allowed[fitted])
        if (np.abs(terms.evaluate(x) - energy) <= 0.985 * allowed).all():
            break
    return replace(terms, weight=terms.weight * potentials.scale, offset=terms.offset * potentials.scale)


def _fit(x: np.ndarray, energy: np.ndarray, allowed: np.ndarray) -> HarmonicTerms:
    knots = x[::2]
    # A ramp is max(0, x - knot)^2; the last is zero throughout. A term is the difference of two ramps.
    ramps = np.maximum(x - knots[:, None], 0) ** 2
    room = 14 + len(knots) // 7
    design = np.vstack([np.zeros((room, len(x))), ramps, x**0, x - x[0], energy]) / allowed
    ends, fit = np.zeros((room, 2), np.int64), np.zeros(len(design))
    used = _choose_terms(design, design @ design.T, ends, fit)
    lower, upper = knots[ends[:used].T - room]
    return _as_restraints(x[0], x[-1], lower, upper, fit[:used], fit[room], *fit[-3:-1])


def _as_restraints(
    start: float,
    end: float,
    lower: np.ndarray,
    upper: np.ndarray,
    ramp_weight: np.ndarray,
    square: float,
    constant: float,
    linear: float,
) -> HarmonicTerms:
    """A restraint is (r - lower)^2 less its two ramps. What is left over is a parabola in r - start."""
    weight, shift = -ramp_weight, lower - start
    square, linear, constant = (
        square - weight.sum(),
        linear + 2 * weight @ shift,
        constant - weight @ shift**2,
    )
    if abs(linear) < 2 * abs(square) * (start if linear * square > 0 else 20):
        vertices, own = np.array([start - linear / (2 * square)]), np.array([square])
    else:  # its vertex would be at no sensible distance, so two parabolas share the work
        far = -linear / (2 * (end - start))
        vertices, own = np.array([start, end]), np.array([square - far, far])
    offset = constant - own @ (vertices - start) ** 2
    lower, upper, weight = np.append(lower, vertices), np.append(upper, vertices), np.append(weight, own)
    # Outside, every term is active. An end that still falls is stopped within the tolerance by a wall.
    falling = min(2 * weight @ (lower - start), 2 * weight @ (end - upper), 0)
    if (wall := max(_LEAST_WALL, falling**2 / (4 * TOLERANCE)) - weight.sum()) > 0:
        lower, upper, weight = np.append(lower, start), np.append(upper, end), np.append(weight, wall)
    return HarmonicTerms(lower, upper, weight, float(offset))


# No fast arithmetic: the choice of knots turns on rounding, and must be the same in every run.
@njit(cache=True, nogil=True)
def _choose_terms(design: np.ndarray, products: np.ndarray, ends: np.ndarray, fit: np.ndarray) -> int:
    """Add terms until the fit is close enough, and return their number.

    The rows of `design` are: room for the terms, the ramps, 1, x, and what is to be fitted.
    """
    points, chosen = design.shape[1], np.zeros(len(design), np.bool_)
    for row in (len(design) - 3, len(design) - 2, len(ends)):
        _sweep(products, chosen, row)
    used = 0
    while used < min(len(ends), len(design) - len(ends) - 5):
        # The largest error is well above the root mean square, so small sizes need no closer look.
        for _ in range(6 if products[-1, -1] < 8 * points else 0):
            before = products[-1, -1]
            for term in range(used):
                _sweep(products, chosen, term)
                _take_best_term(design, products, chosen, ends, term)
            if products[-1, -1] > 0.97 * before:
                break
        if products[-1, -1] < 0.7 * points and _minimax(design, chosen, fit) <= 1:
            return used
        _take_best_term(design, products, chosen, ends, used)
        used += 1
    _minimax(design, chosen, fit)
    return used


@njit(cache=True, error_model="numpy")
def _take_best_term(
    design: np.ndarray, products: np.ndarray, chosen: np.ndarray, ends: np.ndarray, term: int
) -> None:
    """Put into row `term`, and into the fit, the pair of ramps that lowers the squared error most."""
    most = -1.0
    own, with_error = np.diag(products), products[-1]
    for a in range(len(ends) + 1, len(design) - 3):
        # Wide terms are seldom better than one that runs to the end, and looking for them is slow.
        for step in range(1, min(_WIDEST + 1, len(design) - 3 - a)):
            b = a + step if step < _WIDEST else len(design) - 4
            size = own[a] + own[b] - 2 * products[a, b]
            if (with_error[a] - with_error[b]) ** 2 > most * size and size > 1e-7:
                most, ends[term, 0], ends[term, 1] = (with_error[a] - with_error[b]) ** 2 / size, a, b
    a, b = ends[term, 0], ends[term, 1]
    for point in range(design.shape[1]):
        design[term, point] = design[a, point] - design[b, point]
    for other in range(len(products)):
        products[term, other] = products[other, term] = products[a, other] - products[b, other]
    products[term, term] = own[a] + own[b] - 2 * products[a, b]
    _sweep(products, chosen, term)


@njit(cache=True)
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


@njit(cache=True)
def _minimax(design: np.ndarray, chosen: np.ndarray, fit: np.ndarray) -> float:
    """Lawson's reweighting: least squares that lean on the worst points. Returns the largest error."""
    rows = [row for row in range(len(design)) if row == len(design) - 1 or chosen[row]]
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
