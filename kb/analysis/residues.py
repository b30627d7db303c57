"""The residues that an analysis is about, and the atoms that stand for them."""

from collections.abc import Sequence

import numpy as np

from kb.errors import InputError
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, CB, OTHER

CA_STEP_LIMIT = 4.3
"""CA atoms further apart than this (angstrom) are not neighbours in a chain."""
_LAST_OXYGENS = ("OXT", "OT2", "OC2", "O2")


def protein_residues(structure: Structure, chains: Sequence[str] = ()) -> np.ndarray:
    """The indices of the amino acids that have a CA, in the named chains or in all.

    A residue of unknown name counts if it is bonded into a chain, also in a file of CA atoms alone.
    """
    ca = structure.positions(CA)
    step = np.linalg.norm(np.diff(ca, axis=0), axis=1)
    traced = np.append((step > 2.7) & (step < CA_STEP_LIMIT), False)
    # Calcium ions are called CA too.
    in_trace = (traced | np.roll(traced, 1)) & (structure.residue_name != "CA")
    chosen = (structure.is_amino_acid | in_trace) & np.isfinite(ca[:, 0])
    present = list(dict.fromkeys(structure.chain[chosen].tolist()))
    if not present:
        raise InputError("no amino acids with a CA atom")
    for name in chains:
        if name not in present:
            raise InputError(f"no protein chain {name!r}; the chains are {', '.join(map(repr, present))}")
    return np.flatnonzero(chosen & np.isin(structure.chain, chains or present))


def ca_trace(protein: Structure) -> Structure:
    """The CA atoms alone, of a structure in which every residue has one."""
    return protein.take_atoms(protein.slots[:, CA])


def heavy_atoms(protein: Structure) -> np.ndarray:
    """A mask. Names decide where they can, as files without an element column turn HG into mercury."""
    unknown = (protein.types[protein.residue] == OTHER) & (protein.element != "H")
    heavy = unknown | np.isin(protein.atom_name, _LAST_OXYGENS)
    heavy[protein.slots[protein.slots >= 0]] = True
    return heavy


def side_chain_centres(protein: Structure) -> np.ndarray:
    """The mean of each residue's heavy atoms from CB on; CA for a residue with none."""
    side = heavy_atoms(protein) & ~np.isin(protein.atom_name, _LAST_OXYGENS)
    backbone = protein.slots[:, :CB]
    side[backbone[backbone >= 0]] = False
    sums = np.zeros((len(protein.number), 3))
    np.add.at(sums, protein.residue[side], protein.xyz[side])
    counts = np.bincount(protein.residue[side], minlength=len(sums))[:, None]
    return np.where(counts > 0, sums / np.maximum(counts, 1), protein.positions(CA))


def describe_residues(structure: Structure, residues: np.ndarray) -> str:
    """Ascending indices as ranges, such as `A:1-45, B:3-20`."""
    starts = (np.diff(residues) != 1) | (structure.chain[residues[1:]] != structure.chain[residues[:-1]])
    ranges = []
    for run in np.split(residues, np.flatnonzero(starts) + 1):
        chain = f"{structure.chain[run[0]]}:" if structure.chain[run[0]] else ""
        ranges.append(chain + "-".join(dict.fromkeys(structure.residue_id(end) for end in run[[0, -1]])))
    return ", ".join(ranges)
