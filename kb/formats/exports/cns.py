"""CNS and Xplor-NIH `assign` tables: E = scale x weight x excess^2."""

import math
from collections.abc import Callable

from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Rendered, Request, limits_of

_FORM = "({residue} and name {atom})"
_DEFAULT_CEILING = 30
_ROOM_FOR_OWN_RESTRAINTS = 20_000


def bounds(request: BoundsRequest) -> Rendered:
    lines = [
        f"assign {first}\n       {second} {upper:.3f} {upper - lower:.3f} 0.000\n"
        for first, second, lower, upper in request.labelled(_selector(request), _FORM)
    ]
    return _table(request, lines, "kbbd", request.force_constant, request.force_constant, "")


def potentials(request: PotentialsRequest) -> Rendered:
    terms, offset = request.as_harmonic_terms()
    lines = [
        f"assign {first}\n {second} {lower:.5f} 0 {upper - lower:.5f} weight {weight:.6f}\n"
        for (first, second), own in zip(request.labels(_selector(request), _FORM), terms, strict=True)
        for lower, upper, weight in limits_of(own)
    ]
    note = f"! Add {offset:.3f} kcal/mol to get the sum of -kT ln P.\n"
    return _table(request, lines, "kbmf", 1.0, max(own.weight.max() for own in terms), note)


def _selector(request: Request) -> Callable[[int], str]:
    """A lone chain gets no segid, since CNS silently ignores a selection whose segid is not the user's."""
    structure = request.structure
    with_segment = request.segments or len(set(structure.chain[structure.is_amino_acid].tolist())) > 1

    def select(residue: int) -> str:
        segment = f'segid "{request.segment(residue)}" and ' if with_segment else ""
        return f"{segment}resid {structure.residue_id(residue)}"

    return select


def _table(
    request: Request, lines: list[str], name: str, scale: float, stiffest: float, note: str
) -> Rendered:
    # CNS silently cuts scale x weight down to the ceiling. The standard protocols set it to 1000.
    ceiling = f"ceiling={max(1000, math.ceil(stiffest))} " if stiffest > _DEFAULT_CEILING else ""
    instructions = [
        f"! Where your own restraints are read, raise nrestraints by {len(lines)}, say to",
        f"! {len(lines) + _ROOM_FOR_OWN_RESTRAINTS}. Then, after that noe block:",
        f"noe {ceiling}class {name} @@{request.file_name}",
        f"  averaging {name} center potential {name} square",
        f"  sqconstant {name} 1 sqexponent {name} 2 scale {name} {scale:g} end",
        "! After each later 'scale *', repeat:",
        f"noe scale {name} {scale:g} end",
    ]
    return Rendered({request.path: request.header("!", instructions) + note + "".join(lines)}, instructions)
