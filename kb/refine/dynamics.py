"""Dynamics in torsion space, in time linear in the number of torsions.

The accelerations come from the articulated-body recursion (Featherstone), written in the laboratory frame so
that nothing has to be transformed between bodies. Each body is a sphere centred on its hinge atom. A spatial
vector has its angular part first, and its linear part refers to the origin.
"""

import math

import numpy as np

from kb.refine.tree import FIXED, Tree
from kb.refine.vectors import (
    Vector,
    accumulate,
    between,
    cross,
    dot,
    indices,
    kernel,
    plus,
    row,
    scaled,
    store,
)

_HYDROGEN_MASS = 0.5
# A hinge that swings a long piece of chain must turn slowly, or its centrifugal forces limit the time step.
_MAIN_GYRATION_SQUARED = 60.0
_SIDE_GYRATION_SQUARED = 15.0
_SIDE_CHAIN_MASS = 16.0
_MAX_TURN = 0.6
_ZERO = (0.0, 0.0, 0.0)

Quaternion = tuple[float, float, float, float]


class Dynamics:
    """Leapfrog motion of a tree, with the bond lengths and angles of `xyz`. A heavy atom's mass is 1."""

    def __init__(self, tree: Tree, xyz: np.ndarray, hydrogen: np.ndarray) -> None:
        count = len(tree.parent)
        self.xyz = np.array(xyz, float, order="C")
        self._tree = tree
        self._parent, self._body, self._hinge = (
            tree.parent.astype(np.int64),
            indices(tree.body),
            indices(tree.hinge),
        )
        pivots = self.xyz[tree.hinge[:, 1]]
        pivots[FIXED] = 0.0
        self._offsets = self.xyz - pivots[tree.body]
        self._arms = pivots - np.where(tree.parent[:, None] >= 0, pivots[tree.parent], 0.0)
        bonds = pivots - self.xyz[tree.hinge[:, 0]]
        self._axes = bonds / np.maximum(np.linalg.norm(bonds, axis=1, keepdims=True), 1e-12)
        atom_mass = np.where(hydrogen, _HYDROGEN_MASS, 1.0)
        self._mass = np.bincount(tree.body, atom_mass, count)
        gyration = np.where(
            tree.carried(self._mass) > _SIDE_CHAIN_MASS, _MAIN_GYRATION_SQUARED, _SIDE_GYRATION_SQUARED
        )
        self._moment = np.bincount(
            tree.body, atom_mass * (gyration[tree.body] + (self._offsets**2).sum(1)), count
        )
        self._turns = np.tile([1.0, 0.0, 0.0, 0.0], (count, 1))
        # A hinge has one speed, in column 0. A root has its angular velocity and then that of its pivot.
        self._speeds, self._changes = np.zeros((2, count, 6))
        self._pivots, self._frames, self._orientations = pivots, np.zeros((3 * count, 3)), self._turns.copy()
        self._loads, self._motion = np.zeros((2 * count, 3)), np.zeros((4 * count, 3))
        self._inertia, self._joints = np.zeros((count, 6, 6)), np.zeros((count, 14))
        self._freedom = max(count - 1 + 5 * len(tree.free_roots), 1)

    def step(self, gradient: np.ndarray, time_step: float, temperature: float) -> float:
        """Advance, with the velocities scaled to `temperature` (kT). Returns the heating that this undid."""
        _gather_loads(self.xyz, gradient, self._body, self._loads)
        kinetic = self._accelerate(time_step, with_inertial_forces=True)
        heating = 2 * kinetic / (self._freedom * temperature)
        scale = (heating + 1e-12) ** -0.5
        _advance(
            self._parent, self._speeds, self._changes, self._turns, self._axes, self._arms, time_step, scale
        )
        self._place()
        return heating

    def agitate(self, temperature: float, share: float, random: np.random.Generator) -> None:
        """Replace a share of the kinetic energy by fresh thermal motion."""
        random.standard_normal(out=self._loads)
        _scale_kicks(self._loads, self._pivots, self._mass, self._moment, share * temperature)
        self._speeds *= math.sqrt(1 - share)
        changes = self._changes.copy()
        self._accelerate(1.0, with_inertial_forces=False)
        self._changes = changes

    def turn(self, bodies: np.ndarray, angles: np.ndarray) -> None:
        """Turn the hinges of these bodies at once, by angles in radians."""
        for body, angle in zip(bodies.tolist(), angles.tolist(), strict=True):
            half = (math.cos(angle / 2), *(math.sin(angle / 2) * self._axes[body]))
            self._turns[body] = _product(half, tuple(self._turns[body]))
        self._place()

    def move_roots(self, places: np.ndarray) -> None:
        """Shift each free molecule so that its root is at its place."""
        self._arms[self._tree.free_roots] = places
        self._place()

    def _accelerate(self, time_step: float, *, with_inertial_forces: bool) -> float:
        tree = self._parent, self._pivots, self._joints
        _set_joints(self.xyz, self._hinge, *tree)
        if with_inertial_forces:
            _add_inertial_forces(
                *tree, self._mass, self._moment, self._speeds, self._changes, self._motion, self._loads
            )
        _reduce(*tree, self._mass, self._moment, self._inertia, self._loads)
        _solve(*tree, self._inertia, self._loads, self._changes, time_step)
        return _apply(*tree, self._mass, self._moment, self._speeds, self._changes, self._motion)

    def _place(self) -> None:
        _orient(self._parent, self._turns, self._arms, self._orientations, self._frames, self._pivots)
        _place_atoms(self._body, self._offsets, self._frames, self._pivots, self.xyz)


@kernel
def _gather_loads(xyz: np.ndarray, gradient: np.ndarray, body: np.ndarray, loads: np.ndarray) -> None:
    """Each body's torque about the origin and its force. The gradient is left zero for the next step."""
    loads[:] = 0.0
    for atom in range(len(xyz)):
        slope = row(gradient, atom)
        accumulate(loads, 2 * body[atom], -1.0, cross(row(xyz, atom), slope))
        accumulate(loads, 2 * body[atom] + 1, -1.0, slope)
        store(gradient, atom, _ZERO)


@kernel
def _scale_kicks(
    kicks: np.ndarray, pivots: np.ndarray, mass: np.ndarray, moment: np.ndarray, temperature: float
) -> None:
    """Turn normal deviates into the thermal momenta of free bodies, about the origin."""
    for body in range(len(mass)):
        linear = scaled(math.sqrt(temperature * mass[body]), row(kicks, 2 * body + 1))
        spin = math.sqrt(temperature * moment[body])
        store(kicks, 2 * body, plus(cross(row(pivots, body), linear), spin, row(kicks, 2 * body)))
        store(kicks, 2 * body + 1, linear)


@kernel
def _set_joints(
    xyz: np.ndarray, hinge: np.ndarray, parent: np.ndarray, pivots: np.ndarray, joints: np.ndarray
) -> None:
    """The first six columns of `joints`: the spatial motion that a unit speed of the hinge gives."""
    for body in range(1, len(parent)):
        bond = between(xyz, hinge[body, 0], hinge[body, 1])
        axis = scaled(1 / math.sqrt(dot(bond, bond) + 1e-24), bond)
        store(joints, body, axis)
        joints[body, 3], joints[body, 4], joints[body, 5] = cross(row(pivots, body), axis)


@kernel
def _add_inertial_forces(
    parent: np.ndarray,
    pivots: np.ndarray,
    joints: np.ndarray,
    mass: np.ndarray,
    moment: np.ndarray,
    speeds: np.ndarray,
    changes: np.ndarray,
    motion: np.ndarray,
    loads: np.ndarray,
) -> None:
    """Centrifugal and Coriolis forces, at speeds extrapolated by the half step that leapfrog lags."""
    for body in range(1, len(parent)):
        up = parent[body]
        if up < 0:
            spin, turning, acceleration = plus(row(speeds, body), 0.5, row(changes, body)), _ZERO, _ZERO
        else:
            spin, turning, arm = row(motion, 4 * up), row(motion, 4 * up + 1), between(pivots, up, body)
            acceleration = plus(row(motion, 4 * up + 2), 1.0, cross(turning, arm))
            acceleration = plus(acceleration, 1.0, cross(spin, cross(spin, arm)))
            speed = speeds[body, 0] + 0.5 * changes[body, 0]
            turning = plus(turning, speed, cross(spin, row(joints, body)))
            spin = plus(spin, speed, row(joints, body))
        store(motion, 4 * body, spin)
        store(motion, 4 * body + 1, turning)
        store(motion, 4 * body + 2, acceleration)
        force = scaled(-mass[body], acceleration)
        accumulate(loads, 2 * body, 1.0, plus(cross(row(pivots, body), force), -moment[body], turning))
        accumulate(loads, 2 * body + 1, 1.0, force)


@kernel
def _reduce(
    parent: np.ndarray,
    pivots: np.ndarray,
    joints: np.ndarray,
    mass: np.ndarray,
    moment: np.ndarray,
    inertia: np.ndarray,
    loads: np.ndarray,
) -> None:
    """From the tips inwards, pass on the inertia and the load that each hinge does not give way to.

    Only the upper triangle of an inertia is kept. Columns 6 to 11 of `joints` get the hinge's response to its
    parent's acceleration, and column 12 its acceleration if the parent were at rest.
    """
    cells, load, joint = inertia.reshape(-1), loads.reshape(-1), joints.reshape(-1)
    cells[:] = 0.0
    for body in range(len(parent) - 1, 0, -1):
        own, at = np.uint64(36 * body), np.uint64(14 * body)
        x, y, z = row(pivots, body)
        m = mass[body]
        inertia[body, 0, 0] += moment[body] + m * (y * y + z * z)
        inertia[body, 1, 1] += moment[body] + m * (x * x + z * z)
        inertia[body, 2, 2] += moment[body] + m * (x * x + y * y)
        for cell, value in ((1, -x * y), (2, -x * z), (8, -y * z), (4, -z), (5, y), (9, z)):
            cells[own + np.uint64(cell)] += m * value
        for cell, value in ((11, -x), (15, -y), (16, x), (21, 1.0), (28, 1.0), (35, 1.0)):
            cells[own + np.uint64(cell)] += m * value
        if parent[body] < 0:
            continue
        s = joint[at], joints[body, 1], joints[body, 2], joints[body, 3], joints[body, 4], joints[body, 5]
        u = (
            _row_product(cells, own, 0, s),
            _row_product(cells, own, 1, s),
            _row_product(cells, own, 2, s),
            _row_product(cells, own, 3, s),
            _row_product(cells, own, 4, s),
            _row_product(cells, own, 5, s),
        )
        resistance = torque = 0.0
        for i in range(6):
            resistance += s[i] * u[i]
            torque += s[i] * load[np.uint64(6 * body + i)]
        ease = 1 / resistance
        joints[body, 12] = torque * ease
        up = np.uint64(parent[body])
        for i in range(6):
            joint[at + np.uint64(6 + i)] = u[i] * ease
            load[np.uint64(6) * up + np.uint64(i)] += load[np.uint64(6 * body + i)] - u[i] * torque * ease
            for j in range(6):
                if j >= i:
                    entry = np.uint64(6 * i + j)
                    cells[np.uint64(36) * up + entry] += cells[own + entry] - u[i] * ease * u[j]


@kernel
def _row_product(cells: np.ndarray, start: int, i: int, vector: tuple[float, ...]) -> float:
    total = 0.0
    for j in range(6):
        total += cells[start + np.uint64(6 * min(i, j) + max(i, j))] * vector[j]
    return total


@kernel
def _solve(
    parent: np.ndarray,
    pivots: np.ndarray,
    joints: np.ndarray,
    inertia: np.ndarray,
    loads: np.ndarray,
    changes: np.ndarray,
    time_step: float,
) -> None:
    """From the roots outwards, the change of each speed. `loads` becomes the spatial accelerations."""
    spatial = loads.reshape(-1, 6)
    spatial[FIXED] = 0.0
    for body in range(1, len(parent)):
        up = parent[body]
        if up < 0:
            _solve_symmetric(inertia[body], spatial[body])
            turning = row(loads, 2 * body)
            linear = plus(row(loads, 2 * body + 1), 1.0, cross(turning, row(pivots, body)))
            store(changes, body, scaled(time_step, turning))
            changes[body, 3], changes[body, 4], changes[body, 5] = scaled(time_step, linear)
            continue
        acceleration = joints[body, 12]
        for i in range(6):
            acceleration -= joints[body, 6 + i] * spatial[up, i]
        for i in range(6):
            spatial[body, i] = spatial[up, i] + acceleration * joints[body, i]
        changes[body, 0] = time_step * acceleration


@kernel
def _solve_symmetric(upper: np.ndarray, vector: np.ndarray) -> None:
    """Gaussian elimination in place, for a positive definite matrix given by its upper triangle."""
    for i in range(6):
        for j in range(i + 1, 6):
            factor = upper[i, j] / upper[i, i]
            vector[j] -= factor * vector[i]
            for k in range(j, 6):
                upper[j, k] -= factor * upper[i, k]
    for i in range(5, -1, -1):
        for j in range(i + 1, 6):
            vector[i] -= upper[i, j] * vector[j]
        vector[i] /= upper[i, i]


@kernel
def _apply(
    parent: np.ndarray,
    pivots: np.ndarray,
    joints: np.ndarray,
    mass: np.ndarray,
    moment: np.ndarray,
    speeds: np.ndarray,
    changes: np.ndarray,
    motion: np.ndarray,
) -> float:
    """Add the changes to the speeds. Returns the kinetic energy halfway, when they match the positions."""
    kinetic = 0.0
    for body in range(1, len(parent)):
        up = parent[body]
        if up < 0:
            spin = plus(row(speeds, body), 0.5, row(changes, body))
            velocity = plus(row(speeds[:, 3:], body), 0.5, row(changes[:, 3:], body))
            for i in range(6):
                speeds[body, i] += changes[body, i]
        else:
            spin, arm = row(motion, 4 * up), between(pivots, up, body)
            velocity = plus(row(motion, 4 * up + 3), 1.0, cross(spin, arm))
            spin = plus(spin, speeds[body, 0] + 0.5 * changes[body, 0], row(joints, body))
            speeds[body, 0] += changes[body, 0]
        store(motion, 4 * body, spin)
        store(motion, 4 * body + 3, velocity)
        kinetic += 0.5 * (mass[body] * dot(velocity, velocity) + moment[body] * dot(spin, spin))
    return kinetic


@kernel
def _product(a: Quaternion, b: Quaternion) -> Quaternion:
    u, v = (a[1], a[2], a[3]), (b[1], b[2], b[3])
    x, y, z = plus(plus(cross(u, v), a[0], v), b[0], u)
    return a[0] * b[0] - dot(u, v), x, y, z


@kernel
def _quaternion(array: np.ndarray, index: int) -> Quaternion:
    return array[index, 0], array[index, 1], array[index, 2], array[index, 3]


@kernel
def _advance(
    parent: np.ndarray,
    speeds: np.ndarray,
    changes: np.ndarray,
    turns: np.ndarray,
    axes: np.ndarray,
    arms: np.ndarray,
    time_step: float,
    scale: float,
) -> None:
    for body in range(1, len(parent)):
        if parent[body] < 0:
            for i in range(6):
                speeds[body, i] *= scale
                changes[body, i] *= scale
            half = scaled(time_step / 2, row(speeds, body))
            accumulate(arms, body, time_step, (speeds[body, 3], speeds[body, 4], speeds[body, 5]))
        else:
            changes[body, 0] *= scale
            speeds[body, 0] = min(max(scale * speeds[body, 0], -_MAX_TURN / time_step), _MAX_TURN / time_step)
            half = scaled(speeds[body, 0] * time_step / 2, row(axes, body))
        # Once normalised, (1 - h^2/3, h) is the rotation by 2h to fifth order.
        w, x, y, z = _product((1 - dot(half, half) / 3, half[0], half[1], half[2]), _quaternion(turns, body))
        norm = 1 / math.sqrt(w * w + x * x + y * y + z * z)
        turns[body, 0], turns[body, 1], turns[body, 2], turns[body, 3] = (
            w * norm,
            x * norm,
            y * norm,
            z * norm,
        )


@kernel
def _rotated(frames: np.ndarray, body: int, a: Vector) -> Vector:
    return dot(row(frames, 3 * body), a), dot(row(frames, 3 * body + 1), a), dot(row(frames, 3 * body + 2), a)


@kernel
def _orient(
    parent: np.ndarray,
    turns: np.ndarray,
    arms: np.ndarray,
    orientations: np.ndarray,
    frames: np.ndarray,
    pivots: np.ndarray,
) -> None:
    for body in range(len(parent)):
        up = parent[body]
        if up < 0:
            w, x, y, z = _quaternion(turns, body)
            store(pivots, body, row(arms, body))
        else:
            w, x, y, z = _product(_quaternion(orientations, up), _quaternion(turns, body))
            store(pivots, body, plus(row(pivots, up), 1.0, _rotated(frames, up, row(arms, body))))
        orientations[body, 0], orientations[body, 1], orientations[body, 2], orientations[body, 3] = (
            w,
            x,
            y,
            z,
        )
        store(frames, 3 * body, (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)))
        store(frames, 3 * body + 1, (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)))
        store(frames, 3 * body + 2, (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)))


@kernel
def _place_atoms(
    body: np.ndarray, offsets: np.ndarray, frames: np.ndarray, pivots: np.ndarray, xyz: np.ndarray
) -> None:
    for atom in range(len(xyz)):
        store(xyz, atom, plus(row(pivots, body[atom]), 1.0, _rotated(frames, body[atom], row(offsets, atom))))
