"""Sum up how an ensemble behaves on rows that it was not trained on."""

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.deciding.answers import confidence
from demur.core.deciding.intervals import with_interval
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import Profile
from demur.core.tasks import Regression, Target

QUANTILES = 201  # of CONF in a profile: one for every half percent


def profile_of(means: Floats, variance: Floats, y: Array | None, target: Target) -> Profile:
    """Return the quantiles of CONF in these answers, and with outcomes the error and intervals."""
    if not len(variance):
        return Profile.unknown()
    levels = np.linspace(0, 1, QUANTILES)
    conf = np.quantile(confidence(variance, target), levels, method="inverted_cdf")
    if y is None:
        return Profile(conf)
    profile = Profile(conf, target.error_of(float(target.loss_of_means(means, y).mean())))
    if isinstance(target, Regression):
        values = means[:, 0].clip(*target.range)
        return with_interval(profile, values, variance, y, target.spread)
    return profile


def profile_in(reference: Reference, name: str, target: Target) -> Profile:
    """Return the profile of one ensemble, from the rows of a reference that it answered."""
    answers, y = reference.answers([name]), reference.outcomes
    answered = ~np.isnan(answers.variance[:, 0])
    outcomes = None if y is None else y[answered]
    return profile_of(answers.means[answered, 0], answers.variance[answered, 0], outcomes, target)


def conf_quantiles(profile: Profile, trained_on: Target, served_for: Target) -> Floats:
    """Return a profile's quantiles of CONF, on the scale of the model that it serves in.

    CONF is relative to a target's spread, which differs between an ensemble that joined and its
    model. An ensemble that has met no rows gets zeros.
    """
    conf = profile.conf * (served_for.spread / trained_on.spread) ** 2
    if not len(conf):
        return np.zeros(QUANTILES)
    return np.asarray(np.interp(np.linspace(0, len(conf) - 1, QUANTILES), range(len(conf)), conf))
