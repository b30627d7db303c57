"""CYANA upper and lower limit files."""

from kb.errors import InputError
from kb.formats.exports.base import BoundsRequest, Rendered, script_name


def bounds(request: BoundsRequest) -> Rendered:
    structure, path = request.structure, request.path

    def number(residue: int) -> str:
        if structure.insertion[residue]:
            raise InputError(f"{structure.residue_label(residue)}: CYANA has no insertion codes; renumber it")
        return str(structure.number[residue])

    request.labels(number, "")  # the files have no chain column, so the numbers alone must differ
    stem, gzipped = path.name.removesuffix(".gz"), ".gz" if path.suffix == ".gz" else ""
    stem = stem[:-4] if stem.lower().endswith((".upl", ".lol")) else stem
    upper_path = (
        path.with_name(f"{stem}.upl{gzipped}") if path.name.lower().endswith(f".lol{gzipped}") else path
    )
    lower_path = path if upper_path != path else path.with_name(f"{stem}.lol{gzipped}")
    instructions = [
        f"read {kind} {script_name(own.name.removesuffix('.gz'))} append"
        for kind, own in (("upl", upper_path), ("lol", lower_path))
    ]
    limits = list(
        request.labelled(lambda n: f"{number(n):>4} {request.residue_name(n):<4}", "{residue} {atom:<4}")
    )
    header = request.header("#", instructions)
    uppers = "".join(f"{first} {second} {upper:7.3f}\n" for first, second, _, upper in limits)
    # A limit of 0 would read as another assignment of the line before.
    lowers = "".join(
        f"{first} {second} {lower:7.3f}\n" for first, second, lower, _ in limits if lower >= 0.001
    )
    return Rendered({upper_path: header + uppers, lower_path: header + lowers}, instructions)
