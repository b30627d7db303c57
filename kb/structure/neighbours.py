"""The one neighbour search, callable from Python and from compiled kernels."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def pairs_within(xyz: np.ndarray, cutoff: float) -> np.ndarray:
    """Index pairs (i < j), shape (pairs, 2), of points closer than `cutoff`; NaN points have none.

    `xyz` is float64 of shape (points, 3). A cell list keeps the time linear in the number of points.
    """
    cell, shape = _assign_cells(xyz, cutoff)
    starts, order, sorted_xyz = _sort_by_cell(xyz, cell, shape[0] * shape[1] * shape[2])
    capacity = 32 * len(xyz)
    while True:
        pairs = np.empty((capacity, 2), np.int32)
        found = _scan(sorted_xyz, order, cell, starts, shape, cutoff * cutoff, pairs)
        if found >= 0:
            return pairs[:found]
        capacity *= 4


@njit(cache=True)
def _assign_cells(xyz: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cell (-1 for NaN) in a grid with an empty border, and the grid's shape."""
    most = 8.0 + 2.0 * len(xyz) ** (1 / 3)  # wider cells for scattered points bound the memory
    cell = np.zeros(len(xyz), np.int64)
    shape = np.empty(3, np.int64)
    for axis in range(3):
        low, high = np.inf, -np.inf
        for point in range(len(xyz)):
            if np.isfinite(xyz[point, axis]):
                low, high = min(low, xyz[point, axis]), max(high, xyz[point, axis])
            else:
                cell[point] = -1
        extent = max(high - low, 0.0)
        width = max(cutoff, extent / most, 1e-9)
        shape[axis] = int(extent / width) + 3
        for point in range(len(xyz)):
            if cell[point] >= 0:
                cell[point] = cell[point] * shape[axis] + int((xyz[point, axis] - low) / width) + 1
    return cell, shape


@njit(cache=True)
def _sort_by_cell(xyz: np.ndarray, cell: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.zeros(cells + 2, np.int64)
    for point in range(len(xyz)):
        if cell[point] >= 0:
            starts[cell[point] + 2] += 1
    for index in range(cells + 1):
        starts[index + 1] += starts[index]
    order = np.empty(starts[cells + 1], np.int64)
    sorted_xyz = np.empty((len(order), 3))
    for point in range(len(xyz)):
        if cell[point] >= 0:
            place = starts[cell[point] + 1]
            starts[cell[point] + 1] += 1
            order[place] = point
            for axis in range(3):
                sorted_xyz[place, axis] = xyz[point, axis]
    return starts, order, sorted_xyz


@njit(cache=True)
def _scan(
    xyz: np.ndarray,
    order: np.ndarray,
    cell: np.ndarray,
    starts: np.ndarray,
    shape: np.ndarray,
    limit: float,
    pairs: np.ndarray,
) -> int:
    """Fill `pairs` and return their number, or -1 if they might not fit."""
    found = 0
    for place in range(len(order)):
        first = order[place]
        x, y, z = xyz[place, 0], xyz[place, 1], xyz[place, 2]
        # Half of the 3 x 3 columns around the point; the three cells of a column are adjacent in memory.
        for column in range(4, 9):
            middle = cell[first] + ((column // 3 - 1) * shape[1] + column % 3 - 1) * shape[2]
            begin, end = max(starts[middle - 1], place + 1), starts[middle + 2]
            if found + end - begin >= len(pairs):
                return -1
            for other in range(begin, end):
                pairs[found, 0], pairs[found, 1] = min(first, order[other]), max(first, order[other])
                found += (x - xyz[other, 0]) ** 2 + (y - xyz[other, 1]) ** 2 + (
                    z - xyz[other, 2]
                ) ** 2 < limit
    return found
