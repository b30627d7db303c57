"""The eigen-terms of a matrix of squared distances, and coordinates back from one."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from kb.analysis.shape import principal_coordinates, row_blocks, with_fixed_signs
from kb.structure.geometry import dihedral

TERMS = 5
_ROWS_MEASURED = 1000


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Squared distances as the sum of value x vector x vector', the value of largest size first."""

    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    """Shape (terms, points)."""

    def distances(self, terms: int, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Rows of the distance matrix from the first terms; a negative square counts as 0."""
        vectors = self.eigenvectors[:terms]
        return _root((vectors[:, rows].T * self.eigenvalues[:terms]) @ vectors)


@dataclass(frozen=True)
class DistanceErrors:
    """RMS errors in angstrom, over the pairs of different points."""

    by_terms: list[float]
    """With the first 1, 2, ... eigen-terms."""
    from_r2: float
    from_r2_and_pc1: float


def spectrum_of_points(xyz: np.ndarray) -> Spectrum:
    """In linear time: the matrix is r2 1' + 1 r2' - 2 X X', so it acts within the span of five vectors."""
    centred = xyz - xyz.mean(axis=0)
    basis, triangle = np.linalg.qr(np.column_stack([np.ones(len(xyz)), (centred**2).sum(axis=1), centred]))
    core = linalg.block_diag([[0, 1], [1, 0]], -2 * np.eye(3))
    values, mixtures = np.linalg.eigh(triangle @ core @ triangle.T)
    return _largest_terms(values, basis @ mixtures)


def spectrum_of_matrix(distances: np.ndarray) -> Spectrum:
    """The five largest terms. A matrix that no points in space can have has more, which are left out."""
    return _largest_terms(*_extreme_eigenpairs(distances**2, TERMS, "LM"))


def _largest_terms(values: np.ndarray, vectors: np.ndarray) -> Spectrum:
    order = np.argsort(-np.abs(values), kind="stable")[:TERMS]
    return Spectrum(values[order], with_fixed_signs(vectors[:, order]).T)


def _extreme_eigenpairs(matrix: np.ndarray, count: int, which: str) -> tuple[np.ndarray, np.ndarray]:
    """Ascending eigenpairs that include the `count` largest, by size (LM) or by value (LA)."""
    if len(matrix) <= 500:
        return np.linalg.eigh(matrix)
    from scipy.sparse.linalg import eigsh

    return eigsh(matrix, count, which=which, v0=np.random.default_rng(0).random(len(matrix)))


def points_of_matrix(distances: np.ndarray) -> np.ndarray:
    """Coordinates by classical scaling, in the hand that a protein's CA trace would have."""
    gram = distances**2 / -2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = _extreme_eigenpairs(gram, 3, "LA")
    xyz = with_fixed_signs(vectors[:, :-4:-1]) * _root(values[:-4:-1])
    # Distances cannot tell mirror images apart, but torsions along the trace can: they gather near +50
    # degrees in helices and from -170 to -100 in strands, and twice either angle has a positive sine.
    torsions = dihedral(xyz[:-3], xyz[1:-2], xyz[2:-1], xyz[3:])
    return xyz * [1, 1, -1] if np.nansum(np.sin(2 * torsions)) < 0 else xyz


def distance_errors(
    spectrum: Spectrum, xyz: np.ndarray, distances: np.ndarray | None = None
) -> DistanceErrors:
    """Against `distances`, or those of `xyz`. At most 1,000 rows are sampled, so time stays linear."""
    components = principal_coordinates(xyz)
    r2, first = (components**2).sum(axis=1), components[:, 0]
    sample = np.random.default_rng(0).permutation(len(xyz))[:_ROWS_MEASURED]
    terms = range(1, len(spectrum.eigenvalues) + 1)
    sums = np.zeros(len(terms) + 2)
    for block in row_blocks(len(sample), 16 * len(xyz)):
        rows = sample[block]
        true = cdist(xyz[rows], xyz) if distances is None else distances[rows]
        radial = r2[rows, None] + r2
        guesses = [spectrum.distances(count, rows) for count in terms]
        guesses += [_root(radial), _root(radial - 2 * np.outer(first[rows], first))]
        other = rows[:, None] != np.arange(len(xyz))
        sums += [((guess - true) ** 2).sum(where=other) for guess in guesses]
    *by_terms, from_r2, from_both = np.sqrt(sums / (len(sample) * (len(xyz) - 1))).tolist()
    return DistanceErrors(by_terms, from_r2, from_both)


def _root(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(squares, 0))
