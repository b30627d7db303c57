"""The position of one atom from its distances to placed neighbours.

Neighbours come as rows of x, y, z, distance and weight. Points are tuples, which cost no allocation.
"""

import numpy as np
from numba import njit

from kb.buildup.graph import Graph

Point = tuple[float, float, float]

DECISIVE = 25.0
"""A position is ruled out when its chi-square exceeds the best by this much."""
RESOLUTION = 1e-9
"""No distance is taken to be more precise than this (angstrom)."""


@njit(cache=True)
def gather(
    graph: Graph, points: np.ndarray, body: np.ndarray, label: int, atom: int, rows: np.ndarray
) -> int:
    """Fill `rows` with the atom's neighbours in the body `label`, and return their number."""
    found = 0
    for edge in range(graph.starts[atom], graph.starts[atom + 1]):
        other = graph.other[edge]
        if body[other] == label:
            rows[found, 0], rows[found, 1], rows[found, 2] = position(points, other)
            rows[found, 3], rows[found, 4] = (graph.lower[edge] + graph.upper[edge]) / 2, graph.weight[edge]
            found += 1
    return found


@njit(cache=True)
def position(points: np.ndarray, row: int) -> Point:
    return points[row, 0], points[row, 1], points[row, 2]


@njit(cache=True)
def shifted(point: Point, factor: float, step: Point) -> Point:
    return point[0] + factor * step[0], point[1] + factor * step[1], point[2] + factor * step[2]


@njit(cache=True)
def dot(first: Point, second: Point) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@njit(cache=True)
def distance(first: Point, second: Point) -> float:
    offset = shifted(first, -1.0, second)
    return np.sqrt(dot(offset, offset))


@njit(cache=True, error_model="numpy")
def newton_step(rows: np.ndarray, at: Point, damping: float, held: Point) -> tuple[float, Point]:
    """The weighted squared error at a point, and a damped Gauss-Newton step at right angles to `held`."""
    cost = total = 0.0
    slope = along_x = along_y = along_z = (0.0, 0.0, 0.0)
    for row in range(len(rows)):
        offset = shifted(at, -1.0, position(rows, row))
        length = np.sqrt(dot(offset, offset)) + 1e-100
        error, weight = length - rows[row, 3], rows[row, 4]
        cost += weight * error * error
        total += weight
        slope = shifted(slope, weight * error / length, offset)
        weight /= length * length
        along_x = shifted(along_x, weight * offset[0], offset)
        along_y = shifted(along_y, weight * offset[1], offset)
        along_z = shifted(along_z, weight * offset[2], offset)
    xx, xy, xz = shifted(along_x, 1e4 * total * held[0], held)
    _, yy, yz = shifted(along_y, 1e4 * total * held[1], held)
    _, _, zz = shifted(along_z, 1e4 * total * held[2], held)
    xx, yy, zz = xx + damping * total, yy + damping * total, zz + damping * total
    first = (yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy)
    second = (first[1], xx * zz - xz * xz, xy * xz - xx * yz)
    third = (first[2], second[2], xx * yy - xy * xy)
    scale = -1.0 / dot((xx, xy, xz), first)
    return cost, (scale * dot(first, slope), scale * dot(second, slope), scale * dot(third, slope))


@njit(cache=True)
def descend(rows: np.ndarray, at: Point, held: Point) -> tuple[float, Point]:
    """The nearest least-squares position (Levenberg-Marquardt), after its squared error."""
    damping = 1e-8
    cost, step = newton_step(rows, at, damping, held)
    for _ in range(30):
        trial = shifted(at, 1.0, step)
        reached, following = newton_step(rows, trial, damping, held)
        if reached < cost:
            settled = reached > 0.999 * cost
            at, cost, step, damping = trial, reached, following, max(damping / 10, 1e-12)
            if settled:
                break
        elif dot(step, step) < 1e-24:
            break
        else:
            damping = max(10 * damping, 1e-3)
            step = newton_step(rows, at, damping, held)[1]
    return cost, at


@njit(cache=True)
def _principal_axes(a: Point, b: Point, c: Point) -> tuple[Point, Point, Point, Point]:
    """Descending eigenvalues, then the eigenvectors, of the semidefinite matrix with rows a, b and c.

    One-sided Jacobi rotations make the rows orthogonal; the same rotations turn the unit vectors.
    """
    u, v, w = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    for _ in range(15):
        coupling = dot(a, v)
        if abs(coupling) > 1e-100:
            ratio = (dot(b, v) - dot(a, u)) / (2 * coupling)
            tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(ratio * ratio + 1))
            cosine, zero = 1 / np.sqrt(tangent * tangent + 1), (0.0, 0.0, 0.0)
            a, b = (
                shifted(zero, cosine, shifted(a, -tangent, b)),
                shifted(zero, cosine, shifted(b, tangent, a)),
            )
            u, v = (
                shifted(zero, cosine, shifted(u, -tangent, v)),
                shifted(zero, cosine, shifted(v, tangent, u)),
            )
        a, b, c, u, v, w = b, c, a, v, w, u
    for turn in range(3):
        if turn != 1 and dot(a, u) < dot(b, v):
            a, b, u, v = b, a, v, u
        if turn == 1 and dot(b, v) < dot(c, w):
            b, c, v, w = c, b, w, v
    return (dot(a, u), dot(b, v), dot(c, w)), u, v, w


@njit(cache=True, error_model="numpy")
def trilaterate(rows: np.ndarray, variance: float) -> tuple[float, Point, float, Point, float, Point]:
    """The best position on each side of the neighbours' plane.

    Returns the lower squared error and its position, the other error and position, the weighted sum of
    the neighbours' squared heights over their plane, and its normal. Only the part within the plane is
    solved linearly, so coplanar, collinear and single neighbours are no special cases.
    """
    total = 0.0
    centre = moment = along_x = along_y = along_z = zero = (0.0, 0.0, 0.0)
    for row in range(len(rows)):
        total += rows[row, 4]
        centre = shifted(centre, rows[row, 4], position(rows, row))
    centre = shifted(zero, 1 / total, centre)
    height = 0.0  # squared: first the distance from the centre, then what is left of it out of the plane
    for row in range(len(rows)):
        offset, weight = shifted(position(rows, row), -1.0, centre), rows[row, 4]
        excess = dot(offset, offset) - rows[row, 3] ** 2
        height -= weight * excess / total
        moment = shifted(moment, weight * excess / 2, offset)
        along_x = shifted(along_x, weight * offset[0], offset)
        along_y = shifted(along_y, weight * offset[1], offset)
        along_z = shifted(along_z, weight * offset[2], offset)
    spread, long, wide, normal = _principal_axes(along_x, along_y, along_z)
    for extent, axis in ((spread[0], long), (spread[1], wide)):
        if extent > 1e-12 * (spread[0] + total):
            along = dot(moment, axis) / extent
            centre, height = shifted(centre, along, axis), height - along * along
    # The plane itself is a saddle, so start at least as far from it as the noise can hide.
    height = np.sqrt(max(height, rows[0, 3] * np.sqrt(variance * len(rows) / total)))
    cost, best = descend(rows, shifted(centre, height, normal), zero)
    other_cost, other = descend(rows, shifted(centre, -height, normal), zero)
    if other_cost < cost:
        cost, best, other_cost, other = other_cost, other, cost, best
    return cost, best, other_cost, other, spread[2] if spread[2] > 1e-14 * spread[0] else 0.0, normal


@njit(cache=True)
def has_rival(rows: np.ndarray, cost: float, other_cost: float, apart: float, variance: float) -> bool:
    """Do the data leave open a second position, `apart` from the best and distinct from it?"""
    variance = max(variance, RESOLUTION**2 * rows[0, 4])
    blur = min(max(30 * np.sqrt(variance / rows[0, 4]), 1e-6), 1.0)
    return apart > blur and other_cost - cost < DECISIVE * variance
