"""Counting the tabulated distance types."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numba import njit

from kb.statistics.histograms import (
    ANY,
    BINS,
    MAX_SEPARATION,
    MOMENT_SHAPE,
    SHAPE,
    Key,
    Row,
    in_thousandths,
    window_keys,
    window_starts,
    window_states,
)
from kb.structure.chain import Chain
from kb.structure.chemistry import MAIN_ATOMS

_ATOMS = len(MAIN_ATOMS)


def count_distances(chains: Chain, signs: np.ndarray) -> Iterator[tuple[Key, Row]]:
    """The rows that joined chains add (sign 1, by residue) or take away (sign -1), wildcard rows included."""
    xyz = in_thousandths(chains.xyz[:, :_ATOMS])
    for separation in range(1, MAX_SEPARATION + 1):
        starts = window_starts(chains.types, chains.linked, separation)
        numbers = window_keys(chains.types, starts, separation).astype(np.uint16)
        order = np.argsort(numbers, kind="stable")
        starts, numbers = starts[order], numbers[order]
        states = window_states(chains.secondary, starts, separation).astype(np.int64)
        edges = [*np.flatnonzero(np.diff(numbers, prepend=0)).tolist(), len(starts)]
        wildcards: dict[Key, tuple[np.ndarray, np.ndarray]] = defaultdict(_empty_tables)
        for begin, end in pairwise(edges):
            key = Key.from_number(int(numbers[begin]))
            counts, moments = _empty_tables()
            _count_windows(xyz, signs, starts[begin:end], states[begin:end], separation, counts, moments)
            row = Row.from_dense(counts, moments)
            for wider in {key._replace(via=ANY), key.pooled(), *key.single_residues()} - {key}:
                _add_row(row.cells, row.counts, row.moments, *wildcards[wider])
            yield key, row
        for key, tables in wildcards.items():
            yield key, Row.from_dense(*tables)


def _empty_tables() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(SHAPE, np.int32), np.zeros(MOMENT_SHAPE, np.int64)


@njit(cache=True, nogil=True)
def _count_windows(
    xyz: np.ndarray,
    signs: np.ndarray,
    starts: np.ndarray,
    states: np.ndarray,
    separation: int,
    counts: np.ndarray,
    moments: np.ndarray,
) -> None:
    for window in range(len(starts)):
        start, state = starts[window], states[window]
        sign, end = signs[start], start + separation
        for first in range(_ATOMS):
            x, y, z = xyz[start, first, 0], xyz[start, first, 1], xyz[start, first, 2]
            for last in range(_ATOMS):
                squared = (x - xyz[end, last, 0]) ** 2 + (y - xyz[end, last, 1]) ** 2
                distance = np.sqrt(squared + (z - xyz[end, last, 2]) ** 2)
                if distance < 100 * BINS:  # false for a missing atom too
                    pair, rounded = _ATOMS * first + last, int(distance + 0.5)
                    counts[state, pair, int(distance) // 100] += sign
                    moments[state, pair, 0] += sign * rounded
                    moments[state, pair, 1] += sign * rounded * rounded


@njit(cache=True, nogil=True)
def _add_row(
    cells: np.ndarray,
    counts: np.ndarray,
    moments: np.ndarray,
    all_counts: np.ndarray,
    all_moments: np.ndarray,
) -> None:
    flat_counts, flat_moments = all_counts.ravel(), all_moments.ravel()
    for index in range(len(cells)):
        flat_counts[cells[index]] += counts[index]
    for index in range(len(moments)):
        flat_moments[index] += moments[index]
