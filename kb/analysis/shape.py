"""Descriptions of a set of points that need only NumPy: principal components, r^2, correlations."""

from collections.abc import Iterator

import numpy as np

_NUMBERS_PER_BLOCK = 1 << 20


def with_fixed_signs(vectors: np.ndarray) -> np.ndarray:
    """Columns turned so that the largest element of each is positive: an eigenvector has no sign."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.where(largest < 0, -1, 1)


def rising(profiles: np.ndarray) -> np.ndarray:
    """Centred profiles, along the first axis, turned so that each tends to rise along the chain."""
    return profiles * np.where(np.arange(len(profiles)) @ profiles < 0, -1, 1)


def principal_coordinates(xyz: np.ndarray) -> np.ndarray:
    """Shape (points, 3): positions about the centroid along the principal axes, the longest first.

    The sum of a row's squares is that point's r^2. The signs follow `rising`, so the hand may change.
    """
    centred = xyz - xyz.mean(axis=0)
    return rising(centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1])


def standardised(values: np.ndarray) -> np.ndarray:
    """Mean 0 and standard deviation 1 along the first axis; a constant becomes 0."""
    centred = values - values.mean(axis=0)
    spread = centred.std(axis=0)
    return centred / np.where(spread > 1e-9 * np.abs(values).max(axis=0), spread, np.inf)


def correlations(columns: np.ndarray) -> np.ndarray:
    """Pearson's r between columns; NaN for a column that is constant or not finite."""
    scores = standardised(np.where(np.isfinite(columns).all(axis=0), columns, 0.0))
    scores[:, ~scores.any(axis=0)] = np.nan
    return scores.T @ scores / len(scores)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(correlations(np.column_stack([first, second]))[0, 1])


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of rows, each few enough that its part of a matrix stays in the cache."""
    step = max(1, _NUMBERS_PER_BLOCK // columns)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
