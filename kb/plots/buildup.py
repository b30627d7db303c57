"""Fluctuation radii, beside those from B-factors where the bounds came from a structure."""

import numpy as np
from matplotlib.figure import Figure

from kb.plots import new_figure


def radii_figure(
    radius: np.ndarray, determined: np.ndarray, from_b_factors: np.ndarray | None = None
) -> Figure:
    """Radii along the atoms, with undetermined ones marked, and against `from_b_factors` if given."""
    figure, axes = new_figure(1, 1 if from_b_factors is None else 2, panel=(6.0, 3.6))
    number, crowded = np.arange(1, len(radius) + 1), len(radius) > 5000
    if from_b_factors is not None:
        axes[0].plot(number, from_b_factors, color="0.75", linewidth=2.5, label="from B-factors")
        axes[1].axline((0, 0), slope=1, color="0.75", zorder=0)
        axes[1].plot(from_b_factors[determined], radius[determined], ".", markersize=3, rasterized=crowded)
        axes[1].plot(from_b_factors[~determined], radius[~determined], "x", color="C3", rasterized=crowded)
        axes[1].set(xlabel="Radius from the B-factor (Å)", ylabel="Computed radius (Å)")
    axes[0].plot(number, radius, linewidth=0.7, label="computed")
    if not determined.all():
        loose = ~determined
        axes[0].plot(
            number[loose],
            radius[loose],
            "x",
            color="C3",
            markersize=3,
            label="not determined",
            rasterized=crowded,
        )
    axes[0].set(xlabel="Atom", ylabel="Fluctuation radius (Å)", ylim=(0, None))
    axes[0].legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=3)
    return figure
