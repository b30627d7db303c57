"""Cartesian minimisation by limited-memory BFGS."""

from collections.abc import Mapping

import numpy as np

from kb.refine.term import SKIN, Term, Weights
from kb.refine.vectors import kernel

_MEMORY = 6
_MAX_MOVE = 0.3
_FIRST_STEP = 1e-3
_CONVERGED = 0.01


def minimise(
    terms: Mapping[str, Term],
    weights: Weights,
    xyz: np.ndarray,
    *,
    steps: int,
    mobile: np.ndarray | None = None,
) -> np.ndarray:
    """Coordinates after at most `steps` evaluations of the energy. Only the `mobile` atoms move."""
    active = [(term, weights[name]) for name, term in terms.items() if weights.get(name)]
    fixed = np.empty(0, int) if mobile is None else np.flatnonzero(~mobile)
    listed = np.full(xyz.shape, np.inf)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        if _largest_move(point, listed) > SKIN / 2:
            listed[:] = point
            for term, _ in active:
                term.refresh(point)
        gradient = np.zeros_like(point)
        energy = sum(weight * term.add(point, gradient, weight) for term, weight in active)
        gradient[fixed] = 0.0
        return energy, gradient

    xyz = np.array(xyz, float, order="C")
    moves, responses = np.zeros((2, _MEMORY, xyz.size))
    curvatures = np.zeros(_MEMORY)
    energy, gradient = evaluate(xyz)
    stored, reach = 0, 1.0
    for _ in range(steps):
        direction = _direction(gradient.ravel(), moves, responses, curvatures, stored).reshape(-1, 3)
        trial = xyz + direction * (reach * min(1.0, _MAX_MOVE / (np.abs(direction).max() + 1e-30)))
        trial_energy, trial_gradient = evaluate(trial)
        if not trial_energy <= energy:
            reach *= 0.3
            continue
        move, response = (trial - xyz).ravel(), (trial_gradient - gradient).ravel()
        if (curvature := _inner(move, response)) > 1e-12:
            slot = stored % _MEMORY
            moves[slot], responses[slot], curvatures[slot] = move, response, curvature
            stored += 1
        xyz, energy, gradient, reach = trial, trial_energy, trial_gradient, 1.0
        if np.abs(gradient).max() < _CONVERGED:
            break
    return xyz


@kernel
def _largest_move(xyz: np.ndarray, before: np.ndarray) -> float:
    largest = 0.0
    for n in range(len(xyz)):
        squared = (
            (xyz[n, 0] - before[n, 0]) ** 2
            + (xyz[n, 1] - before[n, 1]) ** 2
            + (xyz[n, 2] - before[n, 2]) ** 2
        )
        largest = max(largest, squared)
    return largest**0.5


@kernel
def _inner(a: np.ndarray, b: np.ndarray) -> float:
    """Not BLAS, whose result may depend on its number of threads."""
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@kernel
def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for n in range(len(target)):
        target[n] += factor * source[n]


@kernel
def _direction(
    gradient: np.ndarray, moves: np.ndarray, responses: np.ndarray, curvatures: np.ndarray, stored: int
) -> np.ndarray:
    """The two-loop recursion, over the last of the `stored` steps."""
    direction, shares = np.zeros(len(gradient)), np.zeros(_MEMORY)
    _add_multiple(direction, -1.0, gradient)
    oldest, last = max(stored - _MEMORY, 0), (stored - 1) % _MEMORY
    for step in range(stored - 1, oldest - 1, -1):
        slot = step % _MEMORY
        shares[slot] = _inner(moves[slot], direction) / curvatures[slot]
        _add_multiple(direction, -shares[slot], responses[slot])
    scale = curvatures[last] / _inner(responses[last], responses[last]) if stored else _FIRST_STEP
    for n in range(len(direction)):
        direction[n] *= scale
    for step in range(oldest, stored):
        slot = step % _MEMORY
        _add_multiple(
            direction, shares[slot] - _inner(responses[slot], direction) / curvatures[slot], moves[slot]
        )
    return direction
