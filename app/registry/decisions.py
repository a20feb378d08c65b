"""Logged decisions: their ids, writing them, and reading them back."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import decision_logs, queues
from demur.app.registry import tables as t
from demur.app.registry.bulk import Tuples, insert_many, update_many
from demur.app.registry.database import Database
from demur.app.registry.decision_logs import Log
from demur.app.settings import MB
from demur.core.arrays import Floats
from demur.core.data.cells import as_text
from demur.core.tasks.target import Label, Target

LONGEST_KEY = 200
SHADOW_COLUMNS = ("shadow", "shadow_answer", "shadow_score", "shadow_rejected")
_READ_ROWS = 1000  # in one transaction, since on SQLite a reader holds up the writers
_ROW_BYTES = 100  # what a decision takes, beside its key and its row
_ID = re.compile(r"d([0-9a-f]{11})([0-7][0-9a-f]{7})([0-9a-f]{12})")
_WRITTEN = (
    *("model", "version", "number", "token", "at", "size", "caller", "key"),
    *("answer", "score", "lower", "upper", "reason", "content"),
)
_d, _v = t.decisions.c, t.logged_versions.c
_USAGE = sa.select(_v.version, _v.issued, _v.held_rows, _v.held_bytes).where(
    _v.model == sa.bindparam("name")
)
_GROW = (
    t.logged_versions.update()
    .where(_v.model == sa.bindparam("name"), _v.version == sa.bindparam("number"))
    .values(
        issued=_v.issued + sa.bindparam("rows"),
        held_rows=_v.held_rows + sa.bindparam("rows"),
        held_bytes=_v.held_bytes + sa.bindparam("size"),
        has_rows=_v.has_rows | sa.bindparam("with_rows"),
    )
)


class DecisionId(NamedTuple):
    """The token is random, so that no id fits a number that is issued again after a restore."""

    token: int
    version: int
    number: int

    def __str__(self) -> str:
        return f"{_prefix(self.token, self.version)}{self.number:012x}"

    @classmethod
    def parse(cls, text: str) -> "DecisionId | None":
        found = _ID.fullmatch(text)
        return found and cls(int(found[1], 16), int(found[2], 16), int(found[3], 16))


def _prefix(token: int, version: int) -> str:
    return f"d{token:011x}{version:08x}"  # the letter keeps a spreadsheet from seeing a number


class VersionMetadata(NamedTuple):
    """What the log keeps of a version, so that it takes outcomes after the version is deleted."""

    target_name: str
    classes: list[Label]
    spread: float
    columns: list[str]
    numeric: list[bool]
    grouped_by: str | None
    certified: list[int]  # the classes whose misses are promised
    largest_loss: float  # for the sequential test, which needs a bound

    @property
    def target(self) -> Target:
        return Target.of(self.target_name, tuple(self.classes))


class Decided(NamedTuple):
    """One request's decisions, about to be logged."""

    version: int
    about: VersionMetadata
    caller: str | None
    answers: Floats  # as `core.analysis.paired.answer_table` gives them
    keys: Sequence[str | None]
    contents: Sequence[bytes | None]


def key_text(value: object) -> str | None:
    """Alike for 17, 17.0 and " 17". PostgreSQL holds no NUL."""
    if value is None or value != value:
        return None
    return as_text(value).replace("\0", "").strip()[:LONGEST_KEY] or None


def append(
    connection: sa.Connection, model: str, log: Log, requests: Sequence[Decided]
) -> list[list[str]]:
    """For each request, the ids of its first rows that fit. `log` was read with its lock."""
    usage = connection.execute(_USAGE, {"name": model}).all()
    issued = {version: count for version, count, _, _ in usage}
    room_rows = log.max_rows - sum(rows for _, _, rows, _ in usage)
    room_bytes = log.max_mb * MB - sum(size for _, _, _, size in usage)
    token, now = secrets.randbits(44), time.time()
    rows: list[tuple[Any, ...]] = []
    every_id, grown = [], dict[int, list[int]]()
    for version, about, caller, answers, keys, contents in requests:
        if version not in issued:
            issued[version], counts = 0, {"issued": 0, "held_rows": 0, "held_bytes": 0}
            first = {"model": model, "version": version, "about": about._asdict()}
            first |= {"changed_at": now, "has_rows": False}
            connection.execute(t.logged_versions.insert(), first | counts)
        prefix, ids, sizes = _prefix(token, version), [], grown.setdefault(version, [])
        for (*answer, reason), key, content in zip(answers.tolist(), keys, contents, strict=True):
            answer = [one if one == one else None for one in answer]
            content = content if log.store_rows else None
            size = _ROW_BYTES + len(key or "") + len(content or b"")
            if len(rows) >= room_rows or size > room_bytes:
                break
            number, room_bytes = issued[version] + len(sizes), room_bytes - size
            rows.append(
                (
                    model,
                    version,
                    number,
                    token,
                    now,
                    size,
                    caller,
                    key,
                    *answer,
                    int(reason),
                    content,
                )
            )
            sizes.append(size)
            ids.append(f"{prefix}{number:012x}")
        every_id.append(ids)
    if rows:
        insert_many(connection, t.decisions, _WRITTEN, rows)
    for version, sizes in sorted(grown.items()):
        if sizes:
            growth = {"name": model, "number": version, "rows": len(sizes), "size": sum(sizes)}
            connection.execute(_GROW, growth | {"changed_at": now, "with_rows": log.store_rows})
    return every_id


def versions_of(connection: sa.Connection, model: str) -> dict[int, VersionMetadata]:
    """Those that have logged decisions, oldest first."""
    queues.check_model(connection, model)
    query = sa.select(_v.version, _v.about).where(_v.model == model).order_by(_v.version)
    return {version: VersionMetadata(**about) for version, about in connection.execute(query)}


def versions_with_rows(connection: sa.Connection, model: str) -> set[int]:
    query = sa.select(_v.version).where(_v.model == model, _v.has_rows)
    return set(connection.scalars(query))


def issued(connection: sa.Connection, model: str, version: int) -> int:
    return int(connection.scalar(sa.select(_v.issued).filter_by(model=model, version=version)) or 0)


def pages(
    database: Database, model: str, version: int, since: float, labelled: bool, size: int
) -> Iterator[Sequence[sa.Row[Any]]]:
    """Oldest first, with about `size` decisions to a page."""
    own, step = (_d.model == model, _d.version == version), min(size, _READ_ROWS)
    with database.reading() as connection:
        since = max(since, decision_logs.settings_of(connection, model).cutoff)
        first = connection.scalar(sa.select(sa.func.min(_d.number)).where(*own))
        end = issued(connection, model, version)
    query = sa.select(t.decisions).where(*own, _d.at > since).order_by(_d.number)
    if labelled:
        query = query.where(_d.outcome.is_not(None), _d.content.is_not(None))
    page: list[sa.Row[Any]] = []
    for start in range(end if first is None else first, end, step):
        with database.reading() as connection:
            page += connection.execute(query.where(_d.number.between(start, start + step - 1)))
        if len(page) >= size or (page and start + step >= end):
            yield page
            page = []


def update_each(
    connection: sa.Connection, model: str, version: int, columns: Sequence[str], changes: Tuples
) -> None:
    """Each change is a decision's number, and then its new values of `columns`."""
    update_many(connection, t.decisions, columns, [(model, version, *one) for one in changes])
    logged = t.logged_versions.update().filter_by(model=model, version=version)
    connection.execute(logged, {"changed_at": time.time()})


def shadowed(database: Database, model: str, version: int, shadow: int, most: int) -> Floats:
    """The latest with an outcome: [rows, 7], that and each side's answer, score and rejection."""
    with database.reading() as connection:
        cutoff = decision_logs.settings_of(connection, model).cutoff
        before = issued(connection, model, version)
    sides = (_d.answer, _d.score, _d.reason, *(_d[name] for name in SHADOW_COLUMNS[1:]))
    query = (
        sa.select(_d.number, _d.outcome, *sides)
        .where(_d.model == model, _d.version == version, _d.shadow == shadow)
        .where(_d.outcome.is_not(None), _d.at > cutoff)
        .order_by(_d.number.desc())
        .limit(_READ_ROWS)
    )
    found: list[tuple[Any, ...]] = []
    while len(found) < most:
        with database.reading() as connection:
            part = connection.execute(query.where(_d.number < before)).all()
        if not part:
            break
        found, before = found + [tuple(row[1:]) for row in part], part[-1].number
    return np.array(found[::-1], np.float64).reshape(-1, 7)
