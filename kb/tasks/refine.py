"""Refinement under NMR restraints: the function behind `kb refine -r`."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError, KbError
from kb.files import PathLike
from kb.formats.coordinate_writer import check_writable, write_models
from kb.formats.coordinates import read_structure
from kb.formats.restraints.numbering import Offsets
from kb.parallel import Progress, parallel_map
from kb.refine.force_field import Statistics
from kb.refine.ligands import find_ligands
from kb.refine.polish import Amber, polish
from kb.refine.protocol import Model, Protocol
from kb.refine.validation_ensemble import alpha_carbons, ordered_residues
from kb.structure.atoms import Structure
from kb.structure.selection import select_residues
from kb.structure.similarity import matching_residues
from kb.structure.superposition import best_fit
from kb.tasks.refine_guides import folding_guides
from kb.tasks.refine_input import RefinementInput, read_input
from kb.tasks.refine_statistics import DATABASE_TERMS, refinement_statistics
from kb.tasks.validate import Validation, validate_models

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

DEFAULT_MODELS = 20
_CHECKPOINT_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Refinement:
    models: list[Structure]
    """Best first, in the numbering of the start."""
    energies: list[float]
    """In kcal/mol."""
    calculated: int
    """How many models these were chosen from."""
    validation: Validation


def refine_nmr(
    start: PathLike,
    restraints: PathLike | Iterable[PathLike],
    knowledge: "KnowledgeBase | None",
    *,
    output: PathLike | None = None,
    models: int | None = None,
    keep: int | None = None,
    from_extended: bool = False,
    loops: str | None = None,
    terms: Collection[str] = DATABASE_TERMS,
    k: float = 2.0,
    effort: float = 1.0,
    with_polish: bool = False,
    disulfides: str | None = None,
    cis: str | None = None,
    offset: Offsets = None,
    reference: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    warn: Callable[[str], None] | None = None,
) -> Refinement:
    """Calculate `models` models from a structure, an ensemble or a sequence, and keep the best.

    Without `knowledge` there are no database terms. By default there is a model for each one of an ensemble,
    or else 20, and all are kept. Until `output` is written, finished models are in `partial_path(output)`.
    `warn` gets the warnings before the calculation starts; they are in the report too.
    """
    if loops and from_extended:
        raise InputError("--loops keeps the rest of the structure, so it cannot be used with --from-extended")
    given = read_input(
        start, restraints, extended=from_extended, disulfides=disulfides, cis=cis, offset=offset
    )
    count = models or (len(given.starts) if len(given.starts) > 1 else max(DEFAULT_MODELS, keep or 0))
    if keep is not None and not 0 < keep <= count:
        raise InputError(f"cannot keep {keep} of {count} models; raise --models or lower --keep")
    if loops and not given.starts:
        raise InputError(f"{start}: --loops needs coordinates for the rest of the protein, not a sequence")
    topology, found = given.topology, given.restraints
    target = read_structure(reference) if reference is not None else None
    _check_early(given, output, target, with_polish)
    if warn:
        for line in (*given.notes, *found.warnings):
            warn(line)
    statistics = refinement_statistics(knowledge, topology, terms=terms, k=k) if knowledge else Statistics()
    protocol = Protocol(
        topology,
        statistics,
        found.distances,
        found.dihedrals,
        residues=select_residues(topology.structure, loops) if loops else None,
        ligands=find_ligands(topology, given.xyz, found.distances, hold=bool(given.starts)),
        guides=folding_guides(knowledge, topology, terms=terms) if knowledge and not loops else None,
        effort=effort,
    )
    work = [(given.starts[n % len(given.starts)] if given.starts else None, (seed, n)) for n in range(count)]
    results = parallel_map(partial(_make_model, protocol, with_polish), work, jobs=jobs, progress=progress)
    ranked = _ranked(_collect(results, topology.structure, output) if output else results)[:keep]
    xyz = np.array([model.xyz for model in ranked])
    xyz = xyz if loops else _superposed(given, xyz)
    ensemble = [topology.structure.moved_to(model) for model in xyz]
    energies = [model.energy for model in ranked]
    if output:
        remarks = [f"kb refine: the best {len(ranked)} of {count} models, seed {seed}"]
        remarks.append(f"Statistics: {knowledge.status() if knowledge else 'none'}")
        remarks += [f"Model {n}: {energy:.1f} kcal/mol" for n, energy in enumerate(energies, start=1)]
        write_models(output, ensemble, remarks=remarks)
        partial_path(output).unlink(missing_ok=True)
    report = validate_models(
        replace(topology, built=np.zeros_like(topology.built)),  # once refined, every atom is judged
        xyz,
        knowledge,
        restraints=found,
        reference=target,
        k=k,
        notes=given.notes,
        statistics=statistics,
    )
    return Refinement(ensemble, energies, count, report)


def partial_path(output: PathLike) -> Path:
    """`out.partial.pdb` for `out.pdb`."""
    path = Path(output)
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :])
    return path.with_name(f"{path.name.removesuffix(suffix)}.partial{suffix}")


def _check_early(
    given: RefinementInput, output: PathLike | None, target: Structure | None, with_polish: bool
) -> None:
    """What would fail after the long calculation fails before it."""
    if output:
        check_writable(output, given.topology.structure)
    if target is not None:
        matching_residues(given.topology.structure, target)
    if with_polish:
        Amber(given.topology)


def _make_model(
    protocol: Protocol, with_polish: bool, job: tuple[np.ndarray | None, tuple[int, int]]
) -> Model:
    start, random = job[0], np.random.default_rng(job[1])
    model = protocol.fold(random) if start is None else protocol.refine(start, random)
    if with_polish:
        xyz = polish(protocol.system, model.xyz)
        return Model(xyz, protocol.system.energies(xyz))
    return model


def _ranked(models: Iterable[Model]) -> list[Model]:
    return sorted(models, key=lambda model: model.energy)


def _collect(results: Iterator[Model], structure: Structure, output: PathLike) -> list[Model]:
    """Finished models are saved as they come, as often as that costs little, and on an interruption."""
    finished: list[Model] = []
    path, due = partial_path(output), 0.0

    def save() -> None:
        write_models(path, [structure.moved_to(model.xyz) for model in _ranked(finished)])

    try:
        for model in results:
            finished.append(model)
            if (began := time.monotonic()) >= due:
                save()
                due = began + (time.monotonic() - began) / _CHECKPOINT_SHARE
    except KeyboardInterrupt:
        if not finished:
            raise
        save()
        raise KbError(f"interrupted; {path} holds the finished models: {len(finished)}") from None
    return finished


def _superposed(given: RefinementInput, xyz: np.ndarray) -> np.ndarray:
    """On their ordered residues, in the frame of the start if it has one."""
    structure = given.topology.structure
    ca = alpha_carbons(structure, xyz)
    ordered, _ = ordered_residues(ca)
    if given.starts:
        target = alpha_carbons(structure, given.starts[0][None])[0, ordered]
    else:
        target = ca[0, ordered] - ca[0, ordered].mean(axis=0)
    rotation, shift = best_fit(ca[:, ordered], target)
    return xyz @ rotation + shift
