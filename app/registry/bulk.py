"""Writes of many rows, where SQLite and PostgreSQL each have their own way."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from demur.app.registry.database import Database


def insert_many(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: list[tuple[Any, ...]]
) -> None:
    """Of values that the driver takes as they are. SQLAlchemy's own way is several times slower."""
    target = f"{table.name} ({', '.join(columns)})"
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(columns))
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({marks})", rows)
        return
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    replace: Sequence[str] = (),
    add: Sequence[str] = (),
    where: sa.ColumnElement[bool] | None = None,
) -> None:
    """A row that is there already stays, except for the columns to `replace` or to `add` to."""
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    changes = {name: insert.excluded[name] for name in replace}
    changes |= {name: table.c[name] + insert.excluded[name] for name in add}
    if changes:
        insert = insert.on_conflict_do_update(
            index_elements=table.primary_key, set_=changes, where=where
        )
    if rows:
        connection.execute(insert if changes else insert.on_conflict_do_nothing(), rows)


def overwrite_deleted(connection: sa.Connection) -> None:
    """PostgreSQL leaves that to its vacuum."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete=ON")


@contextmanager
def taking_turns(database: Database) -> Iterator[sa.Connection]:
    """One of a long run of writes. SQLite's waiting writers poll, and need a gap to get in."""
    with database.transaction(write=True) as connection:
        began = time.monotonic()
        yield connection
    if database.path:
        time.sleep(min(time.monotonic() - began, 0.1))
