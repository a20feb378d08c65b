"""Whether the time itself is an input: by small boosted forecasts, with the time and without."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.datasets.timeline import latest, periods
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.steps import apply_steps
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.design import fit_design
from demur.core.training.votes import linked

_LATER = (0.6, 0.5, 0.4, 0.3, 0.2)  # the shares of the rows after each origin
_HORIZON = 0.3
_ROWS, _GAIN = 4000, 0.03
_STRETCHES, _SHUFFLES = 16, 30
_TREES = Trees(trees=60, depth=4, tries=8, least_rows=16, learning_rate=0.15, smoothing=2.0)
_QUICK = replace(_TREES, trees=20, depth=3, tries=4, learning_rate=0.4)


def with_trend_chosen(data: TrainingSet) -> TrainingSet:
    if data.timeline is None:
        return data
    rng = np.random.default_rng(0)
    sample = data.take(np.sort(rng.permutation(len(data))[:_ROWS]))
    without, with_time = _losses(sample, _TREES, rng)
    helps = with_time.sum() < (1 - _GAIN) * without.sum() and (with_time < without).mean() > 0.7
    trend = bool(helps and _beyond_chance(sample, rng))
    return replace(data, timeline=replace(data.timeline, trend=trend))


def _beyond_chance(data: TrainingSet, rng: np.random.Generator) -> bool:
    """Whether the time helps more than it does with the stretches of time in any other order.

    Bursts that happened to come early look like a decline, and the calm would be held for ever.
    """
    assert data.timeline is not None and data.times is not None

    def gain(rows: TrainingSet) -> float:
        without, with_time = _losses(rows, _QUICK, rng).sum(axis=1)
        return float(without - with_time)

    found, stretch = gain(data), periods(data.times, _STRETCHES)
    for _ in range(_SHUFFLES):
        order = np.lexsort((data.times, rng.permutation(_STRETCHES)[stretch]))
        cells = data.cells.copy()
        cells[order, data.timeline.column] = np.sort(data.times)
        if gain(replace(data, cells=cells)) > found:
            return False
    return True


def _losses(data: TrainingSet, trees: Trees, rng: np.random.Generator) -> Floats:
    """[without the time and with it, origins]"""
    assert data.timeline is not None and data.times is not None
    splits = [(latest(data.times, s), latest(data.times, max(s - _HORIZON, 0))) for s in _LATER]
    losses = np.zeros((2, len(splits)))
    for trend in (0, 1):
        timeline = replace(data.timeline, trend=bool(trend))
        features = fit_design(replace(data, timeline=timeline)).features
        for k, (late, beyond) in enumerate(splits):
            tested = late & ~beyond if (late & ~beyond).any() else late
            if late.any():
                losses[trend, k] = _loss(data, features, ~late, tested, trees, rng)
    return losses


def _loss(
    data: TrainingSet,
    features: Floats,
    trained: Flags,
    tested: Flags,
    trees: Trees,
    rng: np.random.Generator,
) -> float:
    targets = data.target.matrix(data.y)
    replica = Replica(features, targets, data.weights, trained.astype(np.int32), data.target)
    scores = apply_steps(trees.fit(replica, rng), data.cells[tested], features[tested])
    said = linked(scores.T, trees.link(data.target), 1.0).T
    return float(np.square(said - targets[tested]).sum(axis=1).mean())
