"""CNS and Xplor restraint tables: `assign` statements among other commands."""

import re
from collections.abc import Callable
from functools import cache

from kb.errors import InputError
from kb.formats.restraints.cns_selections import SelectionError, parse_selection
from kb.formats.restraints.records import Distance, Records, Selection

MAX_NESTING = 20
"""The deepest that parentheses may be nested."""
MAX_TOTAL_TERMS = 500_000


def _nested(depth: int) -> str:
    return r"\([^()]*+\)" if depth == 1 else rf"\((?:[^()]++|{_nested(depth - 1)})*+\)"


_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eEdD][-+]?\d+)?+"
_GROUP = re.compile(_nested(MAX_NESTING))
_ASSIGN = re.compile(r"assi(?:gn?)?(?=\s*\()", re.IGNORECASE)
_BODY = re.compile(rf"((?:\s*+{_GROUP.pattern})*+)((?:\s*+{_NUMBER}(?:(?![\w.,])|(?=set\b)))*+)")
_ATTRIBUTE = re.compile(
    rf"\s*+(peak|spec|weig|volu|ppm[12]|cv|hpm[12])[a-z]*+[\s=]*+({_NUMBER})", re.IGNORECASE
)
_OR = re.compile(r"\s*+or\b", re.IGNORECASE)
_COMMENT_MARK = re.compile(r"[{}]|![^\n]*|\n[ \t]*+(?:#|(?i:rema(?:rks?)?)\b)[^\n]*")
_DONOR_OR_ACCEPTOR = re.compile(r"\s*\(\s*(?:acc|don)", re.IGNORECASE)
_BRACE = re.compile(r"[{}]")
_STRAY_SELECTION = re.compile(r"\(\s*(?:resi|segi|name\b|atom\b)|^\s*assi(?:gn?)?\s*$", re.IGNORECASE)
_COMMAND = re.compile(
    r"\s*+(?:$|(?:set|end|noe|rest|dihe|rese|nres|nass|clas|scal|aver|pote|sqco|sqex|sqof|soex|rswi|asym|"
    r"ceil|eval|disp|prin|sani|coef|forc)[a-z]*\b|[-=*_\s]++$)",
    re.IGNORECASE,
)
_OTHER_KINDS = {
    1: "chemical shifts",
    2: "paramagnetic relaxation rates",
    3: "hydrogen-bond angle restraints",
    4: "J couplings",
    5: "chemical shifts",
    6: "RDCs",
    7: "chemical shift anisotropies",
}


def is_cns(text: str) -> bool:
    return _ASSIGN.search(text) is not None


def read_cns(text: str) -> Records:
    records = Records("CNS")
    add_assignments(text, records)
    return records


def add_assignments(text: str, records: Records) -> None:
    """Add the `assign` statements of `text` to `records`, and account for the text between them."""
    text = _without_comments(text, records)
    starts = [found.span() for found in _ASSIGN.finditer(text)]
    ends = [start for start, _ in starts] + [len(text)]
    _account_for(text[: ends[0]], 1, records)
    select = _selection_parser()
    line = 1 + text.count("\n", 0, ends[0])
    for (_, start), end in zip(starts, ends[1:], strict=True):
        statement = text[start:end]
        try:
            used = _add_statement(statement, f"line {line}", select, records)
        except SelectionError as error:
            records.unreadable.append((f"line {line}", str(error)))
        else:
            if rest := statement[used:].rstrip():
                _account_for(rest, line + statement.count("\n", 0, used), records)
        line += statement.count("\n")


def _selection_parser() -> Callable[[str], Selection]:
    """Tables repeat their selections, so each is parsed once."""
    terms = 0

    @cache
    def select(text: str) -> Selection:
        nonlocal terms
        selection = parse_selection(text)
        if (terms := terms + len(selection)) > MAX_TOTAL_TERMS:
            raise InputError(f"the selections expand to more than the limit of {MAX_TOTAL_TERMS:,} terms")
        return selection

    return select


def _without_comments(text: str, records: Records) -> str:
    """The text with the same lines, less `!` and `remarks` comments and nested braces."""
    text = "\n" + text
    kept, position, closable = [], 0, True
    while mark := _COMMENT_MARK.search(text, position):
        end = mark.end()
        if mark[0] == "{" and closable:
            depth = 1
            while depth and (brace := _BRACE.search(text, end)):
                depth, end = depth + (1 if brace[0] == "{" else -1), brace.end()
            if depth:
                line = text.count("\n", 0, mark.start())
                records.unreadable.append((f"line {line}", "the comment that '{' opens is never closed"))
                end, closable = mark.end(), False
        kept += [text[position : mark.start()], "\n" * text.count("\n", mark.start(), end) or " "]
        position = end
    return "".join([*kept, text[position:]])[1:]


def _add_statement(text: str, where: str, select: Callable[[str], Selection], records: Records) -> int:
    """Add what follows one `assign`, and return the number of characters that it takes."""
    groups, numbers, end = _body(text, 0)
    if len(numbers) < 3 and _DONOR_OR_ACCEPTOR.match(text):
        records.unused["hydrogen-bond database terms"] += 1
    elif len(groups) == 2 and len(numbers) >= 3:
        alternatives, weight = [(select(groups[0]), select(groups[1]))], 1.0
        while True:
            if attribute := _ATTRIBUTE.match(text, end):
                weight = _float(attribute[2]) if attribute[1].lower() == "weig" else weight
                end = attribute.end()
            elif clause := _OR.match(text, end):
                groups, _, end = _body(text, clause.end())
                if len(groups) != 2:
                    raise SelectionError("'or' must be followed by two selections")
                alternatives.append((select(groups[0]), select(groups[1])))
            else:
                break
        if weight < 0:
            raise SelectionError("a negative weight makes this part of a potential, not a bound")
        if weight == 0:
            records.unused["restraints of weight 0"] += 1
        else:
            target, minus, plus = numbers[:3]
            lower, upper = round(max(target - minus, 0.0), 6), round(target + plus, 6)
            records.add_distance(Distance(where, tuple(alternatives), lower, upper))
    elif len(groups) == 4 and (len(numbers) == 3 or (len(numbers) == 4 and numbers[3] in (1, 2))):
        weight, centre, half_width = numbers[:3]
        if weight == 0:
            records.unused["restraints of weight 0"] += 1
        else:
            arc = centre - abs(half_width), centre + abs(half_width)
            records.add_dihedral(where, [tuple(map(select, groups))], [arc])
    elif len(groups) in (2, 4) and (len(numbers) < 2 or text[end:].partition("\n")[0].strip()):
        wanted = "d dminus dplus" if len(groups) == 2 else "weight angle range exponent"
        found = " ".join(text[end:].split())[:30]
        raise SelectionError(f"expected the numbers '{wanted}'" + (f" but found {found!r}" if found else ""))
    else:
        records.unused[_OTHER_KINDS.get(len(groups), "other assign statements")] += 1
    return end


def _body(text: str, start: int) -> tuple[list[str], list[float], int]:
    """The selections and numbers from `start` on, and where they end."""
    body = _BODY.match(text, start)
    assert body is not None  # both parts may be empty
    if not body[2] and text[body.end() :].lstrip().startswith(("(", ")")):
        raise SelectionError(f"parentheses are unbalanced, or nested deeper than the limit of {MAX_NESTING}")
    return _GROUP.findall(body[1]), [_float(word) for word in body[2].split()], body.end()


def _float(word: str) -> float:
    try:
        return float(word.lower().replace("d", "e"))
    except ValueError:
        raise SelectionError(f"{word[:30]!r} is not a number") from None


def _account_for(text: str, first_line: int, records: Records) -> None:
    """Commands are passed over; a selection outside a statement is a restraint that would be lost."""
    for line, content in enumerate(text.split("\n"), start=first_line):
        if _STRAY_SELECTION.search(content):
            records.unreadable.append((f"line {line}", "a selection outside an 'assign' statement"))
        elif content.lstrip().startswith("@"):
            records.unused["included files (give each with -r)"] += 1
        elif not _COMMAND.match(content):
            records.unused["unrecognised lines"] += 1
