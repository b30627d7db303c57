"""The energy under which models are refined without restraints."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from kb.refine.force_field import Statistics
from kb.refine.model_non_local import group_term, non_local_term, residue_term
from kb.refine.system import System
from kb.refine.term import Weights
from kb.statistics import non_local
from kb.statistics.hydrogen_bonds import hydrogen_bond_profiles
from kb.statistics.torsions import torsion_potentials
from kb.structure.topology import Topology

FITTED_TERMS = ("torsions", "hydrogen bonds", "atom distances", "group surroundings", "residue positions")
COVALENT_WEIGHTS = {"bonds": 300.0, "angles": 80.0, "impropers": 60.0, "methyls": 4.0}
"""For minimisation. Torsion dynamics needs only the links."""
_FIXED_WEIGHTS = {"peptides": 25.0, "repulsion": 3.0, "packing": 1.0}


@dataclass(frozen=True, eq=False)
class Fit:
    """What is fitted so that models move towards their crystal structures."""

    weights: np.ndarray
    """Of `FITTED_TERMS`."""
    packing: np.ndarray
    """Tables for `kb.refine.packing`. They also undo what the statistical terms count twice."""

    @classmethod
    def shipped(cls) -> Self:
        with (files("kb") / "data" / "model_force_field.npz").open("rb") as file:
            arrays = np.load(file)
            return cls(arrays["weights"], arrays["packing"].astype(float))

    @property
    def all_weights(self) -> Weights:
        return _FIXED_WEIGHTS | dict(zip(FITTED_TERMS, self.weights.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class ModelForceField:
    """Tables that hold for any protein."""

    statistics: Statistics
    atom_distances: np.ndarray
    group_surroundings: np.ndarray
    residue_positions: np.ndarray
    weights: Weights
    """Of the terms that act both in dynamics and in minimisation."""

    @classmethod
    def from_tallies(cls, tally: Callable[[str], np.ndarray], fit: Fit | None = None) -> Self:
        """`tally` is `KnowledgeBase.tally`."""
        fit = fit or Fit.shipped()
        return cls(
            Statistics(
                torsions=torsion_potentials(tally("torsion_pairs")),
                hydrogen_bonds=hydrogen_bond_profiles(tally("hydrogen_bonds")),
                packing=fit.packing,
            ),
            non_local.atom_distances(tally("atom_distances")),
            non_local.group_surroundings(tally("group_surroundings")),
            non_local.residue_positions(tally("residue_positions")),
            fit.all_weights,
        )

    def system(self, topology: Topology, *, mobile: np.ndarray | None = None) -> System:
        system = System(topology, self.statistics, mobile=mobile)
        system.terms["atom distances"] = non_local_term(topology, self.atom_distances)
        system.terms["group surroundings"] = group_term(topology, self.group_surroundings)
        system.terms["residue positions"] = residue_term(topology, self.residue_positions)
        return system
