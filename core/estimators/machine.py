"""The Integrated Classification Machine, and its twin for regression."""

from collections.abc import Collection, Mapping, Sequence
from inspect import signature
from os import PathLike
from typing import Any, Self

from demur.core.calibration.dials import dial_entries
from demur.core.data.validation import is_auto, one_of
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.base import check_ensemble_name
from demur.core.errors import OptionError
from demur.core.estimators.base import Classifier, Columns, ModelEstimator, Regressor
from demur.core.estimators.ensemble import MONOTONIC_PARAMETER, EnsembleEstimator
from demur.core.estimators.shared_docs import (
    CLASSIFIER_ATTRIBUTES,
    COMMON_ATTRIBUTES,
    COMMON_PARAMETERS,
    ENCODER_PARAMETER,
)
from demur.core.training.encoding import named_encoder
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Recipe
from demur.core.training.train import train_model


class MachineEstimator(ModelEstimator):
    """The settings and the training that `ICMClassifier` and `ICMRegressor` share."""

    def __init__(
        self,
        signal: bool = False,
        reject_rate: float | str = "auto",
        max_error: float | None = None,
        strategy: str = "cra",
        ensembles: Any = "auto",
        committee: bool = True,
        n_members: int | str = "auto",
        costs: Mapping[Any, float] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        max_miss: Mapping[Any, float] | None = None,
        time: str | int | None = None,
        independent: bool = False,
        cascade: bool = True,
        bootstrap: bool | str = "auto",
        prose: Collection[str] | str = "auto",
        channels: Sequence[str] | None = None,
        use: Columns | None = None,
        monotonic: Mapping[str | int, Any] | None = None,
        encoder: str | PathLike[str] | None = None,
    ) -> None:
        self.signal = signal
        self.reject_rate = reject_rate
        self.max_error = max_error
        self.strategy = strategy
        self.ensembles = ensembles
        self.committee = committee
        self.n_members = n_members
        self.costs = costs
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.max_miss = max_miss
        self.time = time
        self.independent = independent
        self.cascade = cascade
        self.bootstrap = bootstrap
        self.prose = prose
        self.channels = channels
        self.use = use
        self.monotonic = monotonic
        self.encoder = encoder

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Train the ensembles and the guard, and set the thresholds on out-of-bag answers.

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
        time : str or int, optional
            The time column, in place of the setting `time`.

        Returns
        -------
        self
            The fitted estimator, whose model is `model_`.

        Raises
        ------
        CertificateError
            If the held-out rows cannot show `max_error` or `max_miss`. It says what they could.

        Examples
        --------
        >>> estimator.fit(X, y).model_.policy.leader
        'committee'
        """
        data = self._training_set(
            X,
            y,
            groups,
            time,
            sample_weight=sample_weight,
            signal=bool(self.signal),
            prose=self._free_text_columns(),
            channels=self._channel_names(),
        )
        plan = Plan(
            recipes=default_recipes if self.ensembles == "auto" else self._listed_recipes,
            n_members=self.n_members,
            bootstrap=one_of("bootstrap", self.bootstrap, ("auto", True, "subsample")),
            committee=self.committee,
            cascade=bool(self.cascade),
            strategy=self.strategy,
            costs=self.costs,
            dials=self._dials(),
            seed=self._seed(),
            n_jobs=self.n_jobs,
            encoder=named_encoder(self.encoder),
            monotonic=self.monotonic,
        )
        return self._adopt(train_model(data, plan))

    def _free_text_columns(self) -> Collection[str] | None:
        """Return the columns that `prose` names, or None if they are to be looked for."""
        if is_auto(self.prose):
            return None
        return [self.prose] if isinstance(self.prose, str) else self.prose

    def _channel_names(self) -> tuple[str, ...]:
        """Return the names in `channels`, which may also be one text such as "Z,N,E"."""
        if self.channels is None:
            return ()
        if isinstance(self.channels, str):
            return tuple(self.channels.split(","))
        return tuple(str(channel) for channel in self.channels)

    def _listed_recipes(self, data: TrainingSet) -> dict[str, Recipe]:
        """Check the user's own `ensembles`, and return the recipe of each by its name."""
        try:
            by_name = dict(self.ensembles)
        except (TypeError, ValueError):
            by_name = {}
        are_ensembles = all(isinstance(entry, EnsembleEstimator) for entry in by_name.values())
        if not by_name or not are_ensembles or len(by_name) < len(self.ensembles):
            raise OptionError(
                'ensembles must be "auto", or a list of (name, EnsembleClassifier or '
                "EnsembleRegressor) with distinct names."
            )
        for name in by_name:
            check_ensemble_name(name)
            if getattr(by_name[name], "monotonic", None):
                raise OptionError(f"Give monotonic to the whole model, and not to {name!r}.")
        return {name: estimator.recipe(data) for name, estimator in by_name.items()}


_DIAL_PARAMETERS = dial_entries(signature(MachineEstimator).parameters).replace("\n", "\n    ")
_PARAMETERS = f"""signal : bool, default=False
        Read each row as one waveform, so that `X` is [rows, samples] or [rows, channels, samples].
    {_DIAL_PARAMETERS}
    costs : dict of label to float, optional
        How many times more it costs to miss a class. It is for classification, where it moves the
        labels and leaves the probabilities alone.
    strategy : {{"cra", "wta", "weighted"}}, default="cra"
        Which of the ensembles that accept a row answers it: the first in rank order, the most
        confident by its own standards, or a blend of them all.
    ensembles : "auto" or list of (str, estimator), default="auto"
        The ensembles to train. "auto" chooses networks, trees and ridge regressions to suit the
        data. Otherwise list your own by name, as unfitted `EnsembleClassifier`, `EnsembleRegressor`
        or `ProjectionPursuitRegressor`. They all get this estimator's members and resamples.
    committee : bool, default=True
        Add a weighted blend of the ensembles, which ranks before them.
    cascade : bool, default=True
        Let cheap ensembles answer first, on rows where the committee would agree, which saves
        time. It needs the committee and the strategy "cra".
    n_members : int or "auto", default="auto"
        The number of members in each ensemble, each trained on its own resample of the rows.
        "auto" is 30, or 16 beyond 5,000 rows.
    bootstrap : {{"auto", True, "subsample"}}, default="auto"
        Whether members draw their rows with replacement (True) or without ("subsample"). "auto"
        subsamples beyond 5,000 rows, and for a classifier under 1,200 rows or groups, or with an
        encoder.
    prose : list of str or "auto", default="auto"
        The columns that hold free text. "auto" takes those whose cells mostly differ and hold
        several words.
    {ENCODER_PARAMETER}
    channels : list of str, optional
        With `signal`, the name of each channel.
    {MONOTONIC_PARAMETER}
    {COMMON_PARAMETERS}"""


class ICMClassifier(Classifier, MachineEstimator):
    __doc__ = f"""A classifier that rejects the rows that it would likely get wrong.

    This is the Integrated Classification Machine. It trains ensembles on several representations
    of the rows, blends them into a committee, and adds a guard against unfamiliar rows. Its
    settings and thresholds are chosen on rows that members left out, so it needs no tuning and no
    validation set. Use `decide`, since `predict` does not mark the rejected rows.

    Parameters
    ----------
    {_PARAMETERS}

    Attributes
    ----------
    {CLASSIFIER_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from demur import ICMClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> estimator = ICMClassifier(reject_rate=0.1, n_members=10, random_state=0).fit(X, y)
    >>> decision = estimator.decide([[5.0, 3.4, 1.5, 0.2], [500, 340, 150, 20]])
    >>> decision.rejected.tolist()
    [False, True]
    >>> decision.label[~decision.rejected].tolist()
    [0]
    """


class ICMRegressor(Regressor, MachineEstimator):
    __doc__ = f"""A regressor that gives 90% intervals, and rejects the rows that it is unsure of.

    It trains ensembles on several representations of the rows, blends them into a committee, and
    adds a guard against unfamiliar rows. Its settings, intervals and thresholds are chosen on rows
    that members left out, so it needs no tuning and no validation set. Use `decide`, since
    `predict` does not mark the rejected rows.

    Parameters
    ----------
    {_PARAMETERS}

    Attributes
    ----------
    {COMMON_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from demur import ICMRegressor
    >>> X, y = make_friedman1(100, n_features=5, noise=1, random_state=0)
    >>> estimator = ICMRegressor(n_members=10, random_state=0).fit(X, y)
    >>> decision = estimator.decide(X[:3])
    >>> (decision.lower < decision.upper).tolist()
    [True, True, True]
    """
