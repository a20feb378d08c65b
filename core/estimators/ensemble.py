"""One bootstrap ensemble on one representation."""

from collections.abc import Mapping
from dataclasses import fields, replace
from inspect import signature
from typing import Any, Self

import numpy as np

from demur.core.data.encoding import encode
from demur.core.data.validation import in_range, is_auto, one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.estimators.base import Classifier, ModelEstimator, Regressor
from demur.core.estimators.exploratory import ExploratoryProjectionPursuit
from demur.core.kernels.indices import INDICES
from demur.core.kernels.network import ACTIVATIONS
from demur.core.learners.networks import LOSSES
from demur.core.representations.base import Representation
from demur.core.representations.design import design_step, fit_design
from demur.core.training.bootstraps import RESIDUAL
from demur.core.training.machine import train_model
from demur.core.training.plan import Plan
from demur.core.training.representations import REPRESENTATIONS
from demur.core.training.search import Recipe
from demur.core.training.shape import Shape
from demur.core.training.solvers import SOLVERS, Tuning, stage

_BY_COLUMN = ("raw", "scaled", "standard", "ranks")  # each feature stems from one column
_RANGES = {
    "weight_decay": (0, 1e6),
    "column_decay": (0, 1e3),
    "epochs": (1e-3, 1e7),
    "batch_size": (1, 1e6),
    "learning_rate": (1e-9, 10),
    "initial_range": (1e-6, 100),
}


class EnsembleEstimator(ModelEstimator):
    """Bootstrap members with input noise and weight decay (BEN).

    Settings left at "auto" are sized by the data, or chosen by the ensemble's out-of-bag loss.
    docs/python.md and docs/networks.md describe each. The fitted `Model` is `model_`.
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
        penalty_weight: float | str = 0.1,
        n_jobs: int | None = -1,
        random_state: Any = None,
        column_decay: float | str = "auto",
        initial_range: float | str = "auto",
        recurrent_steps: int = 1,
        time: str | int | None = None,
        independent: bool = False,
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
        self.initial_range = initial_range
        self.recurrent_steps = recurrent_steps
        self.time = time
        self.independent = independent

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_unlabelled: Any = None,
        time: Any = None,
    ) -> Self:
        """`X_unlabelled` informs a `penalty` and an exploratory representation."""
        data = self._training_set(X, y, groups, time, sample_weight=sample_weight)
        if X_unlabelled is not None:
            if self.penalty is None and isinstance(self.representation, str):
                raise OptionError("X_unlabelled has no effect without a penalty or a pursuit.")
            data = replace(data, unlabelled=encode(data.schema, X_unlabelled) or None)
        resampling = self._resampling()
        if resampling in RESIDUAL and not data.target.regression:
            raise OptionError('Only regression has residuals: use bootstrap="smoothed".')
        plan = Plan(
            self.sole_recipe, self.n_members, resampling, seed=self._seed(), n_jobs=self.n_jobs
        )
        return self._adopt(train_model(data, plan))

    def sole_recipe(self, data: TrainingSet) -> dict[str, Recipe]:
        """For a model of this ensemble alone, which is named after its representation."""
        recipe = self.recipe(data)
        return {recipe.label: recipe}

    def recipe(self, data: TrainingSet) -> Recipe:
        """The settings, checked, with a search over those left at "auto"."""
        label, representation = self._representation()
        recipe = self._search(Shape.of(data))
        settings = self._settings() | self._noise(data, label) | self._extras(data, label)
        self._refuse_unused(data)
        known = {field.name for field in fields(recipe.learner)}
        fixed = {name: value for name, value in settings.items() if name in known}
        stages = [
            [{k: v for k, v in change.items() if k not in fixed} for change in stage]
            for stage in recipe.stages
        ]
        return Recipe(
            label,
            representation,
            replace(recipe.learner, **fixed),
            [stage for stage in stages if any(stage)],
            whole("n_restarts", self.n_restarts, 100),
            smoothed=self._resampling() == "smoothed",
        )

    def _refuse_unused(self, data: TrainingSet) -> None:
        unused = dict.fromkeys(SOLVERS[self.solver].ignores, f"solver={self.solver!r}")
        if self.penalty is None:
            unused["penalty_weight"] = "no penalty"
        if data.target.regression and self.loss != "squared":
            unused["loss"] = "regression, whose loss is squared"
        defaults = signature(type(self)).parameters
        for name in filter(defaults.__contains__, unused):
            value = getattr(self, name)
            off = is_auto(value) or not np.any(value)  # such as no noise, which is what it gets
            if not off and not np.array_equal(value, defaults[name].default):
                raise OptionError(f"{name} has no effect with {unused[name]}. Leave it out.")

    def _resampling(self) -> bool | str:
        choice: bool | str = one_of(
            "bootstrap", self.bootstrap, (True, False, "subsample", "smoothed", *RESIDUAL)
        )
        return choice

    def _representation(self) -> tuple[str, Representation]:
        if isinstance(self.representation, ExploratoryProjectionPursuit):
            return "pursuit", self.representation.represent
        known = REPRESENTATIONS
        label = one_of("representation", self.representation, tuple(known))
        return label, known[label]

    def _search(self, shape: Shape) -> Tuning:
        """The solver's starting point and stages."""
        recipe = SOLVERS[one_of("solver", self.solver, tuple(SOLVERS))].tuning(shape)
        if self.penalty is None:
            return recipe
        weights = stage("penalty_weight", 0.01, 0.1, 1.0)
        return recipe._replace(stages=[*recipe.stages, weights])

    def _settings(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in _RANGES}
        settings: dict[str, Any] = {
            name: in_range(name, value, *_RANGES[name])
            for name, value in given.items()
            if not is_auto(value)
        }
        if "batch_size" in settings:
            settings["batch_size"] = whole("batch_size", self.batch_size, 10**6)
        if len(self._layers) > 8:
            raise OptionError(f"hidden may list up to 8 layers, not {len(self._layers)}.")
        return settings | {
            "hidden": tuple(whole("A hidden layer's width", width, 8192) for width in self._layers),
            "activation": one_of("activation", self.activation, ACTIVATIONS),
            "loss": one_of("loss", self.loss, LOSSES),
        }

    @property
    def _layers(self) -> list[Any]:
        return list(np.atleast_1d(np.array(self.hidden, object)))

    def _noise(self, data: TrainingSet, label: str) -> dict[str, Any]:
        if is_auto(self.noise):
            return {}
        if not isinstance(self.noise, Mapping) and np.array(self.noise, object).ndim == 0:
            return {"noise": in_range("noise", self.noise, 0, 1e6)}
        one_of("With noise for each column, representation", label, _BY_COLUMN)
        levels = _noise_by_column(self.noise, data.schema.names)
        return {"noise": tuple(levels[j] for j in design_step(fit_design(data)).source)}

    def _extras(self, data: TrainingSet, label: str) -> dict[str, Any]:
        """The penalty and the recurrence, which only some networks can have."""
        penalty = one_of("penalty", self.penalty, (None, *INDICES))
        steps = whole("recurrent_steps", self.recurrent_steps, len(data.schema.names))
        extras = {"penalty": penalty, "recurrent_steps": steps}
        if self.loss == "squared_single" and data.target.outputs > 2:
            raise OptionError('loss="squared_single" needs two classes: use loss="squared".')
        if (penalty or steps > 1) and not (self.solver in ("adam", "bfgs") and self._layers):
            raise OptionError("penalty and recurrent_steps need a hidden layer, and adam or bfgs.")
        if steps > 1:
            one_of("With recurrent_steps, representation", label, _BY_COLUMN)
            _check_lags(data, len(self._layers), penalty)
        if penalty and not is_auto(self.penalty_weight):
            extras["penalty_weight"] = in_range("penalty_weight", self.penalty_weight, -1e6, 1e6)
        return extras


class EnsembleClassifier(Classifier, EnsembleEstimator):
    __doc__ = EnsembleEstimator.__doc__


class EnsembleRegressor(Regressor, EnsembleEstimator):
    __doc__ = EnsembleEstimator.__doc__


def _noise_by_column(noise: Any, names: tuple[str, ...]) -> list[float]:
    if hasattr(noise, "items"):
        given = dict(noise.items())
        if unknown := given.keys() - set(names):
            raise OptionError(f"noise names {unknown.pop()!r}, which is not a column.")
        noise = [given.get(name, 0.0) for name in names]
    if len(noise) != len(names):
        raise OptionError(f"noise lists {len(noise)} levels, but there are {len(names)} columns.")
    return [in_range(f"The noise of {n!r}", x, 0, 1e6) for n, x in zip(names, noise, strict=True)]


def _check_lags(data: TrainingSet, layers: int, penalty: str | None) -> None:
    if layers > 1 or penalty:
        raise OptionError("A recurrent network has one hidden layer, and takes no penalty.")
    features = design_step(fit_design(data)).source.tolist()
    if not data.schema.all_numbers or features != list(range(len(data.schema.names))):
        raise OptionError(
            "With recurrent_steps the columns must be the lags of one series, oldest first: "
            "all numbers, none constant, and without gaps."
        )
