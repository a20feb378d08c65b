"""Each model's decision log: its settings, its caps and its retention time."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.errors import LogOffError
from demur.app.registry import logged_versions, queues, tables, tallies
from demur.app.registry.bulk import taking_turns, upsert
from demur.app.registry.database import Database
from demur.app.registry.tallies import Tallies, Tally, TallyKey
from demur.app.settings import MB
from demur.core.data.cells import DAY

_SWEPT_ROWS = 5000  # in one transaction, so that other writers do not wait long

_DECISION = tables.decisions.c
_VERSION = tables.logged_versions.c


class Log(NamedTuple):
    """The settings of a model's log. The caps are on the decisions of all its versions together."""

    enabled: bool = False
    key: str | None = None  # a column of the requests, which is kept with each decision
    audit_rate: float = 0.0  # the share of accepted rows that also go to a reviewer
    store_rows: bool = False
    max_rows: int = 20_000_000
    max_mb: float = 4096.0
    retention_days: float = 90.0
    keep: Sequence[str] = ()  # further columns of the requests, which are kept too

    @property
    def cutoff(self) -> float:
        """The time up to which decisions have expired. They are not shown, even before a sweep."""
        return time.time() - self.retention_days * DAY


# These are built once, because every commit of decisions reads the settings.
_ALL_SETTINGS = sa.select(*(tables.logs.c[field] for field in Log._fields))
_MODEL_SETTINGS = _ALL_SETTINGS.filter_by(model=sa.bindparam("model"))
_LOCKED_SETTINGS = _MODEL_SETTINGS.with_for_update()


def configured(database: Database) -> dict[str, Log]:
    """Return the settings of every log that has any, on or off, by its model's name."""
    with database.reading() as connection:
        rows = connection.execute(_ALL_SETTINGS.add_columns(tables.logs.c.model))
        return {model: Log(*fields) for *fields, model in rows}


def settings_of(connection: sa.Connection, model: str, lock: bool = False) -> Log:
    """Return the settings of a model's log, or the defaults if it has none.

    With `lock`, other writers to this log wait until the transaction ends.
    """
    query = _LOCKED_SETTINGS if lock else _MODEL_SETTINGS
    row = connection.execute(query, {"model": model}).first()
    return Log() if row is None else Log(*row)


def configure(database: Database, model: str, author: str, **changes: Any) -> None:
    """Change some of the fields of a model's `Log`, and note that in the model's history.

    Lower caps evict nothing. A new retention time also applies to the decisions already held.
    Audits cannot be set while the log stays off, though it can be switched off with them.
    """
    with database.changing() as connection:
        queues.check_model(connection, model)
        # Audits go to the review queue, so it must exist even if it is off.
        upsert(connection, tables.queues, [queues.Queue()._asdict() | {"model": model}])
        before = settings_of(connection, model, lock=True)
        after = before._replace(**changes)
        if not after.enabled and after.audit_rate not in (0, before.audit_rate):
            raise LogOffError(
                "Audits are drawn from logged decisions, so there would be none while the log is "
                "off. Nothing was saved. Switch the log on with them."
            )
        upsert(connection, tables.logs, [after._asdict() | {"model": model}], replace=Log._fields)
        if after != before:
            queues.record_setting(connection, model, author, _in_words(after))


def _in_words(log: Log) -> str:
    """Describe a log's settings, for the model's history."""
    parts = [
        f"up to {log.max_rows:,} decisions and {log.max_mb:g} MB",
        f"kept for {log.retention_days:g} days",
    ]
    if log.key:
        parts.append(f"keyed by {log.key!r}")
    if log.keep:
        parts.append(f"keeping {', '.join(map(repr, log.keep))}")
    if log.store_rows:
        parts.append("with their rows")
    if log.audit_rate:
        parts.append(f"{100 * log.audit_rate:g}% audited")
    return f"{queues.DECISION_LOG} {'on' if log.enabled else 'off'}: {', '.join(parts)}"


def erased_by(database: Database, model: str, retention_days: float) -> int:
    """Return how many decisions would expire at once if the log got this retention time."""
    with database.reading() as connection:
        log = settings_of(connection, model)
        if retention_days >= log.retention_days:
            return 0
        new_cutoff = Log(retention_days=retention_days).cutoff
        count = sa.select(sa.func.count()).where(
            _DECISION.model == model, _DECISION.at > log.cutoff, _DECISION.at <= new_cutoff
        )
        return connection.scalar(count) or 0


def state(database: Database, model: str) -> dict[str, Any]:
    """Return a log's settings, with how many `decisions` it holds and their size in `mb`."""
    usage = sa.select(sa.func.sum(_VERSION.held_rows), sa.func.sum(_VERSION.held_bytes))
    with database.reading() as connection:
        queues.check_model(connection, model)
        log = settings_of(connection, model)
        rows, size = connection.execute(usage.where(_VERSION.model == model)).one()
    return {
        "model": model,
        **log._asdict(),
        "decisions": int(rows or 0),
        "mb": round(int(size or 0) / MB, 3),
    }


def sweep(database: Database) -> bool:
    """Delete some of the expired decisions and uploads, and return whether there were any."""
    versions = _versions_with_expired_decisions(database)
    for model, version in versions:
        with taking_turns(database) as connection:
            _delete_expired(connection, model, version)
    models = _models_with_expired_uploads(database)
    for model in models:
        with taking_turns(database) as connection:
            _delete_expired_uploads(connection, model)
    return bool(versions or models)


def _models_with_expired_uploads(database: Database) -> list[str]:
    """Return the names of the models whose first upload of outcomes has expired."""
    upload, log = tables.outcome_uploads.c, tables.logs.c
    first_time = sa.select(sa.func.min(upload.at)).where(upload.model == log.model)
    cutoff = time.time() - log.retention_days * DAY
    with database.reading() as connection:
        query = sa.select(log.model).where(first_time.scalar_subquery() < cutoff)
        return list(connection.scalars(query))


def _versions_with_expired_decisions(database: Database) -> list[tuple[str, int]]:
    """Return the model's name and the number of each version whose first decision has expired."""
    of_version = sa.and_(_DECISION.model == _VERSION.model, _DECISION.version == _VERSION.version)
    times = sa.select(_DECISION.at).where(of_version).limit(1)
    query = sa.select(
        _VERSION.model,
        _VERSION.version,
        *(first.scalar_subquery() for first in _oldest_first(times)),
    ).where(_VERSION.held_rows > 0)
    with database.reading() as connection:
        first_times = connection.execute(query).all()
    if not first_times:
        return []
    logs = configured(database)
    return [
        (model, version)
        for model, version, *decided_at in first_times
        if any(at and at <= logs.get(model, Log()).cutoff for at in decided_at)
    ]


def _oldest_first(query: sa.Select[Any]) -> tuple[sa.Select[Any], sa.Select[Any]]:
    """Order a query for one version's decisions, and apart from that those that a restore moved.

    The moved ones may be older than some that stand before them.
    """
    moved = query.where(_DECISION.moved_from.is_not(None))
    return query.order_by(_DECISION.number), moved.order_by(_DECISION.moved_from)


def _delete_expired(connection: sa.Connection, model: str, version: int) -> None:
    """Delete those of a version's first decisions that have expired, and free their room."""
    logged_versions.find(connection, model, version, lock=True)
    cutoff = settings_of(connection, model).cutoff
    of_version = sa.and_(_DECISION.model == model, _DECISION.version == version)
    first_decisions = (
        sa.select(_DECISION.number, _DECISION.at, _DECISION.size, _DECISION.rule)
        .add_columns(sa.func.coalesce(_DECISION.outcome, _DECISION.verdict).label("label"))
        .where(of_version)
        .limit(_SWEPT_ROWS)
    )
    candidates = {
        row for query in _oldest_first(first_decisions) for row in connection.execute(query)
    }
    expired = [row for row in candidates if row.at <= cutoff]
    if not expired:
        return
    numbers = [row.number for row in expired]
    connection.execute(tables.decisions.delete().where(of_version, _DECISION.number.in_(numbers)))
    latest = max(row.at for row in expired)
    connection.execute(
        tables.logged_versions.update()
        .filter_by(model=model, version=version)
        .values(
            held_rows=_VERSION.held_rows - len(expired),
            held_bytes=_VERSION.held_bytes - sum(row.size for row in expired),
            erased_until=sa.case(
                (_VERSION.erased_until < latest, latest), else_=_VERSION.erased_until
            ),
        )
    )
    tallies.add(connection, model, version, _tallies_of_expired(expired))


def _tallies_of_expired(expired: Sequence[sa.Row[Any]]) -> Tallies:
    """Count decisions that expire now, and those of them that never got a label, by rule."""
    hour = tallies.hour_of(time.time())
    counts: Tallies = {}
    for row in expired:
        unlabelled = float(row.label is None)
        key = TallyKey(hour, row.rule, tallies.EXPIRED)
        tallies.count_into(counts, key, Tally(1, unlabelled, unlabelled))
    return counts


def _delete_expired_uploads(connection: sa.Connection, model: str) -> None:
    """Delete some of the records of a model's uploads of outcomes whose decisions have expired."""
    upload = tables.outcome_uploads.c
    cutoff = settings_of(connection, model).cutoff
    expired = sa.select(upload.id).where(upload.model == model, upload.at <= cutoff)
    connection.execute(
        tables.outcome_uploads.delete().where(
            upload.model == model, upload.id.in_(expired.limit(_SWEPT_ROWS))
        )
    )
