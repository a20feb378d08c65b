"""Whether the time itself helps to forecast, or only lets members learn each week by heart."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.timeline import latest
from demur.core.data.training_set import TrainingSet
from demur.core.ensembles.steps import apply_steps
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.design import fit_design
from demur.core.training.votes import linked

_LATER = (0.6, 0.5, 0.4, 0.3, 0.2)  # the shares of the rows after each origin
_HORIZON = 0.3
_ROWS, _GAIN = 4000, 0.03
_TREES = Trees(trees=60, depth=4, tries=8, least_rows=16, learning_rate=0.15, smoothing=2.0)


def with_trend_chosen(data: TrainingSet) -> TrainingSet:
    """By small boosted forecasts from several origins, with the time and without."""
    if data.timeline is None:
        return data
    rng = np.random.default_rng(0)
    sample = data.take(np.sort(rng.permutation(len(data))[:_ROWS]))
    assert sample.timeline is not None and sample.times is not None
    splits = [(latest(sample.times, s), latest(sample.times, max(s - _HORIZON, 0))) for s in _LATER]
    losses = np.zeros((2, len(splits)))
    for trend in (0, 1):
        timeline = replace(sample.timeline, trend=bool(trend))
        features = fit_design(replace(sample, timeline=timeline)).features
        for k, (late, beyond) in enumerate(splits):
            tested = late & ~beyond if (late & ~beyond).any() else late
            losses[trend, k] = _loss(sample, features, ~late, tested, rng) if late.any() else 0
    without, with_time = losses
    helps = with_time.sum() < (1 - _GAIN) * without.sum() and (with_time < without).mean() > 0.7
    return replace(data, timeline=replace(data.timeline, trend=bool(helps)))


def _loss(
    data: TrainingSet, features: Floats, trained: Flags, tested: Flags, rng: np.random.Generator
) -> float:
    targets, regression = data.target.matrix(data.y), data.target.regression
    replica = Replica(features, targets, data.weights, trained.astype(np.int32), regression)
    scores = apply_steps(_TREES.fit(replica, rng), data.cells[tested], features[tested])
    said = linked(scores.T, _TREES.link(regression), 1.0).T
    return float(np.square(said - targets[tested]).sum(axis=1).mean())
