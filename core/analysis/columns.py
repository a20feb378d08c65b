"""The columns that matter: how far the answers move when a column is shuffled among the rows."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.decision import Estimate
from demur.core.model import Model

_ROWS, _SEGMENTS, _BLOCKS, _SPLIT = 200, 16, 96, 6


class Influence(NamedTuple):
    columns: tuple[str, ...]  # one column, or a stretch of a signal
    shift: float  # the mean probability that changes class, or the mean change of the value


def influences(model: Model, rows: Rows, count: int = 16) -> list[Influence]:
    """The `count` strongest. No label is read, so training rows serve as well as fresh ones.

    A wide table is shuffled in blocks, and only the strongest blocks are split further.
    """
    rng = np.random.default_rng(0)
    cells = rows.cells[rng.permutation(len(rows))[:_ROWS]]
    before, others = _answers(model, cells), np.roll(cells, 1, axis=0)

    def shift(block: Ints) -> tuple[float, Ints]:
        changed = cells.copy()
        changed[:, block] = others[:, block]
        moved = np.abs(_answers(model, changed) - before).sum(axis=1).mean()
        return float(moved) / (1 if model.target.regression else 2), block

    signal, names = model.schema.signal, model.schema.names
    blocks = _split(np.arange(len(names)), _SEGMENTS if signal else _BLOCKS)
    while True:
        best = sorted(map(shift, blocks), key=lambda pair: -pair[0])[:count]
        if signal or all(len(block) == 1 for _, block in best):
            return [Influence(tuple(names[j] for j in block), moved) for moved, block in best]
        blocks = [part for _, block in best for part in _split(block, _SPLIT)]


def _split(columns: Ints, parts: int) -> list[Ints]:
    return np.array_split(columns, min(parts, len(columns)))


def _answers(model: Model, cells: Floats) -> Floats:
    decision = model.rule(model.answers(Rows(cells)))
    return decision.value[:, None] if isinstance(decision, Estimate) else decision.probabilities
