"""From an alignment to ranked all-atom models."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.files import PathLike
from kb.folds.all_atom import AllAtomBuilder, consensus
from kb.folds.annealing import Folder
from kb.folds.confidence import LEAST_COVARIATION, Calibration, Verdict, signs
from kb.folds.elements import letters_of, variants
from kb.folds.evidence import Evidence, covariation
from kb.folds.ranking import Candidate, Judge
from kb.folds.reference import Reference
from kb.folds.search import Search, search_folds
from kb.formats.alignments import Alignment
from kb.parallel import Progress, parallel_map
from kb.statistics.scoring import Scorer
from kb.statistics.status import Status
from kb.statistics.torsions import torsion_potentials
from kb.structure.atoms import Structure
from kb.structure.chemistry import sequence_of
from kb.structure.superposition import best_fit
from kb.structure.topology import Topology, build_topology
from kb.tasks.fold_inputs import Family, FoldInputs, read_family, weak_contact_warnings
from kb.tasks.fold_ranking import RankedModel, check_output, describe, reference_of, write_folds
from kb.tasks.refine_statistics import refinement_statistics

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase


@dataclass(frozen=True, eq=False)
class FoldResult:
    query: str
    verdict: Verdict
    reason: str | None
    """Why no fold is offered."""
    confidence: float
    """The chance that the best model has a TM-score of at least 0.5."""
    expected_tm_score: float | None
    covariation: float | None
    """The alignment's strongest couplings over those of its shuffled columns; None if they were not used."""
    secondary_structure: list[str]
    """The variants that were tried."""
    warnings: list[str]
    statistics: Status
    ranking: list[RankedModel] = field(default_factory=list)
    models: list[Structure] = field(default_factory=list, repr=False)
    """Best first, like `ranking`; none if no fold is offered."""
    search: Search | None = field(default=None, repr=False)
    reference: Reference | None = field(default=None, repr=False)


def fold(
    alignment: PathLike | Alignment,
    knowledge: "KnowledgeBase",
    inputs: FoldInputs | None = None,
    *,
    output: PathLike | None = None,
    models: int = 10,
    effort: float = 1.0,
    force: bool = False,
    reference: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> FoldResult:
    """Fold the alignment's query, and write `model_1.pdb`... and `ranking.tsv` into the folder `output`.

    `force` builds the models even where the contacts support no fold. `reference` is a known structure
    that the finished models are compared with; it has no say in them.
    """
    inputs = inputs or FoldInputs()
    if models < 1 or not effort > 0:
        raise InputError("the number of models and the effort must be positive")
    if output is not None:
        check_output(output)
    knowledge.require_enough()
    family = read_family(alignment, knowledge, inputs)
    known = None if reference is None else reference_of(reference, family)
    evidence = family.evidence
    for_shuffling, for_search, for_atoms = np.random.default_rng(seed).spawn(3)

    signal, reason = None, None if inputs.use_contacts else "no contacts were used"
    if inputs.use_contacts and inputs.contacts is None:
        signal = covariation(family.rows, family.weights, for_shuffling)
        if signal < LEAST_COVARIATION:
            reason = "the columns covary no more than shuffled ones do; search for more homologues"
    readings = [letters_of(elements, len(evidence)) for elements in variants(evidence.states)]
    result = FoldResult(
        family.alignment.query,
        Verdict.NO_FOLD,
        reason,
        0.0,
        None,
        signal,
        readings,
        family.warnings + ([] if inputs.contacts is None else weak_contact_warnings(family, inputs)),
        knowledge.status(),
        reference=known,
    )
    if force or reason is None:
        topology, folder, judge = prepare(evidence, knowledge)
        search = search_folds(
            evidence, folder, judge, for_search, effort=effort, jobs=jobs, progress=progress
        )
        result = replace(result, search=search)
        if reason is None:
            result = _judged(result, signs(search, judge))
        if force or result.reason is None:
            builder = AllAtomBuilder(topology, refinement_statistics(knowledge, topology), evidence.within)
            result = _with_models(result, family, search, models, builder, judge, for_atoms, jobs)
            if len(result.models) < models:
                note = f"the search made only {len(result.models)} models; raise --effort for more"
                result = replace(result, warnings=[*result.warnings, note])
    if output is not None:
        remarks = [
            f"query {result.query}, {result.verdict}, confidence {result.confidence:.2f}",
            f"statistics {result.statistics}",
            "B column: RMS distance of the CA from its place in the other models",
        ]
        write_folds(output, result.ranking, result.models, remarks)
    return result


def prepare(evidence: Evidence, knowledge: "KnowledgeBase") -> tuple[Topology, Folder, Judge]:
    """The complete chain, and what folds it and scores its models."""
    topology = build_topology(Structure.from_sequences({"A": sequence_of(evidence.types)}))
    folder = Folder(topology.structure, evidence, torsion_potentials(knowledge.tally("torsion_pairs")))
    scorer = Scorer.from_tallies(knowledge.tally, backbone=True)
    return topology, folder, Judge(evidence.types, evidence.within, scorer)


def _judged(result: FoldResult, found: np.ndarray) -> FoldResult:
    calibration = Calibration.bundled()
    expected = calibration.expected_tm_score(found)
    confidence = calibration.confidence(expected)
    verdict, reason = Verdict.of(confidence), None
    if verdict is Verdict.NO_FOLD:
        reason = "the contacts are too weak, or too much at odds with each other, to single out a fold"
    return replace(result, verdict=verdict, reason=reason, confidence=confidence, expected_tm_score=expected)


def _with_models(
    result: FoldResult,
    family: Family,
    search: Search,
    count: int,
    builder: AllAtomBuilder,
    judge: Judge,
    random: np.random.Generator,
    jobs: int | None,
) -> FoldResult:
    best, good = search.backbones[:count], search.backbones[: max(len(search.backbones) // 2, 1)]
    work = partial(_all_atom, builder, judge, np.array([candidate.ca for candidate in good]))
    tasks = list(zip(best, random.spawn(len(best)), strict=True))
    built = [work(tasks[0]), *parallel_map(work, tasks[1:], jobs=jobs)]
    built.sort(key=lambda pair: -pair[0].scores.combined)
    traces = np.array([candidate.ca for candidate, _ in built])
    rotations, shifts = best_fit(traces, traces[0] - traces[0].mean(axis=0))
    traces = traces @ rotations + shifts
    models, ranking = [], []
    for n, (candidate, model) in enumerate(built):
        spread = np.sqrt(((traces - traces[n]) ** 2).sum(axis=(0, 2)) / max(len(built) - 1, 1))
        moved = model.moved_to(model.xyz @ rotations[n] + shifts[n])
        models.append(
            replace(moved, number=model.number + family.first_number - 1, b_factor=spread[model.residue])
        )
        row = describe(n + 1, f"model_{n + 1}.pdb", candidate, family.evidence, result.reference)
        ranking.append(replace(row, confidence=result.confidence))
    return replace(result, ranking=ranking, models=models)


def _all_atom(
    builder: AllAtomBuilder, judge: Judge, good: np.ndarray, task: tuple[Candidate, np.random.Generator]
) -> tuple[Candidate, Structure]:
    start, random = task
    assert start.main_chain is not None
    model = builder.build(start.main_chain, consensus(start.ca, good), random)
    return judge.chain(builder.main_chain(model), start.origin), model
