"""The NMR protocol: fold or loosen a model, cool it in torsion space, and minimise it."""

from dataclasses import dataclass, replace

import numpy as np

from kb.refine.annealer import Stage, anneal
from kb.refine.force_field import WEIGHTS, Statistics
from kb.refine.ligands import Ligands
from kb.refine.system import COVALENT, System
from kb.refine.term import Term, Weights
from kb.refine.wells import DistanceWells, Tether
from kb.structure.chemistry import CA
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.topology import Topology

P = dict(
    tries=2,
    hot=300,
    cool=1100,
    mid=500,
    low=3300,
    end=500,
    dhot=0.02,
    dcool=0.2,
    rhot=0.002,
    rcool=0.25,
    thot=0.35,
    tcool=0.9,
    pace_hot=1.2,
    pace_cool=0.6,
    pace=0.32,
    dmid=0.5,
    rmid=0.3,
    tmid=3.0,
    tlow=1.1,
    tend=0.3,
    mini=200,
    dlow=1.0,
    rlow=0.7,
    hmid=1.0,
    pmid=1.0,
    tether=0.1,
    slack=2.0,
    power=0.5,
    dih=0.2,
    wall=40.0,
)
_GROSS_VIOLATION = 3.0
_WALL_MARGIN, _WALL_SWITCH = 0.3, 0.2
_GROSS_SHARE = 0.1
_USUAL_RESIDUES = 60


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

    `residues` marks the only residues that may move. `effort` scales the number of steps.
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
        effort: float = 1.0,
    ) -> None:
        self.topology, self.distances, self.ligands = topology, distances, ligands
        structure = topology.structure
        mobile = None if residues is None else residues[structure.residue]
        present = None if ligands is None else ~ligands.passengers
        self.system = System(topology, statistics, distances, dihedrals, mobile=mobile, present=present)
        self._whole = residues is None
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
        self._sparseness = float(np.clip(12 * count / max(len(distances), 1), 0.25, 16.0)) ** P["power"]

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
            extra["tether"] = Tether(alpha[alpha >= 0], xyz[alpha[alpha >= 0]], slack=P["slack"])
        return self._cooled(start, random, extra)

    def _held(self) -> dict[str, Term]:
        return {} if self.ligands is None else self.ligands.terms()

    def _folded(self, xyz: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The best of a few quick, hot runs without the hydrogens' repulsion."""
        system, tree = self.system, self.system.tree
        schedule = self._stages(_folding_schedule(self._sparseness), self._folding_effort)
        in_peptide = np.isin(tree.hinge, self.topology.peptides.atoms[:, 1:3]).all(axis=1)
        free = np.flatnonzero((tree.parent >= 0) & ~in_peptide)
        results = []
        for _ in range(int(np.clip(round(P["tries"] * self._sparseness**1.3), 2, 6))):
            dynamics = system.dynamics(xyz)
            dynamics.turn(free, random.uniform(-np.pi, np.pi, len(free)))
            if self._whole:
                dynamics.move_roots(random.normal(0.0, 8.0, (len(tree.free_roots), 3)))
            anneal(dynamics, system.terms | self._held(), schedule, random)
            results.append(Model(dynamics.xyz, system.energies(dynamics.xyz, schedule[-1].weights)))
        return min(results, key=lambda model: model.energy).xyz

    def _cooled(self, xyz: np.ndarray, random: np.random.Generator, extra: dict[str, Term]) -> Model:
        xyz = self.system.anneal(xyz, self._stages(_cooling_schedule(), self._effort), random, extra)
        if self.ligands is not None:
            xyz = self.ligands.with_passengers(xyz)
        xyz = self._finish.minimise(
            xyz,
            P["mini"],
            WEIGHTS | {"ligand contacts": 5.0, "wall": P["wall"]},
            extra | {"wall": self._wall},
        )
        return Model(xyz, self._finish.energies(xyz))

    @staticmethod
    def _stages(schedule: list[Stage], effort: float) -> list[Stage]:
        return [replace(stage, steps=round(stage.steps * effort)) for stage in schedule]


def _links(strength: float) -> dict[str, float]:
    return {
        "link bonds": 20 * strength,
        "link angles": 20 * strength,
        "link torsions": 10 * strength,
        "ligand contacts": strength,
    }


def _folding_schedule(sparseness: float) -> list[Stage]:
    def weights(distance: float, repulsion: float, torsions: float, links: float) -> Weights:
        return _links(links) | {
            "distance restraints": distance * sparseness,
            "dihedral restraints": WEIGHTS["dihedral restraints"] * P["dih"],
            "united repulsion": repulsion,
            "peptides": 10.0,
            "torsions": torsions * WEIGHTS["torsions"],
        }

    hot = weights(5 * P["dhot"], 4 * P["rhot"], P["thot"], 0.01)
    return [
        Stage(0, 1.0, P["pace_hot"], hot),
        Stage(P["hot"], 1.0, P["pace_hot"], hot),
        Stage(P["cool"], 1.0, P["pace_cool"], weights(5 * P["dcool"], 4 * P["rcool"], P["tcool"], 0.1)),
    ]


def _cooling_schedule() -> list[Stage]:
    def weights(distance: float, repulsion: float, links: float, h=1.0, p=1.0) -> Weights:
        scales = {"distance restraints": distance, "repulsion": repulsion, "hydrogen bonds": h, "packing": p}
        flexible = {name: w * scales.get(name, 1.0) for name, w in WEIGHTS.items() if name not in COVALENT}
        return flexible | _links(links) | {"tether": P["tether"]}

    return [
        Stage(
            0,
            P["tmid"],
            P["pace"] * 1.3,
            weights(P["dmid"], P["rmid"], 0.1, P["hmid"], P["pmid"] * P["rmid"]),
        ),
        Stage(P["mid"], P["tmid"], P["pace"], weights(P["dlow"], P["rlow"], 0.5)),
        Stage(P["low"], P["tlow"], P["pace"] * 0.8, weights(P["dlow"], 1.0, 1.0)),
        Stage(P["end"], P["tend"], P["pace"] * 0.5, weights(1.0, 1.0, 1.0)),
    ]
