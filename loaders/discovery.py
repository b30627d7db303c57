"""Finding each entry's file once, in folders and in both layouts of a PDB mirror."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kb.errors import InputError
from kb.files import PathLike
from loaders.identifiers import FileName, is_coordinate_name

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


class File(NamedTuple):
    shown: str
    """As the user named it."""
    target: str
    """Absolute, with links resolved."""
    name: FileName


@dataclass(frozen=True)
class Found:
    files: list[File]
    skipped: list[LeftOut]
    failed: list[LeftOut]
    folders: set[str]
    """Every folder that was searched, with links resolved."""


def find_files(paths: Iterable[PathLike]) -> Found:
    """A file that is named is taken whatever its name. A link and its target count as one file."""
    found = Found([], [], [], set())
    by_target: dict[str, str] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        real = os.path.realpath(path)
        for shown, target in _walk(str(path), real, found) if path.is_dir() else [(str(path), real)]:
            if target not in by_target or Path(by_target[target]).is_symlink():
                by_target[target] = shown
    files = sorted(File(shown, target, FileName.of(shown)) for target, shown in by_target.items())
    archived: dict[str | None, File] = {}
    for file in sorted(filter(_is_in_archive_layout, files), key=_preference):
        archived.setdefault(file.name.pdb_id, file)
    for file in files:
        chosen = archived.get(file.name.pdb_id, file)
        if chosen is file or not _is_in_archive_layout(file):
            found.files.append(file)
        else:
            found.skipped.append(LeftOut(file.shown, f"{file.name.pdb_id} is read from {chosen.shown}"))
    return found


def _is_in_archive_layout(file: File) -> bool:
    pdb_id = file.name.pdb_id
    if pdb_id is None or file.name.part:
        return False
    folders = file.target.split(os.sep)  # noqa: PTH206 (Path is slow for a whole mirror)
    return pdb_id in folders[-3:-1] or folders[-2] == pdb_id[-3:-1]


def _preference(file: File) -> tuple[bool, bool]:
    """A mirror may hold an entry in both layouts and in several formats. The archive's own is mmCIF."""
    return ".cif" not in file.target[-8:], not file.name.stem.startswith("pdb_")


def _walk(folder: str, real: str, found: Found) -> Iterator[tuple[str, str]]:
    if real in found.folders:
        return
    found.folders.add(real)
    try:
        children = sorted(os.scandir(folder), key=lambda child: child.name)
    except OSError as error:
        found.failed.append(LeftOut(folder, error.strerror or "cannot be read"))
        return
    for child in children:
        if child.name.startswith("."):
            continue  # also the half-copied files of rsync
        target = os.path.realpath(child.path) if child.is_symlink() else f"{real}{os.sep}{child.name}"
        if child.is_dir():
            if child.name in _OTHER_FOLDERS:
                found.skipped.append(LeftOut(child.path, f"a folder of {_OTHER_FOLDERS[child.name]}"))
            else:
                yield from _walk(child.path, target, found)
        elif is_coordinate_name(child.name):
            if reason := next((text for text, name in _OTHER_FILES.items() if name.search(child.name)), None):
                found.skipped.append(LeftOut(child.path, reason))
            else:
                yield child.path, target
        elif re.search(r"\.(pdb\d+|mmtf)(\.gz)?$", child.name, re.IGNORECASE):
            found.skipped.append(LeftOut(child.path, "an assembly, or a format other than PDB and mmCIF"))
