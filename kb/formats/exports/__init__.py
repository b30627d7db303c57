"""Writers of bounds and potentials for other programs: one module each, with `bounds` and `potentials`."""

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


def choose_format(name: str | None, path: PathLike, known: tuple[str, ...]) -> str:
    """The format that is named, or else the one that the file's extension implies."""
    implied = next((option for option in known if FORMATS[option].extension == extension(path)), None)
    chosen = name.lower() if name else implied
    if chosen not in known:
        problem = f"{name!r} is not a format for this" if name else f"{path} does not show its format"
        raise InputError(f"{problem}; give --format as one of {', '.join(known)}")
    return chosen
