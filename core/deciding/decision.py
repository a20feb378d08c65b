"""A policy applied to the ensembles' answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.target import Target
from demur.core.deciding.policy import STRATEGIES, Policy
from demur.core.ensembles.kinds import BLEND, Ensemble
from demur.core.kernels import decision as loop

REASONS = (None, "ultimate", "low_conf", "ambiguous", "unfamiliar")
QUANTILES = 201
_REASONS = np.array(REASONS, object)
_REJECTS = np.arange(len(REASONS)) >= loop.LOW_CONF


class Answers(NamedTuple):
    """What each ensemble says, in rank order. NaN means that it gave no answer."""

    means: Floats  # [rows, ensembles, outputs]
    variance: Floats  # [rows, ensembles]
    unfamiliar: Flags  # [rows]
    asked: Flags | None = None  # [rows, ensembles], if some are remote

    def take(self, rows: slice | Array) -> "Answers":
        asked = None if self.asked is None else self.asked[rows]
        return Answers(self.means[rows], self.variance[rows], self.unfamiliar[rows], asked)

    @staticmethod
    def join(parts: Iterable["Answers"]) -> "Answers":
        """Of blocks of rows, before any remote ensemble was asked."""
        return Answers(*map(np.concatenate, zip(*(part[:3] for part in parts), strict=True)))


@dataclass(slots=True)
class Decision:
    """One entry per row. A classifier fills `label` and `probabilities`; a regressor fills
    `value`, `lower` and `upper`. Reading the other kind's raises AttributeError.
    """

    variance: Floats
    conf: Floats
    winner: Array
    rejected: Flags
    reason: Array
    shares: Floats  # [rows, ensembles]: each one's part in the answer; -1 where it did not accept
    codes: Ints  # [3, rows]: positions in the classes, in the rank order, and in REASONS
    # By row, for those that have any: {column: text}. `Model.decide` fills it.
    unknown_categories: dict[int, dict[str, str]] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.conf)


@dataclass(slots=True)
class Classification(Decision):
    label: Array
    probabilities: Floats  # [rows, classes], in the order of `classes_`


@dataclass(slots=True)
class Estimate(Decision):
    value: Floats
    lower: Floats
    upper: Floats


def confidence(variance: Floats, target: Target) -> Floats:
    return np.asarray(1 / np.maximum(variance / target.spread**2, loop.LEAST_VARIANCE))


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
        table = np.array([[policy.thresholds[n], policy.priors.get(n, 1.0)] for n in policy.order])
        quantiles: list[Any] = [
            reference_conf(e, target) if policy.strategy == "wta" else [] for e in ranked
        ]
        self.costs = policy.weights(target)
        self._arguments = (
            np.hstack([table, quantiles], dtype=np.float64),
            self.costs,
            STRATEGIES.index(policy.strategy),
            float(policy.floor),
            -1 if policy.ultimate is None else policy.order.index(policy.ultimate),
            float(policy.temperature),
            float(target.spread) ** 2,
        )
        self._guard, self._labels = policy.guard, target.labels
        self._winners = np.array([*policy.order, BLEND], object)
        self._intervals = np.array([e.profile.interval for e in ranked])

    def __call__(self, answers: Answers) -> Classification | Estimate:
        means, variance, unfamiliar, _ = answers
        rows, count, outputs = means.shape
        answer, shares = np.empty((rows, outputs + 2)), np.empty((rows, count))
        codes = np.empty((3, rows), np.int64)
        unfamiliar = unfamiliar if self._guard else np.zeros(rows, np.bool_)
        loop.decide(means, variance, unfamiliar, *self._arguments, answer, shares, codes)
        reason = codes[loop.REASON]
        common = (
            answer[:, outputs],
            answer[:, outputs + 1],
            self._winners.take(codes[loop.WINNER]),
            _REJECTS.take(reason),
            _REASONS.take(reason),
            shares,
            codes,
        )
        if outputs > 1:
            return Classification(
                *common, self._labels.take(codes[loop.LABEL]), answer[:, :outputs]
            )
        blended = (codes[loop.WINNER] == count)[:, None]
        own = self._intervals.take(codes[loop.WINNER], axis=0, mode="clip")
        low, high, cushion = np.where(blended, shares.clip(0) @ self._intervals, own).T
        value, width = answer[:, 0], np.sqrt(answer[:, 1] + cushion)
        return Estimate(*common, value, value + low * width, value + high * width)
