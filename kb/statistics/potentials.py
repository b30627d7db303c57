"""Mean-force potentials as smooth functions of distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.statistics.bounds import TEMPERATURE, mean_force
from kb.statistics.histograms import BIN_WIDTH, BINS, bin_centres

POPULATED = 1e-3
"""A bin is populated when its probability is at least this."""
WALL = 2.0
"""kcal/mol/A^2"""
_MARGIN = 5


@dataclass(frozen=True, eq=False)
class Potentials:
    """One curve a row: the natural cubic spline through -kT ln P at the bin centres.

    From half an angstrom beyond the populated bins, a curve goes on at its last slope (if that rises) plus
    a harmonic wall.
    """

    probability: np.ndarray
    energy: np.ndarray
    scale: float
    """The energies relative to those at the default temperature and weight 1."""

    @classmethod
    def of(cls, probability: np.ndarray, temperature: float, weight: float) -> "Potentials":
        probability = np.maximum(probability.astype(float), 1e-35)
        return cls(
            probability, mean_force(probability, temperature, weight), weight * temperature / TEMPERATURE
        )

    def __len__(self) -> int:
        return len(self.energy)

    @cached_property
    def populated(self) -> np.ndarray:
        """Shape (rows, 2): the first and last populated bin."""
        enough = self.probability >= POPULATED
        return np.column_stack([enough.argmax(axis=1), BINS - 1 - enough[:, ::-1].argmax(axis=1)])

    @cached_property
    def window(self) -> np.ndarray:
        """Shape (rows, 2): the bins between whose centres the spline is used."""
        return np.clip(self.populated + np.array([-_MARGIN, _MARGIN]), 1, BINS - 3)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Of the cubic B-splines that are centred on the bins."""
        values = (np.eye(BINS, k=-1) + 4 * np.eye(BINS) + np.eye(BINS, k=1)) / 6
        values[[0, -1]] = np.eye(BINS)[[0, -1]]
        return self.energy @ np.linalg.inv(values).T

    @cached_property
    def outer_slopes(self) -> np.ndarray:
        """Shape (rows, 2): the rise per angstrom below and above the window."""
        before, after = (
            np.take_along_axis(self.coefficients, self.window + step, axis=1) for step in (-1, 1)
        )
        return np.maximum((after - before) / (2 * BIN_WIDTH) * [-1, 1], 0.0)

    def evaluate(self, rows: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energy and its derivative; `rows` and `distance` are broadcast."""
        low, high = np.moveaxis(bin_centres()[self.window[rows]], -1, 0)
        place = np.clip(distance, low, high) / BIN_WIDTH - 0.5
        start = np.maximum(place.astype(int), 1)
        u = place - start
        a, b, c, d = (self.coefficients[rows, start + step] for step in (-1, 0, 1, 2))
        linear, quadratic, cubic = (c - a) / 2, (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2
        energy = (a + 4 * b + c) / 6 + u * (linear + u * (quadratic + u * cubic))
        slope = (linear + u * (2 * quadratic + 3 * u * cubic)) / BIN_WIDTH
        excess = distance - np.clip(distance, low, high)
        outer = np.where(excess < 0, -self.outer_slopes[rows, 0], self.outer_slopes[rows, 1])
        return energy + excess * (outer + WALL * excess), np.where(excess, outer + 2 * WALL * excess, slope)
