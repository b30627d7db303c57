"""Joint distributions of backbone and side-chain torsions, and the potentials that they give."""

from enum import IntEnum

import numpy as np

from kb.structure.chain import Chain
from kb.structure.chemistry import AMINO_ACIDS, CA, GLYCINE, HEAVY_ATOMS, OTHER, PROLINE, C, N
from kb.structure.geometry import dihedral

BINS = 36
PHI, PSI, CHI1, CHI2, CHI3, CHI4 = range(6)


class Pair(IntEnum):
    """The pairs of torsions that are counted, for each residue type."""

    PHI_PSI = 0
    PHI_PSI_BEFORE_PROLINE = 1
    PHI_CHI1 = 2
    PSI_CHI1 = 3
    CHI1_CHI2 = 4
    CHI2_CHI3 = 5
    CHI3_CHI4 = 6
    PSI_NEXT_PHI = 7
    PSI_NEXT_PSI = 8


SHAPE = (len(Pair), OTHER, BINS, BINS)

# fmt: off
_CHI_PATHS = {
    "ARG": "CG CD NE CZ", "ASN": "CG OD1", "ASP": "CG OD1", "CYS": "SG", "GLN": "CG CD OE1",
    "GLU": "CG CD OE1", "HIS": "CG ND1", "ILE": "CG1 CD1", "LEU": "CG CD1", "LYS": "CG CD CE NZ",
    "MET": "CG SD CE", "PHE": "CG CD1", "PRO": "CG CD", "SER": "OG", "THR": "OG1", "TRP": "CG CD1",
    "TYR": "CG CD1", "VAL": "CG1",
}
# fmt: on
_TWOFOLD = {"ASP": Pair.CHI1_CHI2, "PHE": Pair.CHI1_CHI2, "TYR": Pair.CHI1_CHI2, "GLU": Pair.CHI2_CHI3}
_MAX_B_FACTOR = 50.0
_PRIOR_COUNTS = 200.0
# Wide, faint kernels give the empty regions a slope towards the populated ones. Widths are in bins.
_KERNELS = ((0.55, 0.97), (1.5, 0.028), (4.0, 0.002))
_FLOOR = 2e-4


def _chi_slots() -> np.ndarray:
    table = np.full((OTHER + 1, 7), -1)
    for name, path in _CHI_PATHS.items():
        kind = AMINO_ACIDS.index(name)
        slots = [HEAVY_ATOMS[kind].index(atom) for atom in ("N", "CA", "CB", *path.split())]
        table[kind, : len(slots)] = slots
    return table


_CHI_SLOTS = _chi_slots()


def torsion_atoms(slots: np.ndarray, types: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Shape (residues, 6, 4): the atoms of phi, psi and chi 1 to 4, given each slot's atom; -1 if absent."""
    atoms = np.full((len(types), 6, 4), -1)
    atoms[:, PHI, 1:] = atoms[:, PSI, :3] = slots[:, [N, CA, C]]
    atoms[1:, PHI, 0] = np.where(linked[:-1], slots[:-1, C], -1)
    atoms[:-1, PSI, 3] = np.where(linked[:-1], slots[1:, N], -1)
    path = np.where(_CHI_SLOTS[types] >= 0, np.take_along_axis(slots, _CHI_SLOTS[types], axis=1), -1)
    atoms[:, CHI1:] = np.lib.stride_tricks.sliding_window_view(path, 4, axis=1)
    return atoms


def torsion_pairs(types: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of `known` (residues, 6) torsions: each one's table, and its torsions, as flat indices.

    A pair that spans two residues is filed under the type of the second.
    """
    index = np.arange(known.size).reshape(known.shape)
    following = np.roll(types, -1)
    own = [(PHI, PSI), (PHI, PSI), (PHI, CHI1), (PSI, CHI1), (CHI1, CHI2), (CHI2, CHI3), (CHI3, CHI4)]
    spanning = np.stack([index[:, [PSI, PSI]], np.roll(index, -1, axis=0)[:, [PHI, PSI]]], axis=-1)
    torsions = np.concatenate([index[:, own], spanning], axis=1)
    kinds = np.column_stack([*[types] * len(own), following, following]).astype(int)
    valid = known.ravel()[torsions].all(axis=-1) & (kinds != OTHER)
    valid[:, Pair.PHI_PSI] &= following != PROLINE
    valid[:, Pair.PHI_PSI_BEFORE_PROLINE] &= following == PROLINE
    return (np.arange(len(Pair)) * OTHER + kinds)[valid], torsions[valid]


def count_torsion_pairs(chain: Chain) -> np.ndarray:
    """Counts of shape `SHAPE`, in bins of 10 degrees from -180. Poorly ordered atoms are left out."""
    ordered = chain.b_factor <= _MAX_B_FACTOR  # false for an empty slot
    slots = np.where(ordered, np.arange(ordered.size).reshape(ordered.shape), -1)
    atoms = torsion_atoms(slots, chain.types, chain.linked)
    known = (atoms >= 0).all(axis=-1)
    angles = np.zeros(known.shape)
    angles[known] = dihedral(*chain.xyz.reshape(-1, 3).astype(float)[atoms[known].T])
    tables, torsions = torsion_pairs(chain.types, known & np.isfinite(angles))
    bins = ((angles.ravel()[torsions] + np.pi) * (BINS / (2 * np.pi))).astype(int) % BINS
    cells = (tables * BINS + bins[:, 0]) * BINS + bins[:, 1]
    return np.bincount(cells, minlength=np.prod(SHAPE)).reshape(SHAPE)


def torsion_potentials(counts: np.ndarray) -> np.ndarray:
    """Energies of shape `SHAPE`, in kT. Summed over a residue's pairs, they count each torsion once.

    They are -ln of P(phi, psi), P(chi1 | phi) P(chi1 | psi) / P(chi1), P(chi2 | chi1) and so on, relative
    to a uniform distribution, and of the odds by which neighbouring residues depend on each other.
    """
    counts = counts.astype(float)
    for name, pair in _TWOFOLD.items():
        table = counts[pair, AMINO_ACIDS.index(name)]
        table[:] = (table + np.roll(table, BINS // 2, axis=1)) / 2
    joint = _density(counts + _prior(counts))
    first, second = joint.mean(axis=-1, keepdims=True), joint.mean(axis=-2, keepdims=True)
    energy = -np.log(joint / first)
    backbone = [Pair.PHI_PSI, Pair.PHI_PSI_BEFORE_PROLINE]
    energy[backbone] = -np.log(joint[backbone])
    # A dependence is believed only where there are enough counts, so it is smoothed more and shrunk to none.
    coupled = [Pair.PHI_CHI1, Pair.PSI_CHI1, Pair.PSI_NEXT_PHI, Pair.PSI_NEXT_PSI]
    observed = _blurred(counts[coupled], 1.2)
    total = np.maximum(observed.sum(axis=(-1, -2), keepdims=True), 1)
    expected = observed.sum(axis=-1, keepdims=True) * observed.sum(axis=-2, keepdims=True) / total
    energy[coupled] = -np.log((observed + 0.5) / (expected + 0.5))
    energy[Pair.PHI_CHI1] -= np.log(second[Pair.PHI_CHI1])
    return energy


def _prior(counts: np.ndarray) -> np.ndarray:
    """Thin backbone tables lean on those of all ordinary residues."""
    prior = np.zeros_like(counts)
    ordinary = [kind for kind in range(OTHER) if kind not in (GLYCINE, PROLINE)]
    for pair in (Pair.PHI_PSI, Pair.PHI_PSI_BEFORE_PROLINE):
        pooled = counts[pair, ordinary].sum(axis=0)
        prior[pair, ordinary] = _PRIOR_COUNTS * pooled / max(pooled.sum(), 1)
    return prior


def _density(counts: np.ndarray) -> np.ndarray:
    """Smoothed, and relative to a uniform distribution."""
    smooth = sum(share * _blurred(counts, width) for width, share in _KERNELS)
    return smooth / np.maximum(counts.mean(axis=(-1, -2), keepdims=True), 1e-12) + _FLOOR


def _blurred(counts: np.ndarray, width: float) -> np.ndarray:
    offset = (np.arange(BINS)[:, None] - np.arange(BINS) + BINS // 2) % BINS - BINS // 2
    kernel = np.exp(-0.5 * (offset / width) ** 2)
    kernel /= kernel.sum(axis=0)
    return kernel @ counts @ kernel
