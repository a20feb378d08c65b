"""The report, which is also the model card: gather its figures and charts, and fill `page.html`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from demur.app.formatting import error_style
from demur.app.report import charts
from demur.app.report.calibration import calibration_of
from demur.app.report.columns import MOST_LISTED, column_lines, effect_charts
from demur.app.report.data import outcome_sentence, period_sentences, rarer_class
from demur.app.report.limits import known_limits
from demur.app.report.slices import default_slices, measure_slices
from demur.app.report.writing import write_page
from demur.app.serving.description import describe_situations
from demur.core.analysis import curves
from demur.core.analysis.columns import influences
from demur.core.analysis.members import Extrapolation, extrapolate_from
from demur.core.arrays import Array, Flags
from demur.core.data.encoding import encode
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.datasets.roles import Role
from demur.core.datasets.weights import row_weights
from demur.core.deciding.answers import Answers
from demur.core.deciding.quality import Quality, Source
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS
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


class _Evidence(NamedTuple):
    """The figures on a card's rows, and the answers in the one situation that is charted."""

    quality: Quality
    situation: str
    view: Model  # in which that situation's rule decides every row
    reference: Reference
    charted_quality: Quality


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
    left_out: Mapping[str, Role] | None = None,
    sample_weight: Any = None,
    weightless_rows: int = 0,
) -> None:
    """Write a self-contained HTML page on how `model` does on the rows `X`, with the labels `y`.

    If the model was `trained_on` these rows, the figures come from its stored out-of-bag answers,
    and `left_out` and `weightless_rows` tell of the columns and rows that training did not use.
    Otherwise `ask`, `groups`, `by` and `sample_weight` are as for `Model.evaluate`. Without `by`,
    the columns that matter most are sliced. The two names are only shown.

    Each situation gets a line, and the charts are for one. It is the most cautious that accepts
    rows if the model was `trained_on` them, and otherwise the one that most of them are in.
    """
    rows = encode(model.schema, X)
    if not len(rows):
        raise InputError("There are no rows to report on.")
    if y is None:
        raise InputError("A report needs the true outcomes: give rows with their target column.")
    if trained_on and by is not None:
        raise InputError("Slices by further columns need rows that the model was not trained on.")
    outcomes = model.target.encode(y, len(rows))
    strongest = influences(model, rows, MOST_LISTED)
    if by is None or (isinstance(by, Mapping) and not by):
        by = default_slices(model, rows, strongest)
    if trained_on:
        evidence = _from_training(model, outcomes, by)
    else:
        quality = model.evaluate(X, y, groups=groups, by=by, ask=ask, sample_weight=sample_weight)
        labelled = model.predictor.read_labelled(X, y, groups)
        assert labelled is not None
        has_weight = row_weights(sample_weight, len(rows)) > 0
        weightless_rows = int(np.count_nonzero(~has_weight))
        rows, outcomes = rows[has_weight], outcomes[has_weight]
        evidence = _from_fresh_rows(model, labelled.take(has_weight), quality, ask)
    focus = rarer_class(model.target, outcomes)
    write_page(
        path,
        "page.html",
        model=model,
        model_name=model_name,
        version=version("demur"),
        data_name="standard input" if data_name == "-" else data_name,
        row_count=len(rows),
        weightless_rows=weightless_rows,
        outcome_sentence=outcome_sentence(model.target, outcomes),
        period_sentences=period_sentences(model, rows),
        error=error_style(model.target.task),
        trained_on=trained_on,
        quality=evidence.quality,
        watched_classes=watched_classes(evidence.quality),
        rules=[*model.row_rules, *([model.per_group] if GROUPS in model.rules else [])],
        situations=describe_situations(model) if model.predictor.situations else {},
        charted_situation=evidence.situation,
        limits=known_limits(model, evidence.quality, trained_on),
        focus=focus,
        columns=column_lines(model, rows, strongest, left_out or {}),
        effects=effect_charts(model, rows, strongest, focus),
        reference=evidence.reference,
        more_members=_more_members(evidence.view, evidence.reference),
        **_curves(evidence, focus),
    )


def _from_training(model: Model, outcomes: Array, by: dict[str, list[Any]]) -> _Evidence:
    """Return the evidence of the stored answers, under the most cautious rule that accepts rows.

    They are sliced only if there is one for every training row, since they do not name their rows.
    """
    situation = rules_in_use(model.rules)[0].name
    view = model.under(situation)
    reference = _out_of_bag(view)
    cases = reference.cases(model.policy.order)
    source: Source = "backtest" if reference.backtest else "out_of_bag"
    quality = view.predictor.measure(view.row_rule, cases, source)
    if reference.naive_error is not None:
        quality = replace(quality, baseline=reference.naive_error)
    if np.array_equal(reference.y, outcomes):
        quality = replace(quality, slices=measure_slices(view, cases, by, source))
    return _Evidence(quality, situation, view, reference, quality)


def _from_fresh_rows(
    model: Model, labelled: LabelledRows, quality: Quality, ask: AskRemote | None
) -> _Evidence:
    """Return the evidence of a user's rows, whose figures are `quality`."""
    answers = model.answers(labelled.rows, ask, n_jobs=-1)
    situation, in_situation = _commonest_situation(answers)
    view = model.under(deciding_rule(model.rules, situation)[0])
    charted = labelled.take(in_situation)
    order = model.policy.order
    reference = Reference.of(order, answers.take(in_situation), charted.y, charted.clusters)
    return _Evidence(
        quality, situation, view, reference, quality.situations.get(situation, quality)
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


def _curves(evidence: _Evidence, focus: int | None) -> dict[str, Any]:
    """Return the template's values for risk, calibration, CONF and confusion, by their names.

    `focus` is the position of the class whose probability is judged, if there are two.
    """
    model, reference = evidence.view, evidence.reference
    answers = reference.answers(model.policy.order)
    target = model.target
    decide = model.decider()
    answered = ~np.isnan(decide(answers).conf)  # a foreign ensemble at rank 1 may fail on a row
    decision = decide(answers.take(answered))
    y = reference.y[answered]
    risk_points = curves.risk_coverage(model, rows=reference)
    return {
        "risk_points": risk_points,
        "risk_chart": charts.risk(risk_points, evidence.charted_quality, target),
        "calibration": calibration_of(
            decision, y, target, reference.clusters.take(answered), focus
        ),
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
