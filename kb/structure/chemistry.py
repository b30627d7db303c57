"""The twenty amino acids, their heavy atoms, and the other names that files give them."""

import numpy as np

from kb.errors import InputError

_SIDE_CHAINS = {
    "ALA": "CB",
    "ARG": "CB CG CD NE CZ NH1 NH2",
    "ASN": "CB CG OD1 ND2",
    "ASP": "CB CG OD1 OD2",
    "CYS": "CB SG",
    "GLN": "CB CG CD OE1 NE2",
    "GLU": "CB CG CD OE1 OE2",
    "GLY": "",
    "HIS": "CB CG ND1 CD2 CE1 NE2",
    "ILE": "CB CG1 CG2 CD1",
    "LEU": "CB CG CD1 CD2",
    "LYS": "CB CG CD CE NZ",
    "MET": "CB CG SD CE",
    "PHE": "CB CG CD1 CD2 CE1 CE2 CZ",
    "PRO": "CB CG CD",
    "SER": "CB OG",
    "THR": "CB OG1 CG2",
    "TRP": "CB CG CD1 CD2 NE1 CE2 CE3 CZ2 CZ3 CH2",
    "TYR": "CB CG CD1 CD2 CE1 CE2 CZ OH",
    "VAL": "CB CG1 CG2",
}

AMINO_ACIDS = tuple(_SIDE_CHAINS)
"""Three-letter codes. A residue *type* is an index into this tuple, or `OTHER`."""
OTHER = 20
LETTERS = "ARNDCQEGHILKMFPSTWYVX"
GLYCINE = AMINO_ACIDS.index("GLY")
PROLINE = AMINO_ACIDS.index("PRO")

MAIN_ATOMS = ("N", "CA", "C", "O", "CB")
N, CA, C, O, CB = range(5)  # noqa: E741
HEAVY_ATOMS = (*((*MAIN_ATOMS[:4], *side.split()) for side in _SIDE_CHAINS.values()), MAIN_ATOMS)
"""Per residue type, its heavy atoms. An atom's *slot* is its index here."""
SLOTS = 14

RESIDUE_ALIASES = {
    "MSE": "MET",
    **dict.fromkeys(["HSD", "HSE", "HSP", "HID", "HIE", "HIP", "HISD", "HISE", "HISH", "HIST"], "HIS"),
    **dict.fromkeys(["CYX", "CYM", "CYSS", "CYS2"], "CYS"),
    **dict.fromkeys(["ASH", "ASPH", "ASPP"], "ASP"),
    **dict.fromkeys(["GLH", "GLUH", "GLUP"], "GLU"),
    **dict.fromkeys(["LYN", "LSN", "LYSH"], "LYS"),
}
ATOM_ALIASES = {("MET", "SE"): "SD", ("ILE", "CD"): "CD1"} | {
    (residue, name): "O" for residue in AMINO_ACIDS for name in ("OT1", "OC1", "O1")
}

_TYPE_OF_NAME = {name: index for index, name in enumerate(AMINO_ACIDS)}
_TYPE_OF_NAME |= {alias: _TYPE_OF_NAME[name] for alias, name in RESIDUE_ALIASES.items()}
_TYPE_OF_LETTER = np.full(256, OTHER, np.uint8)
_TYPE_OF_LETTER[list(LETTERS.encode())] = range(21)


def residue_types(names: np.ndarray) -> np.ndarray:
    """Residue types for residue names; selenomethionine and protonation variants count as their parents."""
    return np.array([_TYPE_OF_NAME.get(name, OTHER) for name in names.tolist()], np.uint8)


def sequence_types(sequence: str) -> np.ndarray:
    """Residue types for upper-case one-letter codes; any other letter is `OTHER`."""
    return _TYPE_OF_LETTER[np.frombuffer(sequence.encode("ascii"), np.uint8)]


def sequence_of(types: np.ndarray) -> str:
    """One-letter codes for residue types."""
    return np.frombuffer(LETTERS.encode(), np.uint8)[types].tobytes().decode()


def parse_residue(text: str) -> int:
    """The type for a one- or three-letter code in either case; `X` gives `OTHER`."""
    name = text.strip().upper()
    if len(name) == 1 and name in LETTERS:
        return LETTERS.index(name)
    if name not in _TYPE_OF_NAME:
        raise InputError(f"unknown residue {text!r}: use a standard one- or three-letter code, or X for any")
    return _TYPE_OF_NAME[name]


def _name_codes(names: np.ndarray) -> np.ndarray:
    """The first four characters of each name as one integer, which compares much faster than text."""
    return names.astype("U4").view(np.uint32).astype(np.uint8).view(np.uint32)


def _slot_table() -> tuple[np.ndarray, np.ndarray]:
    slots = {(kind, name): slot for kind, names in enumerate(HEAVY_ATOMS) for slot, name in enumerate(names)}
    for (residue, alias), name in ATOM_ALIASES.items():
        slots[_TYPE_OF_NAME[residue], alias] = slots[_TYPE_OF_NAME[residue], name]
    kinds, names = zip(*slots, strict=True)
    codes, columns = np.unique(_name_codes(np.array(names)), return_inverse=True)
    table = np.full((OTHER + 1, len(codes)), -1, np.int8)
    table[kinds, columns] = list(slots.values())
    return codes, table


_KNOWN_CODES, _SLOT_TABLE = _slot_table()


def atom_slots(types: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each atom's slot, given its residue's type; -1 for hydrogens and unknown names."""
    codes = _name_codes(names)
    columns = np.searchsorted(_KNOWN_CODES[:-1], codes)
    return np.where(_KNOWN_CODES[columns] == codes, _SLOT_TABLE[types, columns], -1)
