"""The quality report behind `kb validate`, which also ends a refinement."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.files import PathLike
from kb.formats.coordinates import read_models, read_structure
from kb.formats.restraints.matching import NOE, FileSummary, Restraints, Unmatched
from kb.formats.restraints.numbering import Offsets
from kb.refine.atom_types import AtomTypes
from kb.refine.force_field import WEIGHTS, Statistics, energy_terms
from kb.refine.term import energy_by_term
from kb.refine.validation import Quality, assess
from kb.refine.validation_ramachandran import RamachandranMaps
from kb.statistics.status import Status
from kb.structure.atoms import Structure
from kb.structure.chemistry import OTHER, O
from kb.structure.topology import Topology, build_topology
from kb.tasks.refine_statistics import refinement_statistics
from kb.tasks.restraints import load_restraints

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

_WATER = ("HOH", "WAT", "DOD", "SOL", "TIP", "TIP3", "H2O")
_RANGES = ("within a residue", "sequential", "medium range", "long range", "between chains")


@dataclass(frozen=True)
class RestraintCounts:
    distance: int
    dihedral: int
    unmatched: int
    unused: dict[str, int]
    """Data of kinds that are not used, such as RDCs."""
    kinds: dict[str, int]
    """The distance restraints: NOEs by their shortest assignment, hydrogen bonds and disulfides."""
    files: tuple[FileSummary, ...]
    unmatched_restraints: tuple[Unmatched, ...]


@dataclass(frozen=True)
class Validation(Quality):
    restraints: RestraintCounts
    statistics: Status | None
    warnings: tuple[str, ...]


def validate(
    path: PathLike,
    knowledge: "KnowledgeBase",
    *,
    restraints: PathLike | Iterable[PathLike] = (),
    reference: PathLike | None = None,
    offset: Offsets = None,
    k: float = 2.0,
) -> Validation:
    """Judge the models of a coordinate file. The database's bounds are its means -+ `k` SD."""
    knowledge.require_enough()
    target = read_structure(reference) if reference is not None else None
    models, notes = without_fragments(read_models(path))
    try:
        if not (models[0].types != OTHER).any():
            raise InputError("no amino acid has the backbone atoms N, CA and C")
        topology = build_topology(models[0])
        xyz = np.array([topology.structure.xyz, *map(topology.coordinates_of, models[1:])])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    loaded = load_restraints(restraints, topology.structure, offset=offset)
    return validate_models(topology, xyz, knowledge, restraints=loaded, reference=target, k=k, notes=notes)


def validate_models(
    topology: Topology,
    xyz: np.ndarray,
    knowledge: "KnowledgeBase | None",
    *,
    restraints: Restraints | None = None,
    reference: Structure | None = None,
    statistics: Statistics | None = None,
    k: float = 2.0,
    notes: Iterable[str] = (),
) -> Validation:
    """Judge coordinates of shape (models, atoms, 3). Without `knowledge`, statistics are left out.

    `statistics` are the database terms of the energy; by default all, as in a refinement.
    """
    structure = topology.structure.moved_to(xyz[0])
    restraints = restraints or load_restraints((), structure)
    if statistics is None:
        statistics = refinement_statistics(knowledge, topology, k=k) if knowledge else Statistics()
    terms = energy_terms(AtomTypes(topology), statistics, restraints.distances, restraints.dihedrals)
    quality = assess(
        topology,
        xyz,
        [energy_by_term(terms, model, WEIGHTS) for model in xyz],
        distances=restraints.distances,
        dihedrals=restraints.dihedrals,
        distance_sources=restraints.distance_sources,
        dihedral_sources=restraints.dihedral_sources,
        bounds=knowledge.distances().for_protein(structure).bounds(k) if knowledge else None,
        maps=ramachandran_maps(knowledge) if knowledge else None,
        reference=reference,
    )
    return Validation(
        **vars(quality),
        restraints=_count(restraints, structure),
        statistics=knowledge.status() if knowledge else None,
        warnings=(*notes, *restraints.warnings),
    )


def ramachandran_maps(knowledge: "KnowledgeBase") -> RamachandranMaps:
    return RamachandranMaps.from_counts(knowledge.tally("torsion_pairs"))


def without_fragments(models: list[Structure]) -> tuple[list[Structure], list[str]]:
    """Water is not judged, nor are the stubs of residues at the edges of a crystal's disordered parts."""
    stubs = [(model.types != OTHER) & (model.slots[:, :O] < 0).any(axis=1) for model in models]
    kept = [
        model.take_residues(~stub & ~np.isin(model.residue_name, _WATER))
        for model, stub in zip(models, stubs, strict=True)
    ]
    names = [models[0].residue_label(residue) for residue in np.flatnonzero(stubs[0]).tolist()]
    listed = ", ".join(names[:5] + ["..."] * (len(names) > 5))
    return kept, [f"{len(names)} residues lack N, CA or C and are left out: {listed}"] if names else []


def _count(restraints: Restraints, structure: Structure) -> RestraintCounts:
    distances = restraints.distances
    first, second = structure.residue[distances.pairs].T
    ranges = np.digitize(np.abs(first - second), [1, 2, 5])
    ranges[structure.chain[first] != structure.chain[second]] = len(_RANGES) - 1
    shortest = np.minimum.reduceat(ranges, distances.starts[:-1]) if len(distances) else ranges
    names = np.where(restraints.kinds == NOE, np.array(_RANGES)[shortest], restraints.kinds)
    kinds = Counter(dict.fromkeys(_RANGES, 0))
    kinds.update(names.tolist())
    return RestraintCounts(
        distance=len(distances),
        dihedral=len(restraints.dihedrals),
        unmatched=len(restraints.unmatched),
        unused=dict(sum((Counter(file.unused) for file in restraints.files), Counter())),
        kinds=dict(+kinds),
        files=restraints.files,
        unmatched_restraints=restraints.unmatched,
    )
