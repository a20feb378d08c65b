"""Each model's review queue: its settings, its caps and its retention time."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.bulk import overwrite_deleted
from demur.app.registry.database import Database
from demur.app.registry.names import LIVE, missing
from demur.app.registry.versions import Edit, record_event
from demur.app.settings import MB
from demur.core.data.cells import DAY
from demur.core.data.validation import NAME

PENDING, REVIEWED, DISMISSED, EXPIRED = "pending", "reviewed", "dismissed", "expired"


class Queue(NamedTuple):
    """The caps are on rows that wait for a verdict."""

    enabled: bool = False
    max_rows: int = 10_000
    max_mb: float = 256.0
    retention_days: float = 30.0


class Entry(NamedTuple):
    """A rejected or audited row that is about to be stored."""

    id: str
    version: int
    stake: float
    fingerprint: int
    content: bytes


_SETTINGS = sa.select(*(t.queues.c[field] for field in Queue._fields))


def held(now: float) -> sa.ColumnElement[bool]:
    """Content past its time is never shown, even before a sweep has erased it."""
    return t.reviews.c.expires_at > now


def enabled(database: Database) -> dict[str, Queue]:
    with database.reading() as connection:
        rows = connection.execute(_SETTINGS.add_columns(t.queues.c.model).filter_by(enabled=True))
        return {model: Queue(*fields) for *fields, model in rows}


def settings_of(connection: sa.Connection, model: str, lock: bool = False) -> Queue:
    query = _SETTINGS.filter_by(model=model)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return Queue() if row is None else Queue(*row)


def check_model(connection: sa.Connection, model: str) -> None:
    query = sa.select(t.models.c.name).filter_by(name=model)
    if not NAME.fullmatch(model) or not connection.scalar(query):
        raise missing(model, LIVE)


def configure(database: Database, model: str, author: str, **changes: Any) -> None:
    """Lower caps evict nothing. A new retention time applies to the rows already held."""
    with database.changing() as connection:
        check_model(connection, model)
        before = settings_of(connection, model, lock=True)
        after = before._replace(**changes)
        fields = after._asdict()
        if not connection.execute(t.queues.update().filter_by(model=model), fields).rowcount:
            connection.execute(t.queues.insert(), fields | {"model": model})
        if shift := (after.retention_days - before.retention_days) * DAY:
            own = t.reviews.update().filter_by(model=model).where(held(time.time()))
            connection.execute(own.values(expires_at=t.reviews.c.expires_at + shift))
        if after != before:
            change = f"review queue {'on' if after.enabled else 'off'}: up to {after.max_rows:,}"
            change += f" rows and {after.max_mb:g} MB, kept for {after.retention_days:g} days"
            record_setting(connection, model, author, change)
    sweep(database)


def erased_by(database: Database, model: str, retention_days: float) -> dict[str, int]:
    """How many rows of each status this retention time would erase at once."""
    now, status = time.time(), t.reviews.c.status
    with database.reading() as connection:
        check_model(connection, model)
        sooner = (settings_of(connection, model).retention_days - retention_days) * DAY
        due = (t.reviews.c.model == model, held(now), ~held(now + sooner))
        query = sa.select(status, sa.func.count()).where(*due).group_by(status)
        return dict(connection.execute(query).all())


def record_setting(connection: sa.Connection, model: str, author: str, change: str) -> None:
    """Record who changed the queue or the log, since they store users' data."""
    last = connection.scalar(sa.select(t.models.c.last_version).filter_by(name=model))
    record_event(connection, model, int(last or 0), Edit(author, change))


def _usage(connection: sa.Connection, model: str, status: str) -> tuple[int, int]:
    """How many rows are held, and their bytes."""
    query = sa.select(sa.func.count(), sa.func.sum(t.reviews.c.size)).where(
        t.reviews.c.model == model, t.reviews.c.status == status, held(time.time())
    )
    rows, size = connection.execute(query).one()
    return rows, int(size or 0)


def state(database: Database, model: str) -> dict[str, Any]:
    with database.reading() as connection:
        check_model(connection, model)
        queue = settings_of(connection, model)
        pending, size = _usage(connection, model, PENDING)
        reviewed, _ = _usage(connection, model, REVIEWED)
    counts = {"pending": pending, "pending_mb": round(size / MB, 3), "reviewed": reviewed}
    return {"model": model} | queue._asdict() | counts


def admit(
    connection: sa.Connection, model: str, queue: Queue, entries: Sequence[Entry]
) -> set[str]:
    """Store those that fit, and return their ids. `queue` must have been read with its lock."""
    rows, size = _usage(connection, model, PENDING)
    now = time.time()
    taken: list[dict[str, Any]] = []
    common = {"model": model, "status": PENDING, "queued_at": now}
    common["expires_at"] = now + queue.retention_days * DAY
    for entry in entries:
        if rows < queue.max_rows and size + len(entry.content) <= queue.max_mb * MB:
            rows, size = rows + 1, size + len(entry.content)
            taken.append(entry._asdict() | common | {"size": len(entry.content)})
    if taken:
        connection.execute(t.reviews.insert(), taken)
    return {row["id"] for row in taken}


def erase(connection: sa.Connection, which: sa.ColumnElement[bool], status: str) -> None:
    """Drop the content. A verdict stays, and a row without one gets `status`."""
    overwrite_deleted(connection)
    after = sa.case((t.reviews.c.status == PENDING, status), else_=t.reviews.c.status)
    erased = {"content": None, "size": 0, "expires_at": None, "status": after}
    connection.execute(t.reviews.update().where(which).values(erased))


def sweep(database: Database) -> None:
    due = t.reviews.c.expires_at <= time.time()
    with database.reading() as connection:
        if not connection.scalar(sa.select(sa.exists().where(due))):
            return
    with database.transaction(write=True) as connection:
        erase(connection, due, EXPIRED)
