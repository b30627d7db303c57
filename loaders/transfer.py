"""Moving a set: dumps, which are SQLite databases that hold one set, and snapshots."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from isal import igzip

from kb.errors import InputError, StoreError
from kb.files import GZIP_ERRORS, PathLike, replacing
from kb.statistics.contacts import DEFINITIONS
from kb.statistics.status import Status
from kb.store.database import Database, bulk_insert
from kb.store.location import checked_set_name
from kb.store.schema import metadata, structure_set
from kb.store.snapshot import write_snapshot
from kb.store.stored_set import StoredSet, filled_sets, find_set, read_tallies
from loaders.maintenance import upgrade, verify

_DUMP_MARK = b"kbdu"
"""The application id in a dump's SQLite header, until something is written to it."""


def dump(path: PathLike, *, db: PathLike | None = None, set_name: str | None = None) -> Status:
    """Write a set, with its chains, to one file; gzipped if the name ends in `.gz`."""
    with Database(db) as database, StoredSet(database, checked_set_name(set_name)).reading() as reader:
        _refuse_a_database(database, path)
        with (
            replacing(path) as scratch,
            tempfile.TemporaryDirectory(dir=scratch.parent, prefix=".") as folder,
        ):
            plain = Path(folder) / "dump.sqlite"
            with Database(plain) as copy, copy.writing() as target:
                _copy_set(reader.connection, reader.set_id, target, reader.status.set_name)
                target.exec_driver_sql(f"PRAGMA application_id = {int.from_bytes(_DUMP_MARK)}")
            if Path(path).suffix == ".gz":
                with plain.open("rb") as source, igzip.open(scratch, "wb") as packed:
                    shutil.copyfileobj(source, packed)
            else:
                shutil.move(plain, scratch)
        return reader.status


def restore(
    path: PathLike, *, db: PathLike | None = None, set_name: str | None = None, replace: bool = False
) -> Status:
    """Load a dump into the set `set_name`, after checking it. A set that holds entries needs `replace`."""
    name = checked_set_name(set_name)
    with tempfile.TemporaryDirectory() as folder, Database(db) as database:
        # A dump from an older release is migrated in a copy, so that the file itself stays as it is.
        plain = Path(folder) / "dump.sqlite"
        dumped = _checked_copy(Path(path), plain, name)
        with (
            Database(plain) as copy,
            StoredSet(copy, dumped).reading() as reader,
            database.writing() as target,
        ):
            if old := find_set(target, name):
                if old.entries and not replace:
                    raise StoreError(f"set {name!r} holds entries already; use --replace, or another --set")
                for table in metadata.tables.values():
                    target.execute(table.delete().where(table.c.set_id == old.set_id))
            _copy_set(reader.connection, reader.set_id, target, name)
        return StoredSet(database, name).read_rows(())[0]


def snapshot(path: PathLike, *, db: PathLike | None = None, set_name: str | None = None) -> Status:
    """Write a set's statistics, without its chains, in the form of the bundled snapshot."""
    with Database(db) as database, StoredSet(database, checked_set_name(set_name)).reading() as reader:
        _refuse_a_database(database, path)
        contacts = {definition: reader.chain_contacts(definition) for definition in DEFINITIONS}
        tallies = read_tallies(reader.connection, reader.set_id)
        write_snapshot(path, reader.status, reader.all_rows(), tallies, contacts)
        return reader.status


def _refuse_a_database(database: Database, path: PathLike) -> None:
    """An earlier dump may be replaced, but not a database in use."""
    if not (Path(path).is_file() and os.access(path, os.R_OK)):
        return
    if database.file and database.file.samefile(path):
        raise InputError(f"{path} is the database itself; name another file")
    with Path(path).open("rb") as file:
        header = file.read(72)
    if header.startswith(b"SQLite format 3") and not header.endswith(_DUMP_MARK):
        raise InputError(f"{path} is a database, not a dump; name another file")


def _checked_copy(path: Path, plain: Path, preferred: str) -> str:
    """Unpack, migrate and verify a dump, and return the name of its set."""
    try:
        with path.open("rb") as file, plain.open("wb") as target:
            shutil.copyfileobj(igzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file, target)
    except GZIP_ERRORS as error:
        raise InputError(f"{path}: damaged or truncated gzip data ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with Database(plain) as copy:
            if copy.revision() is None:
                raise StoreError("it holds no set")
            upgrade(plain)
            with copy.reading() as connection:
                names = filled_sets(connection)
        if len(names) != 1 and preferred not in names:
            raise StoreError(f"it holds the sets [{', '.join(names)}]; choose one with --set")
        name = preferred if preferred in names else names[0]
        verify(db=plain, set_name=name)
    except (StoreError, ValueError, LookupError) as error:
        reason = str(error).removeprefix(str(plain)).lstrip(": ")
        raise StoreError(f"{path} is not a usable dump: {reason}") from None
    return name


def _copy_set(source: sa.Connection, set_id: int, target: sa.Connection, name: str) -> None:
    new_id = (target.scalar(sa.select(sa.func.max(structure_set.c.set_id))) or 0) + 1
    for table in metadata.tables.values():
        changed = (new_id, name) if table is structure_set else (new_id,)
        bulk_insert(
            target, table, ((*changed, *row[len(changed) :]) for row in _pages(source, table, set_id))
        )


def _pages(connection: sa.Connection, table: sa.Table, set_id: int) -> Iterator[Any]:
    """A set's rows, a few hundred at a time."""
    key = list(table.primary_key)
    first_page = sa.select(table).where(table.c.set_id == set_id).order_by(*key).limit(500)
    rows = connection.execute(first_page).all()
    while rows:
        yield from rows
        rows = connection.execute(first_page.where(sa.tuple_(*key) > tuple(rows[-1][: len(key)]))).all()
