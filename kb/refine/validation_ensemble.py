"""How well the models of an ensemble agree with each other, and with a reference structure."""

from dataclasses import dataclass

import numpy as np

from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, O
from kb.structure.similarity import Similarity, compare_models, matching_residues
from kb.structure.superposition import best_fit, rmsd, superpose

_ORDERED_RMSF = 1.0
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Mean:
    """Over the models."""

    mean: float
    sd: float

    @classmethod
    def of(cls, values: np.ndarray | list[float]) -> "Mean":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else 0.0)


@dataclass(frozen=True)
class Spread:
    """RMSD of the models to their mean, in angstrom, over the backbone (N, CA, C) or all heavy atoms."""

    backbone: Mean
    heavy: Mean
    ordered_backbone: Mean
    ordered_heavy: Mean


@dataclass(frozen=True)
class Agreement:
    """With the reference. RMSDs are in angstrom, over CA atoms unless named otherwise."""

    residues: int
    rmsd: Mean
    ordered_rmsd: Mean
    ordered_backbone_rmsd: Mean
    ordered_heavy_rmsd: Mean
    tm_score: Mean
    gdt_ts: Mean
    gdt_ha: Mean
    lddt: Mean


def ordered_residues(ca: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For CA atoms of shape (models, residues, 3): the mask of the ordered residues, and every RMSF.

    A residue is ordered if its RMSF is at most 1 A or twice the median, with the models superposed on the
    ordered residues. One whose CA is NaN is not.
    """
    present = np.isfinite(ca).all(axis=(0, 2))
    points, chosen = ca[:, present], np.ones(present.sum(), bool)
    for _ in range(_MOST_ROUNDS):
        fluctuation = np.sqrt(superpose(points, points[0], chosen).var(axis=0).sum(axis=-1))
        previous, chosen = chosen, fluctuation <= max(_ORDERED_RMSF, 2 * np.median(fluctuation))
        if (chosen == previous).all():
            break
    ordered, rmsf = np.zeros(len(present), bool), np.full(len(present), np.nan)
    ordered[present], rmsf[present] = chosen, fluctuation
    return ordered, rmsf


def alpha_carbons(structure: Structure, xyz: np.ndarray) -> np.ndarray:
    """Shape (models, residues, 3); NaN for ligands, a calcium ion among them."""
    atoms = structure.slots[:, CA]
    return np.where(((atoms >= 0) & structure.is_amino_acid)[:, None], xyz[:, atoms], np.nan)


def measure_spread(structure: Structure, xyz: np.ndarray, ordered: np.ndarray) -> Spread:
    def to_mean(residues: np.ndarray, slots: slice) -> Mean:
        atoms = structure.slots[residues, slots]
        points = xyz[:, atoms[atoms >= 0]]
        return Mean.of(rmsd(points, superpose(points, points[0]).mean(axis=0)))

    parts = slice(O), slice(None)
    return Spread(
        *(to_mean(residues, slots) for residues in (structure.is_amino_acid, ordered) for slots in parts)
    )


def measure_agreement(
    structure: Structure, xyz: np.ndarray, ordered: np.ndarray, reference: Structure
) -> tuple[Agreement, list[Similarity], np.ndarray]:
    """The means, each model's scores, and each residue's mean CA distance from the reference."""
    scores = compare_models([structure.moved_to(model) for model in xyz], reference)
    own, theirs = matching_residues(structure.moved_to(xyz[0]), reference).T
    core = ordered[own] if ordered[own].sum() >= 3 else np.ones(len(own), bool)
    atoms, target = structure.slots[own], reference.positions(slice(None))[theirs]
    atoms[structure.types[own] != reference.types[theirs], CB + 1 :] = -1

    def over(slots: slice) -> Mean:
        chosen = (atoms[core, slots] >= 0) & np.isfinite(target[core, slots, 0])
        return Mean.of(rmsd(xyz[:, atoms[core, slots][chosen]], target[core, slots][chosen]))

    ca = xyz[:, atoms[:, CA]]
    rotation, shift = best_fit(ca, target[:, CA], core)
    deviation = np.full(len(ordered), np.nan)
    deviation[own] = np.linalg.norm(ca @ rotation + shift - target[:, CA], axis=-1).mean(axis=0)
    agreement = Agreement(
        residues=len(own),
        rmsd=Mean.of([score.rmsd for score in scores]),
        ordered_rmsd=over(slice(CA, CA + 1)),
        ordered_backbone_rmsd=over(slice(O)),
        ordered_heavy_rmsd=over(slice(None)),
        tm_score=Mean.of([score.tm_score for score in scores]),
        gdt_ts=Mean.of([score.gdt_ts for score in scores]),
        gdt_ha=Mean.of([score.gdt_ha for score in scores]),
        lddt=Mean.of([score.lddt for score in scores]),
    )
    return agreement, scores, deviation
