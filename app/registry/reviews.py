"""Queued rows and their verdicts.

A row's content holds all that a reviewer needs, so it outlives the version that rejected it.
"""

import re
import time
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from hashlib import sha256
from itertools import accumulate
from typing import Any

import orjson
import sqlalchemy as sa

from demur.app.errors import ConflictError, NotFoundError
from demur.app.registry import outcomes, queues
from demur.app.registry import tables as t
from demur.app.registry.database import Database, timestamp
from demur.app.registry.decisions import DecisionId, key_text
from demur.app.registry.queues import DISMISSED, EXPIRED, PENDING, REVIEWED, retained_at
from demur.app.settings import MB
from demur.core.data.cells import DAY
from demur.core.data.validation import in_range
from demur.core.tasks.target import Label, Target

_ID = re.compile(r"[0-9a-f]{32}")
_PAGE_BYTES = 16 * MB  # of content, after which a page ends, so that wide rows cannot fill memory
_BATCH_ROWS = 200  # read in one transaction, since on SQLite a reader holds up the writers

_review = t.reviews.c


class VerdictChangedError(ConflictError):
    """The row's verdict is not the one that the request was made in view of."""


def fingerprint(row: dict[str, Any], identifiers: tuple[str, ...] = ()) -> int:
    """Return a 32-bit hash of a row: enough to count matches, too little to give the row away.

    The columns named in `identifiers` do not count, since the same row may come without them.
    """
    if identifiers:
        row = {name: value for name, value in row.items() if name not in identifiers}
    return zlib.crc32(orjson.dumps(row, option=orjson.OPT_SORT_KEYS))


def verdict_tag(verdict: dict[str, Any] | None) -> str:
    """Return a short text that changes with the verdict, like an ETag. No verdict gives ""."""
    return sha256(orjson.dumps(verdict)).hexdigest()[:16] if verdict else ""


def _check_verdict_unchanged(record: sa.Row[Any], shown_tag: str | None) -> None:
    """Refuse a request that was made in view of another verdict. None skips the check."""
    if shown_tag is not None and shown_tag != verdict_tag(_verdict_of(record)):
        raise VerdictChangedError(f"{record.reviewer} has given this row a verdict meanwhile.")


def _is_retained(record: sa.Row[Any]) -> bool:
    """Return whether a review's content is neither erased nor past its retention time."""
    return record.expires_at is not None and record.expires_at > time.time()


def _verdict_of(record: sa.Row[Any]) -> dict[str, Any] | None:
    """Return a stored review's verdict as the API shows it, or None if it has none."""
    if record.status != REVIEWED:
        return None
    return {
        "label": orjson.loads(record.label),
        "confidence": record.confidence,
        "reviewer": record.reviewer,
        "at": timestamp(record.reviewed_at),
    }


def _as_json(record: sa.Row[Any], content: bool = True) -> dict[str, Any]:
    """Return a stored review as the API shows it, with its content if asked for and retained."""
    retained = _is_retained(record)
    review = {
        "review_id": record.id,
        "model": record.model,
        "version": record.version,
        # A sweep may not have reached the row yet.
        "status": EXPIRED if record.status == PENDING and not retained else record.status,
        "verdict": _verdict_of(record),
        "queued_at": timestamp(record.queued_at),
        "expires_at": timestamp(record.expires_at) if retained else None,
    }
    if retained and content:
        review["stake"] = record.stake
        review |= orjson.loads(record.content)
    return review


def find(connection: sa.Connection, review_id: str, lock: bool = False) -> sa.Row[Any]:
    """Return the stored review with this id, or raise a `NotFoundError`.

    With `lock`, nobody else can change it until this transaction ends.
    """
    query = sa.select(t.reviews).filter_by(id=review_id)
    if lock:
        query = query.with_for_update()
    record = connection.execute(query).first() if _ID.fullmatch(review_id) else None
    if record is None:
        raise NotFoundError(
            f"There is no review {review_id[:40]!r}. Use the review_id of a prediction."
        )
    return record


def fetch(database: Database, review_id: str, content: bool = True) -> dict[str, Any]:
    """Return a review as the API shows it. Without `content`, the queued row is left out."""
    with database.reading() as connection:
        return _as_json(find(connection, review_id), content)


def page(
    database: Database,
    model: str | None,
    status: str,
    limit: int,
    offset: int = 0,
    search: str = "",
) -> dict[str, Any]:
    """Return a page of the reviews that have this status, and the `total` number that match.

    Pending rows come costliest first, and reviewed ones latest first. `model` may be None, for all
    models. `search` is an id or a row's key. Wide rows make a page shorter than `limit`.
    """
    conditions = [_review.status == status, retained_at(time.time())]
    order: list[sa.ColumnElement[Any]] = [_review.reviewed_at.desc(), _review.id]
    if status == PENDING:
        order = [_review.stake.desc(), _review.queued_at, _review.id]
    with database.reading() as connection:
        if model is not None:
            queues.check_model(connection, model)
            conditions.append(_review.model == model)
        if text := key_text(search):
            conditions.append(_matches_search(connection, text))
        total = connection.scalar(sa.select(sa.func.count()).where(*conditions))
        query = sa.select(_review.id, _review.size).where(*conditions).order_by(*order)
        sizes = connection.execute(query.limit(limit).offset(offset)).all()
        # The page ends with the row that reaches the limit, so even a huge row is listed.
        running_bytes = list(accumulate(size for _, size in sizes))
        page_length = bisect_left(running_bytes, _PAGE_BYTES) + 1
        on_page = _review.id.in_([review_id for review_id, _ in sizes[:page_length]])
        records = connection.execute(sa.select(t.reviews).where(on_page).order_by(*order)).all()
    return {"total": total, "reviews": [_as_json(record) for record in records]}


def _matches_search(connection: sa.Connection, text: str) -> sa.ColumnElement[bool]:
    """Return the SQL condition that `text` is a review's id, audited decision's id, or key.

    A row's key is stored only in the content, so that it is erased with the row.
    """
    # This gives `"key":"...","key_column":`, as it stands in the content.
    key_fragment = orjson.dumps({"key": text, "key_column": None})[1:].removesuffix(b"null}")
    position = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.pg_catalog.position
    audited = sa.select(t.audits.c.review_id).filter_by(decision_id=text)
    has_key = position(_review.content, sa.literal(key_fragment, sa.LargeBinary)) > 0
    return sa.or_(_review.id == text.lower(), _review.id.in_(audited), has_key)


def verdicts(database: Database, model: str, min_confidence: float) -> Iterator[dict[str, Any]]:
    """Yield the retained reviews whose verdict has at least this confidence, oldest first."""
    conditions = (
        _review.model == model,
        _review.status == REVIEWED,
        _review.confidence >= min_confidence,
    )
    order = (_review.reviewed_at, _review.id)
    with database.reading() as connection:
        queues.check_model(connection, model)
        query = sa.select(_review.id).where(*conditions, retained_at(time.time())).order_by(*order)
        ids = connection.scalars(query).all()
    for start in range(0, len(ids), _BATCH_ROWS):
        with database.reading() as connection:
            query = sa.select(t.reviews).where(_review.id.in_(ids[start : start + _BATCH_ROWS]))
            records = connection.execute(query.order_by(*order)).all()
        for record in records:
            review = _as_json(record)
            if "row" in review:  # unless it was erased since the ids were read
                yield review


def reviewed_fingerprints(database: Database, model: str) -> set[int]:
    """Return the fingerprints of the rejected rows that have a verdict.

    Audited rows are left out, since they are a random sample.
    """
    with database.reading() as connection:
        query = sa.select(_review.fingerprint).filter_by(model=model, status=REVIEWED)
        return set(connection.scalars(query.where(~_review.is_audit)))


def give_verdict(
    database: Database,
    review_id: str,
    label: Label,
    confidence: float,
    reviewer: str,
    replace: bool = False,
    shown_tag: str | None = None,
) -> dict[str, Any]:
    """Store a verdict, and return the review without its content.

    The first verdict stands, unless a later one says `replace`. A repeat changes nothing.
    `shown_tag` is the `verdict_tag` of the verdict that the reviewer was shown, and no other is
    replaced. A verdict starts the row's retention time afresh.
    """
    confidence = in_range("confidence", confidence, 0, 1)
    with database.transaction(write=True) as connection:
        record = find(connection, review_id, lock=True)
        if not _is_retained(record):
            why = "was dismissed" if record.status == DISMISSED else "is no longer kept"
            raise ConflictError(f"This row {why}, so it takes no verdict.")
        classes = tuple(orjson.loads(record.content)["classes"])
        outcome = outcomes.encode_label(label, Target.of(None, classes))
        # A class is stored in the model's spelling and type, however the reviewer wrote it.
        label_json = orjson.dumps(classes[int(outcome)] if classes else outcome).decode()
        verdict = {"label": label_json, "confidence": confidence, "reviewer": reviewer}
        is_repeat = all(getattr(record, field) == value for field, value in verdict.items())
        if is_repeat:
            return _as_json(record, content=False)
        _check_verdict_unchanged(record, shown_tag)
        if record.status == REVIEWED and not replace:
            raise ConflictError(
                f"{record.reviewer} has already given this row the verdict {record.label}. "
                "To overrule it, send yours again with replace."
            )
        now = time.time()
        retention = queues.settings_of(connection, record.model).retention_days * DAY
        changes = verdict | {"reviewed_at": now, "expires_at": now + retention, "status": REVIEWED}
        connection.execute(t.reviews.update().filter_by(id=review_id), changes)
        _count_audit(connection, record, outcome)
        return _as_json(find(connection, review_id), content=False)


def _count_audit(connection: sa.Connection, record: sa.Row[Any], outcome: float) -> None:
    """If this review audits a logged decision, record the verdict as that decision's outcome."""
    query = sa.select(t.audits.c.decision_id).filter_by(review_id=record.id)
    decision_id = DecisionId.parse(connection.scalar(query) or "")
    if decision_id:
        outcomes.record_verdict(connection, record.model, decision_id, outcome)


def dismiss(database: Database, review_id: str, shown_tag: str | None = None) -> dict[str, Any]:
    """Erase a row's content at once, and return the review, which keeps its id and any verdict.

    If `shown_tag` is not the `verdict_tag` of the present verdict, nothing is erased. None skips
    that check.
    """
    with database.transaction(write=True) as connection:
        record = find(connection, review_id, lock=True)
        _check_verdict_unchanged(record, shown_tag)
        status = DISMISSED if _is_retained(record) else EXPIRED
        queues.erase(connection, _review.id == review_id, status)
        return _as_json(find(connection, review_id))
