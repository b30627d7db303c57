"""Comparing models with a known structure, by superposition and by topology."""

from dataclasses import dataclass

import numpy as np

from kb.folds.assignment import assign_topology, filled_trace
from kb.folds.elements import elements_of, trace_letters
from kb.structure.similarity import superposition_scores
from kb.structure.superposition import rmsd


@dataclass(frozen=True)
class Comparison:
    tm_score: float
    rmsd: float
    """Over the CA atoms that both have."""
    true_fold: bool


class Reference:
    """`ca` has a row for each position of the query, NaN where the structure has no residue."""

    def __init__(self, ca: np.ndarray) -> None:
        self.ca, self.elements = ca, elements_of(trace_letters(ca))
        self.topology = assign_topology(filled_trace(ca), self.elements)

    def is_true_fold(self, ca: np.ndarray) -> bool:
        """Do the residues of the reference's elements give its topology string in this model too?

        So a fold is judged by where the chain runs, whether or not each strand and helix is regular.
        """
        return len(self.elements) > 1 and assign_topology(filled_trace(ca), self.elements) == self.topology

    def compare(self, ca: np.ndarray) -> Comparison:
        known = np.isfinite(self.ca[:, 0])
        both = known & np.isfinite(ca[:, 0])
        if both.sum() < 3:
            return Comparison(0.0, np.nan, False)
        tm_score = superposition_scores(ca[both], self.ca[both], int(known.sum()))[0]
        return Comparison(tm_score, float(rmsd(ca[both], self.ca[both])), self.is_true_fold(ca))
