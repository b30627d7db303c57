"""The answer to a query: one type's distribution, bounds and potential."""

import math
from dataclasses import dataclass

import numpy as np

from kb.errors import InputError
from kb.statistics.bounds import density_bounds, exact_mean_and_sd, mean_and_sd, mean_force, sd_bounds
from kb.statistics.distance_type import DistanceType
from kb.statistics.histograms import BIN_WIDTH, BINS
from kb.statistics.status import Status


@dataclass(frozen=True, eq=False)
class Observations:
    """What a set holds on one type."""

    counts: np.ndarray
    sums: tuple[int, int]
    """Of the distances under 20 angstrom and of their squares, in 0.001 angstrom."""
    smoothed: np.ndarray
    statistics: Status


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distances are in angstrom and energies in kcal/mol. Bin `n` starts at `n * bin_width`.

    A raw distribution without observations has NaN for its mean, SD and bounds.
    """

    type: str
    raw: bool
    count: int
    mean: float
    sd: float
    k: float
    lower: float
    upper: float
    """Mean -+ k SD; the lower bound is at least 0."""
    density_lower: float
    density_upper: float
    """The shortest interval with the probability that mean -+ k SD has in a normal distribution."""
    temperature: float
    weight: float
    bin_width: float
    counts: np.ndarray
    probability: np.ndarray
    energy: np.ndarray
    statistics: Status


def check_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < 1e6:
            raise InputError(f"{name} must be above 0 and below a million, not {value}")


def describe(
    kind: DistanceType, seen: Observations, *, raw: bool, k: float, temperature: float, weight: float
) -> Distribution:
    check_positive(k=k, temperature=temperature, weight=weight)
    counts = (seen.counts[:BINS] if raw else seen.counts).astype(np.int64)
    count = int(counts.sum())
    probability = counts / max(count, 1) if raw else seen.smoothed.copy()
    if raw and not count:
        mean = sd = shortest_lower = shortest_upper = math.nan
    else:
        mean, sd = exact_mean_and_sd(count, *seen.sums) if raw else map(float, mean_and_sd(probability))
        shortest_lower, shortest_upper = map(float, density_bounds(probability, k))
    lower, upper = map(float, sd_bounds(mean, sd, k))
    return Distribution(
        type=str(kind),
        raw=raw,
        count=count,
        mean=mean,
        sd=sd,
        k=k,
        lower=lower,
        upper=upper,
        density_lower=shortest_lower,
        density_upper=shortest_upper,
        temperature=temperature,
        weight=weight,
        bin_width=BIN_WIDTH,
        counts=counts,
        probability=probability,
        energy=mean_force(probability, temperature, weight),
        statistics=seen.statistics,
    )
