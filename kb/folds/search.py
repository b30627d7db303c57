"""The search for a fold: lattice folds as CA models, then rounds of annealed backbones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kb.folds.annealing import Folder
from kb.folds.elements import Element, variants
from kb.folds.enumeration import LatticeFold, enumerate_folds
from kb.folds.evidence import Evidence
from kb.folds.forms import forms_for
from kb.folds.packing import predicted_packing
from kb.folds.ranking import Candidate, Judge, ranked
from kb.folds.traces import TraceBuilder, side_points
from kb.parallel import Progress, parallel_map

DIRECT = "contacts"
"""The origin of a model that was folded without a lattice."""

_LATTICE_FOLDS = 150
_KEPT_PER_FORM = 10
_LEAST_SHARE_OF_BEST = 0.7
"""A fold is rejected if its packing score falls below this share of the best for its secondary structure."""
_FROM_LATTICES, _FROM_CONTACTS = 12, 20
_LATER_ROUNDS = ((12, 6), (12, 3))
"""The runs of each, and how many of the best models so far they start from."""
_TRACES_PER_TASK = 16

Start = tuple[np.ndarray | None, str]


@dataclass(frozen=True, eq=False)
class Search:
    """Each list is ranked."""

    traces: list[Candidate]
    """The CA models of the lattice folds."""
    independent: list[Candidate]
    """The backbones of the first round, none of which was started from another."""
    backbones: list[Candidate]
    """Those of all rounds."""


def lattice_folds(evidence: Evidence, count: int) -> list[LatticeFold]:
    """At most `count` folds, shared out between the variants of the secondary structure."""
    readings = variants(evidence.states)
    share = math.ceil(count / len(readings))
    return [fold for elements in readings for fold in _best_folds(evidence, elements, share)][:count]


def _best_folds(evidence: Evidence, elements: Sequence[Element], count: int) -> list[LatticeFold]:
    packing, kinds = predicted_packing(evidence.contacts, elements), [element.kind for element in elements]
    forms = forms_for(kinds.count("H"), kinds.count("E"))
    keep = max(_KEPT_PER_FORM, count // max(len(forms), 1))
    folds = [fold for form in forms for fold in enumerate_folds(form, elements, packing, keep=keep)]
    folds.sort(key=lambda fold: -fold.score)
    least = _LEAST_SHARE_OF_BEST * folds[0].score if folds and folds[0].score > 0 else -math.inf
    return [fold for fold in folds[:count] if fold.score >= least]


def search_folds(
    evidence: Evidence,
    folder: Folder,
    judge: Judge,
    random: np.random.Generator,
    *,
    effort: float = 1.0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Search:
    """`effort` scales the number of models. The result does not depend on `jobs`."""

    def scaled(count: int) -> int:
        return math.ceil(count * effort)

    folds = lattice_folds(evidence, scaled(_LATTICE_FOLDS))
    build = partial(_build, TraceBuilder(evidence.within), judge)
    tasks = list(zip(folds, random.spawn(len(folds)), strict=True))
    # The first model of each kind is made here, so that the workers inherit its compiled kernels.
    traces = ranked(
        [*map(build, tasks[:1]), *parallel_map(build, tasks[1:], jobs=jobs, chunk=_TRACES_PER_TASK)]
    )

    first_round = scaled(_FROM_LATTICES) + scaled(_FROM_CONTACTS)
    total = first_round + sum(scaled(runs) for runs, _ in _LATER_ROUNDS)
    backbones: list[Candidate] = []

    def run(starts: list[Start]) -> None:
        work, tasks = (
            partial(_anneal, folder, judge),
            list(zip(starts, random.spawn(len(starts)), strict=True)),
        )
        if not backbones:
            backbones.append(work(tasks.pop(0)))
        for candidate in parallel_map(work, tasks, jobs=jobs):
            backbones.append(candidate)
            if progress:
                progress(len(backbones), total)

    best_of_each = {trace.origin: trace for trace in reversed(traces)}.values()
    starts: list[Start] = [
        (trace.ca, trace.origin) for trace in ranked(best_of_each)[: scaled(_FROM_LATTICES)]
    ]
    run(starts + [(None, DIRECT)] * (first_round - len(starts)))
    independent = ranked(backbones)
    for runs, parents in _LATER_ROUNDS:
        best = ranked(backbones)[: scaled(parents)]
        run([(best[n % len(best)].ca, best[n % len(best)].origin) for n in range(scaled(runs))])
    return Search(traces, independent, ranked(backbones))


def _build(builder: TraceBuilder, judge: Judge, task: tuple[LatticeFold, np.random.Generator]) -> Candidate:
    ca = builder.build(*task)
    return judge.trace(ca, side_points(ca), str(task[0].topology))


def _anneal(folder: Folder, judge: Judge, task: tuple[Start, np.random.Generator]) -> Candidate:
    (guide, origin), random = task
    return judge.chain(folder.fold(guide, random), origin)
