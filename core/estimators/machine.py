"""The Integrated Classification Machine, and its twin for regression."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from demur.core.calibration.dials import Dials
from demur.core.data.validation import is_auto, one_of
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.base import check_ensemble_name
from demur.core.errors import OptionError
from demur.core.estimators.base import Classifier, ModelEstimator, Regressor
from demur.core.estimators.ensemble import EnsembleEstimator
from demur.core.training.machine import train_model
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Recipe


class MachineEstimator(ModelEstimator):
    """Many ensembles, their committee, a novelty guard, and a policy set out of bag.

    docs/python.md describes each setting. The fitted `Model` is `model_`.
    """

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """`groups` and `time` say what ties the rows together. By default, that is looked for."""
        prose = [self.prose] if isinstance(self.prose, str) else self.prose
        channels = self.channels.split(",") if isinstance(self.channels, str) else self.channels
        reading = {
            "signal": bool(self.signal),
            "prose": None if is_auto(self.prose) else prose,
            "channels": () if channels is None else tuple(map(str, channels)),
        }
        data = self._training_set(X, y, groups, time, sample_weight=sample_weight, **reading)
        rate: Any = None if is_auto(self.reject_rate) else self.reject_rate
        plan = Plan(
            default_recipes if self.ensembles == "auto" else self._recipes,
            self.n_members,
            one_of("bootstrap", self.bootstrap, ("auto", True, "subsample")),
            committee=self.committee,
            cascade=bool(self.cascade),
            strategy=self.strategy,
            costs=self.costs,
            dials=Dials(rate, self.max_error, self.max_miss),
            seed=self._seed(),
            n_jobs=self.n_jobs,
        )
        return self._adopt(train_model(data, plan))

    def _recipes(self, data: TrainingSet) -> dict[str, Recipe]:
        try:
            named = dict(self.ensembles)
        except (TypeError, ValueError):
            named = {}
        sound = named and all(isinstance(one, EnsembleEstimator) for one in named.values())
        if not sound or len(named) < len(self.ensembles):
            raise OptionError(
                'ensembles must be "auto", or a list of (name, EnsembleClassifier or '
                "EnsembleRegressor) with distinct names."
            )
        for name in named:
            check_ensemble_name(name)
        return {name: one.recipe(data) for name, one in named.items()}


class ICMClassifier(Classifier, MachineEstimator):
    __doc__ = MachineEstimator.__doc__


class ICMRegressor(Regressor, MachineEstimator):
    __doc__ = MachineEstimator.__doc__
