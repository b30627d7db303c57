"""What an energy term is, and a weighted sum of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

SKIN = 1.0
"""Neighbour lists reach this much further than their terms, in angstrom."""
ROOM_KT = 0.6
"""In kcal/mol; it turns statistics into energies."""

Weights = Mapping[str, float]


class Term(ABC):
    """An energy in kcal/mol, as a function of float64 coordinates of shape (atoms, 3)."""

    stride = 1
    """Dynamics applies a smooth and costly term only once in this many steps, that much more strongly."""

    def refresh(self, xyz: np.ndarray) -> None:  # noqa: B027
        """Renew the neighbour list, if there is one. It holds until some atom has moved by half of `SKIN`."""

    @abstractmethod
    def add(self, xyz: np.ndarray, gradient: np.ndarray, weight: float) -> float:
        """Add `weight` times the gradient to `gradient`, and return the energy without the weight."""


def energy_by_term(terms: Mapping[str, Term], xyz: np.ndarray, weights: Weights) -> dict[str, float]:
    """The weighted energy of each term that has a weight."""
    xyz = np.ascontiguousarray(xyz, float)
    energies = {}
    for name, term in terms.items():
        if weight := weights.get(name):
            term.refresh(xyz)
            energies[name] = weight * term.add(xyz, np.zeros_like(xyz), weight)
    return energies
