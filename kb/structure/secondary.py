"""Secondary structure from backbone hydrogen bonds, by the rules of Kabsch and Sander (DSSP)."""

import numpy as np
from numba import njit

from kb.structure.chemistry import CA, PROLINE, C, N, O
from kb.structure.neighbours import pairs_within

_COIL, _ALPHA, _THREE_TEN, _PI, _STRAND, _BRIDGE = b"CHGIEB"
_CHARGE_FACTOR = 27.888  # kcal/mol x angstrom
_BOND_ENERGY = -0.5


def assign_secondary_structure(xyz: np.ndarray, types: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """ASCII codes of H, G, I, E, B or C per residue, from `xyz` of shape (residues, slots, 3).

    Turns and bends are reported as C.
    """
    backbone = xyz[:, :4].astype(np.float64)
    pairs = pairs_within(np.ascontiguousarray(backbone[:, CA]), 9.0)
    piece = np.cumsum(~linked) - ~linked  # equal for residues with no break between them
    acceptors = backbone_acceptors(backbone, (types != PROLINE) & np.roll(linked, 1), pairs)
    states = np.full(len(types), _COIL, np.uint8)
    _mark_strands(states, acceptors, piece, pairs)
    _mark_helices(states, acceptors, piece)
    return states


@njit(cache=True, error_model="numpy")
def backbone_acceptors(backbone: np.ndarray, donates: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Shape (residues, 2): the residues whose C=O bind each N-H best, or -1."""
    acceptors = np.full((len(backbone), 2), -1)
    best = np.full((len(backbone), 2), _BOND_ENERGY)
    for pair in range(2 * len(pairs)):
        donor, acceptor = pairs[pair // 2, pair % 2], pairs[pair // 2, 1 - pair % 2]
        if not donates[donor] or donor == acceptor + 1:
            continue
        energy = _bond_energy(backbone, donor, acceptor)
        if energy < best[donor, 0]:
            best[donor, 1], acceptors[donor, 1] = best[donor, 0], acceptors[donor, 0]
            best[donor, 0], acceptors[donor, 0] = energy, acceptor
        elif energy < best[donor, 1]:
            best[donor, 1], acceptors[donor, 1] = energy, acceptor
    return acceptors


@njit(cache=True, error_model="numpy")
def _bond_energy(backbone: np.ndarray, donor: int, acceptor: int) -> float:
    """The hydrogen lies 1 angstrom from N, opposite the previous residue's C=O."""
    carbonyl = o_n = c_n = o_h = c_h = 0.0
    for axis in range(3):
        carbonyl += (backbone[donor - 1, C, axis] - backbone[donor - 1, O, axis]) ** 2
    for axis in range(3):
        n = backbone[donor, N, axis]
        h = n + (backbone[donor - 1, C, axis] - backbone[donor - 1, O, axis]) / np.sqrt(carbonyl)
        o_n += (backbone[acceptor, O, axis] - n) ** 2
        c_n += (backbone[acceptor, C, axis] - n) ** 2
        o_h += (backbone[acceptor, O, axis] - h) ** 2
        c_h += (backbone[acceptor, C, axis] - h) ** 2
    return _CHARGE_FACTOR * (1 / np.sqrt(o_n) + 1 / np.sqrt(c_h) - 1 / np.sqrt(o_h) - 1 / np.sqrt(c_n))


@njit(cache=True)
def _bonded(acceptors: np.ndarray, acceptor: int, donor: int) -> bool:
    return acceptors[donor, 0] == acceptor or acceptors[donor, 1] == acceptor


@njit(cache=True)
def _bridge_sense(acceptors: np.ndarray, piece: np.ndarray, i: int, j: int) -> int:
    """1 for a parallel bridge between i < j, -1 for an antiparallel one, 0 for none."""
    if (
        i < 1
        or j > len(piece) - 2
        or j - i < 3
        or piece[i - 1] != piece[i + 1]
        or piece[j - 1] != piece[j + 1]
    ):
        return 0
    if (_bonded(acceptors, i - 1, j) and _bonded(acceptors, j, i + 1)) or (
        _bonded(acceptors, j - 1, i) and _bonded(acceptors, i, j + 1)
    ):
        return 1
    if (_bonded(acceptors, i, j) and _bonded(acceptors, j, i)) or (
        _bonded(acceptors, i - 1, j + 1) and _bonded(acceptors, j - 1, i + 1)
    ):
        return -1
    return 0


@njit(cache=True)
def _mark_strands(states: np.ndarray, acceptors: np.ndarray, piece: np.ndarray, pairs: np.ndarray) -> None:
    for pair in range(len(pairs)):
        i, j = int(pairs[pair, 0]), int(pairs[pair, 1])
        sense = _bridge_sense(acceptors, piece, i, j)
        if sense == 0:
            continue
        for residue in (i, j):
            if states[residue] == _COIL:
                states[residue] = _BRIDGE
        # A ladder may go on after a bulge of up to one residue on one side and four on the other.
        for step_i in range(1, 6):
            for step_j in range(1, 6 if step_i <= 2 else 3):
                next_i, next_j = i + step_i, j + sense * step_j
                if _bridge_sense(acceptors, piece, next_i, next_j) != sense:
                    continue
                if piece[i] == piece[next_i] and piece[j] == piece[next_j]:
                    for step in range(step_i + 1):
                        states[i + step] = _STRAND
                    for step in range(step_j + 1):
                        states[j + sense * step] = _STRAND


@njit(cache=True)
def _mark_helices(states: np.ndarray, acceptors: np.ndarray, piece: np.ndarray) -> None:
    """Two turns in a row make a helix. Alpha overrides strands, and pi overrides alpha, as in DSSP 4."""
    for pitch, letter in ((4, _ALPHA), (3, _THREE_TEN), (5, _PI)):
        for start in range(1, len(states) - pitch):
            end = start + pitch
            if piece[start - 1] != piece[end]:
                continue
            free = _bonded(acceptors, start - 1, end - 1) and _bonded(acceptors, start, end)
            for residue in range(start, end):
                state = states[residue]
                free &= pitch == 4 or state in (_COIL, letter) or (pitch == 5 and state == _ALPHA)
            if free:
                for residue in range(start, end):
                    states[residue] = letter
