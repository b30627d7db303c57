"""The geometry of backbone hydrogen bonds, and the shape of the potential that it gives."""

import numpy as np

from kb.structure.chain import Chain
from kb.structure.chemistry import CA, PROLINE, C, N, O
from kb.structure.geometry import unit
from kb.structure.ideal_geometry import HYDROGEN_LENGTH

BINS = 30
REACH = 3.0
"""The H...O distance is binned from 0 to this, and the cosines of N-H...O and H...O=C from -1 to 1."""
MIN_SEPARATION = 3
SHAPE = (3, BINS)
_BONDED = 2.5
_CONTRAST = 12.0


def count_hydrogen_bonds(chain: Chain) -> np.ndarray:
    """Histograms of the distance and of the two angles, each for pairs that are plausible in the others."""
    from kb.structure.neighbours import pairs_within

    n, ca, c, o = (chain.xyz[:, slot].astype(float) for slot in (N, CA, C, O))
    h = n + HYDROGEN_LENGTH["N"] * unit(unit(n - ca) + unit(n - np.roll(c, 1, axis=0)))
    h[(chain.types == PROLINE) | ~np.roll(chain.linked, 1)] = np.nan
    donor, acceptor = (pairs_within(np.vstack([h, o]), REACH) - [0, len(h)]).T
    across = (donor < len(h)) & (acceptor >= 0) & (np.abs(donor - acceptor) >= MIN_SEPARATION)
    donor, acceptor = donor[across], acceptor[across]
    bond = o[acceptor] - h[donor]
    distance = np.linalg.norm(bond, axis=1)
    at_hydrogen = (unit(n[donor] - h[donor]) * unit(bond)).sum(axis=1)
    at_oxygen = -(unit(c[acceptor] - o[acceptor]) * unit(bond)).sum(axis=1)
    close, straight = (distance < _BONDED) & np.isfinite(at_oxygen), at_hydrogen < -0.7
    fractions = distance[straight] / REACH, (at_hydrogen[close] + 1) / 2, (at_oxygen[close] + 1) / 2
    return np.array(
        [np.bincount(np.minimum(f * BINS, BINS - 1).astype(int), minlength=BINS) for f in fractions]
    )


def hydrogen_bond_profiles(counts: np.ndarray) -> np.ndarray:
    """Three factors from 0 to 1, by bin, whose product is the strength of a bond.

    Each is the logarithm of the density near its peak, and levels off to 0 where no bonds are seen.
    """
    density = counts.astype(float)
    density[0] /= (np.arange(BINS) + 0.5) ** 2
    density /= np.maximum(density.max(axis=1, keepdims=True), 1e-12)
    profiles = np.log1p(_CONTRAST * density) / np.log1p(_CONTRAST)
    profiles[0] *= np.clip((BINS - 2 - np.arange(BINS)) / 5, 0, 1)  # no jump at the end of the range
    return profiles
