"""Create the role `kb_reader`, which may read the knowledge base and nothing more, or reset its password.

Connects as the owner, to $KB_DATABASE_URL, and takes the role's password from $KB_READER_PASSWORD.
"""

import os
import sys

import psycopg
from psycopg import sql

ROLE = "kb_reader"
STATEMENTS = """
    ALTER ROLE {role} LOGIN PASSWORD {password};
    ALTER ROLE {role} SET default_transaction_read_only = on;
    GRANT USAGE ON SCHEMA public TO {role};
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO {role};
"""


def create_reader(url: str, password: str) -> None:
    role = sql.Identifier(ROLE)
    with psycopg.connect(url) as connection:
        if not connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [ROLE]).fetchone():
            connection.execute(sql.SQL("CREATE ROLE {}").format(role))
        # Hashed here, so that no server log can hold the password.
        hashed = connection.pgconn.encrypt_password(password.encode(), ROLE.encode()).decode()
        connection.execute(sql.SQL(STATEMENTS).format(role=role, password=hashed))


if __name__ == "__main__":
    for name in ("KB_DATABASE_URL", "KB_READER_PASSWORD"):
        if not os.environ.get(name):
            sys.exit(f"Set {name}, in the environment or in .env.")
    try:
        create_reader(os.environ["KB_DATABASE_URL"], os.environ["KB_READER_PASSWORD"])
    except psycopg.Error as error:
        sys.exit(f"Cannot set up {ROLE}: {error}")
    print(f"{ROLE} may read the knowledge base.")
