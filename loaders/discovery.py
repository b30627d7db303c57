"""Finding each entry's file once, in folders and in both layouts of a PDB mirror."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kb.errors import InputError
from kb.files import PathLike
from loaders.identifiers import is_coordinate_name

_OTHER_FOLDERS = {
    "obsolete": "obsolete entries",
    **dict.fromkeys(["assemblies", "biounit"], "assemblies"),
    **dict.fromkeys(
        ["structure_factors", "nmr_data", "nmr_restraints", "nmr_chemical_shifts"], "experimental data"
    ),
    **dict.fromkeys(
        ["validation_reports", "monomers", "component-models", "bird", "refdata"], "other archive data"
    ),
}
_OTHER_FILES = {
    "an assembly, not an entry": re.compile(r"-assembly-?\d+\.", re.IGNORECASE),
    "structure factors": re.compile(r"^r\w{4}sf\.ent|[-_]sf\.cif", re.IGNORECASE),
    "a validation report": re.compile(r"_validation", re.IGNORECASE),
}


@dataclass(frozen=True)
class LeftOut:
    file: str
    reason: str


@dataclass(frozen=True)
class Found:
    files: list[Path]
    skipped: list[LeftOut]
    failed: list[LeftOut]


def find_files(paths: Iterable[PathLike]) -> Found:
    """A file that is named is taken whatever its name. A link and its target count as one file."""
    found = Found([], [], [])
    by_target: dict[str, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        for file in _walk(path, found, set()) if path.is_dir() else [path]:
            target = os.path.realpath(file)
            if target not in by_target or by_target[target].is_symlink():
                by_target[target] = file
    found.files.extend(sorted(by_target.values()))
    return found


def _walk(folder: Path, found: Found, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    try:
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    except OSError as error:
        found.failed.append(LeftOut(str(folder), error.strerror or "cannot be read"))
        return
    for child in children:
        if child.name.startswith("."):
            continue  # also the half-copied files of rsync
        if child.is_dir():
            if child.name in _OTHER_FOLDERS:
                found.skipped.append(LeftOut(child.path, f"a folder of {_OTHER_FOLDERS[child.name]}"))
            else:
                yield from _walk(Path(child.path), found, visited)
        elif is_coordinate_name(child.name):
            if reason := next(
                (reason for reason, name in _OTHER_FILES.items() if name.search(child.name)), None
            ):
                found.skipped.append(LeftOut(child.path, reason))
            else:
                yield Path(child.path)
        elif re.search(r"\.(pdb\d+|bcif|mmtf)(\.gz)?$", child.name, re.IGNORECASE):
            found.skipped.append(LeftOut(child.path, "an assembly, or a format other than PDB and mmCIF"))
