"""Keeping a set's distance counts equal to those of its representatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import sqlalchemy as sa

from kb.statistics.checksum import row_digest, set_checksum
from kb.statistics.counting import count_distances
from kb.statistics.histograms import Key, Row, add_rows
from kb.store.database import bulk_insert
from kb.store.packing import unpack_chain
from kb.store.schema import distance_counts, tally
from kb.store.stored_set import read_layers
from kb.structure.chain import Chain, join_chains
from kb.structure.chemistry import AMINO_ACIDS, MAIN_ATOMS

MERGED, RECENT = 0, 1
"""Layers of rows. Small changes gather in the recent one, which spares rewriting the large merged rows."""
_RESIDUE_NAMES = (*AMINO_ACIDS, "X")
_ROWS_PER_WRITE = 500


@dataclass(frozen=True)
class Change:
    """A chain that becomes a representative (sign 1) or stops being one (sign -1)."""

    chain_id: int
    sign: int
    data: bytes


def distance_rows(changes: Sequence[Change]) -> Iterator[tuple[Key, Row]]:
    if changes:
        chains = [_main_atoms(unpack_chain(change.data)) for change in changes]
        signs = np.repeat([change.sign for change in changes], [len(chain) for chain in chains])
        yield from count_distances(join_chains(chains), signs)


def _main_atoms(chain: Chain) -> Chain:
    return replace(chain, xyz=chain.xyz[:, : len(MAIN_ATOMS)].copy(), b_factor=chain.b_factor[:, :0].copy())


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


def stored_checksum(connection: sa.Connection, set_id: int) -> str:
    queries = (
        sa.select(table.c.digest).where(table.c.set_id == set_id) for table in (distance_counts, tally)
    )
    return set_checksum(connection.scalars(sa.union_all(*queries)).all())
