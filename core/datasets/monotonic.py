"""Monotonic effects: the way in which the answer may move as a column's value rises."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.cells import quoted
from demur.core.data.kinds import QuantityKind
from demur.core.data.schema import Schema
from demur.core.errors import OptionError
from demur.core.records import Record, require
from demur.core.tasks import Regression, Target

_FOR_VALUES = ("down", "up")


@dataclass(frozen=True)
class Monotonic(Record):
    """The columns whose effect on the answer goes one way only, with all else equal.

    Attributes
    ----------
    effects : dict
        By column, the class that a higher value never makes less likely. For regression it is
        "up" if a higher value never lowers the prediction, and "down" if it never raises it.
    """

    effects: dict[str, str]

    @classmethod
    def of(cls, effects: Mapping[str, Any], schema: Schema, target: Target) -> "Monotonic":
        """Check a user's effects, which are keyed by the exact names of the schema's columns."""
        if target.outputs > 2:
            raise OptionError(
                f"monotonic is for two classes or for regression, and there are {target.outputs} "
                f"classes: {target.listed}."
            )
        for name in effects:
            kind = schema.column_kinds[schema.names.index(name)]
            if not isinstance(kind, QuantityKind):
                raise OptionError(
                    f"monotonic names {name!r}, which is read as text, so its values have no "
                    "order. Write them as numbers, such as 0 and 1 for no and yes."
                )
        return cls({name: _checked(name, effect, target) for name, effect in effects.items()})

    def check(self, schema: Schema, target: Target) -> None:
        """Refuse effects from a file that name columns or classes which the model lacks."""
        require(self.effects.keys() <= set(schema.input_names), "monotonic must name inputs")
        choices = _choices(target)
        require(len(choices) == 2 and set(self.effects.values()) <= set(choices), "bad effects")

    def directions(self, schema: Schema, target: Target) -> Floats:
        """Return 1, -1 or 0 for each column, as the answer is to rise with it, fall, or is free.

        For classes, the answer is the probability of the second.
        """
        _, rising = _choices(target)
        signs = {name: 1.0 if effect == rising else -1.0 for name, effect in self.effects.items()}
        return np.array([signs.get(name, 0.0) for name in schema.names])

    def sentences(self, target: Target) -> list[str]:
        """Return a sentence on the effect of each column."""
        if isinstance(target, Regression):
            outcomes = {"up": "lowers the prediction", "down": "raises the prediction"}
        else:
            outcomes = {key: f"makes {key!r} less likely" for key in target.keys}
        return [
            f"With all else equal, a higher {name!r} never {outcomes[effect]}."
            for name, effect in self.effects.items()
        ]


def _choices(target: Target) -> tuple[str, ...]:
    """Return the effects that a column can have: that of a falling answer, then of a rising one."""
    return _FOR_VALUES if isinstance(target, Regression) else target.keys


def _checked(name: str, effect: Any, target: Target) -> str:
    """Return a column's effect as a model stores it. A class may be spelt as a label may."""
    if isinstance(target, Regression):
        if str(effect).lower() in _FOR_VALUES:
            return str(effect).lower()
        choices = "for regression it must be 'up' or 'down'"
    else:
        position = target.find(effect)
        if position is not None:
            return target.keys[position]
        choices = (
            "it must be the class that a higher value makes likelier: "
            f"{target.keys[0]!r} or {target.keys[1]!r}"
        )
    raise OptionError(f"monotonic gives {name!r} the effect {quoted(effect)}, but {choices}.")
