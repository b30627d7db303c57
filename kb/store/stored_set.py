"""Reading one set of a database."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import sqlalchemy as sa

from kb.errors import StoreError
from kb.statistics.histograms import Key, Row, add_rows
from kb.statistics.status import Status
from kb.store import schema
from kb.store.database import Database, fetch_rows
from kb.store.schema import IntegerArray, chain, chain_atoms, distance_counts, entry, structure_set

if TYPE_CHECKING:
    from kb.statistics.contacts import ChainContacts
    from kb.structure.chain import Chain

_STATUS_COLUMNS = structure_set.c[
    "name",
    "entries",
    "chains",
    "residues",
    "stored_chains",
    "checksum",
    "max_resolution",
    "max_r_free",
    "max_identity",
]
_ROW_COLUMNS = distance_counts.c["cells", "counts", "moments"]
_ROW_TYPES = [cast(IntegerArray, column.type) for column in _ROW_COLUMNS]
_IDS_PER_STATEMENT = 500

chain_with_entry = chain.join(
    entry, (entry.c.set_id == chain.c.set_id) & (entry.c.entry_id == chain.c.entry_id)
)


class StoredSet:
    """Each method sees the set as of one moment, whatever a loader does meanwhile."""

    def __init__(self, database: Database, name: str) -> None:
        self.database, self.name = database, name

    def close(self) -> None:
        self.database.close()

    def read_rows(self, keys: Collection[Key]) -> tuple[Status, dict[Key, Row]]:
        """One statement, compiled once: this is the whole cost of a tabulated query."""
        self.database.check_schema()
        numbers = [key.number for key in keys] or [0]
        dialect = self.database.engine.dialect
        with self.database.connect() as connection:
            statement = _rows_statement(cast(Any, type(dialect)), len(numbers))
            found = fetch_rows(connection, statement, (*numbers, self.name))
            status = Status(self.database.name, *found[0][:-4]) if found else None
            if status is None or not status.entries:
                raise self._missing(connection)
        layers = defaultdict(list)
        for number, *arrays in (record[-4:] for record in found if record[-4] is not None):
            decoded = (kind.decode(data, dialect.name) for kind, data in zip(_ROW_TYPES, arrays, strict=True))
            layers[Key.from_number(number)].append(Row(*decoded))
        return status, {key: add_rows(rows) for key, rows in layers.items()}

    @contextmanager
    def reading(self) -> Iterator["SetReader"]:
        with self.database.reading() as connection:
            found = find_set(connection, self.name)
            if not found or not found.entries:
                raise self._missing(connection)
            status = Status(self.database.name, *(getattr(found, column.name) for column in _STATUS_COLUMNS))
            yield SetReader(connection, found.set_id, status)

    def tally(self, name: str) -> np.ndarray:
        with self.reading() as reader:
            tallies = read_tallies(reader.connection, reader.set_id, [name])
        if name not in tallies:
            raise StoreError(f"{self.database.name} has no table {name!r} yet; run `kb db upgrade`")
        return tallies[name]

    def chain_contacts(self, definition: str) -> list["ChainContacts"]:
        with self.reading() as reader:
            return reader.chain_contacts(definition)

    def _missing(self, connection: sa.Connection) -> StoreError:
        others = ", ".join(filled_sets(connection))
        remedy = (
            f"choose one of {others} with --set"
            if others
            else "load some with `kb ingest`, or use --db bundled"
        )
        return StoreError(f"{self.database.name} holds no structures in set {self.name!r}; {remedy}")


@dataclass(frozen=True)
class StoredChain:
    id: str
    chain: str
    residues: int
    resolution: float
    r_free: float | None
    culled_by: str | None
    """The better chain that is counted in its place, as id:chain."""
    file: str


class SetReader:
    """A set within a reading transaction."""

    def __init__(self, connection: sa.Connection, set_id: int, status: Status) -> None:
        self.connection, self.set_id, self.status = connection, set_id, status

    def representatives(self, pattern: str = "") -> Sequence[sa.Row]:
        """`chain_id`, `pdb_id` and `name` of the chains that hold `pattern`, where `_` is any residue."""
        query = (
            sa.select(chain.c.chain_id, entry.c.pdb_id, chain.c.name, entry.c.part)
            .select_from(chain_with_entry)
            .where(chain.c.set_id == self.set_id, chain.c.representative, chain.c.sequence.contains(pattern))
        )
        # Sorted here, as the engines' collations differ.
        return sorted(self.connection.execute(query), key=lambda row: row[1:])

    def stored_chains(self) -> list[StoredChain]:
        columns = (
            entry.c.pdb_id,
            chain.c.name,
            sa.func.length(chain.c.sequence),
            *entry.c["resolution", "r_free"],
        )
        query = sa.select(*columns, entry.c.source, *chain.c["chain_id", "culled_by"]).select_from(
            chain_with_entry
        )
        rows = sorted(
            self.connection.execute(query.where(chain.c.set_id == self.set_id)), key=lambda row: row[:3]
        )
        labels = {row.chain_id: f"{row.pdb_id}:{row.name}" for row in rows}
        return [StoredChain(*(*row[:5], labels.get(row.culled_by), row.source)) for row in rows]

    def chains(self, pattern: str = "") -> Iterator[tuple[str, str, "Chain"]]:
        from kb.store.packing import unpack_chain

        found = self.representatives(pattern)
        packed = read_packed_chains(self.connection, self.set_id, [row.chain_id for row in found])
        return ((row.pdb_id, row.name, unpack_chain(data)) for row, data in zip(found, packed, strict=True))

    def chain_contacts(self, definition: str) -> list["ChainContacts"]:
        from kb.statistics.contacts import ChainContacts

        table = schema.chain_contacts
        query = sa.select(table).where(table.c.set_id == self.set_id, table.c.definition == definition)
        rows = {row.chain_id: row for row in self.connection.execute(query)}
        ordered = (rows[row.chain_id] for row in self.representatives())
        return [ChainContacts(row.unbroken, row.by_rank, row.by_separation) for row in ordered]

    def all_rows(self) -> Iterator[tuple[Key, Row]]:
        table = distance_counts
        stored = self.connection.scalars(
            sa.select(table.c.key).where(table.c.set_id == self.set_id).distinct()
        )
        for numbers in in_batches(sorted(stored)):
            layers = read_layers(self.connection, self.set_id, numbers)
            summed = ((Key.from_number(number), add_rows(layers[number])) for number in numbers)
            yield from ((key, row) for key, row in summed if not row.is_empty)


def in_batches(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[start : start + _IDS_PER_STATEMENT] for start in range(0, len(values), _IDS_PER_STATEMENT))


def find_set(connection: sa.Connection, name: str) -> Any:
    """The set's row, or None."""
    return connection.execute(sa.select(structure_set).where(structure_set.c.name == name)).first()


def filled_sets(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(structure_set.c.name).where(structure_set.c.entries > 0)))


def read_layers(
    connection: sa.Connection, set_id: int, numbers: Sequence[int], lowest: int = 0
) -> dict[int, list[Row]]:
    """By key number, the stored rows from layer `lowest` up."""
    table = distance_counts
    query = sa.select(table.c.key, *_ROW_COLUMNS).where(
        table.c.set_id == set_id, table.c.key.in_(numbers), table.c.layer >= lowest
    )
    layers = defaultdict(list)
    for number, *arrays in connection.execute(query):
        layers[number].append(Row(*arrays))
    return layers


def read_packed_chains(connection: sa.Connection, set_id: int, chain_ids: Sequence[int]) -> Iterator[bytes]:
    """In the order of `chain_ids`, a few hundred in memory at a time."""
    table = chain_atoms
    for batch in in_batches(chain_ids):
        query = sa.select(table.c.chain_id, table.c.data).where(
            table.c.set_id == set_id, table.c.chain_id.in_(batch)
        )
        found = {row.chain_id: row.data for row in connection.execute(query)}
        yield from (found[chain_id] for chain_id in batch)


def read_tallies(
    connection: sa.Connection, set_id: int, names: Collection[str] | None = None, lowest: int = 0
) -> dict[str, np.ndarray]:
    """The named tallies, or all, summed from layer `lowest` up."""
    query = sa.select(schema.tally).where(schema.tally.c.set_id == set_id, schema.tally.c.layer >= lowest)
    if names is not None:
        query = query.where(schema.tally.c.name.in_(names))
    tallies: dict[str, np.ndarray] = {}
    for row in connection.execute(query):
        tallies.setdefault(row.name, np.zeros(row.shape, np.int64)).ravel()[row.cells] += row.counts
    return tallies


@lru_cache(maxsize=64)
def _rows_statement(dialect: Any, keys: int) -> str:
    counts = distance_counts
    wanted = counts.c.key.in_([sa.literal_column("?")] * keys)
    query = (
        sa.select(*_STATUS_COLUMNS, counts.c.key, *_ROW_COLUMNS)
        .select_from(structure_set.outerjoin(counts, (counts.c.set_id == structure_set.c.set_id) & wanted))
        .where(structure_set.c.name == sa.literal_column("?"))
    )
    text = str(query.compile(dialect=dialect()))
    return text if dialect.name == "sqlite" else text.replace("?", "%s")
