"""The compiled loops behind `Environment`, which describes their arguments and results.

Whether a pair is within reach is unpredictable, so a cell is always written and then kept or not.
"""

import math

import numpy as np
from numba import njit

from kb.statistics.environment_tables import (
    AMIDE,
    ATOM_BINS,
    ATOM_REACH,
    ATOM_WIDTH,
    CARBONYL,
    CLASSES,
    CROWDING,
    DIRECTIONS,
    GROUP_BINS,
    GROUP_REACH,
    GROUP_WIDTH,
    MIN_SEPARATION,
    PAIRING_BINS,
    PAIRING_REACH,
    PAIRING_WIDTH,
    RESIDUE_BINS,
    RESIDUE_REACH,
    RESIDUE_WIDTH,
    SHELL_START,
    SHELLS,
    TILTS,
    TWISTS,
)
from kb.structure.chemistry import OTHER

Vector = tuple[float, float, float]
Visits = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Flat cell indices in runs: the cells, where each run ends, and the two residues of each run."""

# No fast arithmetic: counts must be the same on every processor.
_kernel = njit(cache=True, error_model="numpy")
_CLASSES = len(CLASSES)
_MARGIN = 0.01
_ATOM_LIMIT = np.nextafter(np.float32(ATOM_REACH**2), np.float32(0))
"""The least squared distance whose root rounds to the reach."""


@_kernel
def frames(origin: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shape (points, 4, 3): the origin, then axes along `first`, towards `second` and normal to both."""
    found = np.empty((len(origin), 4, 3), first.dtype)
    for n in range(len(origin)):
        x = _unit((first[n, 0], first[n, 1], first[n, 2]))
        along = x[0] * second[n, 0] + x[1] * second[n, 1] + x[2] * second[n, 2]
        y = _unit((second[n, 0] - x[0] * along, second[n, 1] - x[1] * along, second[n, 2] - x[2] * along))
        for axis in range(3):
            after, last = (axis + 1) % 3, (axis + 2) % 3
            found[n, 0, axis], found[n, 1, axis], found[n, 2, axis] = origin[n, axis], x[axis], y[axis]
            found[n, 3, axis] = x[after] * y[last] - x[last] * y[after]
    return found


@_kernel
def _unit(vector: Vector) -> Vector:
    length = np.sqrt(_squared(vector))
    return vector[0] / length, vector[1] / length, vector[2] / length


@_kernel
def add_visits(table: np.ndarray, cells: np.ndarray, sign: int) -> None:
    for cell in cells:
        table[cell] += sign


@_kernel
def energy_by_residue(
    table: np.ndarray, cells: np.ndarray, ends: np.ndarray, owners: np.ndarray, residues: int
) -> np.ndarray:
    """Each run's energy is shared by its two residues."""
    profile, start = np.zeros(residues), 0
    for run in range(len(ends)):
        energy = 0.0
        for cell in cells[start : ends[run]]:
            energy += table[cell]
        profile[owners[run, 0]] += energy / 2
        profile[owners[run, 1]] += energy / 2
        start = ends[run]
    return profile


@_kernel
def apart_in_sequence(pairs: np.ndarray, position: np.ndarray) -> np.ndarray:
    kept, found = np.empty((len(pairs) + 1, 2), np.int32), 0
    for n in range(len(pairs)):
        kept[found, 0], kept[found, 1] = pairs[n, 0], pairs[n, 1]
        found += position[pairs[n, 1]] - position[pairs[n, 0]] >= MIN_SEPARATION
    return kept[:found]


@_kernel
def enclosing_spheres(xyz: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre is NaN for a residue without atoms."""
    centres, radii = np.zeros((len(starts) - 1, 3)), np.zeros(len(starts) - 1)
    for residue in range(len(radii)):
        atoms = range(starts[residue], starts[residue + 1])
        for axis in range(3):
            for atom in atoms:
                centres[residue, axis] += xyz[atom, axis]
            centres[residue, axis] /= len(atoms)
        for atom in atoms:
            radii[residue] = max(
                radii[residue], math.sqrt(_squared_distance(xyz, atom, centres, residue)) + _MARGIN
            )
    return centres, radii


@_kernel
def spheres_within_reach(pairs: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    kept, found = np.empty((len(pairs) + 1, 2), np.int32), 0
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        kept[found, 0], kept[found, 1] = i, j
        found += _squared_distance(centres, i, centres, j) < (ATOM_REACH + radii[i] + radii[j]) ** 2
    return kept[:found]


@_kernel
def _squared_distance(first: np.ndarray, i: int, second: np.ndarray, j: int) -> float:
    x, y, z = first[i, 0] - second[j, 0], first[i, 1] - second[j, 1], first[i, 2] - second[j, 2]
    return x * x + y * y + z * z


@_kernel
def _along_axes(frames: np.ndarray, frame: int, x: float, y: float, z: float) -> Vector:
    return (
        x * frames[frame, 1, 0] + y * frames[frame, 1, 1] + z * frames[frame, 1, 2],
        x * frames[frame, 2, 0] + y * frames[frame, 2, 1] + z * frames[frame, 2, 2],
        x * frames[frame, 3, 0] + y * frames[frame, 3, 1] + z * frames[frame, 3, 2],
    )


@_kernel
def _seen_from(frames: np.ndarray, frame: int, x: float, y: float, z: float) -> Vector:
    return _along_axes(
        frames, frame, x - frames[frame, 0, 0], y - frames[frame, 0, 1], z - frames[frame, 0, 2]
    )


@_kernel
def _origin_seen_from(frames: np.ndarray, i: int, j: int) -> Vector:
    return _seen_from(frames, i, frames[j, 0, 0], frames[j, 0, 1], frames[j, 0, 2])


@_kernel
def _axis_seen_from(frames: np.ndarray, i: int, j: int, axis: int) -> Vector:
    return _along_axes(frames, i, frames[j, axis, 0], frames[j, axis, 1], frames[j, axis, 2])


@_kernel
def _squared(point: Vector) -> float:
    return point[0] * point[0] + point[1] * point[1] + point[2] * point[2]


@_kernel
def _bin(value: float, bins: int) -> int:
    return int(min(value, bins - 1.0)) if value > 0 else 0


@_kernel
def _voxel(point: Vector, width: float, bins: int) -> int:
    x, y, z = point[0] / width + bins / 2, point[1] / width + bins / 2, point[2] / width + bins / 2
    return (_bin(x, bins) * bins + _bin(y, bins)) * bins + _bin(z, bins)


@_kernel
def _direction(axis: Vector) -> int:
    x, y, z = abs(axis[0]), abs(axis[1]), abs(axis[2])
    corner = 6 + 4 * (axis[0] > 0) + 2 * (axis[1] > 0) + (axis[2] > 0)
    face = 0 + (axis[0] > 0) if x >= max(y, z) else 2 + (axis[1] > 0) if y >= z else 4 + (axis[2] > 0)
    return corner if x + y + z > math.sqrt(3) * max(x, y, z) else face


@_kernel
def _atom_pairs(starts: np.ndarray, pairs: np.ndarray) -> int:
    total = 0
    for n in range(len(pairs)):
        total += (starts[pairs[n, 0] + 1] - starts[pairs[n, 0]]) * (
            starts[pairs[n, 1] + 1] - starts[pairs[n, 1]]
        )
    return total


@_kernel
def atom_distances(
    xyz: np.ndarray, starts: np.ndarray, types: np.ndarray, pair_row: np.ndarray, pairs: np.ndarray
) -> Visits:
    cells, ends = np.empty(_atom_pairs(starts, pairs) + 1, np.uint32), np.empty(len(pairs), np.int64)
    found = np.uint64(0)
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        if i == pairs[n - 1, 0] or i == pairs[n - 1, 1]:
            i, j = j, i  # an inner loop of unchanged length is predicted well
        for a in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            x, y, z, own = xyz[a, 0], xyz[a, 1], xyz[a, 2], np.uint32(types[a])
            for b in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                squared = _squared((xyz[b, 0] - x, xyz[b, 1] - y, xyz[b, 2] - z))
                place = np.int32(np.sqrt(squared) * np.float32(1 / ATOM_WIDTH))
                cells[found] = pair_row[own, np.uint32(types[b])] * ATOM_BINS + place
                found += np.uint64(squared < _ATOM_LIMIT)
        ends[n] = found
    return cells[:found], ends, pairs


@_kernel
def group_surroundings(
    xyz: np.ndarray,
    starts: np.ndarray,
    classes: np.ndarray,
    types: np.ndarray,
    groups: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    pairs: np.ndarray,
) -> Visits:
    """`groups` has three frames for each residue: the side chain's, the carbonyl's and the amide's."""
    origins = np.ascontiguousarray(groups[:, 0])
    cells, ends = np.empty(84 * len(pairs) + 1, np.uint32), np.empty(len(pairs), np.int64)
    near = np.empty(15, np.uint32)
    found = 0
    for n in range(len(pairs)):
        for side in range(2):
            i, j = pairs[n, side], pairs[n, 1 - side]
            for part in range(3):
                group = np.uint64(3 * i + part)
                if not _squared_distance(origins, group, centres, j) < (GROUP_REACH + radii[j]) ** 2:
                    continue
                count = 0
                for atom in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                    near[count] = atom
                    count += _squared_distance(origins, group, xyz, atom) < GROUP_REACH**2
                kind = (types[i], CARBONYL, AMIDE)[part]
                for atom in near[:count]:
                    point = _seen_from(groups, group, xyz[atom, 0], xyz[atom, 1], xyz[atom, 2])
                    table = kind * _CLASSES + classes[atom]
                    cells[found] = table * GROUP_BINS**3 + _voxel(point, GROUP_WIDTH, GROUP_BINS)
                    found += _squared(point) >= 0  # false for NaN
        ends[n] = found
    return cells[:found], ends, pairs


@_kernel
def residue_positions(types: np.ndarray, frames: np.ndarray, pairs: np.ndarray) -> Visits:
    cells = np.empty(2 * len(pairs), np.uint32)
    for n in range(len(pairs)):
        for side in range(2):
            i, j = pairs[n, side], pairs[n, 1 - side]
            voxel = _voxel(_origin_seen_from(frames, i, j), RESIDUE_WIDTH, RESIDUE_BINS)
            cells[2 * n + side] = (types[i] * OTHER + types[j]) * RESIDUE_BINS**3 + voxel
    return cells, np.arange(2, len(cells) + 1, 2), pairs


@_kernel
def residue_orientations(types: np.ndarray, frames: np.ndarray, pairs: np.ndarray) -> Visits:
    """The earlier residue comes first. A tilt is the cosine from a side chain to the line to the other."""
    cells = np.empty(len(pairs), np.uint32)
    for n in range(len(pairs)):
        i, j = pairs[n, 0], pairs[n, 1]
        line, other = _origin_seen_from(frames, i, j), _axis_seen_from(frames, i, j, 1)
        distance = math.sqrt(_squared(line))
        first = line[0] / distance
        second = -(line[0] * other[0] + line[1] * other[1] + line[2] * other[2]) / distance
        sine, cosine = (other[1] * line[2] - other[2] * line[1]) / distance, other[0] + first * second
        # Sextants of the twist about the line, from -180 degrees.
        steep = abs(sine) > math.sqrt(3) * abs(cosine)
        sextant = 1 if steep else 2 * (cosine < 0)
        twist = 3 + sextant if sine >= 0 else 2 - sextant
        shell = _bin((distance - SHELL_START) * (SHELLS / (RESIDUE_REACH - SHELL_START)), SHELLS)
        cell = ((types[i] * OTHER + types[j]) * SHELLS + shell) * TILTS + _bin((first + 1) * TILTS / 2, TILTS)
        cells[n] = (cell * TILTS + _bin((second + 1) * TILTS / 2, TILTS)) * TWISTS + twist
    return cells, np.arange(1, len(cells) + 1), pairs


@_kernel
def backbone_pairings(frames: np.ndarray, pairs: np.ndarray) -> Visits:
    cells, ends = np.empty(2 * len(pairs), np.uint32), np.empty(len(pairs), np.int64)
    found = 0
    for n in range(len(pairs)):
        for side in range(2):
            i, j = pairs[n, side], pairs[n, 1 - side]
            point = _origin_seen_from(frames, i, j)
            if not _squared(point) < PAIRING_REACH**2:
                break
            cell = _voxel(point, PAIRING_WIDTH, PAIRING_BINS) * DIRECTIONS + _direction(
                _axis_seen_from(frames, i, j, 1)
            )
            cells[found] = cell * DIRECTIONS + _direction(_axis_seen_from(frames, i, j, 2))
            found += 1
        ends[n] = found
    return cells[:found], ends, pairs


@_kernel
def burial(types: np.ndarray, frames: np.ndarray, pairs: np.ndarray) -> Visits:
    """By the numbers of neighbours in front of the side chain and behind it."""
    crowding = np.zeros((len(types), 2), np.int64)
    for n in range(len(pairs)):
        for side in range(2):
            i, j = pairs[n, side], pairs[n, 1 - side]
            crowding[i, 0 + (_origin_seen_from(frames, i, j)[0] < 0)] += 1
    cells, owners = np.empty(len(types), np.uint32), np.empty((len(types), 2), np.int32)
    found = 0
    for i in range(len(types)):
        front, back = min(crowding[i, 0], CROWDING - 1), min(crowding[i, 1], CROWDING - 1)
        cells[found], owners[found, 0], owners[found, 1] = (
            (types[i] * CROWDING + front) * CROWDING + back,
            i,
            i,
        )
        found += math.isfinite(frames[i, 0, 0])
    return cells[:found], np.arange(1, found + 1), owners[:found]
