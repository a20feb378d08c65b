"""The report on how a model does: gather its figures and charts, and fill `page.html`."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from demur.app.formatting import error_style
from demur.app.report import charts
from demur.app.report.writing import write_page
from demur.app.serving.description import describe_situations
from demur.core.analysis import curves
from demur.core.analysis.columns import influences
from demur.core.analysis.members import Extrapolation, extrapolate_from
from demur.core.arrays import Array, Flags
from demur.core.data.encoding import encode
from demur.core.deciding.answers import Answers
from demur.core.deciding.cases import Cases
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.situations import SITUATIONS
from demur.core.deciding.slices import watched_classes
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError
from demur.core.model import Model
from demur.core.router import deciding_rule, rules_in_use
from demur.core.tasks import Classification, Target
from demur.core.tasks.decision import Decision

_MOST_MATRIX_CLASSES = 12  # past this, a list of the commonest mistakes reads better than a matrix
_LISTED_MISTAKES = 15  # about as many lines as the largest matrix has


class _Mistake(NamedTuple):
    """How many accepted rows of one class were given a certain other label."""

    rows: int
    actual: str
    answer: str


class _Confusion(NamedTuple):
    """Which classes are taken for which, among accepted rows."""

    matrix: list[list[int]] | None  # [true class, answer], or None if there are too many classes
    mistakes: list[_Mistake]  # the commonest first


class _MoreMembers(NamedTuple):
    """What more members would do for one ensemble."""

    ensemble: str
    law: Extrapolation
    chart: str


def write_report(
    path: str | os.PathLike[str],
    model: Model,
    X: Any,
    y: Any,
    trained_on: bool,
    ask: AskRemote | None = None,
    groups: Any = None,
    by: Any = None,
    model_name: str | None = None,
    data_name: str | None = None,
) -> None:
    """Write a self-contained HTML page on how `model` does on the rows `X`, with the labels `y`.

    If the model was `trained_on` these rows, the figures come from its stored out-of-bag answers,
    and `X` only shows which columns matter. Otherwise `ask`, `groups` and `by` are as for
    `Model.evaluate`. The two names are only shown in the heading.

    Each situation gets a line, and the charts are for one. It is the most cautious that accepts
    rows if the model was `trained_on` them, and otherwise the one that most of them are in.
    """
    rows = encode(model.schema, X)
    if not len(rows):
        raise InputError("There are no rows to report on.")
    if trained_on:
        charted_rule = rules_in_use(model.rules)[0].name
        charted_situation: str = charted_rule
        view = model.under(charted_rule)
        reference = _out_of_bag(view)
        if by is not None:
            raise InputError("Slices need rows that the model was not trained on.")
        answers = reference.answers(model.policy.order)
        cases = Cases(answers, reference.y, reference.clusters)
        quality = view.predictor.measure(view.row_rule, cases)
        if reference.naive_error is not None:
            quality = replace(quality, baseline=reference.naive_error)
        charted_quality = quality
    else:
        if y is None:
            raise InputError(
                "A report needs the true outcomes: give rows with their target column."
            )
        outcomes = model.target.encode(y, len(rows))
        answers = model.answers(rows, ask, n_jobs=-1)
        quality = model.evaluate(X, y, groups=groups, by=by, ask=ask)
        charted_situation, in_situation = _commonest_situation(answers)
        view = model.under(deciding_rule(model.rules, charted_situation)[0])
        answers = answers.take(in_situation)
        reference = Reference.of(model.policy.order, answers, outcomes[in_situation])
        charted_quality = quality.situations.get(charted_situation, quality)
    write_page(
        path,
        "page.html",
        model=model,
        model_name=model_name,
        data_name="standard input" if data_name == "-" else data_name,
        error=error_style(model.target.task),
        trained_on=trained_on,
        quality=quality,
        watched_classes=watched_classes(quality),
        influences=influences(model, rows),
        situations=describe_situations(model) if model.predictor.situations else {},
        charted_situation=charted_situation,
        reference=reference,
        more_members=_more_members(view, reference),
        **_curves(view, reference, answers, charted_quality),
    )


def _commonest_situation(answers: Answers) -> tuple[str, Flags]:
    """Return the situation that most of the answered rows are in, and a mask of those rows."""
    if answers.situations is None:
        return "known", np.ones(len(answers.unfamiliar), np.bool_)
    commonest = int(np.bincount(answers.situations).argmax())
    return SITUATIONS[commonest], answers.situations == commonest


def _out_of_bag(model: Model) -> Reference:
    """Return the model's out-of-bag answers, or raise an error if any ensemble has none."""
    reference = model.row_rule.out_of_bag
    if reference is None or not reference.covers(model.policy.order):
        raise InputError(
            "The model has no out-of-bag answers to report: run demur evaluate --report "
            "on rows that it was not trained on."
        )
    return reference


def _curves(
    model: Model, reference: Reference, answers: Answers, quality: Quality
) -> dict[str, Any]:
    """Return the template's values for risk, calibration, CONF and confusion, by their names."""
    target = model.target
    decide = model.decider()
    answered = ~np.isnan(decide(answers).conf)  # a foreign ensemble at rank 1 may fail on a row
    decision = decide(answers.take(answered))
    y = reference.y[answered]
    risk_points = curves.risk_coverage(model, rows=reference)
    return {
        "risk_points": risk_points,
        "risk_chart": charts.risk(risk_points, quality, target),
        "calibration_chart": charts.calibration(curves.calibration(decision, y, target), target),
        "conf_chart": charts.conf(curves.error_by_conf(decision, y, target), target),
        "correlation": curves.conf_correlation(decision, y, target),
        "confusion": _confusion(target, decision, y),
    }


def _more_members(model: Model, reference: Reference) -> _MoreMembers | None:
    """Apply the 1/Q law to the first ensemble that has several members, trying the leader first."""
    for name in (model.policy.leader, *model.policy.order):
        if model.member_count(name) > 1:
            law = extrapolate_from(model, reference, name)
            return _MoreMembers(name, law, charts.members(law, model.target)) if law else None
    return None


def _confusion(target: Target, decision: Decision, y: Array) -> _Confusion | None:
    """Count the accepted rows by true class and answer. Return None if there are no classes."""
    if not isinstance(target, Classification):
        return None
    classes = target.keys
    accepted = ~decision.rejected
    counts = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(counts, (y[accepted].astype(np.int64), decision.label_index[accepted]), 1)
    mistakes = [
        _Mistake(int(counts[actual, answer]), classes[actual], classes[answer])
        for actual, answer in np.argwhere(counts)
        if actual != answer
    ]
    mistakes.sort(key=lambda mistake: -mistake.rows)
    matrix = counts.tolist() if len(classes) <= _MOST_MATRIX_CLASSES else None
    return _Confusion(matrix, mistakes[:_LISTED_MISTAKES])
