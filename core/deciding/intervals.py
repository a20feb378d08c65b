"""Regression's 90% intervals, whose two sides follow the predicted value.

An interval is value + (low, high) x sqrt(variance + offset). A *score* is a residual in units of
that root, and `low` and `high` are quantiles of the scores.
"""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.base import MOST_KNOTS, Profile

_COVERAGE = 0.9
_TAIL = (1 - _COVERAGE) / 2
_LEAST_ROWS_PER_KNOT = 50
_KNOT_GROWTH = 0.7  # below 1, so that more rows bring both more knots and more rows for each
_PRIOR_ROWS = 100  # what the shape of all the residuals counts for, at each knot
_CORRECTION_RANGE = (0.8, 1.25)  # a larger correction of the widths would be chasing noise


def with_interval(
    profile: Profile, values: Floats, variance: Floats, y: Floats, spread: float
) -> Profile:
    """Return the profile with intervals that cover 90% of the outcomes `y`.

    `values` and `variance` are the ensemble's answers, and `spread` is the target's.
    """
    # Much of a residual is noise that the members cannot see, so their variance only tilts it.
    offset = float(variance.mean()) + (1e-6 * spread) ** 2
    scores = (y - values) / np.sqrt(variance + offset)
    low, high = _ends(scores)
    profile = replace(profile, low=low, high=high, variance_offset=offset)
    stretches = _stretches(values)
    if not stretches.any():
        return profile
    return replace(profile, reach=_ends_by_value(values, scores, stretches))


def _stretches(values: Floats) -> Ints:
    """Number each row by its stretch of the values. The stretches have about equally many rows."""
    count = min(int((len(values) / _LEAST_ROWS_PER_KNOT) ** _KNOT_GROWTH), MOST_KNOTS)
    ranks = np.searchsorted(np.sort(values), values)
    return np.unique(ranks * count // len(values), return_inverse=True)[1]


def _ends_by_value(values: Floats, scores: Floats, stretches: Ints) -> Floats:
    """Return [3, stretches]: the median value of each stretch, and its low and high end.

    A stretch has too few rows to show its tails alone. So its own ends are blended with those of
    all the scores, scaled to its size.
    """
    members = [stretches == stretch for stretch in range(stretches.max() + 1)]
    knots = np.array([np.median(values[rows]) for rows in members])
    sizes = np.array([np.abs(scores[rows]).mean() for rows in members]) + 1e-9
    shared_ends = sizes[:, None] * _ends(scores / np.interp(values, knots, sizes))
    local_ends = [_ends(scores[rows]) for rows in members]
    row_counts = np.bincount(stretches)[:, None]
    trust = row_counts / (row_counts + _PRIOR_ROWS)
    lows, highs = (trust * local_ends + (1 - trust) * shared_ends).T

    # Blending and interpolating move the coverage a little, which one factor puts right.
    reach = np.where(scores < 0, -np.interp(values, knots, lows), np.interp(values, knots, highs))
    correction = np.quantile(np.abs(scores) / (reach + 1e-12), _COVERAGE, method="weibull")
    correction = np.clip(correction, *_CORRECTION_RANGE)
    return np.array([knots, correction * lows, correction * highs])


def _ends(scores: Floats) -> tuple[float, float]:
    """Return a low and a high score that have 90% of the scores, and 0, between them.

    If under 5% of the scores lie on one side of 0, the other tail may leave out that much more.
    """
    below = min(float(np.mean(scores < 0)), _TAIL)
    above = min(float(np.mean(scores > 0)), _TAIL)
    low, high = np.quantile(scores, [2 * _TAIL - above, 1 - 2 * _TAIL + below], method="weibull")
    return min(float(low), 0.0), max(float(high), 0.0)


def symmetric(profile: Profile) -> Profile:
    """Return the profile with both sides as wide as its wider one, and alike at every value."""
    width = max(profile.high, -profile.low)
    return replace(profile, low=-width, high=width, reach=None)
