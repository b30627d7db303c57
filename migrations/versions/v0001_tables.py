"""Sets, entries, chains and counts."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def _array(element: Any) -> Any:
    return sa.LargeBinary().with_variant(postgresql.ARRAY(element), "postgresql")


def _table(name: str, key: list[str], columns: dict[str, Any], *extra: Any) -> None:
    optional = ("max_r_free", "r_free", "revision", "culled_by")
    op.create_table(
        name,
        *(
            sa.Column(column, kind, nullable=column in optional, autoincrement=False)
            for column, kind in ({"set_id": sa.Integer} | columns).items()
        ),
        sa.PrimaryKeyConstraint("set_id", *key),
        *extra,
    )


def upgrade() -> None:
    integer, big, text, real = sa.Integer, sa.BigInteger, sa.Text, sa.Double
    _table(
        "structure_set",
        [],
        {"name": text, "entries": integer, "chains": integer, "residues": big, "stored_chains": integer}
        | {"checksum": text, "max_resolution": real, "max_r_free": real, "max_identity": real}
        | {"unmerged_residues": big},
        sa.UniqueConstraint("name"),
    )
    _table(
        "entry",
        ["entry_id"],
        {"entry_id": integer, "pdb_id": text, "part": text, "method": text, "resolution": real}
        | {"r_free": real, "revision": text, "content_hash": text, "source": text, "fingerprint": text},
        sa.UniqueConstraint("set_id", "pdb_id", "part"),
    )
    _table(
        "chain",
        ["chain_id"],
        {"chain_id": integer, "entry_id": integer, "name": text, "sequence": text}
        | {"representative": sa.Boolean, "culled_by": integer},
    )
    _table("rejected_file", ["pdb_id"], {"pdb_id": text, "fingerprint": text})
    _table("chain_atoms", ["chain_id"], {"chain_id": integer, "data": sa.LargeBinary})
    _table(
        "chain_contacts",
        ["chain_id", "definition"],
        {"chain_id": integer, "definition": text, "unbroken": sa.Boolean, "contacts": integer}
        | {"by_rank": _array(integer), "by_separation": _array(integer)},
    )
    _table(
        "distance_counts",
        ["key", "layer"],
        {"key": integer, "layer": integer, "separation": integer, "residue1": text, "via": text}
        | {"residue2": text, "digest": big, "cells": _array(sa.SmallInteger), "counts": _array(integer)}
        | {"moments": _array(big)},
    )
    _table("tally", ["name"], {"name": text, "shape": _array(integer), "counts": _array(big)})
    if op.get_bind().dialect.name == "postgresql":
        # PostgreSQL's compression would take longer than the rest of a load.
        op.execute("ALTER TABLE chain_atoms ALTER data SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE tally ALTER counts SET STORAGE EXTERNAL")
        for column in ("cells", "counts", "moments"):
            op.execute(f"ALTER TABLE distance_counts ALTER {column} SET STORAGE EXTERNAL")
        op.execute("ALTER TABLE distance_counts SET (toast_tuple_target = 8160)")
        cells = "SELECT d.*, cell, n FROM distance_counts d, unnest(cells, counts) AS u(cell, n)"
    else:
        cells = f"""
            WITH RECURSIVE place(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM place WHERE i < 14999)
            SELECT d.*, {_sqlite_element("cells", 2)} AS cell, {_sqlite_element("counts", 4)} AS n
            FROM distance_counts d CROSS JOIN place WHERE i < length(cells) / 2"""
    op.execute(f"""
        CREATE VIEW distance_bin AS
        SELECT s.name AS set_name, separation, residue1, via, residue2,
            {_atom("cell / 1000 % 5")} AS atom1, {_atom("cell / 200 % 5")} AS atom2,
            CASE cell / 5000 WHEN 0 THEN 'coil' WHEN 1 THEN 'helix' ELSE 'strand' END AS secondary,
            cell % 200 AS bin, sum(n) AS count
        FROM ({cells}) c JOIN structure_set s ON s.set_id = c.set_id
        GROUP BY s.name, separation, residue1, via, residue2, cell
        HAVING sum(n) <> 0""")


def _atom(slot: str) -> str:
    return f"CASE {slot} WHEN 0 THEN 'N' WHEN 1 THEN 'CA' WHEN 2 THEN 'C' WHEN 3 THEN 'O' ELSE 'CB' END"


def _sqlite_element(column: str, size: int) -> str:
    """Element `i` of a blob of signed little-endian integers, put together from its hexadecimal digits."""
    digits = (
        f"(instr('123456789ABCDEF', substr(hex(substr({column}, {size} * i + {place // 2 + 1}, 1)), "
        f"{2 - place % 2}, 1)) << {4 * place})"
        for place in range(2 * size)
    )
    unused = 64 - 8 * size
    return f"((({' + '.join(digits)}) << {unused}) >> {unused})"
