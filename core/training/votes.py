"""Members' answers on the rows that their replicas left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import polygamma

from demur.core.arrays import Flags, Floats
from demur.core.ensembles.trained import Link
from demur.core.kernels.program import LINKS, apply_link


def linked(scores: Floats, link: Link, inverse_temperature: float) -> Floats:
    """Scores [outputs, ...] as probabilities or values, exactly as serving computes them."""
    flat = np.array(scores.reshape(len(scores), -1), np.float32, order="C")
    apply_link(
        flat,
        LINKS.index(link),
        np.float32(inverse_temperature),
        np.empty(flat.shape[1], np.float32),
    )
    return flat.reshape(scores.shape)


@dataclass(frozen=True)
class Votes:
    """A row's votes fill its first slots, in the members' order."""

    values: Floats  # [outputs, slots, rows]
    out_of_bag: Flags  # [slots, rows]: which are filled
    members: int

    @classmethod
    def of(cls, given: Floats, voters: Flags) -> "Votes":
        """`given` [outputs, votes] has member after member's votes on its rows in `voters`."""
        counts = voters.sum(axis=0)
        values = np.zeros((len(given), max(int(counts.max()), 1), len(counts)), np.float32)
        values[:, (voters.cumsum(axis=0) - 1)[voters], np.nonzero(voters)[1]] = given
        return cls(values, np.arange(values.shape[1])[:, None] < counts, len(voters))

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.out_of_bag.sum(axis=0), np.float32)

    @cached_property
    def mean(self) -> Floats:
        """[outputs, rows]"""
        total = np.einsum("kbi,bi->ki", self.values, self.out_of_bag.astype(np.float32))
        return np.asarray(total / np.maximum(self.counts, 1))

    def deviations(self) -> Floats:
        return np.asarray((self.values - self.mean[:, None]) * self.out_of_bag)

    def spread(self) -> Floats:
        """The members' variance, summed over outputs, for each row."""
        deviations = self.deviations()
        squares = np.einsum("kbi,kbi->i", deviations, deviations)
        return np.asarray(squares / np.maximum(self.counts - 1, 1))

    def excess(self, members: int) -> Floats:
        """The share of a row's `spread` that having `members` votes would take off its loss."""
        return np.asarray(1 / np.maximum(self.counts, 1) - 1 / members)

    def loss(self, targets: Floats, weights: Floats, members: int) -> float:
        """The squared (Brier) loss that an ensemble of `members` would have, by the 1/Q law."""
        losses = np.square(self.mean - targets.T).sum(axis=0) - self.spread() * self.excess(members)
        weights = weights * (self.counts >= 2)
        return float(weights @ losses / max(weights.sum(), 1e-9))

    def halved(self) -> "Votes":
        return replace(self, out_of_bag=self.out_of_bag & (self.out_of_bag.cumsum(axis=0) % 2 == 1))


def served_spreads(ensembles: Sequence[Votes]) -> Floats:
    """Each row's `spread` [rows, ensembles], distributed as it will be when all members vote.

    A variance from few members is noisy, which stretches its distribution and hides how much the
    ensembles agree on which rows are hard. Using half of those members shows by how much, and
    extrapolating to all of them takes both effects out again.
    """
    first = ensembles[0]
    spreads, enough = np.transpose([votes.spread() for votes in ensembles]), first.counts >= 4
    if enough.mean() < 0.5:
        return spreads
    ahead = {law: _ahead(first, enough, law) for law in (_inverse, _log_bias, _log_variance)}
    logs = np.log(spreads[enough] + 1e-20)
    halved = np.log(np.transpose([v.halved().spread() for v in ensembles])[enough] + 1e-20)
    # Where rows differ little, quantiles narrow too little and moments too much.
    narrowed = _by_quantiles(logs, halved, ahead[_inverse]) / 2
    narrowed += _by_moments(logs, halved, ahead[_log_bias], ahead[_log_variance], first) / 2
    spreads[enough] = np.exp(_reordered(narrowed, _agreed(logs, halved, ahead[_log_variance])))
    return spreads


def _inverse(members: Floats) -> Floats:
    return 1 / (members - 1)


def _log_bias(members: Floats) -> Floats:
    """Of the logarithm of a sample variance."""
    return np.asarray(np.log((members - 1) / 2) - polygamma(0, (members - 1) / 2))


def _log_variance(members: Floats) -> Floats:
    """Of the logarithm of a sample variance."""
    return np.asarray(polygamma(1, (members - 1) / 2))


def _ahead(votes: Votes, rows: Flags, noise: Callable[[Floats], Floats]) -> float:
    """How far all members lie beyond those out of bag, in steps from half of those to them."""
    counts = (np.array([votes.members]), votes.counts[rows], votes.halved().counts[rows])
    least, ours, more = (noise(one).mean() for one in counts)
    return float((ours - least) / (more - ours))


def _by_quantiles(logs: Floats, halved: Floats, ahead: float) -> Floats:
    ours, theirs = (np.quantile(v, np.linspace(0.02, 0.98, 17), axis=0) for v in (logs, halved))
    shifts = np.maximum.accumulate(ours + ahead * (ours - theirs)) - ours
    moves = [np.interp(x, at, by) for x, at, by in zip(logs.T, ours.T, shifts.T, strict=True)]
    return np.asarray(logs + np.transpose(moves))


def _by_moments(
    logs: Floats, halved: Floats, mean_ahead: float, ahead: float, votes: Votes
) -> Floats:
    mean, variance = logs.mean(axis=0), logs.var(axis=0) + 1e-12
    least = np.minimum(variance, _log_variance(np.array(votes.members)))
    left = np.maximum(variance + ahead * (variance - halved.var(axis=0)), least)
    centre = mean + mean_ahead * (mean - halved.mean(axis=0))
    return np.asarray(centre + (logs - mean) * np.sqrt(left / variance))


def _agreed(logs: Floats, halved: Floats, ahead: float) -> Floats:
    """With the ensembles' differences on each row shrunk to the part that is not noise."""
    ours, theirs = (values - values.mean(axis=0) for values in (logs, halved))
    apart, further = (values.var(axis=1).mean() + 1e-9 for values in (ours, theirs))
    kept = np.sqrt(np.clip(1 + ahead * (1 - further / apart), 0.1, 1))
    return np.asarray(kept * ours + (1 - kept) * ours.mean(axis=1, keepdims=True))


def _reordered(values: Floats, like: Floats) -> Floats:
    """Each column's values, in the order of `like`."""
    result = np.empty_like(values)
    np.put_along_axis(result, np.argsort(like, axis=0), np.sort(values, axis=0), axis=0)
    return result
