"""Resample, hold out and backtest by what ties the rows together: their groups, and their time."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.groups import are_shared, connect, hold_out
from demur.core.data.timeline import BACKTESTED, latest, periods
from demur.core.data.training_set import TrainingSet
from demur.core.deciding.ranges import PERIODS, Clusters
from demur.core.deciding.reference import reference_size
from demur.core.ensembles.steps import apply_steps
from demur.core.errors import InputError
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.design import fit_design
from demur.core.training.bootstraps import draw_replicas
from demur.core.training.members import Bags, Later
from demur.core.training.votes import linked

_CERTIFYING = 0.25  # the share of the rows
_BLOCKS = 40  # of time


def resampling_units(data: TrainingSet) -> Ints:
    """The groups, or else short stretches of time if there are enough of them."""
    if data.timeline is None or data.times is None or are_shared(data.groups):
        return data.groups
    blocks = periods(data.times, _BLOCKS)
    if blocks.max() < _BLOCKS // 2:
        return data.groups
    # A trend is read at its end, where members that lacked the last stretch would all be off.
    last = (blocks >= blocks.max() - 1) & data.timeline.trend
    return connect(np.where(last, _BLOCKS + data.groups, blocks))


def clusters_of(data: TrainingSet, rows: Ints) -> Clusters:
    stretches = None if data.times is None else periods(data.times[rows], PERIODS)
    enough = stretches is not None and stretches.max() >= 3
    return Clusters.of(data.groups[rows], stretches if enough else None)


def backtest(data: TrainingSet, members: int, rng: np.random.Generator) -> tuple[TrainingSet, Bags]:
    """Members draw from the earlier rows, and vote on later ones of groups they left out."""
    assert data.timeline is not None and data.times is not None
    # A trend is held at its last value, so the error grows with time, and the test must reach far.
    late = latest(data.times, 0.5 if data.timeline.trend else BACKTESTED)
    if not late.any():
        raise InputError(f"{data.dependence.time!r} has too few values to test later rows on.")
    earlier = data.take(~late)
    counts = draw_replicas(resampling_units(earlier), members, rng)
    scored = np.sort(rng.permutation(np.flatnonzero(late))[: reference_size(data.target)])
    known, size = data.groups[~late], data.groups.max() + 1
    voters = [np.bincount(known, drawn, size)[data.groups[scored]] == 0 for drawn in counts]
    return earlier, Bags(counts, scored, later=Later(data, np.array(voters)))


def split_for_certificate(data: TrainingSet, rng: np.random.Generator) -> tuple[Flags, Flags]:
    """The rows to train on, and those to certify on: later ones, of other groups."""
    if data.times is None:
        held = hold_out(data.groups, _CERTIFYING, rng)
        return ~held, held
    late = latest(data.times, _CERTIFYING)
    begun = np.bincount(data.groups, ~late)[data.groups] > 0
    if (late & ~begun).sum() >= late.sum() / 2:
        return ~late, late & ~begun
    # Most groups last through the whole time, so some must be left out of training.
    other = hold_out(data.groups, 1 / 3, rng) | ~begun
    return ~late & ~other, late & other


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
