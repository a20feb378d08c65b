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
from demur.app.registry.queues import DISMISSED, EXPIRED, PENDING, REVIEWED, held
from demur.app.settings import MB
from demur.core.data.cells import DAY
from demur.core.data.validation import in_range
from demur.core.tasks.target import Label, Target

_ID = re.compile(r"[0-9a-f]{32}")
_PAGE_BYTES = 16 * MB
_c = t.reviews.c


class VerdictChangedError(ConflictError):
    """The row's verdict is not the one that the request was made in view of."""


def fingerprint(row: dict[str, Any]) -> int:
    """32 bits: enough to count matches, too few to give the row away."""
    return zlib.crc32(orjson.dumps(row, option=orjson.OPT_SORT_KEYS))


def verdict_tag(verdict: dict[str, Any] | None) -> str:
    """Changes with the verdict, as an ETag would."""
    return sha256(orjson.dumps(verdict)).hexdigest()[:16] if verdict else ""


def _check_seen(found: sa.Row[Any], seen: str | None) -> None:
    if seen is not None and seen != verdict_tag(_as_json(found, content=False)["verdict"]):
        raise VerdictChangedError(f"{found.reviewer} has given this row a verdict meanwhile.")


def _is_held(found: sa.Row[Any]) -> bool:
    return found.expires_at is not None and found.expires_at > time.time()


def _as_json(found: sa.Row[Any], content: bool = True) -> dict[str, Any]:
    kept, verdict = _is_held(found), None
    if found.status == REVIEWED:
        verdict = {"label": orjson.loads(found.label), "confidence": found.confidence}
        verdict |= {"reviewer": found.reviewer, "at": timestamp(found.reviewed_at)}
    review = {
        "review_id": found.id,
        "model": found.model,
        "version": found.version,
        "status": EXPIRED if found.status == PENDING and not kept else found.status,
        "verdict": verdict,
        "queued_at": timestamp(found.queued_at),
        "expires_at": timestamp(found.expires_at) if kept else None,
    }
    return (
        review | {"stake": found.stake} | orjson.loads(found.content)
        if kept and content
        else review
    )


def find(connection: sa.Connection, review_id: str, lock: bool = False) -> sa.Row[Any]:
    query = sa.select(t.reviews).filter_by(id=review_id)
    query = query.with_for_update() if lock else query
    found = connection.execute(query).first() if _ID.fullmatch(review_id) else None
    if found is None:
        raise NotFoundError(
            f"There is no review {review_id[:40]!r}. Use the review_id of a prediction."
        )
    return found


def fetch(database: Database, review_id: str, content: bool = True) -> dict[str, Any]:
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
    """Pending rows, costliest first, or reviewed ones, latest first. Wide rows shorten a page."""
    which = [_c.status == status, held(time.time())]
    order = (_c.stake.desc(), _c.queued_at) if status == PENDING else (_c.reviewed_at.desc(),)
    with database.reading() as connection:
        if model is not None:
            queues.check_model(connection, model)
            which.append(_c.model == model)
        if text := key_text(search):
            which.append(_matching(connection, text))
        total = connection.scalar(sa.select(sa.func.count()).where(*which))
        query = sa.select(_c.id, _c.size).where(*which).order_by(*order, _c.id)
        sizes = connection.execute(query.limit(limit).offset(offset)).all()
        fitting = bisect_left(list(accumulate(size for _, size in sizes)), _PAGE_BYTES) + 1
        chosen = _c.id.in_([review_id for review_id, _ in sizes[:fitting]])
        found = connection.execute(sa.select(t.reviews).where(chosen).order_by(*order, _c.id)).all()
    return {"total": total, "reviews": [_as_json(one) for one in found]}


def _matching(connection: sa.Connection, text: str) -> sa.ColumnElement[bool]:
    """Rows with this id, this audited decision's id, or this key.

    A key stands only in the content, so that it is erased with the row. It is sought there.
    """
    sought = orjson.dumps({"key": text, "key_column": None})[1:].removesuffix(b"null}")
    position = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.pg_catalog.position
    audited = sa.select(t.audits.c.review_id).filter_by(decision_id=text)
    keyed = position(_c.content, sa.literal(sought, sa.LargeBinary)) > 0
    return sa.or_(_c.id == text.lower(), _c.id.in_(audited), keyed)


def verdicts(database: Database, model: str, min_confidence: float) -> Iterator[dict[str, Any]]:
    """Oldest first, in short transactions, since on SQLite a reader holds up the writers."""
    which = (_c.model == model, _c.status == REVIEWED, _c.confidence >= min_confidence)
    order = (_c.reviewed_at, _c.id)
    with database.reading() as connection:
        queues.check_model(connection, model)
        query = sa.select(_c.id).where(*which, held(time.time())).order_by(*order)
        ids = connection.scalars(query).all()
    for start in range(0, len(ids), 200):
        with database.reading() as connection:
            query = sa.select(t.reviews).where(_c.id.in_(ids[start : start + 200]))
            found = connection.execute(query.order_by(*order)).all()
        yield from (review for review in map(_as_json, found) if "row" in review)


def reviewed_fingerprints(database: Database, model: str) -> set[int]:
    """Of rejected rows. Audited ones are a random sample."""
    with database.reading() as connection:
        query = sa.select(_c.fingerprint).filter_by(model=model, status=REVIEWED)
        return set(
            connection.scalars(query.where(~sa.exists().where(t.audits.c.review_id == _c.id)))
        )


def give_verdict(
    database: Database,
    review_id: str,
    label: Label,
    confidence: float,
    reviewer: str,
    replace: bool = False,
    seen: str | None = None,
) -> dict[str, Any]:
    """The first verdict stands, unless a later one says `replace`. A repeat changes nothing.

    `seen` is the tag of the verdict that the reviewer was shown. No other is replaced.
    """
    confidence = in_range("confidence", confidence, 0, 1)
    with database.transaction(write=True) as connection:
        found = find(connection, review_id, lock=True)
        if not _is_held(found):
            why = "was dismissed" if found.status == DISMISSED else "is no longer kept"
            raise ConflictError(f"This row {why}, so it takes no verdict.")
        classes = tuple(orjson.loads(found.content)["classes"])
        encoded = outcomes.encode_label(label, Target.of(None, classes))
        # In the model's own spelling and type.
        text = orjson.dumps(classes[int(encoded)] if classes else encoded).decode()
        verdict = {"label": text, "confidence": confidence, "reviewer": reviewer}
        if verdict.items() <= found._asdict().items():
            return _as_json(found, content=False)
        _check_seen(found, seen)
        if found.status == REVIEWED and not replace:
            raise ConflictError(
                f"{found.reviewer} has already given this row the verdict {found.label}. "
                "To overrule it, send yours again with replace."
            )
        now, days = time.time(), queues.settings_of(connection, found.model).retention_days
        times = {"reviewed_at": now, "expires_at": now + days * DAY, "status": REVIEWED}
        connection.execute(t.reviews.update().filter_by(id=review_id), verdict | times)
        _count_audit(connection, found, encoded)
        return _as_json(find(connection, review_id), content=False)


def _count_audit(connection: sa.Connection, review: sa.Row[Any], label: float) -> None:
    audited = connection.scalar(sa.select(t.audits.c.decision_id).filter_by(review_id=review.id))
    if which := DecisionId.parse(audited or ""):
        outcomes.apply(connection, review.model, review.version, "verdict", {which: label})


def dismiss(database: Database, review_id: str, seen: str | None = None) -> dict[str, Any]:
    """Erase the row now. Its id, and any verdict, still answer."""
    with database.transaction(write=True) as connection:
        found = find(connection, review_id, lock=True)
        _check_seen(found, seen)
        queues.erase(connection, _c.id == review_id, DISMISSED if _is_held(found) else EXPIRED)
        return _as_json(find(connection, review_id))
