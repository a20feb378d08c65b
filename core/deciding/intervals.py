"""Regression's 90% intervals, whose two sides follow the predicted value."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.base import MOST_KNOTS, Profile

_COVERAGE = 0.9
_TAIL = (1 - _COVERAGE) / 2
_LEAST_ROWS = 50  # for each knot
_PRIOR_ROWS = 100  # what the shape of all the residuals counts for, at each knot


def with_interval(
    profile: Profile, values: Floats, variance: Floats, y: Floats, unit: float
) -> Profile:
    # Much of a residual is noise that the members cannot see, so their variance only tilts it.
    offset = float(variance.mean()) + (1e-6 * unit) ** 2
    scores = (y - values) / np.sqrt(variance + offset)
    low, high = _ends(scores)
    profile = replace(profile, low=low, high=high, variance_offset=offset)
    count = min(int((len(y) / _LEAST_ROWS) ** 0.7), MOST_KNOTS)
    stretch = np.unique(
        np.searchsorted(np.sort(values), values) * count // len(y), return_inverse=True
    )[1]
    if not stretch.any():
        return profile
    parts = [stretch == k for k in range(stretch.max() + 1)]
    knots = np.array([np.median(values[part]) for part in parts])
    sizes = np.array([np.abs(scores[part]).mean() for part in parts]) + 1e-9
    shared = sizes[:, None] * _ends(scores / np.interp(values, knots, sizes))
    trust = (rows := np.bincount(stretch)[:, None]) / (rows + _PRIOR_ROWS)
    lows, highs = (trust * [_ends(scores[part]) for part in parts] + (1 - trust) * shared).T
    # Blending and interpolating move the coverage a little, which one factor puts right.
    reach = np.where(scores < 0, -np.interp(values, knots, lows), np.interp(values, knots, highs))
    factor = np.quantile(np.abs(scores) / (reach + 1e-12), _COVERAGE, method="weibull")
    factor = np.clip(factor, 0.8, 1.25)
    return replace(profile, reach=np.array([knots, factor * lows, factor * highs]))


def _ends(scores: Floats) -> tuple[float, float]:
    """The interval holds the value itself. What one tail then lacks, the other may take."""
    below, above = (min(float(np.mean(side)), _TAIL) for side in (scores < 0, scores > 0))
    low, high = np.quantile(scores, [2 * _TAIL - above, 1 - 2 * _TAIL + below], method="weibull")
    return min(float(low), 0.0), max(float(high), 0.0)


def symmetric(profile: Profile) -> Profile:
    """As wide on either side as on its wider one, and the same at every value."""
    width = max(profile.high, -profile.low)
    return replace(profile, low=-width, high=width, reach=None)
