"""Sum up how one ensemble does on rows that it was not trained on."""

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.target import Target
from demur.core.deciding.decision import QUANTILES, confidence
from demur.core.ensembles.kinds import Profile

_INTERVAL = 0.9


def error_of(means: Floats, y: Array, target: Target) -> float:
    """The share of wrong labels, or the root mean squared error."""
    if target.regression:
        return float(np.sqrt(np.mean(np.square(means[:, 0] - y))))
    return float(np.mean(means.argmax(axis=1) != y))


def profile_of(means: Floats, variance: Floats, y: Array | None, target: Target) -> Profile:
    if not len(variance):
        return Profile.unknown()
    levels = np.linspace(0, 1, QUANTILES)
    conf = np.quantile(confidence(variance, target), levels, method="inverted_cdf")
    if y is None:
        return Profile(conf)
    error = error_of(means, y, target)
    if not target.regression:
        return Profile(conf, error)
    # Much of a residual is noise that the members cannot see, so their variance only tilts it.
    cushion = float(variance.mean()) + (1e-6 * target.spread) ** 2
    scores = (y - means[:, 0]) / np.sqrt(variance + cushion)
    low, high = np.quantile(scores, [(1 - _INTERVAL) / 2, (1 + _INTERVAL) / 2], method="weibull")
    return Profile(conf, error, min(float(low), 0.0), max(float(high), 0.0), cushion)
