"""Run a model's ensembles in rank order, each on the rows that are still undecided."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.policy import Policy
from demur.core.ensembles.base import AskRemote, Batch, Ensemble, Host, Parts
from demur.core.guard.guard import Guard
from demur.core.guard.unknowns import depends_on_unknown
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

_ASKED_AT_ONCE = 250
_ROWS_PER_THREAD = 128
_BLOCK = 2048  # rows whose views and votes are held in memory at once
_MOST_VOTES = 1 << 23


class Scorer:
    def __init__(
        self,
        schema: Schema,
        target: Target,
        ensembles: Mapping[str, Ensemble],
        parts: Parts,
        policy: Policy,
        guard: Guard | None,
    ) -> None:
        self.rule, self._guard = Rule(policy, ensembles, target), guard
        ranked = {k: ensembles[name] for k, name in enumerate(policy.order)}
        self._shape, host = (len(ranked), target.outputs), Host(schema, target, ranked, parts)
        self.remote = {k: host.stage(k) for k, ensemble in ranked.items() if ensemble.remote}
        # With each, the rank before which a row must have been taken for the stage to skip it.
        self._needed = [
            (k * (policy.strategy == "cra"), host.stage(k))
            for k, name in enumerate(policy.order)
            if k in host.waiting and policy.may_answer(name)
        ]
        self._others = [host.stage(k) for k in ranked if k in host.waiting]
        self._kept = host.kept_width
        self._block = int(np.clip(_MOST_VOTES // max(self._kept, 1), 64, _BLOCK))
        self._tries_unknown = bool(guard and policy.guard and guard.stand_ins)
        self._always_tries = bool(guard and guard.knows_less_than(schema))

    def local(self, rows: Rows, n_jobs: int | None = 1, lazy: bool = False) -> Answers:
        """The answers of all but the remote ensembles, over scikit-learn's `n_jobs` threads.

        If `lazy`, an ensemble is computed only for the rows that reach it, and is NaN elsewhere.
        """
        count, run = len(rows.cells), partial(self._run, lazy)
        means, variance = np.empty((count, *self._shape)), np.empty((count, self._shape[0]))
        answers = Answers(means, variance, np.zeros(count, np.bool_))
        if count < 2 * _ROWS_PER_THREAD and count <= self._block:
            run(rows, answers)
            return answers
        jobs = n_jobs or 1
        threads = max(1, jobs if jobs > 0 else usable_cores() + 1 + jobs)
        blocks = threads * -(-count // (threads * self._block))
        size = min(max(-(-count // blocks), _ROWS_PER_THREAD), self._block)
        spans = [slice(at, at + size) for at in range(0, count, size)]
        with ThreadPoolExecutor(threads) as pool:
            each = map if threads == 1 else pool.map
            list(each(run, [rows[span] for span in spans], map(answers.take, spans)))
        return answers

    def _run(self, lazy: bool, rows: Rows, answers: Answers, trial: bool = False) -> None:
        cells, (means, variance, unfamiliar, _) = rows.cells, answers
        if self._guard:
            unfamiliar[:] = self._guard.inspect(cells)
            if self._guard.known_words:
                unfamiliar |= self._guard.strange_texts(rows).any(axis=1)
            if (
                self._tries_unknown
                and not trial
                and (rows.unseen is not None or self._always_tries)
            ):
                unfamiliar |= depends_on_unknown(self._guard, rows, self._try)
        means.fill(np.nan)
        variance.fill(np.nan)
        batch = Batch(rows, means, variance, np.empty((len(cells), self._kept), np.float32), {})
        which: Ints = np.arange(len(cells))
        for rank, stage in self._needed:
            if lazy and rank and not len(which := self.rule.not_taken(answers, rank, which)):
                return
            stage.score(batch, which)
        for stage in () if lazy else self._others:
            stage.score(batch, which)

    def _try(self, rows: Rows) -> Decision:
        count = len(rows)
        means, variance = np.empty((count, *self._shape)), np.empty((count, self._shape[0]))
        answers = Answers(means, variance, np.zeros(count, np.bool_))
        self._run(True, rows, answers, trial=True)
        return self.rule(answers)

    def with_remote(
        self, rows: Rows, answers: Answers, ask: AskRemote | None, every_row: bool = False
    ) -> Answers:
        """Ask each remote ensemble about the familiar rows that reach it, or about `every_row`."""
        asked = np.ones(answers.variance.shape, np.bool_)
        batch = Batch(rows, answers.means, answers.variance, np.empty((0, 0), np.float32), {}, ask)
        for rank, stage in self.remote.items():
            which: Ints = np.arange(len(rows))
            if not every_row:
                familiar = np.flatnonzero(~(answers.unfamiliar & self.rule.guarded))
                which = self.rule.not_taken(answers, rank, familiar)
                asked[:, rank] = np.isin(np.arange(len(rows)), which)
            # A request has one deadline. Reference rows are many, and get one for each part.
            size = _ASKED_AT_ONCE if every_row else max(1, len(which))
            for part in (which[at : at + size] for at in range(0, len(which), size)):
                stage.score(batch, part)
                if np.isnan(answers.means[part, rank]).all():
                    break
        return answers._replace(asked=asked)

    def from_all(self, rows: Rows, ask: AskRemote | None) -> Answers:
        """Every ensemble's answer on every row, whether or not the row would reach it."""
        return self.with_remote(rows, self.local(rows, -1), ask, every_row=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
