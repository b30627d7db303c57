"""A molecule made ready for annealing and minimisation: its terms, its tree and which atoms move."""

from collections.abc import Mapping, Sequence

import numpy as np

from kb.refine.annealer import Stage, anneal
from kb.refine.atom_types import AtomTypes
from kb.refine.dynamics import Dynamics
from kb.refine.force_field import WEIGHTS, Statistics, energy_terms
from kb.refine.minimise import minimise
from kb.refine.repulsion import Repulsion
from kb.refine.term import Term, Weights, energy_by_term
from kb.refine.torsion_terms import TorsionWells
from kb.refine.tree import build_tree
from kb.refine.wells import AngleWells, DistanceWells, Tether
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.templates import Terms
from kb.structure.topology import Topology

COVALENT = ("bonds", "angles", "impropers", "methyls")
"""The terms that torsion dynamics leaves constant."""
LINK_WEIGHTS = {"link bonds": 20.0, "link angles": 20.0, "link torsions": 10.0}
_REGULARISE_STEPS = 100


class System:
    """`terms` holds those of `WEIGHTS`, and four for torsion dynamics alone: "united repulsion", without
    hydrogens, and "link bonds", "link angles" and "link torsions", which close what the tree leaves open.

    `mobile` marks the atoms that move. Atoms outside `present` are passed through, and stay where they are.
    """

    def __init__(
        self,
        topology: Topology,
        statistics: Statistics,
        distances: DistanceRestraints | None = None,
        dihedrals: DihedralRestraints | None = None,
        *,
        mobile: np.ndarray | None = None,
        present: np.ndarray | None = None,
    ) -> None:
        everything = np.ones(len(topology.built), bool)
        present = everything if present is None else present
        self.topology, self.types = topology, AtomTypes(topology)
        self.mobile = present & (everything if mobile is None else mobile)
        self.tree = build_tree(self.types, self.mobile)
        self.terms = energy_terms(self.types, statistics, distances, dihedrals)
        if not present.all():
            self.terms["repulsion"] = Repulsion(self.types, present)
        self.terms["united repulsion"] = Repulsion(self.types, present, united=True)
        if bonds := self._open(topology.bonds):
            self.terms["link bonds"] = DistanceWells.of_bonds(bonds, switch=1.0)
            self.terms["link angles"] = AngleWells(self._open(topology.angles))
            self.terms["link torsions"] = TorsionWells.of_terms(self._open(topology.impropers))

    def dynamics(self, xyz: np.ndarray) -> Dynamics:
        return Dynamics(self.tree, xyz, self.types.hydrogen)

    def anneal(
        self,
        xyz: np.ndarray,
        schedule: Sequence[Stage],
        random: np.random.Generator,
        extra: Mapping[str, Term] | None = None,
    ) -> np.ndarray:
        """The coordinates after torsion dynamics, with `extra` terms that the schedule may name."""
        dynamics = self.dynamics(xyz)
        anneal(dynamics, {**self.terms, **(extra or {})}, schedule, random)
        return dynamics.xyz

    def minimise(
        self, xyz: np.ndarray, steps: int, weights: Weights = WEIGHTS, extra: Mapping[str, Term] | None = None
    ) -> np.ndarray:
        return minimise({**self.terms, **(extra or {})}, weights, xyz, steps=steps, mobile=self.mobile)

    def regularised(self, xyz: np.ndarray) -> np.ndarray:
        """Close to `xyz`, with the ideal bonds and angles that torsion dynamics will then keep."""
        heavy = np.flatnonzero(~self.types.hydrogen)
        weights = {name: WEIGHTS[name] for name in COVALENT} | {"tether": 0.5}
        return self.minimise(xyz, _REGULARISE_STEPS, weights, {"tether": Tether(heavy, xyz[heavy])})

    def energies(self, xyz: np.ndarray, weights: Weights = WEIGHTS) -> dict[str, float]:
        return energy_by_term(self.terms, xyz, weights)

    def _open(self, terms: Terms) -> Terms:
        cut = self.tree.spans_a_cut(terms.atoms, self.types.bonded)
        return Terms(terms.atoms[cut], terms.ideal[cut])
