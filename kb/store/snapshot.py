"""A set's statistics without its chains, in one read-only file that needs no database library."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kb.errors import StoreError
from kb.files import PathLike, replacing
from kb.statistics.histograms import BINS, CELLS, MOMENT_SHAPE, Key, Row
from kb.statistics.status import Status
from kb.store.location import BUNDLED

if TYPE_CHECKING:
    from kb.statistics.contacts import ChainContacts

BUNDLED_FILE = Path(__file__).parents[1] / "data" / "statistics.npz"
_MOMENT_BYTES = 8 * int(np.prod(MOMENT_SHAPE))
_HISTOGRAM_EDGES = np.arange(0, CELLS + 1, BINS)


class Snapshot:
    """Reads like a `StoredSet`. Rows are compressed one by one, so a query unpacks only its own."""

    def __init__(self, path: Path = BUNDLED_FILE) -> None:
        self._path = path
        status = json.loads(self._load("status")[0].item())
        self.status = Status(**status | {"source": BUNDLED if path == BUNDLED_FILE else str(path)})

    def close(self) -> None:
        self.__dict__.pop("_rows", None)

    def _load(self, *names: str) -> list[np.ndarray]:
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                if missing := set(names) - set(arrays):
                    raise StoreError(f"{self._path} has no table {missing.pop()!r}; is it a snapshot?")
                return [arrays[name] for name in names]
        except (OSError, ValueError, zlib.error, zipfile.BadZipFile) as error:
            raise StoreError(f"{self._path} is not a readable snapshot ({error})") from None

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return self._load("row_starts", "rows")

    def read_rows(self, keys: Collection[Key]) -> tuple[Status, dict[Key, Row]]:
        starts, data = self._rows
        packed = {key: data[starts[key.number] : starts[key.number + 1]] for key in keys}
        return self.status, {key: _unpack_row(row.tobytes()) for key, row in packed.items() if len(row)}

    def tally(self, name: str) -> np.ndarray:
        shape, planes = self._load(f"shape_{name}", f"tally_{name}")
        return _from_planes(planes.tobytes(), "<i8").reshape(shape)

    def chain_contacts(self, definition: str) -> list["ChainContacts"]:
        from kb.statistics.contacts import ChainContacts

        unbroken, ends, values = self._load(
            *(f"{part}_{definition}" for part in ("unbroken", "ends", "contacts"))
        )
        arrays = np.split(values, ends[:-1])
        return list(map(ChainContacts, unbroken.tolist(), arrays[::2], arrays[1::2]))


def write_snapshot(
    path: PathLike,
    status: Status,
    rows: Iterable[tuple[Key, Row]],
    tallies: Mapping[str, np.ndarray],
    contacts: Mapping[str, Sequence["ChainContacts"]],
) -> None:
    packed = {key.number: _pack_row(row) for key, row in rows}
    sizes = np.zeros(6 * 21**3 + 1, np.int32)
    sizes[np.array(list(packed)) + 1] = list(map(len, packed.values()))
    arrays = {
        "status": np.array(json.dumps(dataclasses.asdict(status) | {"source": ""})),
        "row_starts": np.cumsum(sizes, dtype=np.int32),
        "rows": np.frombuffer(b"".join(packed[number] for number in sorted(packed)), np.uint8),
    }
    for name, table in sorted(tallies.items()):
        arrays[f"shape_{name}"] = np.array(table.shape)
        arrays[f"tally_{name}"] = np.frombuffer(_planes(table.ravel(), "<i8"), np.uint8)
    for definition, chains in contacts.items():
        lists = [values for chain in chains for values in (chain.by_rank, chain.by_separation)]
        arrays[f"unbroken_{definition}"] = np.array([chain.unbroken for chain in chains])
        arrays[f"ends_{definition}"] = np.cumsum([len(values) for values in lists])
        arrays[f"contacts_{definition}"] = np.concatenate(lists).astype(np.int32)
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def _planes(values: np.ndarray, dtype: str) -> bytes:
    """All first bytes, then all second bytes and so on: small numbers then compress well."""
    return values.astype(dtype).view(np.uint8).reshape(len(values), -1).T.tobytes()


def _from_planes(data: bytes, dtype: str) -> np.ndarray:
    return np.frombuffer(data, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.copy().view(dtype).ravel()


def _pack_row(row: Row) -> bytes:
    totals, squares = row.moments.reshape(-1, 2).T
    expected = _ExpectedMoments(row.cells, row.counts)
    moments = _folded(np.concatenate([totals - expected.totals, squares - expected.squares(totals)]))
    parts = _planes(moments, "<i8"), _planes(np.diff(row.cells, prepend=0), "<i2"), _planes(row.counts, "<i4")
    # A block for each part gives each its own code table.
    stream = zlib.compressobj(9, wbits=-15, strategy=zlib.Z_RLE)
    return b"".join(stream.compress(part) + stream.flush(zlib.Z_BLOCK) for part in parts) + stream.flush()


def _unpack_row(packed: bytes) -> Row:
    data = zlib.decompress(packed, wbits=-15)
    middle = _MOMENT_BYTES + (len(data) - _MOMENT_BYTES) // 3
    cells = np.cumsum(_from_planes(data[_MOMENT_BYTES:middle], "<i2"))
    counts = _from_planes(data[middle:], "<i4")
    totals, squares = _unfolded(_from_planes(data[:_MOMENT_BYTES], "<i8")).reshape(2, -1)
    expected = _ExpectedMoments(cells, counts)
    totals += expected.totals
    return Row(cells, counts, np.array([totals, squares + expected.squares(totals)]).T.ravel())


class _ExpectedMoments:
    """The moments that the bins suggest. Only the differences are stored, which takes far fewer bytes."""

    def __init__(self, cells: np.ndarray, counts: np.ndarray) -> None:
        centres = 100 * (cells.astype(np.int64) % BINS) + 50
        running = np.zeros((3, len(cells) + 1), np.int64)
        running[:, 1:] = counts, counts * centres, counts * centres**2
        at_edges = running.cumsum(axis=1)[:, np.searchsorted(cells, _HISTOGRAM_EDGES)]
        self._counts, self.totals, self._squares = at_edges[:, 1:] - at_edges[:, :-1]

    def squares(self, totals: np.ndarray) -> np.ndarray:
        return self._squares + (totals - self.totals) * (
            (totals + self.totals) // np.maximum(self._counts, 1)
        )


def _folded(values: np.ndarray) -> np.ndarray:
    """0, -1, 1, -2... as 0, 1, 2, 3..., so that the high bytes of a small number are zero."""
    return (values << 1) ^ (values >> 63)


def _unfolded(values: np.ndarray) -> np.ndarray:
    return (values >> 1) ^ -(values & 1)
