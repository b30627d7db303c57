"""Bounds and potentials for a protein, as input for other programs."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, write_texts
from kb.formats.exports import BOUNDS_FORMATS, FORMATS, POTENTIAL_FORMATS, choose_format
from kb.formats.exports.base import BoundsRequest, PotentialsRequest, Rendered, Request
from kb.formats.sequences import read_protein
from kb.statistics.bounds import TEMPERATURE
from kb.statistics.distribution import check_positive
from kb.statistics.potentials import Potentials
from kb.statistics.protein_distances import Interval, ProteinDistances
from kb.statistics.status import Status
from kb.store.knowledge_base import KnowledgeBase
from kb.structure.atoms import Structure
from kb.structure.chemistry import MAIN_ATOMS, OTHER
from kb.structure.selection import select_residues

FORCE_CONSTANT = 10.0


@dataclass(frozen=True)
class Scope:
    """Which distances of a protein to restrain, and what is known about it."""

    separations: Sequence[int] = (1, 2)
    residues: str | None = None
    """Ranges such as `A:10-25,40`."""
    secondary: PathLike | None = None
    """`structure` to assign it from the coordinates, a string of H, E and C, or a PSIPRED or DSSP file."""
    cis: str | None = None
    """The residues that follow a cis peptide bond, besides those that the coordinates show."""
    segments: Mapping[str, str] = field(default_factory=dict)
    """By chain, its segment name in CNS or CHARMM."""


@dataclass(frozen=True, eq=False)
class Export:
    files: dict[Path, str]
    """Each file's content."""
    instructions: list[str]
    warnings: list[str]
    request: Request
    """The structure, the atom pairs, and their bounds or potentials."""
    statistics: Status

    @property
    def distances(self) -> int:
        return len(self.request.pairs)

    def write(self) -> None:
        write_texts(self.files)


def export_bounds(
    protein: Structure | PathLike,
    path: PathLike,
    knowledge: KnowledgeBase,
    *,
    format: str | None = None,
    scope: Scope | None = None,
    k: float = 2.0,
    interval: Interval = "sd",
    force_constant: float = FORCE_CONSTANT,
) -> Export:
    """Bounds in a file format, ready for `.write()`. A violation costs `force_constant` x excess^2."""
    check_positive(force_constant=force_constant)
    writer = _writer(choose_format(format, path, BOUNDS_FORMATS))
    kind = f"mean -+ {k:g} SD" if interval == "sd" else f"highest-density intervals for k = {k:g}"
    request, distances, warnings = _prepare(
        protein, path, knowledge, scope, writer, f"Distance bounds, {kind}"
    )
    limits = distances.bounds(k, interval)
    full = BoundsRequest(
        **vars(request), lower=limits.lower, upper=limits.upper, force_constant=force_constant
    )
    return _export(writer.bounds(full), full, distances, warnings)


def export_potentials(
    protein: Structure | PathLike,
    path: PathLike,
    knowledge: KnowledgeBase,
    *,
    format: str | None = None,
    scope: Scope | None = None,
    temperature: float = TEMPERATURE,
    weight: float = 1.0,
) -> Export:
    """Mean-force potentials in a file format, ready for `.write()`."""
    check_positive(temperature=temperature, weight=weight)
    name = choose_format(format, path, POTENTIAL_FORMATS)
    writer, title = _writer(name), f"Mean-force potentials, {temperature:g} K, weight {weight:g}"
    # A force field holds the peptide plane, and its narrow wells would only shorten the time step.
    request, distances, warnings = _prepare(
        protein, path, knowledge, scope, writer, title, planes=name == "tsv"
    )
    used, rows = np.unique(distances.table_row, return_inverse=True)
    curves = Potentials.of(distances.probability[used], temperature, weight)
    full = PotentialsRequest(**vars(request), potentials=curves, rows=rows)
    return _export(writer.potentials(full), full, distances, warnings)


def _writer(name: str) -> ModuleType:
    return importlib.import_module(f"kb.formats.exports.{FORMATS[name].module}")


def _export(rendered: Rendered, request: Request, distances: ProteinDistances, warnings: list[str]) -> Export:
    return Export(
        rendered.files, rendered.instructions, [*warnings, *rendered.warnings], request, distances.statistics
    )


def _prepare(
    protein: Structure | PathLike,
    path: PathLike,
    knowledge: KnowledgeBase,
    scope: Scope | None,
    writer: ModuleType,
    title: str,
    *,
    planes: bool = True,
) -> tuple[Request, ProteinDistances, list[str]]:
    scope = scope or Scope()
    if not isinstance(protein, Structure) and Path(protein).resolve() == Path(path).resolve():
        raise InputError(f"{path} is the input; name another output file")
    structure = protein if isinstance(protein, Structure) else read_protein(protein)
    if unknown := set(scope.segments) - set(structure.chain.tolist()):
        raise InputError(f"a segment name is given for chain {unknown.pop()!r}, which the protein lacks")
    knowledge.require_enough()
    chosen = None if scope.residues is None else select_residues(structure, scope.residues)
    distances = knowledge.distances().for_protein(
        structure,
        separations=scope.separations,
        secondary=None if scope.secondary is None else _secondary_structure(structure, scope.secondary),
        cis=None if scope.cis is None else np.roll(select_residues(structure, scope.cis), -1),
        residues=chosen,
    )
    # A terminal oxygen under another name may not be the same atom in the user's program.
    usable = np.isin(structure.atom_name, MAIN_ATOMS)
    if hasattr(writer, "usable_atoms"):
        usable &= writer.usable_atoms(structure)
    distances = distances.take(usable[distances.pairs].all(axis=1) & (planes | ~distances.in_peptide_plane))
    if not len(distances):
        raise InputError(
            "nothing to restrain: the input or range has no bonded standard amino acids with N and C atoms"
        )
    description = f"{title}, by protein-kb from {distances.statistics}."
    request = Request(structure, distances.pairs, Path(path), description, scope.segments)
    unusual = structure.in_peptide & (structure.types == OTHER) & (True if chosen is None else chosen)
    names = [structure.residue_label(residue) for residue in np.flatnonzero(unusual).tolist()]
    listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    return request, distances, [f"no statistics, and so no restraints, for {listed}"] if names else []


def _secondary_structure(structure: Structure, source: PathLike) -> np.ndarray:
    from kb.formats.secondary_structure import (
        SecondaryStructure,
        is_letters,
        parse_letters,
        read_secondary_structure,
    )

    if source == "structure":
        if not structure.has_coordinates:
            raise InputError(
                "a sequence has no coordinates to assign secondary structure from; give letters or a file"
            )
        from kb.structure.secondary import assign_secondary_structure

        return assign_secondary_structure(structure.positions(slice(None)), structure.types, structure.linked)
    if isinstance(source, str) and is_letters(source):
        return SecondaryStructure(parse_letters(source)).on(structure)
    return read_secondary_structure(source).on(structure)
