"""Scores for pairs of alignment columns: mutual information, its variants, and direct couplings."""

import math

import numpy as np

from kb.statistics.alignments import (
    GAP,
    STATES,
    STRIPE_COLUMNS,
    Stripes,
    column_frequencies,
    pair_frequencies,
)

RIDGE = 6.0
"""Added to the covariance's diagonal, over the root of the effective number of sequences."""

_ROW_SPACE_BELOW = 0.6  # rows per variable at which the two ways to invert take equally long


def mutual_information(
    residues: np.ndarray, weights: np.ndarray, *, pseudocount: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """M = S(i) + S(j) - S(i, j) and the joint entropy S(i, j), in base 21.

    The pseudocount is spread evenly over the 21 states, or over the 441 pairs of states.
    """
    total, columns = float(weights.sum()), residues.shape[1]

    def entropy_terms(frequencies: np.ndarray, states: int) -> np.ndarray:
        shares = (frequencies * total + pseudocount / states) / (total + pseudocount)
        return shares * np.log(shares + 1e-30) / -math.log(STATES)

    entropy = entropy_terms(column_frequencies(residues, weights), STATES).sum(axis=1)
    joint = np.zeros((columns, columns))
    for start, stripe in pair_frequencies(residues, weights):
        joint[start : start + len(stripe), start:] = block_sums(entropy_terms(stripe, STATES**2))
    joint = mirrored(joint)
    return entropy[:, None] + entropy - joint, joint


def block_sums(stripe: np.ndarray) -> np.ndarray:
    """A stripe summed over both states."""
    return stripe.sum(axis=1).sum(axis=2, dtype=float)


def mirrored(upper: np.ndarray) -> np.ndarray:
    """The symmetric matrix with this upper triangle."""
    return np.triu(upper) + np.triu(upper, 1).T


def _means(scores: np.ndarray) -> np.ndarray:
    return (scores.sum(axis=1) - scores.diagonal()) / (len(scores) - 1)


def product_corrected(scores: np.ndarray) -> np.ndarray:
    """Scores less the average product correction (APC): mean(i) mean(j) / mean, without the diagonal."""
    means = _means(scores)
    return scores - np.outer(means, means) / (means.mean() or 1.0)


def sum_corrected(scores: np.ndarray) -> np.ndarray:
    """Scores less the average sum correction (ASC): mean(i) + mean(j) - mean."""
    means = _means(scores)
    return scores - (means[:, None] + means - means.mean())


def partial_correlations(matrix: np.ndarray) -> np.ndarray:
    """-W(i, j) / sqrt(W(i, i) W(j, j)), where W is the Moore-Penrose inverse of a symmetric matrix."""
    inverse = np.linalg.pinv(matrix, rcond=1e-6, hermitian=True)
    scale = np.sqrt(np.abs(inverse.diagonal()))
    scale[scale == 0] = np.inf
    return -inverse / np.outer(scale, scale)


def direct_couplings(residues: np.ndarray, weights: np.ndarray) -> Stripes:
    """Minus the inverse of the regularised covariance of the columns' 21 indicators, for i < j."""
    frequencies = column_frequencies(residues, weights).astype(np.float32).ravel()
    invert = _invert_by_rows if len(residues) < _ROW_SPACE_BELOW * len(frequencies) else _invert_by_columns
    return invert(residues, weights, frequencies, float(RIDGE / np.sqrt(weights.sum())))


def _invert_by_rows(residues: np.ndarray, weights: np.ndarray, means: np.ndarray, ridge: float) -> Stripes:
    """Woodbury's identity: inv(X X' + r) = (1 - X inv(X' X + r) X') / r needs only a rows x rows factor."""
    from scipy.linalg import blas, lapack

    rows, columns = residues.shape
    roots = np.sqrt(weights / weights.sum()).astype(np.float32)
    centred = np.zeros((columns * STATES, rows), np.float32)
    centred[residues + STATES * np.arange(columns), np.arange(rows)[:, None]] = roots[:, None]
    transposed = blas.sger(-1.0, roots, means, a=centred.T, overwrite_a=True)
    gram = blas.ssyrk(1.0, transposed, lower=True)
    gram[np.diag_indices(len(gram))] += ridge
    factor, _ = lapack.spotrf(gram, lower=True, overwrite_a=True)
    factor, _ = lapack.strtri(factor, lower=True, overwrite_c=True)
    whitened = blas.strmm(ridge**-0.5, factor, transposed, lower=True, overwrite_b=True).T
    for start in range(0, columns, STRIPE_COLUMNS):
        rest = whitened[start * STATES :]
        stripe = rest[: STRIPE_COLUMNS * STATES] @ rest.T
        yield start, stripe.reshape(-1, STATES, columns - start, STATES)


def _invert_by_columns(residues: np.ndarray, weights: np.ndarray, means: np.ndarray, ridge: float) -> Stripes:
    from scipy.linalg import lapack

    size = len(means)
    matrix = np.zeros((size, size), np.float32)
    bounds = []
    for start, stripe in pair_frequencies(residues, weights):
        low, high = start * STATES, (start + len(stripe)) * STATES
        matrix[low:high, low:] = stripe.reshape(high - low, -1) - np.outer(means[low:high], means[low:])
        bounds.append((low, high))
    matrix[np.diag_indices(size)] += ridge
    factor, _ = lapack.spotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    inverse = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
    for low, high in bounds:
        yield low // STATES, -inverse[low:high, low:].reshape((high - low) // STATES, STATES, -1, STATES)


def coupling_norms(stripe: np.ndarray) -> np.ndarray:
    """The Frobenius norm of each pair's couplings between amino acids; gaps are left out."""
    return np.sqrt(np.square(stripe[:, :GAP]).sum(axis=1)[..., :GAP].sum(axis=2))


def dca_scores(residues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    norms = np.zeros((residues.shape[1],) * 2)
    for start, stripe in direct_couplings(residues, weights):
        norms[start : start + len(stripe), start:] = coupling_norms(stripe)
    return product_corrected(mirrored(norms))


def paper_scores(residues: np.ndarray, weights: np.ndarray, method: str) -> np.ndarray:
    """One of `mi`, `mir`, `mip`, `mia` and `partial`."""
    information, joint = mutual_information(residues, weights)
    if method == "mir":
        return information / joint
    if method == "mip":
        return product_corrected(information)
    if method == "mia":
        return sum_corrected(information)
    if method == "partial":
        return partial_correlations(information / joint)
    return information


def bytes_needed(rows: int, columns: int, *, direct: bool) -> int:
    """A bound on the working memory of `dca_scores` (`direct`) or `paper_scores`."""
    size = columns * STATES
    inverse = 4 * (rows * (size + rows) if rows < _ROW_SPACE_BELOW * size else size**2)
    return direct * inverse + 12 * rows * columns + 100 * columns**2 + 12_000 * size
