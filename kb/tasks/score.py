"""Ranking models by the statistical score: the function behind `kb score`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import InputError
from kb.files import PathLike, extension
from kb.formats import COORDINATE_EXTENSIONS
from kb.formats.coordinate_writer import write_models
from kb.formats.coordinates import read_models
from kb.parallel import Progress, parallel_map
from kb.statistics.scoring import Scorer
from kb.statistics.status import Status
from kb.structure.atoms import Structure
from kb.structure.chemistry import CA, HEAVY_ATOMS, OTHER, SLOTS, sequence_of
from kb.structure.mapping import align_sequences

if TYPE_CHECKING:
    from kb.store.knowledge_base import KnowledgeBase

_ATOM_COUNTS = np.array([len(names) for names in HEAVY_ATOMS])
ANOTHER_PROTEIN = "is another protein"
_SAME_PROTEIN = 0.9
_FILES_PER_TASK = 16
_LOWEST_B, _HIGHEST_B = -99.99, 999.99


@dataclass(frozen=True, eq=False)
class Profile:
    """The score and its terms for each standard amino acid; they add up to the model's."""

    chain: np.ndarray
    number: np.ndarray
    insertion: np.ndarray
    residue_name: np.ndarray
    score: np.ndarray
    terms: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class ModelScore:
    file: str
    model: int
    """Its place in the file, from 1."""
    score: float
    """Lower is better."""
    per_residue: float
    terms: dict[str, float]
    """Weighted, so that they add up to the score."""
    residues: int
    """The standard amino acids that were scored."""
    missing_atoms: int
    """Heavy atoms that the model's residues lack."""
    flags: tuple[str, ...]
    """Why the score may not be comparable with the others."""
    profile: Profile | None


@dataclass(frozen=True, eq=False)
class Ranking:
    models: list[ModelScore]
    """Best first."""
    failed: list[str]
    """A message for each file that could not be scored."""
    statistics: Status


@dataclass(frozen=True, eq=False)
class _Job:
    scorer: Scorer
    backbone: bool
    profiles: bool
    folder: Path
    """The working directory, which a worker on another machine does not share."""
    copies: Path | None = None
    shared: tuple[str, np.ndarray] | None = None
    """A sequence, and the slots of its residues that are to be scored."""


@dataclass(frozen=True, eq=False)
class _Scored:
    result: ModelScore
    sequence: str
    present: np.ndarray
    """Per residue, a bit for each slot that has an atom."""


def score(
    paths: PathLike | Iterable[PathLike],
    knowledge: "KnowledgeBase",
    *,
    common: bool = False,
    backbone: bool = False,
    profiles: bool = False,
    copies: PathLike | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Ranking:
    """Score every model in these files and folders.

    `common` scores only the residues and atoms that all models have, and `backbone` only N, CA and C.
    `copies` is a folder for a copy of each file with the residues' scores in the B column.
    """
    found = model_files([paths] if isinstance(paths, str | os.PathLike) else list(paths), output=copies)
    if copies is not None:
        _check_copies(found, Path(copies))
    knowledge.require_enough()
    job = _Job(Scorer.from_tallies(knowledge.tally, backbone=backbone), backbone, profiles, Path.cwd())
    if common:
        job = replace(job, shared=_shared_atoms(_run(job, found, jobs, progress)[0]))
    scored, failed = _run(
        replace(job, copies=None if copies is None else Path(copies)), found, jobs, progress
    )
    usual = Counter(model.sequence for model in scored).most_common(1)[0][0]
    models = [model.result if common else _flagged(model, usual, backbone) for model in scored]
    return Ranking(sorted(models, key=lambda model: model.score), failed, knowledge.status())


def model_files(paths: Sequence[PathLike], *, output: PathLike | None = None) -> list[str]:
    """The named files and all below the named folders, except in the subfolder that gets the `output`."""
    found: list[str] = []
    for path in paths:
        if not Path(path).is_dir():
            found.append(os.fspath(path))
        elif inside := sorted(_files_below(Path(path), output)):
            found += inside
        else:
            raise InputError(f"{path}: this folder has no {', '.join(COORDINATE_EXTENSIONS)} files")
    if not found:
        raise InputError("no model is given")
    return found


def _copy_path(folder: Path, file: str) -> Path:
    name = Path(file).name
    return folder / (name if extension(name) in COORDINATE_EXTENSIONS else f"{name}.pdb")


def _files_below(folder: Path, output: PathLike | None) -> Iterator[str]:
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [
            name
            for name in subfolders
            if name[0] != "." and not (output and Path(parent, name).resolve() == Path(output).resolve())
        ]
        yield from (str(Path(parent, name)) for name in names if extension(name) in COORDINATE_EXTENSIONS)


def _check_copies(found: Sequence[str], folder: Path) -> None:
    sources: dict[Path, Path] = {}
    originals = {Path(file).resolve() for file in found}
    for file in found:
        source, copy = Path(file).resolve(), _copy_path(folder, file).resolve()
        if copy in originals:
            raise InputError(f"the copy of {file} would replace a model; choose another folder than {folder}")
        if sources.setdefault(copy, source) != source:
            raise InputError(f"{file} and {sources[copy]} would both be copied to {copy}; rename one")


def _run(
    job: _Job, found: Sequence[str], jobs: int | None, progress: Progress | None
) -> tuple[list[_Scored], list[str]]:
    # The first file is scored here, so that workers inherit the loaded kernels.
    first = _score_file(job, found[0])
    # Each task carries the tables, so there are few tasks.
    chunk = max(_FILES_PER_TASK, len(found) // 64)
    rest = parallel_map(partial(_score_file, job), found[1:], jobs=jobs, chunk=chunk, progress=progress)
    results = [first, *rest]
    scored = [model for result in results if isinstance(result, list) for model in result]
    failed = [result for result in results if isinstance(result, str)]
    if not scored:
        raise InputError(failed[0])
    return scored, failed


def _score_file(job: _Job, file: str) -> list[_Scored] | str:
    """The file's models, or why it cannot be scored."""
    try:
        models = read_models(job.folder / file)
        outcomes = [_score_model(job, file, number, model) for number, model in enumerate(models, start=1)]
    except InputError as error:
        return str(error)
    if job.copies is not None:
        painted = [
            replace(model, b_factor=np.clip(profile, _LOWEST_B, _HIGHEST_B)[model.residue])
            for model, (_, profile) in zip(models, outcomes, strict=True)
        ]
        write_models(
            _copy_path(job.folder / job.copies, file), painted, remarks=["B column: kb score of each residue"]
        )
    return [scored for scored, _ in outcomes]


def _score_model(job: _Job, file: str, number: int, model: Structure) -> tuple[_Scored, np.ndarray]:
    """The result, and the score of every residue of the model."""
    residues = np.flatnonzero((model.types != OTHER) & (model.slots[:, CA] >= 0))
    if not len(residues):
        raise InputError(f"{file}: model {number} has no standard amino acids")
    sequence, present = sequence_of(model.types[residues]), model.slots[residues] >= 0
    missing = int(_ATOM_COUNTS[model.types[residues]].sum() - present.sum())
    bits = (present @ (1 << np.arange(SLOTS))).astype(np.uint16)
    scored = model
    if job.shared is not None:
        pairs = _identical_pairs(sequence, job.shared[0])
        wanted = np.zeros_like(present)
        wanted[pairs[:, 0]] = job.shared[1][pairs[:, 1], None] >> np.arange(SLOTS) & 1
        kept = np.zeros(len(model.xyz), bool)
        kept[model.slots[residues][wanted & present]] = True
        scored, residues = model.moved_to(np.where(kept[:, None], model.xyz, np.nan)), residues[wanted[:, CA]]
    terms = job.scorer.profiles(scored)
    whole = np.sum(list(terms.values()), axis=0)
    terms = {name: values[residues] for name, values in terms.items()}
    labels = (column[residues] for column in (model.chain, model.number, model.insertion, model.residue_name))
    totals = {name: float(values.sum()) for name, values in terms.items()}
    total = sum(totals.values())
    chain, residue_number, insertion, name = labels
    profile = (
        Profile(chain, residue_number, insertion, name, whole[residues], terms) if job.profiles else None
    )
    result = ModelScore(
        file, number, total, total / len(residues), totals, len(residues), missing, (), profile
    )
    return _Scored(result, sequence, bits), whole


@lru_cache(maxsize=256)
def _identical_pairs(sequence: str, other: str) -> np.ndarray:
    pairs = align_sequences(sequence, other)
    return pairs[np.array([sequence[i] == other[j] for i, j in pairs.tolist()], bool)]


def _same_protein(sequence: str, other: str) -> bool:
    return len(_identical_pairs(sequence, other)) >= _SAME_PROTEIN * min(len(sequence), len(other))


def _shared_atoms(scored: Sequence[_Scored]) -> tuple[str, np.ndarray]:
    longest = max(scored, key=lambda model: len(model.sequence))

    def on_longest(model: _Scored) -> np.ndarray:
        if not _same_protein(model.sequence, longest.sequence):
            raise InputError(
                f"{model.result.file} and {longest.result.file} are not models of one protein; "
                "score them without --common"
            )
        own, theirs = _identical_pairs(model.sequence, longest.sequence).T
        bits = np.zeros_like(longest.present)
        bits[theirs] = model.present[own]
        return bits

    shared = reduce(np.bitwise_and, map(on_longest, scored))
    if not shared.any():
        raise InputError("the models have no residue in common; score them without --common")
    return longest.sequence, shared


def _flagged(model: _Scored, usual: str, backbone: bool) -> ModelScore:
    """`usual` is the commonest sequence among the models."""
    flags = []
    if model.result.missing_atoms and not backbone:
        flags.append(f"lacks {model.result.missing_atoms} heavy atoms")
    if model.sequence != usual and not _same_protein(model.sequence, usual):
        flags.append(ANOTHER_PROTEIN)
    elif difference := len(model.sequence) - len(usual):
        flags.append(f"has {abs(difference)} {'more' if difference > 0 else 'fewer'} residues")
    elif model.sequence != usual:
        flags.append("has another sequence")
    return replace(model.result, flags=tuple(flags))
