"""CHARMM stream files for the NOE facility: E = K x excess^2 / 2."""

import numpy as np

from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Rendered, Request, limits_of
from kb.structure.atoms import Structure

_FORM = "SELE ATOM {residue} {atom} END"
_NO_FORCE_LIMIT = 99999
"""Beyond FMAX CHARMM makes the upper side linear, and its default differs between manual and source."""
_OLD_BUILD_LIMIT = 1000


def usable_atoms(structure: Structure) -> np.ndarray:
    """The CTER patch renames a chain's last O, and a selection that finds no atom stops CHARMM."""
    return (structure.atom_name != "O") | structure.linked[structure.residue]


def bounds(request: BoundsRequest) -> Rendered:
    limits = request.labelled(lambda residue: _residue(request, residue), _FORM)
    return _stream(request, [_assign(*limit, request.force_constant) for limit in limits], "")


def potentials(request: PotentialsRequest) -> Rendered:
    terms, offset = request.as_harmonic_terms()
    labels = request.labels(lambda residue: _residue(request, residue), _FORM)
    lines = [
        _assign(first, second, *limits)
        for (first, second), own in zip(labels, terms, strict=True)
        for limits in limits_of(own)
    ]
    return _stream(request, lines, f"! Add {offset:.3f} kcal/mol to get the sum of -kT ln P.\n")


def _residue(request: Request, residue: int) -> str:
    return f"{request.segment(residue) or 'A'} {request.structure.residue_id(residue)}"


def _assign(first: str, second: str, lower: float, upper: float, weight: float) -> str:
    below, above = 2 * weight * (lower > 0), 2 * weight * (upper != 99)
    return (
        f"ASSIGN {first} {second} -\n  KMIN {below + 0:.5f} RMIN {lower:.5f} "
        f"KMAX {above + 0:.5f} RMAX {upper:.5f} FMAX {_NO_FORCE_LIMIT}\n"
    )


def _stream(request: Request, lines: list[str], note: str) -> Rendered:
    instructions = [
        "! After the PSF is complete; your own NOE restraints stay:",
        f'stream "{request.file_name}"',
    ]
    if len(lines) > _OLD_BUILD_LIMIT:
        instructions.append(f"! {len(lines)} restraints: an older build needs NOEMAX raised.")
    text = f"{request.header('!', instructions)}{note}NOE\n{''.join(lines)}END\n"
    return Rendered({request.path: text}, instructions)
