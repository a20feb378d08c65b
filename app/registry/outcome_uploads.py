"""Keep a record of each request that gave outcomes, so that it can be traced and withdrawn."""

import re
import secrets
import time
import zlib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.errors import NotFoundError
from demur.app.registry import decision_logs, labels, logged_versions, queues, tables
from demur.app.registry.bulk import taking_turns
from demur.app.registry.cases import CaseFinder
from demur.app.registry.database import Database, timestamp
from demur.app.registry.decisions import DecisionId

_ID_BITS = 60  # the fifteen hexadecimal digits that an id has
_ID = re.compile(r"u([0-9a-f]{15})")

_UPLOADS = tables.outcome_uploads
_UPLOAD = _UPLOADS.c
_LISTED_COLUMNS = ("id", "at", "sender", "file", "outcomes", "withdrawn_at", "withdrawn_by")


class Source(NamedTuple):
    """Where some outcomes come from."""

    sender: str  # the name of the request's API key
    file: str | None = None  # as the sender names it


def id_text(upload: int) -> str:
    """Return an upload's id as callers see it."""
    return f"u{upload:015x}"


def add(
    database: Database,
    model: str,
    source: Source,
    digest: str,
    outcomes: int,
    decision_ids: Collection[DecisionId],
) -> int:
    """Note an upload that is about to give so many outcomes to these decisions. Return its id.

    `digest` is a hash of what it holds. The note comes first, so that an upload which is cut short
    can be withdrawn too.
    """
    upload = 1 + secrets.randbelow(2**_ID_BITS - 1)
    places = np.array(sorted((version, number) for _, version, number in decision_ids), "<i8")
    record = {
        "model": model,
        "id": upload,
        "at": time.time(),
        "digest": digest,
        "outcomes": outcomes,
        "decisions": zlib.compress(np.diff(places, axis=0, prepend=0).astype("<i8").tobytes()),
    }
    with database.transaction(write=True) as connection:
        connection.execute(_UPLOADS.insert(), record | source._asdict())
    return upload


def first_sent(connection: sa.Connection, model: str, digest: str) -> float | None:
    """Return when an upload with this digest first came, among those that are not withdrawn."""
    query = sa.select(_UPLOAD.at).filter_by(model=model, digest=digest, withdrawn_at=None)
    return min(connection.scalars(query), default=None)


def latest(database: Database, model: str, limit: int, skip: int = 0) -> list[dict[str, Any]]:
    """Describe up to `limit` of a model's uploads, newest first, after the `skip` newest."""
    with database.reading() as connection:
        query = _held(connection, model).order_by(_UPLOAD.at.desc()).limit(limit).offset(skip)
        return [_as_json(row) for row in connection.execute(query)]


def withdraw(database: Database, model: str, upload_id: str, author: str) -> dict[str, Any]:
    """Take an upload's outcomes back, and describe it, with how many decisions have `changed`.

    Each decision gets the latest outcome that another upload gave it, or none. A withdrawal that
    was cut short is finished by asking again.
    """
    match = _ID.fullmatch(upload_id)
    upload = int(match[1], 16) if match else -1
    with database.reading() as connection:
        query = _held(connection, model).filter_by(id=upload)
        record = connection.execute(query.add_columns(_UPLOAD.decisions)).first()
    if record is None:
        raise NotFoundError(
            f"{model!r} holds no such upload of outcomes. `demur outcomes {model}` lists them."
        )
    changed = 0
    for version, numbers in _chunks(record.decisions):
        with taking_turns(database) as connection:
            changes = _take_back(connection, model, version, numbers, upload)
        changed += sum(before.outcome != after.outcome for before, after in changes.values())
    with database.transaction(write=True) as connection:
        standing = _UPLOADS.update().filter_by(model=model, id=upload, withdrawn_at=None)
        connection.execute(standing.values(withdrawn_at=time.time(), withdrawn_by=author))
        record = connection.execute(query).first() or record  # unless it has just expired
    return _as_json(record) | {"changed": changed}


def _take_back(
    connection: sa.Connection, model: str, version: int, numbers: list[int], upload: int
) -> dict[DecisionId, labels.Change]:
    """Take an upload's outcomes from some decisions, and from the first ones of their cases.

    A restore may have passed an outcome on to one of those, which the upload never reached.
    """

    def relabel(_: DecisionId, old: labels.Labels) -> labels.Labels:
        """Return a decision's labels without the upload."""
        return old.without_upload(upload)

    changes = labels.change(connection, model, version, numbers, relabel)
    repeats = {decision_id for decision_id, (before, _) in changes.items() if before.is_repeat}
    finder = CaseFinder(connection, model, logged_versions.of_model(connection, model))
    firsts = [first.number for first, *_ in finder.retries_of(version, repeats)]
    return labels.change(connection, model, version, firsts, relabel) | changes


def reached(connection: sa.Connection, model: str, upload: int, version: int) -> list[int]:
    """Return the numbers in the ids of those of a version's decisions that an upload reached."""
    query = sa.select(_UPLOAD.decisions).filter_by(model=model, id=upload)
    chunks = _chunks(connection.execute(query).scalar_one())
    return [number for owner, numbers in chunks if owner == version for number in numbers]


def _held(connection: sa.Connection, model: str) -> sa.Select[Any]:
    """Return a query for a model's uploads that have not expired. The model must exist."""
    queues.check_model(connection, model)
    cutoff = decision_logs.settings_of(connection, model).cutoff
    columns = (_UPLOAD[name] for name in _LISTED_COLUMNS)
    return sa.select(*columns).where(_UPLOAD.model == model, _UPLOAD.at > cutoff)


def _chunks(stored: bytes) -> Iterator[tuple[int, list[int]]]:
    """Yield the decisions that `add` stored, as a version and a chunk of its numbers at a time."""
    steps = np.frombuffer(zlib.decompress(stored), "<i8").reshape(-1, 2)
    versions, all_numbers = steps.cumsum(axis=0).T
    for version in np.unique(versions).tolist():
        numbers = all_numbers[versions == version].tolist()
        for start in range(0, len(numbers), labels.CHUNK):
            yield version, numbers[start : start + labels.CHUNK]


def _as_json(row: sa.Row[Any]) -> dict[str, Any]:
    """Describe an upload as the routes do."""
    return {
        "upload_id": id_text(row.id),
        "sent_at": timestamp(row.at),
        "sender": row.sender,
        "file": row.file,
        "outcomes": row.outcomes,
        "withdrawn_at": timestamp(row.withdrawn_at) if row.withdrawn_at else None,
        "withdrawn_by": row.withdrawn_by,
    }
