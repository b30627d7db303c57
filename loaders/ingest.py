"""Loading files into a set."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain as concatenated
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kb.files import PathLike
from kb.parallel import Progress, parallel_map
from kb.statistics.status import Status
from kb.store.database import Database
from kb.store.location import checked_set_name
from kb.store.schema import chain, entry
from kb.store.stored_set import StoredSet, chain_with_entry, find_set
from loaders.discovery import LeftOut, find_files
from loaders.index import read_index
from loaders.selection import Criteria, Entry, Job, Outcome, plan_job, read_entries, source_of
from loaders.update import check_criteria, criteria_of, updating

BATCH_RESIDUES = 1_500_000


@dataclass(frozen=True)
class IngestReport:
    loaded: int
    """Files whose chains this run stored."""
    unchanged: int
    """Files that the set held already; they are among `skipped`."""
    skipped: list[LeftOut]
    failed: list[LeftOut]
    culled: list[LeftOut]
    """Loaded files none of whose chains is a representative: stored, but not counted."""
    status: Status | None
    """None while the set is empty."""


def ingest(
    paths: PathLike | Iterable[PathLike],
    *,
    db: PathLike | None = None,
    set_name: str | None = None,
    index: PathLike | None = None,
    only_listed: bool = False,
    max_resolution: float | None = None,
    max_r_free: float | None = None,
    max_identity: float | None = None,
    jobs: int | None = None,
    batch_residues: int = BATCH_RESIDUES,
    progress: Progress | None = None,
) -> IngestReport:
    """Load coordinate files, folders or a mirror. Each batch is committed whole, so a rerun resumes.

    Criteria that are not given are the set's own, or for a new set 2.0 angstrom and 90% identity.
    """
    name = checked_set_name(set_name)
    given = {"max_resolution": max_resolution, "max_r_free": max_r_free, "max_identity": max_identity}
    limits: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    criteria = Criteria(**limits)
    listed = None if index is None else read_index(index)
    found = find_files([paths] if isinstance(paths, str | Path) else paths)  # type: ignore[arg-type]
    with Database(db) as database:
        stored_set, held = _held_files(database, name)
        if stored_set:
            criteria = replace(criteria_of(stored_set), **limits)
            check_criteria(stored_set, criteria)
        work, unchanged = [], 0
        for path in found.files:
            try:
                job = plan_job(path, listed, criteria)
            except OSError as error:
                found.failed.append(LeftOut(str(path), error.strerror or "cannot be read"))
                continue
            if only_listed and not job.listings:
                found.skipped.append(LeftOut(str(path), "not in the index"))
            elif job.fingerprint in held.get(source_of(path), {}):
                found.skipped.append(LeftOut(str(path), "already loaded"))
                unchanged += 1
            else:
                work.append(job)
        usable = []
        for batch in _batches(read_files(work, jobs, progress), batch_residues):
            if any(outcome.entries for outcome in batch):
                with updating(database, name, criteria=criteria, jobs=jobs) as update:
                    for new in concatenated.from_iterable(outcome.entries for outcome in batch):
                        update.add(new)
            for outcome in batch:
                if outcome.entries:
                    usable.append((outcome.file, [replace(new, chains=()) for new in outcome.entries]))
                else:
                    (found.failed if outcome.failed else found.skipped).append(
                        LeftOut(outcome.file, outcome.reason)
                    )
        report = IngestReport(0, unchanged, found.skipped, found.failed, [], None)
        return _account(StoredSet(database, name), report, usable, held) if usable or stored_set else report


def read_files(work: Sequence[Job], jobs: int | None, progress: Progress | None) -> Iterator[Outcome]:
    # Files are read here until one has loaded the compiled kernels, which the workers then inherit.
    done = 0
    for job in work[:20]:
        outcome = read_entries(job)
        done += 1
        yield outcome
        if outcome.entries:
            break
    shifted = progress and (lambda count, _: progress(done + count, len(work)))
    yield from parallel_map(read_entries, work[done:], jobs=jobs, chunk=16, progress=shifted)


def _batches(outcomes: Iterable[Outcome], residues: int) -> Iterator[list[Outcome]]:
    batch, size = [], 0
    for outcome in outcomes:
        batch.append(outcome)
        size += sum(len(own.sequence) for new in outcome.entries for own in new.chains)
        if size >= residues:
            yield batch
            batch, size = [], 0
    yield batch


def _held_files(database: Database, name: str) -> tuple[Any, dict[str, dict[str, set[str]]]]:
    """The set's row unless it is empty, and by file and fingerprint the content hashes that it holds."""
    held: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    if database.revision() is None:
        return None, held
    with database.reading() as connection:
        stored_set = find_set(connection, name)
        if not stored_set or not stored_set.entries:
            return None, held
        query = sa.select(entry.c["source", "fingerprint", "content_hash"]).where(
            entry.c.set_id == stored_set.set_id
        )
        for source, fingerprint, content_hash in connection.execute(query):
            held[source][fingerprint].add(content_hash)
        return stored_set, held


def _account(
    stored: StoredSet,
    report: IngestReport,
    usable: Sequence[tuple[str, list[Entry]]],
    held_before: dict[str, dict[str, set[str]]],
) -> IngestReport:
    """What became of each usable file, judged by the final set, so that batching does not show."""
    with stored.reading() as reader:
        columns = (
            *entry.c["pdb_id", "part", "source", "content_hash"],
            *chain.c["chain_id", "name", "culled_by"],
        )
        query = sa.select(*columns).select_from(chain_with_entry).where(chain.c.set_id == reader.set_id)
        rows = {row.chain_id: row for row in reader.connection.execute(query)} if usable else {}
    chains_of = defaultdict(list)
    for row in rows.values():
        chains_of[row.pdb_id, row.part].append(row)
    loaded, unchanged = 0, report.unchanged
    for file, entries in usable:
        first = entries[0]
        own = [
            row for new in entries for row in chains_of[new.pdb_id, new.part] if row.source == first.source
        ]
        earlier = set().union(*held_before.get(first.source, {}).values())
        winners = chains_of[first.pdb_id, first.part] or chains_of[first.pdb_id, ""]
        if not own:
            same = bool(winners) and winners[0].content_hash == first.content_hash
            unchanged += same
            reason = f"{first.pdb_id} is {'already loaded' if same else 'superseded by the version'} from"
            report.skipped.append(
                LeftOut(file, f"{reason} {winners[0].source if winners else 'another run'}")
            )
        elif all(new.content_hash in earlier for new in entries):
            unchanged += 1
            report.skipped.append(LeftOut(file, "already loaded"))
        else:
            loaded += 1
            if all(row.culled_by for row in own):
                better = rows[own[0].culled_by]
                better = rows.get(better.culled_by, better) if better.pdb_id == first.pdb_id else better
                report.culled.append(
                    LeftOut(file, f"resembles {better.pdb_id} chain {better.name}, which is better")
                )
    return replace(report, loaded=loaded, unchanged=unchanged, status=reader.status)


def reason_kind(reason: str) -> str:
    """A reason without its particulars, for a summary."""
    return re.sub(r"^\S+ is (.*) from .*", r"\1 from another file", re.sub(r" [\d.]+( A)? is ", " ", reason))
