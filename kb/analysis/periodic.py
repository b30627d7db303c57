"""Rejoining a protein that a simulation has split across the faces of its periodic box."""

import itertools

import numpy as np
from scipy.spatial import KDTree

from kb.analysis.residues import CA_STEP_LIMIT

_SMALLEST_BOX = 15.0
"""Programs write 0 or 1 angstrom for a simulation with no box."""
_IMAGES = np.array(list(itertools.product((0, -1, 1), repeat=3)))


class Unwrapper:
    """Makes frames of CA atoms whole, in the order of the trajectory.

    A residue goes to the image nearest the one before it. In the first frame each further chain goes where
    it touches the others most, and in later frames that closest approach is kept short.
    """

    def __init__(self, chain: np.ndarray) -> None:
        self._chain = chain
        self._pieces: list[slice] = []
        self._links: list[tuple[slice, int, int]] = []

    def __call__(self, xyz: np.ndarray, boxes: np.ndarray | None) -> np.ndarray:
        """`xyz` has shape (frames, residues, 3), and `boxes` (frames, 3, 3) with a box's edges as rows."""
        if boxes is None or not (np.abs(np.linalg.det(boxes)) > _SMALLEST_BOX**3).all():
            return xyz
        inverses = np.linalg.inv(boxes)
        jumps = np.round(np.diff(xyz, axis=1) @ inverses)
        if not self._pieces:
            steps = np.linalg.norm(np.diff(xyz[0], axis=0) - jumps[0] @ boxes[0], axis=1)
            cuts = np.flatnonzero((steps > 2 * CA_STEP_LIMIT) | (self._chain[1:] != self._chain[:-1])) + 1
            self._pieces = list(itertools.starmap(slice, itertools.pairwise([0, *cuts, len(self._chain)])))
        jumps[:, [piece.start - 1 for piece in self._pieces[1:]]] = 0
        whole = xyz.copy()
        if jumps.any():
            whole[:, 1:] -= np.cumsum(jumps, axis=1) @ boxes
        if len(self._links) < len(self._pieces) - 1:
            self._links = _links(whole[0].copy(), boxes[0], self._pieces)
        for piece, own, other in self._links:
            whole[:, piece] -= np.round((whole[:, [own]] - whole[:, [other]]) @ inverses) @ boxes
        return whole


def _links(xyz: np.ndarray, box: np.ndarray, pieces: list[slice]) -> list[tuple[slice, int, int]]:
    """In the order of joining: a piece, one of its residues, and the joined residue that it touches."""
    index = np.arange(len(xyz))
    joined, waiting, links = index[pieces[0]], pieces[1:], []
    while waiting:
        tree, options = KDTree(xyz[joined]), []
        for piece in waiting:
            home = np.round((xyz[joined].mean(axis=0) - xyz[piece].mean(axis=0)) @ np.linalg.inv(box))
            shifts = (home + _IMAGES) @ box
            gaps, nearest = tree.query(xyz[piece] + shifts[:, None])
            touch = (1 / (1 + (gaps / 10) ** 6)).sum(axis=1)
            image = touch.argmax()
            own = gaps[image].argmin()
            options.append(
                (touch[image], piece, shifts[image], piece.start + own, joined[nearest[image, own]])
            )
        _, piece, shift, own, other = max(options, key=lambda option: option[0])
        xyz[piece] += shift
        links.append((piece, int(own), int(other)))
        waiting.remove(piece)
        joined = np.append(joined, index[piece])
    return links
