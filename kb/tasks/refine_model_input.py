"""What a refinement without restraints starts from: each model of a file, completed."""

from dataclasses import dataclass, replace

import numpy as np

from kb.errors import InputError
from kb.files import PathLike
from kb.refine.model_confidence import expected_error, find_plddt
from kb.refine.model_start import USUAL_ERROR, Start
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER, O
from kb.structure.selection import select_residues
from kb.structure.topology import build_topology
from kb.tasks.refine_input import MAX_RESIDUES
from kb.tasks.restraints import read_start


@dataclass(frozen=True, eq=False)
class GivenModel:
    structure: Structure
    """As in the file."""
    start: Start
    stubs: np.ndarray
    """The mask of the amino acids that lack N, CA or C. They stay as they are."""
    has_plddt: bool

    def moved_to(self, xyz: np.ndarray) -> Structure:
        """Completed, but with hydrogens only if the file has some: built ones are partly guesses."""
        complete = self.start.topology.structure
        names = np.where(self.stubs, self.structure.residue_name, complete.residue_name)
        model = replace(complete, residue_name=names, xyz=xyz)
        had_hydrogens = (self.structure.element == "H")[self.structure.types[self.structure.residue] != OTHER]
        return model.take_atoms((model.element != "H") | ~self.start.topology.built | had_hydrogens.any())


def read_given_models(
    path: PathLike, *, loops: str | None = None, plddt: bool | None = None
) -> list[GivenModel]:
    """`plddt` says whether the B column holds pLDDT; by default that is judged from its values."""
    models = read_start(path).models
    try:
        if not models[0].has_coordinates:
            raise InputError("is a sequence; give a model to refine, or restraints (-r) to fold it with")
        if any(not np.array_equal(model.types, models[0].types) for model in models):
            raise InputError("the models do not all have the same residues; give models of one molecule")
        return [_given(model, loops, plddt) for model in models]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _given(model: Structure, loops: str | None, plddt: bool | None) -> GivenModel:
    amino_acid = model.types != OTHER
    stubs = amino_acid & (model.slots[:, :O] < 0).any(axis=1)
    if 2 * stubs.sum() > amino_acid.sum():
        raise InputError(
            "most residues lack N, CA or C; a CA trace can be scored (--backbone) but not refined"
        )
    if not 3 <= (size := int((amino_acid & ~stubs).sum())) <= MAX_RESIDUES:
        raise InputError(f"has {size:,} amino acids, but from 3 to {MAX_RESIDUES:,} can be refined")
    confidence = None if plddt is False else find_plddt(model, declared=bool(plddt))
    error = np.full(len(stubs), np.nan) if confidence is None else expected_error(confidence)
    topology = build_topology(replace(model, residue_name=np.where(stubs, "UNK", model.residue_name)))
    residues = model.is_amino_acid & ~stubs & (select_residues(model, loops) if loops else True)
    if not residues.any():
        raise InputError(f"{loops} names no amino acid that has N, CA and C")
    start = Start(topology, np.nan_to_num(error, nan=USUAL_ERROR), residues)
    return GivenModel(model, start, stubs, confidence is not None)
