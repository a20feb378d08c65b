"""The columns that matter: how far the answers move when a column is shuffled among the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.attribution.blocks import strongest_blocks
from demur.core.data.rows import Rows
from demur.core.model import Model
from demur.core.tasks import Classification

_SAMPLE_ROWS = 200  # they are decided again for every block of columns
_FIRST_BLOCKS = 96  # a wider table is searched in blocks, which bounds the work


class Influence(NamedTuple):
    """How far the answers move when a column is shuffled."""

    columns: tuple[str, ...]  # one column, or a stretch of a signal
    shift: float  # the mean probability that changes class, or the mean change of the value


def sample_of(rows: Rows) -> Rows:
    """Return a copy of some of the rows, the same each time, that are enough for a mean answer."""
    return rows[np.random.default_rng(0).permutation(len(rows))[:_SAMPLE_ROWS]]


def influences(model: Model, rows: Rows, count: int = 16) -> list[Influence]:
    """Return the `count` columns that move the answers most, the strongest first.

    No label is read, so training rows serve as well as fresh ones.
    """
    sample = sample_of(rows)
    original_means = model.decide(sample).means
    every_row = np.arange(len(sample))
    donors = sample[np.roll(every_row, 1)]

    def shift(block: Ints) -> float:
        """Return how far the answers move when each row takes these columns from its donor."""
        shuffled = sample[every_row]
        shuffled.cells[:, block] = donors.cells[:, block]
        if shuffled.unseen is not None and donors.unseen is not None:
            shuffled.unseen[:, block] = donors.unseen[:, block]
        changes = np.abs(model.decide(shuffled).means - original_means).sum(axis=1)
        change = float(np.nan_to_num(changes).mean())  # a foreign ensemble may fail on a row
        if isinstance(model.target, Classification):
            return change / 2  # what one class loses another gains, so it was counted twice
        return change

    def shifts(blocks: Sequence[Ints], _searches: Ints) -> Floats:
        """Return how far the answers move for each of these sets of columns."""
        return np.array([shift(block) for block in blocks])

    (strongest,) = strongest_blocks(model.schema, shifts, _FIRST_BLOCKS, count)
    return [
        Influence(tuple(model.schema.names[j] for j in block), effect)
        for block, effect in strongest
    ]
