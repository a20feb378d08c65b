"""Set thresholds and the floor so that a given share of the reference rows is rejected.

A *budget* is the number of rows that thresholds and floor may reject, after the guard's share.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Flags, Floats
from demur.core.deciding.answers import confidence, top_probabilities
from demur.core.deciding.cascade import with_early_cuts
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.reference import Reference
from demur.core.kernels.decision import accepts
from demur.core.tasks import Target

_SIGNIFICANCE = 0.05  # at which a lower rank must prove itself as reliable as the leader
_DEFAULT_RATE = 0.1  # where no share of wrong labels suggests another
_MOST_AUTOMATIC_RATE = 0.2  # more than this is for the user to ask for
_NOTABLE_TIE = 0.02  # a smaller share of equal rows cannot move the reject rate by much
_ROUNDING = 1e-5  # how far another CPU may move a probability
_DOUBTFUL = 0.8  # a tie under this probability is rejected, if otherwise next to nothing would be
_SURE_QUANTILE = 0.75  # of its own CONF, from which a lower-ranked regressor is offered rows
_NO_BETTER_THAN_MEAN = 0.9  # of the target's variance, left unexplained


def lower_quantile(values: Floats, count: float) -> float:
    """Return the highest cut with at most `count` values below it (eq. 13). Ties at it pass."""
    place = min(int(count + 1e-9), len(values) - 1)
    return float(np.partition(values, place)[place]) if place > 0 else 0.0


def at_ensemble_rates(
    policy: Policy, conf: Mapping[str, Floats], rates: Mapping[str, float]
) -> Policy:
    """Return the paper's policy: each ensemble rejects its rate by CONF, and there is no floor."""
    thresholds = {
        name: lower_quantile(conf[name], rate * len(conf[name])) for name, rate in rates.items()
    }
    return replace(policy, thresholds=policy.thresholds | thresholds, floor=0.0)


def credible_from(conf: Floats, wrong: Flags, standard: float, harm: Floats | None = None) -> float:
    """Return the lowest CONF above which a binomial test finds the error under `standard`.

    `harm` is what taking each row would add to the model's errors, and its sum over the rows that
    are taken must not be positive. If no CONF qualifies, the result is CLOSED.
    """
    order = np.argsort(-conf, kind="stable")
    conf, errors = conf[order], np.cumsum(wrong[order])
    credible = scipy.special.bdtr(errors, np.arange(1, len(conf) + 1), standard) <= _SIGNIFICANCE
    credible &= np.diff(conf, append=-1.0) < 0  # a threshold cannot split a tie
    if harm is not None:
        credible &= np.cumsum(harm[order]) <= 0
    return float(conf[credible][-1]) if credible.any() else CLOSED


class ThresholdSearch(ABC):
    """Finds the policy for any overall reject rate, from the answers on reference rows.

    Its arrays are [familiar rows, ensembles], with the leader first. The cascade's ensembles are
    left out, since they take only rows that would be accepted anyway.
    """

    conf_share: ClassVar[float]  # of the rejections, which CONF makes; the floor makes the rest

    @staticmethod
    def of(policy: Policy, target: Target, reference: Reference) -> "ThresholdSearch":
        """Return the search that suits the target's task."""
        searches = {"classification": _SearchForClasses, "regression": _SearchForValues}
        return searches[target.task](policy, target, reference)

    def __init__(self, policy: Policy, target: Target, reference: Reference) -> None:
        self._policy, self._target, self._reference = policy, target, reference
        early = policy.early if policy.strategy == "cra" else {}
        lower_ranks = (name for name in policy.order if name != policy.leader and name not in early)
        self._names = [policy.leader, *lower_ranks]

        answers, y = reference.answers(self._names), reference.outcomes
        familiar = ~(answers.unfamiliar & policy.guard)
        self._rows = len(familiar)
        self._unfamiliar_rows = self._rows - int(familiar.sum())
        means, weights = answers.means[familiar], policy.weights(target)
        self._conf = np.nan_to_num(confidence(answers.variance[familiar], target), nan=-1.0)
        self._top = top_probabilities(means, weights)
        self._errors: Floats | None = None
        if y is not None:
            losses = [
                target.loss_of_means(means[:, rank], y[familiar], weights)
                for rank in range(len(self._names))
            ]
            self._errors = target.error_of(np.transpose(losses).astype(np.float64))

    @abstractmethod
    def automatic_rate(self) -> float:
        """Return the reject rate for a user who has asked for none."""

    def at(self, rate: float, at_most: bool = False) -> Policy:
        """Return the policy that rejects `rate` of the rows.

        Where many rows tie at the cut it may reject more, unless `at_most` is set.
        """
        budget = self._budget(rate)
        thresholds = self._thresholds(budget)
        for rank, name in enumerate(self._names[1:], 1):
            if not self._reference.has_answers_of(name):  # nothing shows what it would do
                thresholds[rank] = CLOSED
        by_name = dict.fromkeys(self._policy.order, 0.0)
        by_name |= zip(self._names, thresholds.tolist(), strict=True)
        floor = self._floor(thresholds, budget, at_most)
        policy = replace(self._policy, thresholds=by_name, floor=floor)
        return with_early_cuts(policy, self._target, self._reference)

    def floor_at(self, rate: float) -> float:
        """Return the floor that gives this reject rate under the policy's present thresholds."""
        return self._floor(self._present_thresholds(), self._budget(rate))

    def _budget(self, rate: float) -> float:
        """Return how many familiar rows may be rejected at this rate."""
        return rate * self._rows - self._unfamiliar_rows

    def _present_thresholds(self) -> Floats:
        """Return the policy's thresholds, in the order of the search's ensembles."""
        return np.array([self._policy.thresholds[name] for name in self._names])

    @abstractmethod
    def _floor(self, thresholds: Floats, budget: float, at_most: bool = False) -> float:
        """Return the floor that, together with these thresholds, rejects the budget."""

    def _thresholds(self, budget: float) -> Floats:
        """Return each ensemble's threshold, by the policy's strategy."""
        if self._policy.strategy == "cra":
            return self._by_credibility(budget)
        if budget < 1:
            return np.zeros(len(self._names))
        return self._at_common_quantile(budget * self.conf_share)

    def _at_common_quantile(self, budget: float) -> Floats:
        """Return the highest common quantile of CONF at which at most `budget` rows fail all."""
        sorted_conf = np.sort(self._conf, axis=0)
        places = [
            np.searchsorted(ordered, conf, "right") - 1
            for ordered, conf in zip(sorted_conf.T, self._conf.T, strict=True)
        ]
        place = int(lower_quantile(np.max(places, axis=0), budget))
        if not place:
            return np.zeros(len(self._names))
        return np.asarray(sorted_conf[place].clip(0))

    def _by_credibility(self, budget: float) -> Floats:
        """Set the leader's threshold by the budget, and open lower ranks where they earn it."""
        if self._errors is None:  # without labels, the earlier evidence of credibility stands
            thresholds = self._present_thresholds()
        else:
            thresholds = np.full(len(self._names), CLOSED)
        if budget < 1:
            return np.array([0.0, *thresholds[1:]])
        thresholds[0] = max(0, lower_quantile(self._conf[:, 0], budget * self.conf_share))
        if self._errors is not None and self._policy.hands_over:
            self._open_lower_ranks(self._errors, thresholds, self._floor(thresholds, budget))
        return thresholds

    def _open_lower_ranks(self, errors: Floats, thresholds: Floats, floor: float) -> None:
        """Lower each rank's threshold as far as it errs less than the leader's accepted rows."""
        taken = accepts(self._conf[:, 0], self._top[:, 0], thresholds[0], floor)
        if not taken.any():
            return
        wrong = self._target.misses(errors, usual=errors[taken, 0])
        standard = float(wrong[taken, 0].mean())
        for rank in range(1, len(thresholds)):
            conf = self._conf[:, rank]
            offered = ~taken & self._eligible(rank, floor)
            thresholds[rank] = credible_from(conf[offered], wrong[offered, rank], standard)
            taken |= offered & (conf >= thresholds[rank])

    def _eligible(self, rank: int, floor: float) -> Flags:
        """Say which rows the ensemble at `rank` could take, whatever its threshold."""
        return np.asarray(accepts(self._conf[:, rank], self._top[:, rank], 0, floor))


class _SearchForClasses(ThresholdSearch):
    """Classes are mostly rejected by the floor, since the top probability shows errors best."""

    conf_share = 0.15

    def automatic_rate(self) -> float:
        """Return twice the leader's error, up to a limit."""
        if self._errors is None or not len(self._errors):
            return _DEFAULT_RATE
        return min(_MOST_AUTOMATIC_RATE, 2 * float(self._errors[:, 0].mean()))

    def _floor(self, thresholds: Floats, budget: float, at_most: bool = False) -> float:
        """Return the quantile of each row's best top probability, moved clear of any large tie."""
        if budget < 1:
            return 0.0
        passes_threshold = accepts(self._conf, self._top, thresholds, 0)
        best = np.where(passes_threshold, self._top, 0.0).max(axis=1)
        cut = lower_quantile(best, budget)
        below = np.count_nonzero(best < cut)
        tied = np.count_nonzero(best == cut)
        if tied < _NOTABLE_TIE * len(best) or tied == 1 or cut == 0:
            return cut
        # Equal rows get equal answers, so a tie goes whole, to the side nearer the rate.
        rejecting_is_nearer = tied < 2 * (budget - below)
        doubtful = below < budget / 4 and cut < _DOUBTFUL
        if (rejecting_is_nearer or doubtful) and not at_most:
            return min(cut + _ROUNDING, 1.0)
        return max(cut - _ROUNDING, 0.0)


class _SearchForValues(ThresholdSearch):
    """A value has no probability and so no floor. CONF makes all the rejections."""

    conf_share = 1.0

    def automatic_rate(self) -> float:
        """Return a fixed rate, since an RMSE suggests none."""
        return _DEFAULT_RATE

    def _floor(self, thresholds: Floats, budget: float, at_most: bool = False) -> float:
        """Return 0, which every value passes."""
        return 0.0

    def _thresholds(self, budget: float) -> Floats:
        """Return the usual thresholds, or ones that reject all rows if the model knows nothing."""
        thresholds = super()._thresholds(budget)
        if budget >= 1 and self._knows_nothing(thresholds[0]):
            return np.asarray(np.maximum(thresholds, 2 * self._conf.max(axis=0)).clip(0, CLOSED))
        return thresholds

    def _knows_nothing(self, threshold: float) -> bool:
        """Say whether the leader rejects no row because most tie, and is no better than a mean."""
        conf = self._conf[:, 0]
        if self._errors is None or not np.mean(conf == threshold) > 0.5 or (conf < threshold).any():
            return False
        squared_error = np.square(self._errors[:, 0]).mean()
        return bool(squared_error > _NO_BETTER_THAN_MEAN * self._target.spread**2)

    def _by_credibility(self, budget: float) -> Floats:
        """Also raise the leader's threshold, to make up for the rows that lower ranks take.

        It turns away at most twice the budget.
        """
        thresholds = super()._by_credibility(budget)
        if budget < 1:
            return thresholds
        leader_conf = self._conf[:, 0]
        taken_below = (self._conf[:, 1:] >= thresholds[1:]).any(axis=1)
        raised = lower_quantile(np.where(taken_below, CLOSED, leader_conf), budget)
        thresholds[0] = np.clip(raised, 0, max(0, lower_quantile(leader_conf, 2 * budget)))
        return thresholds

    def _eligible(self, rank: int, floor: float) -> Flags:
        """Offer only the rows that it is surest of, or it could leave no row to reject."""
        conf = self._conf[:, rank]
        is_sure = conf >= np.quantile(conf, _SURE_QUANTILE)
        return np.asarray(super()._eligible(rank, floor) & is_sure)
