"""Find the columns that give the target away."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.datasets.training_set import TrainingSet
from demur.core.tasks import Regression, Target

_SAMPLED_ROWS = 2000  # a column that gives the target away does so in any sample
_FEWEST_ROWS = 30  # fewer may be in order by chance
_MOST_LEFT = 0.02  # of what there is to predict; an honest column leaves more
_LEAST_TO_PREDICT = 12  # with a smaller loss at random, any column may reach the least by chance
_COLUMNS_AT_ONCE = 512  # bounds the memory that a wide table takes


class _Scale(NamedTuple):
    """What the summed loss between neighbouring rows is measured against."""

    outcomes: Ints  # classes, or the ranks of values
    least: float  # the loss that no order of the rows avoids
    to_predict: float  # the further loss that a column is asked to take away


def leaks(data: TrainingSet) -> list[str]:
    """Return the names of the columns that give the target away by themselves.

    When the rows are sorted by such a column, neighbours have the same outcome, or nearly.
    """
    # Shuffling also breaks a column's ties at random.
    rows = np.random.default_rng(0).permutation(len(data))[:_SAMPLED_ROWS]
    scale = _scale_of(data.y[rows], data.target)
    if len(rows) < _FEWEST_ROWS or scale.to_predict < _LEAST_TO_PREDICT:
        return []
    leaking = []
    for start in range(0, len(data.schema.names), _COLUMNS_AT_ONCE):
        orders = np.argsort(data.cells[rows, start : start + _COLUMNS_AT_ONCE].T, kind="stable")
        outcomes = scale.outcomes[orders]
        losses = data.target.loss(outcomes[:, 1:], outcomes[:, :-1]).sum(axis=1)
        is_leak = losses - scale.least <= _MOST_LEFT * scale.to_predict
        leaking += (start + np.flatnonzero(is_leak)).tolist()
    hashed = {*data.schema.free_text_columns, *data.schema.identifier_columns}
    return [data.schema.names[j] for j in leaking if j not in hashed]


def _scale_of(y: Array, target: Target) -> _Scale:
    """Return the scale for these outcomes, from the loss that a random order would have."""
    if isinstance(target, Regression):
        ranks = np.unique(y, return_inverse=True)[1]
        # The share is taken twice for values, whose loss is a square.
        return _Scale(outcomes=ranks, least=0, to_predict=2 * ranks.var() * len(y) * _MOST_LEFT)
    class_changes = len(np.unique(y)) - 1
    at_random = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum())
    return _Scale(outcomes=y, least=class_changes, to_predict=at_random - class_changes)
