"""One loaded version, and the small requests that wait for it together."""

import asyncio
import time
from concurrent.futures import Executor
from functools import cached_property
from itertools import pairwise

import numpy as np

from demur.app.registry.logged_versions import VersionMetadata
from demur.app.registry.names import SHADOW
from demur.app.registry.queues import Queue
from demur.app.serving.fingerprints import Fingerprinter
from demur.app.serving.merging import Waiting, score_together, settle
from demur.app.serving.metrics import ModelMetrics
from demur.app.serving.pooling import pool
from demur.app.serving.scored import Groups, Scored
from demur.app.serving.text_work import TextWork
from demur.core.analysis.promises import Promises, promises_of
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.ensembles.base import AskRemote
from demur.core.model import Model

_LOOP_SECONDS = 0.001  # the longest that scoring a request may block the event loop
_LONE_ROW_SECONDS = 0.005  # a single row this fast is still not worth handing to a thread
_BLOCK_SECONDS = 0.1  # of scoring a large request, between two chances to give it up
_LARGE_TEXT_SECONDS = 0.25  # a request whose texts take longer counts as a large one
_MOST_IN_TURN = 8  # requests with short texts that are scored together; more would gain little
_SHORT_TEXT_SECONDS = _BLOCK_SECONDS / _MOST_IN_TURN
_FEWEST_BLOCK_ROWS = 64  # so that even a slow model shares each call's overhead among many rows
_TIMED_ROWS = 8  # a few, so that a call's overhead is not all put down to one row
_SHORTEST_TIME = 1e-5  # seconds; a coarse clock can measure no time at all


class LoadedModel:
    """A version of a model that is ready to answer, with what a worker needs to know of it.

    A request of up to `loop_rows` rows may be scored on the event loop. A larger one is scored on
    a thread, `block_rows` at a time, or fewer if they have free text. These come from timing the
    model as it is loaded.
    """

    def __init__(self, name: str, number: int, model: Model) -> None:
        """Warm the model up and time it, so that no request waits for a kernel to be compiled."""
        self.name = name
        self.number = number
        self.model = model.warm()
        self.shadow_reference = f"{name}@{SHADOW}"
        self.metrics = ModelMetrics(name, number, model)
        self.queue: Queue | None = None  # the cache sets it while the review queue is on
        self.columns = len(model.schema.names)
        self.outputs = model.target.outputs
        self.values = self.outputs * len(model.ensembles)  # the numbers that scoring a row gives
        seconds_per_row = self._seconds_per_row()
        self.loop_rows = 0 if model.scorer.remote else _rows_on_loop(seconds_per_row)
        self.block_rows = max(int(_BLOCK_SECONDS / seconds_per_row), _FEWEST_BLOCK_ROWS)
        self.text_work = TextWork(model) if model.schema.free_text else None
        self._promises: dict[str, Promises] = {}
        self._waiting: list[Waiting] = []  # for the event loop
        self._in_line: list[Waiting] = []  # for a thread
        self._line_task: asyncio.Task[None] | None = None
        if model.histograms:  # counting no rows loads the kernel
            model.histograms.count(model.schema, np.empty((0, self.columns)))

    def _seconds_per_row(self) -> float:
        """Time each rule's local ensembles on copies of an example row. Return the slowest."""
        example = encode(self.model.schema, [self.model.schema.example()])
        rows = Rows(np.repeat(example.cells, _TIMED_ROWS, axis=0))
        slowest = _SHORTEST_TIME
        for scorer in self.model.scorers.values():
            start = time.thread_time()
            scorer.local(rows)
            slowest = max(slowest, time.thread_time() - start)
        return slowest / len(rows)

    def blocks(self, rows: Rows) -> list[Rows]:
        """Split a request's rows, in order, into blocks that each take a short time to score."""
        if self.text_work is None:
            return [rows] if len(rows) <= self.block_rows else rows.blocks(self.block_rows)
        if len(rows) <= 1:
            return [rows]
        shares = 1 / self.block_rows + self.text_work.seconds(rows) / _BLOCK_SECONDS
        block_of_row = np.floor(np.cumsum(shares) - shares)
        starts = np.flatnonzero(np.diff(block_of_row, prepend=-1)).tolist()
        return [rows[start:stop] for start, stop in pairwise([*starts, len(rows)])]

    def has_much_text(self, rows: Rows) -> bool:
        """Say whether the rows' free text alone makes their request a large one."""
        return (
            self.text_work is not None and self.text_work.seconds(rows).sum() > _LARGE_TEXT_SECONDS
        )

    def has_little_text(self, rows: Rows) -> bool:
        """Say whether the rows have free text that is short enough to be scored with others'."""
        return (
            self.text_work is not None and self.text_work.seconds(rows).sum() < _SHORT_TEXT_SECONDS
        )

    def promises(self, rule_name: str) -> Promises:
        """Return what the rule of this name promises. That is worked out on first use."""
        if rule_name not in self._promises:
            self._promises[rule_name] = promises_of(self.model, self.model.rule_named(rule_name))
        return self._promises[rule_name]

    @cached_property
    def fingerprinter(self) -> Fingerprinter:
        """What hashes this version's rows for the decision log."""
        return Fingerprinter(self.model.schema)

    @cached_property
    def metadata(self) -> VersionMetadata:
        """What the decision log keeps of this version."""
        schema, target = self.model.schema, self.model.target
        return VersionMetadata(
            target_name=target.column,
            classes=list(target.classes),
            spread=target.spread,
            columns=list(schema.names),
            numeric=[
                kind.is_plain_number and name not in schema.words
                for name, kind in zip(schema.names, schema.column_kinds, strict=True)
            ],
            grouped_by=self.model.dependence.grouped_by,
        )

    def answer(self, rows: Rows, ask: AskRemote | None, every_ensemble: bool) -> Answers:
        """Return the ensembles' answers to some rows. Remote ones are asked only through `ask`.

        Unless `every_ensemble` is to answer, a row is scored only as far as its decision needs.
        """
        return self.model.answers(rows, ask, lazy=not every_ensemble)

    def decide(
        self, rows: Rows, answers: Answers, groups: Groups | None = None, counted: bool = True
    ) -> Scored:
        """Decide on each row, or on each of `groups`, from the ensembles' answers to the rows.

        If the rows are `counted`, the metrics get what each single row would be answered.
        """
        ranked_answers, decision = self.model.decide_answers(answers)
        if counted:
            self.metrics.count(decision)
        if groups is not None:
            return pool(self.model, rows, answers, groups)
        return Scored.alone(rows, ranked_answers, decision)

    def score_soon(self, rows: Rows) -> asyncio.Future[Scored]:
        """Score on the event loop, in one batch with the requests that arrive in the same turn."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._score_waiting)
        request = Waiting(rows, loop.create_future())
        self._waiting.append(request)
        return request.future

    def _score_waiting(self) -> None:
        """Score the requests that wait for the event loop."""
        waiting, self._waiting = self._waiting, []
        settle(waiting, score_together(waiting, self._score))

    def score_in_turn(self, rows: Rows, thread: Executor) -> asyncio.Future[Scored]:
        """Score a few short texts on `thread`, in one batch with the others that wait for it.

        A lone row spends most of its time fetching the ensembles' weights, which a batch does once.
        """
        request = Waiting(rows, asyncio.get_running_loop().create_future())
        self._in_line.append(request)
        if self._line_task is None:
            self._line_task = asyncio.create_task(self._score_line(thread))
        return request.future

    async def _score_line(self, thread: Executor) -> None:
        """Score the requests that wait for the thread, a few at a time, until none is left."""
        loop = asyncio.get_running_loop()
        try:
            while line := [request for request in self._in_line if not request.future.done()]:
                waiting, self._in_line = line[:_MOST_IN_TURN], line[_MOST_IN_TURN:]
                results = await loop.run_in_executor(thread, score_together, waiting, self._score)
                settle(waiting, results)
        finally:
            self._in_line, self._line_task = [], None

    def _score(self, rows: Rows) -> Scored:
        """Decide on each row, scoring it only as far as that needs and asking no remote."""
        return self.decide(rows, self.answer(rows, None, every_ensemble=False))


def _rows_on_loop(seconds_per_row: float) -> int:
    """Return the most rows of a request that may be scored on the event loop, at this speed."""
    rows = int(_LOOP_SECONDS / seconds_per_row)
    if seconds_per_row < _LONE_ROW_SECONDS:
        return max(rows, 1)
    return rows
