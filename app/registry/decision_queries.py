"""Read many logged decisions back, in short transactions and without the expired ones."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import decision_logs, logged_versions, tables
from demur.app.registry.database import Database
from demur.core.analysis.paired import Side, is_rejection
from demur.core.arrays import Floats

_READ_ROWS = 1000  # in one transaction, since on SQLite a reader holds up the writers

_DECISION = tables.decisions.c


class ShadowedDecisions(NamedTuple):
    """Decisions that both a live version and its shadow made, with their true outcomes."""

    outcomes: Floats
    live: Side
    shadow: Side


def pages(
    database: Database, model: str, version: int, since: float, labelled: bool, size: int
) -> Iterator[Sequence[sa.Row[Any]]]:
    """Yield a version's decisions after the time `since`, oldest first, about `size` at a time.

    With `labelled`, yield only those that have both an outcome and a stored row.
    """
    of_version = sa.and_(_DECISION.model == model, _DECISION.version == version)
    with database.reading() as connection:
        since = max(since, decision_logs.settings_of(connection, model).cutoff)
        first = connection.scalar(sa.select(sa.func.min(_DECISION.number)).where(of_version))
        end = _next_number(connection, model, version)
    if first is None:
        return
    query = sa.select(tables.decisions).where(of_version, _DECISION.at > since)
    if labelled:
        query = query.where(_DECISION.outcome.is_not(None), _DECISION.content.is_not(None))
    step = min(size, _READ_ROWS)
    page: list[sa.Row[Any]] = []
    for start in range(first, end, step):
        in_step = query.where(_DECISION.number.between(start, start + step - 1))
        with database.reading() as connection:
            page += connection.execute(in_step.order_by(_DECISION.number))
        if len(page) >= size:
            yield page
            page = []
    if page:
        yield page


def shadowed(
    database: Database, model: str, version: int, shadow: int, most: int
) -> ShadowedDecisions:
    """Return about the `most` latest decisions that have an outcome and that `shadow` made too.

    `version` was live, and `shadow` is another version's number. The oldest decision comes first.
    """
    with database.reading() as connection:
        cutoff = decision_logs.settings_of(connection, model).cutoff
        before = _next_number(connection, model, version)
    columns = (
        *(_DECISION.number, _DECISION.outcome),
        *(_DECISION.answer, _DECISION.score, _DECISION.reason),
        *(_DECISION.shadow_answer, _DECISION.shadow_score, _DECISION.shadow_rejected),
    )
    latest = (
        sa.select(*columns, _DECISION.key, _DECISION.fingerprint, _DECISION.is_repeat)
        .where(_DECISION.model == model, _DECISION.version == version, _DECISION.shadow == shadow)
        .where(_DECISION.outcome.is_not(None), _DECISION.at > cutoff)
        .order_by(_DECISION.number.desc())
        .limit(_READ_ROWS)
    )
    newest_first: list[tuple[Any, ...]] = []
    repeated: set[tuple[str, int | None]] = set()
    while len(newest_first) < most:
        with database.reading() as connection:
            rows = connection.execute(latest.where(_DECISION.number < before)).all()
        if not rows:
            break
        newest_first += [row[: len(columns)] for row in _once_for_each_case(rows, repeated)]
        before = rows[-1].number
    table = np.array(newest_first[::-1], np.float64).reshape(-1, len(columns))
    _, outcomes, answer, score, reason, shadow_answer, shadow_score, shadow_rejected = table.T
    return ShadowedDecisions(
        outcomes,
        live=Side(answer, score, is_rejection(reason)),
        shadow=Side(shadow_answer, shadow_score, shadow_rejected > 0),
    )


def _once_for_each_case(
    newest_first: Sequence[Any], repeated: set[tuple[str, int | None]]
) -> Iterator[Any]:
    """Yield the newest decision of each case.

    `repeated` lasts from page to page. It has the key and fingerprint of each case whose first
    decision is yet to come.
    """
    for row in newest_first:
        case = (row.key, row.fingerprint)
        if case not in repeated:
            yield row
        if row.is_repeat:
            repeated.add(case)
        else:
            repeated.discard(case)


def _next_number(connection: sa.Connection, model: str, version: int) -> int:
    """Return the number that a version's next logged decision will get."""
    entry = logged_versions.find(connection, model, version)
    return entry.issued if entry else 0
