import numpy as np
import pytest
from nmr_samples import villin
from refine_samples import energy_and_gradient

from kb.refine.folding_guides import RESIDUE_PAIRS, SECONDARY_STRUCTURE
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.topology import build_topology
from kb.tasks.refine_guides import folding_guides

KNOWLEDGE = KnowledgeBase("bundled", None)


@pytest.mark.parametrize("name", [SECONDARY_STRUCTURE, RESIDUE_PAIRS])
def test_guides_prefer_the_native_fold_to_its_mirror_image_and_an_extended_chain(name):
    topology = build_topology(villin())
    term, native = folding_guides(KNOWLEDGE, topology)[name], topology.structure.xyz
    others = native * [-1, 1, 1], build_topology(villin(), extended=True).structure.xyz
    assert energy_and_gradient(term, native)[0] < min(energy_and_gradient(term, xyz)[0] for xyz in others)


@pytest.mark.parametrize("sequences", [{"A": "GGG"}, {"A": "G", "B": "PP"}, {"A": "AEAAAKEAAAKA", "B": "W"}])
def test_guides_take_the_shortest_chains(sequences):
    topology = build_topology(Structure.from_sequences(sequences))
    for term in folding_guides(KNOWLEDGE, topology).values():
        energy, gradient = energy_and_gradient(term, topology.structure.xyz)
        assert np.isfinite(energy)
        assert np.isfinite(gradient).all()
