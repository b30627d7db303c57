"""The checksum of a set's counts.

Each digest is linear in its counts, so their sum does not depend on how the counts were split up. Digests are
signed 64-bit numbers, and sums wrap around.
"""

import hashlib
from collections.abc import Iterable
from functools import cache

import numpy as np

from kb.statistics.histograms import CELLS, Key, Row


@cache
def _weights() -> np.ndarray:
    """Fixed odd numbers: one for each key number, and so more than enough for cells and moments."""
    return np.frombuffer(hashlib.shake_128(b"protein-kb").digest(8 * 6 * 21**3), "<i8") | 1


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def row_digest(key: Key, row: Row) -> int:
    weights = _weights()
    total = int(weights.take(row.cells) @ row.counts) + int(weights[CELLS:][: len(row.moments)] @ row.moments)
    return _wrapped(total * int(weights[-key.number]))


def tally_digest(name: str, table: np.ndarray) -> int:
    blocks = np.zeros((table.size // 4096 + 1, 4096), np.int64)
    blocks.ravel()[: table.size] = table.ravel()
    total = int(blocks @ _weights()[:4096] @ _weights()[4096:][: len(blocks)])
    return _wrapped(total * (int.from_bytes(hashlib.shake_128(name.encode()).digest(8)) | 1))


def set_checksum(digests: Iterable[int]) -> str:
    return hashlib.sha256(str(sum(digests) % 2**64).encode()).hexdigest()[:16]
