"""One atom's subproblem (Eq. 20): the position and greatest radius that its neighbours' spheres allow.

Spheres are rows of x, y, z and radius.
"""

import numpy as np
from numba import njit

from kb.buildup.graph import Graph
from kb.buildup.trilateration import Point, distance, position, shifted


@njit(cache=True)
def sweep(graph: Graph, spheres: np.ndarray, order: np.ndarray, movable: np.ndarray) -> None:
    """Solve the subproblem of each atom in turn. No radius shrinks, and satisfied bounds stay satisfied.

    Each is a short series of linear programs in a trust region, where distances are taken as linear.
    """
    planes = np.empty((2 * np.max(graph.starts[1:] - graph.starts[:-1]) + 6, 5))
    inverse = np.empty((4, 4))
    for atom in order:
        at = position(spheres, atom)
        radius = _room(graph, spheres, atom, at)
        reach = 0.25
        for _ in range(12 if movable[atom] else 0):
            rows = _linearise(graph, spheres, atom, at, reach, planes)
            step, promised = _highest_point(planes[:rows], inverse)
            if not promised - radius > 1e-4 * abs(radius) + 1e-9:
                break
            reached = _room(graph, spheres, atom, shifted(at, 1.0, step))
            if reached > radius:
                at, radius = shifted(at, 1.0, step), reached
            else:
                reach = max(abs(step[0]), abs(step[1]), abs(step[2])) / 4
        if radius > spheres[atom, 3]:
            spheres[atom, 0], spheres[atom, 1], spheres[atom, 2] = at
            spheres[atom, 3] = radius


@njit(cache=True)
def _room(graph: Graph, spheres: np.ndarray, atom: int, at: Point) -> float:
    """The greatest radius that the atom could have at a position."""
    room = np.inf
    for edge in range(graph.starts[atom], graph.starts[atom + 1]):
        length = distance(at, position(spheres, graph.other[edge]))
        slack = min(graph.upper[edge] - length, length - graph.lower[edge])
        room = min(room, slack - spheres[graph.other[edge], 3])
    return room


@njit(cache=True)
def _linearise(
    graph: Graph, spheres: np.ndarray, atom: int, at: Point, reach: float, planes: np.ndarray
) -> int:
    """Write constraints `row[:4] . (step, radius) <= row[4]`, the six of the trust region first."""
    for row in range(6):
        for column in range(4):
            planes[row, column] = 0.0
        planes[row, row // 2], planes[row, 4] = 1 - 2 * (row % 2), reach
    row = 6
    for edge in range(graph.starts[atom], graph.starts[atom + 1]):
        other = graph.other[edge]
        length = distance(at, position(spheres, other)) + 1e-100
        for sign, slack in ((1.0, graph.upper[edge] - length), (-1.0, length - graph.lower[edge])):
            for axis in range(3):
                planes[row, axis] = sign * (at[axis] - spheres[other, axis]) / length
            planes[row, 3], planes[row, 4] = 1.0, slack - spheres[other, 3]
            row += 1
    return row


@njit(cache=True, error_model="numpy")
def _highest_point(planes: np.ndarray, inverse: np.ndarray) -> tuple[Point, float]:
    """The step and radius that maximise the radius, by the dual simplex method.

    `inverse` is that of the four active rows; its last row holds their multipliers. The start is the
    tightest constraint, at the corner of the trust region that suits it best.
    """
    tightest = 6
    for row in range(7, len(planes)):
        if planes[row, 4] < planes[tightest, 4]:
            tightest = row
    point, shares = np.empty(4), np.empty(4)
    inverse.fill(0.0)
    point[3], inverse[3, 3] = planes[tightest, 4], 1.0
    for axis in range(3):
        inverse[axis, axis] = -np.copysign(1.0, planes[tightest, axis])
        inverse[3, axis] = abs(planes[tightest, axis])
        point[axis] = inverse[axis, axis] * planes[0, 4]
        point[3] += inverse[3, axis] * planes[0, 4]
    for _ in range(50):
        entering, worst = -1, 1e-12
        for row in range(len(planes)):
            excess = -planes[row, 4]
            for axis in range(4):
                excess += planes[row, axis] * point[axis]
            if excess > worst:
                entering, worst = row, excess
        if entering < 0:
            break
        leaving, least = -1, np.inf
        for column in range(4):
            shares[column] = 0.0
            for axis in range(4):
                shares[column] += planes[entering, axis] * inverse[axis, column]
            if shares[column] > 1e-9 and inverse[3, column] / shares[column] < least:
                leaving, least = column, inverse[3, column] / shares[column]
        if leaving < 0:
            break
        for axis in range(4):
            pivot = inverse[axis, leaving] / shares[leaving]
            point[axis] -= worst * pivot
            for column in range(4):
                inverse[axis, column] -= pivot * shares[column]
            inverse[axis, leaving] = pivot
    return (point[0], point[1], point[2]), point[3]
