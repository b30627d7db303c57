"""Tables of distance bounds, between numbered or named atoms, and the table of positions and radii."""

import csv
import re
from collections.abc import Iterator, Sequence

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, read_text
from kb.formats.restraints.records import MAX_RESIDUE_NUMBER, Distance, Label, Records, Residue
from kb.structure.atoms import Structure
from kb.structure.restraints import DistanceRestraints

MAX_ATOMS = 2_000_000
MAX_DISTANCE = 1e6
NAMED_COLUMNS = ("chain1", "res1", "atom1", "chain2", "res2", "atom2", "lower", "upper")

_TITLE_LINES = 10
_NUMBERED_ROW = re.compile(r"""[\s"]*(?:[-+]?\d+(?:\.0*|\.\d+e\+\d+)?[\s",;|]+){2}\S""", re.IGNORECASE)
_RESTRAINT_SYNTAX = re.compile(r"\s*(?:assi(?:gn)?\s*\(|data_|save_|loop_)", re.IGNORECASE)
_ONE_SIDED = re.compile(r"\W*(?:\w+\W+){2}(?:d?[_ ]?(?:min|max)|low|up|[lu]b\b)", re.IGNORECASE)
_RESIDUE_ID = re.compile(r"(-?\d{1,9})(?:\.0*)?([A-Za-z]?)")
_BLANK = ' \t,;|"\xa0'


def read_bounds(path: PathLike) -> DistanceRestraints | Records | None:
    """Bounds on atom indices for `i j lower upper` lines, records for the named table, else None."""
    lines = read_text(path, lenient=True).splitlines()
    for seen, (number, line) in enumerate(_content(lines, 0)):
        if seen == _TITLE_LINES or _RESTRAINT_SYNTAX.match(line):
            break
        if {"res1", "atom1"} & set(re.findall(r"\w+", line.lower())):
            return _read_named(path, lines, number)
        if _NUMBERED_ROW.match(line):
            return _read_numbered(path, lines, number)
    return None


def _content(lines: Sequence[str], start: int) -> Iterator[tuple[int, str]]:
    """The index and text of each line that is neither empty nor a comment."""
    for number in range(start, len(lines)):
        if (text := lines[number].strip(_BLANK)) and (text[0] not in "#!%" or "chain1" in text[:9]):
            yield number, lines[number]


def _separator(line: str) -> str | None:
    """None stands for any run of white space."""
    for mark in ";|\t":
        if mark in line:
            return mark
    return "," if "," in line and (len(line.split()) < 3 or ", " in line) else None


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    cells = (
        next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator))
        if '"' in line
        else line.split(separator)
    )
    return [cell.strip() for cell in cells]


def _number(text: str) -> float:
    """Takes decimal commas and Fortran's exponents too; NaN if it is no number."""
    try:
        return float(text.lower().replace(",", ".").replace("d", "e"))
    except ValueError:
        return np.nan


def _interval_problem(lower: np.ndarray, upper: np.ndarray) -> tuple[int, str] | None:
    """The first row whose bounds cannot be used, and why."""
    faults = {
        "the bounds must be numbers": np.isnan(lower) | np.isnan(upper),
        "the upper bound is negative": upper < 0,
        "the lower bound exceeds the upper": lower > upper,
        f"bounds past {MAX_DISTANCE:g} A are not supported; write inf for no upper bound": (
            (np.abs(lower) > MAX_DISTANCE) | ((upper > MAX_DISTANCE) & (upper < np.inf))
        ),
    }
    return min(((int(rows.argmax()), reason) for reason, rows in faults.items() if rows.any()), default=None)


def _read_numbered(path: PathLike, lines: list[str], start: int) -> DistanceRestraints:
    separator = _separator(lines[start]) if lines[start].count("\t") == 0 else None
    width = len([cell for cell in _cells(re.split("[#!]", lines[start])[0], separator) if cell])
    columns = min(width, 4)
    if columns < 3:
        raise InputError(f"{path}, line {start + 1}: expected 'i j lower upper' or 'i j distance'")
    heading = [line for line in lines[:start] if line.strip(_BLANK)][-1:]
    if columns == 3 and heading and _ONE_SIDED.match(heading[0]):
        raise InputError(
            f"{path}, line {start + 1}: the header names a bound, but the row has one distance; "
            "give both, with 0 for no lower bound and inf for no upper"
        )
    try:
        table = np.loadtxt(lines[start:], delimiter=separator, ndmin=2)
    except ValueError:
        table = np.array([_numbered_row(path, *line, separator, columns) for line in _content(lines, start)])
    pairs, lower, upper = table[:, :2], table[:, 2].copy(), table[:, columns - 1].copy()
    problem = _interval_problem(lower, upper)
    if (wrong := ((pairs < 1) | (pairs > MAX_ATOMS) | (pairs != np.floor(pairs))).any(axis=1)).any():
        problem = int(wrong.argmax()), f"atoms are numbered from 1 to at most {MAX_ATOMS:,}"
    # A whole distance matrix lists each atom against itself too.
    elif (wrong := (pairs[:, 0] == pairs[:, 1]) & (lower > 0)).any():
        problem = int(wrong.argmax()), "an atom cannot be at a distance from itself"
    if problem:
        number, line = list(_content(lines, start))[problem[0]]
        raise InputError(f"{path}, line {number + 1}: {problem[1]} ({' '.join(line.split())[:80]})")
    kept = pairs[:, 0] != pairs[:, 1]
    return DistanceRestraints.between(pairs[kept].astype(np.int32) - 1, lower[kept], upper[kept])


def _numbered_row(path: PathLike, number: int, line: str, separator: str | None, columns: int) -> list[float]:
    """A lone distance stands for both bounds, but only in a file where every line has one."""
    cells = _cells(re.split("[#!]", line)[0].strip().strip(separator), separator)
    if len(cells) < columns or (columns == 3 and len(cells) > 3):
        form = "i j distance" if columns == 3 else "i j lower upper"
        raise InputError(f"{path}, line {number + 1}: expected '{form}', not {line.strip()[:80]!r}")
    return [_number(cell) for cell in cells[:columns]]


def _read_named(path: PathLike, lines: list[str], start: int) -> Records:
    separator = _separator(lines[start])
    header = [cell.lower() for cell in _cells(lines[start].lstrip("# "), separator)]
    if wrong := [name for name in NAMED_COLUMNS if header.count(name) != 1]:
        raise InputError(
            f"{path}, line {start + 1}: the header must name each of {' '.join(NAMED_COLUMNS)} once "
            f"(see {', '.join(wrong)})"
        )
    needed = max(map(header.index, NAMED_COLUMNS)) + 1
    labels: dict[tuple[str, ...], Label] = {}
    records = Records("TSV")
    for number, line in _content(lines, start + 1):
        cells, where = _cells(line, separator), f"line {number + 1}"
        if line == lines[start]:  # tables joined end to end repeat their header
            continue
        if len(cells) < needed or any(cells[len(header) :]):
            raise InputError(f"{path}, {where}: expected {len(header)} columns, not {len(cells)}")
        row = dict(zip(header, cells, strict=False))
        ends = [
            tuple(row.get(column + side, "") for column in ("chain", "res", "resname", "atom"))
            for side in "12"
        ]
        for end in ends:
            if end not in labels:
                labels[end] = _label(f"{path}, {where}", *end)
        pair = ((labels[ends[0]],), (labels[ends[1]],))
        if pair[0] == pair[1]:
            raise InputError(f"{path}, {where}: an atom cannot be at a distance from itself")
        records.distances.append(Distance(where, (pair,), _number(row["lower"]), _number(row["upper"])))
    if not records.distances:
        raise InputError(f"{path}: there are no bounds under the header")
    if problem := _interval_problem(*np.array([row[2:] for row in records.distances]).T):
        where, (((first,), (second,)),), lower, upper = records.distances[problem[0]]
        raise InputError(f"{path}, {where}: {problem[1]} ({first} - {second}, {lower:g} to {upper:g})")
    return records


def _label(where: str, chain: str, residue: str, residue_name: str, atom: str) -> Label:
    if not (found := _RESIDUE_ID.fullmatch(residue)) or abs(int(found[1])) > MAX_RESIDUE_NUMBER:
        raise InputError(f"{where}: {residue[:20]!r} is not a residue number such as 52 or 52A")
    for name in (chain or "A", residue_name or "UNK", atom):
        if not re.fullmatch(r"[!-~]{1,8}", name):
            raise InputError(f"{where}: {name[:20]!r} is not a name of 1 to 8 ASCII characters")
    return Label(Residue(chain, int(found[1]), found[2].upper(), residue_name.upper()), atom.upper())


def positions_table(
    xyz: np.ndarray, radius: np.ndarray, determined: np.ndarray, names: Structure | None
) -> str:
    """A row for each atom, with numbers that read back exactly; named atoms get four more columns."""
    header = ["atom", "x", "y", "z", "radius", "determined"]
    columns = [np.arange(1, len(xyz) + 1), *xyz.T, radius, determined.astype(int)]
    if names is not None:
        header += ["chain", "res", "resname", "name"]
        ids = np.char.add(names.number.astype(str), names.insertion)
        columns += [
            *(column[names.residue] for column in (names.chain, ids, names.residue_name)),
            names.atom_name,
        ]
    rows = zip(*(map(str, column.tolist()) for column in columns), strict=True)
    return "\n".join(map("\t".join, [header, *rows])) + "\n"
