"""Redundancy among the rows of an alignment, given as residue types of shape (rows, columns)."""

import numpy as np

from kb.structure.chemistry import OTHER

GAP = OTHER
STATES = GAP + 1


def sequence_weights(residues: np.ndarray, *, identity: float = 0.8) -> np.ndarray:
    """For each row, 1 over the number of rows that match it in at least `identity` of the columns."""
    needed = np.ceil(identity * residues.shape[1] - 1e-9)
    return 1 / np.array([((residues == row).sum(axis=1) >= needed).sum() for row in residues])


def column_frequencies(residues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (columns, 21): the weighted share of each residue type, and last of gaps."""
    return np.array([np.bincount(column, weights, STATES) for column in residues.T]) / weights.sum()
