"""The table of ranked models and its folder; ranking a user's decoys; the topology of a structure."""

import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, replacing
from kb.folds.assignment import filled_trace, packing_score, topology_of_trace
from kb.folds.elements import elements_of, trace_letters
from kb.folds.evidence import Evidence
from kb.folds.ranking import Candidate, Judge
from kb.folds.reference import Reference
from kb.folds.traces import side_points
from kb.formats.alignments import Alignment
from kb.formats.coordinate_writer import check_writable, write_models
from kb.formats.coordinates import read_models, read_structure
from kb.parallel import Progress, for_workers, parallel_map
from kb.statistics.scoring import Scorer
from kb.statistics.status import Status
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, GLYCINE
from kb.structure.mapping import chain_residues
from kb.tasks.fold_inputs import Family, FoldInputs, read_family, weak_contact_warnings
from kb.tasks.score import model_files

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

RANKING = "ranking.tsv"
_OWN_MARK = "Predicted by kb fold"
_MODEL_NAME = re.compile(r"model_\d+\.pdb")
_ALWAYS_LISTED = ("rank", "file", "score", "structure_score", "contact_score", "packing_score", "topology")
_FILES_PER_TASK = 16
_CA_BOND_LIMIT = 4.3
_MOST_RESIDUES = 5000


@dataclass(frozen=True)
class RankedModel:
    """A row of `ranking.tsv`. Higher scores are better."""

    rank: int
    file: str
    score: float
    """The geometric mean of the next two."""
    structure_score: float
    contact_score: float
    packing_score: float
    topology: str
    confidence: float | None = None
    """That of the whole result."""
    origin: str | None = None
    """The lattice fold that the model started from, or `contacts`."""
    model: int | None = None
    residues: int | None = None
    """For a decoy: its number in its file, and how many of the query's residues it has."""
    tm_score: float | None = None
    rmsd: float | None = None
    true_fold: bool | None = None
    """These three need a reference."""


@dataclass(frozen=True, eq=False)
class DecoyRanking:
    query: str
    ranking: list[RankedModel]
    failed: list[str]
    """Why each unusable file or model was left out."""
    warnings: list[str]
    statistics: Status
    reference: Reference | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ChainTopology:
    file: str
    chain: str
    topology: str
    elements: list[str]
    """The first and last residue of each, by the file's numbers."""


def describe(
    rank: int, file: str, candidate: Candidate, evidence: Evidence, reference: Reference | None
) -> RankedModel:
    scores = candidate.scores
    return RankedModel(
        rank,
        file,
        scores.combined,
        scores.structure,
        scores.contact,
        packing_score(filled_trace(candidate.ca), *evidence.likeliest_packing),
        str(topology_of_trace(candidate.ca)),
        origin=candidate.origin or None,
        **(asdict(reference.compare(candidate.ca)) if reference else {}),
    )


def reference_of(path: PathLike, family: Family) -> Reference:
    structure = read_structure(path)
    try:
        return Reference(family.trace_of(structure)[1])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def table_of(ranking: Sequence[RankedModel]) -> tuple[list[str], list[list[object]]]:
    """The header and rows, without the columns that no model has."""
    rows = [asdict(model) for model in ranking]
    header = (
        [name for name in rows[0] if any(row[name] is not None for row in rows)] if rows else _ALWAYS_LISTED
    )
    return list(header), [[row[name] for name in header] for row in rows]


def check_output(folder: PathLike) -> None:
    """Refuse, before the work is done, a folder that cannot be written or whose models are not ours."""
    check_writable(Path(folder) / "model_1.pdb")
    if foreign := [path for path in _model_paths(folder) if not _is_ours(path)]:
        raise InputError(
            f"{foreign[0]} was not written by kb fold and could be replaced; choose another folder"
        )


def write_folds(
    folder: PathLike, ranking: Sequence[RankedModel], models: Sequence[Structure], remarks: Sequence[str]
) -> None:
    """All files appear or none. An earlier run's surplus models go, or they would pass for this one's."""
    paths = [Path(folder) / row.file for row in ranking]
    with ExitStack() as stack:
        stack.enter_context(replacing(Path(folder) / RANKING)).write_text(_table_text(ranking), "utf-8")
        for path, row, model in zip(paths, ranking, models, strict=True):
            notes = [_OWN_MARK, *remarks, f"rank {row.rank}, topology {row.topology}"]
            write_models(stack.enter_context(replacing(path)), [model], remarks=notes)
    for path in _model_paths(folder):
        if path not in paths and _is_ours(path):
            path.unlink()


def _model_paths(folder: PathLike) -> list[Path]:
    return sorted(path for path in Path(folder).glob("model_*.pdb") if _MODEL_NAME.fullmatch(path.name))


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return _OWN_MARK.encode() in file.read(1000)
    except OSError:
        return False


def _table_text(ranking: Sequence[RankedModel]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
            return f"./{value}"  # the same file, but never a spreadsheet formula
        return f"{value:.4f}" if isinstance(value, float) else value

    header, rows = table_of(ranking)
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [header, *(map(cell, row) for row in rows)]
    )
    return text.getvalue()


def rank_decoys(
    alignment: PathLike | Alignment,
    decoys: PathLike | Iterable[PathLike],
    knowledge: "KnowledgeBase",
    inputs: FoldInputs | None = None,
    *,
    output: PathLike | None = None,
    reference: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> DecoyRanking:
    """Rank every model in these files and folders as `fold` ranks its own. `output` gets `ranking.tsv`."""
    files = model_files([decoys] if isinstance(decoys, str | os.PathLike) else list(decoys), output=output)
    if output is not None:
        check_writable(Path(output) / "model_1.pdb")
        if any(map(_is_ours, _model_paths(output))):
            raise InputError(f"{output} holds folds and their own {RANKING}; choose another folder")
    knowledge.require_enough()
    inputs = inputs or FoldInputs()
    family = read_family(alignment, knowledge, inputs)
    known = None if reference is None else reference_of(reference, family)
    scorer = Scorer.from_tallies(knowledge.tally, backbone=True)
    work = partial(_rank_file, family, Judge(family.evidence.types, family.evidence.within, scorer), known)
    tasks = [(file, for_workers(Path(file))) for file in files]
    rest = parallel_map(work, tasks[1:], jobs=jobs, chunk=_FILES_PER_TASK, progress=progress)
    outcomes = [outcome for of_file in (work(tasks[0]), *rest) for outcome in of_file]
    failed = [outcome for outcome in outcomes if isinstance(outcome, str)]
    rows = sorted((row for row in outcomes if isinstance(row, RankedModel)), key=lambda row: -row.score)
    if not rows:
        raise InputError(failed[0])
    ranking = [replace(row, rank=rank) for rank, row in enumerate(rows, start=1)]
    warnings = weak_contact_warnings(family, inputs)
    if len({row.residues for row in ranking}) > 1:
        warnings.append("the decoys differ in their residues, and those with fewer tend to score lower")
    if output is not None:
        with replacing(Path(output) / RANKING) as scratch:
            scratch.write_text(_table_text(ranking), "utf-8")
    return DecoyRanking(family.alignment.query, ranking, failed, warnings, knowledge.status(), known)


def _rank_file(
    family: Family, judge: Judge, reference: Reference | None, task: tuple[str, Path]
) -> list[RankedModel | str]:
    file, path = task
    try:
        models = read_models(path)
    except InputError as error:
        return [str(error)]
    outcomes: list[RankedModel | str] = []
    for number, model in enumerate(models, start=1):
        try:
            residues, ca, cb = family.trace_of(model)
        except InputError as error:
            outcomes.append(f"{file}{f', model {number}' if len(models) > 1 else ''}: {error}")
            continue
        estimated = np.where((family.evidence.types == GLYCINE)[:, None], ca, side_points(filled_trace(ca)))
        cb = np.where(np.isnan(cb) & np.isfinite(ca), estimated, cb)
        candidate = judge.decoy(model.take_residues(residues[residues >= 0]), ca, cb)
        row = describe(0, file, candidate, family.evidence, reference)
        outcomes.append(replace(row, model=number, residues=int(np.isfinite(ca[:, 0]).sum())))
    return outcomes


def fold_topologies(path: PathLike) -> list[ChainTopology]:
    """The topology string of each protein chain of a file's first model."""
    structure, found = read_structure(path), []
    for name, residues in chain_residues(structure).items():
        residues = residues[structure.slots[residues, CA] >= 0]
        if len(residues) > _MOST_RESIDUES:
            raise InputError(f"{path}: chain {name!r} has over {_MOST_RESIDUES:,} residues; give one domain")
        if len(residues):
            ca = structure.positions(CA)[residues]
            breaks = np.flatnonzero(np.linalg.norm(np.diff(ca, axis=0), axis=1) > _CA_BOND_LIMIT) + 1
            ca, residues = (
                np.insert(ca, breaks, np.nan, axis=0),
                np.insert(residues, breaks, residues[breaks]),
            )
            elements = elements_of(trace_letters(ca))
            spans = [
                "-".join(structure.residue_id(residues[n]) for n in (e.start, e.end - 1)) for e in elements
            ]
            found.append(ChainTopology(os.fspath(path), name, str(topology_of_trace(ca)), spans))
    if not found:
        raise InputError(f"{path}: it has no protein chain")
    return found
