"""One loaded version, and the merging of small requests that wait for it together."""

import asyncio
import time
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from demur.app.registry.decisions import VersionMetadata
from demur.app.registry.names import SHADOW
from demur.app.registry.queues import Queue
from demur.app.serving.metrics import ModelMetrics
from demur.core.analysis.paired import answer_table
from demur.core.analysis.promises import Promises, promises_of
from demur.core.arrays import Floats
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import AMOUNTS
from demur.core.deciding.answers import Answers
from demur.core.ensembles.base import AskRemote
from demur.core.model import Model
from demur.core.tasks.decision import Decision

_LOOP_SECONDS = 0.001  # the longest that scoring may block the event loop
_BLOCK_SECONDS = 0.1  # of scoring a large request, between two chances to give it up
_LONE_ROW_SECONDS = 0.005  # a single row this fast is not worth handing to a thread


class Scored(NamedTuple):
    """A request's part in a decision that may cover other requests' rows as well."""

    rows: Rows  # of the whole decision
    answers: Answers
    decision: Decision
    span: slice
    rendered: list[dict[str, Any]]  # the whole decision as JSON objects, filled on first use
    tabled: list[Floats]  # its answer table, likewise

    def answer_table(self) -> Floats:
        if not self.tabled:
            self.tabled.append(answer_table(self.decision))
        return self.tabled[0][self.span]

    def whole(self) -> "Scored":
        return self._replace(span=slice(0, len(self.rows)))

    def part(self, rows: slice) -> "Scored":
        return self._replace(span=slice(self.span.start + rows.start, self.span.start + rows.stop))


class LoadedModel:
    def __init__(self, name: str, number: int, model: Model) -> None:
        self.name, self.number, self.model = name, number, model.warm()
        self.metrics = ModelMetrics(name, number, model)
        self.columns, self.outputs = len(model.schema.names), model.target.outputs
        self.values = self.outputs * len(model.ensembles)  # numbers scored per row
        self.queue: Queue | None = None  # the cache sets it while the review queue is on
        self._waiting: list[tuple[Rows, asyncio.Future[Scored]]] = []
        seconds = self._seconds_per_row()
        self.loop_rows = max(int(_LOOP_SECONDS / seconds), int(seconds < _LONE_ROW_SECONDS))
        self.block_rows = max(int(_BLOCK_SECONDS / seconds), 64)
        if model.scorer.remote:
            self.loop_rows = 0
        if model.histograms:  # so that no request waits for its kernel
            model.histograms.count(model.schema, np.empty((0, self.columns)))
        self.shadow_reference = f"{name}@{SHADOW}"

    @cached_property
    def promises(self) -> Promises:
        return promises_of(self.model)

    @cached_property
    def about(self) -> VersionMetadata:
        schema, target = self.model.schema, self.model.target
        return VersionMetadata(
            target.column,
            list(target.classes),
            target.spread,
            list(schema.names),
            np.isin(schema.kinds, AMOUNTS).tolist(),
            self.model.dependence.grouped_by,
            list(self.promises.misses),
            self.promises.largest_loss,
        )

    def _seconds_per_row(self) -> float:
        example = encode(self.model.schema, [self.model.schema.example()])
        rows = Rows(np.repeat(example.cells, 8, axis=0))
        start = time.thread_time()
        self.model.scorer.local(rows)
        return max(time.thread_time() - start, 1e-5) / len(rows)

    def score(self, rows: Rows, ask: AskRemote | None = None, explain: bool = False) -> Scored:
        return self.decide(rows, [self.answer(rows, ask, explain)])

    def answer(self, rows: Rows, ask: AskRemote | None, explain: bool) -> Answers:
        return self.model.answers(rows, ask, lazy=not explain)

    def decide(self, rows: Rows, blocks: list[Answers], counted: bool = True) -> Scored:
        answers = blocks[0]
        if len(blocks) > 1:  # only without remote ensembles, so none has `asked`
            answers = Answers.join(blocks)
        decision = self.model.decider()(answers)
        if counted:
            self.metrics.count(decision)
        return Scored(rows, answers, decision, slice(0, len(rows)), [], [])

    def score_soon(self, rows: Rows) -> asyncio.Future[Scored]:
        """Score on the event loop, in one batch with the requests that arrive in the same turn."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._flush)
        future: asyncio.Future[Scored] = loop.create_future()
        self._waiting.append((rows, future))
        return future

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            joined, answers, decision, _, rendered, tabled = self.score(
                Rows.join([rows for rows, _ in waiting])
            )
        except Exception:  # score them apart, so that one request cannot fail the others
            for rows, future in waiting:
                self._score_alone(rows, future)
            return
        start = 0
        for rows, future in waiting:
            end = start + len(rows.cells)
            if not future.done():
                future.set_result(
                    Scored(joined, answers, decision, slice(start, end), rendered, tabled)
                )
            start = end

    def _score_alone(self, rows: Rows, future: asyncio.Future[Scored]) -> None:
        if not future.done():
            try:
                future.set_result(self.score(rows))
            except Exception as error:
                future.set_exception(error)
