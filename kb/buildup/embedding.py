"""A start for data without a buildup order: classical scaling of distances within the smoothed bounds."""

import numpy as np

from kb.buildup.smoothing import Limits

LANDMARKS = 120


def choose_landmarks(candidates: np.ndarray) -> np.ndarray:
    """Atoms spread evenly through a list. A fixed number keeps time and memory linear."""
    return candidates[np.linspace(0, len(candidates) - 1, min(LANDMARKS, len(candidates))).astype(int)]


def embed(limits: Limits, generator: np.random.Generator) -> np.ndarray:
    """Points in four dimensions, for distances drawn at random between the limits.

    The draws lean to the upper limit, as smoothing leaves most lower limits near zero.
    """
    finite = np.isfinite(limits.upper)
    upper = np.where(finite, limits.upper, limits.upper[finite].max())
    lower = np.minimum(limits.lower, upper)
    squared = (lower + (upper - lower) * generator.uniform(0.55, 1.0, upper.shape)) ** 2
    among = (squared[:, limits.landmarks] + squared[:, limits.landmarks].T) / 2
    means = among.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh((means + means.T - among - among.mean()) / 2)
    axes = np.flatnonzero(values > 1e-9 * values[-1])[::-1][:4]
    # The scatter parts atoms with the same distances to all landmarks, and fills axes that got no spread.
    points = generator.normal(size=(upper.shape[1], 4)) * 0.01 * upper.mean()
    points[:, : len(axes)] += (means - squared).T @ (vectors[:, axes] / np.sqrt(values[axes])) / 2
    return points
