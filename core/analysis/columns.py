"""The columns that matter: how far the answers move when a column is shuffled among the rows."""

from typing import NamedTuple

import numpy as np

from demur.core.analysis.blocks import strongest
from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.decision import Estimate
from demur.core.model import Model

_ROWS, _BLOCKS = 200, 96


class Influence(NamedTuple):
    columns: tuple[str, ...]  # one column, or a stretch of a signal
    shift: float  # the mean probability that changes class, or the mean change of the value


def influences(model: Model, rows: Rows, count: int = 16) -> list[Influence]:
    """The `count` strongest. No label is read, so training rows serve as well as fresh ones."""
    cells = rows.cells[np.random.default_rng(0).permutation(len(rows))[:_ROWS]]
    before, others = _answers(model, cells), np.roll(cells, 1, axis=0)

    def shift(block: Ints) -> float:
        changed = cells.copy()
        changed[:, block] = others[:, block]
        moved = np.abs(_answers(model, changed) - before).sum(axis=1).mean()
        return float(moved) / (1 if model.target.regression else 2)

    found = strongest(model.schema, lambda some: np.array([*map(shift, some)]), _BLOCKS, count)
    return [Influence(tuple(model.schema.names[j] for j in block), moved) for block, moved in found]


def _answers(model: Model, cells: Floats) -> Floats:
    decision = model.rule(model.answers(Rows(cells)))
    return decision.value[:, None] if isinstance(decision, Estimate) else decision.probabilities
