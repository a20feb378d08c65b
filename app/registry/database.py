"""Connections, transactions and migrations."""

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
from demur.core.errors import MissingExtraError, OptionError
from demur.core.files import write_whole

_PATIENCE = 10.0  # seconds that a transaction waits for a lock
_MIGRATION_LOCK = 0x64656D7572
_ADVICE = (  # by how SQLite's error name or PostgreSQL's SQLSTATE starts
    (("SQLITE_FULL", "SQLITE_IOERR", "53100"), "Its disk may be full. Make room, and try again"),
    (("SQLITE_CORRUPT", "SQLITE_NOTADB"), "Move its file away, and restore a backup"),
    (("SQLITE_READONLY", "SQLITE_CANTOPEN", "42501"), "Check that demur may write to it"),
)


class Database:
    def __init__(self, place: str | Path) -> None:
        """`place` is a URL, or a SQLite file."""
        address = _address(place)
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
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise UnavailableError(_advice(error)) from error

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
            if self.path and current not in (None, formats()[0]):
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


def _address(place: str | Path) -> sa.URL:
    if isinstance(place, Path):  # not by way of a URL, where ? and % mean something
        return sa.URL.create("sqlite", database=str(place))
    try:
        return sa.make_url(place.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        return sa.make_url("unknown://")


def _alembic(connection: sa.Connection | None = None) -> Any:
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(files("demur.migrations")).replace("%", "%%"))
    return settings


@cache
def formats() -> tuple[str, ...]:
    """Those that this release can read, newest first."""
    from alembic.script import ScriptDirectory

    return tuple(one.revision for one in ScriptDirectory.from_config(_alembic()).walk_revisions())


def _format_of(connection: sa.Connection) -> str | None:
    from alembic.migration import MigrationContext

    current = MigrationContext.configure(connection).get_current_revision()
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


def private_file(path: Path) -> Path:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing an existing file would drop this process's locks on it
        path.touch(mode=0o600)
    return path


def _advice(error: Exception) -> str:
    """The driver's own words, and what to do about them."""
    original = getattr(error, "orig", error)
    code = getattr(original, "sqlite_errorname", None) or getattr(original, "sqlstate", None) or ""
    advice = next((text for start, text in _ADVICE if code.startswith(start)), "Try again")
    cause = str(original).partition("\n")[0].rstrip(".")
    return f"The registry cannot be used: {cause}. {advice}."


def _sqlite(address: sa.URL, path: Path) -> sa.Engine:
    """With the rollback journal: writes are rare, and WAL is unsafe on some mounts and versions."""
    private_file(path)
    options = {"timeout": _PATIENCE, "isolation_level": None}
    engine = sa.create_engine(
        address, connect_args=options, pool_timeout=_PATIENCE, hide_parameters=True
    )

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        given = connection.get_execution_options()
        connection.exec_driver_sql(f"PRAGMA foreign_keys={int(not given.get('migrating'))}")
        if given.get("migrating"):  # holds for a new file: deleted weights then leave the disk
            connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if given.get("write") else "BEGIN")

    return engine


def _postgresql(address: sa.URL) -> sa.Engine:
    patience = int(_PATIENCE * 1000)
    options = {
        "connect_timeout": 5,
        "tcp_user_timeout": patience,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        # A replica that vanishes in mid-change must not hold the others' changes up for good.
        "options": f"-c lock_timeout={patience} -c idle_in_transaction_session_timeout=120s",
    }
    try:
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            connect_args=options,
            pool_pre_ping=True,
            pool_timeout=_PATIENCE,
            hide_parameters=True,
        )
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
