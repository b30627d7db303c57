"""A protein from sparse restraints: smooth all bounds, embed them, and minimise their violations."""

import numpy as np

from kb.buildup.contradictions import check_triangles, merged_edges
from kb.buildup.covalent import Volumes, covalent_bounds, torsion_bounds
from kb.buildup.embedding import choose_landmarks, embed
from kb.buildup.graph import Edges
from kb.buildup.growth import LOOSE
from kb.buildup.protein_penalty import ProteinPenalty, Stage
from kb.buildup.smoothing import smooth
from kb.buildup.solver import Solution, ranked_pieces, side_by_side
from kb.structure.restraints import DihedralRestraints, DistanceRestraints
from kb.structure.superposition import best_fit
from kb.structure.topology import Topology

TOLERANCE = 1.0
"""Measured restraints conflict a little; those that do so by more than this (angstrom) are contradictory."""
STARTS = 8
_CONTACT_RADIUS = {"H": 0.95, "N": 1.35, "O": 1.3}
_OTHER_RADIUS = 1.55
_DATABASE_WEIGHT = 0.3
_TRIAL_OF_HAND = Stage(100, covalent=0.3, repulsion=0.0, squeeze=0.01)
_IN_FOUR_DIMENSIONS = (
    Stage(200, covalent=0.5, repulsion=0.05, squeeze=0.003),
    Stage(150, covalent=1.0, repulsion=0.2, squeeze=0.03),
    Stage(100, covalent=2.0, repulsion=0.5, squeeze=0.5),
)
_IN_THREE_DIMENSIONS = Stage(100, covalent=3.0, repulsion=1.0, squeeze=0.0)
_POLISH = Stage(300, covalent=20.0, repulsion=2.0, squeeze=0.0)


def embed_protein(
    topology: Topology,
    restraints: DistanceRestraints,
    torsions: DihedralRestraints,
    database: DistanceRestraints | None,
    *,
    generator: np.random.Generator,
    starts: int = STARTS,
    tolerance: float = TOLERANCE,
) -> Solution:
    """The best of several embeddings of a topology that was built extended.

    Bond lengths leave Eq. 19 no room, so an atom's radius is here its scatter over the better embeddings.
    The `database` bounds are only probable, and so yield to the restraints and never count as contradictions.
    """
    structure = topology.structure
    atoms = len(structure.xyz)
    covalent, volumes = covalent_bounds(topology)
    spans, twists = torsion_bounds(structure.xyz, torsions)
    firm = _merged([covalent, restraints.take(np.diff(restraints.starts) == 1)], tolerance)
    soft = [spans] if database is None else [spans, database]
    everything = _merged([covalent, _single_pairs(restraints, topology), *soft], np.inf)
    limits = smooth(everything, atoms, choose_landmarks(np.flatnonzero(structure.element != "H")))
    penalty = ProteinPenalty(
        _merged([covalent], np.inf)._replace(weight=np.ones(len(covalent))),
        _weighted(soft, [3.0, _DATABASE_WEIGHT]),
        restraints,
        Volumes(*(np.concatenate(columns) for columns in zip(volumes, twists, strict=True))),
        np.array([_CONTACT_RADIUS.get(element, _OTHER_RADIUS) for element in structure.element.tolist()]),
    )
    fits = sorted((_fit(embed(limits, generator), penalty) for _ in range(starts)), key=lambda fit: fit[0])
    best = fits[0][1]
    penalty.lower(best, _POLISH)
    check_triangles(firm, best, tolerance=tolerance)

    holding = restraints.take(np.isfinite(restraints.upper))
    piece = ranked_pieces(np.vstack([covalent.pairs, holding.pairs]).astype(np.int32), atoms)[1]
    others = np.array([points[:, :3] for _, points in fits[1 : max(3 * starts // 4, 2)]])
    xyz = best[:, :3]
    radius = np.zeros(atoms)
    for members in (piece == index for index in range(piece.max() + 1)):
        radius[members] = _scatter(others[:, members], xyz[members])
    return Solution(
        side_by_side(xyz, piece, firm), radius, (radius < LOOSE) & (piece == 0), piece, embedded=True
    )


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


def _fit(points: np.ndarray, penalty: ProteinPenalty) -> tuple[float, np.ndarray]:
    """Minimise whichever of an embedding and its mirror image takes L-amino acids better."""
    points = min((points, points * [-1, 1, 1, 1]), key=lambda hand: penalty.lower(hand, _TRIAL_OF_HAND))
    for stage in _IN_FOUR_DIMENSIONS:
        penalty.lower(points, stage)
    points[:, 3] = 0.0
    return penalty.lower(points, _IN_THREE_DIMENSIONS), points


def _scatter(others: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """Each atom's RMS distance from its place in `others`, superposed on the atoms that agree best."""
    squared = np.zeros(len(xyz))
    for _ in range(5):
        rotation, shift = best_fit(others, xyz, 1 / (1 + squared) ** 2)
        squared = ((others @ rotation + shift - xyz) ** 2).sum(axis=-1).mean(axis=0)
    return np.sqrt(squared)
