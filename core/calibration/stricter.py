"""Find the policy that brings the accepted error within a limit by rejecting the fewest rows.

After a change in the rows, a model is often sure and wrong, but only when it gives certain answers.
Rejecting its least sure rows then does not help. A lower weight on such a class does: that answer
must be surer than the others to be accepted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from demur.core.deciding.answers import Answers
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.predictor import Predictor
from demur.core.ranges import mean_range, share_range
from demur.core.tasks import Classification
from demur.core.tasks.decision import Decision

_COARSE_RATES = np.linspace(0, 0.95, 20).round(2).tolist()  # for comparing weights
_FINE_RATES = np.linspace(0, 0.95, 96).round(2).tolist()
_WEIGHT_STEP = 4  # probabilities near 1 differ by large factors, so a small step would do little
# The best of many trials looks better than it is, so a row counts for less than in a lone trial.
_ROW_WORTH = 0.5
_MOST_STEPS = 8  # a lower weight would need a floor too near 1 to be the same on every CPU


class Trial(NamedTuple):
    """A policy that was set for a reject rate, and how it does on the reference."""

    rate: float
    policy: Policy
    decision: Decision
    error_bound: float  # the upper end of a cautious range of the accepted error


@dataclass(frozen=True)
class StricterSearch:
    """Tries stricter variants of a rule's policy on a labelled reference, to meet `limit`."""

    predictor: Predictor
    rule: Rule
    reference: Reference
    limit: float

    def best(self) -> Trial:
        """Return the trial that meets the limit at the lowest rate, or else comes nearest to it."""
        return self._best_of(self.class_weights(), _FINE_RATES)

    def class_weights(self) -> dict[str, float]:
        """Return the weights under which the fewest rows must be rejected."""
        weights = self.rule.policy.class_weights
        best = latest = self._best_of(weights, _COARSE_RATES)
        if not isinstance(self.predictor.target, Classification):
            return weights
        worst = None
        for _ in range(_MOST_STEPS):
            # A trial may accept too few rows to show it, while the last class is still the worst.
            worst = self._least_reliable_answer(latest.decision) or worst
            if worst is None:
                break
            weights = weights | {worst: weights.get(worst, 1) / _WEIGHT_STEP}
            latest = self._best_of(weights, _COARSE_RATES)
            best = min(best, latest, key=self._rank)
        return best.policy.class_weights

    @cached_property
    def _answers(self) -> Answers:
        """The reference's answers, in the policy's order."""
        return self.reference.answers(self.rule.policy.order)

    @cached_property
    def _present(self) -> Decision:
        """What the rule decides on the reference as it stands."""
        return self.predictor.decider(self.rule)(self._answers)

    def _rank(self, trial: Trial) -> tuple[float, float]:
        """Return what sorts the better of two trials first."""
        return max(trial.error_bound, self.limit), trial.rate

    def _best_of(self, weights: dict[str, float], rates: Sequence[float]) -> Trial:
        """Return the best trial under these weights, among the rates that reject more than now."""
        policy = replace(self.rule.policy, class_weights=weights)
        search = ThresholdSearch.of(policy, self.predictor.target, self.reference)
        present_rate = min(self._present.rejected.mean(), rates[-1])
        trials = []
        for rate in rates:
            if rate >= present_rate:
                trials.append(self._trial(rate, search.at(rate)))
                if trials[-1].error_bound <= self.limit:
                    break
        return min(trials, key=self._rank)

    def _trial(self, rate: float, policy: Policy) -> Trial:
        """Decide the reference under a policy, and bound its error."""
        decision = self.predictor.decider(replace(self.rule, policy=policy))(self._answers)
        target, accepted = self.predictor.target, ~decision.rejected
        losses = target.loss(target.outcomes_of(decision), self.reference.y)[accepted]
        clusters = self.reference.clusters.take(accepted)
        if not isinstance(target, Classification):
            ends = mean_range(losses, clusters, _ROW_WORTH)
        elif self._overturns_answers(decision):
            ends = None
        else:
            ends = share_range(losses, clusters, _ROW_WORTH)
        return Trial(rate, policy, decision, target.error_of(ends[1]) if ends else math.inf)

    def _overturns_answers(self, decision: Decision) -> bool:
        """Say whether an ensemble's accepted answer has turned into another class.

        Weights that do so could meet any limit by never answering a rare class.
        """
        same_winner = ~decision.rejected & (decision.winner_index == self._present.winner_index)
        return bool((decision.label_index != self._present.label_index)[same_winner].any())

    def _least_reliable_answer(self, decision: Decision) -> str | None:
        """Return the class whose accepted answers have the most errors beyond the limit's share."""
        target, accepted = self.predictor.target, ~decision.rejected
        excess = (decision.label_index != self.reference.y) - self.limit
        by_class = np.bincount(decision.label_index[accepted], excess[accepted], target.outputs)
        return target.keys[int(by_class.argmax())] if by_class.max() > 0 else None
