"""Count the rows that a worker answers into their columns' bins, and add that to the registry.

The window of a version is a few blocks, each of them its time and then its counts. It holds the
latest rows of all workers, so that a change shows as soon after a year as after a day.
"""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from demur.app.registry import tallies
from demur.app.registry.database import Database
from demur.app.registry.tallies import Tallies, Tally
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.core.analysis.drift import measure_drift
from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.histograms import rows_in
from demur.core.model import Model

BLOCK_ROWS, WINDOW_ROWS = 500, 1500
_WAITING_CELLS = 200_000
_SAMPLED_ROWS, _SAMPLED_CELLS = 2000, 2_000_000  # of a larger request


def latest_blocks(blocks: list[Ints]) -> list[Ints]:
    """The fewest that hold WINDOW_ROWS, after joining each small one to the next."""
    joined: list[Ints] = []
    for block in sorted(blocks, key=lambda one: one[0]):
        if joined and rows_in(joined[-1]) < BLOCK_ROWS:
            block = np.concatenate([block[:1], block[1:] + joined.pop()[1:]])
        joined.append(block)
    while sum(map(rows_in, joined[1:])) >= WINDOW_ROWS:
        del joined[0]
    return joined


def blocks_of(model: Model, window: Ints) -> Ints:
    return window.reshape(-1, 1 + (len(model.histograms.counts) if model.histograms else 0))


@dataclass
class _Seen:
    """Of one version, since the last flush."""

    model: Model
    cells: list[Floats] = field(default_factory=list)  # of requests not yet counted
    rejected: list[Flags] = field(default_factory=list)
    rows: int = 0
    blocks: list[Ints] = field(default_factory=list)
    counted: Tallies = field(default_factory=dict)

    def count(self) -> None:
        if not self.rows:
            return
        now, rejected = time.time(), float(np.concatenate(self.rejected).sum())
        tally = Tally(self.rows, rejected, rejected)
        tallies.count_into(self.counted, int(now // tallies.HOUR), tallies.REJECTED, tally)
        if reference := self.model.histograms:
            counts = reference.count(self.model.schema, np.concatenate(self.cells))
            self.blocks = latest_blocks([*self.blocks, np.append(int(now * 1e6), counts)])
        self.cells, self.rejected, self.rows = [], [], 0


class Traffic:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen: dict[tuple[str, int], _Seen] = {}
        self._counting, self._flushing = threading.Lock(), threading.Lock()

    def see(self, loaded: LoadedModel, scored: Scored) -> None:
        """The whole decision. It is never split between blocks, since a file may be sorted."""
        cells, version = scored.rows.cells, (loaded.name, loaded.number)
        if (count := len(cells)) > BLOCK_ROWS:
            most = max(BLOCK_ROWS, min(_SAMPLED_ROWS, _SAMPLED_CELLS // loaded.columns))
            cells = cells[np.random.default_rng().choice(count, min(most, count), replace=False)]
        with self._counting:
            if (seen := self._seen.get(version)) is None:
                seen = self._seen[version] = _Seen(loaded.model)
            seen.cells.append(cells)
            seen.rejected.append(scored.decision.rejected)
            seen.rows += count
            if seen.rows >= BLOCK_ROWS or seen.rows * loaded.columns >= _WAITING_CELLS:
                seen.count()

    def flush(self) -> None:
        with self._flushing:
            for version in list(self._seen):
                with self._counting:
                    seen = self._seen.pop(version)
                seen.count()
                try:
                    self._store(*version, seen)
                except Exception:
                    self._keep(version, seen)
                    raise

    def _keep(self, version: tuple[str, int], failed: _Seen) -> None:
        with self._counting:
            seen = self._seen.setdefault(version, _Seen(failed.model))
            seen.blocks = latest_blocks([*failed.blocks, *seen.blocks])
            for (hour, figure), tally in failed.counted.items():
                tallies.count_into(seen.counted, hour, figure, tally)

    def _store(self, name: str, number: int, seen: _Seen) -> None:
        model, counted = seen.model, dict(seen.counted)

        def extended(window: Ints) -> Ints:
            return np.array(latest_blocks([*blocks_of(model, window), *seen.blocks]), np.int64)

        if not counted:
            return
        with self._database.transaction(write=True) as connection:
            window = tallies.change_window(connection, name, number, extended)
            if model.histograms:
                drift = measure_drift(model.histograms, model.schema, window[:, 1:].sum(axis=0))
                hour = int(time.time() // tallies.HOUR)
                counted[hour, tallies.DRIFTED] = Tally(1, float(drift.drifted.sum()))
            tallies.add(connection, name, number, counted)
