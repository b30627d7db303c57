"""Runs the migrations on the connection, and within the transaction, that `kb.store.database` supplies."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
