"""What differs between SQLite and PostgreSQL: how to connect, and what their errors mean."""

import sqlite3
import time
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from demur.core.errors import MissingExtraError, OptionError

_WAIT_SECONDS = 10.0  # for a lock or a pooled connection, so that a caller fails rather than hangs
_WAIT_MS = int(_WAIT_SECONDS * 1000)

# These make a PostgreSQL server that has vanished show within seconds. The URL may override them.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": 5,
    "tcp_user_timeout": _WAIT_MS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}

# What to do about an error, by how SQLite's error name or PostgreSQL's SQLSTATE starts.
_ADVICE = {
    ("SQLITE_FULL", "SQLITE_IOERR", "53100"): "Its disk may be full. Make room, and try again",
    ("SQLITE_CORRUPT", "SQLITE_NOTADB"): "Move its file away, and restore a backup",
    ("SQLITE_READONLY", "SQLITE_CANTOPEN", "42501"): "Check that demur may write to it",
    ("55P03", "40P01"): "Something else holds a lock on it. Try again once that has ended",
    ("42P07",): "Give demur a schema of its own: add ?options=-csearch_path%3Ddemur to the URL",
    ("3F000",): "Create the schema that the search_path names",
}


def connect(location: str | Path) -> tuple[sa.Engine, Path | None]:
    """Return an engine for a URL or a SQLite file, and that file's path (None for PostgreSQL)."""
    url = _parse_url(location)
    if url.get_backend_name() == "sqlite" and url.database:
        path = Path(url.database)
        return _sqlite_engine(url, path), path
    if url.get_backend_name() == "postgresql":
        return _postgresql_engine(url), None
    raise OptionError("DEMUR_DATABASE_URL must be sqlite:///FILE or postgresql://...")


def _parse_url(location: str | Path) -> sa.URL:
    """Return the location as a URL. Text that is no URL gets the backend "unknown"."""
    if isinstance(location, Path):  # not parsed as text, where ? and % mean something
        return sa.URL.create("sqlite", database=str(location))
    try:
        return sa.make_url(location.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        return sa.make_url("unknown://")


def ensure_private_file(path: Path) -> Path:
    """Create the file and its folder, for their owner alone, if they are missing. Return `path`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing an existing file would drop this process's locks on it
        path.touch(mode=0o600)
    return path


def explain_error(error: Exception) -> str:
    """Return a message with the first line of the driver's error, and what to do about it."""
    original = getattr(error, "orig", error)
    code = getattr(original, "sqlite_errorname", None) or getattr(original, "sqlstate", None) or ""
    advice = next((text for codes, text in _ADVICE.items() if code.startswith(codes)), "Try again")
    cause = str(original).partition("\n")[0].rstrip(".")
    return f"The registry cannot be used: {cause}. {advice}."


def _sqlite_engine(url: sa.URL, path: Path) -> sa.Engine:
    """Return an engine for a SQLite file, which is created if it is missing.

    It keeps the rollback journal: writes are rare, and WAL is unsafe on some mounts and versions.
    """
    ensure_private_file(path)
    engine = sa.create_engine(
        url,
        # Without an isolation level, the driver leaves it to `begin` to start transactions.
        connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        pool_timeout=_WAIT_SECONDS,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def overwrite_deleted(driver: sqlite3.Connection, _: object) -> None:
        """Zero whatever is freed. Any write may move a row, and leave a copy that outlasts it."""
        driver.execute("PRAGMA secure_delete=ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        """Start a transaction, as the execution options `write` and `migrating` ask."""
        options = connection.get_execution_options()
        if options.get("migrating"):
            connection.exec_driver_sql("PRAGMA foreign_keys=0")
            # This takes effect in a new file. Deleted weights then leave the disk.
            connection.exec_driver_sql("PRAGMA auto_vacuum=FULL")
        else:
            connection.exec_driver_sql("PRAGMA foreign_keys=1")
        if options.get("write"):
            _begin_writing(connection)
        else:
            connection.exec_driver_sql("BEGIN")

    return engine


def _begin_writing(connection: sa.Connection) -> None:
    """Start a SQLite transaction with the write lock, trying for it every millisecond.

    SQLite's own wait backs off to ten tries a second, which a busy decision log would starve.
    """
    deadline = time.monotonic() + _WAIT_SECONDS
    script = f"PRAGMA busy_timeout=1; BEGIN IMMEDIATE; PRAGMA busy_timeout={_WAIT_MS}"
    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
    while True:
        try:
            driver.executescript(script)
            return
        except sqlite3.Error as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                connection.invalidate()  # its busy_timeout is still the short one
                raise sa.exc.OperationalError(script, None, error) from error


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    """Return an engine for PostgreSQL, which also works behind PgBouncer."""
    options = {name: value for name, value in _POSTGRESQL_DEFAULTS.items() if name not in url.query}
    try:
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            # Under PgBouncer, the next transaction may run where nothing has been prepared.
            connect_args=options | {"prepare_threshold": None},
            pool_pre_ping=True,
            pool_timeout=_WAIT_SECONDS,
            hide_parameters=True,
        )
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        """Set timeouts, so that a replica that vanishes in mid-change cannot block the others.

        Each transaction sets them, since PgBouncer refuses start-up options and shares sessions.
        """
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = {_WAIT_MS}; "
            "SET LOCAL idle_in_transaction_session_timeout = '120s'"
        )

    return engine
