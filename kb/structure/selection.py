"""Residue ranges as users type them."""

import re

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure

_RANGE = re.compile(r"(?:(\w+):)?(-?\d+)([A-Za-z]?)(?:(?:-|\.\.)(-?\d+)([A-Za-z]?))?")


def select_residues(structure: Structure, text: str) -> np.ndarray:
    """The mask for a list such as `A:10-25,40,B`, in the structure's own numbering.

    A range without a chain applies to every chain. A chain with a digit for a name is written `1:`.
    """
    chosen = np.zeros(len(structure.number), bool)
    for part in re.findall(r"[^,;\s]+", re.sub(r"\s*([:-])\s+", r"\1", text)) or [text]:
        if bounds := _RANGE.fullmatch(part):
            chain, first, first_code, last, last_code = bounds.groups()
            if last is None:
                last, last_code = first, first_code
            mask = _from(structure, int(first), first_code) & _up_to(structure, int(last), last_code)
        else:
            chain, mask = part.removesuffix(":"), np.ones(len(chosen), bool)
        if chain is not None:
            mask &= structure.chain == chain
        if not mask.any():
            raise InputError(
                f"{part!r} selects no residue; write ranges such as A:10-25,40 within {_extent(structure)}"
            )
        chosen |= mask
    return chosen


def _from(structure: Structure, number: int, code: str) -> np.ndarray:
    return (structure.number > number) | (
        (structure.number == number) & (structure.insertion >= code.upper())
    )


def _up_to(structure: Structure, number: int, code: str) -> np.ndarray:
    within = (structure.insertion <= code.upper()) | (not code)
    return (structure.number < number) | ((structure.number == number) & within)


def _extent(structure: Structure) -> str:
    protein = structure.is_amino_acid
    names = list(dict.fromkeys(structure.chain[protein].tolist()))[:10]
    numbers = {name: structure.number[protein & (structure.chain == name)] for name in names}
    return ", ".join(f"{name}:{own.min()}-{own.max()}".lstrip(":") for name, own in numbers.items())
