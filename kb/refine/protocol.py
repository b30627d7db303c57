"""The NMR protocol: fold or loosen a model, cool it in torsion space, and minimise it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kb.refine.annealer import Stage, anneal
from kb.refine.folding_guides import RESIDUE_PAIRS, SECONDARY_STRUCTURE
from kb.refine.force_field import WEIGHTS, Statistics
from kb.refine.ligands import Ligands
from kb.refine.system import COVALENT, LINK_WEIGHTS, System
from kb.refine.term import Term, Weights, energy_by_term
from kb.refine.wells import DistanceWells, Tether
from kb.structure.chemistry import CA
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.topology import Topology

# A given model is folded anew if over this share of its restraints is violated by this many angstrom.
_GROSS_SHARE, _GROSS_VIOLATION = 0.1, 3.0
_TETHER_WEIGHT, _TETHER_SLACK = 0.1, 2.0
# Restraints are soft, so that a wrong one does little harm. In the end a steep wall removes large violations.
_WALL_WEIGHT, _WALL_MARGIN, _WALL_SWITCH = 40.0, 0.3, 0.2
_LIGAND_WEIGHT = 5.0
_MINIMISER_STEPS = 200
_USUAL_RESIDUES = 60
_USUAL_RESTRAINTS_PER_RESIDUE = 12


@dataclass(frozen=True, eq=False)
class Model:
    xyz: np.ndarray
    energies: dict[str, float]
    """By term, in kcal/mol."""

    @property
    def energy(self) -> float:
        return sum(self.energies.values())


class Protocol:
    """Makes models of one molecule under one set of restraints and statistics.

    `residues` marks the only residues that may move. `effort` scales the number of steps. `guides` are
    the terms of `kb.refine.folding_guides`, for whole chains.
    """

    def __init__(
        self,
        topology: Topology,
        statistics: Statistics,
        distances: DistanceRestraints,
        dihedrals: DihedralRestraints,
        *,
        residues: np.ndarray | None = None,
        ligands: Ligands | None = None,
        guides: Mapping[str, Term] | None = None,
        effort: float = 1.0,
    ) -> None:
        self.topology, self.distances, self.ligands = topology, distances, ligands
        structure = topology.structure
        mobile = None if residues is None else residues[structure.residue]
        present = None if ligands is None else ~ligands.passengers
        self.system = System(topology, statistics, distances, dihedrals, mobile=mobile, present=present)
        self._whole = residues is None
        self._guides = dict(guides) if guides and self._whole else {}
        self._finish = self.system
        if present is not None and not present.all():
            self._finish = System(topology, statistics, distances, dihedrals, mobile=mobile)
        widened = replace(
            distances, lower=distances.lower - _WALL_MARGIN, upper=distances.upper + _WALL_MARGIN
        )
        self._wall = DistanceWells(widened, switch=_WALL_SWITCH)
        count = max(int(structure.is_amino_acid.sum()), 1)
        self._effort = effort
        self._folding_effort = effort * max(count / _USUAL_RESIDUES, 1.0) ** 0.5
        # The hot phase should feel about the same total pull from many restraints as from few.
        sparseness = np.clip(_USUAL_RESTRAINTS_PER_RESIDUE * count / max(len(distances), 1), 0.25, 16.0)
        self._pull = float(sparseness**0.5)
        self._folding_tries = int(np.clip(round(2 * sparseness), 2, 12))

    def fold(self, random: np.random.Generator) -> Model:
        """A model from random torsions, with the covalent geometry of the topology's structure."""
        return self._cooled(self._folded(self.topology.structure.xyz, random), random, self._held())

    def refine(self, xyz: np.ndarray, random: np.random.Generator) -> Model:
        """A model from the given one, which is folded anew only if it grossly violates the restraints."""
        start = self.system.regularised(xyz)
        extra = self._held()
        violations = self.distances.violations(xyz)
        if not self._whole or (violations > _GROSS_VIOLATION).sum() > _GROSS_SHARE * len(violations):
            start = self._folded(start, random)
        else:
            alpha = self.topology.structure.slots[self.topology.structure.is_amino_acid, CA]
            extra["tether"] = Tether(alpha[alpha >= 0], xyz[alpha[alpha >= 0]], slack=_TETHER_SLACK)
        return self._cooled(start, random, extra)

    def _held(self) -> dict[str, Term]:
        return {} if self.ligands is None else self.ligands.terms()

    def _folded(self, xyz: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The best of a few quick, hot runs without the hydrogens' repulsion."""
        system, tree = self.system, self.system.tree
        schedule = self._stages(_folding_schedule(self._pull), self._folding_effort)
        in_peptide = np.isin(tree.hinge, self.topology.peptides.atoms[:, 1:3]).all(axis=1)
        free = np.flatnonzero((tree.parent >= 0) & ~in_peptide)
        terms = system.terms | self._guides
        results = []
        for _ in range(self._folding_tries):
            dynamics = system.dynamics(xyz)
            dynamics.turn(free, random.uniform(-np.pi, np.pi, len(free)))
            if self._whole:
                dynamics.move_roots(random.normal(0.0, 8.0, (len(tree.free_roots), 3)))
            anneal(dynamics, terms | self._held(), schedule, random)
            results.append(Model(dynamics.xyz, energy_by_term(terms, dynamics.xyz, schedule[-1].weights)))
        return min(results, key=lambda model: model.energy).xyz

    def _cooled(self, xyz: np.ndarray, random: np.random.Generator, extra: dict[str, Term]) -> Model:
        xyz = self.system.anneal(xyz, self._stages(_cooling_schedule(), self._effort), random, extra)
        if self.ligands is not None:
            xyz = self.ligands.with_passengers(xyz)
        weights = WEIGHTS | {"ligand contacts": _LIGAND_WEIGHT, "wall": _WALL_WEIGHT}
        xyz = self._finish.minimise(xyz, _MINIMISER_STEPS, weights, extra | {"wall": self._wall})
        return Model(xyz, self._finish.energies(xyz))

    @staticmethod
    def _stages(schedule: list[Stage], effort: float) -> list[Stage]:
        return [replace(stage, steps=round(stage.steps * effort)) for stage in schedule]


def _links(strength: float) -> dict[str, float]:
    return {name: weight * strength for name, weight in LINK_WEIGHTS.items()} | {"ligand contacts": strength}


def _folding_schedule(pull: float) -> list[Stage]:
    """Weights this small make room temperature hot: at first, chains pass through each other."""

    def weights(*, distances: float, repulsion: float, torsions: float, links: float) -> Weights:
        return _links(links) | {
            "distance restraints": distances * pull * WEIGHTS["distance restraints"],
            "dihedral restraints": 0.2 * WEIGHTS["dihedral restraints"],
            "united repulsion": repulsion * WEIGHTS["repulsion"],
            "peptides": 0.4 * WEIGHTS["peptides"],
            "torsions": torsions * WEIGHTS["torsions"],
            SECONDARY_STRUCTURE: 0.6,
        }

    hot = weights(distances=0.02, repulsion=0.002, torsions=0.35, links=0.01)
    compact = weights(distances=0.2, repulsion=0.25, torsions=0.9, links=0.1)
    hot, compact = {**hot, RESIDUE_PAIRS: 0.02}, {**compact, RESIDUE_PAIRS: 0.6}
    return [
        Stage(0, 1.0, 1.2, hot),
        Stage(600, 1.0, 1.2, hot),
        Stage(800, 1.0, 0.6, compact),
        Stage(96, 0.1, 0.2, compact),  # thermal noise would hide which run has the best fold
    ]


def _cooling_schedule() -> list[Stage]:
    def weights(
        *, distances: float = 1.0, repulsion: float = 1.0, packing: float = 1.0, links: float = 1.0
    ) -> Weights:
        shares = {"distance restraints": distances, "repulsion": repulsion, "packing": packing}
        flexible = {name: w * shares.get(name, 1.0) for name, w in WEIGHTS.items() if name not in COVALENT}
        return flexible | _links(links) | {"tether": _TETHER_WEIGHT}

    return [
        Stage(0, 3.0, 0.416, weights(distances=0.5, repulsion=0.3, packing=0.3, links=0.1)),
        Stage(500, 3.0, 0.32, weights(repulsion=0.7, links=0.5)),
        Stage(3300, 1.1, 0.256, weights()),
        Stage(500, 0.3, 0.16, weights()),
    ]
