"""The shapes that only the OpenAPI document needs: errors and predictions."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from demur.core.data.target import Label


class Error(BaseModel):
    error: str = Field(description="What is wrong, where, and what to do.")
    code: str


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused."},
    503: {"model": Error, "description": "Overloaded, or the registry is away. Retry."},
}

Cell = float | str | bool | None


class RowsBody(BaseModel):
    rows: list[dict[str, Cell] | list[Cell]]


class Vote(BaseModel):
    name: str
    probabilities: dict[str, float] | None = None
    value: float | None = None
    variance: float | None
    conf: float | None
    threshold: float
    accepted: bool
    status: Literal["answered", "not_asked", "failed"]


class Weight(BaseModel):
    """A column, or for a signal the samples from `first` to `last`, counted from 0."""

    column: str | None = None
    value: Cell = None
    typical: Cell = None
    first: int | None = None
    last: int | None = None
    effect: float = Field(description="What it adds to the label's probability, or to the value.")


class Prediction(BaseModel):
    """A regression model gives value, lower and upper in place of label and probabilities."""

    label: Label | None = None
    probabilities: dict[str, float] | None = None
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    variance: float | None
    conf: float | None
    winner: str
    rejected: bool
    reason: Literal["low_conf", "ambiguous", "unfamiliar", "ultimate"] | None
    unknown_categories: dict[str, str] | None = Field(None, description="Only if it has any.")
    ensembles: list[Vote] | None = None
    unfamiliar_columns: list[str] | None = None
    columns: list[Weight] | None = None
    review_id: str | None = Field(None, description="Present while the review queue is on.")
    not_queued: Literal["queue_full", "unavailable", "queue_off", "relayed"] | None = None


class Predictions(BaseModel):
    model: str
    version: int
    predictions: list[Prediction]
