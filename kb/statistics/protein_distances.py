"""The tabulated distances of one protein: which atom pairs they are, and their distributions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kb.statistics.bounds import density_bounds, mean_and_sd, sd_bounds
from kb.statistics.distribution import check_positive
from kb.statistics.histograms import PAIRS, Key, window_keys, window_starts, window_states
from kb.statistics.status import Status
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, MAIN_ATOMS, C, N, O
from kb.structure.geometry import dihedral
from kb.structure.restraints import DistanceRestraints

Interval = Literal["sd", "density"]
_ATOMS = len(MAIN_ATOMS)
_PEPTIDE_PLANE = [_ATOMS * first + last for first in (CA, C, O) for last in (N, CA)]
_ANY_STATE = 3
_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class ProteinDistances:
    """Plain arrays. Distance `n` has the distribution `probability[table_row[n]]`."""

    pairs: np.ndarray
    """Shape (distances, 2): atom indices."""
    separation: np.ndarray
    table_row: np.ndarray
    probability: np.ndarray
    """Shape (rows, 200), smoothed."""
    observed: np.ndarray
    """Per row, the number of observations."""
    statistics: Status

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def in_peptide_plane(self) -> np.ndarray:
        """Per distance: is it fixed by the covalent geometry of one peptide group?"""
        return (self.separation == 1) & np.isin(self.table_row % PAIRS, _PEPTIDE_PLANE)

    def take(self, distances: np.ndarray) -> "ProteinDistances":
        pairs, separation, rows = self.pairs[distances], self.separation[distances], self.table_row[distances]
        return replace(self, pairs=pairs, separation=separation, table_row=rows)

    def bounds(self, k: float = 2.0, interval: Interval = "sd") -> DistanceRestraints:
        """Mean -+ k SD, or the highest-density intervals of the same nominal probability."""
        check_positive(k=k)
        lower, upper = np.empty((2, len(self.probability)))
        for start in range(0, len(lower), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = self.probability[rows]
            limits = density_bounds(block, k) if interval == "density" else sd_bounds(*mean_and_sd(block), k)
            lower[rows], upper[rows] = limits
        return DistanceRestraints.between(self.pairs, lower[self.table_row], upper[self.table_row])


@dataclass(frozen=True, eq=False)
class Windows:
    """A protein's distances before their statistics are read; each of `kinds` owns 25 table rows."""

    kinds: list[tuple[Key, int | None]]
    pairs: np.ndarray
    separation: np.ndarray
    table_row: np.ndarray


def cis_peptides(structure: Structure) -> np.ndarray:
    """Per residue: is its bond to the next one cis?"""
    n, ca, c = (structure.positions(slot) for slot in (N, CA, C))
    omega = dihedral(ca[:-1], c[:-1], n[1:], ca[1:])
    return np.append(np.abs(omega) < np.pi / 2, False) & structure.linked


def protein_windows(
    structure: Structure,
    separations: Sequence[int],
    secondary: np.ndarray | None,
    cis: np.ndarray | None,
    residues: np.ndarray | None,
) -> Windows:
    linked = structure.linked & ~cis_peptides(structure)
    if cis is not None:
        linked &= ~cis
    if residues is not None:
        linked &= residues & np.roll(residues, -1)
    letters = np.zeros(len(linked), np.uint8) if secondary is None else secondary
    unknown = np.append(0, np.cumsum(letters == 0))
    groups = []
    for separation in sorted(set(separations)):
        starts = window_starts(structure.types, linked, separation)
        known = unknown[starts] == unknown[starts + separation + 1]
        states = np.where(known, window_states(letters, starts, separation), _ANY_STATE)
        groups.append(
            [starts, starts + separation, 4 * window_keys(structure.types, starts, separation) + states]
        )
    windows = np.concatenate(groups, axis=1)
    first, last, codes = windows[:, np.argsort(windows[0], kind="stable")]
    distinct, kind = np.unique(codes, return_inverse=True)
    atoms = structure.slots[:, :_ATOMS]
    pairs = np.stack([np.repeat(atoms[first], _ATOMS, axis=1), np.tile(atoms[last], _ATOMS)], axis=-1)
    window, pair = np.nonzero((pairs >= 0).all(axis=-1))
    return Windows(
        [
            (Key.from_number(code // 4), None if code % 4 == _ANY_STATE else code % 4)
            for code in distinct.tolist()
        ],
        pairs[window, pair],
        (last - first)[window],
        PAIRS * kind[window] + pair,
    )
