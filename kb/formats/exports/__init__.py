"""Writers of bounds and potentials for other programs: one module each, with `bounds` and `potentials`."""

import re
from dataclasses import dataclass

from kb.errors import InputError
from kb.files import PathLike, extension


@dataclass(frozen=True)
class Format:
    module: str
    extension: str
    has_potentials: bool


FORMATS = {
    "cns": Format("cns", ".tbl", True),
    "xplor": Format("cns", ".tbl", False),
    "charmm": Format("charmm", ".str", True),
    "nef": Format("nef", ".nef", False),
    "cyana": Format("cyana", ".upl", False),
    "amber": Format("amber", ".rst", False),
    "gromacs": Format("gromacs", ".itp", True),
    "rosetta": Format("rosetta", ".cst", True),
    "openmm": Format("openmm", ".py", True),
    "tsv": Format("tsv", ".tsv", True),
}
BOUNDS_FORMATS = tuple(FORMATS)
POTENTIAL_FORMATS = tuple(name for name, kind in FORMATS.items() if kind.has_potentials)


def parse_separations(text: str) -> list[int]:
    if not re.fullmatch(r"[1-5](-[1-5])?(,[1-5](-[1-5])?)*", text := text.replace(" ", "")):
        raise InputError("separations must be numbers from 1 to 5, such as 1,2 or 1-5")
    return [n for part in text.split(",") for n in range(int(part[0]), int(part[-1]) + 1)]


def parse_segments(text: str) -> dict[str, str]:
    segments = re.findall(r"[^,\s]+", text)
    if not all(re.fullmatch(r"\w*=\w{1,8}", segment, re.ASCII) for segment in segments):
        raise InputError("segments must be of the form CHAIN=NAME, such as A=PROA,B=PROB")
    return dict(segment.split("=") for segment in segments)


def choose_format(name: str | None, path: PathLike, known: tuple[str, ...]) -> str:
    """The format that is named, or else the one that the file's extension implies."""
    implied = next(
        (option for option in (*known, *FORMATS) if FORMATS[option].extension == extension(path)), None
    )
    chosen = name.lower() if name else implied
    if chosen not in known:
        problem = f"{chosen!r} is not a format for this" if chosen else f"{path} does not show its format"
        raise InputError(f"{problem}; give --format as one of {', '.join(known)}")
    return chosen
