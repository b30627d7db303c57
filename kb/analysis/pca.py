"""Principal components of many conformers, which are read in blocks and never all held."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kb.analysis.eigen import Operator, lowest_eigenpairs, suits_iteration
from kb.analysis.modes import Modes
from kb.analysis.shape import with_fixed_signs
from kb.errors import InputError
from kb.structure.superposition import best_fit

Blocks = Callable[[], Iterator[np.ndarray]]
"""Each call yields the conformers again, in arrays of shape (conformers, residues, 3); NaN where missing."""

_MAX_HELD = 100_000_000
"""Numbers in the largest array: 0.8 GB."""
_DIRECT = 1500
_MEAN_SETTLED = 1e-5
_MAX_ROUNDS = 30


@dataclass(frozen=True, eq=False)
class Components:
    """The principal components of an ensemble."""

    mean: np.ndarray
    modes: Modes
    projections: np.ndarray
    """Shape (conformers, modes), in angstrom."""
    rmsd: np.ndarray
    """Of each conformer from the mean."""
    rmsf: np.ndarray
    """Of each residue about the mean, over the conformers that have it."""
    total_variance: float
    central: int
    """The conformer nearest the mean, among the most complete."""
    central_xyz: np.ndarray
    """Its coordinates after superposition, with the mean's for missing residues."""


def principal_components(blocks: Blocks, *, modes: int | None = 20) -> Components:
    """Superpose the conformers on their mean, and find the directions in which they vary most.

    The covariance is divided by the number of conformers. A missing residue is taken to be at the mean.
    """
    if modes is not None and modes < 1:
        raise InputError(f"the number of modes must be at least 1, not {modes}")
    mean, fits = _superposition(blocks)
    count = sum(len(rotation) for rotation, _ in fits)

    def deviations() -> Iterator[np.ndarray]:
        for block, (rotation, shift) in zip(blocks(), fits, strict=True):
            moved = block @ rotation
            moved += shift
            moved -= mean
            yield moved

    def rows() -> Iterator[np.ndarray]:
        return (_without_nan(block).reshape(len(block), -1) for block in deviations())

    variances, vectors = _leading_directions(rows, count, mean.size, modes or mean.size)
    real = variances > max(1e-9, 1e-12 * variances[0])
    if not real.any():
        raise InputError("the conformers are all the same, so they have no principal components")
    vectors = with_fixed_signs(vectors[:, real])
    rmsd: list[float] = []
    projections, squares, seen = [], np.zeros(len(mean)), np.zeros(len(mean))
    best: tuple[int, float] = (1, 0.0)
    for block in deviations():
        present = ~np.isnan(block[..., 0])
        block = _without_nan(block)
        squared = np.einsum("cra,cra->cr", block, block)
        spread, sizes = np.sqrt(squared.sum(axis=1) / present.sum(axis=1)), present.sum(axis=1)
        nearest = np.lexsort((spread, -sizes))[0]
        if (rank := (-sizes[nearest], spread[nearest])) < best:
            best, central, central_xyz = rank, len(rmsd) + int(nearest), mean + block[nearest]
        projections.append(block.reshape(len(block), -1) @ vectors)
        rmsd += spread.tolist()
        squares += squared.sum(axis=0)
        seen += present.sum(axis=0)
    return Components(
        mean,
        Modes(vectors.T.reshape(-1, len(mean), 3), variances[real]),
        np.concatenate(projections),
        np.array(rmsd),
        np.sqrt(squares / seen),
        float(squares.sum() / count),
        central,
        central_xyz,
    )


def _without_nan(block: np.ndarray) -> np.ndarray:
    return np.nan_to_num(block) if np.isnan(block.sum()) else block


def _superposition(blocks: Blocks) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The mean, and each block's rotations and shifts onto it, by alternating the two until they settle."""
    mean = next(blocks())[0].astype(float)
    for _ in range(_MAX_ROUNDS):
        fits, total, seen = [], np.zeros_like(mean), np.zeros(len(mean))
        for block in blocks():
            present = ~np.isnan(block[..., 0])
            shared = present & ~np.isnan(mean[:, 0])
            block = _without_nan(block.astype(float))
            rotation, shift = best_fit(block, _without_nan(mean), None if shared.all() else shared)
            fits.append((rotation, shift))
            total += (block @ rotation).sum(axis=0) + present.T @ shift[:, 0]
            seen += present.sum(axis=0)
        previous, mean = mean, total / seen[:, None]
        if np.sqrt(((mean - previous) ** 2).sum(axis=1).mean()) < _MEAN_SETTLED:
            break
    return mean, fits


def _leading_directions(rows: Blocks, count: int, size: int, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """Descending variances and their directions, through the smaller of the two products if it fits."""
    wanted = min(wanted, count - 1, size)
    if wanted < 1:
        raise InputError("principal components need at least two conformers")
    if count < size and count * (size + count) <= _MAX_HELD:
        held = np.empty((count, size))
        end = 0
        for block in rows():
            held[end : (end := end + len(block))] = block
        values, mixtures = _largest_of_matrix(held @ held.T, wanted)
        return values / count, held.T @ mixtures / np.sqrt(np.maximum(values, 1e-300))
    if size**2 <= _MAX_HELD:
        scatter = np.zeros((size, size), order="F")
        for block in rows():
            scatter = linalg.blas.dsyrk(1.0, block.T, beta=1.0, c=scatter, lower=True, overwrite_c=True)
        values, vectors = _largest_of_matrix(scatter, wanted)
    else:
        values, vectors = _largest(
            lambda some: np.asarray(sum(b.T @ (b @ some) for b in rows())), size, wanted
        )
    return values / count, vectors


def _largest_of_matrix(lower: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For a symmetric matrix of which the lower triangle is set."""
    size = len(lower)
    if size > _DIRECT and suits_iteration(size, count):
        lower = lower if lower.flags.f_contiguous else lower.T
        return _largest(lambda some: linalg.blas.dsymm(1.0, lower, some, lower=True), size, count)
    values, vectors = linalg.eigh(lower, subset_by_index=(size - count, size - 1), overwrite_a=True)
    return values[::-1], vectors[:, ::-1]


def _largest(multiply: Operator, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    if not suits_iteration(size, count):
        raise InputError(f"{count:,} components of an ensemble this large are too many; ask for fewer")
    scale = np.abs(multiply(np.eye(size, 1))).sum() + 1
    values, vectors = lowest_eigenpairs(lambda some: -multiply(some), size, count, tolerance=1e-10 * scale)
    return -values, vectors
