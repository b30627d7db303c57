"""All-atom models from folded backbones, by the refinement engine."""

import numpy as np

from kb.folds.distogram import Distogram
from kb.refine.annealer import Stage
from kb.refine.force_field import WEIGHTS, Statistics
from kb.refine.system import COVALENT, LINK_WEIGHTS, System
from kb.refine.term import Term, Weights
from kb.refine.wells import Tether
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB
from kb.structure.superposition import superpose
from kb.structure.topology import Topology

_PREDICTED = {"predicted distances": 0.3, "guide": 0.4}
_SLACK = 0.4
_ALIKE = 4.0
_LEAST_LIKENESS = 0.55
_MINIMISER_STEPS = 150


def _schedule() -> list[Stage]:
    def weights(repulsion: float) -> Weights:
        flexible = {name: weight for name, weight in WEIGHTS.items() if name not in COVALENT}
        softened = {name: repulsion * flexible[name] for name in ("repulsion", "packing")}
        return flexible | softened | _PREDICTED | LINK_WEIGHTS

    # Side chains start in their commonest rotamers, and must first slip past each other.
    return [
        Stage(0, 2.5, 0.4, weights(0.02)),
        Stage(360, 2.0, 0.32, weights(0.5)),
        Stage(420, 1.0, 0.26, weights(1.0)),
        Stage(60, 0.3, 0.16, weights(1.0)),
    ]


def consensus(ca: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The mean of a trace and of those `others` that have its fold. Their errors partly cancel."""
    weights = np.ones(others.shape[:2])
    for _ in range(3):
        moved = superpose(others, ca, weights)
        weights = 1 / (1 + ((moved - ca) ** 2).sum(axis=2) / _ALIKE**2)
    return np.mean([ca, *moved[weights.mean(axis=1) > _LEAST_LIKENESS]], axis=0)


class AllAtomBuilder:
    """Anneals all atoms under the predicted distances `within` and the database's `statistics`."""

    def __init__(self, topology: Topology, statistics: Statistics, within: np.ndarray) -> None:
        self._topology, self._system = topology, System(topology, statistics)
        slots = topology.structure.slots
        self._main = np.where(slots[:, : CB + 1] < 0, slots[:, [CA]], slots[:, : CB + 1])
        self._distogram = Distogram(self._main[:, CB], within, funnel=0.1)

    def build(self, main_chain: np.ndarray, guide: np.ndarray, random: np.random.Generator) -> Structure:
        """From N, CA, C and O, the first four of each residue's atoms in `main_chain`.

        The CA atoms are held near `guide`.
        """
        protein, known = self._topology.structure, self._main[:, :CB].ravel()
        bare = protein.take_atoms(known).moved_to(main_chain[:, :CB].reshape(-1, 3))
        xyz = self._system.regularised(self._topology.coordinates_of(bare))
        extra: dict[str, Term] = {
            "predicted distances": self._distogram,
            "guide": Tether(self._main[:, CA], guide, slack=_SLACK),
        }
        xyz = self._system.anneal(xyz, _schedule(), random, extra)
        return protein.moved_to(self._system.minimise(xyz, _MINIMISER_STEPS, WEIGHTS | _PREDICTED, extra))

    def main_chain(self, model: Structure) -> np.ndarray:
        return model.xyz[self._main]
