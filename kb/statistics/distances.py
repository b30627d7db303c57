"""Smoothed distributions of the tabulated distance types, singly or for a whole protein."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from kb.errors import InputError
from kb.statistics.distance_type import DistanceType
from kb.statistics.distribution import Observations
from kb.statistics.histograms import BINS, MAX_SEPARATION, PAIRS, Key, Row, add_rows
from kb.statistics.protein_distances import ProteinDistances, protein_windows
from kb.statistics.smoothing import RESIDUE_WIDTH, adjusted, broad_prior, normalised, sharpened, surplus
from kb.statistics.status import Status
from kb.structure.atoms import Structure

ReadRows = Callable[[Collection[Key]], tuple[Status, dict[Key, Row]]]
"""Gives a set's status and those of the rows that it has, all as of one moment."""


@dataclass
class _Priors:
    """The wildcard rows of one state of a set, and the factors of the prior that follow from them."""

    checksum: str = ""
    rows: dict[Key, Row] = field(default_factory=dict)
    factors: dict[tuple[Key, int | None], np.ndarray] = field(default_factory=dict)

    def factor(self, key: Key, state: int | None) -> np.ndarray:
        """The pooled distribution, or how one residue bends it."""
        if (key, state) not in self.factors:
            row = self.rows[key]
            if key != key.pooled():
                value = surplus(row.histograms(state), self.factor(key.pooled(), state), RESIDUE_WIDTH)
            elif row.is_empty:
                raise InputError(f"the set holds no distances at separation {key.separation}")
            else:
                value = sharpened(broad_prior(row.histograms(None)), row.histograms(state))
            self.factors[key, state] = value
        return self.factors[key, state]

    def smoothed(self, key: Key, state: int | None, pairs: int | slice, counts: np.ndarray) -> np.ndarray:
        prior = self.factor(key.pooled(), state)[pairs]
        singles = key.single_residues()
        for single in singles:
            prior = prior * self.factor(single, state)[pairs]
        return adjusted(normalised(prior), counts) if len(singles) > 1 else normalised(prior)


class DistanceStatistics:
    """Reads the rows that a request needs in one go, and keeps the priors until the set changes."""

    def __init__(self, read_rows: ReadRows) -> None:
        self._read_rows = read_rows
        self._priors = _Priors()

    def observe(self, kind: DistanceType) -> Observations:
        key, pair = kind.key, kind.pair
        status, priors, rows = self._read([key])
        counts = rows[key].histograms(kind.state)[pair]
        total, squares = rows[key].sums(kind.state)[pair].tolist()
        return Observations(counts, (total, squares), priors.smoothed(key, kind.state, pair, counts), status)

    def for_protein(
        self,
        structure: Structure,
        *,
        separations: Sequence[int] = (1, 2),
        secondary: np.ndarray | None = None,
        cis: np.ndarray | None = None,
        residues: np.ndarray | None = None,
    ) -> ProteinDistances:
        """Every distance between the N, CA, C, O and CB atoms of residues that are `separations` apart.

        The three arrays have a value per residue. `secondary` holds DSSP letters as ASCII codes, or 0 for
        unknown. `cis` marks residues whose bond to the next is cis, besides those that the coordinates show;
        no distance spans one. `residues` marks the only residues to use.
        """
        if not separations or not set(separations) <= set(range(1, MAX_SEPARATION + 1)):
            raise InputError(f"separations must be from 1 to {MAX_SEPARATION}")
        windows = protein_windows(structure, separations, secondary, cis, residues)
        status, priors, rows = self._read({key for key, _ in windows.kinds})
        probability = np.empty((len(windows.kinds), PAIRS, BINS), np.float32)
        observed = np.empty((len(windows.kinds), PAIRS), np.int64)
        for index, (key, state) in enumerate(windows.kinds):
            counts = rows[key].histograms(state)
            probability[index] = priors.smoothed(key, state, slice(None), counts)
            observed[index] = counts.sum(axis=1)
        return ProteinDistances(
            windows.pairs,
            windows.separation,
            windows.table_row,
            probability.reshape(-1, BINS),
            observed.ravel(),
            status,
        )

    def _read(self, keys: Collection[Key]) -> tuple[Status, _Priors, dict[Key, Row]]:
        wildcards = {wider for key in keys for wider in (key.pooled(), *key.single_residues())}
        parts = {key: key.stored_parts() for key in keys}
        wanted = {part for own in parts.values() for part in own}
        priors = self._priors
        missing = wildcards - priors.rows.keys()
        status, rows = self._read_rows(wanted | missing)
        if status.checksum != priors.checksum:
            if missing != wildcards:
                missing = wildcards
                status, rows = self._read_rows(wanted | missing)
            priors = self._priors = _Priors(status.checksum)
        for key in missing:
            priors.rows[key] = rows[key] if key in rows else add_rows([])
        return (
            status,
            priors,
            {key: add_rows(rows[p] for p in own if p in rows) for key, own in parts.items()},
        )
