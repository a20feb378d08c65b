"""What routes share: their dependencies, and the shapes that the OpenAPI document shows."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from demur.app.registry.versions import LIVE, Edit
from demur.app.serving.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _author(request: Request) -> str:
    return str(request.scope["caller"].name)


async def _edit(
    author: Annotated[str, Depends(_author)],
    base: Annotated[str, Query(description="The alias or version to start from.")] = LIVE,
    activate: Annotated[bool, Query(description="Move that alias to the new version.")] = True,
) -> Edit:
    return Edit(author, "", base, activate)


Running = Annotated[Service, Depends(_service)]
Author = Annotated[str, Depends(_author)]
Editing = Annotated[Edit, Depends(_edit)]
Reference = Annotated[str, Path(description="A name, name@alias or name@version.")]
Number = Annotated[int, Path(ge=1, le=999_999_999)]


class Strict(BaseModel):
    """A misspelt field is an error, not a change that silently does nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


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

    label: str | bool | int | float | None = None
    probabilities: dict[str, float] | None = None
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    variance: float | None
    conf: float | None
    winner: str
    rejected: bool
    reason: Literal["low_conf", "ambiguous", "unfamiliar", "ultimate"] | None
    ensembles: list[Vote] | None = None
    unfamiliar_columns: list[str] | None = None
    columns: list[Weight] | None = None
    review_id: str | None = Field(None, description="Present while the review queue is on.")
    not_queued: Literal["queue_full", "unavailable", "queue_off", "relayed"] | None = None


class Predictions(BaseModel):
    model: str
    version: int
    predictions: list[Prediction]
