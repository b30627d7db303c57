"""Moving many atoms at once to fit their bounds.

Points have four coordinates. The fourth is normally zero; when it is set free, atoms that are trapped
on the wrong side of others can pass around them.
"""

import numpy as np
from numba import njit

from kb.buildup.graph import Edges
from kb.buildup.minimiser import minimise

SATISFIED = 1e-7
"""A violation under this (angstrom) is rounding error."""


@njit(cache=True, fastmath=True, error_model="numpy")
def bound_penalty(
    points: np.ndarray,
    gradient: np.ndarray,
    pairs: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    weight: np.ndarray,
) -> float:
    """The weighted sum of squared violations; adds its gradient. Upper bounds must be finite."""
    total = 0.0
    for row in range(len(pairs)):
        i, j = np.uint32(pairs[row, 0]), np.uint32(pairs[row, 1])
        x, y = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
        z, w = points[i, 2] - points[j, 2], points[i, 3] - points[j, 3]
        length = np.sqrt(x * x + y * y + z * z + w * w + 1e-60)
        excess = length - min(max(length, lower[row]), upper[row])
        if excess != 0.0:
            total += weight[row] * excess * excess
            pull = 2 * weight[row] * excess / length
            for axis, offset in enumerate((x, y, z, w)):
                gradient[i, axis] += pull * offset
                gradient[j, axis] -= pull * offset
    return total


def fourth_axis_penalty(points: np.ndarray, gradient: np.ndarray, weight: float) -> float:
    """Draws points back into three dimensions."""
    fourth = points[:, 3]
    gradient[:, 3] += 2 * weight * fourth
    return weight * float(fourth @ fourth)


def lifted(xyz: np.ndarray) -> np.ndarray:
    return np.column_stack([xyz, np.zeros(len(xyz))])


def relax(
    points: np.ndarray,
    edges: Edges,
    *,
    steps: int,
    gain: float = 1e-3,
    squeeze: float = 0.0,
    fixed: np.ndarray | None = None,
) -> float:
    """Lower the weighted squared violations in place, and return them. `fixed` lists atoms that stay."""
    upper = np.minimum(edges.upper, 1e30)

    def objective(at: np.ndarray, gradient: np.ndarray) -> float:
        value = bound_penalty(at, gradient, edges.pairs, edges.lower, upper, edges.weight)
        if squeeze:
            value += fourth_axis_penalty(at, gradient, squeeze)
        if fixed is not None:
            gradient[fixed] = 0.0
        return value

    enough = 1e-22 * float(edges.weight.min(initial=1e30))
    return minimise(objective, points, steps=steps, gain=gain, enough=enough)


def satisfy(points: np.ndarray, edges: Edges, *, fixed: np.ndarray | None = None) -> bool:
    """Move points, in place, until every bound holds or no progress is made; True if they hold.

    Aiming a little inside the intervals reaches them in few steps, where aiming at their ends would only
    approach them.
    """
    for margin in (2e-3, 2e-4, 0.0):
        for _ in range(4):
            if edges.slack(points).min(initial=0.0) >= (0.0 if margin else -SATISFIED):
                return True
            inside = edges.narrowed(margin)
            before = relax(points, inside, steps=0)
            if relax(points, inside, steps=150, fixed=fixed) > 0.7 * before:
                break
    return bool(edges.slack(points).min(initial=0.0) >= -SATISFIED)


def flatten(points: np.ndarray, edges: Edges, *, fixed: np.ndarray | None = None, haste: int = 0) -> None:
    """Fit the bounds in four dimensions, and press the fourth out by degrees.

    Skipping the first `haste` degrees reaches a wider variety of solutions.
    """
    stiffness = 2 * float(edges.weight.sum()) / len(points)
    for share in (1e-3, 1e-2, 1e-1, 1.0)[haste:]:
        relax(points, edges, steps=60, gain=1e-2, squeeze=share * stiffness, fixed=fixed)
    points[:, 3] = 0.0
    relax(points, edges, steps=200, fixed=fixed)
