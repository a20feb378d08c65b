"""Convert a fitted scikit-learn estimator to a demur model, with no pickle in it."""

from collections.abc import Sequence
from typing import Any

from demur.core.conversion.boosters.bare import as_estimator
from demur.core.conversion.forms import table_of
from demur.core.conversion.original import original_of
from demur.core.conversion.steps import check_holds_no_rows
from demur.core.conversion.vectorisers import check_vectorisers
from demur.core.datasets.dependence import SplitOptions
from demur.core.ensembles.base import check_ensemble_name
from demur.core.errors import MissingExtraError
from demur.core.model import Model


def from_sklearn(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    name: str = "sklearn",
    classes: Sequence[Any] | None = None,
    groups: Any = None,
    time: str | int | None = None,
    independent: bool = False,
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
        its threshold, the guard that rejects unfamiliar rows, the histograms that drift is measured
        against, and the entities and the period that count as known.
    y : array-like of shape (n_rows,), optional
        The true outcomes of those rows, from which the model's error is estimated. A regressor
        needs them, for its intervals.
    name : str, default="sklearn"
        The name of the ensemble within the model.
    classes : sequence, optional
        New names for the classes, in the order of ``estimator.classes_``. Use it for an estimator
        that was trained on codes. `y` must then hold the new names.
    groups : array of shape (n_rows,) or str, optional
        Each row's group, or the name of the column that has it. By default groups are looked for.
    time : str or int, optional
        The column, by name or position, by which new rows come later. By default it is looked for.
        A frame may hold this column and that of `groups` even if the estimator does not take them.
    independent : bool, default=False
        Say that new rows come from the same entities and period as `X`, so that no groups and no
        time are looked for.
    reject_rate : float or "auto", default=0.1
        The share of rows like `X` that the model is to reject, as in `Model.calibrate`.
    tolerance : float, default=1e-3
        How far a converted answer may be from the estimator's. It is a probability, or for a
        regressor a multiple of the standard deviation of `y`.

    Returns
    -------
    Model
        A model of one ensemble. It can be saved and served alone, or passed to `Model.add`.

    Raises
    ------
    OptionError
        If the estimator is not fitted, gives no probabilities, keeps training rows, or cannot be
        written as ONNX.
    InputError
        If the estimator itself refuses `X`, or a regressor comes without `y`.
    MismatchError
        If the model answers otherwise than the estimator, by more than `tolerance`. They are
        compared on `X`, and on rows with missing, extreme, rare and unknown values.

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
    try:
        import skl2onnx  # noqa: F401  # only to tell whether the extra is installed
    except ImportError as error:
        raise MissingExtraError("from_sklearn", "onnx") from error
    from demur.core.conversion.wrapping import wrap

    check_ensemble_name(name)
    table = table_of(X)
    estimator = as_estimator(estimator, y, table.rows)
    ties = SplitOptions(groups, time, independent)
    original = original_of(estimator, table, y, classes, ties)
    check_holds_no_rows(estimator)
    check_vectorisers(estimator)
    return wrap(original, X, table, y, ties, name, reject_rate, tolerance)
