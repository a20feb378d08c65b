"""Fit the range of familiar values of each feature.

A range is the training values' extremes, with a margin on a log scale. The margin is wider where
the tail is heavy, and where many features each have a chance of a false alarm.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.guard.false_alarms import RATE_OF_ONE_TEST

UNBOUNDED = 1e300  # stands for infinity, which a model file cannot hold

_USUAL_MARGIN = np.log(3.0)  # a factor of 3 passes, and a unit that is 10 times off does not
_WIDEST_MARGIN = np.log(300.0)  # a unit that is 1,000 times off is caught under any tail
_MOST_MARGIN_IN_SPANS = 3  # so that a continuous feature that hardly varies keeps a narrow range
# The heaviness of a tail is judged by its last few values.
_ROWS_PER_TAIL_VALUE = 20
_FEWEST_TAIL_VALUES = 2
_MOST_TAIL_VALUES = 12
_CONSTANT_FEATURE_UNITS = 3  # a feature that never varied may be a flag that was never raised
_LARGEST_EXPONENT = 300  # keeps `exp` and `sinh` finite


class _LogScale(NamedTuple):
    """A scale for each feature, on which margins are added. Each array is [features, 1].

    A positive feature takes logarithms. Any other takes the `arcsinh` of its distance from
    `middle` in multiples of `unit`, which is linear near the middle and logarithmic far from it.
    """

    positive: Flags
    middle: Floats
    unit: Floats

    def transform(self, values: Floats) -> Floats:
        """Put values [features, any] on the scale."""
        logs = np.log(np.where(self.positive, values, 1.0))
        return np.where(self.positive, logs, np.arcsinh((values - self.middle) / self.unit))

    def inverse_transform(self, scaled: Floats) -> Floats:
        """Turn points on the scale [features, any] back into values."""
        scaled = np.clip(scaled, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.where(self.positive, np.exp(scaled), self.middle + self.unit * np.sinh(scaled))


def fit_ranges(ordered: Floats, may_be_narrow: Flags, stretch: float) -> Floats:
    """Return each feature's lowest, highest and smallest positive familiar value, as [3, features].

    `ordered` [features, rows] has each feature's values sorted, with NaN last. A feature that
    `may_be_narrow` gets less than the usual margin if its values span little. That margin is
    multiplied by `stretch`.
    """
    feature_count, rows = ordered.shape
    counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)

    def at_ranks(ranks: Floats | Ints) -> Floats:
        """Return each feature's values at these ranks, counted from its lowest value."""
        return np.take_along_axis(ordered, np.clip(ranks, 0, counts - 1).astype(np.int64), axis=1)

    # Both tails are [features, tail length], with the extreme value first.
    tail_length = int(np.clip(rows // _ROWS_PER_TAIL_VALUE, _FEWEST_TAIL_VALUES, _MOST_TAIL_VALUES))
    tail_ranks = np.arange(tail_length)[None]
    low_tail, high_tail = at_ranks(tail_ranks), at_ranks(counts - 1 - tail_ranks)
    least, most = low_tail[:, :1], high_tail[:, :1]
    first_decile, median, last_decile = (at_ranks((counts - 1) * q) for q in (0.1, 0.5, 0.9))

    scale = _LogScale(
        positive=least > 0, middle=median, unit=_unit(least, most, first_decile, last_decile)
    )
    low_tail, high_tail = scale.transform(low_tail), scale.transform(high_tail)
    span = (high_tail - low_tail)[:, :1]
    narrow_margin = np.minimum(_USUAL_MARGIN, _MOST_MARGIN_IN_SPANS * span)
    base = stretch * np.where(may_be_narrow[:, None], narrow_margin, _USUAL_MARGIN)
    # An exponential tail thins out to the wanted false alarms within so many of its mean excesses.
    reach = np.maximum(1.0, np.log(feature_count / (counts * RATE_OF_ONE_TEST)))
    low = scale.inverse_transform(low_tail[:, :1] - _margin(low_tail, base, reach))
    high = scale.inverse_transform(high_tail[:, :1] + _margin(high_tail, base, reach))

    # A positive feature that comes close to zero may reach it, though a log scale cannot.
    lowest = np.where(scale.positive, np.minimum(low, least - (last_decile - least)), low)
    smallest_positive = np.where(scale.positive, low, 0.0)
    return np.hstack([lowest, high, smallest_positive]).T.clip(-UNBOUNDED, UNBOUNDED)


def _unit(least: Floats, most: Floats, first_decile: Floats, last_decile: Floats) -> Floats:
    """Return each feature's spread: between its deciles, or its extremes, or else from its size."""
    if_constant = _CONSTANT_FEATURE_UNITS * np.maximum(np.abs(most), 1)
    full_spread = np.where(most > least, most - least, if_constant)
    return np.where(last_decile > first_decile, last_decile - first_decile, full_spread)


def _margin(tail: Floats, base: Floats, reach: Floats) -> Floats:
    """Return the margin [features, 1] beyond a tail, whose values run from the extreme inwards.

    It is `base`, plus `reach` times the mean excess of the tail's values over its innermost one.
    """
    mean_excess = np.abs(tail[:, :-1] - tail[:, -1:]).mean(axis=1, keepdims=True)
    return np.asarray(np.minimum(base + reach * mean_excess, _WIDEST_MARGIN))
