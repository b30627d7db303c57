"""A protein's covalent geometry and torsion restraints as bounds on distances and on signed volumes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from kb.structure.geometry import unit
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.topology import Topology

_BOND_PLAY, _ANGLE_PLAY, _TORSION_PLAY = 0.01, 0.03, 0.05
"""Half widths in angstrom, for atoms one, two and three bonds apart."""


class Volumes(NamedTuple):
    """Bounds on (b - a) x (c - b) . (d - c), which has the sign of the torsion a-b-c-d."""

    atoms: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def covalent_bounds(topology: Topology) -> tuple[DistanceRestraints, Volumes]:
    """Bounds for atoms up to three bonds apart, and the volumes of chiral centres and flat groups.

    The topology's coordinates must have ideal geometry, as an extended chain's do.
    """
    xyz, bonds, angles = topology.structure.xyz, topology.bonds, topology.angles
    length = {frozenset(pair): ideal for pair, ideal in zip(bonds.atoms.tolist(), bonds.ideal, strict=True)}
    known = {pair: (ideal - _BOND_PLAY, ideal + _BOND_PLAY) for pair, ideal in length.items()}
    for (a, b, c), angle in zip(angles.atoms.tolist(), angles.ideal, strict=True):
        near, far = length[frozenset((a, b))], length[frozenset((b, c))]
        span = np.sqrt(near**2 + far**2 - 2 * near * far * np.cos(angle))
        known.setdefault(frozenset((a, c)), (span - _ANGLE_PLAY, span + _ANGLE_PLAY))

    neighbours: list[list[int]] = [[] for _ in xyz]
    for a, b in bonds.atoms.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    # A cross-link is still stretched in the extended chain, so its torsions cannot be measured there.
    open_bonds = {frozenset(pair) for pair in topology.closures.tolist()}
    turning = {frozenset(pair) for pair in topology.rotatable.tolist()}
    paths = np.array(
        [
            (a, b, c, d)
            for b, c in bonds.atoms.tolist()
            for a in neighbours[b]
            for d in neighbours[c]
            if len({a, b, c, d}) == 4 and open_bonds.isdisjoint(map(frozenset, ((a, b), (b, c), (c, d))))
        ]
    )
    free = np.array([frozenset(pair) in turning for pair in paths[:, 1:3].tolist()])
    middle, swing, _ = _torsion_geometry(xyz, paths)
    present = np.linalg.norm(xyz[paths[:, 0]] - xyz[paths[:, 3]], axis=1)
    lower, upper = (np.where(free, np.sqrt(middle + sign * swing), present) for sign in (-1, 1))
    for (a, _, _, d), low, high in zip(paths.tolist(), lower, upper, strict=True):
        known.setdefault(frozenset((a, d)), (low - _TORSION_PLAY, high + _TORSION_PLAY))

    limits = np.array(list(known.values()))
    distances = DistanceRestraints.between(np.array([sorted(pair) for pair in known]), *limits.T.copy())
    held = np.vstack([topology.impropers.atoms, topology.peptides.atoms])
    held = held[[open_bonds.isdisjoint(map(frozenset, combinations(row, 2))) for row in held.tolist()]]
    a, b, c, d = xyz[held.T]
    volume = (np.cross(b - a, c - b) * (d - c)).sum(axis=1)
    return distances, Volumes(held, volume, volume)


def torsion_bounds(xyz: np.ndarray, torsions: DihedralRestraints) -> tuple[DistanceRestraints, Volumes]:
    """The end atoms' distance bounds a torsion's cosine, and the signed volume its sine."""
    middle, swing, volume = _torsion_geometry(xyz, torsions.atoms)

    def greatest_cosine(angle: float) -> np.ndarray:
        """The greatest cos(torsion - angle) within each range."""
        away = np.abs((torsions.centre - angle + np.pi) % (2 * np.pi) - np.pi)
        return np.cos(np.maximum(away - torsions.half_width, 0.0))

    nearest = np.sqrt(middle - swing * greatest_cosine(0.0))
    farthest = np.sqrt(middle + swing * greatest_cosine(np.pi))
    return (
        DistanceRestraints.between(torsions.atoms[:, [0, 3]], nearest, farthest),
        Volumes(torsions.atoms, -volume * greatest_cosine(-np.pi / 2), volume * greatest_cosine(np.pi / 2)),
    )


def _torsion_geometry(xyz: np.ndarray, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, B and C: at torsion t, the end atoms' squared distance is A - B cos t and the volume C sin t."""
    a, b, c, d = xyz[atoms.T]
    axis = unit(c - b)
    near, far = (np.linalg.norm(np.cross(arm, axis), axis=1) for arm in (a - b, d - c))
    along = ((d - a) * axis).sum(axis=1)
    return along**2 + near**2 + far**2, 2 * near * far, near * far * np.linalg.norm(c - b, axis=1)
