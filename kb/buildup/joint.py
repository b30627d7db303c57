"""The joint problem (Eq. 19): the greatest sum of cubed radii, over all positions and radii at once."""

from functools import partial

import numpy as np
from numba import njit

from kb.buildup.graph import Edges
from kb.buildup.minimiser import minimise

_ROUNDS, _STEPS = 18, 40
_RAMP = 8
_STIFFENING = 1.3


def maximise_volume(
    spheres: np.ndarray, edges: Edges, ceiling: np.ndarray, fixed: np.ndarray, favour: np.ndarray
) -> None:
    """Move and inflate `spheres` (x, y, z, radius) in place, by the method of multipliers.

    A sum of cubes has many local maxima, one for each choice of the atoms that get the room. So the reward
    starts as a sum of radii, each times its `favour`, and turns cubic by degrees. No radius can pass its
    `ceiling`; the atoms listed in `fixed` keep their places. The result may miss its bounds by a trace.
    """
    scale = 0.1 * float(ceiling.mean())
    upper = np.minimum(edges.upper, 1e30)
    # Multipliers are held as the distances by which they move the bounds, and the radii's floor, inwards.
    shifts, floor = np.zeros((2, len(upper))), np.zeros(len(spheres))
    for stage in range(_ROUNDS):
        cubic, softness = min(1.0, (stage + 1) / _RAMP), _STIFFENING**-stage / 3
        bounds = (edges.pairs, edges.lower + shifts[0], upper - shifts[1])
        reward = (ceiling, floor, favour * (1 - cubic) * scale * softness, cubic / scale * softness)
        minimise(partial(_objective, bounds, reward, fixed), spheres, steps=_STEPS, gain=1e-5)
        length, radii = edges.lengths(spheres), spheres[:, 3]
        reach = radii[edges.pairs[:, 0]] + radii[edges.pairs[:, 1]]
        shifts[0] += edges.lower - length + reach
        shifts[1] += length + reach - upper
        shifts, floor = np.maximum(shifts, 0.0) / _STIFFENING, np.maximum(floor - radii, 0.0) / _STIFFENING


def _objective(
    bounds: tuple, reward: tuple, fixed: np.ndarray, at: np.ndarray, gradient: np.ndarray
) -> float:
    value = _overlap(at, gradient, *bounds) + _lost_reward(at, gradient, *reward)
    if len(fixed):
        gradient[fixed, :3] = 0.0
    return value


@njit(cache=True, fastmath=True, error_model="numpy")
def _overlap(
    spheres: np.ndarray, gradient: np.ndarray, pairs: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> float:
    """Half the sum of squares by which the spheres reach past their bounds; adds its gradient."""
    total = 0.0
    for row in range(len(pairs)):
        i, j = np.uint32(pairs[row, 0]), np.uint32(pairs[row, 1])
        x, y, z = spheres[i, 0] - spheres[j, 0], spheres[i, 1] - spheres[j, 1], spheres[i, 2] - spheres[j, 2]
        length, reach = np.sqrt(x * x + y * y + z * z + 1e-60), spheres[i, 3] + spheres[j, 3]
        over, under = max(length + reach - upper[row], 0.0), max(lower[row] - length + reach, 0.0)
        if over + under > 0.0:
            total += over * over + under * under
            pull = (over - under) / length
            for axis, offset in enumerate((x, y, z)):
                gradient[i, axis] += pull * offset
                gradient[j, axis] -= pull * offset
            gradient[i, 3] += over + under
            gradient[j, 3] += over + under
    return total / 2


@njit(cache=True, fastmath=True)
def _lost_reward(
    spheres: np.ndarray,
    gradient: np.ndarray,
    ceiling: np.ndarray,
    floor: np.ndarray,
    linear: np.ndarray,
    cubic: float,
) -> float:
    """Minus the reward for the radii, with a wall below `floor`; adds its gradient.

    Past the ceiling the cube goes on as a straight line, or it would outgrow any quadratic penalty.
    """
    total = 0.0
    for atom in range(len(spheres)):
        radius = spheres[atom, 3]
        held = min(max(radius, 0.0), ceiling[atom])
        slope, sunk = linear[atom] + cubic * held * held, max(floor[atom] - radius, 0.0)
        total += 2 * sunk * sunk - slope * radius + 2 * cubic * held**3 / 3
        gradient[atom, 3] -= slope + 4 * sunk
    return total
