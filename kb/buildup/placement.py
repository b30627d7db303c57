"""Positions for one connected piece: grow rigid bodies, join them, guess the rest and repair what is off."""

from dataclasses import dataclass

import numpy as np

from kb.buildup.agreement import overlaid
from kb.buildup.docking import dock
from kb.buildup.graph import Edges, graph_of
from kb.buildup.growth import FREE, LOOSE, Builder
from kb.buildup.regions import explore, settle, violated
from kb.buildup.relaxation import flatten, relax

_CENTRED = 1e-5
"""Under this variance the middles of the intervals are exact distances, but for rounding."""
_NOISY = 0.01
"""Errors above this (angstrom) can hide that a group of atoms has a second position."""
_SMALLEST_BODY = 10
_EMBEDDINGS = 4
_REPLICAS = 3
_TRAPPED = 1.1
"""A replica whose variance exceeds what its noise explains by this factor is no solution."""


@dataclass(frozen=True, eq=False)
class Placement:
    points: np.ndarray
    """Shape (atoms, 4), with zeros in the last column."""
    rigid: np.ndarray
    """Mask of the atoms that the buildup reached without guessing."""
    determined: np.ndarray
    """Those of them for which no second position was found."""
    centred: bool
    """Do the determined atoms lie at the middles of their intervals? Then no radius gains by moving them."""
    embedded: bool
    """Did the positions come from an embedding, for want of a buildup order?"""


def place(edges: Edges, atoms: int, generator: np.random.Generator) -> Placement:
    """Place atoms that finite bounds connect."""
    finite = edges if np.isfinite(edges.upper).all() else edges.take(np.isfinite(edges.upper))
    builder = Builder(graph_of(finite, atoms))
    bodies = rigid_bodies(builder)
    core = _join(builder, bodies, finite, generator, guess=False) if bodies else np.empty(0, int)
    variance = builder.refit(core, steps=100) if len(core) else 1.0
    centred = variance < _CENTRED and len(core) > 4
    if len(core) < atoms:
        if not bodies:
            builder.body[0] = 0
        _join(builder, [core if bodies else np.zeros(1, int), *bodies[1:]], finite, generator, guess=True)

    points = builder.points
    noise = np.sqrt(variance / np.median(finite.weight)) if len(core) else 0.0
    outside = np.ones(atoms, bool)
    outside[core] = False
    movable = outside | (not centred)
    if centred:
        settle(points, finite.midpoints(), movable, noise, generator)
    settle(points, edges, movable, noise, generator)
    embedded = 2 * len(core) < atoms and _try_embeddings(points, edges, movable, noise, generator)
    if not centred and noise > _NOISY:
        varies = explore(points, edges, outside, generator)
        settle(points, edges, movable, noise, generator)
        core = core[~(varies | _unsteady(points, core, finite, variance, generator))[core]]
    if atoms < 4 and 2 * len(finite.pairs) == atoms * (atoms - 1):
        core = np.arange(atoms)
    return Placement(points, ~outside, builder.pinned(core), centred, embedded)


def rigid_bodies(builder: Builder) -> list[np.ndarray]:
    """Bodies grown from the best-connected atoms, each in a frame of its own; the largest comes first."""
    degree = np.diff(builder.graph.starts)
    tried = degree < 3
    bodies: list[np.ndarray] = []
    largest = 0
    for atom in np.argsort(-degree, kind="stable").tolist():
        if tried[atom] or not len(members := builder.seed(atom, label=atom)):
            continue
        members = builder.grow(members)
        tried[members] = True
        if len(members) >= _SMALLEST_BODY or len(members) > largest:
            bodies.append(members)
            largest = max(largest, len(members))
        else:
            builder.body[members] = FREE
    bodies.sort(key=len, reverse=True)
    for members in bodies[1:]:
        if len(members) < _SMALLEST_BODY:
            builder.body[members] = FREE
    return [members for rank, members in enumerate(bodies) if not rank or len(members) >= _SMALLEST_BODY]


def _join(
    builder: Builder, bodies: list[np.ndarray], edges: Edges, generator: np.random.Generator, *, guess: bool
) -> np.ndarray:
    """Extend the first body by the free atoms and other bodies that it fixes, or with `guess` by all."""
    members, body = bodies[0], builder.body
    label = body[members[0]]
    waiting = {int(body[other[0]]): other for other in bodies[1:] if body[other[0]] != label}
    while len(members) < len(body):
        members = builder.grow(members, guess=guess)
        if not waiting:
            break
        ends = body[edges.pairs]
        crossing = (ends == label).sum(axis=1) == 1
        links = edges.take(crossing)
        links = links._replace(pairs=np.where(ends[crossing, :1] == label, links.pairs, links.pairs[:, ::-1]))
        far_body, variance, joined = body[links.pairs[:, 1]], builder.variance(members), []
        for other in np.unique(far_body[far_body != FREE]).tolist():
            own = links.take(far_body == other)
            if guess or len(own.pairs) > 6:
                xyz, unique = dock(builder.points[:, :3], waiting[other], own, variance, generator)
                if guess or unique:
                    builder.points[waiting[other], :3], body[waiting[other]] = xyz, label
                    joined.append(waiting.pop(other))
        if not joined:
            break
        members = np.concatenate([members, *joined])
    return members


def _unsteady(
    points: np.ndarray, core: np.ndarray, edges: Edges, variance: float, generator: np.random.Generator
) -> np.ndarray:
    """Mask of the atoms that land elsewhere when the core is built again from data with fresh noise.

    This shows hinges, about which a well-built domain can swing or be mirrored.
    """
    unsteady = np.zeros(len(points), bool)
    for _ in range(_REPLICAS):
        error = generator.normal(size=len(edges.lower)) * np.sqrt(variance / edges.weight)
        builder = Builder(
            graph_of(edges._replace(lower=edges.lower + error, upper=edges.upper + error), len(points))
        )
        builder.points[:] = points
        builder.body[core[: _SMALLEST_BODY * 3]] = 0
        members = builder.grow(core[: _SMALLEST_BODY * 3])
        if builder.refit(members, steps=100) < _TRAPPED * 2 * variance:
            built = builder.body == 0
            moved = overlaid(builder.points[:, :3], points[:, :3], built, either_hand=True)
            unsteady |= built & (np.linalg.norm(moved - points[:, :3], axis=1) > 1.5 * LOOSE)
    return unsteady


def _try_embeddings(
    points: np.ndarray, edges: Edges, movable: np.ndarray, noise: float, generator: np.random.Generator
) -> bool:
    """While bounds are violated, replace the points by any embedding that fits better; True if one did."""
    if not len(violated(points, edges, noise)):
        return False
    from kb.buildup.embedding import choose_landmarks, embed
    from kb.buildup.smoothing import smooth

    limits = smooth(edges, len(points), choose_landmarks(np.arange(len(points))))
    replaced = False
    for _ in range(_EMBEDDINGS):
        trial = embed(limits, generator)
        flatten(trial, edges.midpoints())
        if not movable.all():
            trial[:, :3] = overlaid(trial[:, :3], points[:, :3], ~movable, either_hand=True)
            trial[~movable] = points[~movable]
        settle(trial, edges, movable, noise, generator)
        if relax(trial, edges, steps=0) < relax(points, edges, steps=0):
            points[:], replaced = trial, True
        if not len(violated(points, edges, noise)):
            break
    return replaced
