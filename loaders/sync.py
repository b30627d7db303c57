"""Following a mirror: adding, revising and retracting entries, reading only what changed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kb.errors import InputError, StoreError
from kb.files import PathLike
from kb.parallel import Progress
from kb.statistics.status import Status
from kb.store.database import Database
from kb.store.location import checked_set_name
from kb.store.schema import rejected_file, structure_set
from kb.store.stored_set import StoredSet
from loaders.discovery import Found, LeftOut, find_files
from loaders.holdings import Holdings, read_holdings
from loaders.selection import BATCH_RESIDUES, Criteria, Job, Outcome, as_text, batches, plan_jobs, read_files
from loaders.update import held_entries, updating

_VANISHED_SHARE, _VANISHED_MOST, _VANISHED_ALWAYS_ALLOWED = 0.1, 1000, 3


@dataclass(frozen=True)
class Retraction:
    id: str
    reason: str
    successors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SyncReport:
    added: list[str]
    revised: list[str]
    retracted: list[Retraction]
    missing: list[str]
    """Kept: their files are gone, but the mirror still lists them as current."""
    skipped: list[LeftOut]
    failed: list[LeftOut]
    """The set keeps what it had of these."""
    files_read: int
    dry_run: bool
    status: Status | None


def sync(
    mirror: PathLike,
    *,
    db: PathLike | None = None,
    set_name: str | None = None,
    dry_run: bool = False,
    force: bool = False,
    max_resolution: float | None = None,
    max_r_free: float | None = None,
    max_identity: float | None = None,
    jobs: int | None = None,
    batch_residues: int = BATCH_RESIDUES,
    progress: Progress | None = None,
) -> SyncReport:
    """Make a set follow a mirror. Entries from elsewhere stay, unless the mirror lists them as obsolete.

    A mirror from which many files have vanished unexplained is refused, unless `force` is given.
    """
    name = checked_set_name(set_name)
    limits = {"max_resolution": max_resolution, "max_r_free": max_r_free, "max_identity": max_identity}
    if not Path(mirror).is_dir():
        raise InputError(f"{mirror} is not a folder; is the mirror mounted?")
    found, holdings = find_files([mirror]), read_holdings(Path(mirror))
    if not found.files:
        raise InputError(f"{mirror} holds no PDB or mmCIF file; is the mirror mounted? Nothing was changed")
    with Database(db) as database:
        criteria, held = held_entries(database, name, limits)
        report = SyncReport([], [], [], [], [], found.failed, 0, dry_run, None)
        plan = _Plan(found, holdings, held, _rejected(database, name) if held else {}, criteria, Path(mirror))
        retractions = plan.retractions(report, force)
        outcomes = batches(read_files(plan.work, jobs, progress), batch_residues)
        for number, batch in enumerate(outcomes):
            retractions += [own for outcome in batch if (own := plan.account(outcome, report))]
            moved = plan.moved if number == 0 else []
            if not dry_run and (retractions or moved or any(not own.failed for own in batch)):
                with updating(database, name, criteria=criteria, jobs=jobs) as update:
                    for retraction in retractions:
                        update.remove(retraction.id)
                    for pdb_id, job in moved:
                        if (row := update.held(pdb_id)) and row.fingerprint == job.fingerprint:
                            update.note_moved(row.entry_id, as_text(job.file.target), job.fingerprint)
                    for outcome in batch:
                        update.take(outcome, overrule=plan.is_authority(outcome.job))
            report.retracted.extend(retractions)
            retractions = []
        return replace(report, files_read=len(plan.work), status=_status(database, name))


class _Plan:
    """The difference between a mirror and a set, as far as names, sizes and times show it."""

    def __init__(
        self,
        found: Found,
        holdings: Holdings,
        held: Sequence[Any],
        rejected: dict[str, str],
        criteria: Criteria,
        mirror: Path,
    ) -> None:
        self._holdings, self._held, self._mirror = holdings, held, mirror
        self._whole = {row.pdb_id: row for row in held if not row.part}
        self._ids = {row.pdb_id for row in held}
        self._obsolete = holdings.obsolete
        self._sources = {as_text(file.target) for file in found.files}
        self._archive_ids = {file.name.pdb_id for file in found.files if not file.name.part}
        tops = (folder for folder in found.folders if folder.rpartition(os.sep)[0] not in found.folders)
        self._roots = tuple(as_text(folder) + os.sep for folder in tops)
        self._hashes = {(row.pdb_id, row.part): row.content_hash for row in held}
        self.work: list[Job] = []
        self.moved: list[tuple[str, Job]] = []
        known = {(row.source, row.fingerprint) for row in held}
        for job in plan_jobs(found, None, criteria):
            pdb_id = job.file.name.pdb_id or ""
            if (as_text(job.file.target), job.fingerprint) in known or pdb_id in self._obsolete:
                continue
            if (
                self.is_authority(job)
                and pdb_id in self._whole
                and self._whole[pdb_id].fingerprint == job.fingerprint
            ):
                self.moved.append((pdb_id, job))
            elif rejected.get(pdb_id) != job.fingerprint or pdb_id in self._whole:
                self.work.append(job)

    def is_authority(self, job: Job) -> bool:
        """A file under an archive name overrules the held entry, unless that came from a file still here."""
        name = job.file.name
        row = self._whole.get(name.pdb_id or "")
        return bool(
            row
            and not name.part
            and (row.source == as_text(job.file.target) or row.source not in self._sources)
        )

    def retractions(self, report: SyncReport, force: bool) -> list[Retraction]:
        """Entries that are obsolete, or that came from this mirror and have vanished from it."""
        own = {row.pdb_id for row in self._held if row.source.startswith(self._roots)}
        present = {
            row.pdb_id
            for row in self._held
            if row.source in self._sources or not row.source.startswith(self._roots)
        }
        gone = own - present - self._archive_ids - self._obsolete
        report.missing.extend(sorted(gone & self._holdings.current))
        vanished = sorted(gone - self._holdings.current)
        allowed = max(
            min(_VANISHED_SHARE * len(own), _VANISHED_MOST),
            min(_VANISHED_ALWAYS_ALLOWED, (len(own) - 1) // 2),
            1,
        )
        if vanished and not force and (len(vanished) > allowed or report.failed):
            cause = f"{report.failed[0].file} cannot be read" if report.failed else "it may be half copied"
            raise StoreError(
                f"{len(vanished):,} of {len(own):,} entries are gone from {self._mirror} without being "
                f"listed as obsolete, and {cause}. Nothing was changed; use --force to retract them"
            )
        obsolete = sorted(self._ids & self._obsolete)
        return [Retraction(pdb_id, "obsolete", self._holdings.successors[pdb_id]) for pdb_id in obsolete] + [
            Retraction(pdb_id, "no longer in the mirror") for pdb_id in vanished
        ]

    def account(self, outcome: Outcome, report: SyncReport) -> Retraction | None:
        """Note what a file changes. A revision that no longer meets the criteria retracts its entry."""
        if outcome.failed:
            report.failed.append(outcome.left_out)
        elif not outcome.entries:
            if self.is_authority(outcome.job):
                return Retraction(outcome.job.file.name.pdb_id or "", outcome.reason)
            report.skipped.append(outcome.left_out)
        elif (pdb_id := outcome.entries[0].pdb_id) not in self._ids:
            self._ids.add(pdb_id)
            report.added.append(pdb_id)
        elif self._revises(outcome):
            report.revised.append(pdb_id)
        return None

    def _revises(self, outcome: Outcome) -> bool:
        first = outcome.entries[0]
        whole = self._whole.get(first.pdb_id)
        wins = whole is None or whole.source == first.source or self.is_authority(outcome.job)
        return wins and any(self._hashes.get((e.pdb_id, e.part)) != e.content_hash for e in outcome.entries)


def _rejected(database: Database, name: str) -> dict[str, str]:
    query = sa.select(rejected_file.c.pdb_id, rejected_file.c.fingerprint).where(
        rejected_file.c.set_id == structure_set.c.set_id, structure_set.c.name == name
    )
    with database.reading() as connection:
        return {pdb_id: fingerprint for pdb_id, fingerprint in connection.execute(query)}  # noqa: C416


def _status(database: Database, name: str) -> Status | None:
    try:
        return StoredSet(database, name).read_rows(())[0]
    except StoreError:
        return None
