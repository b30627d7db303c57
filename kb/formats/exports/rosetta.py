"""Rosetta constraint files."""

from collections.abc import Callable

import numpy as np

from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Rendered, Request
from kb.statistics.histograms import BIN_WIDTH, bin_centres

_FORM = "{atom} {residue}"


def bounds(request: BoundsRequest) -> Rendered:
    """BOUNDED gives (excess / sd)^2, and turns linear half an sd above the upper limit."""
    sd = request.force_constant**-0.5
    lines = [
        f"AtomPair {first} {second} BOUNDED {lower:.3f} {upper:.3f} {sd:.5f} 0.5 kb\n"
        for first, second, lower, upper in request.labelled(_numbering(request), _FORM)
    ]
    return _constraints(request, lines)


def potentials(request: PotentialsRequest) -> Rendered:
    """A SPLINE is 0 outside its table, so the table spans all that the distance can reach."""
    x = bin_centres(round(request.reach / BIN_WIDTH))
    energy = request.potentials.evaluate(np.arange(len(request.potentials))[:, None], x)[0]
    numbers = " ".join(["%.3f"] * len(x))
    x_axis, y_axes = (
        " ".join(f"{value:.2f}" for value in x),
        [numbers % tuple(row) for row in energy.tolist()],
    )
    lines = [
        f"AtomPair {first} {second} SPLINE kb NONE 1.0 1.0 {BIN_WIDTH} x_axis {x_axis} y_axis {y_axes[row]}\n"
        for (first, second), row in zip(request.labels(_numbering(request), _FORM), request.rows, strict=True)
    ]
    return _constraints(request, lines)


def _numbering(request: Request) -> Callable[[int], str]:
    """PDB numbering (`3A`), unless pose numbering is the same or is the only one that Rosetta can read."""
    structure = request.structure
    protein = structure.is_amino_acid
    pose = np.cumsum(~np.isin(structure.residue_name, ["HOH", "WAT", "DOD"]))
    readable = (np.char.str_len(structure.chain) == 1) & np.char.isalpha(structure.chain)
    readable &= (structure.insertion == "") & (structure.number > 0)
    if (pose == structure.number)[protein].all() or not readable[protein].all():
        return lambda residue: str(pose[residue])
    return lambda residue: f"{structure.number[residue]}{structure.chain[residue]}"


def _constraints(request: Request, lines: list[str]) -> Rendered:
    name = request.file_name
    instructions = [
        f"-constraints:cst_fa_file {name} -constraints:cst_fa_weight 1",
        f"-constraints:cst_file {name} -constraints:cst_weight 1",
    ]
    return Rendered({request.path: request.header("#", instructions) + "".join(lines)}, instructions)
