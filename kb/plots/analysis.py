"""Figures for `kb analyze` and `kb predict`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kb.analysis.modes import Modes
from kb.analysis.shape import standardised
from kb.plots import new_figure

if TYPE_CHECKING:
    from kb.tasks.analyze import MatrixResult, NetworkResult, SpectrumResult
    from kb.tasks.analyze_pca import PcaResult
    from kb.tasks.analyze_profiles import ProfilesResult, ProfileSurvey
    from kb.tasks.predict import Prediction

_MOST_PIXELS = 1500
_POSITION = "Residue, counted from 1"


def _every(residues: int) -> int:
    """The stride that keeps a matrix within what an image can show."""
    return -(-residues // _MOST_PIXELS)


def _image(axes: Any, matrix: np.ndarray, residues: int, label: str, **style: Any) -> None:
    extent = (0.5, residues + 0.5, residues + 0.5, 0.5)
    axes.figure.colorbar(axes.imshow(matrix, extent=extent, **style), label=label)
    axes.set(xlabel=_POSITION)


def _lines(axes: Any, curves: dict[str, np.ndarray], label: str) -> None:
    for name, values in curves.items():
        axes.plot(np.arange(1, len(values) + 1), values, label=name, linewidth=1)
    axes.set(xlabel=_POSITION, ylabel=label)
    if len(curves) > 1:
        axes.legend(frameon=False, ncols=len(curves), fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1))


def _bars(axes: Any, values: Any, what: str, label: str) -> None:
    axes.bar(np.arange(1, len(values) + 1), values)
    axes.set(xlabel=what, ylabel=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _first_modes(axes: Any, modes: Modes, what: str) -> None:
    signed = modes.vectors.shape[2] == 1
    shapes = modes.vectors[:3, :, 0] if signed else np.linalg.norm(modes.vectors[:3], axis=2)
    _lines(axes, {f"{what} {n + 1}": shape for n, shape in enumerate(shapes)}, "Displacement")


def _correlation_table(axes: Any, table: dict[str, dict[str, float]]) -> None:
    values = np.array([list(row.values()) for row in table.values()])
    axes.imshow(values, cmap="RdBu_r", vmin=-1, vmax=1)
    axes.set_xticks(range(len(table)), table, rotation=45, ha="right", fontsize=7)
    axes.set_yticks(range(len(table)), table, fontsize=7)
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=5, color=colour)


def matrix_figure(result: "MatrixResult") -> Figure:
    figure, (axes,) = new_figure(panel=(6, 5))
    step = _every(len(result.matrix))
    label = f"{result.kind}, by {result.by}"
    _image(
        axes,
        result.matrix[::step, ::step],
        len(result.matrix),
        label,
        cmap="Greys" if result.kind == "contact" else None,
    )
    return figure


def spectrum_figure(result: "SpectrumResult") -> Figure:
    figure, axes = new_figure(2, 2)
    r2 = ((result.coordinates - result.coordinates.mean(axis=0)) ** 2).sum(axis=1)
    _bars(axes[0], result.eigenvalues, "Term", "Eigenvalue (Å²)")
    _bars(axes[1], result.errors.by_terms, "Terms used", "RMS distance error (Å)")
    _lines(axes[2], {"term 1": standardised(result.eigenvectors[0]), "r²": standardised(r2)}, "Standardised")
    _lines(
        axes[3],
        {f"term {n}": vector for n, vector in enumerate(result.eigenvectors[1:], start=2)},
        "Eigenvector",
    )
    return figure


def profiles_figure(result: "ProfilesResult") -> Figure:
    figure, axes = new_figure(2, 2, panel=(6, 4.8))
    groups = (("b_factor", "gnm", "r2"), ("contact_number", "contact_eigenvector", "contact_order"))
    for panel, names in zip(axes, groups, strict=False):
        _lines(panel, {name: standardised(result.profiles[name]) for name in names}, "Standardised")
    _lines(axes[2], {name: result.profiles[name] for name in ("pc1", "pc2", "pc3")}, "Position (Å)")
    _correlation_table(axes[3], result.correlations)
    return figure


def survey_figure(survey: "ProfileSurvey") -> Figure:
    figure, (axes,) = new_figure(panel=(6.5, 6))
    _correlation_table(axes, survey.correlations)
    axes.set_title(f"Mean correlation over {survey.chains:,} chains")
    return figure


def network_figure(result: "NetworkResult") -> Figure:
    figure, axes = new_figure(2, 2)
    if result.fitted_b_factors is None:
        _lines(axes[0], {result.model: result.fluctuations}, "Mean square fluctuation (kT / k)")
    else:
        fitted = f"{result.model}, r = {result.b_factor_correlation:.2f}"
        _lines(axes[0], {"file": result.b_factors, fitted: result.fitted_b_factors}, "B (Å²)")
    _first_modes(axes[1], result.modes, "mode")
    _bars(axes[2], result.eigenvalues[:100], "Mode", "Eigenvalue")
    sample = Modes(result.modes.vectors[:, :: _every(len(result.residues))], result.modes.variances)
    _image(
        axes[3],
        sample.cross_correlations(),
        len(result.residues),
        "Cross-correlation",
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
    )
    return figure


def pca_figure(result: "PcaResult") -> Figure:
    figure, axes = new_figure(2, 2)
    first, second = np.pad(result.projections[:, :2], ((0, 0), (0, 1))).T[:2]
    axes[0].scatter(first, second, c=np.arange(len(first)), s=10, rasterized=len(first) > 2000)
    axes[0].set(xlabel="PC 1 (Å)", ylabel="PC 2 (Å)")
    _bars(axes[1], 100 * result.explained[:100], "Component", "Share of the variance (%)")
    _first_modes(axes[2], result.modes, "PC")
    _lines(
        axes[3],
        {f"PC {n + 1}": row for n, row in enumerate(result.cumulative_overlaps[:3])},
        "Cumulative overlap",
    )
    axes[3].set(xlabel="ANM modes", ylim=(0, 1))
    axes[3].xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def prediction_figure(prediction: "Prediction") -> Figure:
    figure, axes = new_figure(2, 2)
    _lines(
        axes[0],
        dict(zip(("helix", "strand", "coil"), prediction.state_probabilities.T, strict=True)),
        "Probability",
    )
    _lines(axes[1], {"B-factor": prediction.b_factor, "r²": standardised(prediction.r2)}, "Standardised")
    _lines(axes[2], {"pc1": prediction.pc1}, "First principal component (Å)")
    if len(prediction.sequence) > 2 * _MOST_PIXELS:
        axes[3].set_axis_off()
    else:
        error = f", RMS error about {prediction.distance_error:.0f}" if prediction.distance_error else ""
        _image(axes[3], prediction.distances(), len(prediction.sequence), f"Distance (Å{error})")
    return figure
