"""Find out whether the rows that a log is sent really have its key column."""

from typing import NamedTuple

import sqlalchemy as sa

from demur.app.registry import queues, tables
from demur.app.registry.database import Database
from demur.core.deciding.rule import GROUPS

_SAMPLED = 200  # of the latest decisions, so that the time does not grow with the log


class KeyCounts(NamedTuple):
    """Some of the latest decisions on single rows, and how many of them have no key."""

    decisions: int
    without_key: int


def latest_key_counts(database: Database, model: str, version: int) -> KeyCounts:
    """Count the keys of a version's latest decisions, since the log's settings last changed."""
    decision = tables.decisions.c
    latest = (
        sa.select(decision.at, decision.rule, decision.key)
        .filter_by(model=model, version=version)
        .order_by(decision.number.desc())
        .limit(_SAMPLED)
    )
    with database.reading() as connection:
        since = max(queues.times_set(connection, model, queues.DECISION_LOG), default=0)
        rows = connection.execute(latest).all()
    # A group's key is its name, whatever the settings say.
    keys = [row.key for row in rows if row.at > since and row.rule != GROUPS]
    return KeyCounts(len(keys), keys.count(None))
