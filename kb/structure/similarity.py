"""How close a model is to a reference: RMSD, TM-score, GDT and lDDT."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, sequence_of
from kb.structure.mapping import align_sequences, chain_residues
from kb.structure.neighbours import pairs_within
from kb.structure.superposition import best_fit, rmsd

LDDT_RADIUS = 15.0
MIN_IDENTITY = 0.3
"""Chains that are less alike than this, over the shorter, are not taken for the same protein."""

_GDT_CUTOFFS = np.array([0.5, 1.0, 2.0, 4.0, 8.0])
_MOST_STARTS = 500
_BATCH_POINTS = 1 << 16


@dataclass(frozen=True)
class Similarity:
    """Scores run from 0 to 1 and, as in TMscore, count the reference's residues that the model lacks."""

    residues: int
    """The number in common."""
    rmsd: float
    """Over the CA atoms in common, in angstrom."""
    tm_score: float
    gdt_ts: float
    gdt_ha: float
    lddt: float
    """Over heavy atoms."""


def compare(model: Structure, reference: Structure) -> Similarity:
    """All scores of a model, whatever its numbering and chain names."""
    return compare_models([model], reference)[0]


def compare_models(models: Sequence[Structure], reference: Structure) -> list[Similarity]:
    """The scores of models that have the same residues."""
    own, theirs = matching_residues(models[0], reference).T
    counted = np.isin(reference.chain, reference.chain[theirs]) & reference.is_amino_acid
    length = int((counted & (reference.slots[:, CA] >= 0)).sum())
    target = reference.positions(slice(None))
    target[~counted] = np.nan
    target[theirs[models[0].types[own] != reference.types[theirs]], CB + 1 :] = np.nan
    present = np.isfinite(target[..., 0])
    moved = np.full((len(models), *target.shape), np.nan)
    moved[:, theirs] = [model.positions(slice(None))[own] for model in models]
    local = lddt(moved[:, present], target[present], np.nonzero(present)[0])
    goal = target[theirs, CA]
    return [
        Similarity(len(own), float(rmsd(ca, goal)), *superposition_scores(ca, goal, length), float(score))
        for ca, score in zip(moved[:, theirs, CA], local, strict=True)
    ]


def matching_residues(model: Structure, reference: Structure, *, rmsd_decimals: int = 1) -> np.ndarray:
    """Shape (pairs, 2): residues of the model and of the reference that correspond and have a CA.

    Chains are paired by sequence, and identical ones by their positions; pairings whose RMSDs agree to
    `rmsd_decimals` go by the chain names.
    """
    ca = model.positions(CA), reference.positions(CA)
    options: dict[tuple[str, str], tuple[int, np.ndarray]] = {}
    for name, own in chain_residues(model).items():
        for other, theirs in chain_residues(reference).items():
            pairs = _aligned(model, own, reference, theirs)
            pairs = pairs[np.isfinite(ca[0][pairs[:, 0], 0] + ca[1][pairs[:, 1], 0])]
            identical = int((model.types[pairs[:, 0]] == reference.types[pairs[:, 1]]).sum())
            if identical >= max(3, MIN_IDENTITY * min(len(own), len(theirs))):
                options[name, other] = identical, pairs
    if not options:
        raise InputError("the reference has no chain with the sequence of the model")
    most = {name: max(n for (own, _), (n, _) in options.items() if own == name) for name, _ in options}
    good = {key: pairs for key, (identical, pairs) in options.items() if identical >= 0.8 * most[key[0]]}
    anchor = max(most, key=most.__getitem__)
    anchors = sorted((key for key in good if key[0] == anchor), key=lambda key: key[0] != key[1])
    # A single chain goes with its namesake or the first copy, so that the choice does not flatter it.
    choices = [_paired_chains(good, key, *ca) for key in anchors[: None if len(most) > 1 else 1]]
    return min(
        choices, key=lambda pairs: round(float(rmsd(ca[0][pairs[:, 0]], ca[1][pairs[:, 1]])), rmsd_decimals)
    )


def _aligned(model: Structure, own: np.ndarray, reference: Structure, theirs: np.ndarray) -> np.ndarray:
    """By sequence; but where the numbers agree as well, they place the ends of gaps better."""
    columns = align_sequences(sequence_of(model.types[own]), sequence_of(reference.types[theirs]))
    pairs = np.column_stack([own[columns[:, 0]], theirs[columns[:, 1]]])
    if not len(pairs):
        return pairs
    shift = int(np.median(reference.number[pairs[:, 1]] - model.number[pairs[:, 0]]))
    _, first, second = np.intersect1d(
        model.number[own] + shift, reference.number[theirs], return_indices=True
    )
    numbered = np.column_stack([own[first], theirs[second]])
    return max(
        numbered, pairs, key=lambda both: (model.types[both[:, 0]] == reference.types[both[:, 1]]).sum()
    )


def _paired_chains(
    options: dict[tuple[str, str], np.ndarray],
    anchor: tuple[str, str],
    mobile: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """With the anchor chains superposed, each other chain takes the nearest that is free."""
    rotation, shift = best_fit(mobile[options[anchor][:, 0]], target[options[anchor][:, 1]])
    moved = mobile @ rotation + shift
    gaps = {key: ((moved[pairs[:, 0]] - target[pairs[:, 1]]) ** 2).mean() for key, pairs in options.items()}
    chosen = [anchor]
    for key in sorted(gaps, key=gaps.__getitem__):
        if all(key[0] != own and key[1] != theirs for own, theirs in chosen):
            chosen.append(key)
    pairs = np.vstack([options[key] for key in chosen])
    return pairs[np.argsort(pairs[:, 0])]


def superposition_scores(
    mobile: np.ndarray, target: np.ndarray, length: int | None = None
) -> tuple[float, float, float]:
    """TM-score, GDT-TS and GDT-HA of paired CA atoms, normalised by `length` (default: their number).

    The search is that of Zhang and Skolnick's TMscore: superpose on fragments, then repeatedly on the atoms
    that came close. A set of atoms that has been tried is not tried again.
    """
    length = length or len(target)
    scale = max(1.24 * np.cbrt(length - 15) - 1.8, 0.5)
    reach = float(np.clip(scale, 4.5, 8.0))
    best_tm, best_counts = 0.0, np.zeros(len(_GDT_CUTOFFS))
    subsets, cutoff = _fragments(len(target)), reach - 1
    tried: set[bytes] = set()
    batch = _BATCH_POINTS // len(target) + 1
    for _ in range(21):
        fresh = []
        for start in range(0, len(subsets), batch):
            rotation, shift = best_fit(mobile, target, np.array(subsets[start : start + batch]))
            gaps = mobile @ rotation + (shift - target)
            squared = np.einsum("...i,...i", gaps, gaps)
            best_tm = max(best_tm, (1 / (1 + squared / scale**2)).sum(axis=1).max())
            best_counts = np.maximum(
                best_counts, [(squared <= d * d).sum(axis=1).max() for d in _GDT_CUTOFFS]
            )
            third = np.sqrt(np.partition(squared, 2, axis=1)[:, 2:3])
            widened = cutoff + 0.5 * np.maximum(np.floor((third - cutoff) / 0.5) + 1, 0)
            for subset in squared < widened**2:
                if (key := subset.tobytes()) not in tried:
                    tried.add(key)
                    fresh.append(subset)
        subsets, cutoff = fresh, reach + 1
    shares = best_counts / length
    return float(best_tm / length), float(shares[1:].mean()), float(shares[:-1].mean())


def _fragments(points: int) -> list[np.ndarray]:
    sizes = {max(points >> halvings, min(4, points)) for halvings in range(5)} | {min(4, points)}
    index = np.arange(points)
    return [
        (index >= start) & (index < start + size)
        for size in sizes
        for start in range(0, points - size + 1, (points - size) // _MOST_STARTS + 1)
    ]


def lddt(xyz: np.ndarray, reference: np.ndarray, residue: np.ndarray) -> np.ndarray:
    """The share of the reference's distances under 15 A, between residues, kept to 0.5, 1, 2 and 4 A.

    `xyz` has shape (..., atoms, 3), with NaN for an atom that the model lacks.
    """
    reference = np.ascontiguousarray(reference, float)
    pairs = pairs_within(reference, LDDT_RADIUS)
    models = np.ascontiguousarray(xyz, float).reshape(-1, *reference.shape)
    kept, total = _count_preserved(models, reference, residue.astype(np.int64), pairs)
    return (kept / (4 * max(total, 1))).reshape(xyz.shape[:-2])


@njit(cache=True)
def _count_preserved(
    models: np.ndarray, reference: np.ndarray, residue: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, int]:
    kept, total = np.zeros(len(models)), 0
    for row in range(len(pairs)):
        a, b = pairs[row, 0], pairs[row, 1]
        if residue[a] != residue[b]:
            total += 1
            wanted = _distance(reference, a, b)
            for model in range(len(models)):
                error = abs(_distance(models[model], a, b) - wanted)
                kept[model] += int(error <= 0.5) + int(error <= 1.0) + int(error <= 2.0) + int(error <= 4.0)
    return kept, total


@njit(cache=True, inline="always")
def _distance(xyz: np.ndarray, a: int, b: int) -> float:
    return np.sqrt((xyz[a, 0] - xyz[b, 0]) ** 2 + (xyz[a, 1] - xyz[b, 1]) ** 2 + (xyz[a, 2] - xyz[b, 2]) ** 2)
