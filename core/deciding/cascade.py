"""The cascade: cheap ensembles take the rows on which the committee would say the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags
from demur.core.data.target import Target
from demur.core.deciding.decision import confidence, top_probabilities
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.quality import losses
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import COMMITTEE, Ensemble, Parts
from demur.core.kernels.decision import accepts

_MOST_STAGES = 3
_DISAGREEMENT = 0.001  # the share of rows that a stage may decide otherwise than the committee
_DEVIATION = 0.01  # of the committee's squared loss, that the stages' answers may add in all
_LEAST_SAVING = 0.03  # of the committee's cost
_LEAST_ROWS = 10


class _Comparison:
    """Some ensembles' answers on familiar reference rows, beside the committee's."""

    def __init__(
        self, policy: Policy, target: Target, reference: Reference, names: Sequence[str]
    ) -> None:
        answers, y = reference.answers([*names, COMMITTEE]), reference.outcomes
        familiar = ~(answers.unfamiliar & policy.guard)
        means, weights = answers.means[familiar], policy.weights(target)
        conf, top = (
            confidence(answers.variance[familiar], target),
            top_probabilities(means, weights),
        )
        agrees = accepts(conf[:, -1:], top[:, -1:], policy.thresholds[COMMITTEE], policy.floor)
        self._deviations = np.square(means - means[:, -1:]).sum(axis=2)
        if target.regression:
            error = 0 if y is None else losses(means[:, -1], y[familiar], weights)
            loss = np.sum(error * agrees[:, 0])
        else:
            labels = (means * weights).argmax(axis=2)
            agrees = agrees & (labels == labels[:, -1:])
            loss = np.sum(1 - np.square(means[:, -1]).sum(axis=1))  # the Brier loss that it expects
        self._names, self._sureness = list(names), conf if target.regression else top
        self._agrees = np.broadcast_to(agrees, conf.shape)
        self._open = conf >= [*(policy.thresholds[name] for name in names), 0]
        self._allowed = _DISAGREEMENT * len(means) * (3 if target.regression else 1)
        self.left: Flags = np.ones(len(means), np.bool_)
        self.budget = _DEVIATION * float(loss)

    def cut(self, name: str, stages: int) -> tuple[float, Flags]:
        """The lowest sureness at which it may take rows, when so many `stages` share the budget."""
        k = self._names.index(name)
        rows = np.flatnonzero(self.left & self._open[:, k])
        rows = rows[np.argsort(-self._sureness[rows, k], kind="stable")]
        sureness = self._sureness[rows, k]
        fits = np.cumsum(~self._agrees[rows, k]) <= self._allowed
        fits &= np.cumsum(self._deviations[rows, k]) <= self.budget / stages**0.5
        fits &= self._agrees[rows, k] & (np.diff(sureness, append=-1.0) < 0)  # no tie is split
        fits[: _LEAST_ROWS - 1] = False
        cut = float(sureness[fits][-1]) if fits.any() else CLOSED
        return cut, self.left & self._open[:, k] & (self._sureness[:, k] >= cut)

    def take(self, name: str, taken: Flags) -> None:
        self.left &= ~taken
        self.budget -= float(self._deviations[taken, self._names.index(name)].sum())


def with_early_cuts(policy: Policy, target: Target, reference: Reference | None) -> Policy:
    """For the committee's present threshold and floor. Without a reference they take no rows."""
    names = [name for name in policy.order if name in policy.early]
    if not names or policy.strategy != "cra" or reference is None:
        return replace(policy, early=dict.fromkeys(names, CLOSED))
    comparison, early = _Comparison(policy, target, reference, names), {}
    for place, name in enumerate(names):
        early[name], taken = comparison.cut(name, len(names) - place)
        comparison.take(name, taken)
    return replace(policy, early=early)


def with_cascade(
    policy: Policy,
    target: Target,
    reference: Reference,
    ensembles: Mapping[str, Ensemble],
    parts: Parts,
) -> Policy:
    """With up to three ensembles ranked before the committee, by rows taken for their cost."""
    names = [name for name in policy.order if name != COMMITTEE]
    trial = replace(policy, thresholds=policy.thresholds | dict.fromkeys(names, 0.0))
    comparison, committee = _Comparison(trial, target, reference, names), ensembles[COMMITTEE]
    costs = {name: ensembles[name].cost(parts) for name in names}
    whole = rest = committee.cost(parts)
    chosen: list[str] = []
    while len(chosen) < _MOST_STAGES and comparison.left.any():
        takes, worth = {}, {}
        for name in costs:
            takes[name] = comparison.cut(name, _MOST_STAGES - len(chosen))[1]
            after = rest - costs[name] * (ensembles[name].digest in committee.part_digests)
            before, left = comparison.left.mean(), (comparison.left & ~takes[name]).mean()
            if before * (rest - costs[name]) - left * after > _LEAST_SAVING * whole:
                worth[name] = takes[name].mean() / costs[name]
        if not worth:
            break
        chosen.append(best := max(worth, key=lambda name: worth[name]))
        comparison.take(best, takes[best])
        rest -= costs.pop(best) * (ensembles[best].digest in committee.part_digests)
    order = (*chosen, *(name for name in policy.order if name not in chosen))
    thresholds = policy.thresholds | dict.fromkeys(chosen, 0.0)
    policy = replace(
        policy, order=order, thresholds=thresholds, early=dict.fromkeys(chosen, CLOSED)
    )
    return with_early_cuts(policy, target, reference)


def work_saved(
    policy: Policy, wins: Mapping[str, float], ensembles: Mapping[str, Ensemble], parts: Parts
) -> float:
    """The share of the committee's cost that is spared when early ensembles win so many rows."""
    committee = ensembles[COMMITTEE]
    whole = rest = committee.cost(parts)
    left, spent = 1.0, 0.0
    for name in policy.order:
        if name in policy.early and policy.may_answer(name):
            cost = ensembles[name].cost(parts)
            spent, left = spent + left * cost, left - wins[name]
            rest -= cost * (ensembles[name].digest in committee.part_digests)
    return 1 - (spent + left * rest) / whole
