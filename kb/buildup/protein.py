"""A protein from sparse restraints: smooth all bounds, embed them, and minimise their violations."""

from dataclasses import replace

import numpy as np

from kb.buildup.agreement import overlaid
from kb.buildup.contradictions import check_triangles, merged_edges
from kb.buildup.covalent import Volumes, covalent_bounds, torsion_bounds
from kb.buildup.embedding import choose_landmarks, embed
from kb.buildup.graph import Edges
from kb.buildup.growth import LOOSE
from kb.buildup.protein_penalty import ProteinPenalty, Stage
from kb.buildup.relaxation import lifted
from kb.buildup.smoothing import smooth
from kb.buildup.solver import Solution, ranked_pieces, side_by_side
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.topology import Topology

TOLERANCE = 1.0
"""Measured restraints conflict a little; those that do so by more than this (angstrom) are contradictory."""
_STARTS, _KEPT = 8, 6
_CONTACT_RADIUS = {"H": 0.95, "N": 1.35, "O": 1.3}
_OTHER_RADIUS = 1.55
_DATABASE_WEIGHT = 0.3
_INWARD_FORCE, _RANDOM_FORCE = 0.006, 0.007
_ATOMS_PER_PUSH = 30
_TRIAL_OF_HAND = Stage(100, covalent=0.3, repulsion=0.0, squeeze=0.01)
_UNTANGLE = Stage(200, covalent=0.5, repulsion=0.05, squeeze=0.003)
_PACK = Stage(150, covalent=1.0, repulsion=0.25, squeeze=0.05)
_FLATTEN = Stage(100, covalent=2.0, repulsion=0.5, squeeze=0.5)
_IN_THREE_DIMENSIONS = Stage(100, covalent=3.0, repulsion=1.0, squeeze=0.0)
_POLISH = Stage(300, covalent=20.0, repulsion=2.0, squeeze=0.0)


def embed_protein(
    topology: Topology,
    restraints: DistanceRestraints,
    torsions: DihedralRestraints,
    database: DistanceRestraints | None,
    *,
    generator: np.random.Generator,
    tolerance: float = TOLERANCE,
) -> Solution:
    """The consensus of several embeddings of a topology that was built extended.

    Bond lengths leave Eq. 19 no room, so an atom's radius is here its scatter over the better embeddings.
    The `database` bounds are only probable, and so yield to the restraints and never count as contradictions.
    """
    structure = topology.structure
    atoms = len(structure.xyz)
    covalent, volumes = covalent_bounds(topology)
    spans, twists = torsion_bounds(structure.xyz, torsions)
    firm = _merged([covalent, restraints.take(np.diff(restraints.starts) == 1)], tolerance)
    bounds = [
        covalent,
        restraints,
        _single_pairs(restraints, topology),
        spans,
        *([database] if database else []),
    ]
    hands = Volumes(*(np.concatenate(columns) for columns in zip(volumes, twists, strict=True)))
    holding = restraints.take(np.isfinite(restraints.upper))
    piece = ranked_pieces(np.vstack([covalent.pairs, holding.pairs]).astype(np.int32), atoms)[1]
    xyz, radius = np.empty((atoms, 3)), np.empty(atoms)
    for own in (piece == index for index in range(piece.max() + 1)):
        place, rows = np.cumsum(own, dtype=np.int32) - 1, own[hands.atoms].all(axis=1)
        own_hands = Volumes(place[hands.atoms[rows]].astype(hands.atoms.dtype), *(c[rows] for c in hands[1:]))
        own_bounds = (_within(part, own, place) for part in bounds)
        xyz[own], radius[own] = _embed_piece(structure.element[own], own_hands, generator, *own_bounds)
    xyz = side_by_side(xyz, piece, firm)
    check_triangles(firm, xyz, tolerance=tolerance)
    return Solution(xyz, radius, (radius < LOOSE) & (piece == 0), piece, embedded=True)


def _within(bounds: DistanceRestraints, atoms: np.ndarray, place: np.ndarray) -> DistanceRestraints:
    """The bounds that lie wholly in a mask of atoms, with each atom's `place` for its index."""
    outside = np.append(0, np.cumsum(~atoms[bounds.pairs].all(axis=1)))
    own = bounds.take(np.diff(outside[bounds.starts]) == 0)
    return replace(own, pairs=place[own.pairs].astype(own.pairs.dtype))


def _embed_piece(
    element: np.ndarray,
    volumes: Volumes,
    generator: np.random.Generator,
    covalent: DistanceRestraints,
    restraints: DistanceRestraints,
    single_pairs: DistanceRestraints,
    *soft: DistanceRestraints,
) -> tuple[np.ndarray, np.ndarray]:
    """Positions and radii of atoms that the bounds hold together."""
    everything = _merged([covalent, single_pairs, *soft], np.inf)
    limits = smooth(everything, len(element), choose_landmarks(np.flatnonzero(element != "H")))
    penalty = ProteinPenalty(
        _merged([covalent], np.inf)._replace(weight=np.ones(len(covalent))),
        _weighted(list(soft), [3.0, _DATABASE_WEIGHT]),
        restraints,
        volumes,
        np.array([_CONTACT_RADIUS.get(own, _OTHER_RADIUS) for own in element.tolist()]),
    )
    fits = sorted(
        (_fit(embed(limits, generator), penalty, generator) for _ in range(_STARTS)), key=lambda fit: fit[0]
    )
    values, models = zip(*fits[:_KEPT], strict=True)

    # The mean of the fits, made whole again, is nearer the middle of what the data allow than any of them.
    mean = _overlay(models, models[0]).mean(axis=0)
    best = np.column_stack([mean, generator.normal(size=len(mean)) * 0.3])
    penalty.lower(best, _PACK)
    if _flatten(best, penalty) > values[-1]:
        best = lifted(models[0])
    penalty.lower(best, _POLISH)
    xyz = best[:, :3]
    return xyz, np.sqrt(((_overlay(models, xyz) - xyz) ** 2).sum(axis=2).mean(axis=0))


def _columns(parts: list[DistanceRestraints]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs, lower, upper = zip(*((part.pairs, part.lower, part.upper) for part in parts), strict=True)
    return np.vstack(pairs).astype(np.int32), np.concatenate(lower), np.concatenate(upper)


def _merged(parts: list[DistanceRestraints], tolerance: float) -> Edges:
    return merged_edges(*_columns(parts), tolerance=tolerance)


def _weighted(parts: list[DistanceRestraints], weights: list[float]) -> Edges:
    return Edges(*_columns(parts), np.repeat(weights[: len(parts)], [len(part) for part in parts]))


def _single_pairs(restraints: DistanceRestraints, topology: Topology) -> DistanceRestraints:
    """For smoothing, each restraint between two residues as a looser bound on its first pair.

    Of n pairs, the closest is within n^(1/6) times the bound, and the first is near each of the others.
    """
    sizes, heads = np.diff(restraints.starts), restraints.starts[:-1]
    if not len(restraints):
        return restraints
    residue, xyz = topology.structure.residue, topology.structure.xyz
    first = np.repeat(restraints.pairs[heads], sizes, axis=0)
    detour = np.linalg.norm(xyz[restraints.pairs] - xyz[first], axis=2).sum(axis=1)
    detour[(residue[restraints.pairs] != residue[first]).any(axis=1)] = np.inf
    upper = restraints.upper * sizes ** (1 / 6) + np.maximum.reduceat(detour, heads)
    return DistanceRestraints.between(restraints.pairs[heads], restraints.lower, upper)


def _fit(
    points: np.ndarray, penalty: ProteinPenalty, generator: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The penalty and coordinates for whichever hand of an embedding takes L-amino acids better.

    Embeddings are all swollen in the same way, and would agree on much that the data leave open. So each
    is pushed for a while: inwards, and every few residues in a random direction.
    """
    points = min((points, points * [-1, 1, 1, 1]), key=lambda hand: penalty.lower(hand, _TRIAL_OF_HAND))
    penalty.lower(points, _UNTANGLE)
    penalty.lower(points, _PACK)
    along = np.arange(len(points)) / _ATOMS_PER_PUSH
    pushes = generator.normal(size=(3, int(along[-1]) + 2))
    outward = points[:, :3] - points[:, :3].mean(axis=0)
    force = _RANDOM_FORCE * np.column_stack([np.interp(along, np.arange(len(axis)), axis) for axis in pushes])
    force -= _INWARD_FORCE * outward / np.sqrt((outward**2).sum(axis=1).mean())
    penalty.lower(points, _PACK, lifted(force - force.mean(axis=0)))
    return _flatten(points, penalty), points[:, :3]


def _flatten(points: np.ndarray, penalty: ProteinPenalty) -> float:
    penalty.lower(points, _FLATTEN)
    points[:, 3] = 0.0
    return penalty.lower(points, _IN_THREE_DIMENSIONS)


def _overlay(models: tuple[np.ndarray, ...], xyz: np.ndarray) -> np.ndarray:
    return np.array([overlaid(model, xyz, np.ones(len(xyz), bool), either_hand=False) for model in models])
