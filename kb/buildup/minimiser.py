"""L-BFGS for objectives that take microseconds, where SciPy's own work would dominate each step."""

from collections.abc import Callable

import numpy as np
from numba import njit

Objective = Callable[[np.ndarray, np.ndarray], float]
"""Takes a point and a zeroed array of its shape, adds the gradient to that and returns the value."""

_MEMORY = 5


def minimise(
    objective: Objective, point: np.ndarray, *, steps: int, gain: float = 1e-6, enough: float = -np.inf
) -> float:
    """Move `point` (contiguous) downhill in place, and return the value there.

    Stops after `steps`, at a value of `enough`, or when ten steps lower the value by less than the
    share `gain` of it.
    """
    gradient, trial_gradient, trial = np.zeros_like(point), np.zeros_like(point), np.empty_like(point)
    flat = [array.reshape(-1) for array in (point, gradient, trial, trial_gradient)]
    moves, changes = np.zeros((2, _MEMORY, point.size))
    curvatures, direction = np.zeros(_MEMORY), np.empty(point.size)
    value = earlier = objective(point, gradient)
    stored = 0
    for step in range(1, steps + 1):
        slope = _descent(flat[1], moves, changes, curvatures, stored, direction)
        if value <= enough or not slope < 0:
            break
        length = 1.0
        for _ in range(30):
            _advance(flat[0], direction, length, flat[2], flat[3])
            reached = objective(trial, trial_gradient)
            if reached <= value + 1e-4 * length * slope:
                break
            length *= max(0.1, -0.5 * slope * length / (reached - value - slope * length))
        else:
            break
        stored = _accept(*flat, moves, changes, curvatures, stored)
        value = reached
        if step % 10 == 0:
            if earlier - value <= gain * abs(value):
                break
            earlier = value
    return value


@njit(cache=True, fastmath=True)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@njit(cache=True, fastmath=True)
def _add(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    for index in range(len(total)):
        total[index] += factor * term[index]


@njit(cache=True)
def _descent(
    gradient: np.ndarray,
    moves: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    stored: int,
    direction: np.ndarray,
) -> float:
    """Fill `direction` by the two-loop recursion, and return the slope along it."""
    for index in range(len(gradient)):
        direction[index] = -gradient[index]
    shares = np.empty(_MEMORY)
    oldest = max(stored - _MEMORY, 0)
    for age in range(stored - 1, oldest - 1, -1):
        slot = age % _MEMORY
        shares[slot] = _dot(moves[slot], direction) / curvatures[slot]
        _add(direction, -shares[slot], changes[slot])
    if stored:
        slot = (stored - 1) % _MEMORY
        scale = curvatures[slot] / _dot(changes[slot], changes[slot])
    else:
        scale = 0.1 / (np.sqrt(_dot(gradient, gradient)) + 1e-100)
    for index in range(len(gradient)):
        direction[index] *= scale
    for age in range(oldest, stored):
        slot = age % _MEMORY
        _add(direction, shares[slot] - _dot(changes[slot], direction) / curvatures[slot], moves[slot])
    return _dot(gradient, direction)


@njit(cache=True)
def _advance(
    point: np.ndarray, direction: np.ndarray, length: float, trial: np.ndarray, trial_gradient: np.ndarray
) -> None:
    for index in range(len(point)):
        trial[index], trial_gradient[index] = point[index] + length * direction[index], 0.0


@njit(cache=True)
def _accept(
    point: np.ndarray,
    gradient: np.ndarray,
    trial: np.ndarray,
    trial_gradient: np.ndarray,
    moves: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    stored: int,
) -> int:
    """Step to the trial point. Returns the number of steps remembered: none after negative curvature."""
    move, change = moves[stored % _MEMORY], changes[stored % _MEMORY]
    for index in range(len(point)):
        move[index], change[index] = trial[index] - point[index], trial_gradient[index] - gradient[index]
    for index in range(len(point)):
        point[index], gradient[index] = trial[index], trial_gradient[index]
    curvatures[stored % _MEMORY] = curvature = _dot(move, change)
    return stored + 1 if curvature > 1e-100 else 0
