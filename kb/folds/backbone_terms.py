"""What holds a reduced chain together: excluded volume, hydrogen bonds and compactness."""

import math

import numpy as np

from kb.folds.backbone import BEADS, CARBON_SITE, OXYGEN_SITE, SIDE, Backbone
from kb.refine.term import Term
from kb.refine.vectors import INDEX, accumulate, between, dot, indices, kernel
from kb.structure.chemistry import CA, GLYCINE, HEAVY_ATOMS, PROLINE, C, O
from kb.structure.neighbours import pairs_within

_SKIN = 1.5
_CA_RADIUS, _OXYGEN_RADIUS = 2.15, 1.45
_SIDE_RADII = 1.85, 2.45
_BOND_REACH = 2.6
_CARBON_SHARE = 0.5
_HELIX_SHARE = 0.6


class Spheres(Term):
    """About the squared overlap of beads whose residues are at least `separation` apart. It is finite."""

    def __init__(self, atoms: np.ndarray, radii: np.ndarray, residues: np.ndarray, separation: int) -> None:
        self.atoms, self._reach = atoms, 2 * radii.max() + _SKIN
        self._tables = indices(atoms), radii, residues, separation

    @classmethod
    def of_backbone(cls, backbone: Backbone) -> "Spheres":
        sizes = np.array([len(HEAVY_ATOMS[kind]) for kind in backbone.types])
        radii = np.zeros(backbone.index.shape)
        radii[:, CA], radii[:, O] = _CA_RADIUS, _OXYGEN_RADIUS
        radii[:, SIDE] = np.interp(sizes, (5, 8), _SIDE_RADII) * (backbone.types != GLYCINE)
        atoms = np.flatnonzero(radii)
        return cls(atoms, radii.ravel()[atoms], atoms // BEADS, 3)

    def refresh(self, xyz: np.ndarray) -> None:
        self._near = _touching(pairs_within(xyz.take(self.atoms, axis=0), self._reach), *self._tables)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _overlaps(xyz, gradient, weight, *self._near)


@kernel
def _touching(
    candidates: np.ndarray, atoms: np.ndarray, radii: np.ndarray, residues: np.ndarray, separation: int
) -> tuple[np.ndarray, np.ndarray]:
    pairs, contacts = np.empty((len(candidates) + 1, 2), INDEX), np.empty(len(candidates) + 1)
    found = 0
    for n in range(len(candidates)):
        i, j = candidates[n, 0], candidates[n, 1]
        pairs[found, 0], pairs[found, 1], contacts[found] = atoms[i], atoms[j], (radii[i] + radii[j]) ** 2
        found += abs(residues[i] - residues[j]) >= separation
    return pairs[:found], contacts[:found]


@kernel
def _overlaps(
    xyz: np.ndarray, gradient: np.ndarray, weight: float, pairs: np.ndarray, contacts: np.ndarray
) -> float:
    energy = 0.0
    for n in range(len(pairs)):
        line = between(xyz, pairs[n, 0], pairs[n, 1])
        if dot(line, line) < contacts[n]:
            depth = 1 - dot(line, line) / contacts[n]
            energy += 0.25 * depth * depth * contacts[n]
            accumulate(gradient, pairs[n, 0], weight * depth, line)
            accumulate(gradient, pairs[n, 1], -weight * depth, line)
    return energy


class PeptideBonding(Term):
    """Up to -1 for each C=O that lies on the two sites of an N-H.

    The well is far wider than that of a real hydrogen bond, so that strands find each other.
    """

    def __init__(self, backbone: Backbone) -> None:
        donors = backbone.index[1:, OXYGEN_SITE][backbone.types[1:] != PROLINE]
        self.atoms = np.concatenate([donors, backbone.index[:-1, O]])

    def refresh(self, xyz: np.ndarray) -> None:
        self._near = _facing(pairs_within(xyz.take(self.atoms, axis=0), _BOND_REACH + _SKIN), self.atoms)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _bonds(xyz, gradient, weight, *self._near)


@kernel
def _facing(candidates: np.ndarray, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pairs, strengths = np.empty((len(candidates) + 1, 2), np.int64), np.empty(len(candidates) + 1)
    found = 0
    for n in range(len(candidates)):
        site, oxygen = atoms[candidates[n, 0]], atoms[candidates[n, 1]]
        apart = site // BEADS - oxygen // BEADS
        pairs[found, 0], pairs[found, 1] = site, oxygen
        strengths[found] = _HELIX_SHARE if 3 <= apart <= 5 else 1.0
        found += site % BEADS == OXYGEN_SITE and oxygen % BEADS == O and abs(apart) >= 3
    return pairs[:found], strengths[:found]


@kernel
def _bonds(
    xyz: np.ndarray, gradient: np.ndarray, weight: float, pairs: np.ndarray, strengths: np.ndarray
) -> float:
    energy = 0.0
    for n in range(len(pairs)):
        site, oxygen = pairs[n, 0], pairs[n, 1]
        far_site, carbon = site + CARBON_SITE - OXYGEN_SITE, oxygen + C - O
        near, far = between(xyz, site, oxygen), between(xyz, far_site, carbon)
        fit = 1 - ((1 - _CARBON_SHARE) * dot(near, near) + _CARBON_SHARE * dot(far, far)) / _BOND_REACH**2
        if fit > 0:
            energy -= strengths[n] * fit**3
            slope = 6 * weight * strengths[n] * fit**2 / _BOND_REACH**2
            accumulate(gradient, site, -slope * (1 - _CARBON_SHARE), near)
            accumulate(gradient, oxygen, slope * (1 - _CARBON_SHARE), near)
            accumulate(gradient, far_site, -slope * _CARBON_SHARE, far)
            accumulate(gradient, carbon, slope * _CARBON_SHARE, far)
    return energy


class Compactness(Term):
    """For each residue, a well on the radius of gyration beyond that of a globular chain of this length."""

    stride = 4

    def __init__(self, atoms: np.ndarray) -> None:
        self.atoms, self.radius = indices(atoms), 2.2 * len(atoms) ** 0.38

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _gyration(xyz, gradient, weight, self.atoms, self.radius)


@kernel
def _gyration(xyz: np.ndarray, gradient: np.ndarray, weight: float, atoms: np.ndarray, limit: float) -> float:
    centre, squares = np.zeros(3), 0.0
    for atom in atoms:
        for axis in range(3):
            centre[axis] += xyz[atom, axis] / len(atoms)
            squares += xyz[atom, axis] ** 2 / len(atoms)
    radius = math.sqrt(squares - centre[0] ** 2 - centre[1] ** 2 - centre[2] ** 2 + 1e-9)
    excess = max(radius - limit, 0.0)
    root = math.sqrt(1 + excess**2)
    for atom in atoms:
        for axis in range(3):
            gradient[atom, axis] += weight * excess / (root * radius) * (xyz[atom, axis] - centre[axis])
    return len(atoms) * (root - 1)
