"""Set a rule's policy on reference answers. Every change to a rule ends here."""

import math
from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.calibration.freshness import check_not_memorised
from demur.core.data.validation import is_auto, share
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cascade import with_early_cuts
from demur.core.deciding.cases import Cases
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.profiles import conf_quantiles, profile_in
from demur.core.deciding.quality import Source
from demur.core.deciding.reference import Reference, reference_sample
from demur.core.deciding.rule import GROUPS, Rule
from demur.core.deciding.thresholds import ThresholdSearch, lower_quantile
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError, OptionError
from demur.core.predictor import Predictor

DEFAULT_ENSEMBLE_RATE = 0.2  # the share that an ensemble rejects when nothing else sets it


def with_policy(
    predictor: Predictor, rule: Rule, policy: Policy, reference: Reference | None
) -> Rule:
    """Return the rule under another policy, with the figures that the reference leads it to expect.

    Any change voids the certificate. Without a reference, nothing is expected.
    """
    policy.check(predictor.ensembles, predictor.target)
    rule = replace(rule, policy=policy, quality=None, certificate=None)
    if reference is None:
        return rule
    source: Source = "rows"
    if reference is rule.out_of_bag:
        source = "backtest" if reference.backtest else "out_of_bag"
    quality = predictor.measure(rule, reference.cases(policy.order), source)
    if reference.naive_error is not None:
        quality = replace(quality, baseline=reference.naive_error)
    return replace(rule, quality=quality)


def with_cascade_derived(
    predictor: Predictor, rule: Rule, policy: Policy, reference: Reference | None
) -> Rule:
    """Do as `with_policy`, after setting the cascade's cuts to suit the policy's thresholds."""
    policy.check(predictor.ensembles, predictor.target)
    references = (reference, rule.out_of_bag, rule.sample)
    covering = next((r for r in references if r and r.covers(policy.cascade)), None)
    policy = with_early_cuts(policy, predictor.target, covering)
    return with_policy(predictor, rule, policy, reference)


def at_rate(
    predictor: Predictor, rule: Rule, rate: float | str, reference: Reference | None
) -> Rule:
    """Return the rule that rejects this share of the reference. The rate may be "auto"."""
    search = threshold_search(predictor, rule.policy, reference)
    rate = search.automatic_rate() if is_auto(rate) else share("reject_rate", rate)
    return with_policy(predictor, replace(rule, reject_rate=rate), search.at(rate), reference)


def with_open_leader(predictor: Predictor, rule: Rule) -> Rule:
    """Give the leader a threshold if it has none, as when a closed ensemble moves up to rank 1."""
    leader = rule.policy.leader
    if rule.policy.thresholds[leader] < CLOSED:
        return rule
    if rule.reference and rule.reject_rate is not None:
        search = threshold_search(predictor, rule.policy, rule.reference)
        threshold = search.at(rule.reject_rate).thresholds[leader]
    else:
        conf = stored_conf(predictor, rule, leader)
        threshold = lower_quantile(conf, DEFAULT_ENSEMBLE_RATE * len(conf))
    return replace(rule, policy=rule.policy.with_threshold(leader, threshold))


def stored_conf(predictor: Predictor, rule: Rule, name: str) -> Floats:
    """Return the quantiles of CONF that an ensemble brought with it, on the model's scale."""
    ensemble = predictor.ensembles_of(rule)[name]
    return conf_quantiles(ensemble.profile, ensemble.target, predictor.target)


def with_profiles(predictor: Predictor, rule: Rule, reference: Reference) -> Rule:
    """Give a rule for groups the CONF quantiles and intervals that its reference shows.

    Pooled answers vary otherwise than single ones. A rule for rows uses the ensembles' own.
    """
    if rule.name != GROUPS:
        return rule
    profiles = {name: profile_in(reference, name, predictor.target) for name in rule.policy.order}
    return replace(rule, profiles=profiles)


def threshold_search(
    predictor: Predictor, policy: Policy, reference: Reference | None
) -> ThresholdSearch:
    """Return the search for a policy's thresholds, or explain why there is nothing to search on."""
    if reference is None:
        raise OptionError(
            "This needs rows: the model holds no answers of all its ensembles on common rows, "
            "as after an addition without rows. Calibrate it on rows like those it will see."
        )
    return ThresholdSearch.of(policy, predictor.target, reference)


def reference_on_rows(
    predictor: Predictor, rule: Rule, labelled: LabelledRows, ask: AskRemote | None
) -> Reference:
    """Score a sample of a user's rows with every ensemble, and keep the answers as a reference."""
    labelled = labelled.take(reference_sample(len(labelled), predictor.target))
    order = rule.policy.order
    answers = predictor.scorer(rule).from_all(labelled.rows, ask)
    for rank, name in enumerate(order):
        if np.isnan(answers.variance[:, rank]).all():
            raise InputError(f"The ensemble {name!r} answered none of the rows. Is it reachable?")
    check_not_memorised(predictor, order, labelled, answers)
    return Reference.of(order, answers, labelled.y, labelled.clusters)


def reference_on_cases(predictor: Predictor, rule: Rule, cases: Cases) -> Reference:
    """Keep a sample of cases, whose answers are in the rule's order, as a reference."""
    cases = cases.take(reference_sample(len(cases), predictor.target))
    return Reference.of(rule.policy.order, cases.answers, cases.y, cases.clusters)


def check_enough(rule: Rule, reference: Reference | None, *rates: float) -> None:
    """Refuse a user's rows if they are too few to hold one rejection at each of the rates.

    They would set no threshold, and the model would then reject nothing.
    """
    if reference is None or reference is rule.out_of_bag:
        return
    count = len(reference.means)
    lowest_rate = min((rate for rate in rates if rate), default=1)
    needed = math.ceil(1 / lowest_rate - 1e-9)
    if count < needed:
        raise InputError(
            f"{count:,} {rule.unit}(s) cannot set a reject rate of {lowest_rate:g}. Give at least "
            f"{needed:,}, and many more for the rate to hold on others."
        )
