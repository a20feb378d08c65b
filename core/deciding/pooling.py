"""One answer for a group of rows: all their members' votes, taken as one ensemble's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.decision import Answers
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.kernels.decision import variance_of
from demur.core.records import Record
from demur.core.tasks import Target


def pooled(answers: Answers, groups: Ints, guarded: bool) -> tuple[Answers, Flags]:
    """And which rows were left out, for being unfamiliar. A group of such rows alone keeps them.

    The variance is that within the rows plus that between them, so disagreement lowers CONF.
    """
    odd = answers.unfamiliar & guarded
    all_odd = np.bincount(groups, ~answers.unfamiliar) == 0
    left_out = odd & ~all_odd[groups]
    counted = ~left_out[:, None] & ~np.isnan(answers.variance + answers.means.sum(axis=2))
    sizes = _sums(counted.astype(np.float64), groups)

    def mean(values: Floats) -> Floats:
        shape = (...,) if values.ndim == 2 else (..., None)
        with np.errstate(invalid="ignore"):  # an ensemble that answered none of the rows
            return np.asarray(_sums(np.where(counted[shape], values, 0), groups) / sizes[shape])

    means = mean(answers.means)
    between = np.square(answers.means - means[groups]).sum(axis=2)
    variance = mean(answers.variance + variance_of(between, means.shape[2]))
    return Answers(means, variance, all_odd), left_out


def _sums(values: Floats, groups: Ints) -> Floats:
    sums = np.zeros((groups.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums


class GroupOutcomes(NamedTuple):
    y: Array  # the commonest label, or the mean value
    shared: bool  # whether a group's rows have, with few exceptions, one outcome


def group_outcomes(y: Array, groups: Ints, target: Target) -> GroupOutcomes:
    if target.regression:
        means = np.bincount(groups, y) / np.bincount(groups)
        return GroupOutcomes(means, bool(np.var(y - means[groups]) < 0.05 * y.var()))
    labels = _sums(target.matrix(y), groups).argmax(axis=1)
    return GroupOutcomes(labels, bool(np.mean(labels[groups] == y) > 0.97))


@dataclass(frozen=True, eq=False)
class GroupPolicy(Record):
    """A dial that was turned for groups. It lapses when the model's ensembles or policy change."""

    basis: str
    reference: Reference
    policy: Policy
    reject_rate: float | None
    certificate: Certificate | None
