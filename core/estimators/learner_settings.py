"""Check the settings that a user fixed for an ensemble's learner."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.data.validation import in_range, is_auto, one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.kernels.indices import INDICES
from demur.core.kernels.network import ACTIVATIONS
from demur.core.learners.networks import LOSSES
from demur.core.representations.design import design_step, fit_design
from demur.core.training.solvers import SOLVERS

# These limits lie far beyond any useful value. They only catch mistakes before the wait.
_RANGES = {
    "weight_decay": (0, 1e6),
    "column_decay": (0, 1e3),
    "epochs": (1e-3, 1e7),
    "batch_size": (1, 1e6),
    "learning_rate": (1e-9, 10),
    "initial_range": (1e-6, 100),
}
_NOISE_RANGE = (0, 1e6)
PENALTY_WEIGHT_RANGE = (-1e6, 1e6)
_LARGEST_BATCH = 10**6
_MOST_LAYERS = 8
_WIDEST_LAYER = 8192

_BY_COLUMN = ("raw", "scaled", "standard", "ranks")  # each of their features stems from one column


def fixed_settings(
    params: Mapping[str, Any], data: TrainingSet, representation: str
) -> dict[str, Any]:
    """Return the checked values of those learner's settings in `params` that are not "auto".

    `params` are an ensemble estimator's settings, and `representation` names its representation.
    """
    settings = _numbers(params) | _architecture(params)
    if not is_auto(params["noise"]):
        settings["noise"] = _noise(params["noise"], data, representation)
    return settings | _penalty_and_recurrence(params, data, representation)


def _numbers(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that are single numbers, leaving out those at "auto"."""
    numbers: dict[str, Any] = {
        name: in_range(name, params[name], low, high)
        for name, (low, high) in _RANGES.items()
        if not is_auto(params[name])
    }
    if "batch_size" in numbers:
        numbers["batch_size"] = whole("batch_size", params["batch_size"], _LARGEST_BATCH)
    return numbers


def _architecture(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return a network's layer widths, activation and loss."""
    layers = _layers(params["hidden"])
    if len(layers) > _MOST_LAYERS:
        raise OptionError(f"hidden may list up to {_MOST_LAYERS} layers, not {len(layers)}.")
    return {
        "hidden": tuple(whole("A hidden layer's width", width, _WIDEST_LAYER) for width in layers),
        "activation": one_of("activation", params["activation"], ACTIVATIONS),
        "loss": one_of("loss", params["loss"], LOSSES),
    }


def _layers(hidden: Any) -> list[Any]:
    """Return the unchecked widths in `hidden`, which may also be a single number."""
    return list(np.atleast_1d(np.array(hidden, object)))


def _noise(noise: Any, data: TrainingSet, representation: str) -> float | tuple[float, ...]:
    """Return one level of input noise, or one for each feature if it was given by column."""
    is_one_level = not isinstance(noise, Mapping) and np.array(noise, object).ndim == 0
    if is_one_level:
        return in_range("noise", noise, *_NOISE_RANGE)
    one_of("With noise for each column, representation", representation, _BY_COLUMN)
    levels = _noise_by_column(noise, data.schema.names)
    return tuple(levels[column] for column in _column_of_each_feature(data))


def _noise_by_column(noise: Any, names: tuple[str, ...]) -> list[float]:
    """Return each column's noise, from a list or by name. A column that is not named gets none."""
    if hasattr(noise, "items"):
        by_name = dict(noise.items())
        if unknown := by_name.keys() - set(names):
            raise OptionError(f"noise names {unknown.pop()!r}, which is not a column.")
        noise = [by_name.get(name, 0.0) for name in names]
    if len(noise) != len(names):
        raise OptionError(f"noise lists {len(noise)} levels, but there are {len(names)} columns.")
    return [
        in_range(f"The noise of {name!r}", level, *_NOISE_RANGE)
        for name, level in zip(names, noise, strict=True)
    ]


def _penalty_and_recurrence(
    params: Mapping[str, Any], data: TrainingSet, representation: str
) -> dict[str, Any]:
    """Return the penalty and the recurrent steps, refusing a network that cannot have them."""
    penalty = one_of("penalty", params["penalty"], (None, *INDICES))
    steps = whole("recurrent_steps", params["recurrent_steps"], len(data.schema.names))
    if params["loss"] == "squared_single" and data.target.outputs > 2:
        raise OptionError('loss="squared_single" needs two classes: use loss="squared".')
    n_layers = len(_layers(params["hidden"]))
    has_hidden_layer = SOLVERS[params["solver"]].is_network and n_layers > 0
    if (penalty or steps > 1) and not has_hidden_layer:
        solvers = " or ".join(name for name, solver in SOLVERS.items() if solver.is_network)
        raise OptionError(f"penalty and recurrent_steps need a hidden layer, and {solvers}.")
    if steps > 1:
        one_of("With recurrent_steps, representation", representation, _BY_COLUMN)
        if n_layers > 1 or penalty:
            raise OptionError("A recurrent network has one hidden layer, and takes no penalty.")
        _check_lags(data)
    settings = {"penalty": penalty, "recurrent_steps": steps}
    weight = params["penalty_weight"]
    if penalty and not is_auto(weight):
        settings["penalty_weight"] = in_range("penalty_weight", weight, *PENALTY_WEIGHT_RANGE)
    return settings


def _check_lags(data: TrainingSet) -> None:
    """Refuse a table for a recurrent network unless each column becomes exactly one feature."""
    one_feature_each = _column_of_each_feature(data) == list(range(len(data.schema.names)))
    if not data.schema.all_numbers or not one_feature_each:
        raise OptionError(
            "With recurrent_steps the columns must be the lags of one series, oldest first: "
            "all numbers, none constant, and without gaps."
        )


def _column_of_each_feature(data: TrainingSet) -> list[int]:
    """Return the position of the column that each feature of the design matrix is made from."""
    return list(design_step(fit_design(data)).source.tolist())
