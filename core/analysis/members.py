"""The 1/Q law: the squared or Brier loss at any number of members, from one ensemble.

It is derived in section 3.2 of the paper.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from demur.core.arrays import Array, Floats
from demur.core.data.encoding import encode
from demur.core.deciding.reference import Reference
from demur.core.errors import InputError, OptionError
from demur.core.kernels.decision import variance_of
from demur.core.model import Model, model_of
from demur.core.tasks import Regression, Target


class Extrapolation(NamedTuple):
    """An ensemble's loss and its members' variance, which give its loss at any other size."""

    members: int
    loss: float  # with so many members
    variance: float  # between members, averaged over rows

    def at(self, members: Any) -> Any:
        """Return the expected loss with this many members, which may be an array, or infinite."""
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
    """Return the perfect answers [rows, outputs]: one-hot classes, or values in their own unit."""
    if isinstance(target, Regression):
        return y[:, None]
    return target.matrix(y).astype(np.float64)


def extrapolate(fitted: Any, X: Any = None, y: Any = None, name: str = "") -> Extrapolation:
    """Measure the 1/Q law of one of a model's ensembles.

    Parameters
    ----------
    fitted : fitted demur estimator or Model
    X, y : optional
        Fresh rows and their labels, each answered as its situation asks. By default the out-of-bag
        answers of the most cautious situation are used, and `model.under(name)` picks another.
    name : str, optional
        The ensemble. By default it is the first in rank, or the committee of a cascade.
    """
    model = model_of(fitted)
    order = model.policy.order
    reference = model.row_rule.out_of_bag
    if X is not None:
        rows = encode(model.schema, X)
        reference = Reference.of(order, model.answers(rows), model.target.encode(y, len(rows)))
    name = name or model.policy.leader
    if name not in order or model.member_count(name) < 2:
        raise OptionError(f"{name!r} is not a trained ensemble with two or more members.")
    if reference is None or not reference.covers([name]) or reference.outcomes is None:
        raise InputError(f"{name!r} has no out-of-bag answers. Give fresh rows and their labels.")
    return extrapolate_from(model, reference, name)


def extrapolate_from(model: Model, reference: Reference, name: str) -> Extrapolation:
    """Measure the 1/Q law of the ensemble `name`, from its stored answers to labelled rows."""
    answers = reference.answers([name])
    members = model.member_count(name)
    errors = answers.means[:, 0] - outcome_matrix(model.target, reference.y)
    loss = float(np.square(errors).sum(axis=1).mean())
    # Undo the scaling of the stored variance, so that it is a sum over the outputs, as the loss is.
    variance = float(answers.variance.mean() / variance_of(1, model.target.outputs))
    if reference is model.row_rule.out_of_bag:
        # Only some members voted on each row, so the law itself gives the loss of them all.
        inverse_votes = 1 / reference.voters if reference.voters else _mean_inverse_votes(members)
        loss = max(loss - variance * (inverse_votes - 1 / members), 0.0)
    return Extrapolation(members, loss, variance)


def _mean_inverse_votes(members: int) -> float:
    """Return the mean of 1 / votes, over the rows that at least two members left out.

    Each member leaves a row out with the chance 1/e, so the votes on it are binomial.
    """
    votes = np.arange(2, members + 1)
    log_weights = -gammaln(votes + 1) - gammaln(members - votes + 1) - votes * np.log(np.e - 1)
    return float(np.average(1 / votes, weights=np.exp(log_weights - log_weights.max())))
