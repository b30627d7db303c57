"""A molecule as a forest of rigid bodies that turn about single bonds."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kb.refine.atom_types import AtomTypes

FIXED = 0
"""The body of the atoms that do not move."""


@dataclass(frozen=True, eq=False)
class Tree:
    """Bodies come after their parents. A body without a parent, other than `FIXED`, moves freely."""

    body: np.ndarray
    """Per atom."""
    parent: np.ndarray
    """Per body; -1 for none."""
    hinge: np.ndarray
    """Shape (bodies, 2): the parent's atom and the body's atom of their bond; a root has its own twice."""

    @property
    def free_roots(self) -> np.ndarray:
        return np.flatnonzero(self.parent < 0)[1:]

    def carried(self, values: np.ndarray) -> np.ndarray:
        """Per body, the sum of `values` over it and all that hang from it."""
        sums = [*values.tolist(), 0.0]
        for body, parent in reversed(list(enumerate(self.parent.tolist()))):
            sums[parent] += sums[body]
        return np.array(sums[:-1])

    def spans_a_cut(self, atoms: np.ndarray, bonded: sparse.csr_array) -> np.ndarray:
        """Per row of atoms: is a bond between two of them missing from the tree, so that it can stretch?"""
        cut = np.zeros(len(atoms), bool)
        for first in range(atoms.shape[1] if len(atoms) else 0):
            for second in range(first):
                a, b = atoms[:, first], atoms[:, second]
                hinged = (self.hinge[self.body[a]] == np.column_stack([b, a])).all(axis=1)
                hinged |= (self.hinge[self.body[b]] == np.column_stack([a, b])).all(axis=1)
                cut |= (bonded[a, b] > 0) & (self.body[a] != self.body[b]) & ~hinged
        return cut


def build_tree(types: AtomTypes, mobile: np.ndarray) -> Tree:
    """The tree of the `mobile` atoms. Methyl and ammonium groups turn with the atom that they are bound to.

    Cross-links are left open, and so is a loop between fixed ends, in its middle.
    """
    topology, size = types.topology, len(mobile)
    hinges = np.vstack([topology.rotatable, topology.peptides.atoms[:, 1:3]])
    hinges = hinges[(types.hydrogen_count[hinges] < 3).all(axis=1) & mobile[hinges].any(axis=1)]
    hinges = hinges[~_among(hinges, topology.closures, size)]
    rigid = topology.bonds.atoms[~_among(topology.bonds.atoms, np.vstack([hinges, topology.closures]), size)]
    fixed = np.flatnonzero(~mobile)
    rigid = np.vstack([rigid, np.column_stack([fixed, np.full(len(fixed), size)])])
    count, group = _components(rigid, size + 1)
    exits: list[list[tuple[int, int]]] = [[] for _ in range(count)]
    for a, b in hinges.tolist():
        exits[group[a]].append((a, b))
        exits[group[b]].append((b, a))
    _, molecule = _components(np.vstack([rigid, hinges]), size + 1)
    members = np.split(np.argsort(molecule, kind="stable"), np.cumsum(np.bincount(molecule))[:-1])
    # A root in the middle halves the lever arms.
    roots = [size, *(int(atoms[len(atoms) // 2]) for atoms in members if atoms[-1] != size)]
    body_of_group = np.full(count, -1)
    parents: list[int] = []
    joints: list[tuple[int, int]] = []
    for root in roots:
        waiting = deque([(-1, root, root)])
        while waiting:
            parent, outer, inner = waiting.popleft()
            if body_of_group[group[inner]] < 0:
                body_of_group[group[inner]] = len(parents)
                waiting.extend((len(parents), near, far) for near, far in exits[group[inner]])
                parents.append(parent)
                joints.append((outer, inner) if inner < size else (0, 0))
    return Tree(body_of_group[group[:size]], np.array(parents), np.array(joints))


def _among(pairs: np.ndarray, others: np.ndarray, size: int) -> np.ndarray:
    return np.isin(np.sort(pairs, axis=1) @ [size, 1], np.sort(others, axis=1) @ [size, 1])


def _components(pairs: np.ndarray, size: int) -> tuple[int, np.ndarray]:
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(size, size))
    return connected_components(graph, directed=False)
