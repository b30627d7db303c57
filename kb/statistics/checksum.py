"""The checksum of a set's counts.

A row's digest is linear in its counts, so the sum over rows does not depend on how they were split up.
"""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from kb.statistics.histograms import CELLS, Key, Row


@cache
def _weights() -> np.ndarray:
    """Fixed odd 64-bit numbers: one for each key number, and so more than enough for cells and moments."""
    return np.frombuffer(hashlib.shake_128(b"protein-kb").digest(8 * 6 * 21**3), "<i8") | 1


def row_digest(key: Key, row: Row) -> int:
    """A signed 64-bit number; sums wrap around."""
    weights = _weights()
    total = int(weights.take(row.cells) @ row.counts) + int(weights[CELLS:][: len(row.moments)] @ row.moments)
    return (total * int(weights[-key.number]) + 2**63) % 2**64 - 2**63


def set_checksum(row_digests: Iterable[int], tallies: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(str(sum(row_digests) % 2**64).encode())
    for name in sorted(tallies):
        if tallies[name].any():
            digest.update(name.encode() + tallies[name].astype("<i8").tobytes())
    return digest.hexdigest()[:16]
