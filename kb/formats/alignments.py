"""Multiple sequence alignments: FASTA, A2M, A3M, Stockholm, Clustal and PSICOV, told apart by content."""

import difflib
import re
import string
from dataclasses import dataclass

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, read_text
from kb.structure.chemistry import LETTERS, OTHER, sequence_of

MAX_CELLS = 1 << 30
"""The most rows times query residues."""

_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)$|.*_consensus$|consensus$", re.IGNORECASE)
_CLUSTAL_TITLE = re.compile(r"CLUSTAL\b|.*multiple\ssequence\salignment", re.IGNORECASE)
_ALLOWED = (string.ascii_letters + "-.~*?").encode()
_INSERTED = (string.ascii_lowercase + ".").encode()
_TYPES = bytes(LETTERS.find(chr(code).upper()) % len(LETTERS) if code < 128 else OTHER for code in range(256))


@dataclass(frozen=True, eq=False)
class Alignment:
    """An alignment cut down to one column for each residue of its query."""

    query: str
    """The query's id."""
    residues: np.ndarray
    """Shape (rows, columns), uint8, the query first: residue types, with `OTHER` for gaps and unknowns."""

    @property
    def sequence(self) -> str:
        return sequence_of(self.residues[0])


def read_alignment(path: PathLike, *, query: str | None = None) -> Alignment:
    """Read an alignment around the row that `query` names (default: the first sequence).

    `query` is an id, with or without its `/start-end`, one of an id's `|` fields, or a row number from 1.
    """
    text = read_text(path).replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        names, rows = _parse(text)
        _check_letters(names, rows)
        chosen = _find_query(names, rows, query)
        names.insert(0, names.pop(chosen))
        rows.insert(0, rows.pop(chosen))
        return Alignment(names[0], _query_columns(names, rows))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse(text: str) -> tuple[list[str], list[bytes]]:
    if text.startswith(">") or "\n>" in text:
        records = _fasta_records(text)
    else:
        records = _block_records(text.split("\n"))
    records = [(name, row) for name, row in records if not _ANNOTATION.match(name)]
    if not records:
        raise InputError("holds no sequences; expected FASTA, A2M, A3M, Stockholm, Clustal or PSICOV")
    return [name for name, _ in records], ["".join(row.split()).encode() for _, row in records]


def _fasta_records(text: str) -> list[tuple[str, str]]:
    if "\n#" in text or "\n;" in text:
        text = re.sub(r"\n[#;].*", "", text)
    parts = (record.partition("\n") for record in f"\n{text}".split("\n>")[1:])
    return [
        ((title.split(None, 1) or [str(number)])[0], body.rstrip().removesuffix("*"))
        for number, (title, _, body) in enumerate(parts, start=1)
    ]


def _block_records(lines: list[str]) -> list[tuple[str, str]]:
    """Stockholm and Clustal have `name residues` lines in blocks; PSICOV has bare rows."""
    numbered = [(n, line) for n, line in enumerate(lines, start=1) if line.strip(" \t*:.") and line[0] != "#"]
    title = next((k for k, (_, line) in enumerate(numbered[:5]) if _CLUSTAL_TITLE.match(line.strip())), -1)
    numbered = numbered[title + 1 :]
    if title < 0 and all(len(line.split()) == 1 for _, line in numbered[1:2] + numbered[-2:-1]):
        return [
            (f"row {row}", line) for row, (_, line) in enumerate(numbered, start=1) if line.strip() != "//"
        ]
    pieces: dict[tuple[str, int], list[str]] = {}
    in_block: dict[str, int] = {}  # Clustal cuts names short, so one block may hold a name twice
    previous = 0
    for number, line in numbered:
        name, *words = line.split()
        if name == "//":
            if number != numbered[-1][0]:
                raise InputError(f"more follows the '//' of line {number}; keep one alignment in a file")
            break
        if title >= 0 and name.endswith(":"):  # PROMALS3D's conservation and consensus lines
            continue
        if words and words[-1].isdigit():
            words.pop()
        if not words:
            raise InputError(f"line {number} should hold a name and its aligned residues")
        if any(not skipped.strip() for skipped in lines[previous : number - 1]):
            in_block.clear()
        previous = number
        in_block[name] = in_block.get(name, 0) + 1
        pieces.setdefault((name, in_block[name]), []).extend(words)
    return [(name, "".join(parts)) for (name, _), parts in pieces.items()]


def _check_letters(names: list[str], rows: list[bytes]) -> None:
    if not b"".join(rows).translate(None, _ALLOWED):
        return
    for name, row in zip(names, rows, strict=True):
        if wrong := row.translate(None, _ALLOWED).decode():
            raise InputError(
                f"sequence {name[:60]} has {wrong[0]!r}, which is neither a residue nor a gap; "
                "expected a FASTA, A2M, A3M, Stockholm, Clustal or PSICOV alignment"
            )


def _find_query(names: list[str], rows: list[bytes], query: str | None) -> int:
    if query is None:
        # Every PSICOV column is a query position, so a first row with gaps cannot be the query.
        nameless = names[0] == "row 1"
        return min(range(len(rows)), key=lambda row: rows[row].count(b"-")) if nameless else 0
    query = query.strip().removeprefix(">")
    if query in names:
        return names.index(query)
    wanted = query.lower()
    found = [
        row
        for row, name in enumerate(map(str.lower, names))
        if wanted in name and wanted in (name, name.rpartition("/")[0], *re.split("[|/]", name))
    ]
    if query.isdecimal() and len(query) < 10 and 1 <= int(query) <= len(names):
        return int(query) - 1
    if len({rows[row] for row in found}) > 1:
        choices = ", ".join(names[row] for row in found[:5])
        raise InputError(f"the query {query!r} fits {len(found)} sequences; give one in full: {choices}")
    if not found:
        similar = difflib.get_close_matches(query, names[:5000]) or names[:3]
        raise InputError(
            f"the query {query!r} is not among the {len(names)} ids, such as {', '.join(similar)}"
        )
    return found[0]


def _query_columns(names: list[str], rows: list[bytes]) -> np.ndarray:
    """Residue types under each residue of the first row."""
    letters = np.frombuffer(rows[0], np.uint8)
    is_residue = (letters >= ord("A")) & (letters != ord("~"))
    if not is_residue.any():
        raise InputError(f"the query {names[0]} has no residues; choose another with --query")
    if len(rows) * int(is_residue.sum()) > MAX_CELLS:
        raise InputError(f"rows times query residues exceed the limit of {MAX_CELLS:,}")
    same_length = len(set(map(len, rows))) == 1
    joined = b"".join(rows)
    if same_length and (b"." in joined or joined.isupper() or joined.islower()):
        return _types(joined, len(rows)).compress(is_residue, axis=1)
    matches = [row.translate(None, _INSERTED) for row in rows]
    if len(set(map(len, matches))) == 1:  # A3M: insertions take up no column
        is_match = (letters < ord("a")) & (letters != ord("."))
        residues = np.full((len(rows), is_residue.sum()), OTHER, np.uint8)
        residues[:, is_match[is_residue]] = _types(b"".join(matches), len(rows))[:, is_residue[is_match]]
        residues[0] = _types(rows[0], 1)[0, is_residue]
        return residues
    if same_length:
        return _types(joined, len(rows)).compress(is_residue, axis=1)
    raise _ragged(names, rows if b"." in joined or joined.islower() else matches)


def _types(letters: bytes, rows: int) -> np.ndarray:
    return np.frombuffer(letters.translate(_TYPES), np.uint8).reshape(rows, -1)


def _ragged(names: list[str], rows: list[bytes]) -> InputError:
    lengths = np.array([len(row) for row in rows])
    usual = lengths[0] if len(rows) == 2 else np.bincount(lengths).argmax()
    odd = np.flatnonzero(lengths != usual)
    return InputError(
        f"rows differ in length: sequence {names[odd[0]]} has {lengths[odd[0]]} columns where others have "
        f"{usual} ({len(odd)} of {len(rows)} rows differ); the file is cut short or not aligned"
    )
