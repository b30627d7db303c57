"""The layout of the tabulated distance counts: bins, keys and sparse rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kb.structure.chemistry import MAIN_ATOMS, OTHER

BIN_WIDTH = 0.1
BINS = 200
MAX_SEPARATION = 5
ANY = OTHER
"""In a key, any of the twenty residues."""
PAIRS = len(MAIN_ATOMS) ** 2
"""Atom pair number = 5 x slot in the first residue + slot in the last."""
SECONDARY = ("coil", "helix", "strand")
"""A window is helix or strand when all its residues are, and coil otherwise."""
SHAPE = (len(SECONDARY), PAIRS, BINS)
CELLS = len(SECONDARY) * PAIRS * BINS
MOMENT_SHAPE = (len(SECONDARY), PAIRS, 2)

_STATE_OF_LETTER = np.zeros(256, np.int8)
_STATE_OF_LETTER[list(b"HGI")] = 1
_STATE_OF_LETTER[ord("E")] = 2


class Key(NamedTuple):
    """Names a row. `via` is ANY unless the separation is 2."""

    separation: int
    first: int
    via: int
    last: int

    @property
    def number(self) -> int:
        return ((self.separation * 21 + self.first) * 21 + self.via) * 21 + self.last

    @classmethod
    def from_number(cls, number: int) -> "Key":
        return cls(number // 21**3, number // 21**2 % 21, number // 21 % 21, number % 21)

    def pooled(self) -> "Key":
        return Key(self.separation, ANY, ANY, ANY)

    def single_residues(self) -> list["Key"]:
        """One key for each residue that this one names, with the others left open."""
        separation, first, via, last = self
        keys = (first, ANY, ANY), (ANY, via, ANY), (ANY, ANY, last)
        return [Key(separation, *residues) for residues in keys if residues != (ANY, ANY, ANY)]

    def stored_parts(self) -> list["Key"]:
        """The stored rows that add up to this one."""
        if self.via != ANY and (self.first == ANY) != (self.last == ANY):
            open_end = "first" if self.first == ANY else "last"
            return [self._replace(**{open_end: residue}) for residue in range(ANY)]
        return [self]


@dataclass(frozen=True, eq=False)
class Row:
    """The counts of one key, for each secondary structure and atom pair."""

    cells: np.ndarray
    """Ascending flat indices into `SHAPE` of the counts that are not zero."""
    counts: np.ndarray
    moments: np.ndarray
    """Flat `MOMENT_SHAPE`: the sums of the distances and of their squares, in 0.001 angstrom."""

    @classmethod
    def from_dense(cls, counts: np.ndarray, moments: np.ndarray) -> "Row":
        cells = np.flatnonzero(counts != 0)
        return cls(cells.astype(np.int16), counts.ravel()[cells].astype(np.int32), moments.ravel())

    @property
    def is_empty(self) -> bool:
        return not len(self.cells) and not self.moments.any()

    def histograms(self, state: int | None) -> np.ndarray:
        """Shape (25, 200): the counts in one secondary structure, or in all."""
        states, cells = np.divmod(self.cells, PAIRS * BINS)
        counts = self.counts if state is None else self.counts * (states == state)
        return np.bincount(cells, counts, PAIRS * BINS).astype(float, copy=False).reshape(PAIRS, BINS)

    def sums(self, state: int | None) -> np.ndarray:
        """Shape (25, 2): the moments in one secondary structure, or in all."""
        moments = self.moments.reshape(MOMENT_SHAPE)
        return moments.sum(axis=0) if state is None else moments[state]


def add_rows(rows: Iterable[Row]) -> Row:
    rows = list(rows)
    if len(rows) == 1:
        return rows[0]
    counts, moments = np.zeros(CELLS, np.int32), np.zeros(np.prod(MOMENT_SHAPE), np.int64)
    for row in rows:
        counts[row.cells] += row.counts
        moments += row.moments
    return Row.from_dense(counts, moments)


def bin_centres(bins: int = BINS) -> np.ndarray:
    return (np.arange(bins) + 0.5) * BIN_WIDTH


def window_starts(types: np.ndarray, linked: np.ndarray, separation: int) -> np.ndarray:
    """The residues i from which standard residues run without a break to i + `separation`."""
    standard = types != OTHER
    faults = np.append(0, np.cumsum(~(linked[:-1] & standard[:-1] & standard[1:])))
    return np.flatnonzero(faults[separation:] == faults[:-separation])


def window_states(letters: np.ndarray, starts: np.ndarray, separation: int) -> np.ndarray:
    """Each window's index into `SECONDARY`, from the residues' DSSP letters as ASCII codes."""
    states = _STATE_OF_LETTER[letters]
    element = np.cumsum(np.diff(states, prepend=0) != 0)
    return np.where(element[starts] == element[starts + separation], states[starts], 0)


def window_keys(types: np.ndarray, starts: np.ndarray, separation: int) -> np.ndarray:
    """Each window's key number."""
    kinds = types.astype(np.int64)
    via = kinds[starts + 1] if separation == 2 else ANY
    return ((separation * 21 + kinds[starts]) * 21 + via) * 21 + kinds[starts + separation]


def in_thousandths(xyz: np.ndarray) -> np.ndarray:
    """Coordinates as whole numbers of 0.001 angstrom, so that a distance's bin does not hang on rounding."""
    scaled = np.multiply(xyz, 1000, dtype=np.float64)
    return np.rint(scaled, out=scaled)
