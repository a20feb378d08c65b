"""One bootstrap ensemble on one representation."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from demur.core.data.rows import encode
from demur.core.deciding.policy import in_range
from demur.core.errors import OptionError
from demur.core.estimators.base import Classifier, ModelEstimator, Regressor
from demur.core.kernels.network import ACTIVATIONS
from demur.core.training import recipes
from demur.core.training.data import TrainingSet
from demur.core.training.machine import Plan, train_model
from demur.core.training.search import Recipe

SOLVERS = ("adam", "ridge", "trees", "boosting")
_RANGES = {
    "noise": (0, 1e6),
    "weight_decay": (0, 1e6),
    "column_decay": (0, 1e3),
    "epochs": (1e-3, 1e7),
    "batch_size": (1, 1e6),
    "learning_rate": (1e-9, 10),
}


class EnsembleEstimator(ModelEstimator):
    """Bootstrap members with input noise and weight decay (BEN).

    Settings left at "auto" are sized by the data, or chosen by the ensemble's out-of-bag loss.
    docs/python.md describes each. The fitted `Model` is `model_`.
    """

    def __init__(
        self,
        representation: Any = "standard",
        hidden: tuple[int, ...] = (64,),
        activation: str = "relu",
        n_members: int = 30,
        n_restarts: int = 1,
        noise: Any = "auto",
        weight_decay: float | str = "auto",
        solver: str = "adam",
        epochs: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        loss: str = "log",
        bootstrap: bool | str = True,
        penalty: str | None = None,
        penalty_weight: float = 0.1,
        n_jobs: int | None = -1,
        random_state: Any = None,
        column_decay: float | str = "auto",
    ) -> None:
        self.representation = representation
        self.hidden = hidden
        self.activation = activation
        self.n_members = n_members
        self.n_restarts = n_restarts
        self.noise = noise
        self.weight_decay = weight_decay
        self.solver = solver
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.loss = loss
        self.bootstrap = bootstrap
        self.penalty = penalty
        self.penalty_weight = penalty_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.column_decay = column_decay

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_unlabelled: Any = None,
    ) -> Self:
        data = self._training_set(X, y, sample_weight=sample_weight, groups=groups)
        if X_unlabelled is not None:
            data = replace(data, unlabelled=encode(data.schema, X_unlabelled).cells)
        recipe = self.recipe(data)
        plan = Plan(
            lambda _: {recipe.label: recipe},
            self.n_members,
            bool(one_of("bootstrap", self.bootstrap, (True, False))),
            seed=self._seed(),
            n_jobs=self.n_jobs,
        )
        return self._adopt(train_model(data, plan))

    def recipe(self, data: TrainingSet) -> Recipe:
        """The settings, checked, with a search over those left at "auto"."""
        label = one_of("representation", self.representation, tuple(recipes.REPRESENTATIONS))
        shape, solver = recipes.Shape.of(data), one_of("solver", self.solver, SOLVERS)
        recipe = {
            "adam": recipes.network_recipe(label, shape),
            "ridge": recipes.ridge_recipe(label),
            "trees": recipes.forest_recipe(label, shape),
            "boosting": recipes.boosting_recipe(label, shape),
        }[solver]
        known = {field.name for field in fields(recipe.learner)}
        fixed = {name: value for name, value in self._settings().items() if name in known}
        stages = [
            [{k: v for k, v in change.items() if k not in fixed} for change in stage]
            for stage in recipe.stages
        ]
        return replace(
            recipe,
            learner=replace(recipe.learner, **fixed),
            stages=[stage for stage in stages if any(stage)],
            restarts=whole("n_restarts", self.n_restarts, 100),
        )

    def _settings(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _RANGES}
        settings: dict[str, Any] = {
            name: in_range(name, value, *_RANGES[name])
            for name, value in given.items()
            if not (isinstance(value, str) and value == "auto")
        }
        if "batch_size" in settings:
            settings["batch_size"] = whole("batch_size", self.batch_size, 10**6)
        layers = np.atleast_1d(np.array(self.hidden, object)).tolist()
        if len(layers) > 8:
            raise OptionError(f"hidden may list up to 8 layers, not {len(layers)}.")
        return settings | {
            "hidden": tuple(whole("A hidden layer's width", width, 8192) for width in layers),
            "activation": one_of("activation", self.activation, ACTIVATIONS),
            "loss": one_of("loss", self.loss, ("log", "squared")),
        }


class EnsembleClassifier(Classifier, EnsembleEstimator):
    __doc__ = EnsembleEstimator.__doc__


class EnsembleRegressor(Regressor, EnsembleEstimator):
    __doc__ = EnsembleEstimator.__doc__


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def whole(name: str, value: object, most: int) -> int:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise OptionError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    return int(value)
