"""The 1/Q law (section 3.2): squared or Brier loss at any number of members, from one ensemble."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from demur.core.arrays import Array, Floats
from demur.core.data.encoding import encode
from demur.core.deciding.reference import Reference
from demur.core.errors import InputError, OptionError
from demur.core.kernels.decision import variance_of
from demur.core.model import Model, model_of
from demur.core.tasks import Target


class Extrapolation(NamedTuple):
    members: int
    loss: float  # with `members`
    variance: float  # between members, averaged over rows

    def at(self, members: Any) -> Any:
        """The expected loss with this many members, which may be an array, or infinite."""
        return np.maximum(self.loss + self.variance * (1 / members - 1 / self.members), 0)

    @property
    def most_gain(self) -> float:
        """What infinitely many members would take off the loss."""
        return min(self.variance / self.members, self.loss)

    def __str__(self) -> str:
        share = self.most_gain / self.loss if self.loss else 0.0
        return (
            f"With {self.members} members the loss is {self.loss:.3g}. "
            f"More members would gain at most {self.most_gain:.2g}, or {share:.1%} of it."
        )


def outcome_matrix(target: Target, y: Array) -> Floats:
    """One-hot classes, or values in their own units."""
    return y[:, None] if target.regression else target.matrix(y).astype(np.float64)


def extrapolate(fitted: Any, X: Any = None, y: Any = None, name: str = "") -> Extrapolation:
    """For the ensemble `name`, by default the leader: on fresh rows, or else out of bag."""
    model = model_of(fitted)
    order, rows = model.policy.order, model.row_rule.out_of_bag
    if X is not None:
        cells = encode(model.schema, X)
        rows = Reference.of(order, model.answers(cells), model.target.encode(y, len(cells)))
    name = name or model.policy.leader
    if name not in order or model.member_count(name) < 2:
        raise OptionError(f"{name!r} is not a trained ensemble with two or more members.")
    if rows is None or not rows.covers([name]) or rows.outcomes is None:
        raise InputError(f"{name!r} has no out-of-bag answers. Give fresh rows and their labels.")
    return extrapolate_from(model, rows, name)


def extrapolate_from(model: Model, rows: Reference, name: str) -> Extrapolation:
    means, variance, *_ = rows.answers([name])
    members, target = model.member_count(name), model.target
    loss = float(np.square(means[:, 0] - outcome_matrix(target, rows.y)).sum(axis=1).mean())
    spread = float(variance.mean() / variance_of(1, target.outputs))
    if rows is model.row_rule.out_of_bag:  # where only some of the members voted
        share = 1 / rows.voters if rows.voters else _out_of_bag_share(members)
        loss = max(loss - spread * (share - 1 / members), 0.0)
    return Extrapolation(members, loss, spread)


def _out_of_bag_share(members: int) -> float:
    """The mean of 1 / votes for a row that at least two members left out, each with chance 1/e."""
    votes = np.arange(2, members + 1)
    log_odds = -gammaln(votes + 1) - gammaln(members - votes + 1) - votes * np.log(np.e - 1)
    return float(np.average(1 / votes, weights=np.exp(log_odds - log_odds.max())))
