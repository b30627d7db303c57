"""NMD, the format in which VMD's Normal Mode Wizard and ProDy exchange modes."""

import re
from pathlib import Path

import numpy as np

from kb.files import PathLike, write_texts
from kb.structure.atoms import Structure


def write_nmd(
    path: PathLike, trace: Structure, vectors: np.ndarray, variances: np.ndarray, *, name: str
) -> None:
    """Write unit `vectors`, of shape (modes, residues, 1 or 3), for a structure of one atom per residue."""
    lines = [
        f"name {_word(name)}",
        "atomnames " + " ".join(map(_word, trace.atom_name.tolist())),
        "resnames " + " ".join(map(_word, trace.residue_name.tolist())),
        "resids " + _numbers(trace.number, "d"),
        "chainids " + " ".join(map(_word, trace.chain.tolist())),
        "bfactors " + _numbers(trace.b_factor, ".2f"),
        "coordinates " + _numbers(trace.xyz, ".3f"),
    ]
    for index, (vector, variance) in enumerate(zip(vectors, variances, strict=True), start=1):
        # A reader takes a whole number in second place for the index, so the scale always has a point.
        lines.append(f"mode {index} {np.sqrt(variance):.6f} {_numbers(vector, '.6f')}")
    write_texts({Path(path): "\n".join(lines) + "\n"})


def _word(text: str) -> str:
    """VMD runs the file as a Tcl script, so a label must be one plain word."""
    return re.sub(r"\W", "_", text, flags=re.ASCII) or "_"


def _numbers(values: np.ndarray, form: str) -> str:
    return " ".join([format(value, form) for value in values.ravel().tolist()])
