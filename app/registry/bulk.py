"""Statements on many rows, where SQLite and PostgreSQL each have their own way."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from demur.app.registry.database import Database

Tuples = Sequence[tuple[Any, ...]]

_STATEMENT_ROWS = 500


def _as_values(rows: Tuples) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """For SQLite, many rows to a statement: its driver waits for the GIL after each one."""
    for start in range(0, len(rows), _STATEMENT_ROWS):
        part = rows[start : start + _STATEMENT_ROWS]
        one = f"({', '.join('?' * len(part[0]))})"
        yield f"VALUES {', '.join([one] * len(part))}", tuple(chain.from_iterable(part))


def insert_many(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Tuples
) -> None:
    """Of values that the driver takes as they are. SQLAlchemy's own way is several times slower."""
    target = f"{table.name} ({', '.join(columns)})"
    if connection.dialect.name == "sqlite":
        for values, parameters in _as_values(rows):
            connection.exec_driver_sql(f"INSERT INTO {target} {values}", parameters)
        return
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def update_many(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Tuples
) -> None:
    """Each row is a primary key, and then the new values of `columns`."""
    key = [column.name for column in table.primary_key]
    if connection.dialect.name != "sqlite":
        changes, matched = ([f"{name} = %s" for name in names] for names in (columns, key))
        update = f"UPDATE {table.name} SET {', '.join(changes)} WHERE {' AND '.join(matched)}"
        connection.exec_driver_sql(update, [row[len(key) :] + row[: len(key)] for row in rows])
        return
    # As an upsert, since UPDATE FROM leaves the planner free to walk the table.
    names = [column.name for column in table.c if column.name not in columns]
    selected = [f"held.{name}" for name in names] + [f"given.{name}" for name in columns]
    matched = [f"held.{name} = given.{name}" for name in key]
    changes = [f"{name} = excluded.{name}" for name in columns]
    for values, parameters in _as_values(rows):
        connection.exec_driver_sql(
            f"WITH given ({', '.join([*key, *columns])}) AS ({values}) "
            f"INSERT INTO {table.name} ({', '.join([*names, *columns])}) "
            f"SELECT {', '.join(selected)} FROM given CROSS JOIN {table.name} AS held "
            f"WHERE {' AND '.join(matched)} ON CONFLICT DO UPDATE SET {', '.join(changes)}",
            parameters,
        )


def select_many(
    connection: sa.Connection, query: sa.Select[Any], column: sa.Column[Any], values: list[Any]
) -> Sequence[sa.Row[Any]]:
    """The rows that have one of `values` in an indexed column.

    PostgreSQL gets a look-up for each. Its statistics take a new version for a handful of rows, so
    with IN it would walk them all.
    """
    if connection.dialect.name == "sqlite":
        return connection.execute(query.where(column.in_(values))).all()
    listed = sa.func.unnest(sa.literal(list(set(values)), postgresql.ARRAY(column.type)))
    wanted = listed.table_valued("value").render_derived()
    each = query.where(column == wanted.c.value).offset(0).lateral()
    return connection.execute(sa.select(each).select_from(wanted).join(each, sa.true())).all()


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
