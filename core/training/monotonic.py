"""Prepare training for monotonic effects, and refuse the settings that could not keep to them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.datasets.dependence import find_column
from demur.core.datasets.monotonic import Monotonic
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.representations.base import Represented
from demur.core.training.search import Recipe

# Each of their features rises with one column. The others mix the columns, or measure distances.
_REPRESENTATIONS = ("standard", "scaled", "selected", "ranks", "bins", "raw", "encoder_joint")


def checked_effects(data: TrainingSet, effects: Any) -> Monotonic | None:
    """Check a user's `monotonic` against the training set. Return None if it names no column."""
    if not isinstance(effects, Mapping | None):
        raise OptionError(
            "monotonic must give an effect by column, such as {'debt': 'bad'} for classes or "
            f"{{'area': 'up'}} for regression, not {effects!r}."
        )
    if not effects:
        return None
    if data.schema.signal:
        raise OptionError("monotonic is for tables, and not for signals.")
    by_name: dict[str, Any] = {}
    for column, effect in effects.items():
        name = _input_name(data, column)
        if name in by_name:
            raise OptionError(f"monotonic names {name!r} twice. Give it one effect.")
        by_name[name] = effect
    return Monotonic.of(by_name, data.schema, data.target)


def _input_name(data: TrainingSet, column: Any) -> str:
    """Return the name of the input that the user gave by name, or by position in their rows."""
    names = data.schema.training_names
    key = int(column) if isinstance(column, np.integer) else column
    name = key if key in data.left_out else names[find_column(names, "monotonic", key)]
    if name not in data.schema.input_names:
        raise OptionError(
            f"monotonic names {name!r}, which is not among the inputs, so it has no effect. If it "
            "was taken for an identifier or a group, `use`, or --use, makes it an input."
        )
    return str(name)


def picks_situation(monotonic: Monotonic, data: TrainingSet) -> bool:
    """Say whether a monotonic column is the time, or helps to name the entity.

    Raising it could then hand a row to another situation's ensembles, so there may be only one.
    """
    ties = {data.schema.names[j] for j in data.entity_columns} | {data.dependence.time}
    return not ties.isdisjoint(monotonic.effects)


def check_recipes(recipes: Mapping[str, Recipe]) -> None:
    """Refuse a user's own ensembles unless all of them can be trained to be monotonic."""
    for name, recipe in recipes.items():
        if recipe.label not in _REPRESENTATIONS:
            raise OptionError(
                f"The representation {recipe.label!r} cannot keep to monotonic effects. Use one of "
                f"{', '.join(_REPRESENTATIONS)}."
            )
        if not recipe.learner.can_be_monotonic:
            raise OptionError(
                f"The ensemble {name!r} cannot keep to monotonic effects. Use the solver trees or "
                "boosting, or adam with the activation relu and no recurrent steps."
            )


def under_effects(recipe: Recipe, monotonic: Monotonic) -> Recipe:
    """Return the recipe with a representation that passes the effects on to its members."""

    def represent(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
        directions = monotonic.directions(data.schema, data.target)
        return recipe.representation(data, replace(design, column_directions=directions), rng)

    return replace(recipe, representation=represent)
