"""Energies that are tabulated by where an atom lies in the frame of a group of atoms."""

import math

import numpy as np

from kb.refine.term import SKIN, Term
from kb.refine.vectors import (
    INDEX,
    Vector,
    accumulate,
    between,
    cross,
    dot,
    indices,
    kernel,
    plus,
    scaled,
    spline_basis,
)
from kb.structure.neighbours import pairs_within


class FrameTables(Term):
    """Each of `atoms` near each frame, if at least `separation` apart in `position` (given per atom).

    A frame is four atoms: its origin, one behind it on the first axis, and the head and tail of a vector
    towards the second axis. `tables[kinds[frame], classes[atom]]` is a cube of voxels `width` wide around the
    origin. It is faded out towards the cube's inner sphere, and smoothed by a quadratic B-spline.
    """

    stride = 3

    def __init__(
        self,
        frames: np.ndarray,
        kinds: np.ndarray,
        atoms: np.ndarray,
        classes: np.ndarray,
        position: np.ndarray,
        tables: np.ndarray,
        *,
        width: float,
        separation: int,
    ) -> None:
        bins = tables.shape[-1]
        self._frames, self._width, self._reach = indices(frames), width, width * bins / 2
        self._points = np.concatenate([frames[:, 0], atoms]).astype(np.int64)
        self._offsets = np.concatenate([kinds * tables.shape[1], classes]).astype(np.int64)
        self._position, self._separation = position.astype(np.int64), separation
        cubes = tables.reshape(-1, bins, bins, bins).astype(np.float32)
        self._tables = np.pad(cubes, [(0, 0), *[(1, 2)] * 3], mode="edge")

    def refresh(self, xyz: np.ndarray) -> None:
        candidates = pairs_within(xyz.take(self._points, axis=0), self._reach + SKIN)
        self._visits = _by_frame(
            candidates, len(self._frames), self._points, self._offsets, self._position, self._separation
        )

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _frame_tables(
            xyz, gradient, weight, self._frames, *self._visits, self._tables, self._width, self._reach
        )


@kernel
def _by_frame(
    candidates: np.ndarray,
    frames: int,
    points: np.ndarray,
    offsets: np.ndarray,
    position: np.ndarray,
    separation: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each frame's rows start, and rows of an atom and its table."""
    kept, found = np.empty(len(candidates) + 1, INDEX), 0
    for n in range(len(candidates)):
        i, j = INDEX(candidates[n, 0]), INDEX(candidates[n, 1])
        kept[found] = n
        found += (i < frames) & (j >= frames) & (abs(position[points[i]] - position[points[j]]) >= separation)
    starts = np.zeros(frames + 2, np.int64)
    for n in kept[:found]:
        starts[candidates[n, 0] + 2] += 1
    for frame in range(frames + 1):
        starts[frame + 1] += starts[frame]
    visits = np.empty((found, 2), INDEX)
    for n in kept[:found]:
        i, j = candidates[n, 0], candidates[n, 1]
        visits[starts[i + 1], 0], visits[starts[i + 1], 1] = points[j], offsets[i] + offsets[j]
        starts[i + 1] += 1
    return starts, visits


@kernel
def _frame_tables(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    frames: np.ndarray,
    starts: np.ndarray,
    visits: np.ndarray,
    tables: np.ndarray,
    width: float,
    reach: float,
) -> float:
    energy, fade_from = 0.0, (reach - 1.5 * width) ** 2
    for frame in range(len(frames)):
        origin, behind, head, tail = frames[frame, 0], frames[frame, 1], frames[frame, 2], frames[frame, 3]
        first, second = between(xyz, behind, origin), between(xyz, tail, head)
        length = math.sqrt(dot(first, first) + 1e-12)
        x = scaled(1 / length, first)
        along = dot(second, x)
        y = plus(second, -along, x)
        across = math.sqrt(dot(y, y) + 1e-12)
        y = scaled(1 / across, y)
        z = cross(x, y)
        total = moment = (0.0, 0.0, 0.0)
        for n in range(starts[frame], starts[frame + 1]):
            line = between(xyz, origin, visits[n, 0])
            if not dot(line, line) < reach * reach:
                continue
            place = (
                (dot(line, x) + reach) / width,
                (dot(line, y) + reach) / width,
                (dot(line, z) + reach) / width,
            )
            value, slope = _voxel_spline(tables, visits[n, 1], place)
            t = min((reach * reach - dot(line, line)) / (reach * reach - fade_from), 1.0)
            fade, fade_slope = t * t * (3 - 2 * t), -12 * t * (1 - t) / (reach * reach - fade_from)
            energy += fade * value
            turned = plus(plus(scaled(slope[0], x), slope[1], y), slope[2], z)
            pull = plus(scaled(weight * fade / width, turned), weight * value * fade_slope, line)
            accumulate(gradient, visits[n, 0], 1.0, pull)
            total, moment = plus(total, 1.0, pull), plus(moment, 1.0, cross(line, pull))
        # Turning the frame changes the energy as turning its surroundings the other way does.
        by_second = scaled(-dot(moment, x) / across, z)
        by_first = plus(scaled(-1 / length, cross(moment, x)), -along / length, by_second)
        accumulate(gradient, origin, 1.0, plus(by_first, -1.0, total))
        accumulate(gradient, behind, -1.0, by_first)
        accumulate(gradient, head, 1.0, by_second)
        accumulate(gradient, tail, -1.0, by_second)
    return energy


@kernel
def _voxel_spline(tables: np.ndarray, table: int, place: Vector) -> tuple[float, Vector]:
    """The value and the slopes at a place that is counted in voxels."""
    i, j, k = int(place[0]), int(place[1]), int(place[2])
    weights_x, slopes_x = spline_basis(place[0] - i)
    weights_y, slopes_y = spline_basis(place[1] - j)
    weights_z, slopes_z = spline_basis(place[2] - k)
    value = by_x = by_y = by_z = 0.0
    for a in range(3):
        plane = plane_y = plane_z = 0.0
        for b in range(3):
            u, v, w = INDEX(i + a), INDEX(j + b), np.uint64(k)
            near = (
                tables[table, u, v, w],
                tables[table, u, v, w + INDEX(1)],
                tables[table, u, v, w + INDEX(2)],
            )
            line = dot(weights_z, near)
            plane += weights_y[b] * line
            plane_y += slopes_y[b] * line
            plane_z += weights_y[b] * dot(slopes_z, near)
        value += weights_x[a] * plane
        by_x += slopes_x[a] * plane
        by_y += weights_x[a] * plane_y
        by_z += weights_x[a] * plane_z
    return value, (by_x, by_y, by_z)
