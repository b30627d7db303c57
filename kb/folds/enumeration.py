"""Threading a chain's elements over a Form, under the rules of folding and pruned by the packing score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.folds.elements import Element
from kb.folds.forms import Form
from kb.folds.packing import Packing, dihedral_cosines, overlap_areas, screening
from kb.folds.topology import FoldTopology

SPAN_PER_RESIDUE = 3.3
SPAN_SLACK = 6.0
"""In angstrom: the ends of elements fray, and a helix's lie off its axis."""
_STICK_LENGTH = 15.0
_COST_PER_SPAN = 0.01
"""Where the contacts say nothing, shorter connections win."""


@dataclass(frozen=True)
class LatticeFold:
    topology: FoldTopology
    elements: tuple[Element, ...]
    score: float


def enumerate_folds(
    form: Form, elements: Sequence[Element], packing: Packing, *, width: int = 300, keep: int = 20
) -> list[LatticeFold]:
    """The best `keep` folds. After each element is placed, only the `width` best partial folds go on."""
    centres, sticks = form.frames[:, 0], form.frames[:, 1] * _STICK_LENGTH / 2
    segments = np.stack([centres - sticks, centres + sticks], axis=1)
    areas = overlap_areas(segments) * screening(form.kinds == "E", form.layers, form.places)
    oriented = areas * dihedral_cosines(segments)
    crossings = _crossings(form.plan)

    sites, directions, scores = np.zeros((1, 0), int), np.zeros((1, 0), int), np.zeros(1)
    for n, element in enumerate(elements):
        free = np.tile(form.kinds == element.kind, (len(sites), 1))
        np.put_along_axis(free, sites, False, axis=1)
        # A half turn takes any fold to one whose first element points up.
        parent, site, down = np.nonzero(free[..., None] & [True, n > 0])
        sites = np.column_stack([sites[parent], site])
        directions = np.column_stack([directions[parent], 1 - 2 * down])
        pairs, senses = (sites[:, :-1], sites[:, -1:]), directions[:, :-1] * directions[:, -1:]
        scores = scores[parent] + areas[pairs] @ packing.strength[n, :n]
        scores += (oriented[pairs] * senses) @ packing.polarity[n, :n]
        allowed = np.ones(len(sites), bool)
        if n:
            span = _span(form, elements[n - 1], element, sites, directions)
            scores -= _COST_PER_SPAN * span
            allowed = span <= SPAN_PER_RESIDUE * (element.start - elements[n - 1].end + 1) + SPAN_SLACK
            allowed &= ~_crosses(crossings, sites, directions) & ~_left_handed(form, sites, directions)
        best = np.flatnonzero(allowed)[np.argsort(-scores[allowed], kind="stable")[:width]]
        sites, directions, scores = sites[best], directions[best], scores[best]

    kinds = "".join(element.kind for element in elements)
    folds: dict[FoldTopology, LatticeFold] = {}
    for site, direction, score in zip(sites, directions.tolist(), scores.tolist(), strict=True):
        topology = FoldTopology.of(kinds, form.layers[site].tolist(), form.places[site].tolist(), direction)
        folds.setdefault(topology, LatticeFold(topology, tuple(elements), score))
        if len(folds) == keep:
            break
    return list(folds.values())


def _span(
    form: Form, before: Element, after: Element, sites: np.ndarray, directions: np.ndarray
) -> np.ndarray:
    """How far the last loop must reach. Between elements of one direction it runs their length, too."""
    across = np.linalg.norm(form.plan[sites[:, -1]] - form.plan[sites[:, -2]], axis=1)
    return np.hypot(across, (directions[:, -1] == directions[:, -2]) * (before.extent + after.extent) / 2)


def _crossings(plan: np.ndarray) -> np.ndarray:
    """Indexed by four sites: does the line between the first two cross that between the others?"""
    x, z = (axis - axis[:, None] for axis in plan.T)
    side = np.sign(np.round(x[:, :, None] * z[:, None] - z[:, :, None] * x[:, None], 6))
    straddles = side[..., None] * side[:, :, None] < 0
    return straddles & straddles.transpose(2, 3, 0, 1)


def _crosses(crossings: np.ndarray, sites: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Does the last loop cross an earlier one at the same end of the lattice?"""
    ends = directions[:, :-1] - directions[:, 1:]  # 2 at the top, -2 at the bottom, 0 from one to the other
    same_end = ends[:, :-1] * ends[:, -1:] > 0
    return (same_end & crossings[sites[:, :-2], sites[:, 1:-1], sites[:, -2:-1], sites[:, -1:]]).any(axis=1)


def _left_handed(form: Form, sites: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Is the last element a strand, parallel to the previous one of its sheet and joined by a left turn?"""
    layers, rows, steps = form.layers[sites], np.arange(len(sites)), np.arange(sites.shape[1] - 1)
    previous = np.where(layers[:, :-1] == layers[:, -1:], steps, -1).max(axis=1)
    side = (np.sign(layers[:, :-1] - layers[:, -1:]) * (steps > previous[:, None])).sum(axis=1)
    advance = form.places[sites[:, -1]] - form.places[sites[rows, previous]]
    parallel = (previous >= 0) & (directions[rows, previous] == directions[:, -1])
    return (form.kinds[sites[:, -1]] == "E") & parallel & (directions[:, -1] * advance * side < 0)
