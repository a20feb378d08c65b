"""Set a model's rules on its latest traffic, which its training rows may no longer resemble."""

import math
from dataclasses import replace

import numpy as np

from demur.core.calibration.by_situation import of_known_entities, rows_by_rule
from demur.core.calibration.calibrate import calibrate_groups, calibrate_rows
from demur.core.calibration.certification import Goal, certify, scored_sample
from demur.core.calibration.dials import Dials
from demur.core.calibration.freshness import certifying_rows, fresh_part
from demur.core.calibration.group_rule import group_cases, rules_from
from demur.core.calibration.recent_rows import FEWEST_ROWS
from demur.core.calibration.setting import reference_on_cases, with_policy, with_profiles
from demur.core.calibration.stricter import StricterSearch
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cases import Cases
from demur.core.deciding.certificate import Limits
from demur.core.deciding.profiles import profile_in
from demur.core.deciding.rule import GROUPS, Rule, Rules, row_rule_of, row_rules_of
from demur.core.deciding.situations import SITUATIONS
from demur.core.ensembles.base import AskRemote
from demur.core.errors import CertificateError, InputError, OptionError
from demur.core.predictor import Predictor
from demur.core.router import deciding_rule
from demur.core.tasks import Regression


def recalibrate(
    predictor: Predictor,
    rules: Rules,
    dials: Dials,
    recent: LabelledRows,
    per_group: bool = False,
    ask: AskRemote | None = None,
) -> Rules:
    """Return the rules after turning a dial on recent rows, or with none, restoring their promises.

    A rule that is set on these rows drops its out-of-bag answers, so that a later turn of the dial
    goes by the recent rows too.
    """
    fresh = fresh_part(predictor, recent)
    if fresh is None:
        raise InputError("The model was trained on these rows, or their groups. Log later ones.")
    if per_group:
        return _recalibrate_groups(predictor, rules, dials, fresh, ask)
    if not dials.any_set:
        return _restore_rows(predictor, rules, fresh, ask)
    outdated = rows_by_rule(predictor, rules, fresh)
    rules = {
        name: replace(rule, out_of_bag=None) if name in outdated else rule
        for name, rule in rules.items()
    }
    rules = calibrate_rows(predictor, rules, dials, fresh, ask=ask)
    if not isinstance(predictor.target, Regression):
        return rules
    refitted = [
        _with_new_intervals(predictor, rule) if rule.name in outdated else rule
        for rule in row_rules_of(rules)
    ]
    return rules_from(predictor, refitted)


def _recalibrate_groups(
    predictor: Predictor, rules: Rules, dials: Dials, recent: LabelledRows, ask: AskRemote | None
) -> Rules:
    """Do `recalibrate` for the rule for groups."""
    if dials.any_set:
        return calibrate_groups(predictor, rules, dials, recent)
    if GROUPS not in rules:
        raise _nothing_promised()
    row_rule = row_rule_of(rules)
    cases = group_cases(predictor, row_rule, *scored_sample(predictor, row_rule, recent))
    return rules | {GROUPS: _restored(predictor, rules[GROUPS], cases)}


def _restore_rows(
    predictor: Predictor, rules: Rules, recent: LabelledRows, ask: AskRemote | None
) -> Rules:
    """Restore the promise of each rule that has decided enough of the rows."""
    restored = {}
    for name, rows in _rows_by_deciding_rule(predictor, rules, recent).items():
        rule = rules[name]
        if rule.certificate:
            rows = certifying_rows(predictor, rows)
        answers = predictor.scorer(rule).from_all(rows.rows, ask)
        restored[name] = _restored(predictor, rule, Cases(answers, rows.y, rows.clusters))
    if not restored:
        raise InputError(f"No rule may accept {FEWEST_ROWS} of these rows, so none can be set.")
    if all(rule is rules[name] for name, rule in restored.items()):
        return rules
    return rules_from(predictor, row_rules_of(rules | restored))


def _rows_by_deciding_rule(
    predictor: Predictor, rules: Rules, recent: LabelledRows
) -> dict[str, LabelledRows]:
    """Return the rows that each rule may accept, by its name, unless they are only a few."""
    if predictor.situations is None:
        return {row_rule_of(rules).name: recent}
    situations = predictor.situations.of(recent.rows.cells)
    by_rule: dict[str, LabelledRows] = {}
    for rule in row_rules_of(rules):
        is_its_situation = np.array(
            [deciding_rule(rules, situation) == (rule.name, True) for situation in SITUATIONS]
        )
        rows = recent.take(is_its_situation[situations])
        if len(rows) >= FEWEST_ROWS:
            is_new = rule.name == "new"
            by_rule[rule.name] = rows if is_new else of_known_entities(predictor.situations, rows)
    return by_rule


def _restored(predictor: Predictor, rule: Rule, cases: Cases) -> Rule:
    """Return the rule itself if the cases keep its promise, or else a stricter one."""
    if rule.policy.ultimate:
        raise OptionError(
            "With an ultimate ensemble nothing is rejected. Take its role away first."
        )
    if rule.certificate is None:
        return _with_expected_error_restored(predictor, rule, cases)
    assert cases.y is not None
    limits = Limits(rule.certificate.max_error, rule.certificate.max_miss)
    decision = predictor.decider(rule)(cases.answers)
    counts = limits.counts(predictor.target, decision, cases.y, cases.clusters)
    pairs = zip(counts, limits.values, strict=True)
    if all(count.errors <= limit * count.rows for count, limit in pairs):
        return rule
    return certify(predictor, replace(rule, out_of_bag=None), cases, Goal(limits))


def _with_expected_error_restored(predictor: Predictor, rule: Rule, cases: Cases) -> Rule:
    """Do `_restored` for a rule whose promise is the upper end of its expected error's range."""
    if rule.quality is None or "accepted_error" not in rule.quality.ranges:
        raise _nothing_promised()
    _, limit = rule.quality.ranges["accepted_error"]
    least_coverage, _ = rule.quality.ranges.get("interval_coverage", (0, 1))
    observed = predictor.measure(rule, cases)
    keeps_error = (observed.accepted_error or 0) <= limit
    coverage = 1 if observed.interval_coverage is None else observed.interval_coverage
    if keeps_error and coverage >= least_coverage:
        return rule
    reference = reference_on_cases(predictor, rule, cases)
    rule = with_profiles(predictor, replace(rule, out_of_bag=None, sample=reference), reference)
    if isinstance(predictor.target, Regression):
        rule = _with_new_intervals(predictor, rule)
    if keeps_error:
        return rule
    best = StricterSearch(predictor, rule, reference, limit).best()
    rule = with_policy(predictor, replace(rule, reject_rate=best.rate), best.policy, reference)
    assert rule.quality is not None
    lowest, highest = rule.quality.ranges.get("accepted_error", (0, math.inf))
    if highest > limit or math.isinf(best.error_bound):
        raise CertificateError(
            f"No reject rate brings the {predictor.target.error_name} on the latest "
            f"{len(cases):,} {rule.unit}s back within {limit:.3g}: it may be {highest:.3g} with "
            f"{best.rate:.0%} rejected. Retrain, wait for more outcomes, or give a reject rate to "
            "promise what these rows show."
        )
    # The policy was chosen on these very rows, so they promise no more than it was chosen for.
    ranges = rule.quality.ranges | {"accepted_error": (lowest, limit)}
    return replace(rule, quality=replace(rule.quality, ranges=ranges))


def _with_new_intervals(predictor: Predictor, rule: Rule) -> Rule:
    """Return a regression's rule with intervals, and figures, from the rows that it was set on."""
    assert rule.sample is not None
    answering = filter(rule.sample.has_answers_of, rule.policy.order)
    profiles = {name: profile_in(rule.sample, name, predictor.target) for name in answering}
    rule = replace(rule, profiles=rule.profiles | profiles)
    return with_policy(predictor, rule, rule.policy, rule.sample)


def _nothing_promised() -> OptionError:
    """Return the error for a rule that has no promise to restore."""
    return OptionError("The model promises no error that could be restored. Give a dial.")
