"""PDB ids, and what a file's name says about its entry."""

import os
import re
from dataclasses import dataclass

from kb.files import PathLike

_ID = r"(?:pdb_[0-9a-z]{8}|[1-9][0-9a-z]{3})"
_EXTENSION = re.compile(r"\.(?:pdb|ent|cif|mmcif|bcif)(?:\.gz)?$", re.IGNORECASE)
_ARCHIVE_NAME = re.compile(rf"(?:pdb(?!_))?({_ID})", re.IGNORECASE)
_CHAIN_FILE_NAME = re.compile(rf"({_ID})[_.-]?([a-z0-9](?:\d\d)?|[a-z]{{2}})", re.IGNORECASE)


def extended_id(text: str | None) -> str | None:
    """`pdb_00001abc` for `1ABC` or for itself; None for anything that is no PDB id."""
    text = (text or "").strip().lower()
    if not re.fullmatch(_ID, text):
        return None
    return text if len(text) > 4 else f"pdb_0000{text}"


def is_coordinate_name(name: str) -> bool:
    return bool(_EXTENSION.search(name))


def stem_of(name: str) -> str:
    return _EXTENSION.sub("", name)


@dataclass(frozen=True)
class FileName:
    stem: str
    pdb_id: str | None
    part: str
    """`A00` for `1a1xA00.pdb`, which holds a piece of its entry; otherwise empty."""

    @classmethod
    def of(cls, path: PathLike) -> "FileName":
        stem = stem_of(os.path.basename(path))  # noqa: PTH119 (Path is slow for a whole mirror)
        if whole := _ARCHIVE_NAME.fullmatch(stem):
            return cls(stem, extended_id(whole[1]), "")
        if piece := _CHAIN_FILE_NAME.fullmatch(stem):
            return cls(stem, extended_id(piece[1]), piece[2])
        return cls(stem, None, "")
