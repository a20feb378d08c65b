"""Resample and hold out by what ties the rows together: their groups, and their time."""

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.data.groups import are_shared, connect, hold_out
from demur.core.datasets.timeline import latest, periods
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.reference import reference_size
from demur.core.ranges import PERIODS, Clusters

_TIME_BLOCKS = 40  # enough to resample, and long enough to keep neighbouring rows together
_SMALL_GROUP = 50  # rows; a few larger groups would fill the whole sample of scored rows
_FEWEST_PERIODS = 4  # fewer cannot show how much the periods differ
_CERTIFYING_SHARE = 0.25  # of the rows, which leaves most to train on
_CERTIFYING_KNOWN = 0.15  # of the rest; fewer, since a more cautious rule can cover known rows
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


def split_for_certificate(data: TrainingSet, rng: np.random.Generator) -> tuple[Flags, Flags]:
    """Return a mask [rows] of the rows to train on, and one of those to certify on.

    The latter has rows for each situation that a new row can show.
    """
    for_training, held_out = _split_most_cautiously(data, rng)
    shows_situation = bool(data.entity_columns) or (
        data.timeline and not data.dependence.grouped_by
    )
    if not shows_situation or not for_training.any():
        return for_training, held_out
    if data.times is not None and data.entity_columns:
        is_trained_group = np.bincount(data.groups, for_training)[data.groups] > 0
        held_out = held_out | (latest(data.times, _CERTIFYING_SHARE) & is_trained_group)
    known = for_training & hold_out(data.copy_groups, _CERTIFYING_KNOWN, rng)
    return for_training & ~known, held_out | known


def _split_most_cautiously(data: TrainingSet, rng: np.random.Generator) -> tuple[Flags, Flags]:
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
