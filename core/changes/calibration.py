"""Turn a dial: the reject rate, the certified error, or each ensemble's own rate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data.rows import Rows, encode
from demur.core.deciding import certificate as ltt
from demur.core.deciding.decision import Answers, Rule, confidence, reference_conf
from demur.core.deciding.policy import CLOSED, Policy, in_range, share
from demur.core.deciding.quality import Quality, measure
from demur.core.deciding.reference import Reference, reference_size
from demur.core.deciding.thresholds import Dial, own_rates
from demur.core.ensembles import Remote
from demur.core.errors import InputError, OptionError
from demur.core.kernels.decision import LABEL
from demur.core.model import Model
from demur.core.scorer import AskRemote
from demur.core.training.data import group_codes, hold_out


def calibrate(
    model: Model,
    X: Any,
    y: Any,
    reject_rate: float | str | None = None,
    max_error: float | None = None,
    ensemble_reject_rate: float | Mapping[str, float] | None = None,
    *,
    strategy: Any = None,
    groups: Any = None,
    ask: AskRemote | None = None,
) -> Model:
    dials = sum(dial is not None for dial in (reject_rate, max_error, ensemble_reject_rate))
    if dials > 1 or not (dials or strategy):
        raise OptionError("Give exactly one of reject_rate, max_error and ensemble_reject_rate.")
    if strategy is not None:
        model = with_strategy(model, strategy)
    rows, outcomes = read_rows(model, X, y)
    if max_error is not None:
        return certify(model, rows, outcomes, max_error, groups)
    # In-bag answers are too confident to set thresholds by, and better ones are at hand.
    given = rows is not None and not (model.was_trained_on(rows) and model.reference)
    reference = answers_on(model, rows, outcomes, ask) if rows and given else model.reference
    if reference and not (model.out_of_bag and model.out_of_bag.covers(model.policy.order)):
        model = replace(model, sample=reference)
    if ensemble_reject_rate is not None:
        return _at_own_rates(model, ensemble_reject_rate, reference)
    rate = model.reject_rate if reject_rate is None else reject_rate
    return (
        settle(model, model.policy, reference) if rate is None else at_rate(model, rate, reference)
    )


def with_strategy(model: Model, strategy: Any) -> Model:
    """With thresholds still to derive: those of another strategy prove no credibility."""
    policy = replace(model.policy, strategy=strategy)
    policy.check(model.ensembles, model.target)
    if strategy != model.policy.strategy and model.reject_rate is not None:
        policy = replace(policy, thresholds=dict.fromkeys(policy.order, CLOSED))
    return replace(model, policy=policy)


def read_rows(model: Model, X: Any, y: Any) -> tuple[Rows | None, Array | None]:
    if X is None:
        if y is not None:
            raise InputError("There are labels but no rows. Give both.")
        return None, None
    rows = encode(model.schema, X)
    if not len(rows):
        raise InputError("There are no rows. Give some, or leave them out.")
    return rows, None if y is None else model.target.encode(y, len(rows))


def answers_on(model: Model, rows: Rows, y: Array | None, ask: AskRemote | None) -> Reference:
    """Every ensemble's answers on a sample of `rows`. Labels of training rows prove nothing."""
    y = None if model.was_trained_on(rows) else y
    kept = np.sort(np.random.default_rng(0).permutation(len(rows))[: reference_size(model.target)])
    answers = model.scorer.from_all(rows[kept], ask)
    for name, silent in zip(model.policy.order, np.isnan(answers.variance).T, strict=True):
        if silent.all():
            raise InputError(f"The ensemble {name!r} answered none of the rows. Is it reachable?")
    return Reference.of(model.policy.order, answers, None if y is None else y[kept])


def expected_quality(model: Model, reference: Reference | None) -> Quality | None:
    if reference is None:
        return None
    order, answers = model.policy.order, reference.answers(model.policy.order)
    source: Any = "out_of_bag" if reference is model.out_of_bag else "rows"
    return measure(source, order, model.target, answers, model.rule(answers), reference.outcomes)


def settle(model: Model, policy: Policy, reference: Reference | None) -> Model:
    """The model under `policy`. Any change voids the certificate."""
    policy.check(model.ensembles, model.target)
    model = replace(model, policy=policy, certificate=None)
    return replace(model, quality=expected_quality(model, reference))


def dial_of(model: Model, reference: Reference | None) -> Dial:
    if reference is None:
        raise OptionError(
            "This needs rows: the model holds no answers of all its ensembles on common rows, "
            "as after an addition without rows. Calibrate it on rows like those it will see."
        )
    order = model.policy.order
    return Dial(model.policy, model.target, reference.answers(order), reference.outcomes)


def at_rate(model: Model, rate: float | str, reference: Reference | None) -> Model:
    dial = dial_of(model, reference)
    chosen = dial.automatic_rate() if rate == "auto" else share("reject_rate", rate)
    return settle(replace(model, reject_rate=chosen), dial.at(chosen), reference)


def _at_own_rates(
    model: Model, rates: float | Mapping[str, float], reference: Reference | None
) -> Model:
    order = model.policy.order
    given = rates if isinstance(rates, Mapping) else dict.fromkeys(order, rates)
    replace(model.policy, priors=dict.fromkeys(given, 1.0)).check(model.ensembles, model.target)
    checked = {name: share("ensemble_reject_rate", rate) for name, rate in given.items()}
    if reference is None:
        conf = {name: reference_conf(model.ensembles[name], model.target) for name in order}
    else:
        conf = dict(
            zip(order, confidence(reference.answers(order).variance, model.target).T, strict=True)
        )
    return settle(
        replace(model, reject_rate=None), own_rates(model.policy, conf, checked), reference
    )


def check_certifiable(model: Model, max_error: float) -> None:
    in_range("max_error", max_error, 1e-6, 0.999)
    if model.target.regression:
        raise OptionError("max_error is for classification. For regression, set reject_rate.")
    if model.policy.ultimate or any(isinstance(e, Remote) for e in model.ensembles.values()):
        raise OptionError("max_error cannot be certified with an ultimate or a remote ensemble.")


def certify(
    model: Model, rows: Rows | None, y: Array | None, max_error: float, groups: Any
) -> Model:
    check_certifiable(model, max_error)
    if rows is None or y is None:
        raise InputError("max_error needs fresh labelled rows to certify it on.")
    if model.was_trained_on(rows):
        raise InputError(
            "Many of these rows were trained on, so they cannot certify an error rate. "
            "Give rows that the model has never seen."
        )
    rng, codes = np.random.default_rng(0), group_codes(groups, len(rows))
    reference, usable = model.reference, np.ones(len(rows), np.bool_)
    # The sequence of policies must be frozen before the certifying rows are looked at. Stored
    # answers on rows given earlier will not do, for these may be the same rows again.
    if reference is None or reference is not model.out_of_bag:
        spent = hold_out(codes, 1 / 3, rng)
        if spent.all() or not spent.any():
            raise InputError("There are too few rows, or groups, to certify an error rate on.")
        reference, usable = answers_on(model, rows[spent], y[spent], None), ~spent
        model = replace(model, sample=reference)
    shuffled = rng.permutation(np.flatnonzero(usable))
    chosen = shuffled[np.unique(codes[shuffled], return_index=True)[1]]  # one from each group
    return _learn_then_test(
        model, reference, model.answers(rows[chosen], None, -1), y[chosen], max_error
    )


def _learn_then_test(
    model: Model, reference: Reference, answers: Answers, y: Array, max_error: float
) -> Model:
    dial, order = dial_of(model, reference), model.policy.order
    policies = [dial.at(rate) for rate in ltt.RATES]
    rules = [Rule(policy, model.ensembles, model.target) for policy in policies]

    def counts(answers: Answers, y: Array) -> list[ltt.Count]:
        decisions = (rule(answers) for rule in rules)
        wrong = ((d.codes[LABEL] != y)[~d.rejected] for d in decisions)
        return [ltt.Count(len(accepted), int(accepted.sum())) for accepted in wrong]

    expected = counts(reference.answers(order), reference.y)
    step = ltt.choose_policy(expected, len(reference.y), counts(answers, y), len(y), max_error)
    model = settle(replace(model, reject_rate=ltt.RATES[step]), policies[step], reference)
    seen = measure("rows", order, model.target, answers, model.rule(answers), y)
    certificate = ltt.Certificate(
        float(max_error), ltt.CONFIDENCE, len(y), 1 - seen.reject_rate, seen
    )
    return replace(model, certificate=certificate)
