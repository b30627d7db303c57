"""The generalised distance geometry problem: a position and a fluctuation radius for each atom."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kb.buildup.contradictions import check_fit, merged_edges
from kb.buildup.graph import Edges, connected_pieces, graph_of, weighted_edges
from kb.buildup.growth import Builder
from kb.buildup.placement import place, rigid_bodies
from kb.buildup.radii import RADIUS_PER_ROOT_B, inflate
from kb.errors import InputError
from kb.structure.neighbours import pairs_within
from kb.structure.restraints import DistanceRestraints

TOLERANCE = 0.1
"""Bounds that conflict by more than this (angstrom) are contradictory; less is taken for rounding."""
_GAP = 10.0
_WIDEST = 0.25
"""Intervals wider than this share of their upper bound, as those of NOEs are, make no rigid body."""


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
    order, piece = ranked_pieces(edges.pairs[np.isfinite(edges.upper)], atoms)
    xyz, radius = np.full((atoms, 3), np.nan), np.zeros(atoms)
    determined, rigid, embedded = np.zeros(atoms, bool), np.zeros(atoms, bool), False
    for index, (members, own) in enumerate(_pieces(edges, order, piece)):
        placement = place(own, len(members), generator)
        spheres = inflate(own, placement, joint=joint, generator=generator)
        xyz[members], radius[members], rigid[members] = spheres[:, :3], spheres[:, 3], placement.rigid
        if index == 0:
            determined[members], embedded = placement.determined, placement.embedded
    xyz = side_by_side(xyz, piece, edges)
    check_fit(edges, xyz, rigid, tolerance=tolerance)
    return Solution(xyz, radius, determined, piece, embedded)


def has_buildup_order(bounds: DistanceRestraints, atoms: int) -> bool:
    """Are the bounds narrow and dense enough for the buildup to fix most of the atoms?"""
    finite = bounds.take(np.isfinite(bounds.upper))
    if not len(finite) or len(finite.pairs) > len(finite):
        return False
    edges = merged_edges(finite.pairs, finite.lower, finite.upper, tolerance=np.inf)
    if np.median((edges.upper - edges.lower) / edges.upper) > _WIDEST:
        return False
    bodies = rigid_bodies(Builder(graph_of(edges, atoms)))
    return 2 * sum(map(len, bodies)) > atoms


def ranked_pieces(pairs: np.ndarray, atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """The atoms piece by piece, each piece breadth first; and each atom's piece, from 0 for the largest."""
    order, piece = connected_pieces(pairs, atoms)
    piece = np.argsort(np.argsort(-np.bincount(piece), kind="stable"))[piece]
    return order[np.argsort(piece[order], kind="stable")], piece


def side_by_side(xyz: np.ndarray, piece: np.ndarray, edges: Edges) -> np.ndarray:
    """The first piece centred and the others in a row along x, clear of any lower bound between them."""
    sizes = np.bincount(piece)
    centred = xyz - np.column_stack([np.bincount(piece, axis) / sizes for axis in xyz.T])[piece]
    extent = np.zeros(len(sizes))
    np.fmax.at(extent, piece, np.abs(centred[:, 0]))
    between = piece[edges.pairs[:, 0]] != piece[edges.pairs[:, 1]]
    gap = _GAP + edges.lower[between].max(initial=0.0)
    centred[:, 0] += np.append(0.0, np.cumsum(extent[:-1] + gap + extent[1:]))[piece]
    return centred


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


def _pieces(edges: Edges, order: np.ndarray, piece: np.ndarray) -> Iterator[tuple[np.ndarray, Edges]]:
    """Each piece of two or more atoms, with its edges renumbered so that neighbours are close in memory."""
    starts = np.append(0, np.cumsum(np.bincount(piece)))
    place_of = np.empty(len(order), np.int32)
    place_of[order] = np.arange(len(order))
    first, second = edges.pairs.T
    rows = np.flatnonzero(piece[first] == piece[second])
    earlier = np.minimum(place_of[first], place_of[second])[rows]
    by_place = np.argsort(earlier)
    rows, row_starts = rows[by_place], np.searchsorted(earlier[by_place], starts)
    for index in range(np.count_nonzero(np.diff(starts) > 1)):
        own = rows[row_starts[index] : row_starts[index + 1]]
        pairs = place_of[edges.pairs[own]] - starts[index]
        yield (
            order[starts[index] : starts[index + 1]],
            weighted_edges(pairs, edges.lower[own], edges.upper[own]),
        )
