"""Which reader a restraint file needs."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from kb.errors import InputError
from kb.files import PathLike, extension, read_bytes, read_text
from kb.formats.restraints import cns, cyana, deposited, nef, nmrstar
from kb.formats.restraints.records import Records

MAX_BYTES = 256 << 20

_SAVE_FRAME = re.compile(rb"\n[ \t]*save_\S")


class _Format(NamedTuple):
    """Both functions take the text and the file's name."""

    recognises: Callable[[str, str], bool]
    read: Callable[[str, str], Records]
    strict: bool = True
    """Is an unreadable statement an error? A user can mend their own file, but not the archive's."""


_FORMATS = (
    _Format(deposited.is_deposited, lambda text, _: deposited.read_deposited(text), strict=False),
    _Format(lambda text, _: nef.is_nef(text), lambda text, _: nef.read_nef(text)),
    _Format(lambda text, _: nmrstar.is_nmrstar(text), lambda text, _: nmrstar.read_nmrstar(text)),
    _Format(lambda text, _: cns.is_cns(text), lambda text, _: cns.read_cns(text)),
    _Format(lambda text, _: cyana.is_cyana(text), cyana.read_cyana),
    _Format(lambda text, _: cyana.is_sequence(text), lambda text, _: cyana.read_sequence(text)),
)


def read_records(path: PathLike) -> Records:
    """What a NEF, NMR-STAR, CNS, CYANA or deposited file holds."""
    text = read_text(path, limit=MAX_BYTES, lenient=True).replace("\r\n", "\n").replace("\r", "\n")
    name = Path(path).name
    chosen = next((entry for entry in _FORMATS if entry.recognises(text, name)), None)
    nothing = InputError(f"{path}: no restraints found; expected NEF, NMR-STAR, CNS/Xplor or CYANA content")
    if chosen is None:
        raise nothing
    try:
        records = chosen.read(text, name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not (
        records.distances or records.dihedrals or records.unreadable or records.unused or records.sequence
    ):
        raise nothing
    if chosen.strict and records.unreadable:
        where, reason = records.unreadable[0]
        more = f" (and {len(records.unreadable) - 1} more)" if len(records.unreadable) > 1 else ""
        raise InputError(f"{path}, {where}: {reason}{more}")
    return records


def read_molecular_system(path: PathLike) -> Records | None:
    """The records of a file that states a sequence as NEF, NMR-STAR or CYANA do; None for any other file."""
    if extension(path) in (".seq", ".txt"):
        text = read_text(path, limit=MAX_BYTES, lenient=True)
        if not text.lstrip().startswith(">") and cyana.is_sequence(text):
            return read_records(path)
    return read_records(path) if _SAVE_FRAME.search(read_bytes(path), 0, 1 << 16) else None
