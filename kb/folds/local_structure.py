"""Each residue's distribution of phi and psi, from the database, the family and the secondary structure."""

import numpy as np

from kb.statistics.torsions import BINS, Pair
from kb.structure.chemistry import OTHER, PROLINE

ANGLES = (np.arange(BINS) + 0.5) * (2 * np.pi / BINS) - np.pi
"""The centres of the bins."""
_QUERY_SHARE = 0.3
_SHARPNESS = 1.5
"""Neighbours tend to share their state, which makes each surer than it is alone."""


def _peak(phi: float, psi: float, phi_width: float, psi_width: float) -> np.ndarray:
    def bell(centre: float, width: float) -> np.ndarray:
        return np.exp((np.cos(ANGLES - np.radians(centre)) - 1) / np.radians(width) ** 2)

    return np.outer(bell(phi, phi_width), bell(psi, psi_width))


def _normalised(maps: np.ndarray) -> np.ndarray:
    return maps / maps.sum(axis=(-1, -2), keepdims=True)


def torsion_maps(
    potentials: np.ndarray, types: np.ndarray, profile: np.ndarray, states: np.ndarray
) -> np.ndarray:
    """Shape (residues, `BINS`, `BINS`): the probability of each phi and psi.

    `potentials` are the database's, `profile` has each column's share of the 20 types, and `states` the
    chances of helix, strand and coil.
    """
    shares = (1 - _QUERY_SHARE) * profile + _QUERY_SHARE * np.eye(OTHER)[types]
    shares[types == PROLINE] = np.eye(OTHER)[PROLINE]
    before_proline = np.append(shares[1:, PROLINE], 0)[:, None, None]
    plain, special = (
        np.tensordot(shares, np.exp(-potentials[pair]), 1)
        for pair in (Pair.PHI_PSI, Pair.PHI_PSI_BEFORE_PROLINE)
    )
    maps = (1 - before_proline) * plain + before_proline * special
    helix = _peak(-63, -42, 14, 14)
    by_state = np.array([helix + 1e-3, _peak(-120, 135, 35, 28) + 3e-3, 1 - 0.93 * helix])
    return _normalised(np.einsum("rs,rsab->rab", states**_SHARPNESS, _normalised(maps[:, None] * by_state)))


def sample_torsions(maps: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shape (residues, 2): a phi and psi drawn from each map."""
    cumulative = maps.reshape(len(maps), -1).cumsum(axis=1)
    cells = (cumulative < random.random((len(maps), 1)) * cumulative[:, -1:]).sum(axis=1)
    return ANGLES[np.column_stack(np.divmod(cells, BINS))]
