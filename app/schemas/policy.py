"""A model's policy, and the requests that calibrate it or set it by hand."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, create_model

from demur.app.schemas.base import Label, LongList, ReplyModel, RequestModel
from demur.core.calibration.dials import Dial, DialForm, Dials

# This repeats a type of `core`, whose module imports NumPy. A test keeps them the same.
Strategy = Literal["cra", "wta", "weighted"]

# A policy is described and changed under the same names.
_ORDER = "Every ensemble's name, from the first rank to the last."
_THRESHOLDS = "The CONF that each ensemble needs to accept a row."
_FLOOR = "The top probability that an answer needs."
_STRATEGY = "Who answers: the first to accept, the surest, or a blend of those that accept."
_COSTS = "What missing each class costs. An absent class costs 1."
_CLASS_WEIGHTS = "Further factors on the costs, which calibration sets to meet `max_miss`."
_ULTIMATE = "The ensemble that answers when none accepts."
_GUARD = "Whether unfamiliar rows are rejected."
_PRIORS = "Each ensemble's prior in a blend. An absent ensemble has 1."
_TEMPERATURE = "A blend weighs each ensemble by its prior times exp(-variance / temperature)."

_JSON_TYPES: dict[DialForm, Any] = {
    "number": float,
    "number_or_auto": float | Literal["auto"],
    "by_class": dict[str, float],
    "number_or_by_ensemble": float | dict[str, float],
}


class Policy(ReplyModel):
    """Everything about a decision that can change without training."""

    order: list[str] = Field(description=_ORDER)
    thresholds: dict[str, float] = Field(description=_THRESHOLDS)
    floor: float = Field(description=_FLOOR)
    strategy: Strategy = Field(description=_STRATEGY)
    costs: dict[str, float] = Field(description=_COSTS)
    ultimate: str | None = Field(description=_ULTIMATE)
    guard: bool = Field(description=_GUARD)
    priors: dict[str, float] = Field(description=_PRIORS)
    temperature: float = Field(description=_TEMPERATURE)
    class_weights: dict[str, float] = Field(description=_CLASS_WEIGHTS)
    early: dict[str, float] = Field(
        description="The cascade's ensembles, with the top probability or CONF that each needs."
    )
    hands_over: bool = Field(
        default=True, description="False if rank 1 answers alone, as monotonic effects require."
    )


class PolicyChange(RequestModel):
    """Some of a policy's fields, to be set by hand. Absent fields stay as they are."""

    order: LongList[str] | None = Field(default=None, description=_ORDER)
    thresholds: dict[str, float] | None = Field(default=None, description=_THRESHOLDS)
    floor: float | None = Field(default=None, description=_FLOOR)
    strategy: Strategy | None = Field(default=None, description=_STRATEGY)
    costs: dict[str, float] | None = Field(default=None, description=_COSTS)
    class_weights: dict[str, float] | None = Field(default=None, description=_CLASS_WEIGHTS)
    ultimate: str | None = Field(default=None, description=f"{_ULTIMATE} null takes it away.")
    guard: bool | None = Field(default=None, description=_GUARD)
    priors: dict[str, float] | None = Field(default=None, description=_PRIORS)
    temperature: float | None = Field(default=None, description=_TEMPERATURE)


def _dial_field(dial: Dial) -> Any:
    """Return the type and the default with which a request takes a dial."""
    return _JSON_TYPES[dial.form] | None, Field(default=None, description=dial.description)


if TYPE_CHECKING:  # a type checker cannot follow a base class that is made at run time
    _DialFields = RequestModel
else:
    _DialFields = create_model(
        "DialFields",
        __base__=RequestModel,
        **{dial.name: _dial_field(dial) for dial in Dials.declared()},
    )


class Calibration(_DialFields):
    """A dial to turn, and any rows to set it on. A certificate needs fresh, labelled rows."""

    rows: LongList[dict[str, Any] | list[Any]] | None = Field(
        default=None, description="The rows to calibrate on, as in a prediction."
    )
    labels: LongList[Label] | None = Field(default=None, description="Each row's true label.")
    groups: str | LongList[str | int] | None = Field(
        default=None, description="Each row's group, or the column of the rows that holds it."
    )
    independent: bool = Field(
        default=False, description="Nothing ties the rows, to each other or to training."
    )
    fresh: bool = Field(
        default=False, description="No ensemble was trained on them, whatever it seems."
    )
    per_group: bool = Field(default=False, description="Turn the dial of decisions on groups.")
    from_log: bool = Field(
        default=False,
        description="Go by the latest logged rows that have outcomes. With no dial, restore the "
        "promise by rejecting more.",
    )

    def dials(self) -> Dials:
        """Return the dials that the request turns."""
        return Dials(**self.model_dump(include=set(Dials.names())))
