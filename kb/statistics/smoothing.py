"""Smoothed distributions: a prior is bent towards the counts as far as they justify.

All functions work on the last axis, which is the distance bin. Widths are in bins.
"""

from functools import lru_cache

import numpy as np

RESIDUE_WIDTH = 0.8
OWN_WIDTH = 2.0
_COARSE_TO_FINE = (8.0, 4.0, 2.0, 1.0, 0.5, 0.3)
_TAIL_LENGTH = 5.0
_REACH, _BLOCK = 8, 40


@lru_cache(maxsize=64)
def _gaussian(width: float, bins: int) -> np.ndarray:
    offsets = np.abs(np.arange(bins)[:, None] - np.arange(bins))
    kernel = np.where(offsets <= _REACH * width, np.exp(-0.5 * (offsets / width) ** 2), 0.0)
    return kernel / kernel[bins // 2].sum()


def _blurred(rows: np.ndarray, width: float) -> np.ndarray:
    """The kernel is a band, so each block of bins needs only the bins around it."""
    bins, reach = rows.shape[1], int(_REACH * width)
    kernel, blurred = _gaussian(width, bins), np.empty_like(rows)
    for start in range(0, bins, _BLOCK):
        block, around = slice(start, start + _BLOCK), slice(max(start - reach, 0), start + _BLOCK + reach)
        blurred[:, block] = rows[:, around] @ kernel[around, block]
    return blurred


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=-1, keepdims=True)


def surplus(counts: np.ndarray, prior: np.ndarray, width: float, pseudocount: float = 1.0) -> np.ndarray:
    """Observed over expected counts near each bin; close to 1 where both are small.

    Blurring this ratio, and not the counts, leaves the prior's sharp peaks sharp.
    """
    expected = counts.sum(axis=-1, keepdims=True) * prior
    blurred = _blurred(np.array([counts, expected]).reshape(-1, prior.shape[-1]), width)
    observed, expected = (blurred + pseudocount).reshape(2, *prior.shape)
    return observed / expected


def broad_prior(counts: np.ndarray) -> np.ndarray:
    """The counts spread with exponential tails, so that the energy is finite and rises away from them."""
    bins = np.arange(counts.shape[-1])
    return normalised(counts @ np.exp(-np.abs(bins[:, None] - bins) / _TAIL_LENGTH) + 1e-30)


def sharpened(prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`prior` refined at ever finer widths: many counts give their own histogram, few leave it broad."""
    for width in _COARSE_TO_FINE:
        prior = normalised(prior * surplus(counts, prior, width, 2.0 / width))
    return prior


def adjusted(prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A good prior corrected by a type's own counts."""
    return normalised(prior * surplus(counts, prior, OWN_WIDTH))
