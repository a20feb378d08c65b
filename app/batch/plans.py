"""The options of `demur train` that take some reading."""

from collections.abc import Callable, Mapping, Sequence

from demur.core.data.cells import as_number
from demur.core.data.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Recipe


def parse_costs(pairs: Sequence[str]) -> dict[str, float]:
    costs = {}
    for pair in pairs:
        label, _, cost = pair.rpartition("=")
        number = as_number(cost)
        if not label or number is None:
            raise OptionError(f"--cost takes CLASS=NUMBER, such as bad=10, not {pair!r}.")
        costs[label] = number
    return costs


def recipes_for(
    representation: str | None, solver: str | None
) -> Callable[[TrainingSet], Mapping[str, Recipe]]:
    """The default model's ensembles, or a single one."""
    if representation is None:
        if solver:
            raise OptionError("--solver is for a single ensemble: give --ensemble too.")
        return default_recipes
    from demur.core.estimators.ensemble import EnsembleEstimator

    estimator = EnsembleEstimator(representation, solver=solver or "adam")
    return lambda data: {representation: estimator.recipe(data)}
