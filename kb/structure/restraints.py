"""The restraint types: bounds on distances and torsions between the atoms of one structure."""

from dataclasses import dataclass

import numpy as np

from kb.structure.geometry import dihedral


@dataclass(frozen=True, eq=False)
class DistanceRestraints:
    """Each restraint bounds the r^-6 summed distance over one or more atom pairs."""

    pairs: np.ndarray
    """Shape (pairs, 2): atom indices."""
    starts: np.ndarray
    """Restraint `n` owns `pairs[starts[n]:starts[n + 1]]`."""
    lower: np.ndarray
    upper: np.ndarray
    """In angstrom; infinite for a restraint that is only a lower limit."""

    @classmethod
    def between(cls, pairs: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> "DistanceRestraints":
        """Restraints of one pair each."""
        return cls(pairs, np.arange(len(pairs) + 1), lower, upper)

    def __len__(self) -> int:
        return len(self.lower)

    def take(self, restraints: np.ndarray) -> "DistanceRestraints":
        """The restraints in a mask or an index array."""
        sizes = np.diff(self.starts)[restraints]
        starts = np.append(0, np.cumsum(sizes))
        rows = np.repeat(self.starts[:-1][restraints] - starts[:-1], sizes) + np.arange(starts[-1])
        return DistanceRestraints(self.pairs[rows], starts, self.lower[restraints], self.upper[restraints])

    def distances(self, xyz: np.ndarray) -> np.ndarray:
        """The r^-6 summed distance of each restraint, for coordinates of shape (..., atoms, 3)."""
        if not len(self):
            return np.empty((*xyz.shape[:-2], 0))
        squared = ((xyz[..., self.pairs[:, 0], :] - xyz[..., self.pairs[:, 1], :]) ** 2).sum(-1)
        return np.add.reduceat(np.maximum(squared, 1e-12) ** -3, self.starts[:-1], axis=-1) ** (-1 / 6)

    def violations(self, xyz: np.ndarray) -> np.ndarray:
        """How far each distance lies outside its bounds; 0 within them."""
        distances = self.distances(xyz)
        return np.maximum(np.maximum(distances - self.upper, self.lower - distances), 0.0)


@dataclass(frozen=True, eq=False)
class DihedralRestraints:
    """Each torsion is to lie within `half_width` of `centre`, in radians."""

    atoms: np.ndarray
    """Shape (restraints, 4): atom indices."""
    centre: np.ndarray
    half_width: np.ndarray

    def __len__(self) -> int:
        return len(self.centre)

    def take(self, restraints: np.ndarray) -> "DihedralRestraints":
        """The restraints in a mask or an index array."""
        return DihedralRestraints(
            self.atoms[restraints], self.centre[restraints], self.half_width[restraints]
        )

    def angles(self, xyz: np.ndarray) -> np.ndarray:
        """Each torsion, for coordinates of shape (..., atoms, 3)."""
        return dihedral(*(xyz[..., atoms, :] for atoms in self.atoms.T))

    def violations(self, xyz: np.ndarray) -> np.ndarray:
        """How far each torsion lies outside its range, in radians; 0 within it."""
        deviation = np.abs((self.angles(xyz) - self.centre + np.pi) % (2 * np.pi) - np.pi)
        return np.maximum(deviation - self.half_width, 0.0)
