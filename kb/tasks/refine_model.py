"""Refinement of predicted models: the function behind `kb refine` without restraints."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.files import PathLike
from kb.formats.coordinate_writer import check_writable, write_models
from kb.formats.coordinates import read_structure
from kb.parallel import Progress, parallel_map
from kb.refine.model_averaging import Averaging
from kb.refine.model_force_field import COVALENT_WEIGHTS, ModelForceField
from kb.refine.model_generations import Generations
from kb.refine.protocol import Model
from kb.refine.validation_ramachandran import RamachandranMaps
from kb.statistics.scoring import Scorer
from kb.structure.atoms import Structure
from kb.structure.similarity import Similarity, matching_residues
from kb.structure.superposition import rmsd
from kb.structure.topology import build_topology
from kb.tasks.refine import Refinement
from kb.tasks.refine_model_input import GivenModel, read_given_models
from kb.tasks.refine_statistics import refinement_statistics
from kb.tasks.validate import Validation, ramachandran_maps, validate_models, without_fragments

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

PROTOCOLS = ("average", "paper")


@dataclass(frozen=True)
class Measures:
    score: float
    """That of `kb score`."""
    clashes: int
    favoured: float | None
    """The share of the residues in the Ramachandran plot's favoured regions."""
    reference: Similarity | None


@dataclass(frozen=True)
class Change:
    source: int
    """The given model's place in its file, from 1."""
    plddt: bool
    """Was its B column taken for pLDDT?"""
    moved: float
    """The CA RMSD from it, in angstrom."""
    before: Measures
    after: Measures


@dataclass(frozen=True, eq=False)
class ModelRefinement(Refinement):
    changes: list[Change]
    """One for each of `models`."""


@dataclass(frozen=True, eq=False)
class _Job:
    given: GivenModel
    field: ModelForceField
    maps: RamachandranMaps | None
    """Only the paper's protocol has them."""
    effort: float
    seed: tuple[int, int]


def refine_model(
    start: PathLike,
    knowledge: "KnowledgeBase",
    *,
    output: PathLike | None = None,
    protocol: str = "average",
    models: int | None = None,
    keep: int | None = None,
    loops: str | None = None,
    plddt: bool | None = None,
    effort: float = 1.0,
    reference: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
    warn: Callable[[str], None] | None = None,
) -> ModelRefinement:
    """Refine each model of a file, or make `models` refinements from them in turn, and keep the best.

    `plddt` says whether the B column holds pLDDT; by default that is judged from its values. `reference` is
    only for the report. `warn` gets the warnings before the calculation starts; they are in the report too.
    """
    if protocol not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    given = read_given_models(start, loops=loops, plddt=plddt)
    count = max(len(given), keep or 0) if models is None else models
    if not 0 < (count if keep is None else keep) <= count:
        raise InputError(f"cannot keep {keep or count} of {count} models; raise --models or lower --keep")
    target = read_structure(reference) if reference is not None else None
    if target is not None:
        matching_residues(given[0].structure, target)
    if output:
        check_writable(output, given[0].structure)
    knowledge.require_enough()
    notes = list(_notes(given, count))
    if warn:
        for note in notes:
            warn(note)
    field = ModelForceField.from_tallies(knowledge.tally)
    maps = ramachandran_maps(knowledge) if protocol == "paper" else None
    fields = [_with_potentials(field, model, knowledge) if maps else field for model in given[:count]]
    work = [
        _Job(given[n % len(given)], fields[n % len(given)], maps, effort, (seed, n)) for n in range(count)
    ]
    if count == 1:
        results = [_refined(work[0], jobs=jobs, progress=progress)]
    else:
        results = list(parallel_map(partial(_refined, jobs=1), work, jobs=jobs, progress=progress))
    ranked = sorted(range(count), key=lambda n: results[n].energy)[:keep]
    ensemble = [work[n].given.moved_to(results[n].xyz) for n in ranked]
    energies = [results[n].energy for n in ranked]
    if output:
        remarks = [f"kb refine: protocol {protocol}, the best {len(ranked)} of {count} models, seed {seed}"]
        remarks.append(f"Statistics: {knowledge.status()}")
        remarks += [
            f"Model {place}: from model {n % len(given) + 1}, {results[n].energy:.1f} kcal/mol"
            for place, n in enumerate(ranked, start=1)
        ]
        write_models(output, ensemble, remarks=remarks)
    report, before, after = _judged([work[n].given.structure for n in ranked], ensemble, knowledge, target)
    changes = []
    for n, old, new in zip(ranked, before, after, strict=True):
        own, alpha = work[n].given, work[n].given.start.alpha_carbons
        moved = float(rmsd(results[n].xyz[alpha], own.start.xyz[alpha]))
        changes.append(Change(n % len(given) + 1, own.has_plddt, moved, old, new))
    return ModelRefinement(ensemble, energies, count, replace(report, warnings=tuple(notes)), changes)


def _notes(given: list[GivenModel], count: int) -> Iterator[str]:
    first = given[0]
    if count < len(given):
        yield f"only the first {count} of the {len(given)} given models are refined"
    if first.stubs.any():
        example = first.structure.residue_label(int(first.stubs.argmax()))
        yield f"{first.stubs.sum()} residues lack N, CA or C and stay as they are, such as {example}"
    topology = first.start.topology
    structure = topology.structure
    # Models often lack only the last oxygen.
    if built := int((topology.built & (structure.element != "H") & (structure.atom_name != "OXT")).sum()):
        yield f"{built} missing heavy atoms are built"


def _with_potentials(
    field: ModelForceField, model: GivenModel, knowledge: "KnowledgeBase"
) -> ModelForceField:
    potentials = refinement_statistics(knowledge, model.start.topology, terms=["potentials"]).potentials
    return replace(field, statistics=replace(field.statistics, potentials=potentials))


def _refined(job: _Job, *, jobs: int | None, progress: Progress | None = None) -> Model:
    start, field = job.given.start, job.field
    protocol = (
        Averaging(start, field, effort=job.effort)
        if job.maps is None
        else Generations(start, field, job.maps, effort=job.effort)
    )
    xyz = protocol.refine(np.random.default_rng(job.seed), jobs=jobs, progress=progress)
    return Model(xyz, protocol.system.energies(xyz, {**field.weights, **COVALENT_WEIGHTS}))


def _judged(
    starts: list[Structure], refined: list[Structure], knowledge: "KnowledgeBase", reference: Structure | None
) -> tuple[Validation, list[Measures], list[Measures]]:
    """The report on the refined models, and the measures of each before and after."""
    scorer = Scorer.from_tallies(knowledge.tally)

    def measured(models: list[Structure]) -> tuple[Validation, list[Measures]]:
        whole, _ = without_fragments(models)
        topology = build_topology(whole[0])
        xyz = np.array([topology.structure.xyz, *map(topology.coordinates_of, whole[1:])])
        report = validate_models(topology, xyz, knowledge, reference=reference)
        scores = [float(np.sum(list(scorer.profiles(model).values()))) for model in models]
        rows = zip(scores, report.per_model, strict=True)
        return report, [Measures(score, row.clashes, row.favoured, row.reference) for score, row in rows]

    report, after = measured(refined)
    return report, measured(starts)[1], after
