"""Directional hydrogen bonds, with the geometry that the stored chains show."""

import math

import numpy as np

from kb.refine.atom_types import AtomTypes
from kb.refine.term import SKIN, Term
from kb.refine.vectors import (
    INDEX,
    accumulate,
    between,
    cosine_between,
    dot,
    indices,
    kernel,
    padded,
    plus,
    spline,
)
from kb.statistics.hydrogen_bonds import BINS, MIN_SEPARATION, REACH
from kb.structure.neighbours import pairs_within

SIDE_CHAIN_SHARE = 0.55
"""Of a bond's strength, for each end that is not in the backbone: water competes for those."""


class HydrogenBonds(Term):
    """Minus the product of three profiles: of the distance, and of the angles at hydrogen and acceptor."""

    def __init__(self, types: AtomTypes, profiles: np.ndarray) -> None:
        structure = types.topology.structure
        acceptor = types.acceptor & (structure.element == "O")
        self.atoms = atoms = np.flatnonzero(
            (types.polar_hydrogen | acceptor) & types.topology.standard[structure.residue]
        )
        self.bases, self.gives, self.residue = (
            types.base[atoms],
            types.hydrogen[atoms],
            structure.residue[atoms],
        )
        self.share = np.where(np.isin(structure.atom_name[atoms], ("H", "O")), 1.0, SIDE_CHAIN_SHARE)
        self.profiles = profiles
        self._tables = indices(atoms), indices(self.bases), self.gives, self.residue, self.share
        self._profiles = padded(profiles)

    def refresh(self, xyz: np.ndarray) -> None:
        self._bonds = _possible_bonds(pairs_within(xyz.take(self.atoms, axis=0), REACH + SKIN), *self._tables)

    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        return _hydrogen_bonds(xyz, gradient, weight, self._profiles, *self._bonds)


@kernel
def _possible_bonds(
    pairs: np.ndarray,
    atoms: np.ndarray,
    bases: np.ndarray,
    gives: np.ndarray,
    residue: np.ndarray,
    share: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of donor, hydrogen, acceptor and the acceptor's base, and the strength of each."""
    bonds, strengths = np.empty((len(pairs), 4), INDEX), np.empty(len(pairs))
    found = 0
    for n in range(len(pairs)):
        h, o = (pairs[n, 0], pairs[n, 1]) if gives[pairs[n, 0]] else (pairs[n, 1], pairs[n, 0])
        strength = share[h] * share[o]
        if gives[h] != gives[o] and abs(residue[h] - residue[o]) >= (MIN_SEPARATION if strength == 1 else 1):
            bonds[found, 0], bonds[found, 1], bonds[found, 2], bonds[found, 3] = (
                bases[h],
                atoms[h],
                atoms[o],
                bases[o],
            )
            strengths[found] = strength
            found += 1
    return bonds[:found], strengths[:found]


@kernel
def _hydrogen_bonds(
    xyz: np.ndarray,
    gradient: np.ndarray,
    weight: float,
    profiles: np.ndarray,
    bonds: np.ndarray,
    strengths: np.ndarray,
) -> float:
    energy = 0.0
    for n in range(len(bonds)):
        donor, hydrogen, acceptor, base = bonds[n, 0], bonds[n, 1], bonds[n, 2], bonds[n, 3]
        line = between(xyz, hydrogen, acceptor)
        if not dot(line, line) < REACH * REACH:
            continue
        distance = math.sqrt(dot(line, line) + 1e-12)
        first, by_donor, first_by_line = cosine_between(between(xyz, hydrogen, donor), line)
        second, by_base, second_by_line = cosine_between(between(xyz, base, acceptor), line)
        f, slope_f = spline(profiles, 0, distance * (BINS / REACH))
        g, slope_g = spline(profiles, 1, (first + 1) * (BINS / 2))
        h, slope_h = spline(profiles, 2, (second + 1) * (BINS / 2))
        energy -= strengths[n] * f * g * h
        scale = -weight * strengths[n] * BINS
        slope_f *= scale * g * h / (REACH * distance)
        slope_g *= scale * f * h / 2
        slope_h *= scale * f * g / 2
        by_line = plus(
            plus(plus((0.0, 0.0, 0.0), slope_f, line), slope_g, first_by_line), slope_h, second_by_line
        )
        accumulate(gradient, donor, slope_g, by_donor)
        accumulate(gradient, hydrogen, -1.0, plus(by_line, slope_g, by_donor))
        accumulate(gradient, acceptor, 1.0, plus(by_line, slope_h, by_base))
        accumulate(gradient, base, -slope_h, by_base)
    return energy
