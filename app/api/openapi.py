"""The OpenAPI document, and the schemas that only it needs."""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any, Literal

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field

from demur.app.api.examples import Example
from demur.app.api.middleware import needed_scope
from demur.core.tasks.target import Label

_SCHEMAS = "#/components/schemas/"
_ERROR = {
    "description": "Refused.",
    "content": {"application/json": {"schema": {"$ref": f"{_SCHEMAS}Error"}}},
}


class Error(BaseModel):
    error: str = Field(description="What is wrong, where, and what to do.")
    code: str


ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused."},
    503: {"model": Error, "description": "Overloaded, or the registry is away. Retry."},
}

Cell = float | str | bool | None


Samples = list[float | None]


class RowsBody(BaseModel):
    rows: list[dict[str, Cell | Samples | list[Samples]] | list[Cell] | list[Samples]]
    groups: list[str | float] | None = None


class Vote(BaseModel):
    name: str
    probabilities: dict[str, float] | None = None
    value: float | None = None
    variance: float | None
    conf: float | None
    threshold: float
    floor: float = Field(description="The top probability that it needs.")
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
    decision_id: str | None = Field(None, description="Present while the decision log is on.")
    not_logged: Literal["log_full", "unavailable", "log_off", "relayed"] | None = None


class Predictions(BaseModel):
    model: str
    version: int
    predictions: list[Prediction]


def _parameter(name: str, place: str, kind: str, about: str, example: Any) -> dict[str, Any]:
    schema = {"type": kind}
    return {"name": name, "in": place, "required": place == "path", "schema": schema} | {
        "description": about,
        "example": example,
    }


def _operation(
    name: str, tag: str, parameters: list[Any], content: Any, reply: Any
) -> dict[str, Any]:
    answer = {"description": "One decision for each row.", "content": reply}
    return {
        "post": {
            "operationId": name,
            "summary": name.replace("_", " ").title(),
            "tags": [tag],
            "parameters": parameters,
            "requestBody": {"required": True, "content": content},
            "responses": {"200": answer, "4XX": _ERROR, "503": _ERROR},
        }
    }


def _predict(example: Example, name: str, parameters: list[Any]) -> dict[str, Any]:
    explain = _parameter("explain", "query", "boolean", "Add each ensemble's answer.", False)
    columns = _parameter("columns", "query", "boolean", "Add the columns that weighed most.", False)
    queue = _parameter("queue", "query", "boolean", "False queues no row for review.", True)
    log = _parameter("log", "query", "boolean", "False keeps a trial out of the monitor.", True)
    per = _parameter("per", "query", "string", "One answer for the rows that share it.", "")
    rows = {
        "application/json": {
            "schema": {"$ref": f"{_SCHEMAS}RowsBody"},
            "example": {"rows": [example.row]},
        },
        "text/csv": {"schema": {"type": "string"}, "example": example.csv},
    }
    decisions = {"application/json": {"schema": {"$ref": f"{_SCHEMAS}Predictions"}}}
    return _operation(
        name, "predict", [*parameters, explain, columns, queue, log, per], rows, decisions
    )


def _prediction_paths(examples: Sequence[Example]) -> dict[str, Any]:
    """The middleware serves these, so FastAPI does not know of them.

    The first model is every route's example, and each further one gets a route by its name.
    """
    first, *others = examples
    about = "A name, name@alias or name@version."
    model = _parameter("model", "path", "string", about, first.model)
    version = _parameter("version", "path", "string", "A number or an alias.", "live")
    anything = {"application/json": {"schema": {"type": "object"}}}
    tensors = {
        "application/json": {"schema": {"type": "object"}, "example": {"inputs": first.tensors}}
    }
    oip = "Open Inference Protocol"
    return {
        "/v1/models/{model}/predict": _predict(first, "predict", [model]),
        **{f"/v1/models/{o.model}/predict": _predict(o, f"predict_{o.model}", []) for o in others},
        "/v2/models/{model}/infer": _operation("infer", oip, [model], tensors, anything),
        "/v2/models/{model}/versions/{version}/infer": _operation(
            "infer_version", oip, [model, version], tensors, anything
        ),
    }


@lru_cache(maxsize=1)
def _routed(app: FastAPI) -> dict[str, Any]:
    """What FastAPI knows, with the schemas of the prediction routes."""
    result = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    schemas = result["components"]["schemas"]
    for shape in (RowsBody, Predictions):
        schema = shape.model_json_schema(ref_template=_SCHEMAS + "{model}")
        schemas |= schema.pop("$defs", {}) | {shape.__name__: schema}
    result["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return result


def document(app: FastAPI, examples: Sequence[Example]) -> dict[str, Any]:
    result = deepcopy(_routed(app))
    result["servers"] = [{"url": app.state.service.settings.root_path or "."}]
    result["paths"] = _prediction_paths(examples) | result["paths"]
    for path, operations in result["paths"].items():
        for method, operation in operations.items():
            if needed_scope(method.upper(), path):
                operation["security"] = [{"key": []}]
            for parameter in operation.get("parameters", ()):
                if "/models/" in path and parameter["name"] in ("model", "name"):
                    parameter["example"] = examples[0].model
    return result
