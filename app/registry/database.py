"""The registry's database: its transactions, and its migrations.

A registry's *format* is the id of the last Alembic migration that was run on it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from demur.app.errors import UnavailableError
from demur.app.registry import tables
from demur.app.registry.engines import connect, ensure_private_file, explain_error
from demur.app.registry.version_table import claim_version_table, version_table
from demur.core.files import write_whole

_MIGRATION_LOCK = 0x64656D7572  # "demur" in ASCII, as the id of a PostgreSQL advisory lock


class Database:
    """A SQLite or PostgreSQL database, given by its URL or by the path of a SQLite file.

    `path` is the SQLite file, and is None for PostgreSQL.
    """

    def __init__(self, location: str | Path) -> None:
        self.engine, self.path = connect(location)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a read-only transaction that sees one consistent state."""
        options = {} if self.path else {"isolation_level": "REPEATABLE READ"}
        with self.transaction(**options) as connection:
            yield connection

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """Open a write that raises the revision, which makes the workers refresh their caches.

        Such writes run one at a time, since each begins by updating the same row.
        """
        with self.transaction(write=True) as connection:
            connection.execute(tables.state.update().values(revision=tables.state.c.revision + 1))
            yield connection

    @contextmanager
    def transaction(self, **options: Any) -> Iterator[sa.Connection]:
        """Open a transaction, which commits unless its block raises. Pass `write=True` to write.

        `options` are SQLAlchemy's execution options. A failure of the database becomes an
        `UnavailableError`, but a broken constraint is raised as it is.
        """
        try:
            with (
                self.engine.connect().execution_options(**options) as connection,
                connection.begin(),
            ):
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise UnavailableError(explain_error(error)) from error

    def revision(self) -> int:
        """Return how many `changing` transactions have been committed."""
        with self.transaction() as connection:
            return int(connection.execute(sa.select(tables.state.c.revision)).scalar_one())

    def format(self) -> str | None:
        """Return the registry's format, or None if there are no tables yet."""
        with self.reading() as connection:
            return _format_of(connection)

    def migrate(self) -> None:
        """Bring the tables up to date, in one transaction that other starting processes wait for.

        A SQLite registry is first copied into the folder `backups`.
        """
        from alembic import command

        newest = formats()[0]
        if self.format() == newest:  # checked without a write, which a full disk would refuse
            return
        with self.transaction(write=True, migrating=True) as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            current = _format_of(connection)
            if not self.path:
                claim_version_table(connection, current)
            elif current not in (None, newest):
                self.copy_to(spare_copy_path(self.path.parent, f"format-{current}"))
            command.upgrade(_alembic(connection), "head")

    def copy_to(self, path: Path) -> None:
        """Copy a SQLite registry to `path`, as it stands between two transactions."""
        try:
            with (
                write_whole(path) as draft,
                self.reading() as connection,
                closing(sqlite3.connect(ensure_private_file(draft))) as copy,
            ):
                _format_of(connection)  # takes the lock, for which `backup` would wait for ever
                cast(sqlite3.Connection, connection.connection.driver_connection).backup(copy)
        except sqlite3.Error as error:
            raise UnavailableError(
                f"The registry cannot be copied into {path.parent}: {error}."
            ) from error

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()


def _alembic(connection: sa.Connection | None = None) -> Any:
    """Return Alembic's configuration. Without a connection, it can only list the migrations."""
    from alembic.config import Config

    table = None if connection is None else version_table(connection)
    config = Config(attributes={"connection": connection, "version_table": table})
    location = str(files("demur.migrations")).replace("%", "%%")  # Alembic interpolates at a %
    config.set_main_option("script_location", location)
    return config


@cache
def formats() -> tuple[str, ...]:
    """Return the registry formats that this release can read, newest first."""
    from alembic.script import ScriptDirectory

    migrations = ScriptDirectory.from_config(_alembic()).walk_revisions()
    return tuple(migration.revision for migration in migrations)


def _format_of(connection: sa.Connection) -> str | None:
    """Return the registry's format, or None if it has no tables. Refuse an unknown format."""
    from alembic.migration import MigrationContext

    options = {"version_table": version_table(connection)}
    current = MigrationContext.configure(connection, opts=options).get_current_revision()
    if current not in (None, *formats()):
        raise UnavailableError(
            f"The registry has format {current}, and this demur reads up to format "
            f"{formats()[0]}. Upgrade demur, or restore the backup made before the upgrade."
        )
    return current


def spare_copy_path(data_dir: Path, label: str) -> Path:
    """Return a new path at which to save the registry before a migration or a restore."""
    folder = data_dir / "backups"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{label}.db"


def timestamp(seconds: float) -> str:
    """Return a stored time, in seconds since 1970, as ISO 8601 text in UTC."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
