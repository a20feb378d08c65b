"""The rule for groups: the same ensembles, with thresholds and figures from pooled answers.

It is an ordinary rule whose cases are groups, so every dial works on it unchanged. It is derived
anew from the most cautious rule for rows, whenever that changes.
"""

from collections.abc import Iterable
from dataclasses import replace

from demur.core.arrays import Ints
from demur.core.calibration.setting import threshold_search, with_policy, with_profiles
from demur.core.data.groups import group_codes
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cases import Cases
from demur.core.deciding.pooling import pool_cases
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS, Rule, Rules, row_rule_of
from demur.core.errors import InputError
from demur.core.predictor import Predictor

FEWEST_GROUPS = 20  # with fewer, a usual reject rate would rest on one or two of them


def rules_from(predictor: Predictor, row_rules: Iterable[Rule]) -> Rules:
    """Return a model's rules: these for rows, and one for groups if it has figures for them."""
    rules: Rules = {rule.name: rule for rule in row_rules}
    group_rule = derive_group_rule(predictor, row_rule_of(rules))
    if group_rule.quality is not None:
        rules[GROUPS] = group_rule
    return rules


def derive_group_rule(predictor: Predictor, row_rule: Rule) -> Rule:
    """Return the rule that rejects the same share of groups as `row_rule` does of rows.

    Without groups to go by it promises nothing, and keeps the rows' thresholds. That is cautious,
    since pooling only adds variance.
    """
    rule = Rule(GROUPS, row_rule.policy.without_cascade(), row_rule.reject_rate)
    reference = pooled_reference(predictor, row_rule)
    if reference is None or row_rule.quality is None:
        return rule
    if row_rule.reference is row_rule.out_of_bag:
        rule = replace(rule, out_of_bag=reference)
    else:
        rule = replace(rule, sample=reference)
    rate = row_rule.quality.reject_rate if row_rule.reject_rate is None else row_rule.reject_rate
    policy = threshold_search(predictor, rule.policy, reference).at(rate)
    return with_policy(predictor, with_profiles(predictor, rule, reference), policy, reference)


def pooled_reference(predictor: Predictor, row_rule: Rule) -> Reference | None:
    """Pool a rule's reference by its groups. Return None unless enough have one outcome each."""
    rows, policy = row_rule.reference, row_rule.policy
    if rows is None or rows.outcomes is None or rows.clusters.groups is None:
        return None
    groups = rows.clusters.groups
    if (
        groups.max() + 1 < FEWEST_GROUPS
        or not predictor.target.group_outcomes(rows.y, groups).shared
    ):
        return None
    cases = pool_cases(
        rows.cases(policy.order), groups, policy, predictor.ensembles, predictor.target
    )
    order = policy.without_cascade().order
    reference = Reference.of(order, cases.answers, cases.y, cases.clusters)
    return replace(reference, backtest=rows.backtest)


def group_cases(predictor: Predictor, row_rule: Rule, labelled: LabelledRows, rows: Cases) -> Cases:
    """Pool the cases of a user's rows by their groups, to set or certify a rule on them."""
    groups = _groups_to_pool(predictor, labelled)
    return pool_cases(rows, groups, row_rule.policy, predictor.ensembles, predictor.target)


def _groups_to_pool(predictor: Predictor, labelled: LabelledRows) -> Ints:
    """Return each row's group, after checking that there are enough, with one outcome each."""
    groups = labelled.clusters.groups if labelled.groups is None else group_codes(labelled.groups)
    if groups is None or labelled.y is None or groups.max() + 1 < FEWEST_GROUPS:
        raise InputError(
            f"per_group needs labelled rows of {FEWEST_GROUPS} or more groups, and their groups."
        )
    if not predictor.target.group_outcomes(labelled.y, groups).shared:
        raise InputError(
            "The rows of a group differ in their outcome, so one answer cannot be right."
        )
    return groups
