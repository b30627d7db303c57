"""Finding the residues of a reference in other structures of the same protein."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, sequence_of
from kb.structure.mapping import align_sequences, chain_residues, identical_residues
from kb.structure.similarity import matching_residues

SHORTEST_CHAIN = 20
"""Shorter chains beside longer ones are taken for ligands."""
_LEAST_COVERAGE = 0.5


def main_chains(protein: Structure) -> Structure:
    """Without peptide ligands."""
    names = [name for name, size in Counter(protein.chain.tolist()).items() if size >= SHORTEST_CHAIN]
    return protein.take_residues(np.isin(protein.chain, names)) if names else protein


def most_typical(proteins: Sequence[Structure]) -> int:
    """The first structure with the commonest number of chains, and the commonest length for that."""
    shapes = [(len(set(protein.chain.tolist())), len(protein.chain)) for protein in proteins]
    chains = Counter(count for count, _ in shapes).most_common(1)[0][0]
    lengths = Counter(length for count, length in shapes if count == chains)
    return shapes.index((chains, max(lengths, key=lambda length: (lengths[length], length))))


def matched_ca(
    models: Sequence[Structure], reference: Structure, *, by_name: bool = False
) -> Iterator[np.ndarray | str]:
    """For each model of one file, its CA atoms in the reference's order (NaN if absent), or why it has none.

    Chains pair by sequence, and copies so that the RMSD is least; with `by_name`, only with their namesakes.
    Models of the same residues keep one pairing, as a chain of a simulation does not become its twin.
    """
    labels, residues = None, np.empty(0, int)
    for model in models:
        try:
            if _labels(model) != labels:
                labels, residues = _labels(model), _matched_residues(model, reference, by_name)
        except InputError as error:
            yield str(error)
        else:
            yield np.where(residues[:, None] >= 0, model.positions(CA)[residues], np.nan)


def _matched_residues(protein: Structure, reference: Structure, by_name: bool) -> np.ndarray:
    if _labels(protein) == _labels(reference) and (by_name or len(set(protein.chain.tolist())) == 1):
        return np.arange(len(reference.chain))
    if by_name:
        parts = [(protein.chain == name, reference.chain == name) for name in set(reference.chain.tolist())]
    else:
        protein = _untethered(protein, reference)
        parts = [(np.ones(len(protein.chain), bool), np.ones(len(reference.chain), bool))]
    residues = np.full(len(reference.chain), -1)
    for own, theirs in parts:
        if own.any():
            pairs = matching_residues(_known(protein, own), _known(reference, theirs), rmsd_decimals=6)
            residues[np.flatnonzero(theirs)[pairs[:, 1]]] = np.flatnonzero(own)[pairs[:, 0]]
    for name in dict.fromkeys(reference.chain.tolist()):
        if (found := np.mean(residues[reference.chain == name] >= 0)) < _LEAST_COVERAGE:
            raise InputError(f"it has only {found:.0%} of the reference's chain {name}")
    return residues


def _known(protein: Structure, residues: np.ndarray) -> Structure:
    """In a CA trace no bond marks a modified residue as an amino acid, so it is passed off as alanine."""
    part = protein.take_residues(residues)
    return replace(part, residue_name=np.where(part.is_amino_acid, part.residue_name, "ALA"))


def _labels(protein: Structure) -> list[list[object]]:
    return [column.tolist() for column in (protein.chain, protein.number, protein.residue_name)]


def _untethered(protein: Structure, reference: Structure) -> Structure:
    """A chain that holds several of the reference's, joined by linkers, is cut between them."""
    units = {sequence_of(reference.types[residues]) for residues in chain_residues(reference).values()}
    names, waiting = protein.chain.astype(object), list(chain_residues(protein).values())
    while waiting and units:
        residues = waiting.pop()
        if len(residues) < 1.7 * min(map(len, units)):
            continue
        sequence = sequence_of(protein.types[residues])
        identical, unit = max((identical_residues(unit, sequence), unit) for unit in units)
        if identical < 0.5 * len(unit):
            continue
        first, last = align_sequences(unit, sequence)[[0, -1], 1]
        if max(first, len(residues) - 1 - last) >= 0.7 * min(map(len, units)):
            halves = np.split(residues, [first if first > len(residues) - 1 - last else last + 1])
            names[halves[1]] = f"part {halves[1][0]}"
            waiting += halves
    return replace(protein, chain=names.astype(str))
