"""Joining two rigid bodies by the distances between them."""

import numpy as np

from kb.buildup.graph import Edges
from kb.buildup.growth import LOOSE
from kb.buildup.trilateration import DECISIVE, RESOLUTION

_STARTS = 48
_MOST_LINKS = 120


def dock(
    xyz: np.ndarray, members: np.ndarray, links: Edges, variance: float, generator: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Coordinates for `members`, turned, shifted or mirrored as one, and whether no other fit is as good.

    Each of `links` joins an atom that stays (first) to one of `members` (second).
    """
    links = links.midpoints().take(generator.permutation(len(links.pairs))[:_MOST_LINKS])
    anchors, hooks = xyz[links.pairs[:, 0]], xyz[links.pairs[:, 1]]
    centre, root_weight = hooks.mean(axis=0), np.sqrt(links.weight)
    turns = np.linalg.qr(generator.normal(size=(_STARTS, 3, 3)))[0]
    turns[::2] *= -1
    shifts = anchors.mean(axis=0) + generator.normal(size=(_STARTS, 1, 3)) * links.lower.mean() / 2

    def fit(turns: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arms = (hooks - centre) @ turns
        offsets = arms + shifts - anchors
        lengths = np.linalg.norm(offsets, axis=-1) + 1e-100
        along = offsets * (root_weight / lengths)[..., None]
        return (lengths - links.lower) * root_weight, np.concatenate([along, np.cross(arms, along)], axis=-1)

    damping = np.full(_STARTS, 0.1)
    errors, slopes = fit(turns, shifts)
    for _ in range(60):
        normal = slopes.mT @ slopes + (damping * links.weight.sum())[:, None, None] * np.eye(6)
        steps = -np.linalg.solve(normal, slopes.mT @ errors[..., None]).mT
        skew = np.cross(steps[..., 3:], np.eye(3)) / 2
        trial = (turns @ np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew), shifts + steps[..., :3])
        reached = fit(*trial)
        better = (reached[0] ** 2).sum(axis=1) < (errors**2).sum(axis=1)
        for kept, new in zip((turns, shifts, errors, slopes), (*trial, *reached), strict=True):
            kept[better] = new[better]
        damping = np.clip(np.where(better, damping / 5, damping * 5), 1e-12, 1e3)

    costs = (errors**2).sum(axis=1)
    best = costs.argmin()
    poses = (xyz[members] - centre) @ turns + shifts
    noise = max(variance, costs[best] / len(anchors), RESOLUTION**2 * links.weight.max())
    rivals = poses[costs < costs[best] + DECISIVE * noise]
    unique = (
        len(anchors) > 6
        and all(_thickness(ends) ** 2 > noise / links.weight.mean() for ends in (anchors, hooks))
        and np.linalg.svd(slopes[best], compute_uv=False)[-1] ** 2 > DECISIVE * noise
        and np.abs(rivals - poses[best]).max() < min(LOOSE, 100 * np.sqrt(noise / links.weight.min()) + 1e-3)
    )
    return poses[best], bool(unique)


def _thickness(xyz: np.ndarray) -> float:
    """The root mean square height of points over their plane."""
    return float(np.linalg.svd(xyz - xyz.mean(axis=0), compute_uv=False)[-1] / np.sqrt(len(xyz)))
