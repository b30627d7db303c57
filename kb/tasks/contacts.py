"""Predicting contacts from alignments."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.contacts import couplings
from kb.contacts.contact_map import MAX_LENGTH, MIN_LISTED_SEPARATION, ContactMap, separations
from kb.contacts.features import alignment_features
from kb.contacts.model import DISTANCES, ContactModel
from kb.contacts.rebalancing import Rebalanced
from kb.contacts.rebalancing import rebalance as rebalance_map
from kb.errors import InputError
from kb.files import PathLike
from kb.formats.alignments import Alignment, read_alignment
from kb.formats.contact_maps import EXTENSIONS, write_contact_map
from kb.formats.contact_models import read_contact_model
from kb.statistics.alignments import paper_filter, sequence_weights
from kb.statistics.contact_laws import ContactLaws, contact_energies, fit_laws
from kb.statistics.status import Status
from kb.structure.chemistry import sequence_of

if TYPE_CHECKING:
    from kb.parallel import Progress
    from kb.store.knowledge_base import KnowledgeBase

PAPER_METHODS = ("mi", "mir", "mip", "mia", "partial")
METHODS = ("learned", "dca", *PAPER_METHODS)
MIN_COLUMNS = MIN_LISTED_SEPARATION + 2
_MODEL_BYTES_PER_PAIR = 800
_PROGRAM_BYTES = 250e6


@dataclass(frozen=True, kw_only=True)
class ContactOptions:
    """How to predict. None leaves a choice to the method."""

    method: str = "learned"
    query: str | None = None
    columns: tuple[int, int] | None = None
    """The first and last query position to use, from 1."""
    filter: bool | None = None
    """The paper's filter; by default for the paper's methods only."""
    weighting: bool | None = None
    """Identity weighting; by default for `learned` and `dca`."""
    identity: float = 0.8
    rebalance: bool | None = None
    """By default for all but `learned`, which has the laws among its inputs."""
    min_sequences: int = 10
    max_memory: float | None = None
    """In gigabytes; by default what is free."""
    model: PathLike | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}; choose from {', '.join(METHODS)}")

    @property
    def rebalances(self) -> bool:
        return self.method != "learned" if self.rebalance is None else self.rebalance


@dataclass(frozen=True, eq=False)
class ContactPrediction:
    map: ContactMap
    """Every pair 6 or more apart; probabilities if the method is `learned`."""
    query: str
    method: str
    sequences: int
    """The rows that were used."""
    effective_sequences: float
    rebalanced: Rebalanced | None
    statistics: Status | None
    within: dict[float, np.ndarray] = field(default_factory=dict)
    """For `learned`: by distance (6, 8, 10, 13), the chance that two CB atoms 4 or more apart are nearer."""

    def remarks(self) -> list[str]:
        return [
            f"protein-kb, method {self.method}{', rebalanced' if self.rebalanced else ''}",
            f"query {self.query}, {self.sequences} sequences, {self.effective_sequences:.1f} effective",
            *([f"statistics {self.statistics}"] if self.statistics else []),
        ]


@dataclass(frozen=True)
class WrittenPrediction:
    """What became of one alignment of several."""

    file: Path
    output: Path | None = None
    error: str | None = None
    query: str | None = None
    columns: int | None = None
    sequences: int | None = None
    effective_sequences: float | None = None

    @classmethod
    def of(cls, file: Path, output: Path, result: ContactPrediction) -> "WrittenPrediction":
        sizes = len(result.map), result.sequences, result.effective_sequences
        return cls(file, output, None, result.query, *sizes)


@dataclass(frozen=True, eq=False)
class _Predictor:
    """All that a prediction needs from the database, read once, in a form that can go to a worker."""

    options: ContactOptions
    statistics: Status | None = None
    laws: ContactLaws | None = None
    model: ContactModel | None = None

    @classmethod
    def prepare(cls, knowledge: "KnowledgeBase", options: ContactOptions) -> "_Predictor":
        if options.method != "learned" and not options.rebalances:
            return cls(options)
        knowledge.require_enough()
        laws = fit_laws(knowledge.chain_contacts("cb"))
        if options.method != "learned":
            return cls(options, knowledge.status(), laws)
        model = read_contact_model(options.model)
        energies = contact_energies(knowledge.tally("contacts_cb"), knowledge.tally("composition"))
        model = replace(model, priors=replace(model.priors, laws=laws, energies=energies))
        return cls(options, knowledge.status(), laws, model)

    def predict(self, source: PathLike | Alignment) -> ContactPrediction:
        options = self.options
        alignment, _ = _usable_alignment(source, options)
        residues, length = alignment.residues, alignment.residues.shape[1]
        weighted = options.method not in PAPER_METHODS if options.weighting is None else options.weighting
        weights = (
            sequence_weights(residues, identity=options.identity) if weighted else np.ones(len(residues))
        )
        within = {}
        if self.model:
            probabilities = self.model.probabilities(alignment_features(residues, weights, self.model.priors))
            within = {distance: probabilities[..., k] for k, distance in enumerate(DISTANCES)}
            scores = probabilities[..., 0].astype(float)
        elif options.method == "dca":
            scores = couplings.dca_scores(residues, weights)
        else:
            scores = couplings.paper_scores(residues, weights, options.method)
        scores = np.where(separations(length) >= MIN_LISTED_SEPARATION, couplings.mirrored(scores), np.nan)
        contacts = ContactMap(sequence_of(residues[0]), scores, options.columns[0] if options.columns else 1)
        rebalanced = rebalance_map(contacts, self.laws) if self.laws and options.rebalances else None
        return ContactPrediction(
            rebalanced.map if rebalanced else contacts,
            alignment.query,
            options.method,
            len(residues),
            float(weights.sum()),
            rebalanced,
            self.statistics,
            within,
        )


def predict_contacts(
    alignment: PathLike | Alignment, knowledge: "KnowledgeBase", options: ContactOptions | None = None
) -> ContactPrediction:
    """Score every pair of the query's residues that lie 6 or more apart."""
    return _Predictor.prepare(knowledge, options or ContactOptions()).predict(alignment)


def predict_contact_files(
    alignments: Sequence[PathLike],
    folder: PathLike,
    knowledge: "KnowledgeBase",
    options: ContactOptions | None = None,
    *,
    format: str = "rr",
    jobs: int | None = None,
    progress: "Progress | None" = None,
) -> list[WrittenPrediction]:
    """Write `<stem>.rr` into `folder` for each alignment. One that fails does not stop the others."""
    from kb.parallel import available_cores, for_workers, parallel_map

    predictor = _Predictor.prepare(knowledge, options or ContactOptions())
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file, but several alignments need a folder")
    sources: dict[Path, Path] = {}
    for path in map(Path, alignments):
        output = Path(folder) / (Path(path.name.removesuffix(".gz")).stem + EXTENSIONS[format])
        if sources.setdefault(output, path) != path:
            raise InputError(f"{sources[output]} and {path} would both be written to {output}; rename one")
    jobs = min(jobs or available_cores(), len(sources))
    if jobs > 1:
        largest = _PROGRAM_BYTES
        for path in sources.values():
            with suppress(InputError):  # reported when its turn comes
                largest = max(largest, _usable_alignment(path, predictor.options)[1])
        jobs = int(np.clip(_memory_limit(predictor.options) / largest, 1, jobs))
    work = partial(_predict_file, predictor, format, jobs > 1)
    paths = [(for_workers(output), for_workers(source)) for output, source in sources.items()]
    return list(parallel_map(work, paths, jobs=jobs, progress=progress))


def _predict_file(
    predictor: _Predictor, format: str, shared: bool, paths: tuple[Path, Path]
) -> WrittenPrediction:
    output, source = paths
    if shared:
        _use_one_thread()
    try:
        result = predictor.predict(source)
        write_contact_map(result.map, output, format=format, remarks=result.remarks())
    except InputError as error:
        return WrittenPrediction(source, error=str(error))
    return WrittenPrediction.of(source, output, result)


@cache
def _use_one_thread() -> None:
    """Workers that each start a BLAS thread for every core only slow each other down."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)


def _usable_alignment(source: PathLike | Alignment, options: ContactOptions) -> tuple[Alignment, float]:
    """The chosen rows and columns, and the bytes that the job needs."""
    alignment = source if isinstance(source, Alignment) else read_alignment(source, query=options.query)
    where = f"the alignment of {alignment.query}" if isinstance(source, Alignment) else source
    residues = alignment.residues
    if options.columns:
        first, last = options.columns
        if not 1 <= first <= last <= residues.shape[1]:
            raise InputError(
                f"{where}: columns {first}-{last} are not within the query's {residues.shape[1]}"
            )
        residues = residues[:, first - 1 : last]
    if residues.shape[1] < MIN_COLUMNS:
        raise InputError(
            f"{where}: {residues.shape[1]} columns are too few; at least {MIN_COLUMNS} are needed"
        )
    _check_depth(residues, options.min_sequences, f"{where}: too few sequences", "search for more homologues")
    if options.method in PAPER_METHODS if options.filter is None else options.filter:
        residues = residues[paper_filter(residues)]
        cause = f"{where}: too few sequences pass the filter (95% identity, 20% gaps)"
        _check_depth(residues, options.min_sequences, cause, "try --no-filter")

    rows, columns = residues.shape
    limit, needed = _memory_limit(options), _bytes_needed(options.method, rows, columns)
    if needed > limit or columns > MAX_LENGTH:
        widths = range(min(columns, MAX_LENGTH), MIN_COLUMNS - 1, -1)
        width = next((n for n in widths if _bytes_needed(options.method, rows, n) <= limit), None)
        first = options.columns[0] if options.columns else 1
        remedy = (
            f"such as --columns {first}-{first + width - 1}" if width else "with --columns, and fewer rows"
        )
        raise InputError(
            f"{where}: {rows:,} sequences of {columns:,} columns need about {needed / 1e9:.2f} GB of memory; "
            f"the limits are {limit / 1e9:.2f} GB and {MAX_LENGTH:,} columns. "
            f"Choose a range of columns, {remedy}"
        )
    return Alignment(alignment.query, residues), needed


def _check_depth(residues: np.ndarray, fewest: int, cause: str, remedy: str) -> None:
    distinct = set()
    for row in residues:
        distinct.add(row.tobytes())
        if len(distinct) >= fewest:
            return
    raise InputError(
        f"{cause}: {len(distinct)} distinct where at least {fewest} are needed; "
        f"{remedy}, or lower --min-sequences"
    )


def _bytes_needed(method: str, rows: int, columns: int) -> float:
    for_model = _MODEL_BYTES_PER_PAIR * columns**2 if method == "learned" else 0
    return (
        _PROGRAM_BYTES + for_model + couplings.bytes_needed(rows, columns, direct=method not in PAPER_METHODS)
    )


def _memory_limit(options: ContactOptions) -> float:
    """The least of the machine's free memory, a container's limit and the process's own."""
    if options.max_memory is not None:
        return options.max_memory * 1e9
    limits = [np.inf]
    with suppress(AttributeError, ImportError, ValueError):
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
        limits += [resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError, IndexError):
        limits += [1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits += [int(Path("/sys/fs/cgroup", name).read_text())]
    return min(limit for limit in limits if limit > 0)
