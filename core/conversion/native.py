"""What `xgboost.train` and `lightgbm.train` return, as the estimator that it could have been."""

import json
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from demur.core.arrays import Floats
from demur.core.conversion.boosters import library_of, link_of


def as_estimator(model: Any) -> Any:
    """Any other model stays as it is."""
    library = library_of(model)
    if library == "xgboost" and type(model).__name__ == "Booster":
        import xgboost

        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
        classifies = objective.startswith(("binary:", "multi:"))
        kind = xgboost.XGBClassifier if classifies else xgboost.XGBRegressor
        estimator = kind(enable_categorical=True)
        estimator.load_model(model.save_raw())
        return estimator
    if library == "lightgbm" and type(model).__name__ == "Booster":
        objective = model.dump_model(1).get("objective", "custom").split()[0]
        classifies = link_of(objective) in ("logistic", "softmax")
        return (_LightClassifier if classifies else _LightRegressor)(model)
    return model


class _Light(BaseEstimator):
    library = "lightgbm"

    def __init__(self, booster: Any) -> None:
        self.booster = self.booster_ = booster

    def fit(self, *_: Any) -> None:
        """scikit-learn knows an estimator by this method."""
        raise TypeError("The booster is trained already.")


class _LightRegressor(RegressorMixin, _Light):
    def predict(self, X: Any) -> Floats:
        return np.asarray(self.booster.predict(X))


class _LightClassifier(ClassifierMixin, _Light):
    @property
    def classes_(self) -> Any:
        return np.arange(max(self.booster.num_model_per_iteration(), 2))

    def predict_proba(self, X: Any) -> Floats:
        shares = np.asarray(self.booster.predict(X))
        return shares if shares.ndim == 2 else np.column_stack([1 - shares, shares])
