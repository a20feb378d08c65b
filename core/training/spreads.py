"""Turn out-of-bag variances into those that the model will have when all its members vote.

A variance from few members is noisy. That stretches its distribution, and hides how much the
ensembles agree on which rows are hard. Using half of those members shows by how much, and
extrapolating the other way, to all the members, takes both effects out again.

Below, `logs` are the logarithms of the out-of-bag variances, as [rows, ensembles], and
`halved_logs` are the same from half of the votes. A "step" is the change from the latter to the
former.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import polygamma

from demur.core.arrays import Flags, Floats
from demur.core.training.votes import Votes

_FEWEST_TO_HALVE = 4  # half of the votes must still give a variance
_LEAST_SHARE_HALVED = 0.5  # a correction from fewer of the rows would not stand for them all
_LEAST_SPREAD = 1e-20  # keeps the logarithm finite where the members agree exactly
_QUANTILES = np.linspace(0.02, 0.98, 17)  # the extremes are too noisy to extrapolate
_MOST_MEAN_GROWTH = 2.0  # sound extrapolations move the mean by some tenths
_LEAST_REAL_SHARE = 0.1  # the ensembles' differences are never all put down to noise


def served_spreads(ensembles: Sequence[Votes]) -> Floats:
    """Return the spreads [rows, ensembles], distributed as they will be when all members vote."""
    first = ensembles[0]  # all ensembles have the same voters
    spreads = np.transpose([votes.spread() for votes in ensembles])
    can_halve = first.counts >= _FEWEST_TO_HALVE
    if can_halve.mean() < _LEAST_SHARE_HALVED:
        return spreads
    halved_spreads = np.transpose([votes.halved().spread() for votes in ensembles])
    logs = np.log(spreads[can_halve] + _LEAST_SPREAD)
    halved_logs = np.log(halved_spreads[can_halve] + _LEAST_SPREAD)
    quantile_steps = _steps_to_all_members(first, can_halve, _relative_noise)
    mean_steps = _steps_to_all_members(first, can_halve, _log_bias)
    variance_steps = _steps_to_all_members(first, can_halve, _log_variance)

    # Where rows differ little, quantiles narrow too little and moments too much.
    narrowed = _narrow_quantiles(logs, halved_logs, quantile_steps) / 2
    narrowed += _narrow_moments(logs, halved_logs, mean_steps, variance_steps, first.members) / 2
    agreed = _shrink_disagreement(logs, halved_logs, variance_steps)
    measured = spreads[can_halve]
    extrapolated = np.exp(_reordered(narrowed, like=agreed))
    # More votes leave the mean of a sample variance where it was. The extrapolation breaks that
    # law where members often agree exactly, since halving then moves logarithms without bound.
    is_sound = extrapolated.mean(axis=0) <= _MOST_MEAN_GROWTH * measured.mean(axis=0)
    spreads[can_halve] = np.where(is_sound, extrapolated, measured)
    return spreads


def _relative_noise(n_votes: Floats) -> Floats:
    """Return the variance of a sample variance of so many votes, up to a constant factor."""
    return 1 / (n_votes - 1)


def _log_bias(n_votes: Floats) -> Floats:
    """Return by how much the logarithm of a sample variance of so many votes is too low."""
    return np.asarray(np.log((n_votes - 1) / 2) - polygamma(0, (n_votes - 1) / 2))


def _log_variance(n_votes: Floats) -> Floats:
    """Return the variance of the logarithm of a sample variance of so many votes."""
    return np.asarray(polygamma(1, (n_votes - 1) / 2))


def _steps_to_all_members(votes: Votes, rows: Flags, noise: Callable[[Floats], Floats]) -> float:
    """Return how far to extrapolate from the out-of-bag votes on `rows` to all the members.

    `noise` maps a number of votes to some measure of their noise. One step is the fall in that
    measure from half of the out-of-bag votes to all of them.
    """
    with_all_members = noise(np.array([votes.members])).mean()
    out_of_bag = noise(votes.counts[rows]).mean()
    with_half = noise(votes.halved().counts[rows]).mean()
    return float((out_of_bag - with_all_members) / (with_half - out_of_bag))


def _narrow_quantiles(logs: Floats, halved_logs: Floats, steps: float) -> Floats:
    """Return `logs` [rows, ensembles] with each ensemble's quantiles extrapolated.

    Each quantile moves on by `steps` times its change from `halved_logs` to `logs`.
    """
    quantiles = np.quantile(logs, _QUANTILES, axis=0)
    halved_quantiles = np.quantile(halved_logs, _QUANTILES, axis=0)
    # The running maximum keeps the quantiles in order.
    extrapolated = np.maximum.accumulate(quantiles + steps * (quantiles - halved_quantiles))
    shifts = extrapolated - quantiles
    moves = [np.interp(logs[:, k], quantiles[:, k], shifts[:, k]) for k in range(logs.shape[1])]
    return np.asarray(logs + np.transpose(moves))


def _narrow_moments(
    logs: Floats, halved_logs: Floats, mean_steps: float, variance_steps: float, members: int
) -> Floats:
    """Return `logs` [rows, ensembles] with each ensemble's mean and variance extrapolated.

    Each moves on by so many times its change from `halved_logs` to `logs`. The variance keeps at
    least the noise that `members` votes still have.
    """
    mean = logs.mean(axis=0)
    variance = logs.var(axis=0) + 1e-12  # it is divided by
    least_variance = np.minimum(variance, _log_variance(np.array(members)))
    served_variance = variance + variance_steps * (variance - halved_logs.var(axis=0))
    served_variance = np.maximum(served_variance, least_variance)
    served_mean = mean + mean_steps * (mean - halved_logs.mean(axis=0))
    return np.asarray(served_mean + (logs - mean) * np.sqrt(served_variance / variance))


def _shrink_disagreement(logs: Floats, halved_logs: Floats, steps: float) -> Floats:
    """Return `logs` [rows, ensembles], centred, with the ensembles drawn together on each row.

    Their disagreement keeps the part that is not noise: what is left after it has fallen by
    `steps` more times its fall from `halved_logs` to `logs`.
    """
    centred = logs - logs.mean(axis=0)
    halved_centred = halved_logs - halved_logs.mean(axis=0)
    disagreement = centred.var(axis=1).mean() + 1e-9  # it is divided by
    halved_disagreement = halved_centred.var(axis=1).mean() + 1e-9
    real_share = 1 + steps * (1 - halved_disagreement / disagreement)
    scale = np.sqrt(np.clip(real_share, _LEAST_REAL_SHARE, 1))
    return np.asarray(scale * centred + (1 - scale) * centred.mean(axis=1, keepdims=True))


def _reordered(values: Floats, like: Floats) -> Floats:
    """Rearrange each column of `values`, so that its rows rank as they do in `like`."""
    result = np.empty_like(values)
    np.put_along_axis(result, np.argsort(like, axis=0), np.sort(values, axis=0), axis=0)
    return result
