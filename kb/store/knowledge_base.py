"""The query layer."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from kb.errors import StoreError
from kb.files import PathLike
from kb.statistics.bounds import TEMPERATURE
from kb.statistics.distance_type import DistanceType
from kb.statistics.distances import DistanceStatistics
from kb.statistics.distribution import Distribution, Observations, describe
from kb.statistics.status import Status
from kb.store.location import (
    BUNDLED,
    DEFAULT_SET,
    checked_set_name,
    is_snapshot,
    named_database,
    own_database,
)
from kb.store.snapshot import Snapshot
from kb.structure.chemistry import LETTERS

if TYPE_CHECKING:
    from kb.statistics.contacts import ChainContacts
    from kb.store.stored_set import StoredChain, StoredSet
    from kb.structure.chain import Chain

MIN_RESIDUES = 20_000


class UnfitSetError(StoreError):
    """The set can be read, but lacks what the request needs; trying again will not help."""


class KnowledgeBase:
    """The statistics of one set. It follows the set as loaders change it, and threads may share it.

    `db` is a PostgreSQL URL, an SQLite file, a snapshot or `"bundled"`. It defaults to `$KB_DATABASE_URL`,
    then to the user's own file once that holds something, then to the bundled snapshot. `time_limit` is the
    seconds after which a statement, or a wait for a loader, is given up.

    >>> with KnowledgeBase("bundled") as knowledge:
    ...     round(knowledge.query("ALA:CA", "TRP:CA").mean, 1)
    3.8
    """

    def __init__(
        self,
        db: PathLike | None = None,
        set_name: str | None = None,
        *,
        allow_small: bool = False,
        time_limit: float | None = None,
    ) -> None:
        self._source = _open_source(named_database(db), checked_set_name(set_name), time_limit)
        self._distances = DistanceStatistics(self._source.read_rows)
        self._allow_small = allow_small

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def status(self) -> Status:
        return self._source.read_rows(())[0]

    def is_empty(self) -> bool:
        """Whether the set awaits its first structures. A database that is missing or down is an error."""
        if isinstance(self._source, Snapshot):
            return False
        from kb.store.stored_set import filled_sets

        with self._source.database.reading() as connection:
            return self._source.name not in filled_sets(connection)

    def require_enough(self) -> None:
        """Refuse a set that is too small to apply to a protein, unless `allow_small` was given."""
        if not self._allow_small and (status := self.status()).residues < MIN_RESIDUES:
            raise UnfitSetError(
                f"set {status.set_name!r} of {status.source} has {status.residues:,} residues, under the "
                f"{MIN_RESIDUES:,} that reliable statistics need; put --db bundled before the command, "
                "or add --allow-small"
            )

    def query(
        self,
        first: str,
        second: str,
        *,
        via: str | Sequence[str] | None = None,
        separation: int | None = None,
        secondary: str | None = None,
        raw: bool = False,
        k: float = 2.0,
        temperature: float = TEMPERATURE,
        weight: float = 1.0,
    ) -> Distribution:
        """The distance from atom `first` to atom `second`, such as `"ALA:CA"` and `"TRP:CB"`.

        The residues are adjacent unless `via` or `separation` says otherwise, and `X` is any residue.
        `secondary` is helix, strand or coil. `raw` gives the plain counts' statistics, unsmoothed.
        """
        kind = DistanceType.parse(first, second, via, separation, secondary)
        seen = self._distances.observe(kind) if kind.is_tabulated else self._measure(kind)
        return describe(kind, seen, raw=raw, k=k, temperature=temperature, weight=weight)

    def query_non_local(
        self,
        first: str,
        second: str,
        *,
        raw: bool = False,
        k: float = 2.0,
        temperature: float = TEMPERATURE,
        weight: float = 1.0,
    ) -> Distribution:
        """Two heavy atoms far apart in sequence. The energy is relative to a reference state."""
        from kb.statistics.non_local_query import non_local_distribution

        counts, status = self.tally("atom_distances"), self.status()
        return non_local_distribution(
            counts, status, first, second, raw=raw, k=k, temperature=temperature, weight=weight
        )

    def distances(self) -> DistanceStatistics:
        return self._distances

    def tally(self, name: str) -> np.ndarray:
        """A table that is summed over the representatives; `kb.statistics.tallies` lists them."""
        return self._source.tally(name)

    def chain_contacts(self, definition: str = "centroid") -> list["ChainContacts"]:
        """Each representative's contacts, between pseudo-centroids or (`"cb"`) between CB atoms."""
        return self._source.chain_contacts(definition)

    def chains(self) -> Iterator[tuple[str, str, "Chain"]]:
        """The id, chain name and atoms of each representative, by id."""
        with self._stored("this").reading() as reader:
            yield from reader.chains()

    def stored_chains(self) -> list["StoredChain"]:
        """Every chain that the set holds, counted or culled, by id."""
        with self._stored("a list of chains").reading() as reader:
            return reader.stored_chains()

    def _measure(self, kind: DistanceType) -> Observations:
        from kb.statistics.on_demand import observe

        stored = self._stored(f"{kind} is not tabulated and")
        pattern = f"{LETTERS[kind.first]}{'X' * len(kind.via)}{LETTERS[kind.last]}".replace("X", "_")
        with stored.reading() as reader:
            return observe(kind, (chain for _, _, chain in reader.chains(pattern)), reader.status)

    def _stored(self, what: str) -> "StoredSet":
        if isinstance(self._source, Snapshot):
            raise UnfitSetError(
                f"{what} needs stored chains, which a snapshot lacks; load some with `kb ingest`"
            )
        return self._source


def _open_source(db: str | None, set_name: str, time_limit: float | None) -> "Snapshot | StoredSet":
    if db is None and not _own_database_is_filled():
        db = BUNDLED
    if db is not None and is_snapshot(db):
        if set_name != DEFAULT_SET:
            raise StoreError(f"a snapshot has no set {set_name!r}; load one with `kb ingest`")
        return Snapshot() if db == BUNDLED else Snapshot(Path(db).expanduser())
    from kb.store.database import Database
    from kb.store.stored_set import StoredSet

    return StoredSet(Database(db, time_limit=time_limit), set_name)


def _own_database_is_filled() -> bool:
    if not own_database().exists():
        return False
    from kb.store.database import Database
    from kb.store.stored_set import filled_sets

    with Database(own_database()) as database:
        if database.revision() is None:
            return False
        with database.reading() as connection:
            return bool(filled_sets(connection))
