"""What an NMR calculation starts from: the topology, the restraints on its atoms and the given models."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike as OsPathLike

import numpy as np

from kb.errors import InputError
from kb.files import PathLike
from kb.formats.restraints.matching import Restraints
from kb.formats.restraints.numbering import Offsets
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER
from kb.structure.selection import select_pairs, select_residues
from kb.structure.topology import Topology, build_topology
from kb.tasks.restraints import load_restraints, read_start

MAX_RESIDUES = 10_000
_FEW_PER_RESIDUE = 3


@dataclass(frozen=True, eq=False)
class RefinementInput:
    topology: Topology
    restraints: Restraints
    starts: list[np.ndarray]
    """The coordinates of each model to refine; none if the chains are to be folded."""
    xyz: np.ndarray
    """The first model as given, or the extended chains if it cannot be completed."""
    notes: tuple[str, ...]


def read_input(
    start: PathLike,
    restraints: PathLike | Iterable[PathLike],
    *,
    extended: bool = False,
    disulfides: str | None = None,
    cis: str | None = None,
    offset: Offsets = None,
) -> RefinementInput:
    """Disulfides and cis peptides are all those of the start, of the restraint files and of the arguments."""
    paths = [restraints] if isinstance(restraints, str | OsPathLike) else list(restraints)
    if not paths:
        raise InputError("no restraint file is given")
    read = read_start(start)
    first = read.models[0]
    if not 3 <= (size := int((first.types != OTHER).sum())) <= MAX_RESIDUES:
        raise InputError(f"{start}: has {size:,} amino acids, but from 3 to {MAX_RESIDUES:,} can be refined")
    extended = extended or not first.has_coordinates
    bridges = {*read.disulfides, *(select_pairs(first, disulfides) if disulfides else ())}
    cis_peptides = {
        *read.cis_peptides,
        *(np.flatnonzero(select_residues(first, cis)).tolist() if cis else ()),
    }

    def matched() -> tuple[Topology, np.ndarray, Restraints]:
        try:
            topology = build_topology(first, disulfides=bridges, cis_peptides=cis_peptides, extended=extended)
        except InputError as error:
            raise InputError(f"{start}: {error}") from None
        xyz = _as_given(topology, first) if extended else topology.structure.xyz
        return topology, xyz, load_restraints(paths, topology.structure.moved_to(xyz), offset=offset)

    topology, xyz, found = matched()
    if set(found.disulfides) - set(topology.disulfides) or set(found.cis_peptides) - set(
        topology.cis_peptides
    ):
        bridges |= set(found.disulfides)
        cis_peptides |= set(found.cis_peptides)
        topology, xyz, found = matched()
    try:
        starts = [] if extended else [xyz, *map(topology.coordinates_of, read.models[1:])]
    except InputError as error:
        raise InputError(f"{start}: {error}") from None
    known = xyz if np.isfinite(xyz).all() else topology.structure.xyz
    doubts = _too_few(len(found.distances), size) if extended else ()
    return RefinementInput(topology, found, starts, known, (*_notes(topology), *doubts))


def _too_few(distances: int, residues: int) -> tuple[str, ...]:
    if not distances:
        return ("there are no distance restraints, so the fold will be arbitrary; add the NOEs with -r",)
    if distances < _FEW_PER_RESIDUE * residues:
        return (
            f"{distances:,} distance restraints for {residues:,} residues may not settle the fold; "
            "calculate many models, and check that the best agree",
        )
    return ()


def _as_given(topology: Topology, model: Structure) -> np.ndarray:
    """Coordinates that only help to find the restraints' numbering and the ligands' places; NaN if none."""
    with suppress(InputError):
        return topology.coordinates_of(model)
    return np.full_like(topology.structure.xyz, np.nan)


def _notes(topology: Topology) -> tuple[str, ...]:
    structure = topology.structure
    label = structure.residue_label
    kinds = {
        "every model will have these disulfides": [
            f"{label(first)} - {label(second)}" for first, second in topology.disulfides
        ],
        "every model will have a cis peptide before": [label(residue) for residue in topology.cis_peptides],
        "carried with their own geometry": sorted(set(structure.residue_name[~topology.standard].tolist())),
    }
    return tuple(f"{kind}: {', '.join(names)}" for kind, names in kinds.items() if names)
