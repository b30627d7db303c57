"""Scoring models by the database and by the contacts, and ranking them by the geometric mean."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kb.folds.distogram import Distogram, information
from kb.statistics.scoring import Scorer
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB

_SOFTNESS = 0.1
_POOR_ENERGY, _GOOD_ENERGY = 3.0, -5.0
"""The database's scores per residue that give structure scores of 0 and 1."""


@dataclass(frozen=True)
class Scores:
    """Both are positive, and higher for a better model."""

    structure: float
    contact: float
    """About 1 for a model that meets the predicted distances as well as they expect to be met."""

    @property
    def combined(self) -> float:
        return math.sqrt(self.structure * self.contact)


@dataclass(frozen=True, eq=False)
class Candidate:
    ca: np.ndarray
    scores: Scores
    origin: str
    """The topology string of the lattice fold that it started from, or `contacts`."""
    main_chain: np.ndarray | None = None
    """Shape (residues, 5, 3): N, CA, C, O and CB. None for a CA model."""


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -candidate.scores.combined)


class Judge:
    """Scores the models of one protein. `scorer` is the database's, for backbones."""

    def __init__(self, types: np.ndarray, within: np.ndarray, scorer: Scorer) -> None:
        self._types, self._scorer = types, scorer
        self._distogram = Distogram(np.arange(len(types)), within, funnel=0.0)
        self.information = information(within)

    def scores(self, energy: float, cb: np.ndarray) -> Scores:
        """From the database's score, and CB atoms that are NaN where the model lacks a residue."""
        far_away = 1000.0 + 20.0 * np.arange(len(cb))[:, None]
        cb = np.ascontiguousarray(np.where(np.isnan(cb), far_away, cb), float)
        gain = -self._distogram.add(cb, np.zeros_like(cb), 0.0)
        structure = (_POOR_ENERGY - energy / len(cb)) / (_POOR_ENERGY - _GOOD_ENERGY)
        return Scores(
            _positive(structure), _positive(gain / self.information) if self.information > 0 else 1.0
        )

    def trace(self, ca: np.ndarray, cb: np.ndarray, origin: str) -> Candidate:
        return Candidate(ca, self.scores(self._scorer.score_backbone(self._types, ca), cb), origin)

    def chain(self, main_chain: np.ndarray, origin: str) -> Candidate:
        scores = self.scores(self._scorer.score_backbone(self._types, main_chain), main_chain[:, CB])
        # A view would come back from a worker in another layout, and sums over it would round differently.
        return Candidate(main_chain[:, CA].copy(), scores, origin, main_chain)

    def decoy(self, model: Structure, ca: np.ndarray, cb: np.ndarray) -> Candidate:
        """Someone else's model, which may lack residues; `ca` and `cb` are by position in the protein."""
        energy = float(np.sum(list(self._scorer.profiles(model).values())))
        return Candidate(ca, self.scores(energy, cb), "")


def _positive(value: float) -> float:
    """Nearly the value itself, but it approaches 0 instead of passing it, and so keeps the order."""
    return (value + math.hypot(value, _SOFTNESS)) / 2
