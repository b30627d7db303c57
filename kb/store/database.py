"""Connections and transactions, alike on PostgreSQL and SQLite."""

import math
import re
import selectors
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from kb.errors import StoreError
from kb.files import PathLike
from kb.store.location import is_snapshot, named_database, own_database
from kb.store.schema import REVISION, VERSION_TABLE, IntegerArray

_WRITE_LOCK = 0x70726F74656B62
_SQLITE_WAIT = 24 * 3600
"""Seconds. A second loader waits its turn."""
_Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)
_SQLITE_CACHE_KB = 400_000
_COPY_TYPES = {
    sa.Integer: "int4",
    sa.BigInteger: "int8",
    sa.Double: "float8",
    sa.Boolean: "bool",
    sa.Text: "text",
    sa.LargeBinary: "bytea",
    IntegerArray: "bytea",  # binary COPY names no types, so ready-made array bytes pass through
}


class Database:
    """A PostgreSQL URL or an SQLite file; by default `$KB_DATABASE_URL`, then the user's own file.

    `time_limit` is the seconds that a PostgreSQL statement may take, or an SQLite one may wait for a loader.
    """

    def __init__(self, db: PathLike | None = None, *, time_limit: float | None = None) -> None:
        url = _parse_url(named_database(db) or str(own_database()))
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.file) if self.file else _without_secrets(url)
        options: dict[str, Any] = {"timeout": time_limit or _SQLITE_WAIT} if self.file else {}
        if not self.file and "connect_timeout" not in url.query:
            options["connect_timeout"] = 10
        if not self.file and time_limit:  # a server that has vanished enforces no limit
            patience = {"keepalives_idle": 10, "tcp_user_timeout": math.ceil(1000 * max(time_limit, 10))}
            options |= {name: value for name, value in patience.items() if name not in url.query}
        # Transactions are begun by hand, so that a single statement costs a single round trip.
        self.engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", connect_args=options)
        if not self.file:
            sa.event.listen(self.engine, "checkout", _replace_if_dropped)
        if not self.file and time_limit:
            limit = f"SET statement_timeout = {math.ceil(1000 * time_limit)}"
            sa.event.listen(self.engine, "connect", lambda connection, _: connection.execute(limit))
        self._is_current = False

    def close(self) -> None:
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection outside any transaction, whose failures become a `StoreError`."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError:
            raise StoreError(f"{self.name}: all connections are busy") from None
        except (sa.exc.DBAPIError, sqlite3.Error, self.engine.dialect.loaded_dbapi.Error) as error:
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreError(f"{self.name}: {reason}") from None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees the database as of one moment."""
        self.check_schema()
        with self._transaction(
            "BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ"
        ) as connection:
            yield connection

    @contextmanager
    def writing(self, *, upgrade: bool = False) -> Iterator[sa.Connection]:
        """The only writing transaction of its time. It creates the schema if there is none."""
        if self.file:
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StoreError(f"cannot create {self.name}: {error.strerror}") from None
        begin = "BEGIN IMMEDIATE" if self.file else "BEGIN ISOLATION LEVEL READ COMMITTED"
        with self._transaction(begin) as connection:
            if not self.file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITE_LOCK)))
            else:
                # Readers are locked out only once changed pages spill from this cache.
                connection.exec_driver_sql(f"PRAGMA cache_size = -{_SQLITE_CACHE_KB}")
                connection.exec_driver_sql("PRAGMA application_id = 0")  # a dump becomes a database
            revision = _revision(connection)
            if revision is None or (upgrade and revision < REVISION):
                migrate(connection)
            else:
                self._check_revision(revision)
            yield connection

    def revision(self) -> str | None:
        """The schema's version, or None if there is no schema."""
        if self.file and not self.file.exists():
            return None
        with self.connect() as connection:
            return _revision(connection)

    def check_schema(self) -> None:
        if not self._is_current:
            self._check_revision(self.revision())
            self._is_current = True

    def _check_revision(self, revision: str | None) -> None:
        if revision is None:
            state = "does not exist" if self.file and not self.file.exists() else "holds no structures"
            raise StoreError(f"{self.name} {state}; load some with `kb ingest`, or use --db bundled")
        if revision < REVISION:
            raise StoreError(f"{self.name} was written by an older protein-kb; run `kb db upgrade`")
        if revision > REVISION:
            raise StoreError(f"{self.name} was written by a newer protein-kb; upgrade the program")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self.connect() as connection:
            connection.exec_driver_sql(begin)
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()  # closing rolls back, whatever state the connection is in
                raise


def migrate(connection: sa.Connection, revision: str = "head") -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    settings.set_main_option("script_location", str(resources.files("kb.migrations")).replace("%", "%%"))
    command.upgrade(settings, revision)


def bulk_insert(connection: sa.Connection, table: sa.Table, rows: Iterable[Sequence[Any]]) -> None:
    """Stream rows, each with a value for every column. `rows` must not use the connection."""
    dialect = connection.dialect.name
    arrays = [(n, column.type) for n, column in enumerate(table.c) if isinstance(column.type, IntegerArray)]

    def encoded(row: Sequence[Any]) -> list[Any]:
        values = list(row)
        for index, kind in arrays:
            values[index] = kind.encode(values[index], dialect)
        return values

    target = f"{table.name} ({', '.join(column.name for column in table.c)})"
    cursor: Any = connection.connection.cursor()
    if dialect == "sqlite":
        cursor.executemany(
            f"INSERT INTO {target} VALUES ({', '.join('?' * len(table.c))})", map(encoded, rows)
        )
    else:
        with cursor.copy(f"COPY {target} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([_COPY_TYPES[type(column.type)] for column in table.c])
            for row in rows:
                copy.write_row(encoded(row))
    cursor.close()


def fetch_rows(connection: sa.Connection, statement: str, parameters: Sequence[Any]) -> list[Any]:
    """Plain tuples straight from the driver. PostgreSQL sends bytes as they are, and not as hex."""
    driver: Any = connection.connection.driver_connection
    options = {} if connection.dialect.name == "sqlite" else {"binary": True}
    return driver.execute(statement, parameters, **options).fetchall()


def _replace_if_dropped(connection: Any, *_: object) -> None:
    """An idle connection is readable once the server has closed it. A ping would cost a round trip."""
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        if selector.select(0):
            raise sa.exc.DisconnectionError  # the pool opens another


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def _parse_url(text: str) -> sa.URL:
    """No message here repeats the text, which may hold a password."""
    form = "postgresql://USER:PASSWORD@HOST:PORT/NAME, with any @ in the password written as %40"
    if is_snapshot(text):
        raise StoreError("a snapshot is read-only and holds no chains; name a database with --db")
    if "://" not in text:
        if re.search(r"password\s*=|:.*@|^postgres(ql)?:", text):
            raise StoreError(f"the database is neither a file name nor a URL of the form {form}")
        if text.endswith(".gz"):
            raise StoreError(f"{text} is gzipped; load a dump into a database with `kb db restore`")
        return sa.URL.create("sqlite", database=str(Path(text).expanduser().absolute()))
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise StoreError(f"the database URL is not of the form {form}") from None
    if url.get_backend_name() == "sqlite" and url.database:
        return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))
    if url.get_backend_name() not in ("postgres", "postgresql") or text.partition("?")[0].count("@") > 1:
        raise StoreError(f"the database URL is not of the form {form}")
    if "@" in text.partition("?")[2] and url.password and text.count("@") > 1:
        raise StoreError(f"the database URL is not of the form {form}")
    return url.set(drivername="postgresql+psycopg")


def _without_secrets(url: sa.URL) -> str:
    query = {name: value for name, value in url.query.items() if name in ("host", "port", "dbname")}
    return str(sa.URL.create("postgresql", url.username, None, url.host, url.port, url.database, query))
