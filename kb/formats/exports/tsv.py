"""Tab-separated tables, whose first line is the header."""

from collections.abc import Callable

from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Rendered, Request
from kb.statistics.histograms import BINS, bin_centres

_ATOM_COLUMNS = "chain1\tres1\tatom1\tchain2\tres2\tatom2"
_FORM = "{residue}\t{atom}"


def bounds(request: BoundsRequest) -> Rendered:
    limits = request.labelled(_residue(request), _FORM)
    lines = "".join(
        f"{first}\t{second}\t{lower:.3f}\t{upper:.3f}\n" for first, second, lower, upper in limits
    )
    return Rendered({request.path: f"{_ATOM_COLUMNS}\tlower\tupper\n{lines}"}, [])


def potentials(request: PotentialsRequest) -> Rendered:
    """A column of energies for each bin, headed by the distance at its centre."""
    energies = ["\t%.4f" * BINS % tuple(row.tolist()) for row in request.potentials.energy]
    labels = zip(request.labels(_residue(request), _FORM), request.rows.tolist(), strict=True)
    lines = "".join(f"{first}\t{second}{energies[row]}\n" for (first, second), row in labels)
    centres = "".join(f"\t{centre:.2f}" for centre in bin_centres())
    return Rendered({request.path: f"{_ATOM_COLUMNS}{centres}\n{lines}"}, [])


def _residue(request: Request) -> Callable[[int], str]:
    return lambda residue: f"{request.structure.chain[residue]}\t{request.structure.residue_id(residue)}"
