"""The model that decides on groups: the same ensembles, with thresholds and figures of its own.

It is an ordinary model whose reference rows are pooled groups, so every dial works on it unchanged.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.calibration.reference_rows import apply_policy, threshold_search
from demur.core.data.groups import first_rows, group_codes
from demur.core.data.rows import Rows
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.decision import Answers
from demur.core.deciding.pooling import GroupPolicy, group_outcomes, pooled
from demur.core.deciding.reference import Reference, profile_of
from demur.core.errors import InputError
from demur.core.predictor import M, Predictor
from demur.core.ranges import Clusters

LEAST_GROUPS = 20


def for_groups(model: M) -> M:
    """Without groups to go by, the rows' thresholds stay: pooling only adds variance."""
    plain = uncascaded(model)
    if (kept := model.group_policy) and kept.basis == model.basis:
        own = apply_policy(on_reference(plain, kept.reference), kept.policy, kept.reference)
        return replace(own, certificate=kept.certificate, reject_rate=kept.reject_rate)
    reference = pooled_reference(plain, model.reference)
    if reference is None or model.quality is None:
        return plain
    rate = model.quality.reject_rate if model.reject_rate is None else model.reject_rate
    own = replace(on_reference(plain, reference), reject_rate=rate)
    return apply_policy(own, threshold_search(own, reference).at(rate), reference)


def uncascaded(model: M) -> M:
    """With its leader first, and nothing that was promised of single rows."""
    leader, order = model.policy.leader, model.policy.order
    policy = model.policy.reordered((leader, *(name for name in order if name != leader)))
    emptied: dict[str, Any] = dict.fromkeys(
        ("quality", "certificate", "out_of_bag", "sample", "group_policy")
    )
    return replace(model, policy=policy, **emptied)


def pooled_reference(model: Predictor, rows: Reference | None) -> Reference | None:
    """None unless the rows come in enough groups, each of which has one outcome."""
    groups = None if rows is None else rows.clusters.groups
    if rows is None or groups is None or rows.outcomes is None or groups.max() + 1 < LEAST_GROUPS:
        return None
    y = rows.y if model.target.regression else rows.y.astype(np.int64)
    outcomes, order = group_outcomes(y, groups, model.target), model.policy.order
    if not outcomes.shared:
        return None
    answers, _ = pooled(rows.answers(order), groups, model.policy.guard)
    pooled_rows = Reference.of(order, answers, outcomes.y, _clusters(rows.clusters, groups))
    return replace(pooled_rows, backtest=rows.backtest)


def on_reference(model: M, reference: Reference) -> M:
    """With the CONF quantiles and intervals of those groups."""
    ensembles = dict(model.ensembles)
    for name, ensemble in model.ensembles.items():
        means, variance, *_ = reference.answers([name])
        own = ~np.isnan(variance[:, 0])
        profile = profile_of(means[own, 0], variance[own, 0], reference.y[own], model.target)
        ensembles[name] = replace(ensemble, profile=profile)
    return replace(
        model, ensembles=ensembles, parts=(*model.by_digest.values(),), out_of_bag=reference
    )


def group_answers(
    model: Predictor, rows: Rows, groups: Ints, n_jobs: int | None = 1
) -> tuple[Answers, Flags]:
    """In the order of `for_groups`, and the rows left out. Remote ensembles are not asked."""
    return pooled_for(model, model.scorer.local(rows, n_jobs), groups)


def pooled_for(model: Predictor, answers: Answers, groups: Ints) -> tuple[Answers, Flags]:
    first = model.policy.order.index(model.policy.leader)
    ranks = [first, *(k for k in range(len(model.policy.order)) if k != first)]
    ranked = Answers(answers.means[:, ranks], answers.variance[:, ranks], answers.unfamiliar)
    remote = [model.ensembles[model.policy.order[k]].remote for k in ranks]
    ranked.variance[:, remote] = np.nan  # they hear only of the rows that others reject
    return pooled(ranked, groups, model.policy.guard)


def groups_to_pool(model: Predictor, given: LabelledRows) -> Ints:
    """Of rows that are to set a policy for groups."""
    groups = given.clusters.groups if given.groups is None else group_codes(given.groups)
    if groups is None or given.y is None or groups.max() + 1 < LEAST_GROUPS:
        raise InputError(
            f"per_group needs labelled rows of {LEAST_GROUPS} or more groups, and their groups."
        )
    if not group_outcomes(given.y, groups, model.target).shared:
        raise InputError(
            "The rows of a group differ in their outcome, so one answer cannot be right."
        )
    return groups


def groups_at_rate(model: M, given: LabelledRows | None, rate: float | None) -> M:
    """With the reject rate of its groups set, on those rows or else out of bag."""
    if given is None:
        grouped = for_groups(model)
    else:
        groups, plain = groups_to_pool(model, given), uncascaded(model)
        answers, _ = group_answers(model, given.rows, groups, -1)
        own = as_groups(model, given, groups)
        grouped = on_reference(
            plain, Reference.of(plain.policy.order, answers, own.y, own.clusters)
        )
    if grouped.reference is None:
        raise InputError(
            "The model was not trained on groups. Give labelled rows and their groups."
        )
    search = threshold_search(grouped, grouped.reference)
    rate = search.automatic_rate() if rate is None else rate
    return keeping(
        model, replace(grouped, policy=search.at(rate), reject_rate=rate, certificate=None)
    )


def as_groups(model: Predictor, given: LabelledRows, groups: Ints) -> LabelledRows:
    """Each group's first row, with the group's outcome."""
    y = None if given.y is None else group_outcomes(given.y, groups, model.target).y
    return replace(given.take(first_rows(groups)), y=y)


def _clusters(rows: Clusters, groups: Ints) -> Clusters:
    own = rows.take(first_rows(groups))
    return Clusters.of(None, own.periods)


def keeping(model: M, grouped: Predictor) -> M:
    """The model, with that one's policy for groups."""
    assert grouped.reference is not None
    own = (grouped.reference, grouped.policy, grouped.reject_rate, grouped.certificate)
    return replace(model, group_policy=GroupPolicy(model.basis, *own))
