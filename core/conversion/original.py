"""The user's own estimator, whose answers the converted model has to give."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from demur.core.arrays import Floats
from demur.core.conversion.forms import without_columns
from demur.core.data.table import Table
from demur.core.datasets.dependence import SplitOptions, find_column
from demur.core.errors import InputError, OptionError
from demur.core.tasks import Classification, Regression, Target
from demur.core.tasks.target import name_of


@dataclass(frozen=True)
class Original:
    """A fitted estimator, and how its columns and classes relate to the model's."""

    estimator: Any
    target: Target
    labels: list[Any] | None  # the model's classes in the estimator's order; None for a regressor
    further_columns: Collection[int]  # of the rows that were given, those that it does not take

    def inputs(self, X: Any) -> Any:
        """Return the columns of some rows that the estimator takes."""
        return without_columns(X, self.further_columns)

    def answers(self, X: Any) -> Floats:
        """Return its values [rows, 1], or its probabilities in the order of the model's classes.

        Raise an `InputError` if it refuses the rows.
        """
        class_name = type(self.estimator).__name__
        answer = self.estimator.predict if self.labels is None else self.estimator.predict_proba
        inputs = self.inputs(X)
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of a probe's unknown category
                answers = answer(inputs)
        except Exception as error:  # each library raises its own kinds
            raise InputError(f"The {class_name} itself refuses these rows: {error}") from error
        # With several targets, a classifier gives a list of matrices and a regressor more columns.
        if isinstance(answers, list) or (self.labels is None and np.size(answers) != len(answers)):
            raise OptionError(f"This {class_name} predicts several targets, and a model has one.")
        answers = np.asarray(answers, np.float64).reshape(len(answers), -1)
        if self.labels is None or answers.shape[1] != len(self.labels):
            return answers
        return answers[:, [self.labels.index(label) for label in self.target.classes]]


def original_of(
    estimator: Any, table: Table, y: Any, classes: Sequence[Any] | None, ties: SplitOptions
) -> Original:
    """Describe an estimator, or refuse one that is not fitted or gives no probabilities.

    `table` and `y` are the rows that were given, and `classes` are the user's names for its own.
    """
    class_name = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError) as error:
        raise OptionError(f"This {class_name} is not a fitted scikit-learn estimator.") from error
    further_columns = _further_columns(estimator, table, ties)
    if is_regressor(estimator):
        if classes is not None:
            raise OptionError(f"This {class_name} predicts a number, so it has no classes to name.")
        if y is None:
            raise InputError("A regressor needs y beside X, since its intervals come from errors.")
        target, _ = Regression.infer(y, table.rows)
        # Its values may lie beyond any ends that the sample's seem to have.
        return Original(estimator, replace(target, least=None, most=None), None, further_columns)

    if not hasattr(estimator, "predict_proba"):
        raise OptionError(
            f"This {class_name} gives no probabilities. Use voting='soft', or wrap it in "
            "CalibratedClassifierCV."
        )
    if isinstance(estimator.classes_, list) and np.ndim(estimator.classes_[0]):
        raise OptionError(f"This {class_name} predicts several targets, and a model has one.")
    labels = np.asarray(estimator.classes_ if classes is None else classes, object).tolist()
    if len(set(labels)) != len(estimator.classes_):
        raise OptionError(f"classes must name each of the {len(estimator.classes_)} classes once.")
    target, _ = Classification.infer(labels, len(labels))
    return Original(estimator, replace(target, name=name_of(y)), labels, further_columns)


def _further_columns(estimator: Any, table: Table, ties: SplitOptions) -> set[int]:
    """Return the positions of the groups' and the time's columns, unless the estimator has them."""
    width = len(table.columns)
    if table.names is None or width <= (getattr(estimator, "n_features_in_", None) or width):
        return set()
    named = {"time": ties.time, "groups": ties.groups}
    positions = {
        find_column(table.names, option, column)
        for option, column in named.items()
        if isinstance(column, str | int)
    }
    own_names = getattr(estimator, "feature_names_in_", getattr(estimator, "feature_names_", ()))
    taken = {_as_lightgbm_writes(name) for name in own_names}
    return {j for j in positions if _as_lightgbm_writes(table.names[j]) not in taken}


def _as_lightgbm_writes(name: str) -> str:
    """Return a column's name with an underscore for each space."""
    return str(name).replace(" ", "_")
