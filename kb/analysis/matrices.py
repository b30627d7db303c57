"""Dense matrices with a row and a column for each residue."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from kb.analysis.layered import positive_inverse
from kb.analysis.modes import check_dense
from kb.analysis.residues import heavy_atoms, side_chain_centres
from kb.analysis.shape import row_blocks
from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA

KINDS = (
    "distance",
    "squared",
    "contact",
    "contact-laplacian",
    "squared-laplacian",
    "contact-laplacian-inverse",
    "squared-laplacian-inverse",
)
CONTACT_CUTOFFS = {"ca": 7.3, "side-chain": 6.5, "heavy": 4.5}
"""The ways to measure between residues, each with its default cutoff in angstrom."""


def residue_matrix(protein: Structure, *, kind: str, by: str, cutoff: float) -> np.ndarray:
    """One of the `KINDS` of matrix, for a structure in which every residue has a CA."""
    check_dense(len(protein.number))
    if kind not in KINDS:
        raise InputError(f"unknown kind of matrix {kind!r}; use one of {', '.join(KINDS)}")
    matrix = squared_distances(protein, by)
    if kind == "distance":
        return np.sqrt(matrix, out=matrix)
    if kind.startswith("contact"):
        matrix = (matrix <= cutoff**2).astype(float)
        np.fill_diagonal(matrix, 0)
    if "laplacian" in kind:
        sums = matrix.sum(axis=1)
        np.fill_diagonal(np.subtract(0, matrix, out=matrix), sums)
    return _laplacian_inverse(matrix) if kind.endswith("inverse") else matrix


def squared_distances(protein: Structure, by: str) -> np.ndarray:
    if by == "heavy":
        return _closest_approaches(protein.take_atoms(heavy_atoms(protein)))
    points = protein.positions(CA) if by == "ca" else side_chain_centres(protein)
    return cdist(points, points, "sqeuclidean")


def _closest_approaches(atoms: Structure) -> np.ndarray:
    residues = len(atoms.number)
    starts = np.searchsorted(atoms.residue, np.arange(residues + 1))
    matrix = np.empty((residues, residues))
    for index in range(residues):
        own, later = atoms.xyz[starts[index] : starts[index + 1]], atoms.xyz[starts[index] :]
        nearest = cdist(own, later, "sqeuclidean").min(axis=0)
        matrix[index, index:] = np.minimum.reduceat(nearest, starts[index:-1] - starts[index])
        matrix[index:, index] = matrix[index, index:]
    return matrix


def _laplacian_inverse(laplacian: np.ndarray) -> np.ndarray:
    """The pseudoinverse. The null space is known, a constant on each piece, so no threshold is needed."""
    connected = laplacian[0].all()  # a Laplacian of distances: spare the search
    piece = (
        np.zeros(len(laplacian), int) if connected else connected_components(sparse.csr_array(laplacian))[1]
    )
    share, scale = 1 / np.bincount(piece)[piece], laplacian.diagonal().mean() or 1.0

    def add_projector(matrix: np.ndarray, weight: float) -> np.ndarray:
        for rows in row_blocks(*matrix.shape):
            matrix[rows] += (piece[rows, None] == piece) * (weight * share)
        return matrix

    return add_projector(positive_inverse(add_projector(laplacian, scale)), -1 / scale)
