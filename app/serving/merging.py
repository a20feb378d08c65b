"""Score several small requests as one, and give each its own part of the decision."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from demur.app.serving.scored import Scored
from demur.core.data.rows import Rows

Score = Callable[[Rows], Scored]


class Waiting(NamedTuple):
    """A request's rows, and the future that is to get their decision."""

    rows: Rows
    future: asyncio.Future[Scored]


def score_together(waiting: Sequence[Waiting], score: Score) -> list[Scored | Exception]:
    """Return each request's span of one decision on them all, or the error that it caused."""
    try:
        whole = score(Rows.join([request.rows for request in waiting]))
    except Exception:  # score them apart, so that one request cannot fail the others
        return [_score_alone(request.rows, score) for request in waiting]
    rows, answers, decision, _, rendered, tabled, _ = whole
    results: list[Scored | Exception] = []
    start = 0
    for request in waiting:
        end = start + len(request.rows.cells)
        results.append(Scored(rows, answers, decision, slice(start, end), rendered, tabled))
        start = end
    return results


def _score_alone(rows: Rows, score: Score) -> Scored | Exception:
    """Return the decision on one request's rows, or the error that they caused."""
    try:
        return score(rows)
    except Exception as error:
        return error


def settle(waiting: Sequence[Waiting], results: Sequence[Scored | Exception]) -> None:
    """Give each request its result or its error. This must run on the event loop."""
    for (_, future), result in zip(waiting, results, strict=True):
        if future.done():  # its client has left
            continue
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
