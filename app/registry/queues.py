"""Each model's review queue: its settings, its caps and its retention time."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.names import LIVE, missing
from demur.app.registry.versions import Edit, record_event
from demur.app.settings import MB
from demur.core.data.cells import DAY
from demur.core.data.validation import NAME

# The status of a queued row.
PENDING = "pending"  # it waits for a verdict
REVIEWED = "reviewed"  # it has a verdict, which stays when its content is erased
DISMISSED = "dismissed"  # it was erased on request, without a verdict
EXPIRED = "expired"  # its retention time ended without a verdict

# How a model's history begins the line for a change of settings.
REVIEW_QUEUE = "review queue"
DECISION_LOG = "decision log"


class Queue(NamedTuple):
    """The settings of a model's review queue.

    The caps count only the pending rows, and apply to rejected and to audited ones apart.
    """

    enabled: bool = False
    max_rows: int = 10_000
    max_mb: float = 256.0
    retention_days: float = 30.0

    def describe(self) -> str:
        """Return the settings as a line for the model's history."""
        return (
            f"{REVIEW_QUEUE} {'on' if self.enabled else 'off'}: up to {self.max_rows:,} rows "
            f"and {self.max_mb:g} MB, kept for {self.retention_days:g} days"
        )


class Entry(NamedTuple):
    """A rejected or audited row that is about to be stored."""

    id: str
    version: int
    stake: float  # what a wrong answer is expected to cost, which orders the queue
    fingerprint: int  # see `reviews.fingerprint`
    content: bytes  # JSON with all that a reviewer needs


_SETTINGS = sa.select(*(t.queues.c[field] for field in Queue._fields))


def retained_at(moment: float) -> sa.ColumnElement[bool]:
    """Return the SQL condition that a row's content is still retained at this time.

    Content past its time is never shown, even before a sweep has erased it.
    """
    return t.reviews.c.expires_at > moment


def enabled(database: Database) -> dict[str, Queue]:
    """Return the settings of the queues that are switched on, by the model's name."""
    with database.reading() as connection:
        rows = connection.execute(_SETTINGS.add_columns(t.queues.c.model).filter_by(enabled=True))
        return {model: Queue(*fields) for *fields, model in rows}


def settings_of(connection: sa.Connection, model: str, lock: bool = False) -> Queue:
    """Return the settings of a model's queue, or the defaults if it has none.

    With `lock`, others who ask for the lock wait until this transaction ends.
    """
    query = _SETTINGS.filter_by(model=model)
    if lock:
        query = query.with_for_update()
    row = connection.execute(query).first()
    return Queue() if row is None else Queue(*row)


def check_model(connection: sa.Connection, model: str) -> None:
    """Raise a `NotFoundError` unless a model of this name has ever been registered."""
    query = sa.select(t.models.c.name).filter_by(name=model)
    if not NAME.fullmatch(model) or not connection.scalar(query):
        raise missing(model, LIVE)


def configure(database: Database, model: str, author: str, **changes: Any) -> None:
    """Change some fields of a model's `Queue`, and note the change in its history.

    Lower caps evict nothing. A new retention time also applies to the rows already stored.
    """
    with database.changing() as connection:
        check_model(connection, model)
        before = settings_of(connection, model, lock=True)
        after = before._replace(**changes)
        fields = after._asdict()
        if not connection.execute(t.queues.update().filter_by(model=model), fields).rowcount:
            connection.execute(t.queues.insert(), fields | {"model": model})
        extend_retention(connection, model, after.retention_days - before.retention_days)
        if after != before:
            record_setting(connection, model, author, after.describe())
    sweep(database)


def extend_retention(connection: sa.Connection, model: str, days: float) -> None:
    """Keep the rows that a queue holds for so many days longer, or shorter if that is negative."""
    if days:
        update = t.reviews.update().filter_by(model=model).where(retained_at(time.time()))
        connection.execute(update.values(expires_at=t.reviews.c.expires_at + days * DAY))


def erased_by(database: Database, model: str, retention_days: float) -> dict[str, int]:
    """Return how many rows of each status this retention time would erase at once."""
    now = time.time()
    status = t.reviews.c.status
    with database.reading() as connection:
        check_model(connection, model)
        seconds_cut = (settings_of(connection, model).retention_days - retention_days) * DAY
        due = sa.and_(t.reviews.c.model == model, retained_at(now), ~retained_at(now + seconds_cut))
        query = sa.select(status, sa.func.count()).where(due).group_by(status)
        return dict(connection.execute(query).all())


def record_setting(connection: sa.Connection, model: str, author: str, change: str) -> None:
    """Note in the history who changed the queue or the log, since these store users' data."""
    last = connection.scalar(sa.select(t.models.c.last_version).filter_by(name=model))
    record_event(connection, model, int(last or 0), Edit(author, change))


def times_set(connection: sa.Connection, model: str, subject: str) -> set[float]:
    """Return each time at which a model's REVIEW_QUEUE or DECISION_LOG got new settings."""
    event = t.events.c
    of_subject = sa.and_(event.model == model, event.change.startswith(f"{subject} "))
    return set(connection.scalars(sa.select(event.at).where(of_subject)))


def _usage(
    connection: sa.Connection, model: str, status: str, *conditions: sa.ColumnElement[bool]
) -> tuple[int, int]:
    """Return how many rows of this status are retained and meet the conditions, and their bytes."""
    query = sa.select(sa.func.count(), sa.func.sum(t.reviews.c.size)).where(
        t.reviews.c.model == model, t.reviews.c.status == status, retained_at(time.time())
    )
    rows, size = connection.execute(query.where(*conditions)).one()
    return rows, int(size or 0)


def state(database: Database, model: str) -> dict[str, Any]:
    """Return a queue's settings, with the numbers of its pending and reviewed rows."""
    with database.reading() as connection:
        check_model(connection, model)
        queue = settings_of(connection, model)
        pending, pending_bytes = _usage(connection, model, PENDING)
        reviewed, _ = _usage(connection, model, REVIEWED)
    counts = {"pending": pending, "pending_mb": round(pending_bytes / MB, 3), "reviewed": reviewed}
    return {"model": model} | queue._asdict() | counts


def admit(
    connection: sa.Connection, model: str, queue: Queue, entries: Sequence[Entry], audits: bool
) -> set[str]:
    """Store the entries that fit within the queue's caps, and return their ids.

    They are all `audits`, or all rejected rows. Each kind has the caps to itself, so that a flood
    of rejections cannot stop the audits. `queue` must have been read in this transaction, by
    `settings_of` with `lock`.
    """
    if not entries:
        return set()
    pending, pending_bytes = _usage(connection, model, PENDING, t.reviews.c.is_audit == audits)
    now = time.time()
    shared_fields = {
        "model": model,
        "status": PENDING,
        "is_audit": audits,
        "queued_at": now,
        "expires_at": now + queue.retention_days * DAY,
    }
    admitted: list[dict[str, Any]] = []
    for entry in entries:
        size = len(entry.content)
        if pending < queue.max_rows and pending_bytes + size <= queue.max_mb * MB:
            pending += 1
            pending_bytes += size
            admitted.append(entry._asdict() | shared_fields | {"size": size})
    if admitted:
        connection.execute(t.reviews.insert(), admitted)
    return {row["id"] for row in admitted}


def erase(connection: sa.Connection, condition: sa.ColumnElement[bool], status: str) -> None:
    """Erase the content of the rows that meet the condition.

    A pending row gets `status`. Any other keeps its status, and its verdict.
    """
    new_status = sa.case((t.reviews.c.status == PENDING, status), else_=t.reviews.c.status)
    erased = {"content": None, "size": 0, "expires_at": None, "status": new_status}
    connection.execute(t.reviews.update().where(condition).values(erased))


def sweep(database: Database) -> None:
    """Erase the rows whose retention time has ended. If there are none, nothing is written."""
    due = t.reviews.c.expires_at <= time.time()
    with database.reading() as connection:
        if not connection.scalar(sa.select(sa.exists().where(due))):
            return
    with database.transaction(write=True) as connection:
        erase(connection, due, EXPIRED)
