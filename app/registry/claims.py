"""Who has which waiting row open, so that reviewers are sent to different rows.

A claim only steers. It keeps nobody from giving a verdict.
"""

import time
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.registry import queues
from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.reviews import find

SECONDS = 15 * 60
_c, _r = t.claims.c, t.reviews.c


class Claimant(NamedTuple):
    sign_in: str
    reviewer: str


def _of_others(claimant: Claimant) -> sa.ColumnElement[bool]:
    return sa.and_(_c.sign_in != claimant.sign_in, _c.expires_at > time.time())


def held_by_others(database: Database, claimant: Claimant) -> dict[str, str]:
    """The reviewer of each such row, by its id."""
    query = sa.select(_c.review_id, _c.reviewer).where(_of_others(claimant))
    with database.reading() as connection:
        return dict(connection.execute(query).all())


def take(database: Database, review_id: str, claimant: Claimant) -> bool:
    """Claim this row, if it is waiting and free."""
    return _take_first(database, review_id, claimant, _r.id == review_id) is not None


def take_next(database: Database, review_id: str, claimant: Claimant) -> str | None:
    """Claim the next free row down the queue, or else its first."""
    return _take_first(database, review_id, claimant, _r.id != review_id)


def _take_first(
    database: Database, review_id: str, claimant: Claimant, which: sa.ColumnElement[bool]
) -> str | None:
    place, now = (-_r.stake, _r.queued_at, _r.id), time.time()
    with database.transaction(write=True) as connection:
        start = find(connection, review_id)
        queues.settings_of(connection, start.model, lock=True)  # one claimant at a time
        waiting = (_r.model == start.model, _r.status == queues.PENDING, queues.held(now))
        free = _r.id.not_in(sa.select(_c.review_id).where(_of_others(claimant)))
        passed = sa.tuple_(*place) < sa.tuple_(-start.stake, start.queued_at, start.id)
        query = sa.select(_r.id).where(which, *waiting, free).order_by(passed, *place).limit(1)
        found: str | None = connection.scalar(query)
        over = sa.or_(_c.sign_in == claimant.sign_in, _c.review_id == found, _c.expires_at <= now)
        connection.execute(t.claims.delete().where(over))
        if found:
            claim = claimant._asdict() | {"review_id": found, "expires_at": now + SECONDS}
            connection.execute(t.claims.insert(), claim)
    return found
