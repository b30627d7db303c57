"""A chain reduced to its backbone and one bead for each side chain, with only phi and psi free."""

import numpy as np

from kb.refine.dynamics import Dynamics
from kb.refine.tree import Tree
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, GLYCINE, C, N, O
from kb.structure.geometry import dihedral, unit

SIDE, OXYGEN_SITE, CARBON_SITE = 5, 6, 7
"""After N, CA, C, O and CB: the side chain, and where the O and C of a group bound to the N-H would be."""
BEADS = 8
_SITE_DISTANCES = 2.9, 4.1
_SIDE_REACH = 0.85


class Backbone:
    """Coordinates have shape (residues x `BEADS`, 3). `protein` is one complete chain of ideal geometry."""

    def __init__(self, protein: Structure) -> None:
        self.types = protein.types
        length = len(self.types)
        self.index = index = np.arange(length * BEADS).reshape(length, BEADS)
        slots = protein.positions(slice(None))
        n, ca, c = slots[:, N], slots[:, CA], slots[:, C]
        slots[self.types == GLYCINE, CB] = ca[self.types == GLYCINE]
        reach = np.linalg.norm(np.nanmean(slots[:, CB:], axis=1) - ca, axis=1, keepdims=True)
        side = ca + np.nan_to_num(unit(slots[:, CB] - ca)) * np.clip(_SIDE_REACH * reach, 1.5, 2.3)
        amide = unit(unit(n - ca) + unit(n - np.roll(c, 1, axis=0)))
        sites = [n + distance * amide for distance in _SITE_DISTANCES]
        self._ideal = np.hstack([slots[:, :SIDE], np.stack([side, *sites], axis=1)]).reshape(-1, 3)

        # Body 2i + 1 turns about N-CA and carries the side chain; body 2i + 2 is the next peptide.
        body = 2 * np.arange(length)[:, None] + 1 + np.array([-1, 0, 1, 1, 0, 0, -1, -1])
        hinge = np.vstack([[0, 0], index[:, [N, CA, CA, C]].reshape(-1, 2)])
        hinge[1] = index[0, CA]
        parent = np.arange(-1, 2 * length)
        parent[1] = -1
        self._tree = Tree(np.maximum(body, 1).ravel(), parent, hinge)
        self._light = np.tile(np.arange(BEADS) > SIDE, length)

        path = index[:, [N, CA, C]].ravel()
        quartets = np.lib.stride_tricks.sliding_window_view(path, 4)
        self.torsion_atoms = np.stack([quartets[2:-1:3], quartets[3::3]], axis=1)
        """Shape (residues - 2, 2, 4): phi and psi of all but the first and last residue."""

    def __len__(self) -> int:
        return len(self.types)

    def dynamics(self, xyz: np.ndarray) -> Dynamics:
        return Dynamics(self._tree, xyz, self._light)

    def torsions(self, xyz: np.ndarray) -> np.ndarray:
        return dihedral(*np.moveaxis(xyz[self.torsion_atoms], 2, 0))

    def with_torsions(self, torsions: np.ndarray) -> np.ndarray:
        """The coordinates for phi and psi of shape (residues - 2, 2), about the origin."""
        dynamics = self.dynamics(self._ideal)
        dynamics.turn(np.arange(3, 2 * len(self) - 1), (torsions - self.torsions(self._ideal)).ravel())
        return dynamics.xyz - dynamics.xyz.mean(axis=0)

    def main_chain(self, xyz: np.ndarray) -> np.ndarray:
        """Shape (residues, 5, 3): N, CA, C, O and CB, which for glycine is CA."""
        return xyz[self.index[:, [N, CA, C, O, CB]]]
