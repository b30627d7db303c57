"""Writing models as PDB or mmCIF, through gemmi."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import gemmi
import numpy as np

from kb.errors import InputError
from kb.files import PathLike, extension, write_texts
from kb.structure.atoms import Structure

_FORMATS = {".pdb": "pdb", ".ent": "pdb", ".cif": "mmcif", ".mmcif": "mmcif"}


def coordinate_format(path: PathLike) -> str:
    """`pdb` or `mmcif`, by the file's extension."""
    if extension(path) not in _FORMATS:
        raise InputError(f"{path}: unknown coordinate format; use .pdb or .cif")
    return _FORMATS[extension(path)]


def check_writable(path: PathLike, model: Structure | None = None) -> None:
    """Raise what writing such a model would, so that a long calculation does not end in it."""
    if coordinate_format(path) == "pdb" and model is not None:
        _for_pdb(path, model)
    if Path(path).is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in Path(path).resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a folder that you may write to")


def write_models(
    path: PathLike,
    models: Sequence[Structure],
    *,
    remarks: Sequence[str] = (),
    occupancy: np.ndarray | None = None,
) -> None:
    """Write one or more models in the format that the extension names. Atoms at NaN are left out.

    `occupancy` has a value for each atom, the same in every model.
    """
    as_pdb = coordinate_format(path) == "pdb"
    lines = [line for remark in remarks for line in remark.encode("ascii", "replace").decode().splitlines()]
    built = gemmi.Structure()
    built.name = "model"
    for number, model in enumerate(models, start=1):
        kept = np.isfinite(model.xyz).all(axis=1)
        placed = model.take_atoms(kept)
        if as_pdb:
            placed = _for_pdb(path, placed)
        built.add_model(
            _gemmi_model(placed, number, np.ones(kept.sum()) if occupancy is None else occupancy[kept])
        )
    built.setup_entities()
    if as_pdb:
        built.raw_remarks = [
            f"REMARK  99 {line[n : n + 69]}" for line in lines for n in range(0, len(line), 69)
        ]
        text = built.make_pdb_string()
    else:
        text = "".join(f"# {line}\n" for line in lines) + built.make_mmcif_document().as_string()
    write_texts({Path(path): text})


def _for_pdb(path: PathLike, model: Structure) -> Structure:
    """A chain that is named by its segment, as CHARMM has it, is left blank again."""
    by_segment = (model.chain == model.segment) & (np.char.str_len(model.chain) > 2)
    model = replace(model, chain=np.where(by_segment, "", model.chain))
    limits = {
        "chain names longer than 2 characters": np.char.str_len(model.chain) > 2,
        "residue names longer than 3 characters": np.char.str_len(model.residue_name) > 3,
        "coordinates this far from the origin": (model.xyz <= -1000) | (model.xyz >= 10000),
    }
    for problem, cases in limits.items():
        if cases.any():
            raise InputError(f"{path}: the PDB format cannot hold {problem}; write a .cif file instead")
    return model


def _gemmi_model(model: Structure, number: int, occupancy: np.ndarray) -> gemmi.Model:
    built = gemmi.Model(number)
    ends = np.cumsum(np.bincount(model.residue)).tolist()
    names, elements, xyz, b_factors = (
        column.tolist() for column in (model.atom_name, model.element, model.xyz, model.b_factor)
    )
    for index, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if index == 0 or model.chain[index] != model.chain[index - 1]:
            chain = built.add_chain(gemmi.Chain(str(model.chain[index])))
        residue = gemmi.Residue()
        residue.name, residue.segment = str(model.residue_name[index]), str(model.segment[index])
        residue.seqid = gemmi.SeqId(int(model.number[index]), str(model.insertion[index]) or " ")
        known = gemmi.find_tabulated_residue(residue.name)
        residue.het_flag = "A" if known and known.is_standard() else "H"
        for row in range(start, end):
            atom = gemmi.Atom()
            atom.name, atom.element = names[row], gemmi.Element(elements[row])
            atom.pos, atom.b_iso, atom.occ = gemmi.Position(*xyz[row]), b_factors[row], occupancy[row]
            residue.add_atom(atom)
        chain.add_residue(residue)
    return built
