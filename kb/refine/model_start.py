"""A model as the protocols take it: which atoms move, and how far each may be wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from kb.refine.wells import Tether
from kb.structure.chemistry import CA
from kb.structure.topology import Topology

USUAL_ERROR = 1.5
"""In angstrom; assumed where the file has no pLDDT."""
_BOUND = 3.2
_SITE_STIFFNESS = 2.0


@dataclass(frozen=True, eq=False)
class Start:
    topology: Topology
    error: np.ndarray
    """Per residue, the expected error of its place, in angstrom."""
    residues: np.ndarray
    """The mask of those that may move. Ligands, ions and water never do."""

    @property
    def xyz(self) -> np.ndarray:
        return self.topology.structure.xyz

    @property
    def mobile(self) -> np.ndarray:
        """Per atom."""
        return self.residues[self.topology.structure.residue]

    @property
    def heavy(self) -> np.ndarray:
        """Per atom: is it a heavy atom that the file has?"""
        return (self.topology.structure.element != "H") & ~self.topology.built

    @property
    def alpha_carbons(self) -> np.ndarray:
        structure = self.topology.structure
        atoms = structure.slots[structure.is_amino_acid, CA]
        return atoms[atoms >= 0]

    def sites(self) -> Tether:
        """Holds what the energy knows too little about: non-standard residues, and atoms bound to ligands."""
        structure = self.topology.structure
        standard = self.topology.standard[structure.residue]
        water = (np.bincount(structure.residue, self.heavy) == 1)[structure.residue] & (
            structure.element == "O"
        )
        foreign = self.heavy & ~standard & ~water
        bound = np.isfinite(KDTree(self.xyz[foreign]).query(self.xyz, distance_upper_bound=_BOUND)[0])
        atoms = np.flatnonzero(self.heavy & self.mobile & bound & (~standard | (structure.element != "C")))
        return Tether(atoms, self.xyz[atoms], stiffness=_SITE_STIFFNESS)
