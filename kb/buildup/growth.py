"""The buildup: a rigid body grows from four atoms, the best-connected atom first.

`body` holds each atom's body, or `FREE`. Growth fits the middles of the intervals, and `variance` is the
mean weighted squared error of those fits: 0 for exact data, up to 1/3 for intervals that are all noise.
"""

import heapq

import numpy as np
from numba import njit

from kb.buildup.graph import Edges, Graph
from kb.buildup.relaxation import relax
from kb.buildup.trilateration import (
    DECISIVE,
    RESOLUTION,
    Point,
    descend,
    distance,
    gather,
    has_rival,
    newton_step,
    position,
    shifted,
    trilaterate,
)

FREE = -1
LOOSE = 1.5
"""An atom that its bounds let move this far (angstrom) is not determined."""
_SETTLED_NEIGHBOURS = 16
_CLIQUE_CANDIDATES = 24


class Builder:
    """Positions under construction, and the work arrays that all bodies share."""

    def __init__(self, graph: Graph) -> None:
        atoms = len(graph.starts) - 1
        self.graph = graph
        self.points = np.zeros((atoms, 4))
        self.body = np.full(atoms, FREE)
        self._members = np.empty(atoms, np.int64)
        self._scratch = np.zeros(atoms, np.int64)
        self._rows = np.empty((int(np.diff(graph.starts).max()) + 1, 5))

    def seed(self, atom: int, label: int) -> np.ndarray:
        """Place the fattest tetrahedron of free atoms at `atom`; returns them, or none if there is none."""
        clique = _fattest_clique(self.graph, self.body, atom, self._scratch)
        for member in clique:
            found = gather(self.graph, self.points, self.body, label, member, self._rows)
            self.points[member, :3] = trilaterate(self._rows[:found], 0.0)[1] if found else 0.0
            self.body[member] = label
        return clique

    def grow(self, members: np.ndarray, *, guess: bool = False) -> np.ndarray:
        """Add every free atom that the body of `members` fixes, and return its atoms in order of placing.

        With `guess`, also add atoms that it does not fix, and leave the given members where they are.
        """
        size, label = len(members), int(self.body[members[0]])
        frozen = size if guess else 0
        self._members[:size] = members
        variance = self.variance(members)
        while True:
            limit = len(self.body) if guess else size + max(4, size // 2)
            state = (self.graph, self.points, self.body, self._members, self._scratch, self._rows)
            before, size = size, _grow(*state, size, limit, frozen, variance)
            members = self._members[:size].copy()
            if guess or size == before:
                return members
            variance = self.refit(members, steps=25)
            if variance > 1e-6 and _reconsider(
                self.graph, self.points, self.body, members, self._rows, label
            ):
                variance = self.refit(members, steps=25)

    def refit(self, members: np.ndarray, *, steps: int) -> float:
        """Fit a whole body to the middles of its intervals, and return its variance."""
        edges, points = self._inner_edges(members), self.points[members]
        if np.abs(edges.slack(points)).max(initial=0.0) > RESOLUTION / 10:
            relax(points, edges, steps=steps)
            self.points[members] = points
        return _variance(edges, points)

    def variance(self, members: np.ndarray) -> float:
        return _variance(self._inner_edges(members), self.points[members])

    def pinned(self, members: np.ndarray) -> np.ndarray:
        """Mask of the members left after peeling off each one that the others do not hold in one place."""
        body = np.full(len(self.body), FREE)
        body[members] = 0
        if len(members) > 4:
            _peel(self.graph, self.points, body, members, self._rows, self.variance(members))
        elif (self._inner_edges(members).weight < (LOOSE / 2) ** -2).any():
            body[members] = FREE
        return body == 0

    def _inner_edges(self, members: np.ndarray) -> Edges:
        pairs, rows = _inner_rows(self.graph, members, self._scratch)
        return Edges(
            pairs, self.graph.lower[rows], self.graph.upper[rows], self.graph.weight[rows]
        ).midpoints()


def _variance(edges: Edges, points: np.ndarray) -> float:
    """From the median error, so that a few wrong distances do not pass for noise in all of them."""
    spare = len(edges.pairs) - (3 * len(points) - 6)
    if spare <= 0 or len(points) < 5:
        return 0.0
    squares = edges.weight * edges.slack(points) ** 2
    return min(float(squares.mean()), 3 * float(np.median(squares))) * len(squares) / spare


@njit(cache=True)
def _inner_rows(graph: Graph, members: np.ndarray, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs within `members`, as indices into it, and their rows in the graph."""
    most = 0
    for index in range(len(members)):
        place[members[index]] = index + 1
        most += graph.starts[members[index] + 1] - graph.starts[members[index]]
    pairs, rows = np.empty((most // 2, 2), np.int32), np.empty(most // 2, np.int64)
    found = 0
    for index in range(len(members)):
        for edge in range(graph.starts[members[index]], graph.starts[members[index] + 1]):
            if place[graph.other[edge]] > index + 1:
                pairs[found, 0], pairs[found, 1], rows[found] = index, place[graph.other[edge]] - 1, edge
                found += 1
    for atom in members:
        place[atom] = 0
    return pairs[:found], rows[:found]


@njit(cache=True)
def _fattest_clique(graph: Graph, body: np.ndarray, atom: int, place: np.ndarray) -> np.ndarray:
    """Four mutually bounded free atoms, `atom` among them, of the greatest volume for their uncertainty."""
    near = np.empty(_CLIQUE_CANDIDATES, np.int64)
    near[0], place[atom], size = atom, 1, 1
    stride = (graph.starts[atom + 1] - graph.starts[atom]) // (2 * _CLIQUE_CANDIDATES) + 1
    for edge in range(graph.starts[atom], graph.starts[atom + 1], stride):
        if body[graph.other[edge]] == FREE and size < len(near):
            near[size], place[graph.other[edge]] = graph.other[edge], size + 1
            size += 1
    squared, doubt = np.full((size, size), np.nan), np.zeros((size, size))
    for index in range(size):
        for edge in range(graph.starts[near[index]], graph.starts[near[index] + 1]):
            other = place[graph.other[edge]]
            if other:
                squared[index, other - 1] = ((graph.lower[edge] + graph.upper[edge]) / 2) ** 2
                doubt[index, other - 1] = 1 / graph.weight[edge]
    best, clique = 0.0, np.empty(4, np.int64)
    for a in range(1, size):
        for b in range(a + 1, size):
            for c in range(b + 1, size):
                aa, bb, cc = squared[0, a], squared[0, b], squared[0, c]
                ab, ac = (aa + bb - squared[a, b]) / 2, (aa + cc - squared[a, c]) / 2
                bc = (bb + cc - squared[b, c]) / 2
                gram = aa * bb * cc + 2 * ab * ac * bc - aa * bc * bc - bb * ac * ac - cc * ab * ab
                doubts = doubt[0, a] + doubt[0, b] + doubt[0, c] + doubt[a, b] + doubt[a, c] + doubt[b, c]
                # A flat clique still counts a little, by its area: the whole structure may be flat.
                area = aa * bb - ab * ab
                if (
                    area > 1e-8 * aa * bb
                    and np.isfinite(gram)
                    and (max(gram, 0.0) + 1e-6 * area) / doubts > best
                ):
                    best = (max(gram, 0.0) + 1e-6 * area) / doubts
                    clique[0], clique[1], clique[2], clique[3] = atom, near[a], near[b], near[c]
    for index in range(size):
        place[near[index]] = 0
    return clique if best > 0 else clique[:0]


@njit(cache=True)
def _grow(
    graph: Graph,
    points: np.ndarray,
    body: np.ndarray,
    members: np.ndarray,
    count: np.ndarray,
    rows: np.ndarray,
    size: int,
    limit: int,
    frozen: int,
    variance: float,
) -> int:
    """Extend `members[:size]` up to `limit` atoms, and return the new size. It guesses if any are frozen.

    An atom with two possible positions waits for more neighbours. It is taken last of all, and only if
    its neighbours are not coplanar, so that the data at least favour one side.
    """
    label, least = body[members[0]], 1 if frozen else 4
    # Entries are minus the number of placed neighbours (0 when waiting), a ticket, and the atom.
    queue = [(0, 0, np.int64(0))][:0]
    announced = ticket = 0
    while True:
        while announced < size:
            for edge in range(graph.starts[members[announced]], graph.starts[members[announced] + 1]):
                other = np.int64(graph.other[edge])
                if body[other] == FREE:
                    count[other] += 1
                    if count[other] >= least:
                        ticket += 1
                        heapq.heappush(queue, (-count[other], ticket, other))
            announced += 1
        if size >= limit or not queue:
            break
        rank, _, atom = heapq.heappop(queue)
        if body[atom] != FREE or (rank < 0 and -rank != count[atom]):
            continue
        near = rows[: gather(graph, points, body, label, atom, rows)]
        cost, best, other_cost, rival, thickness, _ = trilaterate(near, variance)
        noise = max(variance, cost / max(len(near) - 3, 1))
        if has_rival(near, cost, other_cost, distance(best, rival), noise):
            if frozen:
                if _crowding(graph, points, body, label, atom, rival) < _crowding(
                    graph, points, body, label, atom, best
                ):
                    best = rival
            elif thickness <= max(variance, RESOLUTION**2 * near[0, 4]) * len(near):
                continue
            elif rank < 0:
                heapq.heappush(queue, (0, -len(near), atom))
                continue
        points[atom, 0], points[atom, 1], points[atom, 2] = best
        body[atom], members[size] = label, atom
        size += 1
        if not frozen and cost > 1e-26 * near[0, 4]:
            _settle_neighbours(graph, points, body, atom, rows)
    for index in range(size):
        for edge in range(graph.starts[members[index]], graph.starts[members[index] + 1]):
            count[graph.other[edge]] = 0
    return size


@njit(cache=True)
def _settle_neighbours(
    graph: Graph, points: np.ndarray, body: np.ndarray, atom: int, rows: np.ndarray
) -> None:
    """Let earlier atoms answer to a new one. Without this, error grows exponentially along the order."""
    settled = 0
    for edge in range(graph.starts[atom], graph.starts[atom + 1]):
        other = np.int64(graph.other[edge])
        if body[other] == body[atom] and settled < _SETTLED_NEIGHBOURS:
            near = rows[: gather(graph, points, body, body[atom], other, rows)]
            step = newton_step(near, position(points, other), 0.01, (0.0, 0.0, 0.0))[1]
            points[other, 0], points[other, 1], points[other, 2] = shifted(position(points, other), 1.0, step)
            settled += 1


@njit(cache=True)
def _crowding(graph: Graph, points: np.ndarray, body: np.ndarray, label: int, atom: int, at: Point) -> float:
    """How close a position is to the neighbours' neighbours: of two guesses, the roomier is likelier."""
    total = 0.0
    for edge in range(graph.starts[atom], graph.starts[atom + 1]):
        other = graph.other[edge]
        for onward in range(graph.starts[other], graph.starts[other + 1]):
            if body[graph.other[onward]] == label:
                total += (distance(at, position(points, graph.other[onward])) + 0.1) ** -3
    return total


@njit(cache=True)
def _reconsider(
    graph: Graph, points: np.ndarray, body: np.ndarray, members: np.ndarray, rows: np.ndarray, label: int
) -> int:
    """Move atoms that later neighbours show to be on the wrong side; returns how many."""
    moved = 0
    for atom in members:
        near, at = rows[: gather(graph, points, body, label, atom, rows)], position(points, atom)
        present = newton_step(near, at, 1.0, (0.0, 0.0, 0.0))[0]
        cost, best = trilaterate(near, present / len(near))[:2]
        if cost < 0.9 * present and distance(at, best) > 0.3:
            points[atom, 0], points[atom, 1], points[atom, 2] = best
            moved += 1
    return moved


@njit(cache=True)
def _peel(
    graph: Graph, points: np.ndarray, body: np.ndarray, members: np.ndarray, rows: np.ndarray, variance: float
) -> None:
    """Free each atom of body 0 that has a mirror position or room to slide, and then test its neighbours."""
    pending = [atom for atom in members]  # noqa: C416 (Numba cannot make a list of an array)
    while pending:
        atom = pending.pop()
        if body[atom] == FREE:
            continue
        near = rows[: gather(graph, points, body, body[atom], atom, rows)]
        loose = len(near) < 4
        if not loose:
            cost, best, other_cost, rival, _, normal = trilaterate(near, variance)
            loose = has_rival(near, cost, other_cost, distance(best, rival), variance)
            for side in (-LOOSE, LOOSE):
                if variance > 1e-6 and not loose:
                    loose = (
                        descend(near, shifted(best, side, normal), normal)[0] - cost < DECISIVE / 4 * variance
                    )
        if loose:
            body[atom] = FREE
            for edge in range(graph.starts[atom], graph.starts[atom + 1]):
                pending.append(np.int64(graph.other[edge]))
