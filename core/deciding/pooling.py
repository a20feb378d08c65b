"""One answer for a group of rows: all their members' votes, taken as one ensemble's."""

from collections.abc import Mapping

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.groups import first_rows
from demur.core.deciding.answers import Answers
from demur.core.deciding.cases import Cases
from demur.core.deciding.policy import Policy
from demur.core.ensembles.base import Ensemble
from demur.core.kernels.decision import variance_of
from demur.core.tasks import Target


def pool_answers(
    answers: Answers, groups: Ints, policy: Policy, ensembles: Mapping[str, Ensemble]
) -> tuple[Answers, Flags]:
    """Average the answers of each group's rows, which were scored under `policy`.

    Return the groups' answers, in the order of `policy.without_cascade()`, and a mask of the rows
    that were left out for being unfamiliar. A group with only such rows keeps them, and is
    unfamiliar itself. The variance is that within the rows plus that between them, so rows that
    disagree lower CONF.
    """
    order = policy.without_cascade().order
    ranks = [policy.order.index(name) for name in order]
    means, variance = answers.means[:, ranks], answers.variance[:, ranks]
    # A remote ensemble hears only of the rows that others reject, so it cannot speak for a group.
    variance[:, [ensembles[name].remote for name in order]] = np.nan

    unfamiliar_groups = np.bincount(groups, ~answers.unfamiliar) == 0
    left_out = answers.unfamiliar & policy.guard & ~unfamiliar_groups[groups]
    counted = ~left_out[:, None] & ~Answers(means, variance, answers.unfamiliar).silent()

    group_means = _group_means(means, counted[..., None], groups)
    squared_distances = np.square(means - group_means[groups]).sum(axis=2)
    total_variance = variance + variance_of(squared_distances, means.shape[2])
    group_variance = _group_means(total_variance, counted, groups)
    return Answers(group_means, group_variance, unfamiliar_groups), left_out


def pool_cases(
    rows: Cases, groups: Ints, policy: Policy, ensembles: Mapping[str, Ensemble], target: Target
) -> Cases:
    """Return one case for each group: its pooled answers, its outcome, and its first row's ties."""
    answers, _ = pool_answers(rows.answers, groups, policy, ensembles)
    y = None if rows.y is None else target.group_outcomes(rows.y, groups).y
    return Cases(answers, y, rows.take(first_rows(groups)).clusters)


def _group_means(values: Floats, counted: Flags, groups: Ints) -> Floats:
    """Return each group's mean of the values that are counted, or NaN where none is."""
    sums = _group_sums(np.where(counted, values, 0), groups)
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / _group_sums(counted.astype(np.float64), groups))


def _group_sums(values: Floats, groups: Ints) -> Floats:
    """Add up the rows of `values` that belong to each group."""
    sums = np.zeros((groups.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums
