"""A fitted scikit-learn estimator as a demur model, with no pickle in it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from demur.core.arrays import Floats
from demur.core.calibration.memorising import seems_trained_on
from demur.core.conversion.boosters.libraries import as_estimator
from demur.core.data.cells import as_number, is_missing
from demur.core.data.inference import infer_schema
from demur.core.data.rows import Rows
from demur.core.data.schema import TEXT, Schema
from demur.core.data.table import Table, as_table
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.policy import Policy
from demur.core.deciding.profiles import profile_of
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import check_ensemble_name, score_alone
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.ensembles.trained import Trained
from demur.core.errors import InputError, MismatchError, OptionError
from demur.core.guard.fitting import closed_columns, fit_guard
from demur.core.learners.trees import Trees
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.representations.tabular import scaled
from demur.core.tasks import Classification, Regression, Target
from demur.core.tasks.target import name_of
from demur.core.training.bootstraps import draw_replicas
from demur.core.training.members import Bags
from demur.core.training.search import Recipe, train_ensembles

_SEEN = (
    "The estimator seems to have been trained on these rows, so their labels were not used and "
    "the model's error is unknown. Give rows that it has never seen."
)


def from_sklearn(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    name: str = "sklearn",
    classes: Sequence[Any] | None = None,
    reject_rate: float | str = 0.1,
    tolerance: float = 1e-3,
) -> Model:
    """A model of one ONNX ensemble, which answers as `estimator` does on every row of X.

    X sets the thresholds and the guard, so give rows that the estimator was not trained on.
    A regressor needs y too, for its intervals. `classes` renames `estimator.classes_`, in order.
    """
    check_ensemble_name(name)
    estimator = as_estimator(estimator)
    expected = _answers_of(estimator, X)
    table = _with_times_as_text(_as_table(X))
    schema, rows = infer_schema(table)
    target, labels = _target_of(estimator, y, classes, len(rows))
    outcomes = None if y is None else target.encode(y, len(rows))
    expected = expected[:, [labels.index(label) for label in target.classes] or [0]]
    ensemble, (means, variance) = _faithful(
        _conversions(estimator, X, table, schema, target, labels), rows, expected, tolerance
    )
    if outcomes is not None and target.regression and not variance.any():
        error_model, variance = fit_error_model(schema, rows.cells, means[:, 0] - outcomes)
        ensemble = replace(ensemble, error_model=error_model)
    elif (
        outcomes is not None
        and not target.regression
        and seems_trained_on(schema, rows.cells, outcomes, means)
    ):
        warnings.warn(_SEEN, stacklevel=2)
        y = outcomes = None
    ensemble = replace(ensemble, profile=profile_of(means, variance, outcomes, target))
    guard, _ = fit_guard(schema, rows.cells, np.arange(len(rows)), np.random.default_rng(0))
    guard = replace(guard, closed=closed_columns(schema, rows.cells, np.arange(len(rows))))
    predictor = Predictor(schema, target, {name: ensemble}, guard)
    rule = Rule("known", Policy((name,), {name: 0.0}))
    model = Model.of(predictor, rule)
    if ensemble.error_model is None:
        return model.calibrate(rows, y, reject_rate=reject_rate)
    answers = model.scorer.local(rows)._replace(variance=variance[:, None])
    reference = Reference.of([name], answers, outcomes)
    return Model.of(predictor, replace(rule, sample=reference)).calibrate(reject_rate=reject_rate)


def _as_table(X: Any) -> Table:
    """A pipeline that begins with a vectoriser takes bare texts, which make one column."""
    flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if flat and any(isinstance(text, str) for text in X):
        return Table([name_of(X) or "text"], [np.array(list(X), object)], len(X))
    return as_table(X)


def _with_times_as_text(table: Table) -> Table:
    """To an estimator, text like 13:08 or 2024-01 is a category."""
    texts = {
        j
        for j, column in enumerate(table.columns)
        if column.dtype.kind in "OU"
        and any(isinstance(c, str) and not is_missing(c) and as_number(c) is None for c in column)
    }
    return replace(table, categorical=table.categorical | texts)


def _answers_of(estimator: Any, X: Any) -> Floats:
    kind = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError) as error:
        raise OptionError(f"This {kind} is not a fitted scikit-learn estimator.") from error
    if not is_regressor(estimator) and not hasattr(estimator, "predict_proba"):
        raise OptionError(
            f"This {kind} gives no probabilities. Use voting='soft', or wrap it in "
            "CalibratedClassifierCV."
        )
    try:
        said = estimator.predict(X) if is_regressor(estimator) else estimator.predict_proba(X)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"The {kind} itself refuses these rows: {error}") from error
    if isinstance(said, list) or (is_regressor(estimator) and np.size(said) != len(said)):
        raise OptionError(f"This {kind} predicts several targets, and a model has one.")
    return np.asarray(said, np.float64).reshape(len(said), -1)


def _target_of(
    estimator: Any, y: Any, classes: Sequence[Any] | None, rows: int
) -> tuple[Target, list[Any]]:
    """The target, and its classes in the estimator's order."""
    if is_regressor(estimator):
        if y is None:
            raise InputError("A regressor needs y beside X, since its intervals come from errors.")
        return Regression.infer(y, rows)[0], []
    labels = np.asarray(estimator.classes_ if classes is None else classes, object).tolist()
    if len(set(labels)) != len(estimator.classes_):
        raise OptionError(f"classes must name each of the {len(estimator.classes_)} classes once.")
    target = Classification.infer(labels, len(labels))[0]
    return replace(target, name=name_of(y)), labels


def _conversions(
    estimator: Any, X: Any, table: Table, schema: Schema, target: Target, labels: list[Any]
) -> Iterator[Onnx | Exception]:
    """Each way to convert, or why it failed."""
    from demur.core.conversion.exporting import PRECISIONS, GraphInput, export
    from demur.core.conversion.imputers import MISSING
    from demur.core.conversion.members import members_of
    from demur.core.ensembles.onnx.importing import import_graphs

    chains, weights = members_of(estimator, X)
    texts = [
        kind == TEXT and column.dtype.kind not in "fiub"
        for kind, column in zip(schema.kinds, table.columns, strict=True)
    ]
    layouts = [[GraphInput(name, 1, text) for name, text in zip(schema.names, texts, strict=True)]]
    if not any(texts):  # by column as well, for a ColumnTransformer that picks by name
        layouts.insert(0, [GraphInput("X", len(texts), False)])
    for precision in PRECISIONS:
        for inputs in layouts:
            try:
                files = [export(chain, inputs, precision) for chain in chains]
                ensemble, _ = import_graphs(files, schema, target, schema.names, labels or None)
            except Exception as error:  # skl2onnx raises every kind
                yield error
            else:
                graphs = tuple(replace(graph, missing=MISSING) for graph in ensemble.graphs)
                yield replace(ensemble, graphs=graphs, weights=weights)


def _faithful(
    conversions: Iterator[Onnx | Exception], rows: Rows, expected: Floats, tolerance: float
) -> tuple[Onnx, tuple[Floats, Floats]]:
    """The first that answers as expected; for values, in units of the target's spread."""
    failures, misses = [], []
    for ensemble in conversions:
        if isinstance(ensemble, Exception):
            failures.append(ensemble)
            continue
        try:
            answers = score_alone(ensemble, ensemble.schema)(rows)
        except ValueError as error:
            failures.append(error)
            continue
        off = np.abs(answers[0] - expected).max(axis=1) / ensemble.target.spread
        if (off <= tolerance).all():
            return ensemble, answers
        misses.append(np.nan_to_num(off, nan=np.inf))
    if not misses:  # which of the ways was the fitting one cannot be told, so name their causes
        causes = list(dict.fromkeys(" ".join(str(one).split())[:240] for one in failures))[:3]
        message = f"The estimator cannot be converted to ONNX: {' / '.join(causes)}"
        raise OptionError(message) from failures[0]
    off = min(misses, key=np.max)
    raise MismatchError(
        f"Converted to ONNX, the estimator answers {(off > tolerance).sum()} of {len(off)} rows "
        f"differently, row {off.argmax() + 1} by {off.max():.3g}. A step may convert wrongly, or "
        "treat gaps otherwise. If it is only rounding at a tree's cuts, raise tolerance."
    )


_MEMBERS = 30


def fit_error_model(schema: Schema, cells: Floats, residuals: Floats) -> tuple[Trained, Floats]:
    """The trees, and the variance that they give each row out of bag."""
    rows, every = len(cells), np.arange(len(cells))
    target, sizes = Regression.infer(np.abs(residuals), rows)
    data = TrainingSet(schema, target, cells, sizes, np.ones(rows, np.float32), every)
    learner = Trees(trees=4, depth=6, least_rows=max(20, rows // 16))
    bags = Bags(draw_replicas(every, _MEMBERS, np.random.default_rng(0)), every)
    (fitted,) = train_ensembles(data, [Recipe("scaled", scaled, learner)], bags, seed=0)
    size = fitted.votes.mean[0].astype(np.float64) * target.spread + target.mean
    return fitted.ensemble, np.square(size)
