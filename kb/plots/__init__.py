"""Figures: one module for each kind of result, each function returning a Matplotlib figure."""

from typing import Any

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from kb.errors import InputError
from kb.files import PathLike, extension, replacing


def new_figure(
    rows: int = 1, columns: int = 1, *, panel: tuple[float, float] = (4.8, 3.4), sharex: bool = False
) -> tuple[Figure, Any]:
    """A figure and a flat array of its axes. It needs no screen and touches no global state."""
    figure = Figure(figsize=(panel[0] * columns, panel[1] * rows), dpi=130, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, sharex=sharex).ravel()
    for panel_axes in axes:
        panel_axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plot_format(path: PathLike) -> str:
    """The image format that a file name asks for."""
    name = extension(path).lstrip(".")
    if name not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path}: unknown image format; use .png, .svg or .pdf")
    return name


def save_figure(figure: Figure, path: PathLike) -> None:
    image_format = plot_format(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=image_format)
