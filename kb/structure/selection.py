"""Residues as a user names them: `52`, `52A`, `B:52`, and ranges such as `B:167-171`."""

import re

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure

_RESIDUE = r"(?:(\w+):)?(-?\d{1,9})([A-Za-z]?)"
_RANGE = re.compile(rf"{_RESIDUE}(?:-{_RESIDUE})?")


def select_residues(structure: Structure, text: str) -> np.ndarray:
    """The mask of a comma-separated list of chains, residues and ranges.

    A residue or range without a chain applies to all chains. A chain named by a digit is written `1:`.
    """
    mask = np.zeros(len(structure.number), bool)
    for part in text.split(","):
        chain = structure.chain == part.strip().removesuffix(":")
        if chain.any() and part.strip() and not part.strip().isdigit():
            mask |= chain
            continue
        ranges = _ends(structure, part)
        if any(last < first or structure.chain[first] != structure.chain[last] for first, last in ranges):
            raise InputError(f"the range {part.strip()} does not run forwards within one chain")
        for first, last in ranges:
            mask[first : last + 1] = True
    return mask


def select_pairs(structure: Structure, text: str) -> list[tuple[int, int]]:
    """The residue indices of a comma-separated list of pairs, such as `3-40,A:11-B:11`."""
    pairs = [pair for part in text.split(",") for pair in _ends(structure, part)]
    if any(first == second for first, second in pairs):
        raise InputError(f"{text!r} is not a list of pairs of residues, such as 3-40,A:11-B:11")
    return pairs


def _ends(structure: Structure, text: str) -> list[tuple[int, int]]:
    """The two residues that `text` names, in each chain that it applies to."""
    if not (found := _RANGE.fullmatch("".join(text.split()))):
        chains = ", ".join(dict.fromkeys(structure.chain[structure.is_amino_acid].tolist()))
        raise InputError(
            f"{text!r} is not a residue or a range, such as 52, B:52 or 167-171, nor a chain ({chains})"
        )
    first, last = found.groups()[:3], found.groups()[3:] if found[5] else found.groups()[:3]
    amino_acid, ends = structure.is_amino_acid, []
    for chain in [first[0]] if first[0] else dict.fromkeys(structure.chain.tolist()):
        matches = [
            np.flatnonzero(
                amino_acid
                & (structure.chain == (own_chain or chain))
                & (structure.number == int(number))
                & (structure.insertion == insertion.upper())
            )
            for own_chain, number, insertion in (first, last)
        ]
        if all(map(len, matches)):
            ends.append((int(matches[0][0]), int(matches[1][0])))
    if not ends:
        residues = np.flatnonzero(amino_acid)
        span = " to ".join(map(structure.residue_label, [*residues[:1], *residues[-1:]]))
        raise InputError(f"the structure lacks a residue of {text.strip()}; it runs from {span}")
    return ends
