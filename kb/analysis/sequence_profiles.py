"""Profiles, secondary structure and a distance matrix from a sequence or an alignment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from kb.analysis.modes import check_dense
from kb.analysis.sequence_network import LENGTHS_SEEN, Batch, Pass, Weights, residue_codes
from kb.analysis.shape import rising, row_blocks, standardised
from kb.statistics.alignments import GAP, column_frequencies, sequence_weights

STATES = "HEC"
SEPARATION_BINS = np.unique(np.geomspace(1, 300, 40).round())
"""Lower edges. Each bin has its own regression for the distance."""

_HOMOLOGUES = 48
_ROWS_WEIGHED = 2000
_LEAST_COVERAGE = 0.6
# Variable and gappy columns are exposed. Standard deviations of B and r^2 per nat, and per share of gaps:
_PER_ENTROPY, _PER_GAP = 0.3, 1.0
_RESIDUES_PER_PASS = 4000


@dataclass(frozen=True)
class Accuracy:
    """Measured on chains of superfamilies that were not trained on. Means over chains, except `states`."""

    chains: int
    b_factor: float
    r2: float
    pc1: float
    """Pearson's r; its absolute value for `pc1`."""
    states: float
    """The share of residues with the right one of three states."""
    distance_error: float
    baseline_error: float
    """RMS error of CA distances in angstrom: of the prediction, and from length and separation alone."""
    relative_error: float
    """`distance_error` over the cube root of the chain's length."""


@dataclass(frozen=True, eq=False)
class Profiles:
    """Per residue; the three profiles are standardised."""

    probabilities: np.ndarray
    """Shape (residues, 3): helix, strand, coil."""
    b_factor: np.ndarray
    r2: np.ndarray
    pc1: np.ndarray

    def __len__(self) -> int:
        return len(self.r2)


@dataclass(frozen=True, eq=False)
class ProfileModel:
    """Networks, with the regressions that turn their standardised profiles into angstrom."""

    networks: Sequence[Weights]
    size_law: np.ndarray
    """Slope and intercept of the logarithm of the mean r^2 against that of the length."""
    slopes: np.ndarray
    """r^2 over its mean, and the first component over the radius of gyration, per standard deviation."""
    pair_weights: np.ndarray
    baseline_weights: np.ndarray
    """Shape (separation bins, features)."""

    def in_angstrom(self, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
        """The expected r^2 and first component."""
        mean = np.exp(np.polyval(self.size_law, np.log(len(profiles))))
        r2 = mean * np.maximum(1 + self.slopes[0] * profiles.r2, 0.05)
        return r2, np.sqrt(mean) * self.slopes[1] * profiles.pc1

    def distances(self, profiles: Profiles, *, baseline: bool = False) -> np.ndarray:
        """The expected CA distances; with `baseline`, those expected from length and separation alone."""
        check_dense(len(profiles))
        weights = self.baseline_weights if baseline else self.pair_weights
        matrix = np.zeros((len(profiles),) * 2)
        for first, second in residue_pairs(len(profiles)):
            features = pair_features(profiles, first, second)[:, : weights.shape[1]]
            expected = np.einsum("pf,pf->p", features, weights[separation_bin(second - first)])
            matrix[first, second] = matrix[second, first] = expected.clip(3.8, 3.8 * (second - first))
        return matrix

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        for name in self.networks[0]:
            arrays[f"network_{name}"] = np.array([network[name] for network in self.networks], np.float16)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ProfileModel":
        stacks = {
            name.removeprefix("network_"): arrays[name].astype(np.float32)
            for name in arrays
            if name.startswith("network_")
        }
        networks = [{name: stack[n] for name, stack in stacks.items()} for n in range(len(stacks["input"]))]
        return cls(networks, *(arrays[field.name] for field in fields(cls)[1:]))


def predict_profiles(networks: Sequence[Weights], residues: np.ndarray) -> Profiles:
    """From residue types of shape (rows, residues): the query, then any homologues aligned to it.

    The networks know single sequences only. They are run on a spread of homologues, whose errors partly
    cancel, and the columns' variability is added to B and r^2.
    """
    rows = residues[(residues != GAP).mean(axis=1) >= _LEAST_COVERAGE * (residues[0] != GAP).mean()]
    if len(rows) == 1:
        return _averaged(networks, [residue_codes()[rows[0]]], np.ones(1), np.zeros(rows.shape[1]))
    rows = rows[:: -(-len(rows) // _ROWS_WEIGHED)]
    weights = sequence_weights(rows)
    frequencies = column_frequencies(rows, weights)
    present = frequencies[:, :GAP] + 1e-9
    present /= present.sum(axis=1, keepdims=True)
    exposure = _PER_GAP * frequencies[:, GAP] - _PER_ENTROPY * (present * np.log(present)).sum(axis=1)
    # Even steps through the summed weights choose each row as often as its weight deserves.
    steps = (np.arange(_HOMOLOGUES) + 0.5) / _HOMOLOGUES * weights.sum()
    chosen, times = np.unique(np.searchsorted(np.cumsum(weights), steps), return_counts=True)
    consensus = present @ residue_codes()[:GAP]
    codes = [np.where((row == GAP)[:, None], consensus, residue_codes()[row]) for row in rows[chosen]]
    return _averaged(networks, codes, times / times.sum(), exposure)


def _averaged(
    networks: Sequence[Weights], codes: list[np.ndarray], shares: np.ndarray, exposure: np.ndarray
) -> Profiles:
    step = max(1, _RESIDUES_PER_PASS // len(exposure))
    batches = [Batch.of(codes[start : start + step]) for start in range(0, len(codes), step)]
    passes = ((batch, Pass(network, batch).outputs) for network in networks for batch in batches)
    # Shape (residues, networks x sequences, outputs)
    runs = np.stack([outputs[span, :6] for batch, outputs in passes for span in batch.spans], 1, dtype=float)
    shares = np.tile(shares, len(networks)) / len(networks)
    odds = np.exp(shares @ (runs[..., :3] - runs[..., :3].max(axis=2, keepdims=True)))
    profiles = standardised(runs[..., 3:])
    b_factor, r2 = standardised(shares @ profiles[..., :2] + exposure[:, None]).T
    # Each run picks its own sign for the component, so their common direction replaces their mean.
    component = np.linalg.svd(profiles[..., 2] * np.sqrt(shares), full_matrices=False)[0][:, 0]
    return Profiles(odds / odds.sum(axis=1, keepdims=True), b_factor, r2, rising(standardised(component)))


def residue_pairs(length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """All pairs i < j, in blocks."""
    for rows in row_blocks(length, 16 * length):
        first, second = np.nonzero(np.arange(length)[rows, None] < np.arange(length))
        yield first + rows.start, second


def separation_bin(separation: np.ndarray) -> np.ndarray:
    return np.searchsorted(SEPARATION_BINS, separation, side="right") - 1


BASELINE_FEATURES = 5


def pair_features(profiles: Profiles, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shape (pairs, features). The first `BASELINE_FEATURES` know only length and separation."""
    length, separation = min(len(profiles), LENGTHS_SEEN[1]), second - first
    size, share = np.cbrt(length), np.minimum(separation / length, 1)
    radius = np.sqrt(np.maximum(1 + 0.3 * profiles.r2, 0.05))
    summed = np.cumsum(np.pad(profiles.probabilities[:, :2], ((1, 0), (0, 0))), axis=0)
    between = (summed[second + 1] - summed[first]) / (separation + 1)[:, None]
    blind = [np.ones(len(first)), np.full(len(first), size), size * share, size * share**2]
    spatial = [
        radius[first] + radius[second],
        radius[first] * radius[second],
        np.hypot(radius[first], radius[second]),
        np.abs(profiles.pc1[first] - profiles.pc1[second]),
        profiles.pc1[first] * profiles.pc1[second],
        profiles.b_factor[first] + profiles.b_factor[second],
    ]
    ends = profiles.probabilities[first, :2], profiles.probabilities[second, :2]
    return np.column_stack(
        [
            *blind,
            np.log(np.minimum(separation, length)),
            size * np.column_stack(spatial),
            *(between, between**2, ends[0] + ends[1], ends[0] * ends[1]),
        ]
    )
