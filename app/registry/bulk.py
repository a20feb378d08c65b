"""Statements on many rows, for which SQLite and PostgreSQL each have their own way."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from demur.app.registry.database import Database

Tuples = Sequence[tuple[Any, ...]]

_STATEMENT_ROWS = 500  # keeps a statement within SQLite's limit of 32,766 parameters
_LONGEST_PAUSE = 0.1  # seconds; SQLite's waiting writers poll at least this often


def insert_many(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Tuples
) -> None:
    """Insert rows, each of which is a tuple with a value for each of `columns`.

    The values go to the driver as they are, with no conversion such as that to JSON.
    SQLAlchemy's own way is several times slower.
    """
    destination = f"{table.name} ({', '.join(columns)})"
    if _is_sqlite(connection):
        for values, parameters in _values_clauses(rows):
            connection.exec_driver_sql(f"INSERT INTO {destination} {values}", parameters)
        return
    statement = f"COPY {destination} FROM STDIN"
    driver_error = connection.dialect.loaded_dbapi.Error
    try:
        cursor: Any = connection.connection.cursor()
        with cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except driver_error as error:  # raised as SQLAlchemy would, which never sees this statement
        raise sa.exc.DBAPIError.instance(statement, None, error, driver_error) from error


def update_many(
    connection: sa.Connection, table: sa.Table, columns: Sequence[str], rows: Tuples
) -> None:
    """Set `columns` in many rows of a table, and pass over any row that is not there.

    Each of `rows` has the values of the primary key, and then the new values of `columns`.
    """
    key = [column.name for column in table.primary_key]
    if _is_sqlite(connection):
        _update_in_sqlite(connection, table, key, columns, rows)
        return
    assignments = ", ".join(f"{name} = %s" for name in columns)
    same_key = " AND ".join(f"{name} = %s" for name in key)
    values_then_keys = [row[len(key) :] + row[: len(key)] for row in rows]
    connection.exec_driver_sql(
        f"UPDATE {table.name} SET {assignments} WHERE {same_key}", values_then_keys
    )


def _update_in_sqlite(
    connection: sa.Connection,
    table: sa.Table,
    key: Sequence[str],
    columns: Sequence[str],
    rows: Tuples,
) -> None:
    """Do `update_many` by inserting the changed rows over the stored ones.

    UPDATE FROM would leave the planner free to walk the whole table. CROSS JOIN makes it start
    from the changes, and look each one up by its `key`.
    """
    unchanged = [column.name for column in table.c if column.name not in columns]
    selected = [f"stored.{name}" for name in unchanged] + [f"changes.{name}" for name in columns]
    same_key = " AND ".join(f"stored.{name} = changes.{name}" for name in key)
    assignments = ", ".join(f"{name} = excluded.{name}" for name in columns)
    for values, parameters in _values_clauses(rows):
        connection.exec_driver_sql(
            f"WITH changes ({', '.join([*key, *columns])}) AS ({values}) "
            f"INSERT INTO {table.name} ({', '.join([*unchanged, *columns])}) "
            f"SELECT {', '.join(selected)} FROM changes CROSS JOIN {table.name} AS stored "
            f"WHERE {same_key} ON CONFLICT DO UPDATE SET {assignments}",
            parameters,
        )


def _values_clauses(rows: Tuples) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield VALUES clauses for SQLite that together hold `rows`, each with its flat parameters.

    A clause holds many rows, because the driver waits for the GIL after each statement.
    """
    for start in range(0, len(rows), _STATEMENT_ROWS):
        part = rows[start : start + _STATEMENT_ROWS]
        placeholders = f"({', '.join('?' * len(part[0]))})"
        yield f"VALUES {', '.join([placeholders] * len(part))}", tuple(chain.from_iterable(part))


def select_many(
    connection: sa.Connection,
    query: sa.Select[Any],
    column: sa.ColumnClause[Any],
    values: list[Any],
) -> Sequence[sa.Row[Any]]:
    """Return the rows of a query that have any of `values` in an indexed column.

    PostgreSQL is made to look each value up. Its statistics take a new version for a handful of
    rows, so with IN it would walk them all.
    """
    if _is_sqlite(connection):
        return connection.execute(query.where(column.in_(values))).all()
    distinct = sa.literal(list(set(values)), postgresql.ARRAY(column.type))
    wanted = sa.func.unnest(distinct).table_valued("value").render_derived()
    # OFFSET keeps the planner from turning the look-ups back into one join.
    look_up = query.where(column == wanted.c.value).offset(0).lateral()
    return connection.execute(sa.select(look_up).select_from(wanted).join(look_up, sa.true())).all()


def through_index(connection: sa.Connection, table: sa.Table, index: str) -> sa.TextClause:
    """Return a FROM clause that makes SQLite read a table through the index of this name.

    It has no statistics, and would sooner walk a whole model's part of the primary key than use an
    index that lacks some of the wanted columns.
    """
    return sa.text(f"{table.name} INDEXED BY {index}" if _is_sqlite(connection) else table.name)


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    replace: Sequence[str] = (),
    add: Sequence[str] = (),
    where: sa.ColumnElement[bool] | None = None,
) -> None:
    """Insert rows, or change the stored rows that have the same primary keys.

    In a stored row, the columns in `replace` get the new values, those in `add` have the new
    values added, and the rest stay. With `where`, only stored rows that meet it are changed.
    """
    if not rows:
        return
    dialect = sqlite if _is_sqlite(connection) else postgresql
    insert = dialect.insert(table)
    changes = {name: insert.excluded[name] for name in replace}
    changes |= {name: table.c[name] + insert.excluded[name] for name in add}
    if changes:
        statement = insert.on_conflict_do_update(
            index_elements=table.primary_key, set_=changes, where=where
        )
    else:
        statement = insert.on_conflict_do_nothing()
    connection.execute(statement, rows)


@contextmanager
def taking_turns(database: Database) -> Iterator[sa.Connection]:
    """Open one of a long run of write transactions, and give other writers a turn after it.

    SQLite's waiting writers poll for the lock, and need a gap to get in. So on SQLite this pauses
    for as long as the transaction took, up to a limit.
    """
    with database.transaction(write=True) as connection:
        began = time.monotonic()
        yield connection
    if database.path:
        time.sleep(min(time.monotonic() - began, _LONGEST_PAUSE))


def _is_sqlite(connection: sa.Connection) -> bool:
    """Say whether the connection is to SQLite. Any other is to PostgreSQL."""
    return connection.dialect.name == "sqlite"
