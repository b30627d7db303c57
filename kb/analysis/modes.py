"""Modes of motion, from an elastic network or an ensemble, and what follows from them."""

from dataclasses import dataclass

import numpy as np

from kb.errors import InputError

MAX_DENSE_RESIDUES = 10_000
"""A matrix with a row and a column for each residue takes 0.8 GB at this size."""


def check_dense(residues: int) -> None:
    if residues > MAX_DENSE_RESIDUES:
        raise InputError(
            f"a full matrix of {residues:,} residues is over the limit of {MAX_DENSE_RESIDUES:,}; "
            "choose chains with --chain"
        )


@dataclass(frozen=True, eq=False)
class Modes:
    """Orthonormal modes, the widest first."""

    vectors: np.ndarray
    """Shape (modes, residues, 3), or (modes, residues, 1) for the Gaussian network."""
    variances: np.ndarray
    """Square angstrom for an ensemble; 1 / eigenvalue, in units of kT / spring constant, for a network."""

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def flat(self) -> np.ndarray:
        """Shape (modes, coordinates)."""
        return self.vectors.reshape(len(self), -1)

    def fluctuations(self) -> np.ndarray:
        """Each residue's mean square displacement in these modes."""
        return np.einsum("m,mra,mra->r", self.variances, self.vectors, self.vectors)

    def collectivity(self) -> np.ndarray:
        """For each mode, the share of the residues that it moves: exp(entropy of their shares) / residues."""
        shares = np.maximum((self.vectors**2).sum(axis=2), 1e-300)
        return np.exp(-(shares * np.log(shares)).sum(axis=1)) / shares.shape[1]

    def cross_correlations(self) -> np.ndarray:
        """Shape (residues, residues), from -1 to 1; 0 for a residue that does not move."""
        residues = self.vectors.shape[1]
        check_dense(residues)
        motion = (
            (self.vectors * np.sqrt(self.variances)[:, None, None]).transpose(1, 0, 2).reshape(residues, -1)
        )
        motion = motion / np.maximum(np.linalg.norm(motion, axis=1, keepdims=True), 1e-300)
        return motion @ motion.T

    def overlaps(self, other: "Modes") -> np.ndarray:
        """Shape (these modes, other modes): absolute cosines."""
        return np.abs(self.flat @ other.flat.T)

    def swings(self, mode: int, *, rmsd: float, frames: int = 20) -> np.ndarray:
        """Shape (frames, residues, 3 or 1): displacements over one period, the widest of size `rmsd`."""
        sizes = rmsd * np.sqrt(self.vectors.shape[1]) * np.sin(2 * np.pi * np.arange(frames) / frames)
        return sizes[:, None, None] * self.vectors[mode]


def cumulative_overlaps(overlaps: np.ndarray) -> np.ndarray:
    """For each row, the root of the summed squared overlaps with the first 1, 2, ... modes."""
    return np.sqrt(np.cumsum(overlaps**2, axis=1))
