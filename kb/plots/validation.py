"""Ramachandran plots and per-residue profiles of a validation."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kb.plots import new_figure
from kb.refine.validation import Quality
from kb.refine.validation_ramachandran import ALLOWED, CASES, FAVOURED, GRID, OUTLIER, RamachandranMaps

_BLUE, _ORANGE, _RED, _GREY = "#1f5fa8", "#e08214", "#c0262d", "#eceff1"
_REGIONS = ["#ffffff", "#e6eef7", "#c3d6ec"]

Profile = tuple[str, dict[str, list[float]]]
"""The label of an axis, and its curves by name."""


def validation_figures(quality: Quality, maps: RamachandranMaps | None) -> dict[str, Figure]:
    """The figures of the report, by title."""
    profiles = _profiles(quality)
    figure, axes = new_figure(len(profiles), panel=(9.6, 1.7), sharex=True)
    _draw_profiles(axes, quality, profiles)
    figures = {"Along the sequence": figure}
    if maps is not None:
        figures["Ramachandran plots"], axes = new_figure(2, 3, panel=(3.2, 3.1))
        _draw_ramachandran(axes, quality, maps)
        axes[-1].axis("off")
        axes[-1].legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False, markerscale=2)
    return figures


def overview_figure(quality: Quality, maps: RamachandranMaps | None) -> Figure:
    """The profiles and, with `maps`, the Ramachandran plots on one sheet."""
    profiles = _profiles(quality)
    heights = [1.6 * len(profiles)] + ([] if maps is None else [2.6])
    figure = Figure(figsize=(12, sum(heights)), dpi=130, layout="constrained")
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    upper = figure.add_subfigure(grid[0])
    _draw_profiles(upper.subplots(len(profiles), sharex=True, squeeze=False).ravel(), quality, profiles)
    if maps is not None:
        _draw_ramachandran(figure.add_subfigure(grid[1]).subplots(1, len(CASES)), quality, maps)
    return figure


def _profiles(quality: Quality) -> list[Profile]:
    def column(name: str) -> list[float]:
        return [getattr(residue, name) for residue in quality.per_residue]

    movement = {"RMSF": column("rmsf")} if quality.models > 1 else {}
    if quality.reference:
        movement["distance from the reference"] = column("reference_distance")
    faults = {"clashes": column("clashes")}
    if quality.distance_violations:
        faults["violations over 0.5 Å"] = column("violations")
    profiles = [
        ("CA (Å)", movement),
        ("restraints", {"distance restraints": column("restraints")} if quality.distance_violations else {}),
        ("per model", {"distances outside the bounds": column("outside_bounds")} if quality.bounds else {}),
        ("per model", faults),
    ]
    return [(label, curves) for label, curves in profiles if curves]


def _draw_profiles(axes: Any, quality: Quality, profiles: list[Profile]) -> None:
    residues = quality.per_residue
    edges = np.arange(len(residues) + 1) - 0.5
    chains = np.array([residue.chain for residue in residues])
    breaks = np.flatnonzero(chains[1:] != chains[:-1]) + 0.5
    loose = np.array([not residue.ordered for residue in residues], float)
    for panel, (label, curves) in zip(axes, profiles, strict=True):
        if loose.any():
            panel.stairs(loose, edges, fill=True, color=_GREY, transform=panel.get_xaxis_transform())
        for (name, values), colour in zip(curves.items(), (_BLUE, _ORANGE), strict=False):
            panel.stairs(values, edges, fill=colour == _BLUE, color=colour, linewidth=1.3, label=name)
        panel.vlines(breaks, 0, 1, color="black", linewidth=0.6, transform=panel.get_xaxis_transform())
        panel.set(ylabel=label, xlim=edges[[0, -1]], ylim=(0, max(1, 1.05 * np.nanmax([*curves.values()]))))
        panel.spines[["top", "right"]].set_visible(False)
        panel.legend(loc="lower left", bbox_to_anchor=(0, 0.95), ncols=2, frameon=False, fontsize=9)

    def name_of(position: float, _: int) -> str:
        if not 0 <= position < len(residues):
            return ""
        residue = residues[int(position)]
        return (f"{residue.chain}:" * bool(len(breaks)) + f"{residue.number}{residue.insertion}").replace(
            "$", r"\$"
        )

    axes[-1].xaxis.set_major_locator(MaxNLocator(14, integer=True))
    axes[-1].xaxis.set_major_formatter(FuncFormatter(name_of))
    axes[-1].set_xlabel("residue" + " (grey: not ordered)" * bool(loose.any()))


def _draw_ramachandran(axes: Any, quality: Quality, maps: RamachandranMaps) -> None:
    residues = quality.per_residue
    angles = np.array([(residue.phi, residue.psi) for residue in residues]).transpose(2, 0, 1)
    cases = np.array([CASES.index(residue.ramachandran_case) for residue in residues])
    ordered = np.array([residue.ordered for residue in residues])
    classes = maps.classify(cases, angles)
    groups = {
        "not ordered": (~ordered & (classes >= 0), "#9aa4ae"),
        "favoured": (ordered & (classes == FAVOURED), _BLUE),
        "allowed": (ordered & (classes == ALLOWED), _ORANGE),
        "outlier": (ordered & (classes == OUTLIER), _RED),
    }
    grid, ticks = np.linspace(-180, 180, GRID), [-180, 0, 180]
    for case, (panel, title) in enumerate(zip(axes, CASES, strict=False)):
        panel.contourf(grid, grid, maps.classes[case].T, levels=[-0.5, 0.5, 1.5, 2.5], colors=_REGIONS)
        for name, (chosen, colour) in groups.items():
            panel.plot(*angles[chosen & (cases == case)].T, ".", markersize=3, color=colour, label=name)
        panel.set(title=title, xlabel="φ", ylabel="ψ", xticks=ticks, yticks=ticks, aspect="equal")
        panel.set(xlim=(-180, 180), ylim=(-180, 180))
        panel.spines[:].set_visible(True)
