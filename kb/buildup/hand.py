"""Choosing between a structure and its mirror image, which have the same distances."""

import numpy as np

from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, C, N
from kb.structure.geometry import dihedral

ARBITRARY = "arbitrary"
_HELIX_SPAN = 5.8
"""CA atoms three residues apart are closer than this in a helix or turn, most of which are right-handed."""


def with_natural_hand(structure: Structure, piece: np.ndarray) -> tuple[np.ndarray, str]:
    """The coordinates with each piece mirrored if need be, and what decided the hand of piece 0."""
    pieces, ca = piece.max() + 1, structure.positions(CA)
    piece_of = piece[structure.slots[:, CA]]
    n, c, cb = (structure.positions(slot) - ca for slot in (N, C, CB))
    centres = np.bincount(piece_of, np.nan_to_num(np.sign((n * np.cross(c, cb)).sum(axis=1))), pieces)

    bonded = np.abs(np.linalg.norm(np.diff(ca, axis=0), axis=1) - 3.8) < 0.6
    tight = bonded[:-2] & bonded[1:-1] & bonded[2:] & (np.linalg.norm(ca[3:] - ca[:-3], axis=1) < _HELIX_SPAN)
    turn = np.flatnonzero(tight)
    turns = np.bincount(
        piece_of[turn], np.nan_to_num(np.sign(dihedral(*(ca[turn + k] for k in range(4))))), pieces
    )
    # A handful of turns, as in a protein of strands alone, can have either hand.
    turns = np.where(np.abs(turns) > 3 * np.sqrt(np.bincount(piece_of[turn], minlength=pieces)), turns, 0)

    xyz = structure.xyz.copy()
    xyz[np.where(centres != 0, centres, turns)[piece] < 0, 2] *= -1
    return xyz, "L-amino acids" if centres[0] else "right-handed helices" if turns[0] else ARBITRARY
