"""What all the estimators share: they train a `Model`, and then pass every question on to it.

The methods' examples use the `estimator`, `X` and `y` that each public class's example makes.
"""

import os
import warnings
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from demur.core.arrays import Array, Floats
from demur.core.attribution.entries import Entry
from demur.core.calibration.dials import Dials
from demur.core.data.validation import is_auto
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.remarks import reading_remarks
from demur.core.datasets.training_set import TrainingSet, training_set
from demur.core.errors import DependenceWarning
from demur.core.model import Model
from demur.core.tasks import Classification, Regression
from demur.core.tasks.decision import Decision

Columns = Collection[str | int] | str | int  # one column or several, by name or position


class ModelEstimator(BaseEstimator):
    """An estimator whose `fit` trains a `Model`. A subclass's constructor sets these settings."""

    n_jobs: int | None
    random_state: Any
    time: str | int | None
    independent: bool
    use: Columns | None
    model_: Model

    def decide(self, X: Any, groups: Any = None) -> Decision:
        """Answer or reject each row, or each group of rows.

        Parameters
        ----------
        X : array, data frame, or list of lists or dicts
            The rows. Columns are matched by name if training had names, and otherwise by position.
        groups : array of shape (n_rows,) or str, optional
            Each row's group, or the name of the column that has it. Each group then gets one
            decision, in the order in which the groups first appear.

        Returns
        -------
        Decision
            A classifier's `label` and `probabilities`, or a regressor's `value`, `lower` and
            `upper`. Both have `rejected` and its `reason`, the `winner`, its `variance` and `conf`.

        Examples
        --------
        >>> estimator.decide(1000 * X[:1]).reason.tolist()
        ['unfamiliar']
        """
        return self._fitted().decide(X, groups=groups, n_jobs=self.n_jobs)

    def explain(self, X: Any, top: int = 3) -> list[list[Entry]]:
        """Return the `top` columns that weighed most for each row of `X`, as `Model.explain` does.

        Examples
        --------
        >>> len(estimator.explain(X[:2], top=1))
        2
        """
        return self._fitted().explain(X, top, n_jobs=self.n_jobs)

    def calibrate(self, X: Any = None, y: Any = None, **dials: Any) -> Model:
        """Return a new model with a dial turned. The estimator keeps its own `model_`.

        Parameters
        ----------
        X, y : optional
            Rows that are new to the model, and their labels. A certificate needs both. A reject
            rate is set on the stored out-of-bag answers if there are no rows.
        **dials
            A dial such as `reject_rate` or `max_error`, and any other option of `Model.calibrate`.

        Examples
        --------
        >>> estimator.calibrate(reject_rate=0.25).reject_rate
        0.25
        """
        return self._fitted().calibrate(X, y, **dials)

    def add(self, name: str, ensemble: Any, X: Any = None, y: Any = None, **options: Any) -> Model:
        """Return a new model that another ensemble has joined. The estimator keeps its `model_`.

        Parameters
        ----------
        name : str
            What to call it. An ensemble of that name is replaced.
        ensemble : fitted demur estimator or Model
            The newcomer, which may read any of the model's columns.
        X, y : optional
            Rows that no ensemble was trained on, and their labels. On them the newcomer earns the
            rows on which it is as reliable as the model.
        **options
            `rank`, and any other option of `Model.add`.

        Examples
        --------
        >>> from sklearn.base import clone
        >>> other = clone(estimator).set_params(n_members=3, random_state=1).fit(X, y)
        >>> estimator.add("other", other).policy.order[-1]
        'other'
        """
        return self._fitted().add(name, ensemble, X, y, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained model to a `.demur` file at `path`, which `demur.load` reads.

        Examples
        --------
        >>> estimator.save("model.demur")
        """
        self._fitted().save(path)

    def _fitted(self) -> Model:
        """Return the trained model, or raise scikit-learn's `NotFittedError`."""
        if "model_" not in self.__dict__:  # scikit-learn's check is too slow for every row
            check_is_fitted(self, "model_")
        return self.model_

    def _training_set(self, X: Any, y: Any, groups: Any, time: Any, **options: Any) -> TrainingSet:
        """Read the arguments of `fit`, and warn of whatever was decided about them unasked."""
        if len(getattr(y, "shape", ())) == 2:
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        use = [self.use] if isinstance(self.use, str | int) else self.use
        hints = SplitOptions(
            groups=groups,
            time=self.time if time is None else time,
            independent=bool(self.independent),
            inputs=() if use is None else tuple(use),
        )
        task = Regression if is_regressor(self) else Classification
        data = training_set(X, y, task=task, hints=hints, **options)
        if remarks := reading_remarks(data, groups_given=groups is not None):
            warnings.warn(" ".join(remarks), DependenceWarning, stacklevel=3)
        return data

    def _dials(self) -> Dials:
        """Gather the dials that the estimator has among its settings."""
        values = {name: getattr(self, name, None) for name in Dials.names()}
        # "auto" is the default, so it must not count as a second dial beside `max_error`.
        if is_auto(values["reject_rate"]):
            values["reject_rate"] = None
        return Dials(**values)

    def _seed(self) -> int:
        """Return `random_state` if it is a seed, and otherwise draw one as scikit-learn would."""
        if isinstance(self.random_state, int | np.integer) and self.random_state >= 0:
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _adopt(self, model: Model) -> Self:
        """Keep a trained model. scikit-learn's attributes also count the columns left out of it."""
        self.model_ = model
        self.n_features_in_ = model.schema.full_width
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            names = list(model.schema.names)
            for name, place in sorted(model.schema.unused.items(), key=lambda item: item[1]):
                names.insert(place, name)
            self.feature_names_in_ = np.array(names, object)
        return self

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that the rows may have missing values."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, ModelEstimator):
    """The methods of scikit-learn's classifiers, answered by the model."""

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the probabilities."""
        return self._fitted().classes_

    def predict(self, X: Any) -> Array:
        """Return the best label for each row of `X`, unmarked even if the row is rejected.

        `decide` says which labels to trust.

        Examples
        --------
        >>> estimator.predict(X[:3]).tolist()
        [0, 0, 0]
        """
        return np.asarray(self.decide(X).label)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of each row of `X`, as [rows, classes] like `classes_`.

        Examples
        --------
        >>> estimator.predict_proba(X[:2]).shape
        (2, 3)
        """
        return np.ascontiguousarray(self.decide(X).probabilities)


class Regressor(RegressorMixin, ModelEstimator):
    """The methods of scikit-learn's regressors, answered by the model."""

    def predict(self, X: Any) -> Floats:
        """Return the best value for each row of `X`, unmarked even if the row is rejected.

        `decide` says which values to trust, and gives their intervals.

        Examples
        --------
        >>> estimator.predict(X[:3]).shape
        (3,)
        """
        return np.ascontiguousarray(self.decide(X).value)
