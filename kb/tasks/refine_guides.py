"""The terms that guide the folding of one protein, from a knowledge base and the sequence predictor."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from kb.analysis.sequence_profiles import predict_profiles
from kb.folds.local_structure import torsion_maps
from kb.refine.folding_guides import RESIDUE_PAIRS, SECONDARY_STRUCTURE, secondary_structure_term
from kb.refine.model_non_local import residue_term
from kb.refine.term import Term
from kb.statistics.non_local import residue_positions
from kb.statistics.torsions import BINS, torsion_potentials
from kb.structure.chemistry import OTHER
from kb.structure.mapping import chain_residues
from kb.structure.topology import Topology
from kb.tasks.predict import load_predictor
from kb.tasks.refine_statistics import DATABASE_TERMS

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

_USUAL_STATES = (0.35, 0.22, 0.43)
"""The shares of helix, strand and coil in proteins."""


def folding_guides(
    knowledge: "KnowledgeBase", topology: Topology, *, terms: Collection[str] = DATABASE_TERMS
) -> dict[str, Term]:
    """Those of the named terms that act only during folding, for `Protocol`."""
    guides: dict[str, Term] = {}
    if "secondary-structure" in terms:
        energies = _predicted_torsions(torsion_potentials(knowledge.tally("torsion_pairs")), topology)
        guides[SECONDARY_STRUCTURE] = secondary_structure_term(topology, energies)
    if "residue-pairs" in terms:
        guides[RESIDUE_PAIRS] = residue_term(
            topology, residue_positions(knowledge.tally("residue_positions"))
        )
    return guides


def _predicted_torsions(potentials: np.ndarray, topology: Topology) -> np.ndarray:
    """Per residue, -ln of the odds by which its predicted secondary structure changes each phi and psi."""
    structure, networks = topology.structure, load_predictor().model.networks
    energies = np.zeros((len(structure.number), BINS, BINS), np.float32)
    for residues in chain_residues(structure).values():
        types = structure.types[residues]
        states = predict_profiles(networks, types[None]).probabilities
        types = np.where(types == OTHER, 0, types)  # their tables are not used
        predicted, usual = (
            torsion_maps(potentials, types, np.eye(OTHER)[types], chances)
            for chances in (states, np.tile(_USUAL_STATES, (len(types), 1)))
        )
        energies[residues] = np.log(usual / predicted)
    return energies
