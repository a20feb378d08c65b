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
from demur.core.training.members import Bags, LaterRows

_TIME_BLOCKS = 40  # enough to resample, and long enough to keep neighbouring rows together
_SMALL_GROUP = 50  # rows; a few larger groups would fill the whole sample of scored rows
_FEWEST_PERIODS = 4  # fewer cannot show how much the periods differ
# A trend is held at its last value, so the error grows with time, and the test must reach far.
_BACKTESTED_WITH_TREND = 0.5
_CERTIFYING_SHARE = 0.25  # of the rows, which leaves most to train on
_CERTIFYING_GROUPS = 1 / 3  # of groups that last; more, since only their late rows can certify


def resampling_units(data: TrainingSet) -> Ints:
    """Number the sets of rows that members draw whole, as [rows].

    They are the groups. If rows are tied by time alone, they are short stretches of time, provided
    that there are enough of those.
    """
    if data.timeline is None or data.times is None or are_shared(data.groups):
        return data.groups
    blocks = periods(data.times, _TIME_BLOCKS)
    if blocks.max() < _TIME_BLOCKS // 2:
        return data.groups
    if data.timeline.trend:
        # A trend is read at its end, where members that lacked the last stretch would all be off.
        # So the rows of the last two blocks are drawn one by one.
        at_the_end = blocks >= blocks.max() - 1
        blocks = np.where(at_the_end, _TIME_BLOCKS + data.groups, blocks)
    return connect(blocks)


def rows_to_score(data: TrainingSet, rng: np.random.Generator) -> Ints:
    """Choose the rows on which out-of-bag answers are taken, and return their sorted positions.

    Small groups are taken whole, so that their pooled answers are like those of new groups.
    """
    order = rng.permutation(len(data))
    if np.bincount(data.groups).max() <= _SMALL_GROUP:
        order = np.argsort(order[data.groups], kind="stable")
    return np.sort(order[: reference_size(data.target)])


def clusters_of(data: TrainingSet, rows: Ints) -> Clusters:
    """Return the groups and the periods of the rows at these positions, which widen ranges."""
    if data.times is not None:
        row_periods = periods(data.times[rows], PERIODS)
        if row_periods.max() + 1 >= _FEWEST_PERIODS:
            return Clusters.of(data.groups[rows], row_periods)
    return Clusters.of(data.groups[rows], None)


def split_for_backtest(
    data: TrainingSet, draw: Callable[[TrainingSet], Ints], rng: np.random.Generator
) -> tuple[TrainingSet, Bags]:
    """Return the earlier rows, and bags whose members train on those and vote on later ones.

    `draw` returns how often each member draws each row of a set, as [members, rows]. A member
    votes only on groups that it did not draw.
    """
    assert data.timeline is not None and data.times is not None
    is_late = latest(data.times, _BACKTESTED_WITH_TREND if data.timeline.trend else BACKTESTED)
    if not is_late.any():
        raise InputError(f"{data.dependence.time!r} has too few values to test later rows on.")
    earlier = data.take(~is_late)
    counts = draw(earlier)
    scored = np.sort(rng.permutation(np.flatnonzero(is_late))[: reference_size(data.target)])
    earlier_groups = data.groups[~is_late]
    n_groups = data.groups.max() + 1
    voters = []
    for member_counts in counts:
        draws_of_group = np.bincount(earlier_groups, member_counts, n_groups)
        voters.append(draws_of_group[data.groups[scored]] == 0)
    return earlier, Bags(counts, scored, later=LaterRows(data, np.array(voters)))


def split_for_certificate(data: TrainingSet, rng: np.random.Generator) -> tuple[Flags, Flags]:
    """Return a mask [rows] of the rows to train on, and one of those to certify on.

    The latter are of other groups, and come later if there is a time. A row may be in neither.
    """
    if data.times is None:
        held_out = hold_out(data.groups, _CERTIFYING_SHARE, rng)
        return ~held_out, held_out
    is_late = latest(data.times, _CERTIFYING_SHARE)
    group_began_early = np.bincount(data.groups, ~is_late)[data.groups] > 0
    of_new_group = is_late & ~group_began_early
    if of_new_group.sum() >= is_late.sum() / 2:
        return ~is_late, of_new_group
    # Most groups last through the whole time, so some must be left out of training.
    held_out = hold_out(data.groups, _CERTIFYING_GROUPS, rng) | ~group_began_early
    return ~is_late & ~held_out, is_late & held_out
