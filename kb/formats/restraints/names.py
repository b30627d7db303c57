"""Residue and atom names in the dialects of NMR programs, as IUPAC names."""

import re
from collections.abc import Iterable
from functools import cache

from kb.structure.chemistry import AMINO_ACIDS, RESIDUE_ALIASES

_WILDCARDS = {"*": ".*", "%": ".", "#": r"\d*", "+": r"\d", "x": r"\d", "y": r"\d"}
_ALIASES = {
    "HN": ("H",),
    "NH": ("H",),
    "HT1": ("H1",),
    "HT2": ("H2",),
    "HT3": ("H3",),
    "OT1": ("O",),
    "O'": ("O",),
    "O1": ("O",),
    "OT2": ("OXT",),
    "O''": ("OXT",),
    "O2": ("OXT",),
}
_RESIDUE_ALIASES: dict[str, dict[str, tuple[str, ...]]] = {
    "ILE": {"CD": ("CD1",), "HD2": ("HD12",), "HD3": ("HD13",), "QD": ("HD1#",), "MG": ("HG2#",)},
    "SER": {"HG1": ("HG",)},
    "CYS": {"HG1": ("HG",)},
    "THR": {"MG": ("HG2#",), "QG": ("HG2#",)},
    "MET": {"SE": ("SD",), "SD": ("SE",)},
    "PHE": {"QR": ("HD#", "HE#", "HZ")},
    "TYR": {"QR": ("HD#", "HE#")},
}
_ROTORS = {
    "ALA": ("HB",),
    "ILE": ("HG2", "HD1"),
    "LEU": ("HD1", "HD2"),
    "LYS": ("HZ",),
    "MET": ("HE",),
    "PHE": ("HD", "HE"),
    "THR": ("HG2",),
    "TYR": ("HD", "HE"),
    "VAL": ("HG1", "HG2"),
}
_MAX_NAME = 8


@cache
def standard_name(name: str) -> str:
    """The amino acid behind a name such as `HIS+`, `CYSS` or `cPRO`; other names are unchanged."""
    bare = name.rstrip("+-")
    for candidate in (bare, bare.removeprefix("C"), bare.removeprefix("N")):
        if candidate in AMINO_ACIDS or candidate in RESIDUE_ALIASES:
            return RESIDUE_ALIASES.get(candidate, candidate)
    return name


def is_pseudoatom(name: str) -> bool:
    return name.startswith(("Q", "M"))


def find_dialect(names: Iterable[tuple[str, str]], *, cyana: bool) -> str:
    """The naming of a file, from its distinct pairs of amino acid and atom name."""
    votes = dict.fromkeys(["IUPAC", "Xplor", "DYANA", "PDB 2"], 0)
    for residue, name in names:
        if name[0].isdigit():
            votes["PDB 2"] += 1
        elif name in ("HB1", "HB3") and residue != "ALA":
            votes["Xplor" if name == "HB1" else "IUPAC"] += 1
        elif name in ("HN", "HA1"):
            votes["DYANA" if cyana else "Xplor"] += 1
        elif name == "HA3":
            votes["IUPAC"] += 1
    # DYANA has IUPAC's HB2 and HB3, and differs in the amide and in glycine.
    if votes["DYANA"]:
        votes["Xplor" if votes["Xplor"] > votes["IUPAC"] else "DYANA"] += votes.pop("IUPAC") + votes["DYANA"]
    return max(votes, key=votes.__getitem__)


@cache
def resolve(name: str, residue: str, atoms: tuple[str, ...]) -> tuple[int, ...]:
    """The positions in `atoms`, the IUPAC names of one `residue`, that a name stands for."""
    if len(name) > _MAX_NAME:
        return ()
    for patterns in _readings(name, residue, atoms):
        expression = _expression(patterns)
        if found := tuple(index for index, atom in enumerate(atoms) if expression.fullmatch(atom)):
            return found
    return ()


@cache
def _expression(patterns: tuple[str, ...]) -> re.Pattern[str]:
    parts = ("".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in text) for text in patterns)
    return re.compile("|".join(parts))


def _readings(name: str, residue: str, atoms: tuple[str, ...]) -> Iterable[tuple[str, ...]]:
    """Wildcard patterns for a name, most literal first."""
    yield (name,)
    yield _RESIDUE_ALIASES.get(residue, {}).get(name) or _ALIASES.get(name) or ()
    if name in ("H", "HN", "HN#", "HN*", "HT#", "HT*", "Q1"):
        yield ("H", "H+")  # the amide, or the ammonium of a first residue
    if name == "H1":
        yield ("H",)
    if name[:1].isdigit():
        stem = name[1:].replace("HT", "H")
        yield (stem + (str(int(name[0]) + 1) if _is_methylene(stem, atoms) else name[0]),)
    elif is_pseudoatom(name):
        yield (f"H{name.lstrip('QM')}#",) if name.lstrip("QM") else ()
    elif name.endswith("1") and _is_methylene(name[:-1], atoms):
        yield (f"{name[:-1]}3",)
    elif name.startswith("H") and len(name) > 1:
        yield (f"{name}+#",)  # the protons of a group, named by their common stem
        if name[-1] in "*#":
            yield from _readings(name[:-1], residue, atoms)


def _is_methylene(stem: str, atoms: tuple[str, ...]) -> bool:
    return f"{stem}2" in atoms and f"{stem}3" in atoms and f"{stem}1" not in atoms


def equivalent_protons(residue: str, name: str) -> str:
    """The wildcard for a proton and those that it trades places with in a methyl group or a flipping ring."""
    return f"{name[:-1]}+" if name[-1:] in ("1", "2", "3") and name[:-1] in _ROTORS.get(residue, ()) else name
