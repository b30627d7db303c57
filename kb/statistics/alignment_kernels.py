"""Compiled loops for deep or long alignments."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from kb.statistics.alignments import STATES

_TILE = 512


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@njit(cache=True, nogil=True)
def count_similar_rows(planes: np.ndarray, most: int) -> np.ndarray:
    """For each row, the rows (itself included) that differ from it in at most `most` columns."""
    rows = planes.shape[2]
    similar = np.ones(rows, np.int64)
    differences = np.empty(_TILE, np.int64)
    for start in range(0, rows, _TILE):  # a tile stays in the cache while all earlier rows pass by
        stop = min(start + _TILE, rows)
        tile, of_tile = planes[:, :, start:stop].copy(), similar[start:stop]
        for row in range(stop):
            differences[:] = 0
            for word in range(len(planes)):
                a, b, c = planes[word, 0, row], planes[word, 1, row], planes[word, 2, row]
                d, e = planes[word, 3, row], planes[word, 4, row]
                bits, fewest = tile[word], most + 1
                for k in range(stop - start):
                    unequal = (bits[0, k] ^ a) | (bits[1, k] ^ b) | (bits[2, k] ^ c)
                    differences[k] += _popcount(unequal | (bits[3, k] ^ d) | (bits[4, k] ^ e))
                    fewest = min(fewest, differences[k])
                if fewest > most:
                    break
            if fewest <= most:
                found = 0
                for k in range(stop - start):
                    close = (differences[k] <= most) & (start + k > row)
                    of_tile[k] += close
                    found += close
                similar[row] += found
    return similar


@njit(cache=True, nogil=True)
def sum_state_pairs(by_column: np.ndarray, shares: np.ndarray, first_columns: int) -> np.ndarray:
    """One stripe of pair frequencies: the first few columns against all."""
    columns, rows = by_column.shape
    stripe = np.empty((first_columns, STATES, columns, STATES), np.float32)
    sums = np.empty((2, STATES, STATES))
    for i in range(first_columns):
        for j in range(0, columns, 2):  # two tables at once hide the wait for a cell that was just written
            other = min(j + 1, columns - 1)
            first, second, third = by_column[i], by_column[j], by_column[other]
            sums[:] = 0.0
            for row in range(rows):
                state, share = first[row], shares[row]
                sums[0, state, second[row]] += share
                sums[1, state, third[row]] += share
            for a in range(STATES):
                for b in range(STATES):
                    stripe[i, a, j, b], stripe[i, a, other, b] = sums[0, a, b], sums[1, a, b]
    return stripe
