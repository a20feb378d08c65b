"""Choose the most permissive policy for a rule that some fresh cases certify."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.calibration.candidates import candidates
from demur.core.calibration.group_rule import derive_group_rule, group_cases, rules_from
from demur.core.calibration.setting import reference_on_cases, with_policy, with_profiles
from demur.core.data.groups import hold_out
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding import certificate
from demur.core.deciding.cases import Cases
from demur.core.deciding.certificate import Certificate, Count, Counts, Limits
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS, Rule, Rules, row_rule_of, row_rules_of
from demur.core.errors import CertificateError, InputError
from demur.core.predictor import Predictor
from demur.core.tasks import Target

_SPENT_ON_CHOOSING = 1 / 3  # of the cases, where no out-of-bag answers can choose the policies
_ABSENCE_SIGNIFICANCE = 0.05  # a class is lacking if a fair sample would lack it less often
_LIMIT_STEPS = 200  # a limit that could be certified is looked for in half percents


class Goal(NamedTuple):
    """What is to be certified, and the most that may be rejected for it.

    `independent` is the user's word that new rows will be just like the certifying ones.
    """

    limits: Limits
    budget: float | None = None
    independent: bool = False


class Sample(NamedTuple):
    """Some labelled rows, and their cases under the rule that they are to set."""

    labelled: LabelledRows
    cases: Cases


def scored_sample(
    predictor: Predictor, rule: Rule, labelled: LabelledRows, n_jobs: int | None = -1
) -> Sample:
    """Score rows with every local ensemble of a rule."""
    answers = predictor.scorer(rule).local(labelled.rows, n_jobs)
    return Sample(labelled, Cases(answers, labelled.y, labelled.clusters))


def certify_rules(
    predictor: Predictor, rules: Rules, samples: Mapping[str, Sample], goal: Goal
) -> Rules:
    """Certify each rule that has a sample, and the rule for groups too if it can be.

    A rule that fails is left without a certificate. If all fail, the first one's error is raised.
    """
    row_rules: Rules = {rule.name: replace(rule, certificate=None) for rule in row_rules_of(rules)}
    failures = []
    for name, sample in samples.items():
        try:
            row_rules[name] = certify(predictor, rules[name], sample.cases, goal)
        except (CertificateError, InputError) as failure:
            failures.append(failure)
    if len(failures) == len(samples):
        raise failures[0]

    rules = rules_from(predictor, row_rules.values())
    cautious = row_rule_of(rules)
    if (
        cautious.certificate
        and cautious.out_of_bag
        and samples[cautious.name].cases.clusters.groups is not None
    ):
        with suppress(CertificateError, InputError):
            rules[GROUPS] = certify_groups(predictor, cautious, samples[cautious.name], goal)
    return rules


def certify_groups(predictor: Predictor, row_rule: Rule, sample: Sample, goal: Goal) -> Rule:
    """Return a certified rule for groups, from a sample of single rows."""
    pooled = group_cases(predictor, row_rule, sample.labelled, sample.cases)
    return certify(predictor, derive_group_rule(predictor, row_rule), pooled, goal)


def certify(predictor: Predictor, rule: Rule, cases: Cases, goal: Goal) -> Rule:
    """Return the rule with a certified policy, or raise `CertificateError` with the reason.

    The policies must be fixed before the cases are looked at. Out-of-bag answers can choose them.
    Stored answers to a user's earlier rows cannot, since those may be the same rows again, and
    then a part of the cases is spent on it.
    """
    if rule.reference is not None and rule.reference is rule.out_of_bag:
        certified = _learn_then_test(predictor, rule, rule.reference, cases, goal)
        if not _over_budget(certified, goal.budget):
            return certified
    spent = hold_out(_independent_units(cases), _SPENT_ON_CHOOSING, np.random.default_rng(0))
    if spent.all() or not spent.any():
        raise InputError("There are too few rows, or groups, to certify anything on.")
    reference = reference_on_cases(predictor, rule, cases.take(spent))
    rule = with_profiles(predictor, replace(rule, sample=reference), reference)
    return _learn_then_test(predictor, rule, reference, cases.take(~spent), goal)


def _independent_units(cases: Cases) -> Ints:
    """Number the cases by their group. Without groups, each has a number of its own."""
    return np.arange(len(cases)) if cases.clusters.groups is None else cases.clusters.groups


def _over_budget(certified: Rule, budget: float | None) -> bool:
    """Say whether the certifying cases were so unlike the reference that too many were rejected."""
    assert certified.certificate is not None
    lowest_rate, _ = certified.certificate.quality.ranges["reject_rate"]
    return budget is not None and lowest_rate > budget


@dataclass(frozen=True)
class _Evidence:
    """Each candidate's counts on the reference and on the fresh cases, `scale` times as many."""

    expected: Counts
    observed: Counts
    scale: float

    def last_passing(self, limits: list[float]) -> int | None:
        """Return the most permissive candidate that is shown to meet the limits, if any is."""
        start = certificate.choose_start(self.expected, self.scale, limits)
        return certificate.walk(self.observed, start, limits)


def _learn_then_test(
    predictor: Predictor, rule: Rule, reference: Reference, cases: Cases, goal: Goal
) -> Rule:
    """Choose a sequence of policies on the reference, and certify one of them on the cases."""
    target, limits, y = predictor.target, goal.limits, cases.y
    assert y is not None
    units = int(_independent_units(cases).max()) + 1
    _check_every_class_occurs(target, (rule.out_of_bag or reference).y, y, units)

    sequence = candidates(predictor, rule, reference, limits, goal.budget)
    observed = []
    for candidate in sequence:
        decision = predictor.decider(replace(rule, policy=candidate.policy))(cases.answers)
        counts = limits.counts(target, decision, y, cases.clusters)
        if predictor.dependence.time and rule.name != "known" and not goal.independent:
            counts = _unless_worse_earlier(counts, candidate.expected, limits)
        observed.append(counts)
    expected = [candidate.expected for candidate in sequence]
    evidence = _Evidence(expected, observed, scale=len(y) / len(reference.y))
    step = evidence.last_passing(limits.values)
    if step is None:
        raise _failure(goal, units, evidence)

    chosen = sequence[step]
    rule = with_policy(predictor, replace(rule, reject_rate=chosen.rate), chosen.policy, reference)
    quality = predictor.measure(rule, cases)
    _check_it_says_something(limits, quality)
    return replace(
        rule,
        certificate=Certificate(
            max_error=limits.max_error,
            max_miss=limits.max_miss,
            confidence=certificate.CONFIDENCE,
            rows=units,
            coverage=1 - quality.reject_rate,
            quality=quality,
        ),
    )


def _unless_worse_earlier(fresh: list[Count], earlier: list[Count], limits: Limits) -> list[Count]:
    """Return the fresh counts, but the earlier ones for each limit that those broke.

    Where rows run through time, one calm period proves too little.
    """
    return [
        before if before.errors > limit * before.rows else now
        for now, before, limit in zip(fresh, earlier, limits.values, strict=True)
    ]


def _failure(goal: Goal, units: int, evidence: _Evidence) -> CertificateError:
    """Return the error that says what could be certified instead, and how many rows it takes."""
    limits = goal.limits
    wishes = [f"missing {limit:g} of {key!r}" for key, limit in limits.max_miss.items()]
    if limits.max_error:
        wishes.append(f"an error of {limits.max_error:g}")
    asked = " and ".join(wishes)
    if goal.budget is not None:
        asked += f" with at most {goal.budget:g} referred"

    tightest = min(limits.values)
    position = limits.values.index(tightest)
    needed = "accepted rows without an error"
    if position < len(limits.max_miss):
        key, available = list(limits.max_miss)[position], evidence.observed[0][position].rows
        needed = f"independent rows of {key!r} without a miss, and these count as {available:,.0f}"

    possible = " and ".join(f"{limit:g}" for limit in _loosened(limits, evidence)) or "nothing"
    return CertificateError(
        f"{asked[0].upper()}{asked[1:]} cannot be certified on these {units:,} rows or "
        f"groups, which certify {possible} at best. Ask for that, or give more labelled rows: "
        f"{tightest:g} takes at least {certificate.rows_needed(tightest):,} {needed}."
    )


def _loosened(limits: Limits, evidence: _Evidence) -> list[float]:
    """Raise the tightest limits until the evidence meets them all. Return none if it never does."""
    for step in range(int(_LIMIT_STEPS * min(limits.values)) + 1, _LIMIT_STEPS):
        raised = [max(limit, step / _LIMIT_STEPS) for limit in limits.values]
        if evidence.last_passing(raised) is not None:
            return raised
    return []


def _check_every_class_occurs(target: Target, earlier_y: Array, y: Array, units: int) -> None:
    """Refuse outcomes `y` that lack a class which a fair sample would have, or have only one."""
    classes = target.outputs
    shares = np.bincount(earlier_y.astype(np.int64), minlength=classes) / len(earlier_y)
    lacking = np.bincount(y, minlength=classes) == 0
    if lacking.sum() < classes - 1:
        lacking &= (1 - shares) ** units < _ABSENCE_SIGNIFICANCE / max(classes - 1, 1)
    if lacking.any():
        commonest = target.keys[int(np.argmax(np.where(lacking, shares, -1)))]
        raise CertificateError(
            f"None of these {len(y):,} rows is {commonest!r}, so a certificate would say nothing "
            "of that class. Give a larger random sample of all rows. To bound a rare class's "
            f"misses, use max_miss, or --max-miss {commonest}=0.2."
        )


def _check_it_says_something(limits: Limits, quality: Quality) -> None:
    """Refuse an error limit that is met only by never answering a rare class."""
    if limits.max_error is None or limits.max_miss or quality.baseline is None:
        return
    classes = quality.classes
    never_answered = [key for key in classes if classes[key].rows and not classes[key].predicted]
    if never_answered and quality.baseline <= limits.max_error:
        key = max(never_answered, key=lambda key: classes[key].rows)
        raise CertificateError(
            f"An error of {limits.max_error:g} would say nothing here: the model never answers "
            f"{key!r}, and always answering the majority errs on only {quality.baseline:.1%}. To "
            f"bound that class's misses, use max_miss, or --max-miss {key}=0.2."
        )
