"""CNS and Xplor atom selections, reduced to lists of labels."""

import re
from typing import NamedTuple

from kb.formats.restraints.records import MAX_RESIDUE_NUMBER, Label, Residue, Selection

MAX_TERMS = 10_000
"""The most residue and atom combinations that one selection may expand to."""

# Fixed-width writers run a keyword and its value together.
_TOKEN = re.compile(r'"[^"]*"|[():]|NAME(?=[HCNOS])|RESID(?=-?\d)|[^\s():"]+')
_RESIDUE_ID = re.compile(r"([-+]?\d{1,5})([A-Z]?)")
_FIELDS = {"SEGI": "chain", "CHAI": "chain", "RESI": "number", "RESN": "residue_name", "NAME": "name"}


class SelectionError(ValueError):
    """The selection is malformed, or uses a feature that needs the program itself."""


class _Term(NamedTuple):
    """Conditions that all hold; None where there is none."""

    chain: str | None = None
    number: tuple[int, str] | None = None
    residue_name: str | None = None
    name: str | None = None
    without: tuple[str, ...] = ()


def parse_selection(text: str) -> Selection:
    """The labels that a parenthesised selection such as `(resid 5 and (name HA or name HB#))` names."""
    terms = _factor(_TOKEN.findall(text.upper())[::-1])
    return tuple(map(_label, terms))


def _label(term: _Term) -> Label:
    number, insertion = term.number or (None, "")
    residue = Residue(term.chain or "", number, insertion, term.residue_name or "")
    return Label(residue, term.name or "*", 0, term.without)


def _next(tokens: list[str]) -> str:
    if not tokens:
        raise SelectionError("the selection ends too early")
    return tokens.pop()


def _value(tokens: list[str]) -> str:
    if (token := _next(tokens)) in "():":
        raise SelectionError(f"a value is missing before {token!r}")
    return token.strip('" ')


def _union(tokens: list[str]) -> list[_Term]:
    terms = _intersection(tokens)
    while tokens and tokens[-1] == "OR":
        tokens.pop()
        terms += _intersection(tokens)
        _check_size(len(terms))
    return terms


def _intersection(tokens: list[str]) -> list[_Term]:
    terms = _factor(tokens)
    while tokens and tokens[-1] == "AND":
        tokens.pop()
        others = _factor(tokens)
        _check_size(len(terms) * len(others))
        terms = [both for term in terms for other in others if (both := _both(term, other))]
    return terms


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise SelectionError(f"the selection expands to more than the limit of {MAX_TERMS:,} terms")


def _both(first: _Term, second: _Term) -> _Term | None:
    values = []
    for one, other in zip(first[:4], second[:4], strict=True):
        if one is not None and other is not None and one != other:
            return None
        values.append(other if one is None else one)
    return _Term._make([*values, first.without + second.without])


def _factor(tokens: list[str]) -> list[_Term]:
    word = _next(tokens)
    if word == "(":
        terms = _union(tokens)
        if (closing := _next(tokens)) != ")":
            raise SelectionError(f"expected 'and', 'or' or ')' but found {closing.lower()!r}")
        return terms
    if word == "NOT" and tokens[-1:] != ["NOT"]:
        terms = _factor(tokens)
        if any(term != _Term(name=term.name) or not term.name for term in terms):
            raise SelectionError("'not' is supported only before atom names")
        return [_Term(without=tuple(term.name for term in terms if term.name))]
    if word == "ATOM":
        chain, number, name = _value(tokens), _value(tokens), _value(tokens)
        return [_Term(_chain(chain), _residue_id(number), None, name)]
    if word == "ALL":
        return [_Term()]
    if word.startswith("HYDR"):
        return [_Term(without=("C*", "N*", "O*", "S*"))]
    match _FIELDS.get(word[:4]) if word.isalpha() else None:
        case "chain":
            return [_Term(chain=_chain(_value(tokens)))]
        case "number":
            return [_Term(number=number) for number in _residue_range(tokens)]
        case "residue_name":
            return [_Term(residue_name=_value(tokens))]
        case "name":
            return [_Term(name=_value(tokens))]
    raise SelectionError(f"{word.lower()[:30]!r} is not supported in a selection; use segid, resid and name")


def _chain(text: str) -> str | None:
    return text if text.strip("*") else None


def _residue_id(text: str) -> tuple[int, str]:
    if not (found := _RESIDUE_ID.fullmatch(text)):
        raise SelectionError(f"{text[:30]!r} is not a residue number up to {MAX_RESIDUE_NUMBER:,}")
    return int(found[1]), found[2]


def _residue_range(tokens: list[str]) -> list[tuple[int, str]]:
    first = _residue_id(_value(tokens))
    if tokens[-1:] != [":"]:
        return [first]
    tokens.pop()
    last = _residue_id(_value(tokens))
    _check_size(last[0] - first[0])
    return [(number, "") for number in range(first[0], last[0] + 1)]
