"""Models, versions, aliases and keys in SQLite or PostgreSQL."""
