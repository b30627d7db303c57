"""Folding the reduced chain: from random torsions under the contacts, or after a given CA trace."""

from dataclasses import replace

import numpy as np

from kb.folds.backbone import Backbone
from kb.folds.backbone_terms import Compactness, PeptideBonding, Spheres
from kb.folds.distogram import Distogram
from kb.folds.evidence import Evidence
from kb.folds.local_structure import sample_torsions, torsion_maps
from kb.refine.annealer import Stage, anneal
from kb.refine.term import Term
from kb.refine.torsion_terms import TorsionTables
from kb.refine.wells import Tether
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB
from kb.structure.superposition import superpose

_USUAL_RESIDUES = 100
_LEAST_CHANCE = 1e-6
# The spheres are at first so soft that the chain passes through itself.
_LOOSE = {"far distances": 0.35, "spheres": 0.01, "torsions": 0.4, "bonding": 0.1, "compactness": 0.2}
_FIRM = {"distances": 0.35, "spheres": 1.5, "torsions": 0.65, "bonding": 2.5, "compactness": 0.1}
_GUIDED = _LOOSE | {"far distances": 0.15, "guide": 0.5}
_QUENCH = Stage(120, 0.3, 0.3, _FIRM)
_FROM_CONTACTS = [
    Stage(0, 1.0, 1.3, _LOOSE),
    Stage(300, 1.0, 1.3, _LOOSE),
    Stage(600, 1.0, 0.75, _FIRM),
    _QUENCH,
]
_FROM_TRACE = [
    Stage(0, 1.0, 1.1, _GUIDED),
    Stage(120, 1.0, 1.1, _GUIDED),
    Stage(60, 1.0, 1.0, _LOOSE | {"spheres": 0.08, "guide": 0.05}),
    Stage(480, 1.0, 0.7, _FIRM),
    _QUENCH,
]


class Folder:
    """`protein` is the complete chain with ideal geometry; `potentials` are the database's torsions."""

    def __init__(self, protein: Structure, evidence: Evidence, potentials: np.ndarray) -> None:
        self.backbone = backbone = Backbone(protein)
        maps = torsion_maps(potentials, evidence.types, evidence.profile, evidence.states)
        self._maps = maps = maps[1:-1]
        self.terms: dict[str, Term] = {
            "far distances": Distogram(backbone.index[:, CB], evidence.within, funnel=1.7),
            "distances": Distogram(backbone.index[:, CB], evidence.within, funnel=0.2),
            "spheres": Spheres.of_backbone(backbone),
            "bonding": PeptideBonding(backbone),
            "compactness": Compactness(backbone.index[:, CA]),
            "torsions": TorsionTables(
                backbone.torsion_atoms.reshape(-1, 4),
                np.arange(2 * len(maps)).reshape(-1, 2),
                np.arange(len(maps)),
                -np.log(maps + _LEAST_CHANCE),
            ),
        }

    def fold(self, guide: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
        """The main chain after one run. A `guide` is a CA trace that the chain is first drawn onto."""
        backbone, terms, schedule = self.backbone, self.terms, _FROM_CONTACTS
        xyz = backbone.with_torsions(sample_torsions(self._maps, random))
        if guide is not None:
            alpha = backbone.index[:, CA]
            terms = terms | {"guide": Tether(alpha, superpose(guide, xyz[alpha]), slack=1.0, switch=2.0)}
            schedule = _FROM_TRACE
        scale = max(len(backbone) / _USUAL_RESIDUES, 1.0) ** 0.5
        dynamics = backbone.dynamics(xyz)
        anneal(
            dynamics, terms, [replace(stage, steps=round(stage.steps * scale)) for stage in schedule], random
        )
        return backbone.main_chain(dynamics.xyz)
