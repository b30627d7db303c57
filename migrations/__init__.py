"""Alembic migrations, installed as `kb.migrations`."""
