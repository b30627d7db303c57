"""The generalised distance geometry problem: a position and a fluctuation radius for each atom."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kb.buildup.contradictions import check_fit, merged_edges
from kb.buildup.graph import Edges, connected_pieces, weighted_edges
from kb.buildup.placement import place
from kb.buildup.radii import RADIUS_PER_ROOT_B, inflate
from kb.errors import InputError
from kb.structure.neighbours import pairs_within
from kb.structure.restraints import DistanceRestraints

TOLERANCE = 0.1
"""Bounds that conflict by more than this (angstrom) are contradictory; less is taken for rounding."""
_GAP = 10.0


@dataclass(frozen=True, eq=False)
class Solution:
    """One row for each atom."""

    xyz: np.ndarray
    """NaN for an atom without any upper bound."""
    radius: np.ndarray
    determined: np.ndarray
    """Do the data fix the atom's place in the largest rigid part? Other positions are one choice of many."""
    piece: np.ndarray
    """The atom's connected piece, from 0 for the largest. How pieces lie to one another means nothing."""
    embedded: bool
    """Did the largest piece start from an embedding, for want of a buildup order?"""


def bounds_from_positions(
    xyz: np.ndarray, b_factor: np.ndarray, *, cutoff: float = 5.0
) -> DistanceRestraints:
    """The intervals of Eqs. 21 and 22: each distance up to `cutoff`, less and plus its atoms' radii."""
    pairs = pairs_within(np.ascontiguousarray(xyz, float), float(np.nextafter(cutoff, np.inf)))
    distance = np.linalg.norm(xyz[pairs[:, 0]] - xyz[pairs[:, 1]], axis=1)
    reach = radii_of(b_factor)[pairs].sum(axis=1)
    return DistanceRestraints.between(pairs, distance - reach, distance + reach)


def radii_of(b_factor: np.ndarray) -> np.ndarray:
    """The fluctuation radii of Eq. 21."""
    return RADIUS_PER_ROOT_B * np.sqrt(np.maximum(b_factor, 0.0))


def solve_bounds(
    bounds: DistanceRestraints,
    atoms: int,
    *,
    generator: np.random.Generator,
    joint: bool = True,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Spheres for atoms 0 to `atoms - 1` whose every two points keep the bounds on their pair.

    Each restraint bounds one pair. The hand is arbitrary. Without `joint`, each radius is the greatest
    that its neighbours allow (Eq. 20), but their sum of cubes is not maximised (Eq. 19).
    """
    _check(bounds, atoms)
    edges = merged_edges(bounds.pairs, bounds.lower, bounds.upper, tolerance=tolerance)
    order, piece = connected_pieces(edges.pairs[np.isfinite(edges.upper)], atoms)
    spheres, determined, rigid = np.full((atoms, 4), np.nan), np.zeros(atoms, bool), np.zeros(atoms, bool)
    spheres[:, 3] = 0.0
    embedded, right_edge = False, 0.0
    gap = max(_GAP, 2 * edges.lower.max())
    sizes = np.bincount(piece)
    ranking = np.argsort(-sizes, kind="stable")
    for rank, (members, own) in enumerate(_pieces(edges, order, piece, ranking[sizes[ranking] > 1])):
        placement = place(own, len(members), generator)
        solved = inflate(own, placement, joint=joint, generator=generator)
        solved[:, :3] -= solved[:, :3].mean(axis=0)
        if rank:
            solved[:, 0] += right_edge + gap - solved[:, 0].min()
        else:
            determined[members], embedded = placement.determined, placement.embedded
        spheres[members], rigid[members], right_edge = solved, placement.rigid, solved[:, 0].max()
    check_fit(edges, spheres, rigid, tolerance=tolerance)
    return Solution(
        spheres[:, :3].copy(), spheres[:, 3].copy(), determined, np.argsort(ranking)[piece], embedded
    )


def _check(bounds: DistanceRestraints, atoms: int) -> None:
    pairs = bounds.pairs
    if len(pairs) != len(bounds):
        raise InputError("each bound must be on one pair of atoms; ambiguous restraints need a protein")
    if not np.isfinite(bounds.upper).any():
        raise InputError("there are no upper bounds, so nothing holds the atoms together")
    if pairs.min() < 0 or pairs.max() >= atoms or (pairs[:, 0] == pairs[:, 1]).any():
        raise InputError(f"each bound must join two different atoms, with indices from 0 to {atoms - 1}")
    if not (np.isfinite(bounds.lower) & (bounds.upper >= 0)).all():
        raise InputError(
            "lower bounds must be finite, and upper bounds must be numbers that are not negative"
        )


def _pieces(
    edges: Edges, order: np.ndarray, piece: np.ndarray, chosen: np.ndarray
) -> Iterator[tuple[np.ndarray, Edges]]:
    """Each chosen piece's atoms, and its edges renumbered breadth first, so that neighbours share a cache."""
    starts = np.append(0, np.cumsum(np.bincount(piece)))
    place_of = np.empty(len(order), np.int32)
    place_of[order] = np.arange(len(order))
    first, second = edges.pairs.T
    rows = np.flatnonzero(piece[first] == piece[second])
    earlier = np.minimum(place_of[first], place_of[second])[rows]
    by_place = np.argsort(earlier)
    rows, row_starts = rows[by_place], np.searchsorted(earlier[by_place], starts)
    for index in chosen.tolist():
        own = rows[row_starts[index] : row_starts[index + 1]]
        pairs = place_of[edges.pairs[own]] - starts[index]
        yield (
            order[starts[index] : starts[index + 1]],
            weighted_edges(pairs, edges.lower[own], edges.upper[own]),
        )
