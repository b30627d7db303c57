"""Favoured and allowed regions of the Ramachandran plot, contoured from the stored chains."""

from dataclasses import dataclass

import numpy as np

from kb.statistics.torsions import BINS, PHI, PSI, Pair, torsion_atoms
from kb.structure.chemistry import AMINO_ACIDS, GLYCINE, OTHER, PROLINE
from kb.structure.geometry import dihedral
from kb.structure.topology import Topology

CASES = ("general", "Ile and Val", "before Pro", "Gly", "Pro")
CLASSES = ("outlier", "allowed", "favoured")
OUTLIER, ALLOWED, FAVOURED = range(3)
GRID = 180
"""Points along each axis of a map."""

_BRANCHED = [AMINO_ACIDS.index("ILE"), AMINO_ACIDS.index("VAL")]
# MolProbity encloses 98% and 99.95% of strictly filtered residues. The stored chains hold more strays, and
# these shares give regions of the same size.
_FAVOURED_SHARE, _ALLOWED_SHARE = 0.97, 0.998
# Kernel widths in degrees: the outer contour runs through few observations, and needs more smoothing.
_FAVOURED_WIDTH, _ALLOWED_WIDTH = 4.0, 7.0


@dataclass(frozen=True, eq=False)
class RamachandranMaps:
    classes: np.ndarray
    """Shape (cases, GRID, GRID): indices into `CLASSES`, by phi and psi from -180 degrees."""

    @classmethod
    def from_counts(cls, torsion_pairs: np.ndarray) -> "RamachandranMaps":
        """From the tally `torsion_pairs`."""
        plain, before_proline = torsion_pairs[Pair.PHI_PSI], torsion_pairs[Pair.PHI_PSI_BEFORE_PROLINE]
        ordinary = np.setdiff1d(np.arange(OTHER), [GLYCINE, PROLINE])
        counts = np.array(
            [
                plain[np.setdiff1d(ordinary, _BRANCHED)].sum(axis=0),
                plain[_BRANCHED].sum(axis=0),
                before_proline[ordinary].sum(axis=0),
                plain[GLYCINE] + before_proline[GLYCINE],
                plain[PROLINE] + before_proline[PROLINE],
            ]
        )
        favoured = np.array([_region(table, _FAVOURED_WIDTH, _FAVOURED_SHARE) for table in counts])
        allowed = np.array([_region(table, _ALLOWED_WIDTH, _ALLOWED_SHARE) for table in counts])
        return cls(np.where(favoured, FAVOURED, np.where(allowed, ALLOWED, OUTLIER)))

    def classify(self, cases: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """The class of each pair in `angles` (..., residues, 2), in degrees; -1 where one is NaN."""
        cells = ((np.nan_to_num(angles) + 180) * (GRID / 360)).astype(int) % GRID
        return np.where(np.isnan(angles).any(axis=-1), -1, self.classes[cases, cells[..., 0], cells[..., 1]])


def _region(counts: np.ndarray, width: float, share: float) -> np.ndarray:
    """The densest part of the plot that holds `share` of the counts."""
    points, centres = ((np.arange(size) + 0.5) * 360 / size for size in (GRID, BINS))
    kernel = np.exp(-0.5 * (((points[:, None] - centres + 180) % 360 - 180) / width) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    density = kernel @ counts @ kernel.T
    observed = np.kron(counts, np.ones((GRID // BINS, GRID // BINS))).ravel()
    order = np.argsort(density, axis=None)
    below = np.cumsum(observed[order])
    return density >= density.ravel()[order[np.searchsorted(below, (1 - share) * below[-1])]]


def backbone_angles(topology: Topology, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each residue's index into `CASES`, and phi and psi in degrees, shape (models, residues, 2)."""
    types = topology.structure.types
    linked = topology.linked
    atoms = torsion_atoms(topology.structure.slots, types, linked)[:, [PHI, PSI]]
    known = (atoms >= 0).all(axis=-1) & (types != OTHER)[:, None]
    angles = np.full((len(xyz), *known.shape), np.nan)
    angles[:, known] = np.degrees(dihedral(*(xyz[:, column] for column in atoms[known].T)))
    before_proline = linked & (np.roll(types, -1) == PROLINE)
    conditions = [types == GLYCINE, types == PROLINE, before_proline, np.isin(types, _BRANCHED)]
    names = ["Gly", "Pro", "before Pro", "Ile and Val"]
    return np.select(conditions, [CASES.index(name) for name in names]), angles
