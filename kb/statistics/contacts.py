"""Contacts between residues: the definitions, and what is counted for each chain."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kb.structure.chain import Chain
from kb.structure.chemistry import CA, CB, OTHER
from kb.structure.geometry import pseudo_centroids

CUTOFF = 8.0
MIN_SEPARATION = 4
DEFINITIONS = ("centroid", "cb")
"""Between pseudo-centroids, or between CB atoms (CA for glycine)."""


@dataclass(frozen=True, eq=False)
class ChainContacts:
    """One chain's contacts under one definition."""

    unbroken: bool
    by_rank: np.ndarray
    """Contacts of each residue, in descending order."""
    by_separation: np.ndarray
    """Contacts at each sequence separation from 0, without trailing zeros."""

    @property
    def length(self) -> int:
        return len(self.by_rank)

    @property
    def count(self) -> int:
        return int(self.by_separation.sum())


def contact_points(chain: Chain, definition: str) -> np.ndarray:
    """Shape (residues, 3): the point that stands for each residue."""
    ca = chain.xyz[:, CA].astype(np.float64)
    if definition == "centroid":
        return pseudo_centroids(ca, chain.linked)
    return np.where(np.isnan(chain.xyz[:, CB]), ca, chain.xyz[:, CB])


@lru_cache(maxsize=len(DEFINITIONS))  # a loader asks twice for each chain
def contact_pairs(chain: Chain, definition: str) -> np.ndarray:
    """Shape (contacts, 2): residues i < j that are in contact."""
    from kb.structure.neighbours import pairs_within  # reading stored contacts should not load Numba

    pairs = pairs_within(contact_points(chain, definition), CUTOFF)
    pairs = pairs.compress(pairs[:, 1] - pairs[:, 0] >= MIN_SEPARATION, axis=0)
    pairs.flags.writeable = False
    return pairs


def count_chain_contacts(chain: Chain, definition: str) -> ChainContacts:
    pairs = contact_pairs(chain, definition)
    per_residue = np.bincount(pairs.ravel(), minlength=len(chain))
    return ChainContacts(
        bool(chain.linked[:-1].all()), np.sort(per_residue)[::-1], np.bincount(pairs[:, 1] - pairs[:, 0])
    )


def count_residue_pairs(chain: Chain, definition: str) -> np.ndarray:
    """Shape (20, 20): contacts by the type of the earlier and of the later residue."""
    first, second = chain.types[contact_pairs(chain, definition)].astype(int).T
    kinds = OTHER + 1
    return np.bincount(first * kinds + second, minlength=kinds**2).reshape(kinds, kinds)[:OTHER, :OTHER]
