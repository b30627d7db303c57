"""What surrounds each residue, as cells of the non-local tables.

Counting adds one to each cell that a structure visits, and scoring sums the energies of the same cells.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kb.statistics import environment_kernels as kernels
from kb.statistics.environment_kernels import Visits, frames
from kb.statistics.environment_tables import (
    ATOM_CLASS,
    ATOM_REACH,
    ATOM_TYPE,
    GROUP_SLOTS,
    MIN_SEPARATION,
    PAIR_ROW,
    RESIDUE_REACH,
)
from kb.structure.chemistry import CA, OTHER, C, N, O
from kb.structure.geometry import unit
from kb.structure.neighbours import pairs_within


def sequence_positions(
    number: np.ndarray, linked: np.ndarray, new_chain: np.ndarray | bool = False
) -> np.ndarray:
    """Places along the sequence. The numbering tells how long a gap is; another chain is far away."""
    jump = np.diff(number)
    gap = np.where((jump < 1) | new_chain, MIN_SEPARATION, np.minimum(jump, MIN_SEPARATION))
    return np.append(0, np.cumsum(np.where(linked[:-1], 1, gap)))


@dataclass(frozen=True, eq=False)
class Environment:
    """Residues of one or more chains. Non-standard residues and empty slots are left out of every table."""

    types: np.ndarray
    xyz: np.ndarray
    """Shape (residues, 14, 3), NaN in empty slots."""
    position: np.ndarray
    """From `sequence_positions`."""

    def atom_distances(self) -> Visits:
        return kernels.atom_distances(*self._atoms, self._atom_kinds(ATOM_TYPE), PAIR_ROW, self._touching)

    def group_surroundings(self) -> Visits:
        tip = np.take_along_axis(self._xyz, GROUP_SLOTS[self.types][:, :, None], axis=1)
        ends = np.concatenate([tip, self._xyz[:, [O, C, CA]], self._xyz[:, [N, CA, C]]], axis=1).reshape(
            -1, 3, 3
        )
        groups = frames(ends[:, 0].copy(), ends[:, 0] - ends[:, 1], ends[:, 2] - ends[:, 1])
        classes = self._atom_kinds(ATOM_CLASS)
        return kernels.group_surroundings(
            *self._atoms, classes, self._types, groups, *self._spheres, self._touching
        )

    def residue_positions(self) -> Visits:
        return kernels.residue_positions(self._types, self._frames, self._distant)

    def residue_orientations(self) -> Visits:
        return kernels.residue_orientations(self._types, self._frames, self._distant)

    def backbone_pairings(self) -> Visits:
        return kernels.backbone_pairings(self._frames, self._distant)

    def burial(self) -> Visits:
        return kernels.burial(self._types, self._frames, self._neighbours)

    def neighbour_counts(self) -> np.ndarray:
        """For each residue, the non-local residues within `RESIDUE_REACH`."""
        return np.bincount(self._distant.ravel(), minlength=len(self.types))

    @cached_property
    def _types(self) -> np.ndarray:
        return self.types.astype(np.int64)

    @cached_property
    def _xyz(self) -> np.ndarray:
        """In single precision, as the database keeps them, so that counting and scoring agree."""
        xyz = self.xyz.astype(np.float32)
        xyz[self.types == OTHER] = np.nan
        return xyz

    @cached_property
    def _frames(self) -> np.ndarray:
        """At the ideal CB, which glycine has too, with the first axis from CA to it."""
        n, ca, c = (self._xyz[:, slot].astype(float) for slot in (N, CA, C))
        to_n, to_c = unit(n - ca), unit(c - ca)
        _, outward, _, normal = frames(ca, -to_n - to_c, to_c - to_n).transpose(1, 0, 2)
        side = 0.927 * outward - 1.217 * normal
        return frames(ca + side, side, c - n)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return pairs_within(np.ascontiguousarray(self._frames[:, 0]), RESIDUE_REACH)

    @cached_property
    def _distant(self) -> np.ndarray:
        return kernels.apart_in_sequence(self._neighbours, self.position)

    @cached_property
    def _present(self) -> np.ndarray:
        return np.isfinite(self._xyz[:, :, 0])

    @cached_property
    def _atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The atoms that are present, and where each residue's begin."""
        return self._xyz[self._present], np.append(0, np.cumsum(self._present.sum(axis=1)))

    def _atom_kinds(self, table: np.ndarray) -> np.ndarray:
        return table[self.types][self._present]

    @cached_property
    def _spheres(self) -> tuple[np.ndarray, np.ndarray]:
        return kernels.enclosing_spheres(*self._atoms)

    @cached_property
    def _touching(self) -> np.ndarray:
        """The residue pairs that may have atoms within reach."""
        centres, radii = self._spheres
        pairs = pairs_within(centres, ATOM_REACH + 2 * radii.max(initial=0))
        return kernels.spheres_within_reach(kernels.apart_in_sequence(pairs, self.position), centres, radii)
