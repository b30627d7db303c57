"""Distance types that are not tabulated, measured in the stored chains."""

from collections.abc import Iterable

import numpy as np

from kb.errors import InputError
from kb.statistics.distance_type import DistanceType, slots_of
from kb.statistics.distribution import Observations
from kb.statistics.histograms import ANY, BINS, in_thousandths, window_starts, window_states
from kb.statistics.smoothing import adjusted, broad_prior, sharpened
from kb.statistics.status import Status
from kb.structure.chain import Chain

_MARGIN = 20


def observe(kind: DistanceType, chains: Iterable[Chain], statistics: Status) -> Observations:
    """The same two atoms with any residues between, in any secondary structure, serve as the prior."""
    measured = [_measure(kind, chain) for chain in chains]
    if not sum(len(distances) for distances, _, _ in measured):
        raise InputError(f"the set holds no distance like {kind}; load more structures with `kb ingest`")
    distances, in_state, own = (np.concatenate(column) for column in zip(*measured, strict=True))
    bins = distances.astype(int) // 100
    size = BINS if bins.max() < BINS else bins.max() + _MARGIN
    every, state_counts, counts = (
        np.bincount(bins[chosen], minlength=size).astype(float) for chosen in (..., in_state, in_state & own)
    )
    smoothed = sharpened(broad_prior(every), state_counts)
    if set(kind.via) - {ANY}:
        smoothed = adjusted(smoothed, counts)
    rounded = (distances[in_state & own & (bins < BINS)] + 0.5).astype(np.int64)
    return Observations(counts, (int(rounded.sum()), int((rounded**2).sum())), smoothed, statistics)


def _measure(kind: DistanceType, chain: Chain) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distances in 0.001 angstrom; which are in the type's secondary structure; which have its residues."""
    starts = window_starts(chain.types, chain.linked, kind.separation)
    ends = (0, kind.first, slots_of(kind.first_atom)), (kind.separation, kind.last, slots_of(kind.last_atom))
    for offset, residue, slots in ends:
        types = chain.types[starts + offset]
        starts = starts[(slots[types] >= 0) & ((types == residue) | (residue == ANY))]
    first, last = (
        chain.xyz[starts + offset, slots[chain.types[starts + offset]]] for offset, _, slots in ends
    )
    distances = np.linalg.norm(in_thousandths(first) - in_thousandths(last), axis=1)
    # An atom far beyond the chain's reach is an error in its file; this drops missing atoms too.
    real = distances < 4000 * kind.separation + 20_000
    starts, distances = starts[real], distances[real]
    own = np.ones(len(starts), bool)
    for offset, residue in enumerate(kind.via, start=1):
        own &= (chain.types[starts + offset] == residue) | (residue == ANY)
    in_state = (window_states(chain.secondary, starts, kind.separation) == kind.state) | (kind.state is None)
    return distances, in_state, own
