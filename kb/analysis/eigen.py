"""The lowest eigenpairs of a large symmetric operator, by the block Davidson method.

A block method finds every copy of a repeated eigenvalue, which symmetric assemblies and loose networks
have and which single-vector Lanczos can miss.
"""

from collections.abc import Callable

import numpy as np

from kb.errors import KbError

Operator = Callable[[np.ndarray], np.ndarray]
"""Maps an array of shape (size, vectors) to another."""

_BLOCKS_IN_BASIS = 5
_MAX_ITERATIONS = 1000
_RELATIVE_RESIDUAL = 1e-5
"""An eigenvalue's relative error is about the square of this."""


def block_width(count: int) -> int:
    """Spare vectors keep the last wanted pair from converging slowly."""
    return count + max(4, count // 5)


def suits_iteration(size: int, count: int) -> bool:
    """Is the search space much smaller than the whole one?"""
    return 2 * _BLOCKS_IN_BASIS * block_width(count) <= size


def lowest_eigenpairs(
    multiply: Operator,
    size: int,
    count: int,
    *,
    tolerance: float,
    precondition: Operator | None = None,
    outside: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenvalues and their vectors as columns, with residuals under `tolerance` + 1e-5 |value|.

    `precondition` approximates the inverse. The search stays orthogonal to the orthonormal columns of
    `outside`, which must span an invariant subspace.
    """
    width = block_width(count)
    known = 0 if outside is None else outside.shape[1]
    space = np.empty((size, known + _BLOCKS_IN_BASIS * width), order="F")
    if outside is not None:
        space[:, :known] = outside
    basis, images = space[:, known:], np.empty((size, _BLOCKS_IN_BASIS * width), order="F")
    projected = np.zeros((_BLOCKS_IN_BASIS * width,) * 2)
    # Any start gives the same answer; a fixed one also gives the same rounding.
    residuals = np.random.default_rng(0).random((size, width)) - 0.5
    used, previous = 0, np.empty((0, 0))
    for _ in range(_MAX_ITERATIONS):
        if precondition:
            residuals = precondition(residuals - space[:, :known] @ (space[:, :known].T @ residuals))
        fresh = _orthonormal(residuals, space[:, : known + used])
        new = slice(used, used := used + fresh.shape[1])
        basis[:, new], images[:, new] = fresh, multiply(np.ascontiguousarray(fresh))
        projected[:used, new] = basis[:, :used].T @ images[:, new]
        values, mixtures = np.linalg.eigh(projected[:used, :used], UPLO="U")
        vectors = basis[:, :used] @ mixtures[:, :width]
        residuals = images[:, :used] @ mixtures[:, :width] - vectors * values[:width]
        rough = _norms(residuals) > tolerance + _RELATIVE_RESIDUAL * np.abs(values[:width])
        if used >= count and not rough[:count].any():
            return values[:count], vectors[:, :count]
        residuals = residuals[:, rough]
        current = mixtures[:, :width][:, rough]
        if used + residuals.shape[1] > basis.shape[1]:
            # Keeping the last step's vectors preserves the rate of conjugate gradients across the restart.
            best = mixtures[:, : 2 * width]
            last = np.pad(previous, ((0, used - len(previous)), (0, 0)))
            kept = np.linalg.qr(np.hstack([best, last]))[0]
            size_kept = kept.shape[1]
            basis[:, :size_kept], images[:, :size_kept] = basis[:, :used] @ kept, images[:, :used] @ kept
            rotated = mixtures.T @ kept
            projected[:size_kept, :size_kept] = (rotated.T * values) @ rotated
            used, current = size_kept, kept.T @ current
        previous = current
    raise KbError(f"the eigenvectors did not converge in {_MAX_ITERATIONS} iterations")


def _norms(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def _orthonormal(vectors: np.ndarray, against: np.ndarray) -> np.ndarray:
    """Orthonormal columns for the part of `vectors` outside `against`; dependent ones are dropped."""
    for _ in range(2):  # the second round removes the rounding error of the first
        vectors = vectors - against @ (against.T @ vectors)
        gram = vectors.T @ vectors
        scale = 1 / np.sqrt(np.diag(gram) + 1e-300)
        values, mixtures = np.linalg.eigh(gram * scale * scale[:, None])
        sound = values > 1e-13
        vectors = vectors @ (scale[:, None] * mixtures[:, sound] / np.sqrt(values[sound]))
    return vectors
