"""Gather a model's figures and fill the page."""

import os
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from demur.app.formatting import error_span, figure, percent, span
from demur.app.report import charts
from demur.core.analysis import curves
from demur.core.analysis.columns import influences
from demur.core.analysis.members import extrapolate_from
from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.deciding.cases import Cases
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.slices import watched_classes
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError
from demur.core.files import write_whole
from demur.core.model import Model
from demur.core.tasks.decision import Decision

_GRID_CLASSES = 12  # past this, a list of the commonest mistakes reads better than a matrix
_MISTAKES = 15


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
    """With `trained_on`, the figures are out of bag and X only shows which columns matter."""
    rows = encode(model.schema, X)
    if not len(rows):
        raise InputError("There are no rows to report on.")
    reference, answers = _out_of_bag(model) if trained_on else _on_rows(model, rows, y, ask)
    if trained_on and by is not None:
        raise InputError("Slices need rows that the model was not trained on.")
    if trained_on:
        quality = model.predictor.measure(
            model.row_rule, Cases(answers, reference.y, reference.clusters)
        )
    else:
        quality = model.evaluate(X, y, groups=groups, by=by, ask=ask)
    write_page(
        path,
        "page.html",
        model=model,
        model_name=model_name,
        data_name="standard input" if data_name == "-" else data_name,
        regression=model.target.regression,
        trained_on=trained_on,
        watched=watched_classes(quality),
        influences=influences(model, rows),
        members={name: model.member_count(name) for name in model.policy.order},
        **_findings(model, reference, answers, quality),
    )


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("demur.app.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "percent": percent,
        "figure": figure,
        "span": span,
        "error_span": error_span,
    }
    with write_whole(path) as draft:
        draft.write_text(environment.get_template(template).render(**values), encoding="utf-8")


def _out_of_bag(model: Model) -> tuple[Reference, Answers]:
    stored, order = model.row_rule.out_of_bag, model.policy.order
    if stored is None or not stored.covers(order):
        raise InputError(
            "The model has no out-of-bag answers to report: run demur evaluate --report "
            "on rows that it was not trained on."
        )
    return stored, stored.answers(order)


def _on_rows(model: Model, rows: Rows, y: Any, ask: AskRemote | None) -> tuple[Reference, Answers]:
    if y is None:
        raise InputError("A report needs the true outcomes: give rows with their target column.")
    outcomes, answers = model.target.encode(y, len(rows)), model.answers(rows, ask, -1)
    return Reference.of(model.policy.order, answers, outcomes), answers


def _findings(
    model: Model, reference: Reference, answers: Answers, quality: Quality
) -> dict[str, Any]:
    order, regression, y = model.policy.order, model.target.regression, reference.y
    decision = model.decider()(answers)
    answered = ~np.isnan(decision.conf)  # a foreign ensemble at rank 1 may fail on a row
    decision, y = model.decider()(answers.take(answered)), y[answered]
    points = curves.risk_coverage(model, rows=reference)
    trained = next(
        (name for name in (model.policy.leader, *order) if model.member_count(name) > 1), None
    )
    law = extrapolate_from(model, reference, trained) if trained else None
    return {
        "quality": quality,
        "risk_chart": charts.risk(points, quality, regression),
        "points": points,
        "calibration_chart": charts.calibration(
            curves.calibration(decision, y, model.target), regression
        ),
        "conf_chart": charts.conf(curves.error_by_conf(decision, y, model.target), regression),
        "correlation": curves.conf_correlation(decision, y, model.target),
        "law": law,
        "law_of": trained,
        "law_chart": law and charts.members(law, regression),
        **(_confusion(model, decision, y) if not decision.regression else {}),
    }


def _confusion(model: Model, decision: Decision, y: Array) -> dict[str, Any]:
    keys, accepted = model.target.keys, ~decision.rejected
    counts = np.zeros((len(keys), len(keys)), np.int64)
    np.add.at(counts, (y[accepted].astype(np.int64), decision.label_index[accepted]), 1)
    wrong = [(int(counts[i, j]), keys[i], keys[j]) for i, j in np.argwhere(counts) if i != j]
    return {
        "confusion": counts.tolist() if len(keys) <= _GRID_CLASSES else None,
        "mistakes": sorted(wrong, key=lambda mistake: -mistake[0])[:_MISTAKES],
    }
