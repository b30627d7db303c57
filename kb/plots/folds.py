"""Topology diagrams, and the number of true folds against rank."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, RegularPolygon

from kb.folds.forms import Form
from kb.folds.topology import FoldTopology
from kb.plots import new_figure

Outcome = tuple[float, float, bool]
"""A model's structure score, its contact score, and whether it has the true fold."""

MOST_DIAGRAMS = 24
_COLUMNS = 3
_RADIUS = {"H": 3.0, "E": 2.3}
_FILL = {"H": "#f4a582", "E": "#92c5de"}


def plot_folds(
    topologies: Mapping[str, str], outcomes: Mapping[str, Sequence[Outcome]] | None = None
) -> Figure:
    """A diagram for each topology string, by title; then a panel of true folds for each set of `outcomes`."""
    outcomes = outcomes or {}
    panels = max(len(topologies) + len(outcomes), 1)
    figure, axes = new_figure(-(-panels // _COLUMNS), min(panels, _COLUMNS), panel=(4.2, 3.4))
    for own, (title, text) in zip(axes, topologies.items(), strict=False):
        draw_topology(own, text, title)
    for own, (title, models) in zip(axes[len(topologies) :], outcomes.items(), strict=False):
        draw_true_folds(own, models, title)
    for own in axes[len(topologies) + len(outcomes) :]:
        own.set_axis_off()
    return figure


def draw_topology(axes: Any, text: str, title: str) -> None:
    """Seen along the elements: a triangle's apex is up if the strand comes towards the viewer."""
    axes.set_axis_off()
    axes.set_title(title, fontsize=10, parse_math=False)
    if not text:
        axes.text(0.5, 0.5, "no helices or strands", ha="center", transform=axes.transAxes)
        return
    fold = FoldTopology.parse(text)
    form = Form.of(fold)
    # From +y with x to the right, z runs down the page; otherwise the diagram would show the mirror image.
    points = form.plan[form.sites(fold)] * [1, -1]
    for n, (kind, point, direction) in enumerate(zip(fold.kinds, points, fold.directions, strict=True)):
        style: dict[str, Any] = {"facecolor": _FILL[kind], "edgecolor": "0.2", "zorder": 2}
        turn = 0.0 if direction > 0 else np.pi
        triangle = RegularPolygon(point, 3, radius=_RADIUS[kind] * 1.15, orientation=turn, **style)
        axes.add_patch(Circle(point, _RADIUS[kind], **style) if kind == "H" else triangle)
        box = {"boxstyle": "circle,pad=0.1", "facecolor": _FILL[kind], "linewidth": 0}
        axes.text(*point, n + 1, ha="center", va="center", fontsize=8, zorder=4, bbox=box)
        if n:
            in_front = fold.directions[n - 1] > 0
            bend = 0.45 if fold.layers[n] == fold.layers[n - 1] else 0.0
            loop = FancyArrowPatch(
                points[n - 1],
                point,
                arrowstyle="-",
                connectionstyle=f"arc3,rad={bend}",
                color="0.1" if in_front else "0.55",
                zorder=3 if in_front else 1,
            )
            axes.add_patch(loop)
    low, high = points.min(axis=0) - 6, points.max(axis=0) + 6
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    axes.text(0.5, 0, text, ha="center", va="top", fontsize=7, wrap=True, transform=axes.transAxes)


def draw_true_folds(axes: Any, models: Sequence[Outcome], title: str) -> None:
    """The contact paper's Figure 5, in its colours."""
    structure, contact, true = np.array(models, float).reshape(-1, 3).T
    rankings = {
        "structure score": (structure, "tab:red"),
        "contact score": (contact, "tab:green"),
        "combined": (structure * contact, "tab:blue"),
    }
    for label, (scores, colour) in rankings.items():
        found = true[np.argsort(-scores, kind="stable")].cumsum()
        axes.step(np.arange(1, len(found) + 1), found, where="post", color=colour, label=label)
    axes.set(xscale="log", xlim=(1, max(len(true), 10)), ylim=(0, 1.05 * max(true.sum(), 1)))
    axes.set(xlabel="Rank", ylabel="True folds")
    axes.set_title(title, fontsize=10, parse_math=False)
    axes.legend(frameon=False, fontsize=8)
