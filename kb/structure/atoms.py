"""The structure type: one model's atoms and residues as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kb.structure.chemistry import (
    AMINO_ACIDS,
    HEAVY_ATOMS,
    OTHER,
    SLOTS,
    C,
    N,
    atom_slots,
    residue_types,
    sequence_types,
)

PEPTIDE_BOND_LIMIT = 2.0
"""Residues are bonded when C and N are at most this far apart (angstrom), whatever their numbers."""


@dataclass(frozen=True, eq=False)
class Structure:
    """One model. Atoms of a residue are adjacent; indices are apart from the author's labels."""

    # One value per residue
    chain: np.ndarray
    segment: np.ndarray
    number: np.ndarray
    insertion: np.ndarray
    residue_name: np.ndarray
    # One value per atom
    residue: np.ndarray
    """Index of the atom's residue, ascending."""
    atom_name: np.ndarray
    element: np.ndarray
    b_factor: np.ndarray
    xyz: np.ndarray
    """Shape (atoms, 3), in angstrom; all NaN for a structure made from a sequence."""

    @classmethod
    def from_sequences(cls, sequences: dict[str, str]) -> "Structure":
        """Heavy atoms without coordinates, for one-letter sequences by chain name, numbered from 1."""
        lengths = [len(sequence) for sequence in sequences.values()]
        types = sequence_types("".join(sequences.values()))
        names = np.array([name for kind in types for name in HEAVY_ATOMS[kind]])
        return cls(
            chain=np.repeat(list(sequences), lengths),
            segment=np.full(len(types), ""),
            number=np.concatenate([np.arange(1, length + 1) for length in lengths]),
            insertion=np.full(len(types), ""),
            residue_name=np.array([*AMINO_ACIDS, "UNK"])[types],
            residue=np.repeat(np.arange(len(types)), [len(HEAVY_ATOMS[kind]) for kind in types]),
            atom_name=names,
            element=names.astype("U1"),
            b_factor=np.zeros(len(names)),
            xyz=np.full((len(names), 3), np.nan),
        )

    @property
    def has_coordinates(self) -> bool:
        return bool(np.isfinite(self.xyz).any())

    @cached_property
    def types(self) -> np.ndarray:
        """Residue types; ligands, water and non-standard residues are `OTHER`."""
        return residue_types(self.residue_name)

    @cached_property
    def slots(self) -> np.ndarray:
        """Shape (residues, 14): the atom index in each heavy-atom slot, or -1."""
        slot = atom_slots(self.types[self.residue], self.atom_name)
        atoms = np.flatnonzero(slot >= 0)[::-1]  # of two atoms with one name, the first is assigned last
        table = np.full((len(self.number), SLOTS), -1)
        table[self.residue[atoms], slot[atoms]] = atoms
        return table

    def positions(self, slot: int | slice) -> np.ndarray:
        """Per residue, the coordinates in that slot or those slots; NaN where there is no atom."""
        atoms = self.slots[:, slot]
        xyz = self.xyz.take(atoms, axis=0)
        xyz[atoms < 0] = np.nan
        return xyz

    @cached_property
    def linked(self) -> np.ndarray:
        """Per residue: does a peptide bond join it to the next one?"""
        same_chain = self.chain[:-1] == self.chain[1:]
        if not self.has_coordinates:
            return np.append(same_chain, False)
        gap = np.linalg.norm(self.positions(C)[:-1] - self.positions(N)[1:], axis=1)
        return np.append(same_chain & (gap <= PEPTIDE_BOND_LIMIT), False)

    @cached_property
    def in_peptide(self) -> np.ndarray:
        """Per residue: is it bonded to either neighbour?"""
        return self.linked | np.roll(self.linked, 1)

    @property
    def is_amino_acid(self) -> np.ndarray:
        """Per residue: a standard amino acid, or any other residue within a peptide chain."""
        return (self.types != OTHER) | self.in_peptide

    def take_atoms(self, atoms: np.ndarray) -> "Structure":
        """The atoms in a mask or an index array that keeps each residue's atoms together."""
        residue = self.residue[atoms]
        starts = np.diff(residue, prepend=-1) != 0
        kept = residue[starts]
        return Structure(
            chain=self.chain[kept],
            segment=self.segment[kept],
            number=self.number[kept],
            insertion=self.insertion[kept],
            residue_name=self.residue_name[kept],
            residue=np.cumsum(starts) - 1,
            atom_name=self.atom_name[atoms],
            element=self.element[atoms],
            b_factor=self.b_factor[atoms],
            xyz=self.xyz[atoms],
        )

    def take_residues(self, residues: np.ndarray) -> "Structure":
        """The residues in a mask, or in an index array and in its order."""
        chosen = np.arange(len(self.number))[residues]
        rank = np.full(len(self.number), -1)
        rank[chosen] = np.arange(len(chosen))
        atoms = np.flatnonzero(rank[self.residue] >= 0)
        return self.take_atoms(atoms[np.argsort(rank[self.residue[atoms]], kind="stable")])

    def moved_to(self, xyz: np.ndarray) -> "Structure":
        return replace(self, xyz=xyz)

    def residue_id(self, residue: int) -> str:
        """The author's number with its insertion code, such as `52A`."""
        return f"{self.number[residue]}{self.insertion[residue]}"

    def residue_label(self, residue: int) -> str:
        """A residue as messages name it, such as `A:GLY 52A`."""
        chain = f"{self.chain[residue]}:" if self.chain[residue] else ""
        return f"{chain}{self.residue_name[residue]} {self.residue_id(residue)}"
