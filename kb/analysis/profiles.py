"""One number for each residue of a structure, in several ways, and how those agree."""

import numpy as np
from Bio.SeqUtils.ProtParamData import kd
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist

from kb.analysis.elastic import gnm_fluctuations
from kb.analysis.shape import correlations, principal_coordinates, row_blocks
from kb.analysis.springs import Network
from kb.structure.chemistry import LETTERS

CUTOFF = 7.3
_HYDROPATHY = np.array([kd.get(letter, 0.0) for letter in LETTERS])
_INVERTED = ("contact_number", "weighted_contact_number")
COMPONENTS = ("pc1", "pc2", "pc3")


def structure_profiles(
    ca: np.ndarray, types: np.ndarray, b_factor: np.ndarray, *, chain: np.ndarray, cutoff: float = CUTOFF
) -> dict[str, np.ndarray]:
    """The profiles by name. `chain` labels each residue's chain, as contact order is within one."""
    components, network = principal_coordinates(ca), Network.within(ca, cutoff)
    first, second = network.pairs.T
    separation = (second - first) * ((second - first > 2) & (chain[first] == chain[second]))
    _, member, lengths = np.unique(chain, return_inverse=True, return_counts=True)
    return {
        "b_factor": b_factor,
        "gnm": gnm_fluctuations(network),
        "r2": (components**2).sum(axis=1),
        **dict(zip(COMPONENTS, components.T, strict=True)),
        "contact_number": np.bincount(network.pairs.ravel(), minlength=len(ca)),
        "weighted_contact_number": _weighted_contact_numbers(ca),
        "contact_eigenvector": _principal_eigenvector(network),
        "contact_order": np.bincount(network.pairs.ravel(), separation.repeat(2), len(ca)) / lengths[member],
        "hydrophobicity": _HYDROPATHY[types],
    }


def profile_correlations(profiles: dict[str, np.ndarray]) -> tuple[list[str], np.ndarray]:
    """Names and Pearson's r for the profiles and for the inverses of the contact numbers."""
    columns = dict(profiles)
    for name in _INVERTED:
        # A residue with no contact counts as the loosest of the others.
        least = np.where(profiles[name] > 0, profiles[name], np.inf).min()
        columns[f"1/{name}"] = 1 / np.maximum(profiles[name], least)
    return list(columns), correlations(np.column_stack(list(columns.values())))


def _weighted_contact_numbers(ca: np.ndarray) -> np.ndarray:
    """The sum of 1 / distance^2 over all other residues."""
    sums = np.empty(len(ca))
    for rows in row_blocks(len(ca), len(ca)):
        squares = cdist(ca[rows], ca, "sqeuclidean")
        sums[rows] = np.reciprocal(squares, out=squares, where=squares > 0).sum(axis=1)
    return sums


def _principal_eigenvector(network: Network) -> np.ndarray:
    if not len(network.pairs):
        return np.zeros(len(network))
    return np.abs(eigsh(network.contacts, 1, which="LA", v0=np.ones(len(network)), tol=1e-10)[1][:, 0])
