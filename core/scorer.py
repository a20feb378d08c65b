"""Ask every ensemble of a model about some rows."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.guard import Guard
from demur.core.ensembles.kinds import Committee, Ensemble, Onnx, Remote, Trained
from demur.core.ensembles.program import Program

# Given an ensemble, the model's schema and rows in it: means [rows, outputs] in the ensemble's
# own class order, and variances. None, or NaN in a row, if it did not answer; a NaN variance
# beside finite means if it answered and rejected the row itself.
AskRemote = Callable[[Remote, Schema, Rows], tuple[Floats, Floats] | None]

_ASKED_AT_ONCE = 250
_ROWS_PER_THREAD = 128
_BLOCK = 2048  # rows whose views are held in memory at once


class Scorer:
    def __init__(
        self,
        schema: Schema,
        target: Target,
        ensembles: Sequence[Ensemble],
        parts: Mapping[str, Trained],
        guard: Guard | None,
    ) -> None:
        """`ensembles` are in rank order, and `parts` holds their committees' parts by hash."""
        self._schema, self._guard, ranked = schema, guard, dict(enumerate(ensembles))
        self._shape = (len(ranked), target.outputs)
        ours = {k: e for k, e in ranked.items() if isinstance(e, Trained | Committee)}
        self._program = Program(schema, ours, parts) if ours else None
        self._onnx = _open_graphs({k: e for k, e in ranked.items() if isinstance(e, Onnx)}, schema)
        self.remote = {k: e for k, e in ranked.items() if isinstance(e, Remote)}
        self._orders = {k: target.locate(e.target) for k, e in ranked.items()}
        self._shuffled = [k for k in ours if (np.diff(self._orders[k]) < 0).any()]
        self._units = None
        if target.regression:  # ours are trained on standardised values
            units = [
                (e.target.mean, e.target.spread) if k in ours else (0, 1) for k, e in ranked.items()
            ]
            self._units = np.array(units, np.float64).T

    def local(self, rows: Rows) -> Answers:
        """The answers of all but the remote ensembles."""
        cells = rows.cells
        count = len(cells)
        if count > _BLOCK and self._schema.signal:
            return Answers.join(map(self.local, rows.blocks(_BLOCK)))
        means, variance = np.empty((count, *self._shape)), np.empty((count, self._shape[0]))
        if self._program:
            self._program.run(cells, means, variance)
        for k in self._shuffled:
            means[:, k] = means[:, k, self._orders[k]]
        for k, graphs in self._onnx.items():
            own, variance[:, k] = graphs(rows)
            means[:, k] = own[:, self._orders[k]]
        for k in self.remote:
            means[:, k] = variance[:, k] = np.nan
        if self._units is not None:
            means[:, :, 0] = means[:, :, 0] * self._units[1] + self._units[0]
            variance *= self._units[1] ** 2
        unfamiliar = self._guard.inspect(cells) if self._guard else np.zeros(count, np.bool_)
        return Answers(means, variance, unfamiliar)

    def in_threads(self, rows: Rows, n_jobs: int | None) -> Answers:
        """`local`, over as many threads as scikit-learn would take `n_jobs` to mean."""
        if len(rows.cells) < 2 * _ROWS_PER_THREAD or not n_jobs or n_jobs == 1:
            return self.local(rows)
        threads = max(1, n_jobs if n_jobs > 0 else usable_cores() + 1 + n_jobs)
        size = int(np.clip(-(-len(rows) // threads), _ROWS_PER_THREAD, 4096))
        with ThreadPoolExecutor(threads) as pool:
            return Answers.join(pool.map(self.local, rows.blocks(size)))

    def from_all(self, rows: Rows, ask: AskRemote | None) -> Answers:
        """Every ensemble's answer on every row, whether or not the row would reach it."""
        return self.with_remote(rows, self.local(rows), ask, None)

    def with_remote(
        self, rows: Rows, answers: Answers, ask: AskRemote | None, rule: Rule | None
    ) -> Answers:
        """Ask each remote ensemble about the rows that reach it under `rule`, or else about all."""
        asked = np.ones(answers.variance.shape, np.bool_)
        for k, ensemble in self.remote.items():
            if rule is not None:
                asked[:, k] = _reaching(rule, answers, k)
            which = np.flatnonzero(asked[:, k])
            # A request has one deadline. Reference rows are many, and get one for each part.
            size = _ASKED_AT_ONCE if rule is None else max(1, len(which))
            for part in (which[at : at + size] for at in range(0, len(which), size)):
                if not ask or (reply := ask(ensemble, self._schema, rows[part])) is None:
                    break
                answers.means[part, k] = reply[0][:, self._orders[k]]
                answers.variance[part, k] = reply[1]
        return answers._replace(asked=asked)


def _reaching(rule: Rule, answers: Answers, rank: int) -> Flags:
    decision = rule(answers)
    return np.asarray(
        (decision.shares[:, :rank] < 0).all(axis=1) & (decision.reason != "unfamiliar")
    )


def _open_graphs(
    ensembles: Mapping[int, Onnx], schema: Schema
) -> dict[int, Callable[[Rows], tuple[Floats, Floats]]]:
    if not ensembles:
        return {}
    from demur.core.foreign.runtime import open_graphs

    return {k: open_graphs(ensemble, schema) for k, ensemble in ensembles.items()}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
