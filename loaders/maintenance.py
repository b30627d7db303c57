"""Changes to a set that need no files: retracting, culling again, upgrading and checking."""

from collections.abc import Iterable
from itertools import starmap

import numpy as np

from kb.errors import InputError, StoreError
from kb.files import PathLike
from kb.statistics.checksum import row_digest, set_checksum, tally_digest
from kb.statistics.histograms import Key, Row
from kb.statistics.status import Status
from kb.statistics.tallies import TALLIES
from kb.store.database import Database
from kb.store.location import checked_set_name
from kb.store.schema import REVISION
from kb.store.stored_set import StoredSet, filled_sets, read_packed_chains, read_tallies
from loaders.counts import Change, distance_rows
from loaders.identifiers import extended_id
from loaders.tallies import start_counting
from loaders.update import SetUpdate, updating

_CHAINS_AT_ONCE = 5000


def remove(ids: str | Iterable[str], *, db: PathLike | None = None, set_name: str | None = None) -> list[str]:
    """Retract entries, as if they had never been loaded. If one is not in the set, none is removed."""
    names = list(
        dict.fromkeys(extended_id(name) or name for name in ([ids] if isinstance(ids, str) else ids))
    )
    with Database(db) as database:
        name = _existing_set(database, set_name).name
        with updating(database, name) as update:
            if absent := [pdb_id for pdb_id in names if not update.remove(pdb_id)]:
                raise InputError(f"set {name!r} does not hold {', '.join(absent)}; nothing was removed")
    return names


def recull(
    max_identity: float, *, db: PathLike | None = None, set_name: str | None = None, jobs: int | None = None
) -> Status:
    """Choose the representatives again at another identity limit, from the stored chains."""
    with Database(db) as database:
        stored = _existing_set(database, set_name)
        with updating(database, stored.name, jobs=jobs) as update:
            update.set_max_identity(max_identity)
        return stored.read_rows(())[0]


def upgrade(db: PathLike | None = None, *, jobs: int | None = None) -> str:
    """Create or migrate the schema, count any statistic that a set lacks, and return the schema's version."""
    with Database(db) as database, database.writing(upgrade=True) as connection:
        for name in filled_sets(connection):
            SetUpdate(connection, name, None, jobs).finish()
    return REVISION


def verify(*, db: PathLike | None = None, set_name: str | None = None, jobs: int | None = None) -> Status:
    """Check the checksum against the stored counts, and against a fresh count of the stored chains."""
    with Database(db) as database, _existing_set(database, set_name).reading() as reader:
        connection, set_id, status = reader.connection, reader.set_id, reader.status
        stored = set_checksum(_digests(reader.all_rows(), read_tallies(connection, set_id)))
        chain_ids = [row.chain_id for row in reader.representatives()]
        digests: list[int] = []
        for start in range(0, len(chain_ids), _CHAINS_AT_ONCE):
            packed = read_packed_chains(connection, set_id, chain_ids[start : start + _CHAINS_AT_ONCE])
            changes = [Change(0, 1, data) for data in packed]
            digests += _digests(
                distance_rows(changes), start_counting(changes, list(TALLIES), jobs)().tallies
            )
    recounted = set_checksum(digests)
    if not status.checksum == stored == recounted:
        raise StoreError(
            f"set {status.set_name!r} is damaged: its checksum is {status.checksum}, its counts give "
            f"{stored} and its chains give {recounted}; restore a dump, or load it again"
        )
    return status


def _digests(rows: Iterable[tuple[Key, Row]], tallies: dict[str, np.ndarray]) -> list[int]:
    return [*starmap(row_digest, rows), *starmap(tally_digest, tallies.items())]


def _existing_set(database: Database, set_name: str | None) -> StoredSet:
    stored = StoredSet(database, checked_set_name(set_name))
    stored.read_rows(())
    return stored
