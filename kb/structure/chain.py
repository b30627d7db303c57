"""A protein chain reduced to what statistics need: the form in which the database keeps it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from kb.structure.atoms import Structure
from kb.structure.chemistry import sequence_of


@dataclass(frozen=True, eq=False)
class Chain:
    """Residue by residue; `xyz` and `b_factor` have a column for each heavy-atom slot, NaN where empty."""

    types: np.ndarray
    number: np.ndarray
    linked: np.ndarray
    """Does a peptide bond join the residue to the next?"""
    secondary: np.ndarray
    """DSSP letters as ASCII codes: H, G, I, E, B, or C for none of these."""
    xyz: np.ndarray
    """Shape (residues, 14, 3), float32."""
    b_factor: np.ndarray

    def __len__(self) -> int:
        return len(self.types)

    @property
    def sequence(self) -> str:
        return sequence_of(self.types)


def protein_chains(structure: Structure) -> dict[str, Chain]:
    """The peptide chains of a structure by name, without ligands, water and unbonded residues."""
    from kb.structure.secondary import assign_secondary_structure  # the type alone should not load Numba

    xyz = structure.positions(slice(None)).astype(np.float32)
    b_factor = np.where(structure.slots >= 0, structure.b_factor[structure.slots], np.nan).astype(np.float32)
    chains = {}
    for name in dict.fromkeys(structure.chain[structure.in_peptide].tolist()):
        chosen = structure.in_peptide & (structure.chain == name)
        types, linked, own_xyz = structure.types[chosen], structure.linked[chosen], xyz[chosen]
        secondary = assign_secondary_structure(own_xyz, types, linked)
        chains[name] = Chain(types, structure.number[chosen], linked, secondary, own_xyz, b_factor[chosen])
    return chains


def join_chains(chains: Sequence[Chain]) -> Chain:
    """Chains end to end, unlinked, so that a local statistic is counted in one pass."""
    return Chain(*(np.concatenate([getattr(chain, part.name) for chain in chains]) for part in fields(Chain)))
