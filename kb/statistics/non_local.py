"""Energies in kT from the non-local tallies: minus the logarithm of observed over expected counts.

Each function takes the tally of its name and returns a table of the same shape.
"""

from functools import cache

import numpy as np

from kb.statistics.environment_tables import (
    ATOM_BINS,
    ATOM_CLASS,
    ATOM_TYPE,
    ATOM_TYPES,
    ATOM_WIDTH,
    CLASSES,
    GROUP_BINS,
    PAIR_ROW,
    PAIRING_BINS,
)
from kb.statistics.smoothing import normalised, surplus

LEAST_ODDS = 0.0025
"""Added to the odds of a distance, which keeps its energy under 6 kT."""
CENTRES = (np.arange(ATOM_BINS) + 0.5) * ATOM_WIDTH
_OUTER_BINS = 8
_BEYOND_CONTACT = CENTRES > 4.0
_PSEUDOCOUNT = 3.0
_SUBDIVISIONS = 4


def atom_distance_prior(counts: np.ndarray) -> np.ndarray:
    """For each row, the distance distribution of all pairs of the same two chemical classes."""
    classes = np.empty(ATOM_TYPES, int)
    classes[ATOM_TYPE[ATOM_TYPE >= 0]] = ATOM_CLASS[ATOM_TYPE >= 0]
    group = np.empty(len(counts), int)
    group[PAIR_ROW] = np.maximum.outer(classes, classes) * len(CLASSES) + np.minimum.outer(classes, classes)
    pooled = (group == np.arange(len(CLASSES) ** 2)[:, None]).astype(np.float32) @ counts.astype(np.float32)
    return normalised(pooled + normalised(counts.sum(axis=0) + 1e-3 * CENTRES**2))[group]


def smoothed_distances(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Distributions over the last axis, which follow `prior` where the counts are few."""
    for width in (2.0, 0.6):
        prior = normalised(prior * surplus(counts, prior, width, 10.0))
    return prior


def reference_state(counts: np.ndarray) -> np.ndarray:
    """Pairs by distance in a gas of atoms that do not interact, up to a factor.

    It is the power of the distance that fits all pairs beyond contact. The power is not 2: a protein is
    finite, and an atom's neighbours in sequence take up the nearest space.
    """
    pooled = counts.sum(axis=0) + 1e-3 * CENTRES**2
    return CENTRES ** np.polyfit(np.log(CENTRES[_BEYOND_CONTACT]), np.log(pooled[_BEYOND_CONTACT]), 1)[0]


def expected_distances(probability: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The reference, scaled to have as many pairs as `probability` in the outermost 2 angstrom."""
    return reference * (probability / reference)[..., -_OUTER_BINS:].mean(axis=-1, keepdims=True)


def atom_distances(counts: np.ndarray) -> np.ndarray:
    probability = smoothed_distances(counts, atom_distance_prior(counts))
    return -np.log(probability / expected_distances(probability, reference_state(counts)) + LEAST_ODDS)


def group_surroundings(counts: np.ndarray) -> np.ndarray:
    """The reference has the same atoms at the same distances from the group, in every direction alike."""
    flat = counts.reshape(*counts.shape[:2], -1).astype(np.float32)
    expected = _isotropic(flat, GROUP_BINS).reshape(counts.shape)
    return -np.log(_odds(counts, expected, 0.4, (2, 3, 4)))


def residue_positions(counts: np.ndarray) -> np.ndarray:
    """The reference places the two residue types as all types are placed."""
    space = (2, 3, 4)
    counts = counts.astype(np.float32)
    expected = counts.sum(axis=space, keepdims=True) * counts.sum(axis=(0, 1)) / max(counts.sum(), 1)
    odds = np.ones_like(expected)
    for other in (0, 1):
        own, prior = (table.sum(axis=other, keepdims=True) for table in (counts, expected))
        odds *= _odds(own, prior, 0.35, space)
    return -np.log(odds * _odds(counts, expected * odds, 0.6, space))


def residue_orientations(counts: np.ndarray) -> np.ndarray:
    """The reference turns the two residue types, at each distance, as all types are turned."""
    angles = (3, 4, 5)
    both = counts + counts.transpose(1, 0, 2, 4, 3, 5)
    pooled = both.sum(axis=(0, 1), keepdims=True) + 1e-3
    expected = both.sum(axis=angles, keepdims=True) * pooled / pooled.sum(axis=angles, keepdims=True)
    odds = _odds(both.sum(axis=1, keepdims=True), expected.sum(axis=1, keepdims=True), 0, ())
    odds = odds * odds.transpose(1, 0, 2, 4, 3, 5)
    return -np.log(odds * (both + 20.0) / (expected * odds + 20.0))


def backbone_pairings(counts: np.ndarray) -> np.ndarray:
    """The reference has the same distances, with direction and orientation independent."""
    places = counts.sum(axis=(3, 4)).astype(np.float32)
    turns = counts.sum(axis=(0, 1, 2)) / max(counts.sum(), 1)
    expected = _isotropic(places.ravel(), PAIRING_BINS).reshape(*places.shape, 1, 1) * turns
    return -np.log(_odds(counts, expected, 0.35, (0, 1, 2)))


def burial(counts: np.ndarray) -> np.ndarray:
    """The reference buries all residue types alike."""
    return _against_all_types(counts, 2.0)


def backbone_torsions(counts: np.ndarray) -> np.ndarray:
    """From counts of shape (types, phi, psi). The reference gives all residue types the same torsions."""
    return _against_all_types(counts, 1.0)


def _against_all_types(counts: np.ndarray, width: float) -> np.ndarray:
    expected = counts.sum(axis=(1, 2), keepdims=True) * counts.sum(axis=0) / max(counts.sum(), 1)
    return -np.log(_odds(counts, expected, width, (1, 2), pseudocount=0.3))


def _odds(
    observed: np.ndarray,
    expected: np.ndarray,
    width: float,
    axes: tuple[int, ...],
    pseudocount: float = _PSEUDOCOUNT,
) -> np.ndarray:
    """Observed over expected counts, both blurred by `width` bins along `axes`; near 1 where both are few."""
    tables = np.array([observed, expected], np.float32)
    for axis in axes:
        bins = np.arange(observed.shape[axis])
        kernel = normalised(np.exp(-0.5 * ((bins[:, None] - bins) / width) ** 2))
        kernel = np.where(kernel > 1e-6, kernel, 0).astype(np.float32)  # denormal numbers are slow
        tables = np.moveaxis(np.tensordot(kernel, tables, (1, axis + 1)), 0, axis + 1)
    return (tables[0] + pseudocount) / (tables[1] + pseudocount)


def _isotropic(counts: np.ndarray, bins: int) -> np.ndarray:
    """Counts in a flattened cube of voxels, spread evenly over each spherical shell."""
    shells, volume = _voxel_shells(bins)
    return (counts @ shells / np.maximum(volume @ shells, 1e-9)) @ shells.T * volume


@cache
def _voxel_shells(bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Which shell each voxel is in, and the share of the voxel that lies within the cube's inner sphere."""

    def radii(steps: int) -> np.ndarray:
        squares = ((np.arange(bins * steps) + 0.5) / steps - bins / 2) ** 2
        return np.sqrt(squares[:, None, None] + squares[:, None] + squares)

    inside = (radii(_SUBDIVISIONS) < bins / 2).reshape((bins, _SUBDIVISIONS) * 3).mean(axis=(1, 3, 5))
    shell = np.minimum(2 * radii(1).ravel(), bins - 1).astype(int)
    return (shell[:, None] == np.arange(bins)).astype(np.float32), inside.ravel().astype(np.float32)
