"""Count what a worker answers, for drift and the reject rate, and add that to the registry.

Rows are counted into their columns' bins. A *block* is an array of some rows' counts, after the
time at which they were counted, in microseconds. A version's *window* is its latest few blocks,
from all workers, so that a change shows as soon after a year as after a day.
"""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from demur.app.registry import tallies
from demur.app.registry.database import Database
from demur.app.registry.logged_versions import UNNAMED_RULE
from demur.app.registry.tallies import Tallies, Tally, TallyKey
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.scored import Scored
from demur.core.analysis.drift import count_rows, measure_drift
from demur.core.arrays import Array, Flags, Ints
from demur.core.data.histograms import rows_in
from demur.core.data.rows import Rows
from demur.core.model import Model

WINDOW_ROWS = 1500  # the fewest of the latest rows that drift is measured on, if there are so many
BLOCK_ROWS = 500  # the window moves on by a block at a time, so a block is a fraction of it
MICROSECONDS = 1e6  # in a second
_WAITING_CELLS = 200_000  # wide rows are counted before they fill a block, to bound their memory
_SAMPLED_ROWS = 2000  # of a larger request; they already fill the window
_SAMPLED_CELLS = 2_000_000  # and fewer if they are wide, since they are counted on the event loop


def latest_blocks(blocks: list[Ints]) -> list[Ints]:
    """Return the fewest of the latest blocks that hold WINDOW_ROWS, oldest first.

    A block of less than BLOCK_ROWS is first added to the one after it.
    """
    joined: list[Ints] = []
    for block in sorted(blocks, key=lambda block: block[0]):
        if joined and rows_in(joined[-1]) < BLOCK_ROWS:
            counts = block[1:] + joined.pop()[1:]
            block = np.concatenate([block[:1], counts])
        joined.append(block)
    while sum(map(rows_in, joined[1:])) >= WINDOW_ROWS:
        del joined[0]
    return joined


def blocks_of(model: Model, window: Ints) -> Ints:
    """Return a version's stored, flat window as [blocks, 1 + counts]."""
    counts = len(model.histograms.counts) if model.histograms else 0
    return window.reshape(-1, 1 + counts)


@dataclass
class _Unstored:
    """The traffic of one version that is not in the registry yet."""

    model: Model
    # Requests wait here, so that one call counts many of them.
    waiting_rows: int = 0
    waiting_samples: list[Rows] = field(default_factory=list)
    waiting_rejections: dict[str, list[Flags]] = field(default_factory=lambda: defaultdict(list))
    # Decisions whose rows each have a rule: the rules' names, and which rows were rejected.
    waiting_by_row: list[tuple[Array, Flags]] = field(default_factory=list)
    # What has been counted.
    blocks: list[Ints] = field(default_factory=list)
    new_tallies: Tallies = field(default_factory=dict)

    def count_waiting(self) -> None:
        """Count the waiting rows into a block, and tally each rule's waiting decisions."""
        if not self.waiting_rows:
            return
        now = time.time()
        self._sort_by_rule()
        for rule, flags in self.waiting_rejections.items():
            rejected = np.concatenate(flags)
            total = float(rejected.sum())
            key = TallyKey(tallies.hour_of(now), rule, tallies.REJECTED)
            tallies.count_into(self.new_tallies, key, Tally(len(rejected), total, total))
        if self.model.histograms:
            counts = count_rows(self.model, Rows.join(self.waiting_samples))
            self.blocks = latest_blocks([*self.blocks, np.append(int(now * MICROSECONDS), counts)])
        self.waiting_rows = 0
        self.waiting_samples.clear()
        self.waiting_rejections.clear()

    def _sort_by_rule(self) -> None:
        """Move each row of `waiting_by_row` to the waiting rejections of its own rule."""
        if not self.waiting_by_row:
            return
        names, rejected = map(np.concatenate, zip(*self.waiting_by_row, strict=True))
        for name in set(names):
            self.waiting_rejections[name].append(rejected[names == name])
        self.waiting_by_row.clear()


class Traffic:
    """One worker's counts. Requests add to them in memory, and `flush` stores them."""

    def __init__(self, database: Database) -> None:
        """Begin with nothing counted."""
        self._database = database
        self._unstored: dict[tuple[str, int], _Unstored] = {}  # by the model's name and the number
        self._counting = threading.Lock()  # guards `_unstored`, and is never held for the registry
        self._flushing = threading.Lock()

    def see(self, loaded: LoadedModel, scored: Scored) -> None:
        """Count a whole decision, of all the requests that share it.

        Drift counts single rows, and the reject rate counts decisions under their rule. A request
        is never split between blocks, since a file may be sorted.
        """
        sample = scored.pooled.rows if scored.pooled else scored.rows
        rows = len(sample.cells)
        if rows > BLOCK_ROWS:
            sample = _sample(sample)
        version = (loaded.name, loaded.number)
        decision = scored.decision
        with self._counting:
            unstored = self._unstored.get(version)
            if unstored is None:
                unstored = self._unstored[version] = _Unstored(loaded.model)
            unstored.waiting_samples.append(sample)
            if decision.rule_of_row is None:
                unstored.waiting_rejections[decision.rule].append(decision.rejected)
            else:
                unstored.waiting_by_row.append((decision.rule_of_row, decision.rejected))
            unstored.waiting_rows += rows
            waiting_rows = unstored.waiting_rows
            is_full = waiting_rows >= BLOCK_ROWS or waiting_rows * loaded.columns >= _WAITING_CELLS
            # Words take long to count, so texts wait for `flush`, which is off the event loop.
            if is_full and not loaded.model.schema.free_text:
                unstored.count_waiting()

    def flush(self) -> None:
        """Add the counts to the registry. What cannot be stored waits for the next time."""
        with self._flushing:
            for name, number in list(self._unstored):
                with self._counting:
                    unstored = self._unstored.pop((name, number))
                unstored.count_waiting()
                try:
                    self._store(name, number, unstored)
                except Exception:
                    self._put_back(name, number, unstored)
                    raise

    def _put_back(self, name: str, number: int, failed: _Unstored) -> None:
        """Add counts that could not be stored to whatever their version has had since."""
        with self._counting:
            unstored = self._unstored.setdefault((name, number), _Unstored(failed.model))
            unstored.blocks = latest_blocks([*failed.blocks, *unstored.blocks])
            for key, tally in failed.new_tallies.items():
                tallies.count_into(unstored.new_tallies, key, tally)

    def _store(self, name: str, number: int, unstored: _Unstored) -> None:
        """Add a version's counts to its window and tallies, and tally how many columns drifted."""
        if not unstored.new_tallies:
            return
        model = unstored.model
        new_tallies = dict(unstored.new_tallies)  # a copy, since the transaction may fail

        def with_new_blocks(window: Ints) -> Ints:
            """Return the stored window, moved on by the blocks of this worker."""
            return np.array(latest_blocks([*blocks_of(model, window), *unstored.blocks]), np.int64)

        with self._database.transaction(write=True) as connection:
            blocks = tallies.change_window(connection, name, number, with_new_blocks)
            if model.histograms:
                drift = measure_drift(model.histograms, model.schema, blocks[:, 1:].sum(axis=0))
                key = TallyKey(tallies.hour_of(time.time()), UNNAMED_RULE, tallies.DRIFTED)
                new_tallies[key] = Tally(1, float(drift.drifted.sum()))
            tallies.add(connection, name, number, new_tallies)


def _sample(rows: Rows) -> Rows:
    """Return a random sample of a large request's rows, of at least BLOCK_ROWS."""
    count, columns = rows.cells.shape
    most = max(BLOCK_ROWS, min(_SAMPLED_ROWS, _SAMPLED_CELLS // columns))
    return rows[np.random.default_rng().choice(count, min(most, count), replace=False)]
