"""The database terms that act only while a chain folds, when few restraints leave its fold open."""

import numpy as np

from kb.refine.torsion_terms import TorsionTables
from kb.statistics.torsions import PHI, PSI, torsion_atoms
from kb.structure.topology import Topology

SECONDARY_STRUCTURE, RESIDUE_PAIRS = "secondary structure", "residue pairs"


def secondary_structure_term(topology: Topology, energies: np.ndarray) -> TorsionTables:
    """`energies` holds a table over phi and psi for each residue, in kT."""
    structure = topology.structure
    atoms = torsion_atoms(structure.slots, structure.types, topology.linked)[:, [PHI, PSI]]
    known = topology.standard & (atoms >= 0).all(axis=(1, 2))
    count = int(known.sum())
    return TorsionTables(
        atoms[known].reshape(-1, 4), np.arange(2 * count).reshape(-1, 2), np.arange(count), energies[known]
    )
