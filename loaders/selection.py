"""From a file to the entries that meet a set's criteria."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kb.errors import InputError
from kb.formats.coordinates import CoordinateFile, Header
from kb.parallel import Progress, parallel_map
from kb.store.packing import pack_chain
from kb.structure.chain import Chain, protein_chains
from loaders.discovery import File, Found, LeftOut
from loaders.identifiers import extended_id
from loaders.index import Index, Listing

MIN_IDENTITY = 0.4
BATCH_RESIDUES = 1_000_000


@dataclass(frozen=True)
class Criteria:
    max_resolution: float = 2.0
    max_r_free: float | None = None
    max_identity: float = 0.9

    def __post_init__(self) -> None:
        if not MIN_IDENTITY <= self.max_identity <= 1:
            raise InputError(
                f"the identity limit must be a fraction from {MIN_IDENTITY} to 1, not {self.max_identity}; "
                "for a sparser set, load a PISCES list with --index and --only-listed"
            )
        if not self.max_resolution > 0 or not (self.max_r_free is None or 0 < self.max_r_free <= 1):
            raise InputError("the resolution limit must be above 0, and the R-free limit from 0 to 1")


@dataclass(frozen=True)
class PackedChain:
    name: str
    sequence: str
    data: bytes


@dataclass(frozen=True)
class Entry:
    """A whole entry, or (when `part` is not empty) one chain of it."""

    pdb_id: str
    part: str
    method: str
    resolution: float
    r_free: float | None
    revision: str | None
    content_hash: str
    source: str
    fingerprint: str
    chains: tuple[PackedChain, ...]


@dataclass(frozen=True)
class Job:
    file: File
    fingerprint: str
    listings: list[Listing]
    criteria: Criteria


@dataclass(frozen=True)
class Outcome:
    """A file's entries, or why it has none."""

    job: Job
    entries: tuple[Entry, ...] = ()
    reason: str = ""
    failed: bool = False

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(self.job.file.shown, self.reason)


def plan_jobs(found: Found, index: Index | None, criteria: Criteria) -> Iterator[Job]:
    """A fingerprint changes with the file's size and time, and with all else that decides its fate."""
    for file in found.files:
        listings = index.find(file.name) if index else []
        try:
            status = os.stat(file.target)  # noqa: PTH116 (Path is slow for a whole mirror)
        except OSError as error:
            found.failed.append(LeftOut(file.shown, error.strerror or "cannot be read"))
            continue
        facts = status.st_size, status.st_mtime_ns, listings, criteria.max_resolution, criteria.max_r_free
        yield Job(file, hashlib.sha256(repr(facts).encode()).hexdigest()[:16], listings, criteria)


def as_text(name: str) -> str:
    """A file name as text that a database can hold."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_files(work: Sequence[Job], jobs: int | None, progress: Progress | None) -> Iterator[Outcome]:
    # Files are read here until one has loaded the compiled kernels, which the workers then inherit.
    done = 0
    for job in work[:20]:
        outcome = _read_or_fail(job)
        done += 1
        yield outcome
        if outcome.entries:
            break
    shifted = None if progress is None else lambda count, _: progress(done + count, len(work))
    yield from parallel_map(_read_or_fail, work[done:], jobs=jobs, chunk=16, progress=shifted)


def batches(outcomes: Iterable[Outcome], residues: int) -> Iterator[list[Outcome]]:
    batch, size = [], 0
    for outcome in outcomes:
        batch.append(outcome)
        size += sum(len(own.sequence) for new in outcome.entries for own in new.chains)
        if size >= residues:
            yield batch
            batch, size = [], 0
    yield batch


def _read_or_fail(job: Job) -> Outcome:
    try:
        return _read(job)
    except InputError as error:
        return Outcome(job, reason=str(error).removeprefix(job.file.target).lstrip(":, "), failed=True)


def _read(job: Job) -> Outcome:
    parsed = CoordinateFile(job.file.target)
    structure = parsed.models(first_only=True, observed_only=True)[0]
    header, listings = parsed.header, job.listings
    if header.cut_short and job.file.name.stem.startswith("pdb"):  # people do trim their own copies
        raise InputError("cut short: it ends among its atoms, with no END record")
    method = header.method or next((row.method for row in listings if row.method), None)
    resolution = header.resolution or next((row.resolution for row in listings if row.resolution), None)
    r_free = header.r_free or next((row.r_free for row in listings if row.r_free), None)
    if (
        reason := "an obsolete entry"
        if header.obsolete
        else _objection(job.criteria, method, resolution, r_free)
    ):
        return Outcome(job, reason=reason)
    assert method and resolution
    chains = protein_chains(structure)
    if not chains:
        return Outcome(job, reason="no protein chain")
    pdb_id, suffix = _identify(job, header)
    listed = [name for row in listings for name in row.chains] if all(row.chains for row in listings) else []
    if listed:
        chains = _listed_chains(chains, listed)
    packed = [PackedChain(name, chains[name].sequence, pack_chain(chains[name])) for name in sorted(chains)]
    parts = {"": packed}
    if listed or suffix:
        parts = {f"{chain.name} {suffix}".strip(): [chain] for chain in packed}
    facts = method, resolution, r_free, header.revision
    source = as_text(job.file.target)
    entries = (
        Entry(pdb_id, part, *facts, _content_hash(own, facts), source, job.fingerprint, tuple(own))
        for part, own in parts.items()
    )
    return Outcome(job, tuple(entries))


def _objection(criteria: Criteria, method: str | None, resolution: float | None, r_free: float | None) -> str:
    if method is None:
        return "no experimental method in its header; --index can supply one"
    if "X-RAY" not in method:
        return f"not an X-ray structure ({method})"
    if resolution is None:
        return "no resolution in its header; --index can supply one"
    if resolution > criteria.max_resolution:
        return f"resolution {resolution:g} A is worse than {criteria.max_resolution:g} A"
    if criteria.max_r_free is not None and r_free is None:
        return "no R-free in its header; --index can supply one"
    if criteria.max_r_free is not None and r_free is not None and r_free > criteria.max_r_free:
        return f"R-free {r_free:g} is worse than {criteria.max_r_free:g}"
    return ""


def _identify(job: Job, header: Header) -> tuple[str, str]:
    """The entry's id, and the end of the file's name if that marks it as a piece of the entry."""
    name = job.file.name
    listed = next((row.pdb_id for row in job.listings if row.pdb_id), None)
    archive_id = None if name.part else name.pdb_id
    pdb_id = listed or archive_id or extended_id(header.entry_id) or name.pdb_id
    return pdb_id or as_text(name.stem), name.part if name.pdb_id == pdb_id else ""


def _listed_chains(chains: dict[str, Chain], names: list[str]) -> dict[str, Chain]:
    if list(chains) == [""] and len(names) == 1:
        return {names[0]: chains[""]}
    # Older lists give a blank chain as 0 or _, and people type chain names in either case.
    spellings = [(name, name.upper(), "" if name in "0_" else name) for name in names]
    found = [next((name for name in options if name in chains), None) for options in spellings]
    if None in found:
        raise InputError(
            f"the index names chain {names[found.index(None)]}, but its chains are {', '.join(chains)}"
        )
    return {name: chain for name, chain in chains.items() if name in found}


def _content_hash(chains: list[PackedChain], facts: tuple[object, ...]) -> str:
    digest = hashlib.sha256(repr(facts).encode())
    for chain in chains:
        digest.update(chain.name.encode() + b"\0" + chain.data)
    return digest.hexdigest()[:32]
