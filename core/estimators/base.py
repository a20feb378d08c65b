"""What all the estimators share: they train a `Model`, and then pass every question on to it."""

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
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.remarks import reading_remarks
from demur.core.datasets.training_set import TrainingSet, training_set
from demur.core.errors import DependenceWarning
from demur.core.model import Model
from demur.core.tasks.decision import Decision


class ModelEstimator(BaseEstimator):
    n_jobs: int | None
    random_state: Any
    time: str | int | None
    independent: bool
    use: Collection[str | int] | str | int | None = None
    model_: Model

    def decide(self, X: Any, groups: Any = None) -> Decision:
        """For each row, or group: the answer, its CONF, the winner, and any rejection."""
        return self._fitted().decide(X, groups=groups, n_jobs=self.n_jobs)

    def calibrate(self, X: Any = None, y: Any = None, **dials: Any) -> Model:
        """See `Model.calibrate`."""
        return self._fitted().calibrate(X, y, **dials)

    def add(self, name: str, ensemble: Any, X: Any = None, y: Any = None, **options: Any) -> Model:
        """See `Model.add`."""
        return self._fitted().add(name, ensemble, X, y, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        self._fitted().save(path)

    def _fitted(self) -> Model:
        if "model_" not in self.__dict__:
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
        data = training_set(X, y, regression=is_regressor(self), hints=hints, **options)
        if remarks := reading_remarks(data, groups_given=groups is not None):
            warnings.warn(" ".join(remarks), DependenceWarning, stacklevel=3)
        return data

    def _seed(self) -> int:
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
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, ModelEstimator):
    @property
    def classes_(self) -> Array:
        return self._fitted().classes_

    def predict(self, X: Any) -> Array:
        """Best guesses, for rejected rows too. `decide` says which to trust."""
        return np.asarray(self.decide(X).label)

    def predict_proba(self, X: Any) -> Floats:
        return np.ascontiguousarray(self.decide(X).probabilities)


class Regressor(RegressorMixin, ModelEstimator):
    def predict(self, X: Any) -> Floats:
        """Best guesses, for rejected rows too. `decide` says which to trust."""
        return np.ascontiguousarray(self.decide(X).value)
