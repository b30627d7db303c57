"""Figures of distance distributions, and of a protein's bounds and potentials."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Request
from kb.plots import new_figure
from kb.statistics.distribution import Distribution
from kb.statistics.histograms import BIN_WIDTH, BINS


def plot_distribution(found: Distribution) -> Figure:
    figure, (left, right) = new_figure(1, 2, sharex=True)
    x = (np.arange(len(found.counts)) + 0.5) * found.bin_width
    left.bar(
        x,
        found.counts / max(found.count, 1),
        found.bin_width,
        color="0.75",
        label=f"{found.count:,} observed",
    )
    if not found.raw:
        left.plot(x, found.probability, label="smoothed")
    shown = (found.counts > 0) | (found.probability > 1e-4)
    if shown.any():
        left.set_xlim(x[shown].min() - 0.5, x[shown].max() + 0.5)
        right.plot(x, found.energy, marker="." if found.raw else "")
        right.set_ylim(found.energy.min() - 0.2, found.energy[shown].max() + 1)
        for axes in (left, right):
            axes.axvspan(
                found.lower, found.upper, color="C1", alpha=0.12, lw=0, label=f"mean ± {found.k:g} SD"
            )
    left.set(xlabel="distance (Å)", ylabel="probability")
    right.set(xlabel="distance (Å)", ylabel="energy (kcal/mol)")
    left.legend(frameon=False)
    figure.suptitle(found.type)
    return figure


def plot_export(request: Request) -> Figure:
    """Along the sequence: two telling distances at the widest separation, with the input's own values."""
    structure = request.structure
    names, residues = structure.atom_name[request.pairs], structure.residue[request.pairs]
    separation = residues[:, 1] - residues[:, 0]
    widest = separation.max()
    kinds = [("CA", "CA") if widest > 1 else ("N", "N"), ("O", "N") if widest > 1 else ("C", "C")]
    figure, panels = new_figure(2, panel=(9, 2.8), sharex=True)
    for axes, kind in zip(panels, kinds, strict=True):
        chosen = np.flatnonzero((separation == widest) & (names == kind).all(axis=1))
        x = residues[chosen, 0]
        axes.set_ylabel(f"{kind[0]}(i) to {kind[1]}(i + {widest}) (Å)")
        if not len(chosen):
            continue
        if isinstance(request, BoundsRequest):
            lower, upper = request.lower[chosen], request.upper[chosen]
            axes.bar(x, upper - lower, 0.8, lower, alpha=0.45, label="bounds")
            axes.set_ylim(lower.min() - 0.7, upper.max() + 0.7)
        elif isinstance(request, PotentialsRequest):
            _draw_energies(figure, axes, request, request.rows[chosen], x)
        if structure.has_coordinates:
            own = np.linalg.norm(np.diff(structure.xyz[request.pairs[chosen]], axis=1)[:, 0], axis=1)
            axes.plot(x, own, "o", color="C3", markersize=3, label="input structure")
    if panels[0].get_legend_handles_labels()[0]:
        figure.legend(
            *panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
        )
    count = len(structure.number)
    panels[1].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[1].xaxis.set_major_formatter(
        FuncFormatter(lambda n, _: structure.residue_id(int(n)) if 0 <= n < count else "")
    )
    panels[1].set_xlabel("residue i")
    return figure


def _draw_energies(
    figure: Figure, axes: Axes, request: PotentialsRequest, rows: np.ndarray, x: np.ndarray
) -> None:
    energy, window = request.potentials.energy[rows], request.potentials.window[rows] * BIN_WIDTH
    image = np.full((BINS, np.ptp(x) + 1), np.nan)
    image[:, x - x.min()] = (energy - energy.min(axis=1, keepdims=True)).T
    extent = x.min() - 0.5, x.max() + 0.5, 0.0, BINS * BIN_WIDTH
    drawn = axes.imshow(image, "Blues_r", origin="lower", aspect="auto", extent=extent, vmax=3)
    axes.set_ylim(window.min(), window.max())
    figure.colorbar(drawn, ax=axes, label="kcal/mol above minimum", pad=0.01)
