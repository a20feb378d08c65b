"""Connections, transactions and migrations."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from demur.app.errors import UnavailableError
from demur.app.registry import tables
from demur.core.errors import MissingExtraError, OptionError

_PATIENCE = 10.0  # seconds that a transaction waits for a lock
_MIGRATION_LOCK = 0x64656D7572


class Database:
    def __init__(self, url: str) -> None:
        try:
            address = sa.make_url(url.replace("postgres://", "postgresql://", 1))
        except (sa.exc.ArgumentError, ValueError):
            address = sa.make_url("unknown://")
        self.path: Path | None = None  # for SQLite
        if address.get_backend_name() == "sqlite" and address.database:
            self.path = Path(address.database)
            self.engine = _sqlite(address, self.path)
        elif address.get_backend_name() == "postgresql":
            self.engine = _postgresql(address)
        else:
            raise OptionError("DEMUR_DATABASE_URL must be sqlite:///FILE or postgresql://...")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """One consistent view."""
        options = {} if self.path else {"isolation_level": "REPEATABLE READ"}
        with self.transaction(**options) as connection:
            yield connection

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """A change that workers must hear of. Such changes run one after another."""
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
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            raise UnavailableError(f"The registry cannot be used: {cause}. Try again.") from error

    def revision(self) -> int:
        with self.transaction() as connection:
            return int(connection.execute(sa.select(tables.state.c.revision)).scalar_one())

    def migrate(self) -> None:
        """Bring the tables up to date, in one transaction that other starters wait for."""
        from alembic import command, config, migration, script

        settings = config.Config()
        settings.set_main_option(
            "script_location", str(files("demur.migrations")).replace("%", "%%")
        )
        known = [
            one.revision for one in script.ScriptDirectory.from_config(settings).walk_revisions()
        ]
        with self.transaction(write=True, migrating=True) as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            current = migration.MigrationContext.configure(connection).get_current_revision()
            if current not in (None, *known):
                raise UnavailableError(
                    f"The registry has format {current}, and this demur reads up to format "
                    f"{known[0]}. Upgrade demur, or restore the backup made before the upgrade."
                )
            if current != known[0]:
                settings.attributes["connection"] = connection
                command.upgrade(settings, "head")
        self.engine.dispose()  # that connection had its foreign keys off


def _sqlite(address: sa.URL, path: Path) -> sa.Engine:
    """With the rollback journal: writes are rare, and WAL is unsafe on some mounts and versions."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    options = {"timeout": _PATIENCE, "isolation_level": None}
    engine = sa.create_engine(address, connect_args=options, hide_parameters=True)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        given = connection.get_execution_options()
        connection.exec_driver_sql(f"PRAGMA foreign_keys={int(not given.get('migrating'))}")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if given.get("write") else "BEGIN")

    return engine


def _postgresql(address: sa.URL) -> sa.Engine:
    patience = int(_PATIENCE * 1000)
    options = {
        "connect_timeout": 5,
        "tcp_user_timeout": patience,
        "options": f"-c lock_timeout={patience}",
    }
    try:
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            connect_args=options,
            pool_pre_ping=True,
            hide_parameters=True,
        )
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
