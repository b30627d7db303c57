"""How strongly, and in which sense, two elements pack: by a contact map, and in space."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.folds.elements import Element
from kb.structure.geometry import unit

FLANK = 3
REACH = 20.0
"""Axes that are further apart than this, in angstrom, do not interact."""
_CLOSEST = 4.0
_SAMPLES = 8


@dataclass(frozen=True, eq=False)
class Packing:
    """Symmetric matrices over the elements."""

    strength: np.ndarray
    polarity: np.ndarray
    """Positive for a parallel pair and negative for an antiparallel one; never larger than the strength."""

    def score(self, areas: np.ndarray, cosines: np.ndarray) -> float:
        """The sum over pairs of their overlap times an unoriented and an oriented part."""
        return float(np.triu(areas * (self.strength + cosines * self.polarity), 1).sum())


def flanked_weights(elements: Sequence[Element], length: int) -> np.ndarray:
    """Shape (elements, residues): 1 inside, and 1/2 in the flanks, which stop halfway to the next."""
    weights = np.zeros((len(elements), length))
    for n, element in enumerate(elements):
        before = (element.start - elements[n - 1].end) // 2 if n else element.start
        after = (elements[n + 1].start - element.end) // 2 if n + 1 < len(elements) else FLANK
        weights[n, element.start - min(before, FLANK) : element.end + min(after, FLANK)] = 0.5
        weights[n, element.residues] = 1.0
    return weights


def predicted_packing(scores: np.ndarray, elements: Sequence[Element]) -> Packing:
    """From contact scores that are not negative.

    The polarity is the sum of the NN and CC quadrants about the block's weighted centroid, less that of NC
    and CN. A row or column that the centroid cuts is shared between its two sides.
    """
    weights = flanked_weights(elements, len(scores))
    spans = [np.flatnonzero(row) for row in weights]
    strength, polarity = np.zeros((2, len(elements), len(elements)))
    for a, b in zip(*np.triu_indices(len(elements), 1), strict=True):
        rows, columns = spans[a], spans[b]
        block = weights[a, rows, None] * scores[rows[:, None], columns] * weights[b, columns]
        if (total := block.sum()) > 0:
            row_side = np.clip(2 * (rows - rows @ block.sum(axis=1) / total), -1, 1)
            column_side = np.clip(2 * (columns - columns @ block.sum(axis=0) / total), -1, 1)
            strength[a, b], polarity[a, b] = total, row_side @ block @ column_side
    return Packing(strength + strength.T, polarity + polarity.T)


def dihedral_cosines(segments: np.ndarray) -> np.ndarray:
    """For each pair of segments, the cosine of their dihedral angle about the line between their middles."""
    axes, middles = segments[:, 1] - segments[:, 0], segments.mean(axis=1)
    line = np.nan_to_num(unit(middles[:, None] - middles))
    return np.nan_to_num((unit(np.cross(axes[:, None], line)) * unit(np.cross(axes, line))).sum(axis=-1))


def overlap_areas(segments: np.ndarray) -> np.ndarray:
    """The reciprocal overlap area of each pair: the integral of 1/d - 1/`REACH` along their overlap.

    Points of two segments face each other if they are level along the mean of the two directions.
    """
    axes, middles = segments[:, 1] - segments[:, 0], segments.mean(axis=1)
    halves, along = np.linalg.norm(axes, axis=1) / 2, np.nan_to_num(unit(axes))
    first, second = along[:, None], along * np.where(along @ along.T < 0, -1, 1)[..., None]
    shared = np.nan_to_num(unit(first + second))
    slant = np.maximum((first * shared).sum(axis=-1), 0.5)
    between = middles - middles[:, None]
    shift = (between * shared).sum(axis=-1) / slant
    low, high = np.maximum(-halves[:, None], shift - halves), np.minimum(halves[:, None], shift + halves)
    steps = (low + (high - low) * ((np.arange(_SAMPLES) + 0.5) / _SAMPLES)[:, None, None])[..., None]
    distances = np.linalg.norm(between + (steps - shift[..., None]) * second - steps * first, axis=-1)
    closeness = np.maximum(1 / np.maximum(distances, _CLOSEST) - 1 / REACH, 0).mean(axis=0)
    return closeness * np.maximum(high - low, 0) * (1 - np.eye(len(segments)))


def screening(strands: np.ndarray, layers: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A factor for each pair: 0 across a sheet, and 1 / N^2 for elements N places apart in one layer."""
    low, high = np.minimum.outer(layers, layers), np.maximum.outer(layers, layers)
    sheets = np.unique(layers[strands])[:, None, None]
    apart = np.maximum(np.abs(places[:, None] - places), 1)
    return np.where(low == high, 1 / apart**2, ~((low < sheets) & (sheets < high)).any(axis=0))
