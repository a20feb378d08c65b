"""Find columns that give the target away."""

import numpy as np

from demur.core.datasets.training_set import TrainingSet

_SAMPLE = 2000
_LEFT = 0.02  # of what there is to predict
_BATCH = 512  # columns


def leaks(data: TrainingSet) -> list[str]:
    """Sorted by such a column, neighbouring rows have (nearly) the same target."""
    rows = np.random.default_rng(0).permutation(len(data))[:_SAMPLE]  # breaks ties at random too
    y, found = data.y[rows], []
    if data.target.regression:
        y = np.unique(y, return_inverse=True)[1]
        least, chance = 0, 2 * y.var() * len(y) * _LEFT
    else:
        least = len(np.unique(y)) - 1
        chance = len(y) * (1 - np.square(np.bincount(y) / len(y)).sum()) - least
    if len(y) < 30 or chance < 12:
        return []
    for at in range(0, len(data.schema.names), _BATCH):
        steps = np.diff(y[np.argsort(data.cells[rows, at : at + _BATCH].T, kind="stable")])
        changes = (np.square(steps) if data.target.regression else steps != 0).sum(axis=1)
        found += (at + np.flatnonzero(changes - least <= _LEFT * chance)).tolist()
    return [data.schema.names[j] for j in found if j not in data.schema.free_text_columns]
