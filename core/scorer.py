"""Run a model's ensembles in rank order, each on the rows that are still undecided."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.data.embeddings import Embed
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.deciding.answers import Answers
from demur.core.deciding.decider import Decider
from demur.core.deciding.levels import Shifts
from demur.core.deciding.rule import Rule
from demur.core.deciding.situations import Situations
from demur.core.encoders.embedder import Embedder
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import AskRemote, Batch, Ensemble, Host, Parts, Stage
from demur.core.guard.guard import Guard
from demur.core.guard.texts import find_text_faults
from demur.core.guard.unknowns import depends_on_unknown
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

_REFERENCE_ROWS_PER_CALL = 250  # so many can be answered within a remote ensemble's timeout
_FEWEST_ROWS_PER_THREAD = 128  # fewer take less time than starting the thread
# A block's views and votes are held in memory at once, so its rows and its votes are bounded.
_MOST_BLOCK_ROWS = 2048
_FEWEST_BLOCK_ROWS = 64
_MOST_BLOCK_VOTES = 1 << 23


class Scorer:
    """Gets the guard's verdict and the ensembles' answers for rows, in the order of one rule.

    `decider` applies that rule, and `remote` has the stage of each remote ensemble by its rank.
    """

    def __init__(
        self,
        schema: Schema,
        target: Target,
        ensembles: Mapping[str, Ensemble],
        parts: Parts,
        rule: Rule,
        guard: Guard | None,
        situations: Situations | None,
        encoders: Mapping[str, Encoder],
    ) -> None:
        policy = rule.policy
        self.decider = Decider(rule, ensembles, target)
        self._guard, self._target = guard, target
        self._encoders = encoders
        self._levels, self._situations = rule.levels, situations
        self._has_level = np.array([name in rule.stand_ins for name in policy.order])
        self._ensemble_count, self._outputs = len(policy.order), target.outputs

        ranked = {rank: ensembles[name] for rank, name in enumerate(policy.order)}
        self._schema = schema
        host = Host(schema, target, ranked, parts)
        self.remote = {rank: host.stage(rank) for rank in ranked if ranked[rank].remote}
        # The stages that a decision may need. Each skips the rows that an ensemble before the rank
        # beside it accepts. Only `cra` stops at the first to accept; otherwise that rank is 0.
        self._needed: list[tuple[int, Stage]] = []
        for rank, name in enumerate(policy.order):
            if rank in host.waiting and policy.may_answer(name):
                self._needed.append((rank if policy.strategy == "cra" else 0, host.stage(rank)))
        self._closed = [host.stage(rank) for rank in ranked if rank in host.waiting]

        self._votes_per_row = host.votes_width
        fitting_rows = _MOST_BLOCK_VOTES // max(self._votes_per_row, 1)
        self._block_rows = int(np.clip(fitting_rows, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS))
        self._tries_unknown_cells = bool(guard and policy.guard and guard.stand_ins)
        self._any_row_may_be_unknown = bool(guard and guard.knows_less_than(schema))

    def answers(
        self, rows: Rows, ask: AskRemote | None = None, n_jobs: int | None = 1, lazy: bool = False
    ) -> Answers:
        """Return the local ensembles' answers, and the remote ones' to the rows that reach them."""
        answers = self.local(rows, n_jobs, lazy)
        return self.with_remote(rows, answers, ask) if self.remote else answers

    def from_all(self, rows: Rows, ask: AskRemote | None) -> Answers:
        """Return every ensemble's answer to every row, whether or not the row would reach it."""
        answers = self.local(rows, n_jobs=-1)
        batch = _remote_batch(rows, answers, ask)
        every_row = np.arange(len(rows))
        for rank, stage in self.remote.items():
            for start in range(0, len(rows), _REFERENCE_ROWS_PER_CALL):
                block = every_row[start : start + _REFERENCE_ROWS_PER_CALL]
                stage.score(batch, block)
                if np.isnan(answers.means[block, rank]).all():  # it is down, so do not wait again
                    break
        return answers

    def with_remote(self, rows: Rows, answers: Answers, ask: AskRemote | None) -> Answers:
        """Ask each remote ensemble, in one call, about the familiar rows that reach it."""
        asked = np.ones(answers.variance.shape, np.bool_)
        batch = _remote_batch(rows, answers, ask)
        for rank, stage in self.remote.items():
            familiar = np.flatnonzero(~(answers.unfamiliar & self.decider.guarded))
            reaching = self.decider.not_taken(answers, rank, familiar)
            asked[:, rank] = np.isin(np.arange(len(rows)), reaching)
            if len(reaching):
                stage.score(batch, reaching)
        return answers._replace(asked=asked)

    def local(self, rows: Rows, n_jobs: int | None = 1, lazy: bool = False) -> Answers:
        """Return the answers of all but the remote ensembles, using scikit-learn's `n_jobs`.

        If `lazy`, an ensemble is computed only for the rows that reach it, and is NaN elsewhere.
        """
        count = len(rows.cells)
        answers = self._blank_answers(count)
        if self._levels and self._levels.widening and self._situations:
            horizons = self._situations.horizons(rows.cells, self._levels.usual_horizon)
            answers = answers._replace(stretch=self._levels.stretch(horizons))
        if count < 2 * _FEWEST_ROWS_PER_THREAD and count <= self._block_rows:
            self._score_block(rows, answers, lazy)
            return answers
        threads = _thread_count(n_jobs)
        spans = self._even_blocks(count, threads)
        blocks = [rows[span] for span in spans]
        with ThreadPoolExecutor(threads) as pool:
            for_each = map if threads == 1 else pool.map
            list(for_each(partial(self._score_block, lazy=lazy), blocks, map(answers.take, spans)))
        return answers

    def _even_blocks(self, count: int, threads: int) -> list[slice]:
        """Cut so many rows into equal slices, of which each thread gets equally many."""
        block_count = threads * math.ceil(count / (threads * self._block_rows))
        size = min(max(math.ceil(count / block_count), _FEWEST_ROWS_PER_THREAD), self._block_rows)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _blank_answers(self, count: int) -> Answers:
        """Return room for the answers to so many rows, all of which start as familiar."""
        means = np.empty((count, self._ensemble_count, self._outputs))
        answers = Answers(means, np.empty((count, self._ensemble_count)), np.zeros(count, np.bool_))
        if self._guard and self._guard.known_words:
            no_faults = np.zeros((count, len(self._guard.known_words)), np.int8)
            return answers._replace(text_faults=no_faults)
        return answers

    def _score_block(self, rows: Rows, answers: Answers, lazy: bool) -> None:
        """Fill in the guard's verdict on some rows, and then the ensembles' answers."""
        embed = Embedder(self._encoders) if self._encoders else None
        if guard := self._guard:
            unfamiliar = answers.unfamiliar
            _inspect(guard, rows, answers, embed)
            if self._tries_unknown_cells and (
                self._any_row_may_be_unknown or rows.has_unlisted_text(self._schema)
            ):
                decide = partial(self._decide_trial, embed=embed)
                unfamiliar |= depends_on_unknown(guard, rows, self._target, decide)
        self._run_stages(rows, answers, lazy, embed)

    def _decide_trial(self, rows: Rows, embed: Embed | None) -> Decision:
        """Decide rows that the guard made up to try unknown cells, without trying theirs again."""
        assert self._guard is not None
        answers = self._blank_answers(len(rows))
        _inspect(self._guard, rows, answers, embed)
        self._run_stages(rows, answers, lazy=True, embed=embed)
        return self.decider(answers)

    def _run_stages(self, rows: Rows, answers: Answers, lazy: bool, embed: Embed | None) -> None:
        """Fill in the local ensembles' answers. If `lazy`, stop for each row once it is taken."""
        count = len(rows.cells)
        means, variance = answers.means, answers.variance
        means.fill(np.nan)
        variance.fill(np.nan)
        votes = np.empty((count, self._votes_per_row), np.float32)
        batch = Batch(rows, means, variance, votes, {}, None, embed)
        shifter = self._shifter(rows) if self._levels else None
        undecided: Ints = np.arange(count)
        for rank, stage in self._needed:
            if lazy and rank:
                undecided = self.decider.not_taken(answers, rank, undecided)
                if not len(undecided):
                    return
            stage.score(batch, undecided)
            if shifter:
                shifter.shift_new(answers)
        if not lazy:
            for stage in self._closed:
                stage.score(batch, undecided)
            if shifter:
                shifter.shift_new(answers)

    def _shifter(self, rows: Rows) -> "_Shifter":
        """Return what adds the rule's levels to the answers to these rows."""
        assert self._levels is not None and self._situations is not None
        shifts = self._levels.shifts(self._situations, rows.cells)
        return _Shifter(self._target, shifts, np.tile(self._has_level, (len(rows.cells), 1)))


class _Shifter(NamedTuple):
    """Shifts each row's answers as they come, before the cascade looks at them."""

    target: Target
    shifts: Shifts
    waiting: Flags  # [rows, ensembles]: the answers that are still to be shifted

    def shift_new(self, answers: Answers) -> None:
        """Shift the answers that have been given since the last call."""
        rows, ranks = np.nonzero(self.waiting & ~np.isnan(answers.variance))
        answers.means[rows, ranks] = self.shifts.take(rows).apply(
            self.target, answers.means[rows, ranks]
        )
        self.waiting[rows, ranks] = False


def _inspect(guard: Guard, rows: Rows, answers: Answers, embed: Embed | None) -> None:
    """Mark in `answers` the rows whose cells or free text the guard does not know."""
    answers.unfamiliar[:] = guard.inspect(rows.cells)
    if answers.text_faults is not None:
        answers.text_faults[:] = find_text_faults(guard, rows, embed)
        answers.unfamiliar[answers.text_faults.any(axis=1)] = True


def _remote_batch(rows: Rows, answers: Answers, ask: AskRemote | None) -> Batch:
    """Return a batch through which remote stages write into `answers`. They keep no votes."""
    return Batch(rows, answers.means, answers.variance, np.empty((0, 0), np.float32), {}, ask)


def _thread_count(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does: None is one thread, -1 all cores, -2 all but one."""
    jobs = n_jobs or 1
    return max(1, jobs if jobs > 0 else usable_cores() + 1 + jobs)


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
