"""Bounds and energies from binned distributions. The last axis is the distance bin."""

import math

import numpy as np

from kb.statistics.histograms import BIN_WIDTH, bin_centres

BOLTZMANN = 0.0019872041
"""kcal/mol/K"""
TEMPERATURE = 300.0


def mean_and_sd(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centres = bin_centres(probability.shape[-1])
    mean = probability @ centres
    return mean, np.sqrt(np.maximum(probability @ centres**2 - mean**2, 0.0))


def exact_mean_and_sd(count: int, total: int, squares: int) -> tuple[float, float]:
    """From integer sums in 0.001 angstrom."""
    return total / count / 1000, math.sqrt(count * squares - total * total) / count / 1000


def sd_bounds(mean: np.ndarray | float, sd: np.ndarray | float, k: float) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(mean - k * sd, 0.0), np.add(mean, k * sd)


def density_bounds(probability: np.ndarray, k: float) -> tuple[np.ndarray, np.ndarray]:
    """The shortest interval that holds as much as mean -+ k SD holds of a normal distribution."""
    bins = probability.shape[-1]
    rows = np.arange(probability.size // bins)
    # Offsets put all rows on one rising axis, so that one search serves them all.
    below = np.zeros((len(rows), bins + 1))
    np.cumsum(probability.reshape(-1, bins), axis=1, dtype=float, out=below[:, 1:])
    below = below / below[:, -1:] + 3.0 * rows[:, None]
    wanted = below + min(math.erf(k / math.sqrt(2)), 1 - 1e-9)
    flat = below.ravel()
    after = np.minimum(np.searchsorted(flat, wanted), len(flat) - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = after - (flat[after] - wanted) / (flat[after] - flat[after - 1])
    widths = np.where(wanted <= below[:, -1:], ends - np.arange(len(flat)).reshape(below.shape), np.inf)
    first = widths.argmin(axis=1)
    shape = probability.shape[:-1]
    return (first * BIN_WIDTH).reshape(shape), ((first + widths[rows, first]) * BIN_WIDTH).reshape(shape)


def mean_force(probability: np.ndarray, temperature: float = TEMPERATURE, weight: float = 1.0) -> np.ndarray:
    """-weight kT ln P in kcal/mol; infinite in an empty bin."""
    with np.errstate(divide="ignore"):
        return -weight * BOLTZMANN * temperature * np.log(probability)
