"""Sparse, layered tallies, which the large non-local tables need.

The table starts empty: in the same transaction, `kb db upgrade` counts every tally from the stored chains.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0002"
down_revision = "0001"


def _array(name: str, element: Any) -> sa.Column:
    return sa.Column(
        name, sa.LargeBinary().with_variant(postgresql.ARRAY(element), "postgresql"), nullable=False
    )


def upgrade() -> None:
    op.drop_table("tally")
    op.create_table(
        "tally",
        sa.Column("set_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("layer", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.BigInteger, nullable=False),
        _array("shape", sa.Integer),
        _array("cells", sa.Integer),
        _array("counts", sa.BigInteger),
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE tally ALTER cells SET STORAGE EXTERNAL, ALTER counts SET STORAGE EXTERNAL")
