"""Changing a set: entries, cull and counts move together, in one transaction."""

import math
from collections import defaultdict, namedtuple
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, fields, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from kb.errors import StoreError
from kb.statistics.tallies import TALLIES
from kb.store.database import Database, bulk_insert
from kb.store.schema import chain, chain_atoms, entry, rejected_file, structure_set
from kb.store.stored_set import chain_with_entry, find_set, in_batches, read_packed_chains
from loaders import counts, tallies
from loaders.cull import REPRESENTATIVE, UNDECIDED, cull
from loaders.selection import Criteria, Entry, Outcome

_ENTRY_FIELDS = [column.name for column in entry.c][2:]
_StoredEntry = namedtuple("_StoredEntry", [column.name for column in entry.c])  # type: ignore[misc]
_CHAINS_AT_ONCE = 8000
_SMALL_CHANGE, _MERGE_SHARE = 0.03, 0.1
"""Shares of the set's residues: the most that one change, and that all together, may leave in recent rows."""


def _criteria_of(stored_set: Any) -> Criteria:
    return Criteria(*(getattr(stored_set, field.name) for field in fields(Criteria)))


def held_entries(
    database: Database, set_name: str, limits: Mapping[str, float | None]
) -> tuple[Criteria, Sequence[Any]]:
    """The criteria for a load, given the limits that the user has named, and the set's entries."""
    given: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
    if database.revision() is not None:
        with database.reading() as connection:
            stored = find_set(connection, set_name)
            if stored and stored.entries:
                criteria = replace(_criteria_of(stored), **given)
                _check_criteria(stored, criteria)
                return criteria, _entries(connection, stored.set_id)
    return Criteria(**given), []


def _entries(connection: sa.Connection, set_id: int) -> Sequence[Any]:
    return list(
        map(_StoredEntry._make, connection.execute(sa.select(entry).where(entry.c.set_id == set_id)).all())
    )


@contextmanager
def updating(
    database: Database, set_name: str, *, criteria: Criteria | None = None, jobs: int | None = None
) -> Iterator["SetUpdate"]:
    """Yield an update that is committed whole when the block ends. With `criteria`, the set may be new."""
    with database.writing() as connection:
        update = SetUpdate(connection, set_name, criteria, jobs)
        yield update
        update.finish()


class SetUpdate:
    """Entries to add and remove are gathered, and `finish` writes them."""

    def __init__(self, connection: sa.Connection, set_name: str, criteria: Criteria | None, jobs: int | None):
        self._connection, self._jobs = connection, jobs
        self._set = _open_set(connection, set_name, criteria)
        self._set_id: int = self._set.set_id
        self._criteria = criteria or _criteria_of(self._set)
        self._recull = False
        self._removed: list[int] = []
        self._moved: list[dict[str, Any]] = []
        self._rejected: dict[str, str] = {}
        self._parts: dict[str, dict[str, Any]] = defaultdict(dict)
        """By id and part: a stored row, or an `Entry` that is still to be written."""
        for row in _entries(connection, self._set_id):
            self._parts[row.pdb_id][row.part] = row

    def take(self, outcome: Outcome, *, overrule: bool = False) -> None:
        """Add a file's entries, or remember that it has none. `overrule` puts it before any held version."""
        for new in outcome.entries:
            self._add(new, overrule)
        name = outcome.job.file.name
        if name.pdb_id and not name.part and not outcome.entries and not outcome.failed:
            self._rejected[name.pdb_id] = outcome.job.fingerprint

    def _add(self, new: Entry, overrule: bool) -> None:
        """The set keeps the better version, whatever the order of arrival; a changed file replaces itself."""
        parts = self._parts[new.pdb_id]
        old = parts.get(new.part)
        if new.part and "" in parts:
            return
        if old is not None:
            replaces = overrule or old.source == new.source
            if replaces and old.content_hash == new.content_hash and not isinstance(old, Entry):
                self.note_moved(old.entry_id, new.source, new.fingerprint)
                return
            if not replaces and _version(old) >= _version(new):
                return
        for part in [new.part] if new.part else list(parts):
            self.remove(new.pdb_id, part)
        parts[new.part] = new

    def note_moved(self, entry_id: int, source: str, fingerprint: str) -> None:
        self._moved.append({"id": entry_id, "source": source, "fingerprint": fingerprint})

    def held(self, pdb_id: str) -> Any:
        """The whole entry that the set holds under this id, or None."""
        return self._parts[pdb_id].get("")

    def remove(self, pdb_id: str, part: str | None = None) -> bool:
        """Retract an entry, or one part of it. False if the set holds none."""
        parts = self._parts[pdb_id]
        gone = [parts.pop(name) for name in list(parts) if part in (None, name)]
        self._removed += [old.entry_id for old in gone if not isinstance(old, Entry)]
        return bool(gone)

    def set_max_identity(self, max_identity: float) -> None:
        self._criteria, self._recull = replace(self._criteria, max_identity=max_identity), True

    def finish(self) -> None:
        execute, set_id = self._connection.execute, self._set_id
        if self._moved:
            own = (entry.c.set_id == set_id) & (entry.c.entry_id == sa.bindparam("id"))
            execute(entry.update().where(own), self._moved)
        for batch in in_batches(list(self._rejected)):
            execute(
                rejected_file.delete().where(
                    rejected_file.c.set_id == set_id, rejected_file.c.pdb_id.in_(batch)
                )
            )
        bulk_insert(self._connection, rejected_file, ((set_id, *row) for row in self._rejected.items()))
        added = [new for parts in self._parts.values() for new in parts.values() if isinstance(new, Entry)]
        summary: dict[str, Any] = asdict(self._criteria)
        if added or self._removed or self._recull:
            summary |= self._write_chains(added)
        self._fill_missing_tallies()
        summary["entries"] = sum(map(bool, self._parts.values()))
        summary["checksum"] = counts.stored_checksum(self._connection, set_id)
        execute(structure_set.update().where(structure_set.c.set_id == set_id).values(summary))

    def _write_chains(self, added: Sequence[Entry]) -> dict[str, int]:
        connection, set_id = self._connection, self._set_id
        columns = (
            *chain.c["chain_id", "entry_id", "name", "sequence", "representative", "culled_by"],
            *entry.c["pdb_id", "part", "resolution", "r_free"],
        )
        query = sa.select(*columns).select_from(chain_with_entry).where(chain.c.set_id == set_id)
        stored = [_Member(*row) for row in connection.execute(query).all()]
        removed = set(self._removed)
        gone = [member for member in stored if member.entry_id in removed]
        first_entry = max((member.entry_id for member in stored), default=0) + 1
        first_chain = max((member.chain_id for member in stored), default=0) + 1
        arrivals = [(number, new, own) for number, new in enumerate(added, first_entry) for own in new.chains]
        fresh = {chain_id: own.data for chain_id, (_, _, own) in enumerate(arrivals, first_chain)}
        members = [member for member in stored if member.entry_id not in removed] + [
            _Member(
                chain_id,
                number,
                own.name,
                own.sequence,
                False,
                None,
                e.pdb_id,
                e.part,
                e.resolution,
                e.r_free,
            )
            for chain_id, (number, e, own) in enumerate(arrivals, first_chain)
        ]
        members.sort(key=_Member.rank)
        culled_by = self._cull(members)

        flips = [(member, -1) for member in gone if member.representative]
        for member, culler in zip(members, culled_by, strict=True):
            if member.representative != (culler is None):
                flips.append((member, -1 if member.representative else 1))
        representatives = [
            member for member, culler in zip(members, culled_by, strict=True) if culler is None
        ]
        residues = sum(len(member.sequence) for member in representatives)
        changed = sum(len(member.sequence) for member, _ in flips)
        unmerged = self._set.unmerged_residues + changed
        is_small = changed <= _SMALL_CHANGE * residues and unmerged <= _MERGE_SHARE * residues
        layer = counts.RECENT if is_small else counts.MERGED
        self._count({member.chain_id: sign for member, sign in flips}, fresh, layer)

        self._delete(self._removed, [member.chain_id for member in gone])
        entries = enumerate(added, first_entry)
        bulk_insert(
            connection, entry, ((set_id, n, *(getattr(e, f) for f in _ENTRY_FIELDS)) for n, e in entries)
        )
        self._write_members(members, culled_by, first_chain)
        return {
            "chains": len(representatives),
            "residues": residues,
            "stored_chains": len(members),
            "unmerged_residues": unmerged if layer == counts.RECENT else 0,
        }

    def _cull(self, members: Sequence["_Member"]) -> list[int | None]:
        """For each member, the id of the chain that culls it."""
        place = {member.chain_id: index for index, member in enumerate(members)}
        earlier = [
            REPRESENTATIVE if m.representative else place.get(m.culled_by or 0, UNDECIDED) for m in members
        ]
        if self._recull:
            earlier = [UNDECIDED] * len(members)
        verdicts = cull([member.sequence for member in members], earlier, self._criteria.max_identity)
        return [None if verdict == REPRESENTATIVE else members[verdict].chain_id for verdict in verdicts]

    def _count(self, signs: dict[int, int], fresh: dict[int, bytes], layer: int) -> None:
        connection, set_id = self._connection, self._set_id
        # A tally that the set lacks cannot be updated, only counted afresh.
        missing = tallies.missing_tallies(connection, set_id) if self._set.chains else []
        for changes in self._changes(signs, fresh):
            collect = tallies.start_counting(
                changes, [name for name in TALLIES if name not in missing], self._jobs
            )
            counts.write_distances(connection, set_id, changes, layer)
            self._write_atoms(fresh)
            tables = collect()
            tallies.write_contacts(
                connection, set_id, [c.chain_id for c in changes if c.sign < 0], tables.contacts
            )
            tallies.write_tallies(connection, set_id, tables.tallies, layer)
        self._write_atoms(fresh)

    def _write_atoms(self, fresh: dict[int, bytes]) -> None:
        bulk_insert(self._connection, chain_atoms, ((self._set_id, *record) for record in fresh.items()))
        fresh.clear()

    def _changes(self, signs: dict[int, int], fresh: dict[int, bytes]) -> Iterator[list[counts.Change]]:
        chain_ids = list(signs)
        for start in range(0, len(chain_ids), _CHAINS_AT_ONCE):
            batch = chain_ids[start : start + _CHAINS_AT_ONCE]
            stored = read_packed_chains(self._connection, self._set_id, [n for n in batch if n not in fresh])
            yield [counts.Change(n, signs[n], fresh[n] if n in fresh else next(stored)) for n in batch]

    def _fill_missing_tallies(self) -> None:
        connection, set_id = self._connection, self._set_id
        if missing := tallies.missing_tallies(connection, set_id):
            query = sa.select(chain.c.chain_id).where(chain.c.set_id == set_id, chain.c.representative)
            for changes in self._changes(dict.fromkeys(connection.scalars(query), 1), {}):
                tables = tallies.start_counting(changes, missing, self._jobs)()
                tallies.write_tallies(connection, set_id, tables.tallies, counts.MERGED)

    def _delete(self, entry_ids: Sequence[int], chain_ids: Sequence[int]) -> None:
        targets = (
            (entry.c.entry_id, entry_ids),
            (chain.c.chain_id, chain_ids),
            (chain_atoms.c.chain_id, chain_ids),
        )
        for column, ids in targets:
            for batch in in_batches(ids):
                rows = column.table.c.set_id == self._set_id, column.in_(batch)
                self._connection.execute(column.table.delete().where(*rows))

    def _write_members(
        self, members: Sequence["_Member"], culled_by: Sequence[int | None], first: int
    ) -> None:
        """Rewrite the chains whose verdict changed, and write the new ones, whose ids start at `first`."""
        changed = [
            (member, culler)
            for member, culler in zip(members, culled_by, strict=True)
            if member.chain_id >= first or member.culled_by != culler
        ]
        for batch in in_batches([member.chain_id for member, _ in changed if member.chain_id < first]):
            self._connection.execute(
                chain.delete().where(chain.c.set_id == self._set_id, chain.c.chain_id.in_(batch))
            )
        records = ((self._set_id, *member[:4], culler is None, culler) for member, culler in changed)
        bulk_insert(self._connection, chain, records)


class _Member(NamedTuple):
    """A chain as the cull sees it."""

    chain_id: int
    entry_id: int
    name: str
    sequence: str
    representative: bool
    culled_by: int | None
    pdb_id: str
    part: str
    resolution: float
    r_free: float | None

    def rank(self) -> tuple[float, float, str, str, str]:
        return self.resolution, self.r_free or math.inf, self.pdb_id, self.name, self.part


def _version(held: Any) -> tuple[str, str]:
    """The later revision wins; the hash only makes a tie come out the same in any order."""
    return held.revision or "", held.content_hash


def _open_set(connection: sa.Connection, name: str, criteria: Criteria | None) -> Any:
    found = find_set(connection, name)
    if found is not None:
        if criteria and found.entries:
            _check_criteria(found, criteria)
        return found
    if criteria is None:
        raise StoreError(f"there is no set {name!r}")
    set_id = (connection.scalar(sa.select(sa.func.max(structure_set.c.set_id))) or 0) + 1
    sizes = dict.fromkeys(["entries", "chains", "residues", "stored_chains", "unmerged_residues"], 0)
    connection.execute(
        structure_set.insert().values(set_id=set_id, name=name, checksum="", **sizes, **asdict(criteria))
    )
    return find_set(connection, name)


def _check_criteria(stored_set: Any, wanted: Criteria) -> None:
    for field, own, asked in zip(
        fields(Criteria), astuple(_criteria_of(stored_set)), astuple(wanted), strict=True
    ):
        if own != asked:
            option = f"--{field.name.replace('_', '-')}"
            remedy = ", or change it with `kb cull`" if field.name == "max_identity" else ""
            raise StoreError(
                f"set {stored_set.name!r} was loaded with {f'{option} {own:g}' if own else f'no {option}'}; "
                f"load into another set with --set{remedy}"
            )
