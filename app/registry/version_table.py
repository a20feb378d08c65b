"""Where a registry records its format.

A SQLite file is demur's alone, and keeps Alembic's usual table. In PostgreSQL that one may belong
to another application, so demur has its own. A PostgreSQL registry that has the usual one is given
demur's when it is migrated.
"""

import sqlalchemy as sa

from demur.core.errors import OptionError

_ALEMBIC_TABLE = "alembic_version"
_DEMUR_TABLE = "demur_version"
# Every registry has these tables, so they tell a registry from another application's tables.
_REGISTRY_TABLES = ("state", "blobs", "versions", "pieces", "aliases")


def version_table(connection: sa.Connection) -> str:
    """Return the name of the table in which this registry records its format."""
    if connection.dialect.name == "sqlite" or _uses_alembic_table(connection):
        return _ALEMBIC_TABLE
    return _DEMUR_TABLE


def _uses_alembic_table(connection: sa.Connection, schema: str | None = None) -> bool:
    """Return whether a schema holds a registry that records its format in Alembic's usual table."""
    tables = set(sa.inspect(connection).get_table_names(schema))
    return _DEMUR_TABLE not in tables and tables.issuperset((_ALEMBIC_TABLE, *_REGISTRY_TABLES))


def claim_version_table(connection: sa.Connection, current_format: str | None) -> None:
    """Give a PostgreSQL registry's version table demur's name, before a migration.

    Refuse to start an empty registry if the schema `public` holds the one that was probably meant.
    """
    if _uses_alembic_table(connection):
        connection.exec_driver_sql(f"ALTER TABLE {_ALEMBIC_TABLE} RENAME TO {_DEMUR_TABLE}")
        connection.exec_driver_sql(
            f"ALTER INDEX IF EXISTS {_ALEMBIC_TABLE}_pkc RENAME TO {_DEMUR_TABLE}_pkc"
        )
    elif current_format is None and _uses_alembic_table(connection, "public"):
        raise OptionError(
            "The schema public holds a registry, which an earlier demur put there whatever the "
            "URL's options said. Start once without the options. To move it after that, run "
            "`demur backup` without them and `demur restore` with them."
        )
