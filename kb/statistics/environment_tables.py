"""The axes of the non-local tables. Lengths are in angstrom."""

import numpy as np

from kb.structure.chemistry import AMINO_ACIDS, HEAVY_ATOMS, OTHER, SLOTS

MIN_SEPARATION = 5
"""Residues this far apart in sequence, or in different chains, are non-local."""

ATOM_WIDTH, ATOM_BINS = 0.25, 40
ATOM_REACH = ATOM_WIDTH * ATOM_BINS
GROUP_WIDTH, GROUP_BINS = 1.0, 12
GROUP_REACH = GROUP_WIDTH * GROUP_BINS / 2
RESIDUE_WIDTH, RESIDUE_BINS = 2.0, 13
RESIDUE_REACH = RESIDUE_WIDTH * RESIDUE_BINS / 2
PAIRING_WIDTH, PAIRING_BINS = 2.0, 10
PAIRING_REACH = PAIRING_WIDTH * PAIRING_BINS / 2
SHELL_START, SHELLS, TILTS, TWISTS = 4.0, 6, 4, 6
DIRECTIONS = 14
"""Towards the faces and the corners of a cube."""
CROWDING = 48

_TWINS = {
    "ARG": {"NH2": "NH1"},
    "ASP": {"OD2": "OD1"},
    "GLU": {"OE2": "OE1"},
    "PHE": {"CD2": "CD1", "CE2": "CE1"},
    "TYR": {"CD2": "CD1", "CE2": "CE1"},
}
# The atom at the origin of each side chain's frame, then the two that orient it.
# fmt: off
_GROUPS = {
    "ALA": "CB CA N", "ARG": "CZ NE CD", "ASN": "CG CB OD1", "ASP": "CG CB OD1", "CYS": "SG CB CA",
    "GLN": "CD CG OE1", "GLU": "CD CG OE1", "GLY": "CA N C", "HIS": "NE2 CG ND1", "ILE": "CG1 CB CD1",
    "LEU": "CG CB CD1", "LYS": "NZ CE CD", "MET": "SD CG CE", "PHE": "CZ CG CD1", "PRO": "CG CA N",
    "SER": "OG CB CA", "THR": "OG1 CB CG2", "TRP": "CE2 CG CE3", "TYR": "CZ CG CD1", "VAL": "CB CA CG1",
}
# fmt: on
CARBONYL, AMIDE = OTHER, OTHER + 1
"""The groups after the twenty side chains."""
CLASSES = (
    "amide N", "alpha C", "carbonyl C", "carbonyl O", "apolar", "aromatic C", "polar side-chain C",
    "hydroxyl O", "side-chain acceptor", "side-chain donor",
)  # fmt: skip


def _atom_class(residue: str, slot: int, atom: str) -> int:
    if slot < 4:
        name = "polar side-chain C" if (residue, atom) == ("PRO", "N") else CLASSES[slot]
    elif atom[0] == "N":
        name = "side-chain donor"
    elif atom[0] == "O":
        name = "hydroxyl O" if residue in ("SER", "THR", "TYR") else "side-chain acceptor"
    elif residue in ("PHE", "TYR", "TRP", "HIS") and atom != "CB":
        name = "aromatic C"
    else:
        name = (
            "polar side-chain C" if residue in ("ARG", "ASN", "ASP", "GLN", "GLU", "LYS", "SER") else "apolar"
        )
    return CLASSES.index(name)


def _atom_tables() -> tuple[np.ndarray, np.ndarray]:
    numbers: dict[tuple[str, str], int] = {}
    types, classes = np.full((2, OTHER + 1, SLOTS), -1, np.int32)
    for kind, residue in enumerate(AMINO_ACIDS):
        for slot, atom in enumerate(HEAVY_ATOMS[kind]):
            name = residue, _TWINS.get(residue, {}).get(atom, atom)
            types[kind, slot] = numbers.setdefault(name, len(numbers))
            classes[kind, slot] = _atom_class(residue, slot, atom)
    return types, classes


ATOM_TYPE, ATOM_CLASS = _atom_tables()
"""By residue type and slot. Atoms that differ only in name, such as ASP OD1 and OD2, share a type."""
ATOM_TYPES = int(ATOM_TYPE.max()) + 1
_LATER, _EARLIER = np.maximum(*np.indices((ATOM_TYPES,) * 2)), np.minimum(*np.indices((ATOM_TYPES,) * 2))
PAIR_ROW = (_LATER * (_LATER + 1) // 2 + _EARLIER).astype(np.int32)
"""The row of `atom_distances` for two atom types, in either order."""
GROUP_SLOTS = np.array(
    [
        [HEAVY_ATOMS[kind].index(atom) for atom in _GROUPS[name].split()]
        for kind, name in enumerate(AMINO_ACIDS)
    ]
    + [[0, 0, 0]]
)

SHAPES = {
    "atom_distances": (int(PAIR_ROW.max()) + 1, ATOM_BINS),
    "group_surroundings": (AMIDE + 1, len(CLASSES), *[GROUP_BINS] * 3),
    "residue_positions": (OTHER, OTHER, *[RESIDUE_BINS] * 3),
    "residue_orientations": (OTHER, OTHER, SHELLS, TILTS, TILTS, TWISTS),
    "backbone_pairings": (*[PAIRING_BINS] * 3, DIRECTIONS, DIRECTIONS),
    "burial": (OTHER, CROWDING, CROWDING),
}
"""By the name of the tally, which is also that of the `Environment` method that finds its cells."""
