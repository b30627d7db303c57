"""Bounds that cannot all hold, and the pairs at fault."""

from collections.abc import Callable

import numpy as np

from kb.buildup.graph import Edges, weighted_edges
from kb.errors import InputError

_SHOWN = 8
_SUSPECTS = 40


class ContradictionError(InputError):
    """`groups` holds, for each fault found, rows of two atoms with a lower and an upper bound."""

    def __init__(
        self, reason: str, groups: list[np.ndarray], *, name: Callable[[int], str] | None = None
    ) -> None:
        self.reason, self.groups = reason, groups
        label = name or (lambda atom: str(atom + 1))
        lines = [
            "; ".join(f"{label(int(i))} - {label(int(j))} [{low:g}, {high:g}]" for i, j, low, high in group)
            for group in groups[:_SHOWN]
        ]
        more = [f"and {len(groups) - _SHOWN:,} more"] if len(groups) > _SHOWN else []
        super().__init__("\n  ".join([f"contradictory bounds: {reason}:", *lines, *more]))


def merged_edges(pairs: np.ndarray, lower: np.ndarray, upper: np.ndarray, *, tolerance: float) -> Edges:
    """One edge for each pair, sorted, with the part that its intervals have in common."""
    first, second = np.minimum(*pairs.T).astype(np.int64), np.maximum(*pairs.T)
    keys = first << 32 | second
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    low, high = np.maximum.reduceat(lower[order], starts), np.minimum.reduceat(upper[order], starts)
    if len(empty := np.flatnonzero(low > high + tolerance)):
        ends = np.append(starts[1:], len(order))
        groups = [order[starts[row] : ends[row]] for row in empty]
        worst = [rows[np.unique([lower[rows].argmax(), upper[rows].argmin()])] for rows in groups]
        raise ContradictionError(
            "a pair's lower bound exceeds its upper bound",
            [np.column_stack([pairs[rows], lower[rows], upper[rows]]) for rows in worst],
        )
    crossed = low > high
    low[crossed] = high[crossed] = (low[crossed] + high[crossed]) / 2
    return weighted_edges(np.column_stack([first, second])[order[starts]], low, high)


def check_triangles(edges: Edges, xyz: np.ndarray, *, tolerance: float) -> None:
    """Raise if the triangle inequality refutes one of the lower bounds that `xyz` falls most short of."""
    short = edges.lower - edges.lengths(xyz)
    suspects = np.flatnonzero(short > 1e-4)
    if not len(suspects):
        return
    from kb.buildup.smoothing import broken_triangles

    suspects = suspects[np.argsort(-short[suspects])[:_SUSPECTS]]
    if proofs := broken_triangles(edges, len(xyz), suspects, tolerance):
        raise ContradictionError(
            "on each line, the first pair's lower bound exceeds the sum of the others' upper bounds",
            [_table(edges, rows) for rows in proofs],
        )


def check_fit(edges: Edges, xyz: np.ndarray, rigid: np.ndarray, *, tolerance: float) -> None:
    """Raise if the bounds are refuted, or are violated among atoms that they hold `rigid`."""
    excess = -edges.slack(xyz)
    if not (excess > tolerance / 10).any():
        return
    check_triangles(edges, xyz, tolerance=tolerance)
    if len(rows := np.flatnonzero((excess > tolerance) & rigid[edges.pairs].all(axis=1))):
        raise ContradictionError(
            f"the best positions found miss these by up to {excess[rows].max():.3g} A, worst first "
            "(correct them, or raise --tolerance)",
            list(_table(edges, rows[np.argsort(-excess[rows])])[:, None]),
        )


def _table(edges: Edges, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([edges.pairs[rows], edges.lower[rows], edges.upper[rows]])
