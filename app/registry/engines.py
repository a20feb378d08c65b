"""What differs between SQLite and PostgreSQL: connecting, and what their errors mean."""

import sqlite3
import time
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from demur.core.errors import MissingExtraError, OptionError

_PATIENCE = 10.0  # seconds that a transaction waits for a lock
_ADVICE = (  # by how SQLite's error name or PostgreSQL's SQLSTATE starts
    (("SQLITE_FULL", "SQLITE_IOERR", "53100"), "Its disk may be full. Make room, and try again"),
    (("SQLITE_CORRUPT", "SQLITE_NOTADB"), "Move its file away, and restore a backup"),
    (("SQLITE_READONLY", "SQLITE_CANTOPEN", "42501"), "Check that demur may write to it"),
    (("42P07",), "Give demur a schema of its own: add ?options=-csearch_path%3Ddemur to the URL"),
    (("3F000",), "Create the schema that the search_path names"),
)


def connect(place: str | Path) -> tuple[sa.Engine, Path | None]:
    """`place` is a URL, or a SQLite file. With the engine comes that file, if there is one."""
    address = _address(place)
    if address.get_backend_name() == "sqlite" and address.database:
        return _sqlite(address, Path(address.database)), Path(address.database)
    if address.get_backend_name() == "postgresql":
        return _postgresql(address), None
    raise OptionError("DEMUR_DATABASE_URL must be sqlite:///FILE or postgresql://...")


def _address(place: str | Path) -> sa.URL:
    if isinstance(place, Path):  # not by way of a URL, where ? and % mean something
        return sa.URL.create("sqlite", database=str(place))
    try:
        return sa.make_url(place.replace("postgres://", "postgresql://", 1))
    except (sa.exc.ArgumentError, ValueError):
        return sa.make_url("unknown://")


def private_file(path: Path) -> Path:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():  # closing an existing file would drop this process's locks on it
        path.touch(mode=0o600)
    return path


def advice(error: Exception) -> str:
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
        if given.get("write"):
            _begin_writing(connection)
        else:
            connection.exec_driver_sql("BEGIN")

    return engine


def _begin_writing(connection: sa.Connection) -> None:
    """SQLite's own wait backs off to ten tries a second, which a busy decision log would starve."""
    deadline = time.monotonic() + _PATIENCE
    script = f"PRAGMA busy_timeout=1; BEGIN IMMEDIATE; PRAGMA busy_timeout={_PATIENCE * 1000:.0f}"
    driver = cast(sqlite3.Connection, connection.connection.driver_connection)
    while True:
        try:
            driver.executescript(script)
            return
        except sqlite3.Error as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                connection.invalidate()  # its busy_timeout is still the short one
                raise sa.exc.OperationalError(script, None, error) from error


def _postgresql(address: sa.URL) -> sa.Engine:
    patience = int(_PATIENCE * 1000)
    defaults = {
        "connect_timeout": 5,
        "tcp_user_timeout": patience,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
    }
    options = {name: value for name, value in defaults.items() if name not in address.query}
    try:
        engine = sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            # Under PgBouncer, the next transaction may run where nothing has been prepared.
            connect_args=options | {"prepare_threshold": None},
            pool_pre_ping=True,
            pool_timeout=_PATIENCE,
            hide_parameters=True,
        )
    except ImportError as error:
        raise MissingExtraError("PostgreSQL", "postgres") from error

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        """A replica that vanishes in mid-change must not hold the others' changes up for good.

        Set for each transaction, since PgBouncer refuses start-up options and shares sessions.
        """
        connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = {patience}; "
            "SET LOCAL idle_in_transaction_session_timeout = '120s'"
        )

    return engine
