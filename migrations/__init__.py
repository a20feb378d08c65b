"""The registry's Alembic migrations."""
