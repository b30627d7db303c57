"""The tables. The migrations create them; a test checks that the two agree."""

import struct
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

REVISION = "0002"
"""The newest migration. Comparing with it spares every command the import of Alembic."""
VERSION_TABLE = "kb_version"

_ELEMENTS = {2: (sa.SmallInteger, 21), 4: (sa.Integer, 23), 8: (sa.BigInteger, 20)}
"""By size in bytes: the SQL type, and PostgreSQL's number for it."""
_ARRAY_HEADER = struct.Struct(">5i")


class _ArrayBytes(FunctionElement):
    """An array column as bytes, which NumPy reads far faster than a driver builds a list."""

    inherit_cache = True

    def __init__(self, column: Any) -> None:
        super().__init__(column)
        self.type = column.type


@compiles(_ArrayBytes)
def _column_itself(element: _ArrayBytes, compiler: Any, **options: Any) -> str:
    return compiler.process(element.clauses, **options)


@compiles(_ArrayBytes, "postgresql")
def _array_send(element: _ArrayBytes, compiler: Any, **options: Any) -> str:
    return f"array_send({compiler.process(element.clauses, **options)})"


class IntegerArray(sa.types.TypeDecorator):
    """A NumPy vector: a native array in PostgreSQL, little-endian bytes in SQLite."""

    impl = sa.LargeBinary
    cache_ok = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self._wire = np.dtype([("size", ">i4"), ("value", f">i{size}")])

    def load_dialect_impl(self, dialect: sa.Dialect) -> Any:
        return postgresql.ARRAY(_ELEMENTS[self.size][0]) if dialect.name == "postgresql" else sa.LargeBinary()

    def column_expression(self, column: Any) -> Any:
        return _ArrayBytes(column)

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Any:
        return lambda data: None if data is None else self.decode(data, dialect.name)

    def encode(self, values: np.ndarray, dialect: str) -> bytes:
        if dialect != "postgresql":
            return values.astype(f"<i{self.size}").tobytes()
        elements = np.empty(len(values), self._wire)
        elements["size"], elements["value"] = self.size, values
        return _ARRAY_HEADER.pack(1, 0, _ELEMENTS[self.size][1], len(values), 1) + elements.tobytes()

    def decode(self, data: bytes, dialect: str) -> np.ndarray:
        if dialect != "postgresql":
            return np.frombuffer(data, f"<i{self.size}")
        return np.frombuffer(data[_ARRAY_HEADER.size :], self._wire)["value"].astype(f"i{self.size}")


def _set_id() -> sa.Column:
    return sa.Column("set_id", sa.Integer, primary_key=True, autoincrement=False)


def _key(name: str, kind: Any = sa.Integer) -> sa.Column:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> sa.Column:
    return sa.Column(name, kind, nullable=False)


metadata = sa.MetaData()

structure_set = sa.Table(
    "structure_set",
    metadata,
    _set_id(),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    _required("entries", sa.Integer),
    _required("chains", sa.Integer),
    _required("residues", sa.BigInteger),
    _required("stored_chains", sa.Integer),
    _required("checksum", sa.Text),
    _required("max_resolution", sa.Double),
    sa.Column("max_r_free", sa.Double),
    _required("max_identity", sa.Double),
    _required("unmerged_residues", sa.BigInteger),
)

entry = sa.Table(
    "entry",
    metadata,
    _set_id(),
    _key("entry_id"),
    _required("pdb_id", sa.Text),
    _required("part", sa.Text),
    _required("method", sa.Text),
    _required("resolution", sa.Double),
    sa.Column("r_free", sa.Double),
    sa.Column("revision", sa.Text),
    _required("content_hash", sa.Text),
    _required("source", sa.Text),
    _required("fingerprint", sa.Text),
    sa.UniqueConstraint("set_id", "pdb_id", "part"),
)

rejected_file = sa.Table(
    "rejected_file", metadata, _set_id(), _key("pdb_id", sa.Text), _required("fingerprint", sa.Text)
)
"""Archive files that fail the set's criteria, so that a sync need not read them again."""

chain = sa.Table(
    "chain",
    metadata,
    _set_id(),
    _key("chain_id"),
    _required("entry_id", sa.Integer),
    _required("name", sa.Text),
    _required("sequence", sa.Text),
    _required("representative", sa.Boolean),
    sa.Column("culled_by", sa.Integer),
)

chain_atoms = sa.Table(
    "chain_atoms", metadata, _set_id(), _key("chain_id"), _required("data", sa.LargeBinary)
)

chain_contacts = sa.Table(
    "chain_contacts",
    metadata,
    _set_id(),
    _key("chain_id"),
    _key("definition", sa.Text),
    _required("unbroken", sa.Boolean),
    _required("contacts", sa.Integer),
    _required("by_rank", IntegerArray(4)),
    _required("by_separation", IntegerArray(4)),
)

distance_counts = sa.Table(
    "distance_counts",
    metadata,
    _set_id(),
    _key("key"),
    _key("layer"),
    _required("separation", sa.Integer),
    _required("residue1", sa.Text),
    _required("via", sa.Text),
    _required("residue2", sa.Text),
    _required("digest", sa.BigInteger),
    _required("cells", IntegerArray(2)),
    _required("counts", IntegerArray(4)),
    _required("moments", IntegerArray(8)),
)

tally = sa.Table(
    "tally",
    metadata,
    _set_id(),
    _key("name", sa.Text),
    _key("layer"),
    _required("digest", sa.BigInteger),
    _required("shape", IntegerArray(4)),
    _required("cells", IntegerArray(4)),
    _required("counts", IntegerArray(8)),
)
