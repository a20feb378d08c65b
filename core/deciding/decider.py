"""Apply a rule to the ensembles' answers. Python, the commands and every route decide here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.deciding.answers import Answers
from demur.core.deciding.policy import STRATEGIES
from demur.core.deciding.profiles import conf_quantiles
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import BLEND, Ensemble
from demur.core.kernels import decision as kernels
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS, Decision

_REASON_NAMES = np.array(REASONS, object)
_IS_REJECTION = np.arange(len(REASONS)) >= kernels.LOW_CONF
_NO_ULTIMATE = -1


class Decider:
    """A rule, laid out as the arrays that the decision kernel reads. Call it with `Answers`.

    `costs` has the weight of each class, and `guarded` says whether the guard's verdict counts.
    """

    def __init__(self, rule: Rule, ensembles: Mapping[str, Ensemble], target: Target) -> None:
        policy = rule.policy
        self.costs = policy.weights(target)
        self.guarded = policy.guard
        self._rule_name = rule.name
        self._target = target
        self._winner_names = np.array([*policy.order, BLEND], object)
        self._intervals = np.array(
            [rule.profile_of(name, ensembles[name]).interval for name in policy.order]
        )
        # The kernels' arguments that say when an ensemble accepts a row.
        self._acceptance = (
            _acceptance_table(rule, ensembles, target),
            self.costs,
            float(target.spread) ** 2,
        )
        # Those that say how the answer is chosen among the ensembles that accept it.
        self._choice = (
            policy.order.index(policy.leader),
            STRATEGIES.index(policy.strategy),
            _NO_ULTIMATE if policy.ultimate is None else policy.order.index(policy.ultimate),
            float(policy.temperature),
        )

    def __call__(self, answers: Answers) -> Decision:
        """Decide each row, from answers that are in the order of the rule's policy."""
        rows, ensembles, outputs = answers.means.shape
        answer = np.empty((rows, outputs + 2))  # the means, then the variance and CONF
        shares = np.empty((rows, ensembles))
        accepted_by = np.empty((rows, ensembles), np.bool_)
        codes = np.empty((3, rows), np.int64)
        kernels.decide(*self._inputs(answers), *self._choice, answer, accepted_by, shares, codes)  # type: ignore[call-arg]
        winner_index = codes[kernels.WINNER]
        reason_index = codes[kernels.REASON]
        decision = Decision(
            variance=answer[:, outputs],
            conf=answer[:, outputs + 1],
            winner=self._winner_names.take(winner_index),
            rejected=_IS_REJECTION.take(reason_index),
            reason=_REASON_NAMES.take(reason_index),
            means=answer[:, :outputs],
            label_index=codes[kernels.LABEL],
            winner_index=winner_index,
            reason_index=reason_index,
            accepted_by=accepted_by,
            shares=shares,
            rule=self._rule_name,
        )
        self._target.add_answers(decision, answer, self._intervals, answers.stretch)
        return decision

    def not_taken(self, answers: Answers, rank: int, rows: Ints) -> Ints:
        """Return those of `rows` that no ensemble before `rank` accepts. It overwrites `rows`."""
        arguments: tuple[Any, ...] = (*self._inputs(answers), rank, rows)
        return rows[: kernels.not_taken(*arguments)]

    def _inputs(self, answers: Answers) -> tuple[Any, ...]:
        """Return the arguments that both kernels begin with."""
        unfamiliar = answers.unfamiliar
        if not self.guarded:
            unfamiliar = np.zeros(len(unfamiliar), np.bool_)
        return answers.means, answers.variance, unfamiliar, *self._acceptance


def _acceptance_table(rule: Rule, ensembles: Mapping[str, Ensemble], target: Target) -> Floats:
    """Return a line for each ensemble: its threshold, floor, prior, and whether it is early.

    Under `wta`, which compares each CONF by its percentile, its quantiles of CONF follow.
    """
    policy = rule.policy
    lines = []
    for name in policy.order:
        threshold, floor = policy.limits(name, target)
        line = [threshold, floor, policy.priors.get(name, 1.0), name in policy.early]
        if policy.strategy == "wta":
            ensemble = ensembles[name]
            line.extend(conf_quantiles(rule.profile_of(name, ensemble), ensemble.target, target))
        lines.append(line)
    return np.array(lines, np.float64)
