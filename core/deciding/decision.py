"""A policy applied to the ensembles' answers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.deciding.policy import STRATEGIES, Policy
from demur.core.ensembles.base import BLEND, Ensemble
from demur.core.kernels import decision as loop
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS, Decision

QUANTILES = 201
_REASONS = np.array(REASONS, object)
_REJECTS = np.arange(len(REASONS)) >= loop.LOW_CONF


class Answers(NamedTuple):
    """What each ensemble says, in rank order. NaN means that it gave no answer."""

    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    unfamiliar: Flags  # [rows]
    asked: Flags | None = None  # [rows, ensembles], if some are remote

    @staticmethod
    def join(parts: Sequence["Answers"]) -> "Answers":
        """Of local ensembles alone, so none has `asked`."""
        return Answers(*(np.concatenate([one[k] for one in parts]) for k in range(3)))

    def take(self, rows: slice | Array) -> "Answers":
        asked = None if self.asked is None else self.asked[rows]
        return Answers(self.means[rows], self.variance[rows], self.unfamiliar[rows], asked)


def confidence(variance: Floats, target: Target) -> Floats:
    return np.asarray(loop.conf_of(variance, target.spread**2))


def top_probabilities(means: Floats, weights: Floats) -> Floats:
    """[rows, ensembles], weighted by cost. For a value it is 1."""
    tops = np.empty(means.shape[:2])
    loop.tops(np.ascontiguousarray(means), weights, tops)
    return tops


def reference_conf(ensemble: Ensemble, target: Target) -> Floats:
    """An ensemble's CONF quantiles, on the scale of the model that it serves in."""
    conf = ensemble.profile.conf * (target.spread / ensemble.target.spread) ** 2
    if not len(conf):
        return np.zeros(QUANTILES)
    return np.asarray(np.interp(np.linspace(0, len(conf) - 1, QUANTILES), range(len(conf)), conf))


class Rule:
    """A policy, laid out for the kernel."""

    def __init__(self, policy: Policy, ensembles: Mapping[str, Ensemble], target: Target) -> None:
        ranked = [ensembles[name] for name in policy.order]
        own = [
            [*policy.limits(n, target.regression), policy.priors.get(n, 1.0), n in policy.early]
            for n in policy.order
        ]
        quantiles: list[Any] = [
            reference_conf(e, target) if policy.strategy == "wta" else [] for e in ranked
        ]
        self.costs, self.guarded = policy.weights(target), policy.guard
        table = np.hstack([own, quantiles], dtype=np.float64)
        self._acceptance = (
            table,
            self.costs,
            float(target.spread) ** 2,
        )
        self._choice = (
            policy.order.index(policy.leader),
            STRATEGIES.index(policy.strategy),
            -1 if policy.ultimate is None else policy.order.index(policy.ultimate),
            float(policy.temperature),
        )
        self._labels, self._winners = target.labels, np.array([*policy.order, BLEND], object)
        self._range = target.range
        self._intervals = np.array([e.profile.interval for e in ranked])

    def __call__(self, answers: Answers) -> Decision:
        rows, count, outputs = answers.means.shape
        answer, shares = np.empty((rows, outputs + 2)), np.empty((rows, count))
        accepted, codes = np.empty((rows, count), np.bool_), np.empty((3, rows), np.int64)
        loop.decide(*self._inputs(answers), *self._choice, answer, accepted, shares, codes)  # type: ignore[call-arg]
        label, winner, reason = codes[loop.LABEL], codes[loop.WINNER], codes[loop.REASON]
        decision = Decision(
            answer[:, outputs],
            answer[:, outputs + 1],
            self._winners.take(winner),
            _REJECTS.take(reason),
            _REASONS.take(reason),
            answer[:, :outputs],
            label,
            winner,
            reason,
            accepted,
            shares,
        )
        if outputs > 1:
            decision.label, decision.probabilities = self._labels.take(label), decision.means
            return decision
        ends = np.empty((2, rows))
        loop.intervals(answer, shares, self._intervals, *self._range, ends)
        decision.value, decision.lower, decision.upper = answer[:, 0], ends[0], ends[1]
        return decision

    def not_taken(self, answers: Answers, rank: int, which: Ints) -> Ints:
        """Those of the rows that no ensemble before `rank` accepts. It reuses `which`."""
        arguments: tuple[Any, ...] = (*self._inputs(answers), rank, which)
        return which[: loop.not_taken(*arguments)]

    def _inputs(self, answers: Answers) -> tuple[Any, ...]:
        """The arguments that both kernels begin with."""
        means, variance, unfamiliar, _ = answers
        unfamiliar = unfamiliar if self.guarded else np.zeros(len(means), np.bool_)
        return means, variance, unfamiliar, *self._acceptance


_NORMAL_90 = 1.645  # standard deviations from the middle of a 90% interval to its end


def stakes(decision: Decision, which: Ints, costs: Floats, spread: float) -> Floats:
    """The other classes' probabilities times their costs, or half the width of the interval.

    On an unfamiliar row the model's own figures mean nothing, so it is taken to know nothing.
    """
    unfamiliar = decision.reason[which] == "unfamiliar"
    if decision.regression:
        half = np.nan_to_num((decision.upper[which] - decision.lower[which]) / 2)
        return np.asarray(np.maximum(half, unfamiliar * _NORMAL_90 * spread))
    chances = np.where(unfamiliar[:, None], 1 / len(costs), decision.probabilities[which])
    others = np.arange(len(costs)) != decision.label_index[which, None]
    return np.asarray(np.nan_to_num(chances * others) @ costs)
