"""Choose the most permissive policy whose error the given rows certify."""

from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.changes.evidence import answers_on, dial_of, settle
from demur.core.data.groups import group_codes, hold_out
from demur.core.data.rows import Rows
from demur.core.data.target import Target
from demur.core.deciding import certificate
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.reference import Reference
from demur.core.ensembles.kinds import Remote
from demur.core.errors import InputError, OptionError
from demur.core.kernels.decision import LABEL
from demur.core.model import Model
from demur.core.options import in_range


def check_max_error(max_error: float, target: Target) -> None:
    in_range("max_error", max_error, 1e-6, 0.999)
    if target.regression:
        raise OptionError("max_error is for classification. For regression, set reject_rate.")


def certify(
    model: Model, rows: Rows | None, y: Array | None, max_error: float, groups: Any
) -> Model:
    check_max_error(max_error, model.target)
    if model.policy.ultimate or any(isinstance(e, Remote) for e in model.ensembles.values()):
        raise OptionError("max_error cannot be certified with an ultimate or a remote ensemble.")
    if rows is None or y is None:
        raise InputError("max_error needs fresh labelled rows to certify it on.")
    if model.was_trained_on(rows):
        raise InputError(
            "Many of these rows were trained on, so they cannot certify an error rate. "
            "Give rows that the model has never seen."
        )
    if groups is None and model.grouped_by:
        raise InputError(
            f"The model's training rows came in groups, by {model.grouped_by!r}, and rows of one "
            "group are no independent evidence. Give each row's group (groups, or --group), if "
            "need be its own."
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
    policies = [dial.at(rate) for rate in certificate.RATES]
    rules = [Rule(policy, model.ensembles, model.target) for policy in policies]

    def counts(answers: Answers, y: Array) -> list[certificate.Count]:
        decisions = (rule(answers) for rule in rules)
        wrong = ((d.codes[LABEL] != y)[~d.rejected] for d in decisions)
        return [certificate.Count(len(accepted), int(accepted.sum())) for accepted in wrong]

    expected = counts(reference.answers(order), reference.y)
    step = certificate.choose_policy(
        expected, len(reference.y), counts(answers, y), len(y), max_error
    )
    model = settle(replace(model, reject_rate=certificate.RATES[step]), policies[step], reference)
    seen = model.measure(answers, y)
    held = certificate.Certificate(
        float(max_error), certificate.CONFIDENCE, len(y), 1 - seen.reject_rate, seen
    )
    return replace(model, certificate=held)
