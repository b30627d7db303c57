"""What is predicted of a protein before it is folded, and any tool's contact map in that form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit, logit
from scipy.stats import rankdata

from kb.contacts.contact_map import MIN_LISTED_SEPARATION, separations
from kb.contacts.couplings import dca_scores
from kb.folds.distogram import background
from kb.folds.elements import Element, variants
from kb.folds.packing import Packing, predicted_packing

_BLURS = (1.0, 2.5)
_CHANCE_LIMITS = 1e-3, 0.98
_MOST_CONTACTS_PER_RESIDUE = 6
_USUAL_CHANCE, _LEAST_BEST_CHANCE = 0.05, 0.3


@dataclass(frozen=True, eq=False)
class Evidence:
    types: np.ndarray
    """The residue types, all standard."""
    profile: np.ndarray
    """Shape (residues, 20): each type's share of the column."""
    states: np.ndarray
    """Shape (residues, 3): the chances of helix, strand and coil."""
    within: np.ndarray
    """Shape (residues, residues, 4): the chances that two CB atoms are nearer than `distogram.LIMITS`."""
    contacts: np.ndarray
    """The chances of contact that the elements are packed by: 0 for pairs under 6 apart."""

    def __len__(self) -> int:
        return len(self.types)

    @cached_property
    def likeliest_packing(self) -> tuple[tuple[Element, ...], Packing]:
        """The likeliest elements, and how the contacts pack them."""
        elements = variants(self.states)[0]
        return elements, predicted_packing(self.contacts, elements)


def are_probabilities(scores: np.ndarray) -> bool:
    """Whether a map's scores, NaN where it has none, can be chances of contact as they stand."""
    values = np.nan_to_num(scores[np.triu_indices(len(scores), MIN_LISTED_SEPARATION)])
    plausible = values.sum() <= _MOST_CONTACTS_PER_RESIDUE * len(scores) and np.median(values) < _USUAL_CHANCE
    return bool(plausible and values.min() >= 0 and _LEAST_BEST_CHANCE <= values.max() <= 1)


def map_features(scores: np.ndarray, *, by_rank: bool) -> np.ndarray:
    """Shape (residues, residues, features): each pair's score, those around it, and its separation."""
    length = len(scores)
    listed = np.triu(np.isfinite(scores), MIN_LISTED_SEPARATION)
    chances = np.zeros(scores.shape)
    chances[listed] = 1 / (1 + 3 * rankdata(-scores[listed]) / length) if by_rank else scores[listed]
    chances = np.clip(chances + chances.T, *_CHANCE_LIMITS)
    maps = [chances, *(gaussian_filter(chances, blur) for blur in _BLURS), background(length)[..., -1]]
    return np.dstack([*map(logit, maps), np.ones(scores.shape)])


def distances_from_map(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`Evidence.within` for a map. `weights` has shape (2, features, limits): for chances, and for ranks."""
    by_rank = not are_probabilities(scores)
    within = expit(map_features(scores, by_rank=by_rank) @ weights[int(by_rank)])
    near = separations(len(scores)) < MIN_LISTED_SEPARATION
    return np.where(near[..., None], background(len(scores)), np.maximum.accumulate(within, axis=-1))


def covariation(residues: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> float:
    """The strongest L/5 couplings over those of the same columns, each shuffled. About 1 without a signal."""
    pairs = np.triu_indices(residues.shape[1], MIN_LISTED_SEPARATION)
    real, shuffled = (
        np.sort(dca_scores(rows, weights)[pairs])[-max(residues.shape[1] // 5, 1) :].mean()
        for rows in (residues, random.permuted(residues, axis=0))
    )
    return float(real / shuffled) if shuffled > 0 else 0.0
