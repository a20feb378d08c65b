"""Turn a dial: set a rule's reject rate, or certify it."""

from collections.abc import Mapping
from dataclasses import replace

from demur.core.calibration.by_situation import rows_by_rule
from demur.core.calibration.certification import (
    Goal,
    Sample,
    certify_groups,
    certify_rules,
    scored_sample,
)
from demur.core.calibration.dials import Dials
from demur.core.calibration.freshness import certifying_rows, check_like_new_rows, fresh_part
from demur.core.calibration.group_rule import derive_group_rule, group_cases, rules_from
from demur.core.calibration.setting import (
    at_rate,
    check_enough,
    reference_on_cases,
    reference_on_rows,
    stored_conf,
    with_cascade_derived,
    with_profiles,
)
from demur.core.data.validation import share
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.policy import CLOSED, Strategy, check_known
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS, Rule, Rules, row_rule_of, row_rules_of
from demur.core.deciding.thresholds import at_ensemble_rates
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError, OptionError
from demur.core.predictor import Predictor


def calibrate_rows(
    predictor: Predictor,
    rules: Rules,
    dials: Dials,
    labelled: LabelledRows | None = None,
    strategy: Strategy | None = None,
    ask: AskRemote | None = None,
) -> Rules:
    """Return the rules after setting the dials, and perhaps the strategy, in each situation."""
    limits = dials.limits(predictor.target)
    if not strategy:
        _check_any_set(dials)
    if strategy is not None:
        rules = {
            rule.name: with_strategy(predictor, rule, strategy) for rule in row_rules_of(rules)
        }
    if limits:
        samples = _certifying_samples(predictor, rules, labelled)
        independent = labelled is not None and labelled.independent
        return certify_rules(predictor, rules, samples, Goal(limits, dials.budget, independent))

    fresh = _fresh_rows(predictor, rules, labelled)
    changed = []
    for rule in row_rules_of(rules):
        reference = rule.reference
        if rule.name in fresh:
            reference = reference_on_rows(predictor, rule, fresh[rule.name], ask)
        if reference is None and fresh and strategy is None:  # the rows are of other situations
            changed.append(replace(rule, certificate=None))
        else:
            changed.append(turn_dials(predictor, rule, dials, reference))
    return rules_from(predictor, changed)


def calibrate_groups(
    predictor: Predictor, rules: Rules, dials: Dials, labelled: LabelledRows | None
) -> Rules:
    """Return the rules after setting the dials for groups. Those for rows stay as they are."""
    limits = dials.limits(predictor.target)
    _check_any_set(dials)
    row_rule = row_rule_of(rules)
    if limits:
        samples = _certifying_samples(predictor, {row_rule.name: row_rule}, labelled)
        sample = samples[row_rule.name]
        goal = Goal(limits, dials.budget, sample.labelled.independent)
        return rules | {GROUPS: certify_groups(predictor, row_rule, sample, goal)}
    rule = rules.get(GROUPS) or derive_group_rule(predictor, row_rule)
    reference = rule.reference
    if fresh := _fresh_rows(predictor, rules, labelled).get(row_rule.name):
        cases = group_cases(predictor, row_rule, *scored_sample(predictor, row_rule, fresh))
        reference = reference_on_cases(predictor, rule, cases)
    if reference is None:
        raise InputError(
            "The model was not trained on groups. Give labelled rows and their groups."
        )
    return rules | {GROUPS: turn_dials(predictor, rule, dials, reference)}


def turn_dials(predictor: Predictor, rule: Rule, dials: Dials, reference: Reference | None) -> Rule:
    """Set a rule's thresholds on a reference, at the rate that `dials` has or else at its own."""
    if reference:
        rule = with_profiles(predictor, rule, reference)
        if rule.out_of_bag is None or rule.reference is not rule.out_of_bag:
            rule = replace(rule, sample=reference)  # so that the next change needs no rows
    if dials.ensemble_reject_rate is not None:
        return _at_ensemble_rates(predictor, rule, dials.ensemble_reject_rate, reference)
    rate = rule.reject_rate if dials.reject_rate is None else dials.reject_rate
    if rate is None:  # the thresholds were set one by one, and they stay
        return with_cascade_derived(predictor, rule, rule.policy, reference)
    rule = at_rate(predictor, rule, rate, reference)
    check_enough(rule, reference, rule.reject_rate or 0)
    return rule


def with_strategy(predictor: Predictor, rule: Rule, strategy: Strategy) -> Rule:
    """Return the rule under another strategy, with its thresholds still to be set.

    Those of the old strategy are closed first, since they prove no ensemble credible.
    """
    policy = replace(rule.policy, strategy=strategy)
    policy.check(predictor.ensembles, predictor.target)
    if strategy != rule.policy.strategy and rule.reject_rate is not None:
        policy = replace(policy, thresholds=dict.fromkeys(policy.order, CLOSED))
    return replace(rule, policy=policy)


def _check_any_set(dials: Dials) -> None:
    """Refuse a calibration that turns no dial."""
    if not dials.any_set:
        *others, last = dials.names()
        raise OptionError(f"Give one of {', '.join(others)} and {last}.")


def _at_ensemble_rates(
    predictor: Predictor,
    rule: Rule,
    rates: float | Mapping[str, float],
    reference: Reference | None,
) -> Rule:
    """Let each ensemble reject a share by its own CONF: one share for all, or one by name."""
    answering = rule.policy.order if rule.policy.hands_over else (rule.policy.leader,)
    by_name = rates if isinstance(rates, Mapping) else dict.fromkeys(answering, rates)
    check_known(by_name, predictor.ensembles)
    by_name = {name: share("ensemble_reject_rate", rate) for name, rate in by_name.items()}
    check_enough(rule, reference, *by_name.values())
    if reference is None:
        conf = {name: stored_conf(predictor, rule, name) for name in by_name}
    else:
        conf = {name: reference.conf(name, predictor.target) for name in by_name}
    policy = at_ensemble_rates(rule.policy, conf, by_name)
    return with_cascade_derived(predictor, replace(rule, reject_rate=None), policy, reference)


def _fresh_rows(
    predictor: Predictor, rules: Rules, labelled: LabelledRows | None
) -> dict[str, LabelledRows]:
    """Return, by rule, those of a user's rows that can set its thresholds.

    Answers to training rows are too confident for that, and the stored answers are used instead.
    """
    if labelled is None:
        return {}
    fresh = fresh_part(predictor, labelled)
    if fresh is None and row_rule_of(rules).reference is None:
        raise InputError(
            "The model was trained on many of these rows. Give rows that are new to it."
        )
    return {} if fresh is None else rows_by_rule(predictor, rules, fresh)


def _certifying_samples(
    predictor: Predictor, rules: Rules, labelled: LabelledRows | None
) -> dict[str, Sample]:
    """Return, by rule, those of a user's rows that can certify it, or say why none can."""
    cautious = row_rule_of(rules)
    if cautious.policy.ultimate or any(e.remote for e in predictor.ensembles.values()):
        raise OptionError("Nothing can be certified with an ultimate or a remote ensemble.")
    samples = {}
    for name, rows in rows_by_rule(predictor, rules, certifying_rows(predictor, labelled)).items():
        samples[name] = scored_sample(predictor, rules[name], rows)
        check_like_new_rows(predictor, rules[name], rows, samples[name].cases.answers)
    if not samples:
        raise InputError(
            f"None of these rows is in the situation {cautious.name!r}, so they cannot certify its "
            "rule: their entities, or their period, were trained on. If only the groups' names are "
            "the same, say so with fresh=True, or --fresh."
        )
    return samples
