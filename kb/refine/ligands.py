"""Keeping ligands, ions and water in their places when no restraint does."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kb.refine.term import Term
from kb.refine.wells import DistanceWells
from kb.structure.restraints import DistanceRestraints
from kb.structure.superposition import best_fit
from kb.structure.topology import Topology

_WATER = ("HOH", "WAT", "DOD", "H2O", "SOL", "TIP", "TIP3")
_CONTACTS = 4
_CONTACT_SLACK = 0.3
_SITE_ATOMS = 16


@dataclass(frozen=True, eq=False)
class Ligands:
    """Unrestrained molecules other than protein. Either their contacts hold them, or they are passengers,
    which take no part in the annealing and are afterwards put back beside the atoms that they were next to.
    """

    xyz: np.ndarray
    """The given coordinates."""
    contacts: DistanceRestraints
    sites: list[tuple[np.ndarray, np.ndarray]]
    """For each passenger, its atoms and the protein atoms around it."""

    @property
    def passengers(self) -> np.ndarray:
        """Per atom."""
        mask = np.zeros(len(self.xyz), bool)
        for atoms, _ in self.sites:
            mask[atoms] = True
        return mask

    def terms(self) -> dict[str, Term]:
        return {"ligand contacts": DistanceWells(self.contacts, switch=1.0)} if self.contacts else {}

    def with_passengers(self, xyz: np.ndarray) -> np.ndarray:
        xyz = xyz.copy()
        for atoms, site in self.sites:
            rotation, shift = best_fit(self.xyz[site], xyz[site])
            xyz[atoms] = self.xyz[atoms] @ rotation + shift
        return xyz


def _loose_residues(topology: Topology, distances: DistanceRestraints) -> np.ndarray:
    """Indices of the residues that no chain of bonds and restraints ties to a standard one."""
    ends = topology.structure.residue[np.vstack([topology.bonds.atoms, distances.pairs])]
    ends = ends[~topology.standard[ends].all(axis=1)]
    tied = topology.standard
    while len(joining := ends[tied[ends].sum(axis=1) == 1]):
        tied[joining] = True
    return np.flatnonzero(~tied)


def find_ligands(
    topology: Topology, xyz: np.ndarray, distances: DistanceRestraints, *, hold: bool
) -> Ligands | None:
    """The loose residues, at their places in `xyz`. Water is a passenger; without `hold`, all are."""
    structure, loose = topology.structure, _loose_residues(topology, distances)
    if not len(loose):
        return None
    heavy = structure.element != "H"
    protein = np.flatnonzero(heavy & topology.standard[structure.residue])
    search = KDTree(xyz[protein])
    pairs, sites = [np.empty((0, 2), int)], []
    for residue in loose:
        atoms = np.arange(*topology.layout.starts[residue : residue + 2])
        if hold and structure.residue_name[residue] not in _WATER:
            own = atoms[heavy[atoms]]
            near = protein[search.query(xyz[own], _CONTACTS)[1]]
            pairs.append(np.column_stack([np.repeat(own, _CONTACTS), near.ravel()]))
        else:
            site = search.query(xyz[atoms].mean(axis=0), min(_SITE_ATOMS, len(protein)))[1]
            sites.append((atoms, protein[site]))
    ends = np.vstack(pairs)
    length = np.linalg.norm(xyz[ends[:, 0]] - xyz[ends[:, 1]], axis=1)
    contacts = DistanceRestraints.between(ends, length - _CONTACT_SLACK, length + _CONTACT_SLACK)
    return Ligands(xyz, contacts, sites)
