"""Set thresholds and the floor so that a given share of reference rows is rejected."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from demur.core.arrays import Flags, Floats
from demur.core.deciding.cascade import with_early_cuts
from demur.core.deciding.decision import confidence, top_probabilities
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.quality import losses
from demur.core.deciding.reference import Reference
from demur.core.kernels.decision import accepts
from demur.core.tasks import Target

_CONF_SHARE = 0.15  # of the rejections; the floor makes the rest
_SIGNIFICANCE = 0.05
_TIE = 0.02  # a share of the rows
_ROUNDING = 1e-5  # how far another CPU may move a probability
_DOUBTFUL = 0.8  # a tie under this probability is rejected, if otherwise next to nothing would be
_MOST_AUTO, _REGRESSION_AUTO = 0.2, 0.1


def lower_quantile(values: Floats, count: float) -> float:
    """Eq. 13: the highest cut with at most `count` values below it. Ties at the cut pass."""
    place = min(int(count + 1e-9), len(values) - 1)
    return float(np.partition(values, place)[place]) if place > 0 else 0.0


def own_rates(policy: Policy, conf: Mapping[str, Floats], rates: Mapping[str, float]) -> Policy:
    """The paper's rule: each ensemble rejects its own share by CONF, and there is no floor."""
    chosen = {
        name: lower_quantile(conf[name], rate * len(conf[name])) for name, rate in rates.items()
    }
    return replace(policy, thresholds=policy.thresholds | chosen, floor=0.0)


class ThresholdSearch:
    """Gives the policy for any overall reject rate, from the answers on reference rows."""

    def __init__(self, policy: Policy, target: Target, reference: Reference) -> None:
        # The cascade only takes rows that would be accepted anyway, so it is derived afterwards.
        early = policy.early if policy.strategy == "cra" else {}
        later = (name for name in policy.order if name != policy.leader and name not in early)
        self._names, self._target, self._reference = [policy.leader, *later], target, reference
        answers, y = reference.answers(self._names), reference.outcomes
        self.policy, self.regression, self.rows = policy, target.regression, len(answers.means)
        familiar = ~(answers.unfamiliar & policy.guard)
        self.alarms = self.rows - int(familiar.sum())
        means = answers.means[familiar]
        self.conf = np.nan_to_num(confidence(answers.variance[familiar], target), nan=-1.0)
        self.top = top_probabilities(means, weights := policy.weights(target))
        self.losses = None
        if y is not None:
            lost = [losses(own, y[familiar], weights) for own in means.swapaxes(0, 1)]
            self.losses = np.transpose(lost).astype(np.float64) ** (0.5 if self.regression else 1)

    def automatic_rate(self) -> float:
        if self.regression or self.losses is None or not len(self.losses):
            return _REGRESSION_AUTO
        return min(_MOST_AUTO, 2 * float(self.losses[:, 0].mean()))

    def at(self, rate: float, at_most: bool = False) -> Policy:
        """Where many rows tie at the cut, more than `rate` may be rejected, unless `at_most`."""
        budget = rate * self.rows - self.alarms
        thresholds: Floats = np.zeros(len(self._names))
        if self.policy.strategy == "cra":
            thresholds = self._by_credibility(budget)
        elif budget >= 1:
            thresholds = self._shared(budget if self.regression else budget * _CONF_SHARE)
        floor = self._floor(thresholds, budget, at_most)
        if self.regression and budget >= 1 and self._knows_nothing(thresholds):
            thresholds = np.maximum(thresholds, 2 * self.conf.max(axis=0)).clip(0, CLOSED)
        named = dict.fromkeys(self.policy.order, 0.0)
        named |= zip(self._names, thresholds.tolist(), strict=True)
        policy = replace(self.policy, thresholds=named, floor=floor)
        return with_early_cuts(policy, self._target, self._reference)

    def floor_at(self, rate: float) -> float:
        """The floor that gives this rate under the policy's own thresholds."""
        thresholds = np.array([self.policy.thresholds[name] for name in self._names])
        return self._floor(thresholds, rate * self.rows - self.alarms)

    def _floor(self, thresholds: Floats, budget: float, at_most: bool = False) -> float:
        if self.regression or budget < 1:
            return 0.0
        best = np.where(accepts(self.conf, self.top, thresholds, 0), self.top, 0.0).max(axis=1)
        cut = lower_quantile(best, budget)
        below, tied = np.count_nonzero(best < cut), np.count_nonzero(best == cut)
        if tied < _TIE * len(best) or tied == 1 or cut == 0:
            return cut
        # Equal rows get equal answers, so a tie goes whole, to the side nearer the rate.
        nearer = tied < 2 * (budget - below)
        doubtful = below < budget / 4 and cut < _DOUBTFUL
        reject = (nearer or doubtful) and not at_most
        return min(cut + _ROUNDING, 1.0) if reject else max(cut - _ROUNDING, 0.0)

    def _knows_nothing(self, thresholds: Floats) -> bool:
        """Whether a regressor rejects no row because all tie, and is no better than the mean."""
        tied = self.losses is not None and np.mean(self.conf[:, 0] == thresholds[0]) > 0.5
        if self.losses is None or not tied or (self.conf[:, 0] < thresholds[0]).any():
            return False
        return bool(np.square(self.losses[:, 0]).mean() > 0.9 * self._target.spread**2)

    def _shared(self, budget: float) -> Floats:
        """The highest rate, common to all, at which at most `budget` rows fail every threshold."""
        ordered = np.sort(self.conf, axis=0)
        places = [
            np.searchsorted(o, c, "right") - 1 for o, c in zip(ordered.T, self.conf.T, strict=True)
        ]
        place = int(lower_quantile(np.max(places, axis=0), budget))
        return np.asarray(ordered[place].clip(0) if place else np.zeros(ordered.shape[1]))

    def _by_credibility(self, budget: float) -> Floats:
        thresholds = np.full(len(self._names), CLOSED)
        if self.losses is None:  # without labels, earlier evidence of credibility stands
            thresholds = np.array([self.policy.thresholds[name] for name in self._names])
        if budget < 1:
            return np.array([0.0, *thresholds[1:]])
        first = self.conf[:, 0]
        thresholds[0] = max(
            0, lower_quantile(first, budget * (1 if self.regression else _CONF_SHARE))
        )
        if self.losses is not None:
            self._open_lower_ranks(self.losses, thresholds, self._floor(thresholds, budget))
        if self.regression:  # with no floor to make up for rows taken further down
            taken = (self.conf[:, 1:] >= thresholds[1:]).any(axis=1)
            raised = lower_quantile(np.where(taken, CLOSED, first), budget)
            thresholds[0] = np.clip(raised, 0, max(0, lower_quantile(first, 2 * budget)))
        return thresholds

    def _open_lower_ranks(self, lost: Floats, thresholds: Floats, floor: float) -> None:
        taken = accepts(self.conf[:, 0], self.top[:, 0], thresholds[0], floor)
        if not taken.any():
            return
        # For a value, a miss is an error beyond the median error of the accepted rows.
        wrong = lost > (np.median(lost[taken, 0]) if self.regression else 0)
        standard = float(wrong[taken, 0].mean())
        for k in range(1, len(thresholds)):
            offered = ~taken & accepts(self.conf[:, k], self.top[:, k], 0, floor)
            if self.regression:  # or it could take them all, and leave no row to reject
                offered &= self.conf[:, k] >= np.quantile(self.conf[:, k], 0.75)
            thresholds[k] = credible_from(self.conf[offered, k], wrong[offered, k], standard)
            taken |= offered & (self.conf[:, k] >= thresholds[k])


def credible_from(conf: Floats, wrong: Flags, standard: float, harm: Floats | None = None) -> float:
    """The lowest CONF above which a binomial test finds the error under `standard`.

    `harm` is what taking each row would add to the model's errors; its sum must not be positive.
    """
    order = np.argsort(-conf, kind="stable")
    conf, errors = conf[order], np.cumsum(wrong[order])
    credible = bdtr(errors, np.arange(1, len(conf) + 1), standard) <= _SIGNIFICANCE
    credible &= np.diff(conf, append=-1.0) < 0  # a threshold cannot split a tie
    if harm is not None:
        credible &= np.cumsum(harm[order]) <= 0
    return float(conf[credible][-1]) if credible.any() else CLOSED
