"""What NEF and NMR-STAR share: STAR loops whose rows, grouped by id, make restraints."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from kb.errors import InputError
from kb.formats.restraints.records import Distance, Label, Records, Residue

_NULL = frozenset([".", "?", "", None])
_FRAME_START = re.compile(r"\n[ \t]*+save_\S")
_FRAME_END = re.compile(r"\n[ \t]*+save_(?!\S)")
_NEEDED = re.compile(
    r"(?:distance_re|dihedral_re|dist_con|angle_con)straint|nef_sequence|_Entity", re.IGNORECASE
)
_RESIDUE_ID = re.compile(r"([-+]?\d{1,5})\.?([A-Za-z]?)")


class Table:
    """A loop whose columns are found by name in any case; null and absent values are empty."""

    def __init__(self, loop: Any) -> None:
        self._rows = loop.data
        self._index = {tag.lower(): index for index, tag in enumerate(loop.tags)}

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, tag: str) -> list[str]:
        if (index := self._index.get(tag.lower())) is None:
            return [""] * len(self._rows)
        return ["" if row[index] in _NULL else row[index] for row in self._rows]


class Frame(NamedTuple):
    name: str
    tags: dict[str, str]
    tables: dict[str, Table]
    """By lower-case category, without its leading underscore."""


def read_frames(text: str, records: Records) -> list[Frame]:
    """The save frames of a file. A broken one is passed over if it holds nothing that is used."""
    import pynmrstar

    logging.getLogger("pynmrstar").setLevel(logging.ERROR)
    text = "\n" + text
    frames, starts = [], [found.start() for found in _FRAME_START.finditer(text)]
    for start, end in pairwise([*starts, len(text)]):
        part = text[start:end]
        closing = _FRAME_END.search(part)
        try:
            frame = pynmrstar.Saveframe.from_string(part[: closing.end()] + "\n" if closing else part)
        except (ValueError, KeyError, IndexError) as error:
            if _NEEDED.search(part) or not closing:
                line, reason = text.count("\n", 0, start) + 1, " ".join(str(error).split())
                reason = re.sub(r" Error detected on line \d+\.?", "", reason)[:250]
                raise InputError(f"the save frame at line {line} is not valid STAR: {reason}") from None
            records.unused["unreadable save frames without restraints"] += 1
            continue
        tags = {tag.lower(): value for tag, value in frame.tags if value not in _NULL}
        tables = {loop.category.lower()[1:]: Table(loop) for loop in frame.loops if loop.category}
        frames.append(Frame(frame.name, tags, tables))
    if not starts:
        raise InputError("no save frames; give the whole NEF or NMR-STAR file")
    return frames


def residues(chains: list[str], numbers: list[str], names: list[str]) -> list[Residue]:
    """A number that is not one, such as that of an unassigned resonance, stays in the name."""
    rows = list(zip(chains, numbers, names, strict=True))
    known = {}
    for chain, number, name in set(rows):
        if found := _RESIDUE_ID.fullmatch(number):
            known[chain, number, name] = Residue(chain, int(found[1]), found[2].upper(), name.upper())
        else:
            known[chain, number, name] = Residue(chain, None, "", f"{name} {number or '?'}".strip())
    return [known[row] for row in rows]


class Rows(NamedTuple):
    """The columns of a restraint loop. Rows with one id are alternatives, unless they are `joint`."""

    ids: list[str]
    joint: list[str]
    """If not empty and the same in all rows of an id, each of those rows must hold."""
    atoms: list[list[Label]]
    lower: list[str]
    upper: list[str]
    target: list[str]
    uncertainty: list[str]
    weight: list[str]


def add_restraints(name: str, rows: Rows, records: Records, *, two_sided: bool = False) -> None:
    """Add a loop of distances (two atoms) or dihedrals (four). `two_sided`: a bare target is both limits."""
    is_distance = len(rows.atoms) == 2
    values = list(zip(rows.lower, rows.upper, rows.target, rows.uncertainty, rows.weight, strict=True))
    selections = list(zip(*([(label,) for label in column] for column in rows.atoms), strict=True))
    for key, members in _groups(rows):
        where = f"{name} {key}"
        try:
            limits = [_limits(row, is_distance, two_sided) for row in {values[row] for row in members}]
        except ValueError as error:
            records.unreadable.append((where, str(error)))
            continue
        arcs = sorted(limit for limit in limits if limit)
        atoms = tuple(dict.fromkeys([selections[row] for row in members]))
        if not arcs:
            records.unused["restraints of weight 0 or without limits"] += 1
        elif is_distance:
            records.add_distance(Distance(where, atoms, arcs[0][0], max([high for _, high in arcs])))
        else:
            records.add_dihedral(where, atoms, arcs)


def _groups(rows: Rows) -> Iterator[tuple[str, list[int]]]:
    groups: dict[str, list[int]] = {}
    for row, key in enumerate(rows.ids):
        groups.setdefault(key or f"row {row + 1}", []).append(row)
    for key, members in groups.items():
        if rows.joint[members[0]] and len({rows.joint[row] for row in members}) == 1:
            yield from ((key, [row]) for row in members)
        else:
            yield key, members


def _limits(row: Sequence[str], is_distance: bool, two_sided: bool) -> tuple[float, float] | None:
    lower, upper, target, uncertainty, weight = [_number(text) if text else None for text in row]
    if weight == 0:
        return None
    if target is not None:
        if lower is None and upper is None and (uncertainty or two_sided or not is_distance):
            lower, upper = target - (uncertainty or 0.0), target + (uncertainty or 0.0)
        elif upper is None and (lower is None or target > lower):
            upper = target + (uncertainty or 0.0)
    if is_distance and (lower is not None or upper is not None):
        return max(lower or 0.0, 0.0), math.inf if upper is None else upper
    return None if lower is None or upper is None else (lower, upper)


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"{text[:30]!r} is not a number")
    return number


def add_links(first: list[Label], second: list[Label], records: Records) -> None:
    for one, other in zip(first, second, strict=True):
        if one.name == other.name == "SG":
            records.disulfides.append((one.residue, other.residue))
        else:
            records.unused["covalent links other than disulfides"] += 1
