"""Each model's decision log: its settings, its caps and its retention time."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import queues
from demur.app.registry import tables as t
from demur.app.registry.bulk import overwrite_deleted, taking_turns, upsert
from demur.app.registry.database import Database
from demur.app.settings import MB
from demur.core.data.cells import DAY

_SWEPT_ROWS = 5000  # in one transaction
_d, _v = t.decisions.c, t.logged_versions.c


class Log(NamedTuple):
    """The caps are on the decisions that are held, of all versions."""

    enabled: bool = False
    key: str | None = None
    audit_rate: float = 0.0
    store_rows: bool = False
    max_rows: int = 20_000_000
    max_mb: float = 4096.0
    retention_days: float = 90.0

    @property
    def cutoff(self) -> float:
        """An earlier decision is never shown, even before a sweep has deleted it."""
        return time.time() - self.retention_days * DAY


_SETTINGS = sa.select(*(t.logs.c[field] for field in Log._fields))
_OWN_SETTINGS = _SETTINGS.filter_by(model=sa.bindparam("model"))
_LOCKED_SETTINGS = _OWN_SETTINGS.with_for_update()


def configured(database: Database) -> dict[str, Log]:
    """On or off."""
    with database.reading() as connection:
        rows = connection.execute(_SETTINGS.add_columns(t.logs.c.model))
        return {model: Log(*fields) for *fields, model in rows}


def settings_of(connection: sa.Connection, model: str, lock: bool = False) -> Log:
    row = connection.execute(_LOCKED_SETTINGS if lock else _OWN_SETTINGS, {"model": model}).first()
    return Log() if row is None else Log(*row)


def configure(database: Database, model: str, author: str, **changes: Any) -> None:
    """Lower caps evict nothing. A new retention time applies to the decisions already held."""
    with database.changing() as connection:
        queues.check_model(connection, model)
        upsert(connection, t.queues, [queues.Queue()._asdict() | {"model": model}])  # for audits
        before = settings_of(connection, model, lock=True)
        after = before._replace(**changes)
        upsert(connection, t.logs, [after._asdict() | {"model": model}], replace=Log._fields)
        if after != before:
            queues.record_setting(connection, model, author, _in_words(after))


def erased_by(database: Database, model: str, retention_days: float) -> int:
    """How many decisions this retention time would erase at once."""
    with database.reading() as connection:
        log = settings_of(connection, model)
        if retention_days >= log.retention_days:
            return 0
        due = (_d.at > log.cutoff, _d.at <= Log(retention_days=retention_days).cutoff)
        return connection.scalar(sa.select(sa.func.count()).where(_d.model == model, *due)) or 0


def _in_words(log: Log) -> str:
    parts = [f"up to {log.max_rows:,} decisions and {log.max_mb:g} MB"]
    parts += [f"kept for {log.retention_days:g} days"]
    parts += [f"keyed by {log.key!r}"] * bool(log.key) + ["with their rows"] * log.store_rows
    parts += [f"{100 * log.audit_rate:g}% audited"] * bool(log.audit_rate)
    return f"decision log {'on' if log.enabled else 'off'}: {', '.join(parts)}"


def state(database: Database, model: str) -> dict[str, Any]:
    held = sa.select(sa.func.sum(_v.held_rows), sa.func.sum(_v.held_bytes)).where(_v.model == model)
    with database.reading() as connection:
        queues.check_model(connection, model)
        log = settings_of(connection, model)
        rows, size = (int(one or 0) for one in connection.execute(held).one())
    return {"model": model} | log._asdict() | {"decisions": rows, "mb": round(size / MB, 3)}


def lock_version(connection: sa.Connection, model: str, version: int) -> sa.Row[Any] | None:
    query = sa.select(t.logged_versions).filter_by(model=model, version=version)
    return connection.execute(query.with_for_update()).first()


def sweep(database: Database) -> bool:
    """Delete some of each version's expired decisions. Returns whether there were any."""
    oldest = sa.select(_d.at).where(_d.model == _v.model, _d.version == _v.version)
    query = sa.select(_v.model, _v.version, oldest.order_by(_d.number).limit(1).scalar_subquery())
    with database.reading() as connection:
        found = connection.execute(query.where(_v.held_rows > 0)).all()
    logs = configured(database) if found else {}
    due = [(m, version) for m, version, at in found if at and at <= logs.get(m, Log()).cutoff]
    for model, version in due:
        with taking_turns(database) as connection:
            _delete_expired(connection, model, version)
    return bool(due)


def _delete_expired(connection: sa.Connection, model: str, version: int) -> None:
    lock_version(connection, model, version)
    overwrite_deleted(connection)
    own, cutoff = (_d.model == model, _d.version == version), settings_of(connection, model).cutoff
    first = sa.select(_d.number, _d.at, _d.size).where(*own).order_by(_d.number).limit(_SWEPT_ROWS)
    if expired := [row for row in connection.execute(first) if row.at <= cutoff]:
        which = (*own, _d.number <= expired[-1].number, _d.at <= cutoff)
        connection.execute(t.decisions.delete().where(*which))
        left = {
            "held_rows": _v.held_rows - len(expired),
            "held_bytes": _v.held_bytes - sum(row.size for row in expired),
        }
        update = t.logged_versions.update().filter_by(model=model, version=version)
        connection.execute(update.values(left))
