"""Contact maps as CASP RR, CCMpred, PSICOV and EVcouplings write them. Reading goes by content."""

import csv
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kb.contacts.contact_map import MAX_LENGTH, ContactMap
from kb.errors import InputError
from kb.files import PathLike, extension, read_text, write_texts

EXTENSIONS = {"rr": ".rr", "ccmpred": ".mat", "psicov": ".psicov", "evcouplings": ".csv", "ecs": ".ec"}
_FORMAT_OF = {suffix: name for name, suffix in EXTENSIONS.items()} | {
    ".casp": "rr",
    ".casprr": "rr",
    ".ccmpred": "ccmpred",
    ".ecs": "ecs",
    ".txt": "ecs",
}
_RR_KEYWORD = re.compile(r"(PFRMAT|TARGET|AUTHOR|REMARK|METHOD|RMODE|MODEL|ENDMDL|END)(\s|$)", re.IGNORECASE)
_DELIMITED = re.compile('[,;"]')
_CENTROID_REMARK = "REMARK contacts between pseudo-centroids"
_SCORE_COLUMNS = ("cn", "score", "probability", "di")

Line = tuple[int, list[str]]


def read_contact_map(path: PathLike, *, sequence: str | None = None) -> ContactMap:
    """Read a map. `sequence` supplies the residues, and so the length, that a format leaves out."""
    try:
        contacts = _parse(read_text(path))
        return contacts if sequence is None else _with_sequence(contacts, sequence)
    except InputError as error:
        raise InputError(str(error) if str(error).startswith(f"{path}:") else f"{path}: {error}") from None


def _parse(text: str) -> ContactMap:
    heading: list[Line] = []
    body: list[Line] = []
    models = 0
    for number, line in enumerate(text.splitlines(), start=1):
        words = _words(line)
        if not words or words[0][0] == "#":
            continue
        if words[0][0].isalpha() and (keyword := _RR_KEYWORD.match(line.strip())):
            models += keyword[1].upper() == "MODEL"
            if models > 1:
                break
        else:
            is_data = words[0][0] in "0123456789+-." or words[0].lower() == "nan"
            (body if body or is_data else heading).append((number, words))
    if not body:
        raise InputError("holds no scores; expected CASP RR, CCMpred, PSICOV or EVcouplings")
    if _is_matrix(body):
        return _read_matrix(body)
    contacts = _read_pairs(body, _columns(heading, body[0]))
    sequence = "".join(
        words[0] for _, words in heading if len(words) == 1 and re.fullmatch("[A-Z]+|[a-z]+", words[0])
    )
    if sequence:
        contacts = _with_sequence(contacts, sequence.upper())
    return replace(contacts, definition="centroid") if _CENTROID_REMARK in text else contacts


def _words(line: str) -> list[str]:
    """A line's fields, without quotes. Empty ones count, except at the end."""
    if not _DELIMITED.search(line):
        return line.split()
    delimiter = next((mark for mark in ";\t" if mark in line.strip()), ",")
    if delimiter == "," and re.fullmatch(r"\s*(\S+ +){2,}[-\d]+,\d+\s*", line) and line.count(",") == 1:
        return line.replace(",", ".").split()
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"not a table of scores ({error})") from None
    while fields and not fields[-1].strip():
        fields.pop()
    return [
        field.strip().replace(",", ".") or "_" for field in fields
    ]  # what commas remain are decimal marks


def _is_matrix(body: list[Line]) -> bool:
    """A list of pairs starts with a residue number, and a matrix with a diagonal score."""
    words = body[0][1]
    starts_with_pair = words[0].isdecimal() and words[0] != "0"
    has_letters = any(word.isalpha() and word.lower() != "nan" for word in words)
    return not has_letters and len(words) > 5 and (not starts_with_pair or len(words) == len(body))


def _read_matrix(body: list[Line]) -> ContactMap:
    _check_length(len(body))
    scores = np.empty((len(body), len(body)))
    for row, (number, words) in enumerate(body):
        if len(words) != len(body):
            raise InputError(f"line {number} has {len(words)} values, but the matrix has {len(body)} rows")
        try:
            scores[row] = words
        except ValueError as error:
            raise InputError(f"line {number}: {error}") from None
        if np.isinf(scores[row]).any():
            raise InputError(f"line {number} has an infinite score")
    for half in (np.tril(scores, -1), np.triu(scores, 1)):
        if not np.nan_to_num(half).any():  # only the other triangle is filled
            scores = 2 * np.nan_to_num(scores)
            break
    scores = (scores + scores.T) / 2
    np.fill_diagonal(scores, np.nan)
    return ContactMap("X" * len(body), scores)


def _columns(heading: list[Line], first: Line) -> tuple[int, int, int, int | None, int | None]:
    """Where i, j, the score and the two residues' letters are."""
    number, words = first
    names = [re.sub(r"[\W_]", "", word.lower()) for word in heading[-1][1]] if heading else []
    score = next((name for name in _SCORE_COLUMNS if name in names), None)
    if score and {"i", "j"} <= set(names):
        letter_i, letter_j = (names.index(name) if name in names else None for name in ("ai", "aj"))
        return names.index("i"), names.index("j"), names.index(score), letter_i, letter_j
    if len(words) >= 6 and words[1].isalpha() and words[3].isalpha():
        return 0, 2, 5, 1, 3
    if len(words) in (3, 5):
        return 0, 1, len(words) - 1, None, None
    if len(words) == 13:  # RR with distance bins, whose third field is the chance of a contact
        return 0, 1, 2, None, None
    raise InputError(f"line {number} is neither `i j 0 8 score`, `i A j B 0 score` nor a row of a matrix")


def _read_pairs(body: list[Line], columns: tuple[int, int, int, int | None, int | None]) -> ContactMap:
    at_i, at_j, at_score, letter_i, letter_j = columns
    pairs, values, letters = [], [], {}
    for number, words in body:
        try:
            i, j = int(words[at_i].removesuffix(".0")), int(words[at_j].removesuffix(".0"))
            value = float(words[at_score])
            if letter_i is not None and letter_j is not None:
                letters[i], letters[j] = words[letter_i].upper(), words[letter_j].upper()
        except (ValueError, IndexError):
            shown = " ".join(words)[:60]
            raise InputError(f"line {number} should hold two residue numbers and a score: {shown}") from None
        if letter_i is None and at_i == 0 and len(words) != len(body[0][1]):
            raise InputError(f"line {number} has {len(words)} fields where the first has {len(body[0][1])}")
        if not (1 <= i < 100_000 and 1 <= j < 100_000 and math.isfinite(value)):
            raise InputError(f"line {number}: residues count from 1 to 99,999, and a score must be finite")
        pairs.append((i, j))
        values.append(value)
    numbers = np.array(pairs)
    start = min(letters) if letters else 1
    length = int(numbers.max()) - start + 1
    _check_length(length)
    scores = np.full((length, length), np.nan)
    np.fmax.at(scores, tuple((numbers - start).T), values)  # of a pair that is given twice, the best
    scores = np.fmax(scores, scores.T)
    np.fill_diagonal(scores, np.nan)
    sequence = (letters.get(start + position, "X") for position in range(length))
    return ContactMap("".join(a if re.fullmatch("[A-Z]", a) else "X" for a in sequence), scores, start)


def _check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise InputError(f"the map spans {length:,} residues, over the limit of {MAX_LENGTH:,}")


def _with_sequence(contacts: ContactMap, sequence: str) -> ContactMap:
    """The sequence covers either the map's span, or the protein from residue 1."""
    skipped = 0 if len(sequence) == len(contacts) else contacts.first_number - 1
    if skipped + len(contacts) > len(sequence):
        last = contacts.first_number + len(contacts) - 1
        raise InputError(f"the map runs to residue {last}, but the sequence has only {len(sequence)}")
    for position, (own, given) in enumerate(zip(contacts.sequence, sequence[skipped:], strict=False)):
        if own != given and "X" not in (own, given):
            number = contacts.first_number + position
            raise InputError(f"residue {number} is {own} in the map, but {given} in the sequence")
    _check_length(len(sequence) - skipped)
    after = len(sequence) - skipped - len(contacts)
    scores = np.pad(contacts.scores, (0, after), constant_values=np.nan)
    # An RR file keeps a domain's numbering by starting its sequence with an X for each residue before it.
    unscored = int(np.isfinite(scores).any(axis=1).argmax())
    lead = min(unscored, len(sequence[skipped:]) - len(sequence[skipped:].lstrip("X")))
    return replace(
        contacts,
        sequence=sequence[skipped + lead :],
        scores=scores[lead:, lead:],
        first_number=contacts.first_number + lead,
    )


def map_format(path: PathLike, name: str | None = None) -> str:
    """The format that `name`, or else a file's extension, asks for; CASP RR if there is no extension."""
    chosen = name or _FORMAT_OF.get(extension(path) or ".rr")
    if chosen not in EXTENSIONS:
        raise InputError(f"{path}: unknown format; end the name in {', '.join(EXTENSIONS.values())}")
    return chosen


def write_contact_map(
    contacts: ContactMap, path: PathLike, *, format: str | None = None, remarks: Sequence[str] = ()
) -> None:
    write_texts({Path(path): contact_map_text(contacts, map_format(path, format), remarks)})


def contact_map_text(contacts: ContactMap, format: str, remarks: Sequence[str] = ()) -> str:
    """Only CASP RR has a place for `remarks`."""
    if format == "rr":
        return _rr_text(contacts, remarks)
    writers: dict[str, Callable[[ContactMap], str]] = {
        "ccmpred": _matrix_text,
        "psicov": lambda c: _pair_lines(c, "{0} {2} 0 8 {4:.7g}\n"),
        "evcouplings": lambda c: "i,A_i,j,A_j,fn,cn\n" + _pair_lines(c, "{0},{1},{2},{3},0,{4:.7g}\n"),
        "ecs": lambda c: _pair_lines(c, "{0} {1} {2} {3} 0 {4:.7g}\n"),
    }
    return writers[format](contacts)


def _pair_lines(contacts: ContactMap, template: str) -> str:
    first, second = contacts.ranked()
    letters, start = np.array(list(contacts.sequence)), contacts.first_number
    fields = first + start, letters[first], second + start, letters[second], contacts.scores[first, second]
    return "".join(map(template.format, *(field.tolist() for field in fields)))


def _rr_text(contacts: ContactMap, remarks: Sequence[str]) -> str:
    lines = ["PFRMAT RR", *(f"REMARK {' '.join(remark.split())}" for remark in remarks)]
    if contacts.definition == "centroid":
        lines.append(_CENTROID_REMARK)
    listed = contacts.scores[np.isfinite(contacts.scores)]
    low, high = listed.min(initial=0), listed.max(initial=0)
    if low < -1e-6 or high > 1:  # the format allows only 0 to 1
        lines.append(f"REMARK scores from {low:.7g} to {high:.7g} are scaled to run from 0 to 1")
        contacts = replace(contacts, scores=(contacts.scores - low) / (high - low))
    lines.append("MODEL 1")
    if contacts.sequence.strip("X"):
        sequence = "X" * (contacts.first_number - 1) + contacts.sequence
        pieces = [sequence[start : start + 50] for start in range(0, len(sequence), 50)]
        if _RR_KEYWORD.match(pieces[-1]):  # a last line such as END would be taken for the keyword
            pieces[-1:] = pieces[-1][0], pieces[-1][1:]
        lines += pieces
    pairs = _pair_lines(replace(contacts, scores=contacts.scores.clip(0)), "{0} {2} 0 8 {4:.8f}\n")
    return "\n".join(lines) + f"\n{pairs}END\n"


def _matrix_text(contacts: ContactMap) -> str:
    """A matrix has no way to leave a pair out, so those without a score get zero or the lowest."""
    lowest = contacts.scores[np.isfinite(contacts.scores)].min(initial=0)
    scores = np.nan_to_num(contacts.scores, nan=lowest)
    np.fill_diagonal(scores, 0)
    return "".join("\t".join(map("{:.7e}".format, row.tolist())) + "\n" for row in scores)
