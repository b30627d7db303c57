"""Solving parts of a structure again while the rest stays, to repair them or to find other solutions."""

from dataclasses import dataclass

import numpy as np

from kb.buildup.graph import Edges, connected_pieces
from kb.buildup.growth import LOOSE
from kb.buildup.relaxation import flatten, relax, satisfy
from kb.structure.neighbours import pairs_within

_REPAIRS = 18
_ALTERNATIVES = (10, 20, 20)
_HOLDING = 0.85
_SWING = 3.0
_TEMPERATURE = 1.5
_FEW_BOUNDS = 0.62
"""An atom with less than this share of the median number of bounds may have other positions."""


@dataclass(frozen=True, eq=False)
class _Region:
    """Movable atoms with their fixed neighbours, numbered on their own."""

    atoms: np.ndarray
    edges: Edges
    moving: np.ndarray
    part: np.ndarray
    """Per atom, its connected group of movable atoms. Groups do not affect one another."""

    @classmethod
    def of(cls, edges: Edges, movable: np.ndarray) -> "_Region":
        touching = edges.take(movable[edges.pairs[:, 0]] | movable[edges.pairs[:, 1]])
        involved = movable.copy()
        involved[touching.pairs] = True
        pairs, moving = (np.cumsum(involved, dtype=np.int32) - 1)[touching.pairs], movable[involved]
        part = connected_pieces(pairs[moving[pairs[:, 0]] & moving[pairs[:, 1]]], len(moving))[1]
        return cls(np.flatnonzero(involved), touching._replace(pairs=pairs), moving, part)

    def shaken(self, points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Another fit: the movable atoms are thrown into four dimensions and pressed back."""
        trial, middles, fixed = points.copy(), self.edges.midpoints(), np.flatnonzero(~self.moving)
        trial[self.moving] += generator.normal(size=(self.moving.sum(), 4)) * middles.lower.mean() * 0.7
        flatten(trial, middles, fixed=fixed, haste=int(generator.integers(4)))
        relax(trial, self.edges, steps=200, fixed=fixed)
        return trial

    def per_part(self, of_edges: np.ndarray) -> np.ndarray:
        """For each atom, the sum of a value over the edges of its part."""
        first, second = self.edges.pairs.T
        owner = self.part[np.where(self.moving[first], first, second)]
        return np.bincount(owner, of_edges, minlength=len(self.part))[self.part]

    def strain(self, points: np.ndarray) -> np.ndarray:
        return self.per_part(self.edges.weight * np.minimum(self.edges.slack(points), 0.0) ** 2)


def violated(points: np.ndarray, edges: Edges, noise: float) -> np.ndarray:
    """Rows violated by more than can be put down to the rounding of exact distances."""
    allowed = np.where(edges.upper - edges.lower < 0.02, min(6 * noise, 0.02) + 1e-6, 1e-4)
    return np.flatnonzero(edges.slack(points) < -allowed)


def settle(
    points: np.ndarray, edges: Edges, movable: np.ndarray, noise: float, generator: np.random.Generator
) -> None:
    """Satisfy the bounds of the movable atoms in place, shaking the places that stay violated."""
    if not movable.any():
        return
    whole = _Region.of(edges, movable)
    own, edges, fixed = points[whole.atoms], whole.edges, np.flatnonzero(~whole.moving)
    for attempt in range(_REPAIRS + 1):
        if (
            satisfy(own, edges, fixed=fixed)
            or attempt == _REPAIRS
            or not len(rows := violated(own, edges, noise))
        ):
            break
        # Strain spreads from a trapped atom; its source is where the violations are greatest.
        excess = -edges.slack(own)[rows]
        chosen = np.zeros(len(own), bool)
        chosen[edges.pairs[rows[excess >= excess.max() / 4]]] = True
        for _ in range(attempt % 3):
            chosen[edges.pairs[(chosen & whole.moving)[edges.pairs].any(axis=1)]] = True
        region = _Region.of(edges, chosen & whole.moving)
        trial = region.shaken(own[region.atoms], generator)
        improved = region.strain(trial) < region.strain(own[region.atoms])
        own[region.atoms[improved]] = trial[improved]
    points[whole.atoms] = own


def explore(
    points: np.ndarray, edges: Edges, doubtful: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """Solve the thinly bounded parts several times, keep the likeliest, and return the atoms that vary.

    Noisy bounds often let a whole side chain or tail turn over, which no test of one atom can see. Among
    such solutions, the pairs that the data do not list decide: if most close pairs are listed, a solution
    that brings many unlisted pairs close is unlikely.
    """
    degree = np.bincount(edges.pairs.ravel(), minlength=len(points))
    movable = doubtful | (degree < _FEW_BOUNDS * np.median(degree))
    varies = np.zeros(len(points), bool)
    if not 0 < movable.sum() < len(points) / 2:
        return varies
    lengths = edges.lengths(points)
    reach = float(np.quantile(lengths, 0.9))
    listed = (lengths < reach).sum() / max(len(pairs_within(points[:, :3].copy(), reach)), 1)
    prior = reach, -np.log(max(1 - listed, 0.05))
    for alternatives in _ALTERNATIVES:
        varies |= _choose(points, edges, movable, prior, alternatives, generator)
        # What varied is searched more closely, with the thinly bounded atoms that held it.
        movable = varies.copy()
        movable[edges.pairs[varies[edges.pairs[:, 0]] | varies[edges.pairs[:, 1]]]] = True
        movable &= varies | (degree < _HOLDING * np.median(degree))
        if not varies.any():
            break
    return varies


def _choose(
    points: np.ndarray,
    edges: Edges,
    movable: np.ndarray,
    prior: tuple[float, float],
    alternatives: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """Give each movable part the solution nearest to its likely ones, and return the atoms that vary.

    `prior` is a distance, and minus the log of the chance that a closer pair is not listed.
    """
    region, (reach, surprise) = _Region.of(edges, movable), prior
    middle = np.minimum((region.edges.lower + region.edges.upper) / 2, 1e30)
    near = pairs_within(points[:, :3].copy(), reach + _SWING)
    nearby = np.union1d(near[movable[near[:, 0]] | movable[near[:, 1]]], region.atoms)
    own = np.searchsorted(nearby, region.atoms)

    def over_parts(of_atoms: np.ndarray) -> np.ndarray:
        return np.bincount(region.part, of_atoms)[region.part]

    def unlikelihood(trial: np.ndarray) -> np.ndarray:
        xyz = points[nearby, :3]
        xyz[own] = trial[:, :3]
        first, second = pairs_within(xyz, reach).T
        close = np.bincount(np.where(movable[nearby[first]], first, second), minlength=len(xyz))[own]
        lengths = region.edges.lengths(trial)
        misfit = np.where(np.isfinite(region.edges.upper), region.edges.weight * (lengths - middle) ** 2, 0.0)
        return region.per_part(misfit - surprise * (lengths < reach)) + surprise * over_parts(close)

    start = points[region.atoms]
    trials = np.array([start, *(region.shaken(start, generator) for _ in range(alternatives))])
    strain = np.array([region.strain(trial) for trial in trials])
    cost = np.array([unlikelihood(trial) for trial in trials]) + 100 * strain
    chance = np.exp((cost.min(axis=0) - cost) / _TEMPERATURE)
    mean = (chance[..., None] * trials).sum(axis=0) / chance.sum(axis=0)[:, None]
    central = mean.copy()
    relax(central, region.edges, steps=200, fixed=np.flatnonzero(~region.moving))
    trials, strain = np.array([*trials, central]), np.array([*strain, region.strain(central)])
    fits = strain < strain.min(axis=0) + 0.05
    away = np.array([over_parts(((trial - mean) ** 2).sum(axis=1)) for trial in trials])
    best = points[region.atoms] = trials[np.where(fits, away, np.inf).argmin(axis=0), np.arange(len(start))]
    varies = np.zeros(len(points), bool)
    varies[region.atoms] = (fits & (np.linalg.norm(trials - best, axis=2) > LOOSE)).any(axis=0)
    return varies
