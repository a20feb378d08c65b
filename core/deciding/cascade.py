"""The cascade: cheap ensembles take the rows on which the committee would say the same."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.deciding.decision import confidence, top_probabilities
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.quality import losses
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import COMMITTEE, Ensemble, Parts
from demur.core.kernels.decision import accepts
from demur.core.tasks import Target

_MOST_STAGES = 3
# For classes, and for values, where a row near the threshold is little worse than any other:
_DISAGREEMENT = 0.001, 0.003  # the share of rows that a stage may decide unlike the committee
_DEVIATION = 0.01  # of the committee's squared loss, that the stages may add in all
_MISPLACEMENT = 0.05  # of the committee's AURC, likewise
_LEAST_SAVING = 0.15  # of the work that is left; each stage makes probabilities less comparable
_LEAST_ROWS = 10


def _misplacements(top: Floats) -> Floats:
    """The share that each answer would add to the committee's AURC, by sorting out of place.

    A row weighs in the AURC by the logarithm of its rank. Its risk is taken from the committee, in
    the last column, because the few errors among easy rows would give a noisy one.
    """
    ranks = 1 + np.searchsorted(np.sort(-top[:, -1]), -top)
    weight = -np.log(ranks / (len(top) + 1))
    area = np.sum((1 - top[:, -1]) * weight[:, -1]) + 0.001 * len(top)
    return np.asarray((top - top[:, -1:]) * (weight - weight[:, -1:]) / 2 / area)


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
        deviations = np.square(means - means[:, -1:]).sum(axis=2)
        if target.regression:
            error = 0 if y is None else losses(means[:, -1], y[familiar], weights)
            loss = np.sum(error * agrees[:, 0])
        else:
            labels = (means * weights).argmax(axis=2)
            agrees = agrees & (labels == labels[:, -1:])
            loss = np.sum(1 - np.square(means[:, -1]).sum(axis=1))  # the Brier loss that it expects
        misplacements = np.zeros(conf.shape) if target.regression else _misplacements(top)
        self._harms = np.stack([deviations, misplacements], axis=2)
        self._sureness = conf if target.regression else top
        self._agrees = np.broadcast_to(agrees, conf.shape)
        self._allowed = _DISAGREEMENT[target.regression] * len(means)
        self._budget = np.array([_DEVIATION * loss, _MISPLACEMENT])
        self._places = {name: k for k, name in enumerate(names)}
        self._surest = {}  # each one's rows that pass its own threshold, surest first
        for name, k in self._places.items():
            rows = np.flatnonzero(conf[:, k] >= policy.thresholds[name])
            self._surest[name] = rows[np.argsort(-self._sureness[rows, k], kind="stable")]

    def cuts(self, names: Sequence[str]) -> tuple[dict[str, float], dict[str, float]]:
        """For a cascade of these: the lowest sureness at which each takes rows, and its share."""
        left, budget = np.ones(len(self._sureness), np.bool_), self._budget
        cuts, wins = dict.fromkeys(names, CLOSED), dict.fromkeys(names, 0.0)
        for stage, name in enumerate(names):
            k, rows = self._places[name], self._surest[name][left[self._surest[name]]]
            sureness, agrees = self._sureness[rows, k], self._agrees[rows, k]
            harm = np.cumsum(self._harms[rows, k], axis=0)
            fits = agrees & (np.cumsum(~agrees) <= self._allowed)
            fits &= (harm <= budget / (len(names) - stage) ** 0.5).all(axis=1)
            fits &= np.diff(sureness, append=-1.0) < 0  # a cut cannot split a tie
            if fits[_LEAST_ROWS - 1 :].any():
                last = int(np.flatnonzero(fits)[-1])
                cuts[name], wins[name] = float(sureness[last]), (last + 1) / len(left)
                left[rows[: last + 1]], budget = False, budget - harm[last]
        return cuts, wins


def with_early_cuts(policy: Policy, target: Target, reference: Reference | None) -> Policy:
    """For the committee's present threshold and floor. Without a reference they take no rows."""
    names = [name for name in policy.order if name in policy.early]
    if not names or policy.strategy != "cra" or reference is None:
        return replace(policy, early=dict.fromkeys(names, CLOSED))
    return replace(policy, early=_Comparison(policy, target, reference, names).cuts(names)[0])


def with_cascade(
    policy: Policy,
    target: Target,
    reference: Reference,
    ensembles: Mapping[str, Ensemble],
    parts: Parts,
) -> Policy:
    """With up to three ensembles before the committee, each put in where it saves the most work."""
    names = [name for name in policy.order if name != COMMITTEE]
    trial = replace(policy, thresholds=policy.thresholds | dict.fromkeys(names, 0.0))
    comparison, chosen, saved = _Comparison(trial, target, reference, names), list[str](), 0.0
    while len(chosen) < min(_MOST_STAGES, len(names)):
        longer = [
            [*chosen[:place], name, *chosen[place:]]
            for name in names
            for place in range(len(chosen) + 1)
            if name not in chosen
        ]
        savings = [work_saved(comparison.cuts(one)[1], ensembles, parts) for one in longer]
        if max(savings) < saved + _LEAST_SAVING * (1 - saved):
            break
        chosen, saved = longer[int(np.argmax(savings))], max(savings)
    order = (*chosen, *(name for name in policy.order if name not in chosen))
    thresholds = policy.thresholds | dict.fromkeys(chosen, 0.0)
    return replace(policy, order=order, thresholds=thresholds, early=comparison.cuts(chosen)[0])


def work_saved(wins: Mapping[str, float], ensembles: Mapping[str, Ensemble], parts: Parts) -> float:
    """The share of the committee's cost that is spared if those go first, and win so many rows."""
    committee = ensembles[COMMITTEE]
    whole = rest = committee.cost(parts)
    left, spent = 1.0, 0.0
    for name, won in wins.items():
        cost = ensembles[name].cost(parts)
        spent, left = spent + left * cost, left - won
        rest -= cost * (ensembles[name].digest in committee.part_digests)
    return 1 - (spent + left * rest) / whole
