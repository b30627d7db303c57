"""The one mapping between sequences, and through it between a sequence and a structure."""

from functools import cache
from typing import Any

import numpy as np

from kb.structure.atoms import Structure
from kb.structure.chemistry import sequence_of, sequence_types


@cache
def _aligner() -> Any:
    from Bio.Align import PairwiseAligner, substitution_matrices

    scores = substitution_matrices.load("BLOSUM62")
    return PairwiseAligner(
        substitution_matrix=scores, open_gap_score=-11, extend_gap_score=-0.5, end_gap_score=0
    )


def align_sequences(first: str, second: str) -> np.ndarray:
    """Shape (pairs, 2): the positions that correspond. Overhanging ends are free."""
    if not first or not second:
        return np.empty((0, 2), int)
    if (start := second.find(first)) >= 0:
        return np.arange(len(first))[:, None] + [0, start]
    if (start := first.find(second)) >= 0:
        return np.arange(len(second))[:, None] + [start, 0]
    standard = (sequence_of(sequence_types(sequence)) for sequence in (first, second))
    columns = _aligner().align(*standard)[0].indices.T
    return columns[(columns >= 0).all(axis=1)]


def identical_residues(first: str, second: str) -> int:
    """The number of aligned positions that hold the same letter."""
    return sum(first[i] == second[j] for i, j in align_sequences(first, second).tolist())


def chain_residues(structure: Structure) -> dict[str, np.ndarray]:
    """By chain name, the indices of the chain's amino acids."""
    residues = np.flatnonzero(structure.is_amino_acid)
    names = structure.chain[residues]
    return {name: residues[names == name] for name in dict.fromkeys(names.tolist())}


def map_sequence(sequence: str, structure: Structure, *, chain: str | None = None) -> np.ndarray:
    """Per position of `sequence`, the index of its residue or -1, in `chain` or the best-matching one."""
    best, most = np.full(len(sequence), -1), 0
    for name, residues in chain_residues(structure).items():
        if chain not in (None, name):
            continue
        observed = sequence_of(structure.types[residues])
        if (identical := identical_residues(sequence, observed)) > most:
            pairs = align_sequences(sequence, observed)
            best, most = np.full(len(sequence), -1), identical
            best[pairs[:, 0]] = residues[pairs[:, 1]]
    return best
