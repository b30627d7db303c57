"""A distance type: two atoms, their residues, and the residues between."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.errors import InputError
from kb.statistics.histograms import ANY, MAX_SEPARATION, SECONDARY, Key
from kb.structure.chemistry import AMINO_ACIDS, HEAVY_ATOMS, MAIN_ATOMS, parse_residue

MAX_ON_DEMAND_SEPARATION = 30
_NAMES = (*AMINO_ACIDS, "X")
_ALL_ATOMS = tuple(dict.fromkeys(name for names in HEAVY_ATOMS for name in names))


@dataclass(frozen=True)
class DistanceType:
    """Residues are types, with ANY for `X`."""

    first: int
    first_atom: str
    via: tuple[int, ...]
    last: int
    last_atom: str
    state: int | None = None
    """Index into `SECONDARY`, or None for all."""

    @classmethod
    def parse(
        cls,
        first: str,
        second: str,
        via: str | Sequence[str] | None = None,
        separation: int | None = None,
        secondary: str | None = None,
    ) -> "DistanceType":
        """From `ALA:CA`, `TRP:CB` and, say, `GLY,X`."""
        names = re.findall(r"[^,\s]+", via) if isinstance(via, str) else list(via or ())
        separation = len(names) + 1 if separation is None else separation
        if not 1 <= separation <= MAX_ON_DEMAND_SEPARATION:
            raise InputError(f"the separation must be from 1 to {MAX_ON_DEMAND_SEPARATION}, not {separation}")
        if names and separation != len(names) + 1:
            raise InputError(
                f"separation {separation} has {separation - 1} residues between, not {len(names)}"
            )
        if secondary is not None and secondary.lower() not in SECONDARY:
            raise InputError(f"unknown secondary structure {secondary!r}: use helix, strand or coil")
        between = tuple(map(parse_residue, names)) or (ANY,) * (separation - 1)
        state = None if secondary is None else SECONDARY.index(secondary.lower())
        return cls(*_parse_atom(first), between, *_parse_atom(second), state)

    @property
    def separation(self) -> int:
        return len(self.via) + 1

    @property
    def is_tabulated(self) -> bool:
        main_atoms = self.first_atom in MAIN_ATOMS and self.last_atom in MAIN_ATOMS
        residues = self.separation <= 2 or (self.separation <= MAX_SEPARATION and set(self.via) == {ANY})
        return main_atoms and residues

    @property
    def key(self) -> Key:
        return Key(self.separation, self.first, self.via[0] if self.separation == 2 else ANY, self.last)

    @property
    def pair(self) -> int:
        return len(MAIN_ATOMS) * MAIN_ATOMS.index(self.first_atom) + MAIN_ATOMS.index(self.last_atom)

    def __str__(self) -> str:
        ends = f"{_NAMES[self.first]}:{self.first_atom} {_NAMES[self.last]}:{self.last_atom}"
        via = f" via {','.join(_NAMES[residue] for residue in self.via)}" if self.via else ""
        return ends + via + ("" if self.state is None else f" in {SECONDARY[self.state]}")


def slots_of(atom: str) -> np.ndarray:
    """By residue type, the slot of the atom with this name, or -1."""
    return np.array([names.index(atom) if atom in names else -1 for names in HEAVY_ATOMS])


def _parse_atom(text: str) -> tuple[int, str]:
    name, colon, atom = text.partition(":")
    if not colon:
        raise InputError(f"{text!r} is not of the form RESIDUE:ATOM, such as ALA:CA")
    residue, atom = parse_residue(name), atom.strip().upper()
    known = _ALL_ATOMS if residue == ANY else HEAVY_ATOMS[residue]
    if atom not in known:
        raise InputError(f"{_NAMES[residue]} has no heavy atom {atom!r}; it has {', '.join(known)}")
    return residue, atom
