"""Convert a fitted scikit-learn estimator to a demur model, with no pickle in it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from demur.core.arrays import Array, Floats
from demur.core.calibration.memorising import seems_trained_on
from demur.core.conversion.boosters.libraries import as_estimator
from demur.core.conversion.error_model import fit_error_model
from demur.core.data.cells import LONG_INTEGER, as_number, has_long_integers, is_missing
from demur.core.data.inference import infer_schema
from demur.core.data.table import Table, as_table
from demur.core.deciding.policy import Policy
from demur.core.deciding.profiles import profile_of
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import check_ensemble_name
from demur.core.errors import InputError, OptionError
from demur.core.guard.fitting import guard_for_rows
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.tasks import Classification, Regression, Target
from demur.core.tasks.target import name_of

_TRAINING_ROWS_WARNING = (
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
    """Convert a fitted scikit-learn estimator to a model that can reject rows.

    The estimator becomes one ensemble of ONNX graphs, so the model's file holds no pickle. The
    model answers as the estimator does, and rejects the rows on which its members disagree most.
    The members are a forest's trees, or the estimators in bagging or soft voting. Any other
    estimator is a single member, whose variance comes from its probabilities or, for a regressor,
    from a few trees that are fitted to its errors.

    This needs the ``onnx`` extra, and so does serving the model.

    Parameters
    ----------
    estimator : estimator object
        A fitted regressor, or a fitted classifier that has ``predict_proba``. It may be a pipeline,
        a search such as ``GridSearchCV``, an estimator of XGBoost, LightGBM or CatBoost, or what
        ``xgboost.train`` or ``lightgbm.train`` returns.
    X : data frame or array-like of shape (n_rows, n_columns)
        Rows that the estimator was not trained on, in the form that it takes. For a pipeline that
        begins with a text vectoriser, that is a list of texts. The rows set the model's columns,
        its threshold, and the guard that rejects unfamiliar rows.
    y : array-like of shape (n_rows,), optional
        The true outcomes of those rows, from which the model's error is estimated. A regressor
        needs them, for its intervals.
    name : str, default="sklearn"
        The name of the ensemble within the model.
    classes : sequence, optional
        New names for the classes, in the order of ``estimator.classes_``. Use it for an estimator
        that was trained on codes. `y` must then hold the new names.
    reject_rate : float or "auto", default=0.1
        The share of rows like `X` that the model is to reject, as in `Model.calibrate`.
    tolerance : float, default=1e-3
        How far the converted answer for a row of `X` may be from the estimator's. It is a
        probability, or for a regressor a multiple of the standard deviation of `y`.

    Returns
    -------
    Model
        A model of one ensemble. It can be saved and served alone, or passed to `Model.add`.

    Raises
    ------
    OptionError
        If the estimator is not fitted, gives no probabilities, or cannot be written as ONNX.
    InputError
        If the estimator itself refuses `X`, or a regressor comes without `y`.
    MismatchError
        If the converted estimator answers a row of `X` differently, by more than `tolerance`.

    Warns
    -----
    UserWarning
        If a classifier seems to have been trained on these rows. `y` is then ignored.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from demur import from_sklearn
    >>> X, y = make_classification(n_samples=400, n_features=4, random_state=0)
    >>> forest = RandomForestClassifier(n_estimators=15, random_state=0).fit(X[:200], y[:200])
    >>> model = from_sklearn(forest, X[200:], y[200:], reject_rate=0.2)
    >>> decision = model.decide(X[200:])
    >>> bool((decision.label == forest.predict(X[200:])).all())
    True
    >>> bool(0 < decision.rejected.mean() <= 0.2)
    True
    """
    check_ensemble_name(name)
    estimator = as_estimator(estimator)
    expected = _answers_of(estimator, X)
    table = _with_texts_as_categories(_with_long_integers_as_floats(_as_table(X)))
    schema, rows = infer_schema(table)
    target, labels = _target_of(estimator, y, classes, len(rows))
    outcomes = None if y is None else target.encode(y, len(rows))
    if labels is not None:  # the model sorts its classes, and the estimator need not
        expected = expected[:, [labels.index(label) for label in target.classes]]

    # Imported here, since it needs the `onnx` extra.
    from demur.core.conversion.faithful import first_faithful, trial_conversions

    conversions = trial_conversions(estimator, X, table, schema, target, labels)
    ensemble, means, variance = first_faithful(conversions, rows, expected, tolerance)
    if outcomes is not None:
        if isinstance(target, Classification):
            if seems_trained_on(schema, rows.cells, outcomes, means):
                warnings.warn(_TRAINING_ROWS_WARNING, stacklevel=2)
                y = outcomes = None
        elif not variance.any():  # a lone regressor has no members that could disagree
            error_model, variance = fit_error_model(schema, rows.cells, means[:, 0] - outcomes)
            ensemble = replace(ensemble, error_model=error_model)
    ensemble = replace(ensemble, profile=profile_of(means, variance, outcomes, target))

    predictor = Predictor(schema, target, {name: ensemble}, guard_for_rows(schema, rows.cells))
    rule = Rule("known", Policy(order=(name,), thresholds={name: 0.0}))
    model = Model.of(predictor, rule)
    if ensemble.error_model is None:
        return model.calibrate(rows, y, reject_rate=reject_rate)
    # The error model was fitted to these rows, so its out-of-bag variance has to set the threshold.
    answers = model.scorer.local(rows)._replace(variance=variance[:, None])
    reference = Reference.of([name], answers, outcomes)
    return Model.of(predictor, replace(rule, sample=reference)).calibrate(reject_rate=reject_rate)


def _answers_of(estimator: Any, X: Any) -> Floats:
    """Return the estimator's probabilities [rows, classes] or values [rows, 1] for `X`.

    Raise if it is not fitted, gives no probabilities, refuses the rows or has several targets.
    """
    class_name = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError) as error:
        raise OptionError(f"This {class_name} is not a fitted scikit-learn estimator.") from error
    predicts_values = is_regressor(estimator)
    if not predicts_values and not hasattr(estimator, "predict_proba"):
        raise OptionError(
            f"This {class_name} gives no probabilities. Use voting='soft', or wrap it in "
            "CalibratedClassifierCV."
        )
    try:
        answers = estimator.predict(X) if predicts_values else estimator.predict_proba(X)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"The {class_name} itself refuses these rows: {error}") from error
    # With several targets, a classifier gives a list of matrices and a regressor several columns.
    if isinstance(answers, list) or (predicts_values and np.size(answers) != len(answers)):
        raise OptionError(f"This {class_name} predicts several targets, and a model has one.")
    return np.asarray(answers, np.float64).reshape(len(answers), -1)


def _as_table(X: Any) -> Table:
    """Return an estimator's rows as a table. The bare texts for a vectoriser make one column."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if is_flat and any(isinstance(value, str) for value in X):
        return Table(names=[name_of(X) or "text"], columns=[np.array(list(X), object)], rows=len(X))
    return as_table(X)


def _with_long_integers_as_floats(table: Table) -> Table:
    """Return the table with floats in place of integers that have 16 digits or more.

    demur would read those as codes, but to an estimator they are amounts.
    """
    columns = list(table.columns)
    for position, values in enumerate(columns):
        if position in table.categorical:
            continue
        if values.dtype.kind in "iu" and has_long_integers(values):
            columns[position] = values.astype(np.float64)
        elif values.dtype.kind == "O" and not _has_text(values):
            columns[position] = np.fromiter(map(_long_as_float, values), object, len(values))
    return replace(table, columns=columns)


def _long_as_float(value: object) -> object:
    """Return an integer of 16 digits or more as a float, and any other value as it is."""
    return as_number(value) if type(value) is int and abs(value) >= LONG_INTEGER else value


def _with_texts_as_categories(table: Table) -> Table:
    """Return the table with every column that holds text marked as categorical.

    demur would read "13:08" as a time and "2024-01" as a date, but to an estimator they are text.
    """
    text_columns = {position for position, values in enumerate(table.columns) if _has_text(values)}
    return replace(table, categorical=table.categorical | text_columns)


def _has_text(values: Array) -> bool:
    """Say whether a column holds any string that spells neither a number nor a missing value."""
    if values.dtype.kind not in "OU":
        return False
    return any(
        isinstance(value, str) and not is_missing(value) and as_number(value) is None
        for value in values
    )


def _target_of(
    estimator: Any, y: Any, classes: Sequence[Any] | None, row_count: int
) -> tuple[Target, list[Any] | None]:
    """Return the model's target, and its classes in the estimator's order (None for a regressor).

    `classes` are the user's names for `estimator.classes_`, if any.
    """
    if is_regressor(estimator):
        if y is None:
            raise InputError("A regressor needs y beside X, since its intervals come from errors.")
        target, _ = Regression.infer(y, row_count)
        return target, None
    labels = np.asarray(estimator.classes_ if classes is None else classes, object).tolist()
    if len(set(labels)) != len(estimator.classes_):
        raise OptionError(f"classes must name each of the {len(estimator.classes_)} classes once.")
    target, _ = Classification.infer(labels, len(labels))
    return replace(target, name=name_of(y)), labels
