"""Restraints as a file states them, before their labels are matched to a structure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_RESIDUE_NUMBER = 99_999

Key = tuple[str, int, str]
"""A residue's chain name, number and insertion code in the file."""


class Residue(NamedTuple):
    """A residue in the file's own numbering; parts that the file leaves open are empty or None."""

    chain: str
    number: int | None
    insertion: str = ""
    name: str = ""

    @property
    def key(self) -> Key:
        return self.chain, MAX_RESIDUE_NUMBER + 1 if self.number is None else self.number, self.insertion

    def __str__(self) -> str:
        number = "" if self.number is None else f"{self.number}{self.insertion}"
        return (f"{self.chain}:" if self.chain else "") + f"{self.name} {number}".strip()


class Label(NamedTuple):
    """An atom, or with a wildcard or pseudoatom name several atoms of one residue."""

    residue: Residue
    name: str
    """In upper case with CNS wildcards; only NEF's non-stereospecific `x` and `y` are lower case."""
    step: int = 0
    """-1 or 1 for an atom of the residue before or after."""
    without: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.residue} {self.name}".strip()


Selection = tuple[Label, ...]


class Distance(NamedTuple):
    """Bounds on the r^-6 sum over all the alternative pairs of selections."""

    where: str
    alternatives: tuple[tuple[Selection, Selection], ...]
    lower: float
    upper: float


class Dihedral(NamedTuple):
    """The arc from `lower` up to `upper`, in degrees."""

    where: str
    atoms: tuple[Selection, ...]
    lower: float
    upper: float


@dataclass
class Records:
    """What a reader has found in one file."""

    format: str
    distances: list[Distance] = field(default_factory=list)
    dihedrals: list[Dihedral] = field(default_factory=list)
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    """The place of each statement that could not be understood, and the reason."""
    unused: Counter[str] = field(default_factory=Counter)
    """Counts of the kinds of data that are not used, such as RDCs."""
    sequence: list[Residue] = field(default_factory=list)
    disulfides: list[tuple[Residue, Residue]] = field(default_factory=list)
    cis_peptides: list[Residue] = field(default_factory=list)
    """Residues whose bond to the preceding one is cis."""
    centroids: bool = False
    """Do bounds on pseudoatoms apply to their centres, and not to the sum over their protons?"""

    def add_distance(self, restraint: Distance) -> None:
        if restraint.upper <= 0 or not restraint.lower <= restraint.upper or restraint.lower > 1e4:
            reason = f"no distance lies between {restraint.lower:g} and {restraint.upper:g}"
            self.unreadable.append((restraint.where, reason))
        else:
            self.distances.append(restraint)

    def add_dihedral(
        self, where: str, atoms: Sequence[tuple[Selection, ...]], arcs: list[tuple[float, float]]
    ) -> None:
        """Alternative arcs of one torsion are joined into the shortest that holds them all."""
        if len(set(atoms)) > 1:
            self.unused["restraints on one of several dihedrals"] += 1
            return
        if not all(abs(angle) < 1e4 for arc in arcs for angle in arc):
            self.unreadable.append((where, "the limits are not angles in degrees"))
            return
        widths = [(low, high - low if high >= low else (high - low) % 360) for low, high in arcs]
        width, start = min(
            (max((low - start) % 360 + width for low, width in widths), start) for start, _ in widths
        )
        self.dihedrals.append(Dihedral(where, atoms[0], start, start + width))
