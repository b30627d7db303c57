"""Soft repulsion between atoms that overlap."""

import numpy as np
from scipy import sparse

from kb.refine.atom_types import AtomTypes
from kb.refine.term import SKIN, Term
from kb.refine.vectors import INDEX, accumulate, between, dot, indices, kernel
from kb.structure.neighbours import pairs_within

CONTACT_SCALES = np.array([1.0, 0.92, 0.86, 0.0])
"""By `AtomTypes.closeness`: atoms that few bonds separate come closer than others."""
HYDROGEN_BOND_CONTACT = 1.80
DONOR_CONTACT = 2.70
_PLAIN, _POLAR_HYDROGEN, _ACCEPTOR, _DONOR = 0, 1, 2, 4
_WINDOW = 64
_RADIUS_PER_HYDROGEN = 0.07


class Repulsion(Term):
    """(r^2 - d^2)^2 / 4r^2 for atoms closer than their contact distance r: about the squared overlap.

    It stays finite, so that with a small weight chains can pass through each other. `united` leaves out the
    hydrogens and enlarges the carbons that carry them.
    """

    def __init__(self, types: AtomTypes, present: np.ndarray, *, united: bool = False) -> None:
        self.atoms = atoms = np.flatnonzero(present & ~(types.hydrogen & united))
        carbon = types.topology.structure.element == "C"
        self.radius = (types.radius + united * _RADIUS_PER_HYDROGEN * carbon * types.hydrogen_count)[atoms]
        role = _POLAR_HYDROGEN * types.polar_hydrogen + _ACCEPTOR * types.acceptor + _DONOR * types.donor
        self.role = role[atoms].astype(np.uint8)
        near = sparse.triu(types.closeness[atoms][:, atoms], 1, format="coo")
        # Bonded atoms nearly always have close indices, where a table finds them; the rest are searched for.
        offset = near.col - near.row
        window = np.zeros((len(atoms), _WINDOW + 1), np.uint8)
        window[near.row, np.minimum(offset, _WINDOW)] = np.where(offset < _WINDOW, near.data, 255)
        keys = near.row.astype(np.int64) * len(atoms) + near.col
        order = np.flatnonzero(offset >= _WINDOW)[np.argsort(keys[offset >= _WINDOW])]
        self._tables = (
            indices(atoms),
            self.radius,
            self.role,
            window,
            keys[order],
            near.data[order].astype(np.uint8),
        )
        self._reach = 2 * self.radius.max(initial=0) + SKIN

    def refresh(self, xyz: np.ndarray) -> None:
        points = xyz.take(self.atoms, axis=0)
        self._pairs, self._contacts = _contacts(points, pairs_within(points, self._reach), *self._tables)
        self._overlapping = np.empty(len(self._pairs) + 1, INDEX)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _repel(xyz, gradient, weight, self._pairs, self._contacts, self._overlapping)


def _contact_limits() -> np.ndarray:
    """By the roles of two atoms, the most that their contact distance may be."""
    role = np.arange(8)
    accepts = (role[:, None] & _ACCEPTOR) > 0
    limit = np.where(accepts & (role & _DONOR > 0), DONOR_CONTACT, 99.0)
    limit = np.where(accepts & (role & _POLAR_HYDROGEN > 0), HYDROGEN_BOND_CONTACT, limit)
    return np.minimum(limit, limit.T)


CONTACT_LIMITS = _contact_limits()


@kernel
def _contacts(
    points: np.ndarray,
    candidates: np.ndarray,
    atoms: np.ndarray,
    radius: np.ndarray,
    role: np.ndarray,
    window: np.ndarray,
    far_keys: np.ndarray,
    far_closeness: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that may come to overlap, and their squared contact distances."""
    pairs, contacts = np.empty((len(candidates) + 1, 2), INDEX), np.empty(len(candidates) + 1)
    found = 0
    for n in range(len(candidates)):
        i, j = INDEX(candidates[n, 0]), INDEX(candidates[n, 1])
        closeness = window[i, min(INDEX(j - i), INDEX(_WINDOW))]
        if closeness == 255:
            closeness, key = 0, np.int64(i) * len(atoms) + np.int64(j)
            low, high = 0, len(far_keys) - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if far_keys[middle] < key else (low, middle)
            if far_keys[low] == key:
                closeness = far_closeness[low]
        contact = min((radius[i] + radius[j]) * CONTACT_SCALES[closeness], CONTACT_LIMITS[role[i], role[j]])
        line = between(points, i, j)
        pairs[found, 0], pairs[found, 1], contacts[found] = atoms[i], atoms[j], contact * contact
        found += (dot(line, line) < (contact + SKIN) ** 2) & (contact > 0)
    return pairs[:found], contacts[:found]


@kernel
def _repel(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    pairs: np.ndarray,
    contacts: np.ndarray,
    overlapping: np.ndarray,
) -> float:
    # Few pairs overlap, and unpredictably, so they are first picked out without a branch.
    found = np.uint64(0)
    for n in range(len(pairs)):
        line = between(xyz, pairs[n, 0], pairs[n, 1])
        overlapping[found] = n
        found += np.uint64(dot(line, line) < contacts[n])
    energy = 0.0
    for n in overlapping[:found]:
        line = between(xyz, pairs[n, 0], pairs[n, 1])
        depth = 1 - dot(line, line) / contacts[n]
        energy += 0.25 * depth * depth * contacts[n]
        accumulate(gradient, pairs[n, 0], weight * depth, line)
        accumulate(gradient, pairs[n, 1], -weight * depth, line)
    return energy
