"""Scores for the residue pairs of one chain."""

from dataclasses import dataclass

import numpy as np

MAX_LENGTH = 5000
MIN_LISTED_SEPARATION = 6


@dataclass(frozen=True, eq=False)
class ContactMap:
    sequence: str
    """X where the residue is not known."""
    scores: np.ndarray
    """Symmetric, higher for likelier contacts, and NaN for pairs that have no score."""
    first_number: int = 1
    """The number of the first residue in files."""
    definition: str = "cb"
    """What the scores predict: contacts between CB atoms, or between pseudo-centroids (`"centroid"`)."""

    def __len__(self) -> int:
        return len(self.sequence)

    def ranked(self, nearest: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Indices i < j of the scored pairs that are at least `nearest` apart, best first."""
        first, second = np.nonzero(np.triu(np.isfinite(self.scores), nearest))
        order = np.argsort(-self.scores[first, second], kind="stable")
        return first[order], second[order]


def separations(length: int) -> np.ndarray:
    """The matrix of |i - j|."""
    positions = np.arange(length, dtype=np.int32)
    return np.abs(positions[:, None] - positions)
