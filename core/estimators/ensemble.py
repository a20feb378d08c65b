"""One bootstrap ensemble on one representation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from inspect import signature
from os import PathLike
from typing import Any, Self

import numpy as np

from demur.core.data.encoding import encode
from demur.core.data.validation import is_auto, one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.estimators.base import Classifier, Columns, ModelEstimator, Regressor
from demur.core.estimators.exploratory import ExploratoryProjectionPursuit
from demur.core.estimators.learner_settings import fixed_settings
from demur.core.estimators.shared_docs import (
    CLASSIFIER_ATTRIBUTES,
    COMMON_ATTRIBUTES,
    COMMON_PARAMETERS,
    ENCODER_PARAMETER,
)
from demur.core.free_text.embedded import ENCODED
from demur.core.representations.base import Representation
from demur.core.tasks import Regression
from demur.core.training.bootstraps import RESIDUAL
from demur.core.training.encoding import named_encoder
from demur.core.training.plan import Plan
from demur.core.training.representations import REPRESENTATIONS
from demur.core.training.search import Recipe
from demur.core.training.shape import Shape
from demur.core.training.solvers import SOLVERS
from demur.core.training.stages import Stage, stage
from demur.core.training.train import train_model

_BOOTSTRAPS = (True, False, "subsample", "smoothed", *RESIDUAL)
# The indices differ in scale, so each of these weights is tried.
_PENALTY_WEIGHT_STAGES = [stage("penalty_weight", weight) for weight in (0.01, 0.1, 1.0)]
_MOST_RESTARTS = 100  # far beyond any gain, so more is surely a mistake

MONOTONIC_PARAMETER = """monotonic : dict, optional
        By column name or position, the one of two classes that a higher value never makes less
        likely, with all else equal, as in {"debt": "bad"}. For regression give "up" or "down". It
        holds for any row, and only the ensemble at rank 1 then answers."""

_PARAMETERS = f"""representation : str or ExploratoryProjectionPursuit, default="standard"
        The features that the members read, such as "standard", "scaled", "ranks", "bins",
        "sphered" or "laplace". "raw" keeps the columns' units. docs/default-model.md lists all.
    solver : {{"adam", "bfgs", "ridge", "trees", "boosting"}}, default="adam"
        What a member is: a network trained by Adam or by BFGS, a ridge regression, randomised trees
        or boosted trees. BFGS suits small networks on few rows. A setting that the solver would
        ignore is an error.
    n_members : int, default=30
        The number of members, each trained on its own resample of the rows.
    n_restarts : int, default=1
        The number of fits, from different random starts, whose mean is one member.
    bootstrap : bool or str, default=True
        What each member trains on. True draws rows with replacement, "subsample" draws them
        without, and "smoothed" also moves each drawn row a little. For regression, "residual" and
        "smoothed_residual" give every row a fitted value plus a resampled residual. False takes
        the rows as they are. These last three leave no rows out of bag, so the model rejects only
        unfamiliar rows until you `calibrate` it on fresh ones.
    hidden : tuple of int, default=(64,)
        The width of each hidden layer of a network.
    activation : {{"relu", "tanh", "logistic"}}, default="relu"
        The function of its hidden units.
    loss : {{"log", "squared", "squared_single"}}, default="log"
        The loss of a network for classes. "squared" gives each class a logistic output, and
        "squared_single" gives two classes one. For regression the loss is squared.
    noise : float, list, dict or "auto", default="auto"
        The standard deviation of the noise that is added to a network's inputs in training. A list,
        or a dict by name, sets it for each column.
    weight_decay : float or "auto", default="auto"
        The penalty on large weights: AdamW's decay, or the squared penalty of BFGS or ridge.
    column_decay : float or "auto", default="auto"
        For Adam, a group lasso on each input's weights, which fades out useless inputs.
    epochs : float or "auto", default="auto"
        The number of passes over the rows, or of iterations for BFGS.
    batch_size : int or "auto", default="auto"
        The number of rows in each of Adam's steps.
    learning_rate : float or "auto", default="auto"
        The peak of Adam's schedule, or the shrinkage of each boosted tree.
    initial_range : float or "auto", default="auto"
        The bound on a network's uniform initial weights. "auto" is one over the root of the number
        of a unit's inputs.
    penalty : str, optional
        A projection index for which the first hidden layer is rewarded: "bcm", "skewness1",
        "skewness2", "kurtosis1", "kurtosis2" or "negentropy".
    penalty_weight : float or "auto", default=0.1
        The weight of that index against the loss.
    recurrent_steps : int, default=1
        Above 1, each row is the lags of one series, oldest first. The single hidden layer slides a
        window along them in so many steps, and also reads its own previous activity.
    {MONOTONIC_PARAMETER}
    {ENCODER_PARAMETER}
        The representation must then be "encoder", "encoder_kernel" or "encoder_joint".
    {COMMON_PARAMETERS}"""


class EnsembleEstimator(ModelEstimator):
    """The settings and the training that `EnsembleClassifier` and `EnsembleRegressor` share."""

    # A subclass need not offer these settings.
    monotonic: Mapping[str | int, Any] | None = None
    encoder: str | PathLike[str] | None = None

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
        use: Columns | None = None,
        monotonic: Mapping[str | int, Any] | None = None,
        encoder: str | PathLike[str] | None = None,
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
        self.use = use
        self.monotonic = monotonic
        self.encoder = encoder

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        X_unlabelled: Any = None,
        time: Any = None,
    ) -> Self:
        """Train the members and the guard, and set the thresholds on out-of-bag answers.

        Parameters
        ----------
        X : array, data frame, or list of lists or dicts
            The rows, with text, dates and missing values as they are.
        y : array of shape (n_rows,)
            Their labels, or their values for regression.
        sample_weight : array of shape (n_rows,), optional
            How much each row counts in training. The reported figures count each row once.
        groups : array of shape (n_rows,) or str, optional
            Each row's group, or the name of the column that has it. A group's rows stay together,
            so that the figures hold for new groups. By default groups are looked for.
        X_unlabelled : array, data frame, or list of lists or dicts, optional
            Further rows, which inform a `penalty` or an exploratory `representation`.
        time : str or int, optional
            The time column, in place of the setting `time`.

        Returns
        -------
        self
            The fitted estimator, whose model is `model_`.

        Examples
        --------
        >>> len(estimator.fit(X, y).model_.ensembles)
        1
        """
        data = self._training_set(X, y, groups, time, sample_weight=sample_weight)
        if X_unlabelled is not None:
            if self.penalty is None and isinstance(self.representation, str):
                raise OptionError("X_unlabelled has no effect without a penalty or a pursuit.")
            data = replace(data, unlabelled=encode(data.schema, X_unlabelled) or None)
        bootstrap = self._bootstrap()
        if bootstrap in RESIDUAL and not isinstance(data.target, Regression):
            raise OptionError('Only regression has residuals: use bootstrap="smoothed".')
        plan = Plan(
            recipes=self.sole_recipe,
            n_members=self.n_members,
            bootstrap=bootstrap,
            dials=self._dials(),
            seed=self._seed(),
            n_jobs=self.n_jobs,
            encoder=named_encoder(self.encoder),
            monotonic=self.monotonic,
        )
        return self._adopt(train_model(data, plan))

    def sole_recipe(self, data: TrainingSet) -> dict[str, Recipe]:
        """Return the recipes of a model of this ensemble alone, named after its representation."""
        recipe = self.recipe(data)
        if data.embeddings and recipe.label not in ENCODED:
            raise OptionError(
                f"The representation {recipe.label!r} does not read the encoder. Choose one of "
                f"{', '.join(ENCODED)}."
            )
        return {recipe.label: recipe}

    def recipe(self, data: TrainingSet) -> Recipe:
        """Check the settings, and return a recipe that searches over those left at "auto"."""
        label, representation = self._representation()
        solver = SOLVERS[one_of("solver", self.solver, tuple(SOLVERS))]
        tuning = solver.tuning
        if label in ENCODED and solver.tuning_for_embeddings:
            tuning = solver.tuning_for_embeddings
        learner, stages = tuning(Shape.of(data))
        if self.penalty is not None:
            stages = [*stages, *_PENALTY_WEIGHT_STAGES]
        settings = fixed_settings(vars(self), data, label)
        self._refuse_ignored_settings(data)
        learner_fields = {field.name for field in fields(learner)}
        fixed = {name: value for name, value in settings.items() if name in learner_fields}
        return Recipe(
            label,
            representation,
            replace(learner, **fixed),
            _stages_without(stages, fixed),
            restarts=whole("n_restarts", self.n_restarts, _MOST_RESTARTS),
            smoothed=self._bootstrap() == "smoothed",
        )

    def _refuse_ignored_settings(self, data: TrainingSet) -> None:
        """Raise an `OptionError` if the user changed a setting that would have no effect."""
        why_ignored = dict.fromkeys(SOLVERS[self.solver].ignores, f"solver={self.solver!r}")
        if self.penalty is None:
            why_ignored["penalty_weight"] = "no penalty"
        if isinstance(data.target, Regression) and self.loss != "squared":
            why_ignored["loss"] = "regression, whose loss is squared"
        parameters = signature(type(self)).parameters
        for name, reason in why_ignored.items():
            if name not in parameters:  # a subclass need not offer every setting
                continue
            value = getattr(self, name)
            is_off = is_auto(value) or not np.any(value)  # such as no noise, which is what it gets
            if not is_off and not np.array_equal(value, parameters[name].default):
                raise OptionError(f"{name} has no effect with {reason}. Leave it out.")

    def _bootstrap(self) -> bool | str:
        """Return the checked setting `bootstrap`."""
        choice: bool | str = one_of("bootstrap", self.bootstrap, _BOOTSTRAPS)
        return choice

    def _representation(self) -> tuple[str, Representation]:
        """Return the name of the chosen representation, and the function that fits it."""
        if isinstance(self.representation, ExploratoryProjectionPursuit):
            return "pursuit", self.representation.represent
        label = one_of("representation", self.representation, tuple(REPRESENTATIONS))
        return label, REPRESENTATIONS[label]


def _stages_without(stages: Sequence[Stage], fixed: Collection[str]) -> list[Stage]:
    """Take the `fixed` settings out of a search, and drop the stages that then change nothing."""
    free_stages = (each.without(fixed) for each in stages)
    return [each for each in free_stages if each.ladders]


class EnsembleClassifier(Classifier, EnsembleEstimator):
    __doc__ = f"""One ensemble of classifiers, which rejects rows on which its members disagree.

    By default the members are networks, each trained on a bootstrap sample with input noise and
    weight decay. Settings left at "auto" are sized by the data, or chosen by the ensemble's
    out-of-bag loss. Fit it alone, add it to a model, or list it in an `ICMClassifier`.

    Parameters
    ----------
    {_PARAMETERS}

    Attributes
    ----------
    {CLASSIFIER_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from demur import EnsembleClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> estimator = EnsembleClassifier(hidden=(16,), noise=0.3, n_members=10, random_state=0)
    >>> estimator.fit(X, y).decide([[5.0, 3.4, 1.5, 0.2]]).label.tolist()
    [0]
    >>> estimator.model_.ensembles["standard"].settings["noise"]
    0.3
    """


class EnsembleRegressor(Regressor, EnsembleEstimator):
    __doc__ = f"""One ensemble of regressors, which rejects rows on which its members disagree.

    By default the members are networks, each trained on a bootstrap sample with input noise and
    weight decay. Settings left at "auto" are sized by the data, or chosen by the ensemble's
    out-of-bag loss. Fit it alone, add it to a model, or list it in an `ICMRegressor`.

    Parameters
    ----------
    {_PARAMETERS}

    Attributes
    ----------
    {COMMON_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from demur import EnsembleRegressor
    >>> X, y = make_friedman1(100, n_features=5, noise=1, random_state=0)
    >>> estimator = EnsembleRegressor("scaled", solver="boosting", n_members=10, random_state=0)
    >>> decision = estimator.fit(X, y).decide(X[:3])
    >>> (decision.lower < decision.upper).tolist()
    [True, True, True]
    """
