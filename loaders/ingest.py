"""Loading files into a set."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from kb.files import PathLike
from kb.parallel import Progress
from kb.statistics.status import Status
from kb.store.database import Database
from kb.store.location import checked_set_name
from kb.store.schema import chain, entry
from kb.store.stored_set import StoredSet, chain_with_entry
from loaders.discovery import LeftOut, find_files
from loaders.holdings import read_holdings
from loaders.index import read_index
from loaders.selection import BATCH_RESIDUES, Entry, as_text, batches, plan_jobs, read_files
from loaders.update import held_entries, updating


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
    limits = {"max_resolution": max_resolution, "max_r_free": max_r_free, "max_identity": max_identity}
    listed = None if index is None else read_index(index)
    named = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    found = find_files(named)
    obsolete = {pdb_id for path in named if path.is_dir() for pdb_id in read_holdings(path).obsolete}
    with Database(db) as database:
        criteria, held = held_entries(database, name, limits)
        hashes: dict[str, set[str]] = defaultdict(set)
        for row in held:
            hashes[row.source].add(row.content_hash)
        loaded_files = {(row.source, row.fingerprint) for row in held}
        work, unchanged = [], 0
        for job in plan_jobs(found, listed, criteria):
            if only_listed and not job.listings:
                found.skipped.append(LeftOut(job.file.shown, "not in the index"))
            elif job.file.name.pdb_id in obsolete:
                found.skipped.append(LeftOut(job.file.shown, "the mirror lists it as obsolete"))
            elif (as_text(job.file.target), job.fingerprint) in loaded_files:
                found.skipped.append(LeftOut(job.file.shown, "already loaded"))
                unchanged += 1
            else:
                work.append(job)
        usable = []
        for batch in batches(read_files(work, jobs, progress), batch_residues):
            if any(outcome.entries for outcome in batch):
                with updating(database, name, criteria=criteria, jobs=jobs) as update:
                    for outcome in batch:
                        update.take(outcome)
            for outcome in batch:
                if outcome.entries:
                    usable.append(
                        (outcome.job.file.shown, [replace(new, chains=()) for new in outcome.entries])
                    )
                else:
                    (found.failed if outcome.failed else found.skipped).append(outcome.left_out)
        report = IngestReport(0, unchanged, found.skipped, found.failed, [], None)
        return _account(StoredSet(database, name), report, usable, hashes) if usable or held else report


def _account(
    stored: StoredSet,
    report: IngestReport,
    usable: Sequence[tuple[str, list[Entry]]],
    hashes_before: dict[str, set[str]],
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
        winners = chains_of[first.pdb_id, first.part] or chains_of[first.pdb_id, ""]
        if not own:
            same = bool(winners) and winners[0].content_hash == first.content_hash
            unchanged += same
            reason = f"{first.pdb_id} is {'already loaded' if same else 'superseded by the version'} from"
            report.skipped.append(
                LeftOut(file, f"{reason} {winners[0].source if winners else 'another run'}")
            )
        elif all(new.content_hash in hashes_before[first.source] for new in entries):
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
