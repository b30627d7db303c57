"""Counting and writing the dense tables and the per-chain contacts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain as concatenated
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from kb.parallel import available_cores, parallel_map
from kb.statistics.checksum import tally_digest
from kb.statistics.contacts import DEFINITIONS, count_chain_contacts
from kb.statistics.tallies import TALLIES, WITHIN_WINDOWS, NonLocalTally
from kb.store.database import bulk_insert
from kb.store.packing import unpack_chain
from kb.store.schema import chain_contacts, tally
from kb.store.stored_set import in_batches, read_tallies
from kb.structure.chain import join_chains
from loaders.counts import Change

_FEWEST_CHAINS_PER_TASK = 60
_TASKS_PER_WORKER = 3
_CHAINS_JOINED = 40


@dataclass(frozen=True)
class Tables:
    """What some changes add to the tallies, and the contact records of the added chains."""

    tallies: dict[str, np.ndarray]
    contacts: list[tuple[Any, ...]]


def start_counting(changes: Sequence[Change], names: Sequence[str], jobs: int | None) -> Callable[[], Tables]:
    """Set workers going, and return a function that waits for their result."""
    size = max(_FEWEST_CHAINS_PER_TASK, -(-len(changes) // (_TASKS_PER_WORKER * (jobs or available_cores()))))
    tasks = [changes[start : start + size] for start in range(0, len(changes), size)]
    first = []
    if len(tasks) > 1:
        # One chain is counted here, so that workers inherit the loaded kernels. An empty task starts them.
        first, tasks[:1] = [_count(names, changes[:1])], [[], tasks[0][1:]]
    results = parallel_map(partial(_count, names), tasks, jobs=jobs)
    first += islice(results, 1)

    def collect() -> Tables:
        total = Tables({}, [])
        for sparse, contacts in concatenated(first, results):
            for name, (shape, cells, counts) in sparse.items():
                total.tallies.setdefault(name, np.zeros(shape, np.int64)).ravel()[cells] += counts
            total.contacts.extend(contacts)
        return total

    return collect


def _count(names: Sequence[str], changes: Sequence[Change]) -> tuple[dict[str, Any], list[tuple[Any, ...]]]:
    totals: dict[str, np.ndarray] = {}
    contacts = []
    for start in range(0, len(changes), _CHAINS_JOINED):
        group = [(own, unpack_chain(own.data)) for own in changes[start : start + _CHAINS_JOINED]]
        for sign in {change.sign for change, _ in group}:
            joined = join_chains([chain for change, chain in group if change.sign == sign])
            add_tables(
                totals, {name: sign * TALLIES[name](joined) for name in WITHIN_WINDOWS if name in names}
            )
        for change, chain in group:
            for name in names:
                if isinstance(count := TALLIES[name], NonLocalTally):
                    totals[name] = count.add_to(totals.get(name), chain, change.sign)
                elif name not in WITHIN_WINDOWS:
                    add_tables(totals, {name: change.sign * count(chain)})
            for definition in DEFINITIONS if change.sign > 0 else ():
                own = count_chain_contacts(chain, definition)
                contacts.append(
                    (change.chain_id, definition, own.unbroken, own.count, own.by_rank, own.by_separation)
                )
    return {name: _sparse(table) for name, table in totals.items()}, contacts


def _sparse(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = np.flatnonzero(table != 0)
    return np.array(table.shape), cells.astype(np.int32), table.ravel()[cells]


def add_tables(totals: dict[str, np.ndarray], tables: Mapping[str, np.ndarray]) -> None:
    for name, table in tables.items():
        totals[name] = totals.get(name, 0) + table


def write_tallies(
    connection: sa.Connection, set_id: int, additions: Mapping[str, np.ndarray], layer: int
) -> None:
    """Add to `layer`, together with all that waits in the layers above it."""
    totals = read_tallies(connection, set_id, list(additions), layer)
    add_tables(totals, additions)
    connection.execute(
        tally.delete().where(tally.c.set_id == set_id, tally.c.name.in_(totals), tally.c.layer >= layer)
    )
    records: Iterator[tuple[Any, ...]] = (
        (set_id, name, layer, tally_digest(name, table), *_sparse(table)) for name, table in totals.items()
    )
    bulk_insert(connection, tally, records)


def missing_tallies(connection: sa.Connection, set_id: int) -> list[str]:
    stored = set(connection.scalars(sa.select(tally.c.name).where(tally.c.set_id == set_id)))
    return [name for name in TALLIES if name not in stored]


def write_contacts(
    connection: sa.Connection, set_id: int, removed: Sequence[int], records: Sequence[tuple[Any, ...]]
) -> None:
    table = chain_contacts
    for batch in in_batches(removed):
        connection.execute(table.delete().where(table.c.set_id == set_id, table.c.chain_id.in_(batch)))
    bulk_insert(connection, table, ((set_id, *record) for record in records))
