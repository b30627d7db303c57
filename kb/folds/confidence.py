"""How likely the best model is to have the right fold."""

from dataclasses import dataclass
from enum import StrEnum
from importlib.resources import files

import numpy as np
from scipy.special import ndtr

from kb.folds.ranking import Judge
from kb.folds.search import Search
from kb.structure.similarity import superposition_scores

RIGHT_FOLD = 0.5
"""The TM-score from which a model counts as having the fold."""
CONFIDENT, SUPPORTED = 0.7, 0.15
LEAST_COVARIATION = 1.2
_RIVAL_SHARE = 3 / 16


class Verdict(StrEnum):
    CONFIDENT = "confident"
    TENTATIVE = "tentative"
    NO_FOLD = "no fold"

    @classmethod
    def of(cls, confidence: float) -> "Verdict":
        return (
            cls.CONFIDENT
            if confidence >= CONFIDENT
            else cls.TENTATIVE
            if confidence >= SUPPORTED
            else cls.NO_FOLD
        )


@dataclass(frozen=True)
class Calibration:
    """What `benchmarks/fold_fit.py` fits on the training families."""

    map_weights: np.ndarray
    """For `kb.folds.evidence.distances_from_map`."""
    tm_weights: np.ndarray
    tm_error: float
    """The regression of the TM-score on `signs`, and its SD on families that were left out."""

    @classmethod
    def bundled(cls) -> "Calibration":
        with (files("kb") / "data" / "fold_calibration.npz").open("rb") as file, np.load(file) as arrays:
            return cls(arrays["map_weights"], arrays["tm_weights"], float(arrays["tm_error"]))

    def expected_tm_score(self, signs: np.ndarray) -> float:
        return float(np.clip(signs @ self.tm_weights, 0.1, 0.9))

    def confidence(self, expected_tm_score: float) -> float:
        return float(ndtr((expected_tm_score - RIGHT_FOLD) / self.tm_error))


def signs(search: Search, judge: Judge) -> np.ndarray:
    """What tells of success without the answer: how much the contacts say, the best model's structure
    score, and how closely the best independent runs came to it.

    The contact score does not: weak contacts are met as easily as strong ones.
    """
    best = search.backbones[0]
    count = max(round(_RIVAL_SHARE * len(search.independent)), 2)
    rivals = [other for other in search.independent if other is not best][:count]
    agreement = np.mean([superposition_scores(other.ca, best.ca)[0] for other in rivals] or [0.0])
    information = np.log1p(max(judge.information, 0.0) / len(best.ca))
    return np.array([1.0, information, best.scores.structure, agreement])
