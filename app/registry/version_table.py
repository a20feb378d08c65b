"""Where a registry records its format.

A SQLite file is ours alone, and keeps Alembic's usual table. In PostgreSQL that one may belong to
another application, so demur has its own. Up to format 0003 it used the usual one there too.
"""

import sqlalchemy as sa

from demur.core.errors import OptionError

_USUAL, _OWN = "alembic_version", "demur_version"
_FIRST_TABLES = ("state", "blobs", "versions", "pieces", "aliases")


def version_table(connection: sa.Connection) -> str:
    is_ours = connection.dialect.name == "sqlite" or _uses_usual_table(connection)
    return _USUAL if is_ours else _OWN


def _uses_usual_table(connection: sa.Connection, schema: str | None = None) -> bool:
    tables = set(sa.inspect(connection).get_table_names(schema))
    return _OWN not in tables and tables.issuperset((_USUAL, *_FIRST_TABLES))


def claim_version_table(connection: sa.Connection, current: str | None) -> None:
    """Before a migration in PostgreSQL."""
    if _uses_usual_table(connection):
        connection.exec_driver_sql(f"ALTER TABLE {_USUAL} RENAME TO {_OWN}")
        connection.exec_driver_sql(f"ALTER INDEX IF EXISTS {_USUAL}_pkc RENAME TO {_OWN}_pkc")
    elif current is None and _uses_usual_table(connection, "public"):
        raise OptionError(
            "The schema public holds a registry, which an earlier demur put there whatever the "
            "URL's options said. Start once without the options. To move it after that, run "
            "`demur backup` without them and `demur restore` with them."
        )
