"""The database terms of one protein, read from a knowledge base."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.refine.force_field import Statistics
from kb.refine.packing import fitted_packing
from kb.statistics.hydrogen_bonds import hydrogen_bond_profiles
from kb.statistics.torsions import torsion_potentials
from kb.structure.topology import Topology

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

DATABASE_TERMS = (
    "bounds",
    "potentials",
    "torsions",
    "hydrogen-bonds",
    "packing",
    "secondary-structure",
    "residue-pairs",
)
"""The last two act only during folding; see `kb.tasks.refine_guides`."""


def refinement_statistics(
    knowledge: "KnowledgeBase", topology: Topology, *, terms: Collection[str] = DATABASE_TERMS, k: float = 2.0
) -> Statistics:
    """The parts for the named terms. The bounds are means -+ `k` SD; no distance spans a cis peptide."""
    if unknown := sorted(set(terms) - set(DATABASE_TERMS)):
        raise InputError(f"unknown database term {unknown[0]!r}; choose from {', '.join(DATABASE_TERMS)}")
    knowledge.require_enough()
    bounds = potentials = torsions = hydrogen_bonds = None
    if "bounds" in terms or "potentials" in terms:
        cis = np.isin(topology.layout.after, topology.cis_peptides)
        distances = knowledge.distances().for_protein(topology.structure, cis=cis)
        distances = distances.take(~distances.in_peptide_plane)
        if len(distances):
            bounds = distances.bounds(k) if "bounds" in terms else None
            potentials = distances if "potentials" in terms else None
    if "torsions" in terms:
        torsions = torsion_potentials(knowledge.tally("torsion_pairs"))
    if "hydrogen-bonds" in terms:
        hydrogen_bonds = hydrogen_bond_profiles(knowledge.tally("hydrogen_bonds"))
    return Statistics(
        bounds, potentials, torsions, hydrogen_bonds, fitted_packing() if "packing" in terms else None
    )
