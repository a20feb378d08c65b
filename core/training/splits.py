"""Resample, hold out and backtest by what ties the rows together: their groups, and their time."""

from collections.abc import Callable

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.data.groups import are_shared, connect, hold_out
from demur.core.datasets.timeline import BACKTESTED, latest, periods
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.reference import reference_size
from demur.core.errors import InputError
from demur.core.ranges import PERIODS, Clusters
from demur.core.training.members import Bags, Later

_CERTIFYING = 0.25  # the share of the rows
_BLOCKS = 40  # of time
_SMALL_GROUP = 50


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


def rows_to_score(data: TrainingSet, rng: np.random.Generator) -> Ints:
    """Small groups are taken whole, so that their pooled answers are like those of new groups."""
    order = rng.permutation(len(data))
    if np.bincount(data.groups).max() <= _SMALL_GROUP:
        order = np.argsort(order[data.groups], kind="stable")
    return np.sort(order[: reference_size(data.target)])


def clusters_of(data: TrainingSet, rows: Ints) -> Clusters:
    stretches = None if data.times is None else periods(data.times[rows], PERIODS)
    enough = stretches is not None and stretches.max() >= 3
    return Clusters.of(data.groups[rows], stretches if enough else None)


def backtest(
    data: TrainingSet, draw: Callable[[TrainingSet], Ints], rng: np.random.Generator
) -> tuple[TrainingSet, Bags]:
    """Members draw from the earlier rows, and vote on later ones of groups they left out."""
    assert data.timeline is not None and data.times is not None
    # A trend is held at its last value, so the error grows with time, and the test must reach far.
    late = latest(data.times, 0.5 if data.timeline.trend else BACKTESTED)
    if not late.any():
        raise InputError(f"{data.dependence.time!r} has too few values to test later rows on.")
    earlier = data.take(~late)
    counts = draw(earlier)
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
