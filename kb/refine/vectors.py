"""Three-vectors as tuples, which compiled kernels keep in registers, and the options of those kernels."""

import math

import numpy as np
from numba import njit

Vector = tuple[float, float, float]

# Arithmetic may be reordered, but NaN and infinity keep their meaning. Without inlining, a kernel that was
# just compiled rounds otherwise than its cached copy, and a seed's first run differs from the later ones.
kernel = njit(
    cache=True, forceinline=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz", "afn"}
)
INDEX = np.uint32
"""Unsigned indices spare the kernels a test for negative ones."""


def indices(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, INDEX)


@kernel
def row(array: np.ndarray, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@kernel
def store(array: np.ndarray, index: int, a: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = a


@kernel
def accumulate(array: np.ndarray, index: int, factor: float, a: Vector) -> None:
    array[index, 0] += factor * a[0]
    array[index, 1] += factor * a[1]
    array[index, 2] += factor * a[2]


@kernel
def between(xyz: np.ndarray, start: int, end: int) -> Vector:
    return xyz[end, 0] - xyz[start, 0], xyz[end, 1] - xyz[start, 1], xyz[end, 2] - xyz[start, 2]


@kernel
def plus(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@kernel
def scaled(factor: float, a: Vector) -> Vector:
    return factor * a[0], factor * a[1], factor * a[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def cosine_between(a: Vector, b: Vector) -> tuple[float, Vector, Vector]:
    """The cosine of the angle between two vectors, and its derivatives by each."""
    inverse_a, inverse_b = 1 / (dot(a, a) + 1e-12), 1 / (dot(b, b) + 1e-12)
    scale = math.sqrt(inverse_a * inverse_b)
    cosine = dot(a, b) * scale
    return (
        cosine,
        plus(scaled(scale, b), -cosine * inverse_a, a),
        plus(scaled(scale, a), -cosine * inverse_b, b),
    )


@kernel
def spline_basis(fraction: float) -> tuple[Vector, Vector]:
    """A quadratic B-spline's weights for the bin before, the bin itself and the next, and their slopes."""
    rest = 1 - fraction
    return (0.5 * rest * rest, 0.5 + fraction * rest, 0.5 * fraction * fraction), (
        -rest,
        rest - fraction,
        fraction,
    )


@kernel
def spline(table: np.ndarray, curve: int, position: float) -> tuple[float, float]:
    """The value and slope of a row of a `padded` table, at a position counted in bins."""
    cell = np.uint64(np.int64(position))
    weights, slopes = spline_basis(position - np.int64(position))
    near = table[curve, cell], table[curve, cell + np.uint64(1)], table[curve, cell + np.uint64(2)]
    return dot(weights, near), dot(slopes, near)


def padded(table: np.ndarray) -> np.ndarray:
    """Rows of values at bin centres, with their ends repeated as `spline` needs."""
    return np.pad(np.asarray(table, float), ((0, 0), (1, 2)), mode="edge")
