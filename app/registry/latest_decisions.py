"""Read a version's latest logged decisions, in a time that does not grow with the log."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from demur.app.registry import decision_logs, tables
from demur.app.registry.bulk import through_index
from demur.app.registry.database import Database
from demur.app.registry.decisions import BARE_COLUMNS
from demur.core.kernels.decision import LOW_CONF

_READ_ROWS = 1000  # in one transaction, since on SQLite a reader holds up the writers


def newest_first(
    database: Database, model: str, version: int, columns: Sequence[str], labelled: bool
) -> Iterator[sa.Row[Any]]:
    """Yield the number and these columns of a version's decisions that have not expired.

    With `labelled`, yield only those that have an outcome or an audit's verdict.
    """
    number = BARE_COLUMNS["number"]
    with database.reading() as connection:
        query = sa.select(number, *(BARE_COLUMNS[name] for name in columns))
        query = query.where(*_held(connection, model, version))
        if labelled:
            query = query.where(sa.text(f"({tables.IS_LABELLED})"))
            source = through_index(connection, tables.decisions, tables.LABELLED_INDEX)
        else:
            source = sa.text(tables.decisions.name)
    query = next_page = query.select_from(source).order_by(number.desc()).limit(_READ_ROWS)
    while True:
        with database.reading() as connection:
            page = connection.execute(next_page).all()
        yield from page
        if len(page) < _READ_ROWS:
            return
        next_page = query.where(number < page[-1].number)


def outcomes_by_rejection(
    database: Database, model: str, version: int, first: int, last: int
) -> dict[bool, tuple[int, int]]:
    """Count a version's decisions with the numbers `first` to `last`, and those with an outcome.

    The result has those two counts for the rejections under True, and for the rest under False.
    """
    rejected = BARE_COLUMNS["reason"] >= sa.literal_column(str(LOW_CONF))
    with database.reading() as connection:
        query = (
            sa.select(rejected, sa.func.count(), sa.func.count(BARE_COLUMNS["outcome"]))
            .select_from(sa.text(tables.decisions.name))
            .where(*_held(connection, model, version), BARE_COLUMNS["number"].between(first, last))
            .group_by(rejected)
        )
        return {bool(kind): (rows, known) for kind, rows, known in connection.execute(query)}


def _held(connection: sa.Connection, model: str, version: int) -> list[sa.ColumnElement[bool]]:
    """Return the conditions that a decision is of this version, and has not expired."""
    cutoff = decision_logs.settings_of(connection, model).cutoff
    return [
        BARE_COLUMNS["model"] == model,
        BARE_COLUMNS["version"] == version,
        BARE_COLUMNS["at"] > cutoff,
    ]
