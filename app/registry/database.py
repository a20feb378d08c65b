"""Transactions and migrations."""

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
from demur.app.registry.engines import advice, connect, private_file
from demur.app.registry.version_table import claim_version_table, version_table
from demur.core.files import write_whole

_MIGRATION_LOCK = 0x64656D7572


class Database:
    def __init__(self, place: str | Path) -> None:
        self.engine, self.path = connect(place)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A read-only transaction that sees one consistent state."""
        options = {} if self.path else {"isolation_level": "REPEATABLE READ"}
        with self.transaction(**options) as connection:
            yield connection

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """A write that makes the workers refresh their caches. Such writes run one at a time."""
        with self.transaction(write=True) as connection:
            connection.execute(tables.state.update().values(revision=tables.state.c.revision + 1))
            yield connection

    @contextmanager
    def transaction(self, **options: Any) -> Iterator[sa.Connection]:
        """Pass `write=True` to write."""
        try:
            with (
                self.engine.connect().execution_options(**options) as connection,
                connection.begin(),
            ):
                yield connection
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise UnavailableError(advice(error)) from error

    def revision(self) -> int:
        with self.transaction() as connection:
            return int(connection.execute(sa.select(tables.state.c.revision)).scalar_one())

    def format(self) -> str | None:
        """The last migration that was run; None if there are no tables yet."""
        with self.reading() as connection:
            return _format_of(connection)

    def migrate(self) -> None:
        """Bring the tables up to date, in one transaction that other starters wait for."""
        from alembic import command

        if self.format() == formats()[0]:  # without a write, which a full disk would refuse
            return
        with self.transaction(write=True, migrating=True) as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            current = _format_of(connection)
            if not self.path:
                claim_version_table(connection, current)
            elif current not in (None, formats()[0]):
                self.copy_to(spare_copy(self.path.parent, f"format-{current}"))
            command.upgrade(_alembic(connection), "head")

    def copy_to(self, path: Path) -> None:
        """A SQLite registry as it stands between two transactions."""
        try:
            with (
                write_whole(path) as draft,
                self.reading() as connection,
                closing(sqlite3.connect(private_file(draft))) as copy,
            ):
                _format_of(connection)  # takes the lock, for which `backup` would wait for ever
                cast(sqlite3.Connection, connection.connection.driver_connection).backup(copy)
        except sqlite3.Error as error:
            raise UnavailableError(
                f"The registry cannot be copied into {path.parent}: {error}."
            ) from error

    def close(self) -> None:
        self.engine.dispose()


def _alembic(connection: sa.Connection | None = None) -> Any:
    from alembic.config import Config

    table = connection and version_table(connection)
    settings = Config(attributes={"connection": connection, "version_table": table})
    settings.set_main_option("script_location", str(files("demur.migrations")).replace("%", "%%"))
    return settings


@cache
def formats() -> tuple[str, ...]:
    """The registry formats that this release can read, newest first."""
    from alembic.script import ScriptDirectory

    return tuple(one.revision for one in ScriptDirectory.from_config(_alembic()).walk_revisions())


def _format_of(connection: sa.Connection) -> str | None:
    from alembic.migration import MigrationContext

    options = {"version_table": version_table(connection)}
    current = MigrationContext.configure(connection, opts=options).get_current_revision()
    if current not in (None, *formats()):
        raise UnavailableError(
            f"The registry has format {current}, and this demur reads up to format "
            f"{formats()[0]}. Upgrade demur, or restore the backup made before the upgrade."
        )
    return current


def spare_copy(folder: Path, label: str) -> Path:
    """Where to keep the registry before a migration or a restore rewrites it."""
    (folder / "backups").mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / "backups" / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{label}.db"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
