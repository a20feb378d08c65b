"""Claims record who has which pending row open, so that reviewers are sent to different rows.

A claim only steers. It keeps nobody from giving a verdict.
"""

import time
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.registry import queues
from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.reviews import find

SECONDS = 15 * 60  # after which a claim lapses, so that an abandoned page does not keep its row

_claim = t.claims.c
_review = t.reviews.c


class Claimant(NamedTuple):
    """A reviewer at the console. Each sign-in has at most one claim."""

    sign_in: str  # the hash of the sign-in's token
    reviewer: str


def held_by_others(database: Database, claimant: Claimant) -> dict[str, str]:
    """Return the rows that other sign-ins have claimed, as a map from review id to reviewer."""
    query = sa.select(_claim.review_id, _claim.reviewer).where(_is_anothers_claim(claimant))
    with database.reading() as connection:
        return dict(connection.execute(query).all())


def take(database: Database, review_id: str, claimant: Claimant) -> bool:
    """Claim this row if it is pending and free, and return whether it was."""
    return _take_first(database, review_id, claimant, _review.id == review_id) is not None


def take_next(database: Database, review_id: str, claimant: Claimant) -> str | None:
    """Claim the next free row after this one, going round at the end of the queue.

    Return its id, or None if no other row is free.
    """
    return _take_first(database, review_id, claimant, _review.id != review_id)


def _is_anothers_claim(claimant: Claimant) -> sa.ColumnElement[bool]:
    """Return the SQL condition that a claim belongs to another sign-in, and has not lapsed."""
    return sa.and_(_claim.sign_in != claimant.sign_in, _claim.expires_at > time.time())


def _take_first(
    database: Database, start_id: str, claimant: Claimant, eligible: sa.ColumnElement[bool]
) -> str | None:
    """Claim the first free, eligible row from `start_id` on. Return its id, or None.

    The claimant's earlier claim is released in either case.
    """
    now = time.time()
    queue_order = (-_review.stake, _review.queued_at, _review.id)
    with database.transaction(write=True) as connection:
        start = find(connection, start_id)
        queues.settings_of(connection, start.model, lock=True)  # one claimant at a time

        claimed_by_others = sa.select(_claim.review_id).where(_is_anothers_claim(claimant))
        candidates = sa.select(_review.id).where(
            eligible,
            _review.model == start.model,
            _review.status == queues.PENDING,
            queues.retained_at(now),
            _review.id.not_in(claimed_by_others),
        )
        # False sorts first, so the rows before the start come last.
        before_start = sa.tuple_(*queue_order) < sa.tuple_(-start.stake, start.queued_at, start.id)
        chosen_id: str | None = connection.scalar(
            candidates.order_by(before_start, *queue_order).limit(1)
        )

        obsolete = sa.or_(
            _claim.sign_in == claimant.sign_in,
            _claim.review_id == chosen_id,
            _claim.expires_at <= now,
        )
        connection.execute(t.claims.delete().where(obsolete))
        if chosen_id:
            claim = claimant._asdict() | {"review_id": chosen_id, "expires_at": now + SECONDS}
            connection.execute(t.claims.insert(), claim)
    return chosen_id
