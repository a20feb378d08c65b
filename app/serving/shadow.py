"""A candidate version scores the live version's rows on a thread of its own, and answers nobody."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.app.errors import NotFoundError
from demur.app.registry import decision_logs, decisions, tallies
from demur.app.registry.bulk import taking_turns
from demur.app.registry.database import Database
from demur.app.registry.decisions import SHADOW_COLUMNS, DecisionId
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.core.analysis.paired import (
    AGREEMENTS,
    Side,
    agreement,
    answer_table,
    is_rejection,
    paired_results,
)
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows, Translation
from demur.core.ensembles.base import AskRemote
from demur.core.errors import MismatchError
from demur.core.model import Model

SKIPPED = "skipped"
_MOST_WAITING = 25_000_000  # numbers, in rows and their answers
_PER_REQUEST = 200  # what its objects weigh, in numbers
_WRITTEN_ROWS = 2000  # in one transaction
_PAIRED_ROWS = 50_000


class _Request(NamedTuple):
    live: LoadedModel
    candidate: LoadedModel
    rows: Rows
    scored: Scored
    decision_ids: Sequence[str | None]


def check_candidate(live: Model, candidate: Model) -> None:
    if live.target.regression != candidate.target.regression:
        raise MismatchError(
            "One predicts classes and the other a number, so they cannot be paired."
        )
    try:
        live.schema.locate(candidate.schema)
    except MismatchError as error:
        raise MismatchError(
            f"A shadow gets the rows as the live version read them, and this one cannot: {error}"
        ) from None


def _figure(candidate: int, kind: str) -> str:
    return f"shadow {candidate} {kind}"


class Shadow:
    def __init__(self, database: Database, ask: AskRemote) -> None:
        self._database, self._ask = database, ask
        self._waiting: deque[_Request] = deque()
        # Each is counted up by one thread alone, so that requests take no lock.
        self._added = self._taken = 0
        self._skipped: Counter[tuple[str, int, int]] = Counter()
        self._flushing = threading.Lock()

    def see(
        self,
        live: LoadedModel,
        candidate: LoadedModel,
        rows: Rows,
        scored: Scored,
        decision_ids: Sequence[str | None],
        body_size: int,
    ) -> None:
        """A candidate that falls behind skips requests. The body's size stands for their texts."""
        if self._added - self._taken > _MOST_WAITING:
            self._skipped[live.name, live.number, candidate.number] += len(rows)
        elif len(rows):
            self._added += len(rows.cells) * (live.columns + live.values) + _PER_REQUEST
            self._added += body_size // 8
            self._waiting.append(_Request(live, candidate, rows, scored, decision_ids))

    def flush(self) -> None:
        with self._flushing:
            pairs: dict[tuple[LoadedModel, LoadedModel], list[_Request]] = defaultdict(list)
            added = self._added
            for _ in range(len(self._waiting)):
                request = self._waiting.popleft()
                pairs[request.live, request.candidate].append(request)
            failure = None
            for (live, candidate), requests in pairs.items():
                try:
                    self._score(live, candidate, requests)
                except Exception as error:  # one model's candidate must not cost another's its rows
                    failure = error
            self._taken = added
            if failure:
                raise failure

    def _score(self, live: LoadedModel, candidate: LoadedModel, requests: list[_Request]) -> None:
        rows, version = Rows.join([one.rows for one in requests]), (live.name, live.number)
        self._skipped[*version, candidate.number] += len(rows)  # unless all goes well
        check_candidate(live.model, candidate.model)
        regression = live.model.target.regression
        ours = Side.of(np.concatenate([one.scored.answer_table() for one in requests]), regression)
        theirs = self._decide(live.model, candidate, rows)
        counts = {kind: int(flags.sum()) for kind, flags in agreement(ours, theirs).items()}
        counts[SKIPPED] = self._skipped.pop((*version, candidate.number)) - len(rows)
        hour = int(time.time() // tallies.HOUR)
        counted = {
            (hour, _figure(candidate.number, k)): tallies.Tally(n) for k, n in counts.items()
        }
        with self._database.transaction(write=True) as connection:
            tallies.add(connection, *version, counted)
        if any(one.decision_ids for one in requests):
            ids = [text for one in requests for text in one.decision_ids or [None] * len(one.rows)]
            self._log(live, candidate.number, ids, theirs)

    def _decide(self, live: Model, candidate: LoadedModel, rows: Rows) -> Side:
        """With its classes numbered as the live version's."""
        model, tables = candidate.model, []
        translate = Translation(live.schema, model.schema)
        for block in rows.blocks(candidate.block_rows):
            own = (
                block
                if block.unseen is not None
                else Rows(np.ascontiguousarray(translate(block.cells)))
            )
            if own is block or (own.cells[:, list(model.schema.vocabularies)] < 0).any():
                # One of the two has no code for some text, so the text itself must go.
                own = encode_records(model.schema, block.records(live.schema))
            tables.append(answer_table(model.decider()(candidate.answer(own, self._ask, False))))
        side = Side.of(np.concatenate(tables), model.target.regression)
        if model.target.regression:
            return side
        places = [live.target.find(label) for label in model.target.classes]
        numbered = np.array([-1 if place is None else place for place in places], np.float64)
        return side._replace(answer=numbered[side.answer.astype(np.int64)])

    def _log(self, live: LoadedModel, candidate: int, ids: list[str | None], side: Side) -> None:
        columns = zip(ids, *(one.tolist() for one in side[:3]), strict=True)
        changes = [
            (which.number, candidate, *answer)
            for text, *answer in columns
            if (which := DecisionId.parse(text or ""))
        ]
        for at in range(0, len(changes), _WRITTEN_ROWS):
            with taking_turns(self._database) as connection:
                decision_logs.lock_version(connection, live.name, live.number)
                part = changes[at : at + _WRITTEN_ROWS]
                decisions.update_each(connection, live.name, live.number, SHADOW_COLUMNS, part)


def results(database: Database, live: LoadedModel, candidate: int) -> dict[str, Any]:
    """In the form of the client's `compare`. `paired` rests on the latest rows with an outcome."""
    name, model = live.name, live.model
    with database.reading() as connection:
        totals = tallies.totals(tallies.periods(connection, name, live.number))
    found = decisions.shadowed(database, name, live.number, candidate, _PAIRED_ROWS)
    counts = {kind: totals[_figure(candidate, kind)].rows for kind in AGREEMENTS}
    if not (rows := sum(counts.values())):
        raise NotFoundError(
            f"{name}@{candidate} has scored no rows in the shadow of version {live.number}. "
            f"Run `demur shadow {name}@{candidate}` and wait for traffic, or compare on a file."
        )
    y, answer, score, reason, its_answer, its_score, its_rejected = found.T
    sides = Side(answer, score, is_rejection(reason)), Side(its_answer, its_score, its_rejected > 0)
    summaries = {
        place: {
            "model": f"{name}@{number}",
            "reject_rate": (counts[f"only_{place}_rejects"] + counts["both_reject"]) / rows,
            "accepted_error": side.accepted_error(y, model.target.regression),
        }
        for place, number, side in zip(
            ("first", "second"), (live.number, candidate), sides, strict=True
        )
    }
    return {
        "rows": rows,
        "skipped": totals[_figure(candidate, SKIPPED)].rows,
        "task": "regression" if model.target.regression else "classification",
        **summaries,
        "counts": counts,
        "paired": paired_results(sides, y, model.target, model.policy.costs) if len(y) else None,
    }
