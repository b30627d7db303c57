"""Weights and frequencies for an alignment, given as residue types of shape (rows, columns).

Small jobs run in NumPy, as they end before Numba would have loaded; large ones in compiled kernels.
"""

from collections.abc import Iterator

import numpy as np

from kb.structure.chemistry import OTHER

GAP = OTHER
STATES = GAP + 1

Stripes = Iterator[tuple[int, np.ndarray]]
"""The upper half of a table over column pairs, a few columns at a time, so that it need not fit in memory.

Each item is `start` and an array indexed by [i - start, state at i, j - start, state at j].
"""

STRIPE_COLUMNS = 16
_COMPILE_ABOVE_WORD_PAIRS = 1e8
_COMPILE_ABOVE_ROW_PAIRS = 3e8


def paper_filter(residues: np.ndarray, *, identity: float = 0.95, gaps: float = 0.2) -> np.ndarray:
    """Mask without the rows that are over `identity` the same as the row before, or over `gaps` gapped.

    The query, in the first row, is always kept. Columns that it alone occupies do not count as gaps.
    """
    is_gap = residues[1:] == GAP
    empty = is_gap.all(axis=0).sum()
    gapped = is_gap.sum(axis=1) - empty > gaps * (residues.shape[1] - empty) + 1e-9
    repeated = (residues[1:] == residues[:-1]).sum(axis=1) > identity * residues.shape[1] + 1e-9
    return np.append(True, ~(gapped | repeated))


def sequence_weights(residues: np.ndarray, *, identity: float = 0.8) -> np.ndarray:
    """For each row, 1 over the number of rows that match it in at least `identity` of the columns."""
    rows, columns = residues.shape
    most = columns - int(np.ceil(identity * columns - 1e-9))
    planes = _bit_planes(residues)
    if rows**2 * len(planes) > _COMPILE_ABOVE_WORD_PAIRS:
        from kb.statistics.alignment_kernels import count_similar_rows

        return 1 / count_similar_rows(planes, most)
    similar = np.zeros(rows)
    step = max(1, 30_000 // rows)
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        differences = np.zeros((stop - start, rows - start), np.int32)
        for word in planes:
            unequal = word[0, start:stop, None] ^ word[0, start:]
            for plane in word[1:]:
                unequal |= plane[start:stop, None] ^ plane[start:]
            differences += np.bitwise_count(unequal)
        close = differences <= most
        similar[start:stop] += close.sum(axis=1)
        similar[stop:] += close[:, stop - start :].sum(axis=0)
    return 1 / similar


def _bit_planes(residues: np.ndarray) -> np.ndarray:
    """Shape (words, 5, rows): each of a state's five bits, for 64 columns to a word."""
    rows, columns = residues.shape
    packed = np.zeros((5, rows, -(-columns // 64) * 8), np.uint8)
    for bit in range(5):
        packed[bit, :, : -(-columns // 8)] = np.packbits(residues & (1 << bit), axis=1)
    return np.ascontiguousarray(packed.view(np.uint64).transpose(2, 0, 1))


def column_frequencies(residues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (columns, 21): the weighted share of each residue type, and last of gaps."""
    return np.array([np.bincount(column, weights, STATES) for column in residues.T]) / weights.sum()


def pair_frequencies(residues: np.ndarray, weights: np.ndarray) -> Stripes:
    """The weighted share of each pair of states, for each pair of columns."""
    rows, columns = residues.shape
    count = _sum_state_pairs
    if rows * columns**2 > _COMPILE_ABOVE_ROW_PAIRS:
        from kb.statistics.alignment_kernels import sum_state_pairs as count
    by_column, shares = np.ascontiguousarray(residues.T), weights / weights.sum()
    for start in range(0, columns, STRIPE_COLUMNS):
        yield start, count(by_column[start:], shares, min(STRIPE_COLUMNS, columns - start))


def _sum_state_pairs(by_column: np.ndarray, shares: np.ndarray, first_columns: int) -> np.ndarray:
    columns = len(by_column)
    stripe = np.empty((first_columns, STATES, columns, STATES), np.float32)
    cells, repeated = by_column + STATES**2 * np.arange(columns)[:, None], np.tile(shares, columns)
    for i, states in enumerate(by_column[:first_columns].astype(np.intp)):
        sums = np.bincount((cells + STATES * states).ravel(), repeated, columns * STATES**2)
        stripe[i] = sums.reshape(columns, STATES, STATES).transpose(1, 0, 2)
    return stripe
