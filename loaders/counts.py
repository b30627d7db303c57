"""Keeping a set's counts equal to those of its representatives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from kb.parallel import parallel_map
from kb.statistics.checksum import row_digest, set_checksum
from kb.statistics.contacts import DEFINITIONS, count_chain_contacts
from kb.statistics.counting import count_distances
from kb.statistics.histograms import Key, Row, add_rows
from kb.statistics.tallies import TALLIES, NonLocalTally
from kb.store.database import bulk_insert
from kb.store.packing import unpack_chain
from kb.store.schema import chain_contacts, distance_counts, tally
from kb.store.stored_set import in_batches, read_layers, read_tallies
from kb.structure.chain import join_chains
from kb.structure.chemistry import AMINO_ACIDS

MERGED, RECENT = 0, 1
"""Layers of rows. Small changes gather in the recent one, which spares rewriting the large merged rows."""
_RESIDUE_NAMES = (*AMINO_ACIDS, "X")
_CHAINS_PER_TASK = 100
_ROWS_PER_WRITE = 500


@dataclass(frozen=True)
class Change:
    """A chain that becomes a representative (sign 1) or stops being one (sign -1)."""

    chain_id: int
    sign: int
    data: bytes


def distance_rows(changes: Sequence[Change]) -> Iterator[tuple[Key, Row]]:
    if changes:
        chains = [unpack_chain(change.data) for change in changes]
        signs = np.repeat([change.sign for change in changes], [len(chain) for chain in chains])
        yield from count_distances(join_chains(chains), signs)


def write_distances(connection: sa.Connection, set_id: int, changes: Sequence[Change], layer: int) -> None:
    """Add the changes to `layer`, together with all that waits in the layers above it."""
    table = distance_counts
    in_layers = table.c.set_id == set_id, table.c.layer >= layer
    stored = connection.execute(sa.select(table.c.key, table.c.layer).where(*in_layers)).all()
    if not stored:
        bulk_insert(connection, table, _records(set_id, layer, distance_rows(changes)))
        return
    waiting = {number for number, own_layer in stored if own_layer > layer}

    def additions() -> Iterator[tuple[Key, Row]]:
        for key, row in distance_rows(changes):
            waiting.discard(key.number)
            yield key, row
        yield from ((Key.from_number(number), add_rows([])) for number in waiting)

    pending = additions()
    while batch := list(islice(pending, _ROWS_PER_WRITE)):
        numbers = [key.number for key, _ in batch]
        old = read_layers(connection, set_id, numbers, layer)
        connection.execute(table.delete().where(*in_layers, table.c.key.in_(numbers)))
        summed = ((key, add_rows([row, *old.get(key.number, ())])) for key, row in batch)
        bulk_insert(connection, table, _records(set_id, layer, summed))


def _records(set_id: int, layer: int, rows: Iterator[tuple[Key, Row]]) -> Iterator[tuple[Any, ...]]:
    for key, row in rows:
        if not row.is_empty:
            labels = key.separation, *(_RESIDUE_NAMES[residue] for residue in key[1:])
            yield set_id, key.number, layer, *labels, row_digest(key, row), row.cells, row.counts, row.moments


def count_tables(
    changes: Sequence[Change], names: Sequence[str], jobs: int | None
) -> tuple[dict[str, np.ndarray], list[tuple[Any, ...]]]:
    """The changes to the named tallies, and the contact records of the added chains."""
    totals: dict[str, np.ndarray] = {}
    records = []
    tasks = [changes[start : start + _CHAINS_PER_TASK] for start in range(0, len(changes), _CHAINS_PER_TASK)]
    _count_chains(names, changes[:1])  # workers then inherit the loaded kernels
    for tables, contacts in parallel_map(partial(_count_chains, names), tasks, jobs=jobs):
        add_tables(totals, tables)
        records += contacts
    return totals, records


def _count_chains(
    names: Sequence[str], changes: Sequence[Change]
) -> tuple[dict[str, np.ndarray], list[tuple[Any, ...]]]:
    totals: dict[str, np.ndarray] = {}
    records = []
    for change in changes:
        chain = unpack_chain(change.data)
        for name in names:
            if isinstance(count := TALLIES[name], NonLocalTally):
                totals[name] = count.add_to(totals.get(name), chain, change.sign)
            else:
                add_tables(totals, {name: count(chain)}, change.sign)
        for definition in DEFINITIONS if change.sign > 0 else ():
            own = count_chain_contacts(chain, definition)
            records.append(
                (change.chain_id, definition, own.unbroken, own.count, own.by_rank, own.by_separation)
            )
    return totals, records


def add_tables(totals: dict[str, np.ndarray], tables: Mapping[str, np.ndarray], sign: int = 1) -> None:
    for name, table in tables.items():
        if name not in totals:
            totals[name] = np.zeros(table.shape, np.int64)
        (np.add if sign > 0 else np.subtract)(totals[name], table, out=totals[name])


def write_contacts(
    connection: sa.Connection, set_id: int, removed: Sequence[int], records: Sequence[tuple[Any, ...]]
) -> None:
    table = chain_contacts
    for batch in in_batches(removed):
        connection.execute(table.delete().where(table.c.set_id == set_id, table.c.chain_id.in_(batch)))
    bulk_insert(connection, table, ((set_id, *record) for record in records))


def write_tallies(connection: sa.Connection, set_id: int, tallies: Mapping[str, np.ndarray]) -> None:
    connection.execute(tally.delete().where(tally.c.set_id == set_id))
    records = ((set_id, name, np.array(table.shape), table.ravel()) for name, table in tallies.items())
    bulk_insert(connection, tally, records)


def stored_checksum(connection: sa.Connection, set_id: int) -> str:
    digests = connection.scalars(
        sa.select(distance_counts.c.digest).where(distance_counts.c.set_id == set_id)
    )
    return set_checksum(digests.all(), read_tallies(connection, set_id))
