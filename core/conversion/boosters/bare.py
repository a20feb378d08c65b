"""What `xgboost.train` and `lightgbm.train` return, as scikit-learn estimators.

Their answers come from the booster's own `predict`, so that a conversion is checked against it.
"""

import json
from typing import Any, ClassVar

import numpy as np
import scipy  # its submodules load on first use
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from demur.core.arrays import Floats, Ints
from demur.core.conversion.boosters.from_lightgbm import objective_of
from demur.core.conversion.boosters.libraries import library_of
from demur.core.conversion.boosters.trees import no_probabilities
from demur.core.tasks.target import label_column

_LIGHTGBM_CLASSIFIERS = ("binary", "cross_entropy", "multiclass", "multiclassova")


def as_estimator(model: Any, y: Any, row_count: int) -> Any:
    """Return a bare booster as a fitted classifier or regressor, and any other model as it is.

    The outcomes `y` of so many rows tell whether an objective of the user's own was for classes.
    """
    library = library_of(model) if type(model).__name__ == "Booster" else None
    if library == "xgboost":
        classifies = _xgboost_objective(model).startswith(("binary:", "multi:"))
        return (XGBoostClassifier if classifies else XGBoostRegressor)(model)
    if library != "lightgbm":
        return model
    objective = objective_of(model.dump_model(num_iteration=1))
    if objective == "custom":
        has_two_outcomes = y is None or len(set(label_column(y, row_count).tolist())) <= 2
        if has_two_outcomes or model.num_model_per_iteration() > 1:
            raise no_probabilities("lightgbm", objective)
    return (LightGBMClassifier if objective in _LIGHTGBM_CLASSIFIERS else LightGBMRegressor)(model)


def _xgboost_objective(booster: Any) -> str:
    """Return the name of the objective of an `xgboost.Booster`."""
    return str(json.loads(booster.save_config())["learner"]["objective"]["name"])


class _Bare(BaseEstimator):
    """A booster with as much of an estimator's interface as conversion needs."""

    library: ClassVar[str]

    def __init__(self, booster: Any) -> None:
        """Keep the booster as a parameter, and also under the name that `LGBMModel` gives it."""
        self.booster = booster
        self.booster_ = booster

    def fit(self, *_: Any) -> None:
        """Refuse to train. The method exists because scikit-learn knows an estimator by it."""
        raise TypeError("The booster is trained already.")


class _LightGBM(_Bare):
    """A `lightgbm.Booster`."""

    library = "lightgbm"

    @property
    def feature_names_in_(self) -> list[str]:
        """The names of its columns."""
        return list(self.booster.feature_name())

    @property
    def n_features_in_(self) -> int:
        """The number of its columns."""
        return int(self.booster.num_feature())

    @property
    def outputs(self) -> int:
        """The number of margins that it gives a row."""
        return int(self.booster.num_model_per_iteration())

    def predict(self, X: Any) -> Floats:
        """Return the booster's own answers."""
        return np.asarray(self.booster.predict(X))


class _XGBoost(_Bare):
    """An `xgboost.Booster`."""

    library = "xgboost"
    missing = np.nan

    @property
    def feature_names_in_(self) -> list[str]:
        """The names of its columns, if it knows them."""
        return list(self.booster.feature_names or ())

    @property
    def n_features_in_(self) -> int:
        """The number of its columns."""
        return int(self.booster.num_features())

    @property
    def outputs(self) -> int:
        """The number of margins that it gives a row."""
        parameters = json.loads(self.booster.save_config())["learner"]["learner_model_param"]
        return max(int(parameters["num_class"]), 1)

    def get_booster(self) -> Any:
        """Return a copy with no best round, since its own `predict` uses every tree."""
        booster = self.booster.copy()
        booster.set_attr(best_iteration=None, best_score=None)
        return booster

    def predict(self, X: Any) -> Floats:
        """Return the booster's own answers, with probabilities in place of bare labels."""
        import xgboost

        matrix = xgboost.DMatrix(X, enable_categorical=True)
        if _xgboost_objective(self.booster) == "multi:softmax":
            margins = self.booster.predict(matrix, output_margin=True)
            return np.asarray(scipy.special.softmax(margins, axis=1))
        return np.asarray(self.booster.predict(matrix))


class _Classifies(ClassifierMixin):
    """What a booster needs to be a classifier, given its `outputs` and its `predict`."""

    @property
    def classes_(self) -> Ints:
        """The classes, which a booster numbers from 0. With one output, it has two classes."""
        return np.arange(max(self.outputs, 2))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities as [rows, classes]."""
        probabilities: Floats = self.predict(X)
        if probabilities.ndim == 1:  # of two classes, the booster gives only the second
            return np.column_stack([1 - probabilities, probabilities])
        return probabilities


class LightGBMClassifier(_Classifies, _LightGBM):
    """A `lightgbm.Booster` that predicts a class."""


class LightGBMRegressor(RegressorMixin, _LightGBM):
    """A `lightgbm.Booster` that predicts a number."""


class XGBoostClassifier(_Classifies, _XGBoost):
    """An `xgboost.Booster` that predicts a class."""


class XGBoostRegressor(RegressorMixin, _XGBoost):
    """An `xgboost.Booster` that predicts a number."""
