"""Build the OpenAPI document: FastAPI's own, with the prediction routes and working examples."""

from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Path, Query
from fastapi.openapi.utils import get_openapi

from demur.app.api.dependencies import ModelReference
from demur.app.api.examples import Example
from demur.app.api.middleware import needed_scope
from demur.app.schemas.base import Error, Json
from demur.app.schemas.predictions import PredictionQuery, Predictions, RowsBody

ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused."},
    503: {"model": Error, "description": "Overloaded, or the registry is away. Retry."},
}

_PREDICT = "/v1/models/{model}/predict"
_INFER = "/v2/models/{model}/infer"
_INFER_VERSION = "/v2/models/{model}/versions/{version}/infer"
_OIP_TAG = "Open Inference Protocol"

# The middleware answers predictions before FastAPI sees them. So the application does not include
# this router, and its functions are never called: FastAPI only describes their signatures.
_prediction_routes = APIRouter(responses=ERRORS)


@_prediction_routes.post(
    _PREDICT, tags=["predict"], operation_id="predict", response_model=Predictions
)
def predict(
    model: ModelReference, body: RowsBody, query: Annotated[PredictionQuery, Query()]
) -> None:
    """Decide on each row. The body is JSON, or a file such as CSV."""


@_prediction_routes.post(_INFER, tags=[_OIP_TAG], operation_id="infer", response_model=Json)
def infer(model: ModelReference, body: Json) -> None:
    """Decide on each row of the input tensors."""


@_prediction_routes.post(
    _INFER_VERSION, tags=[_OIP_TAG], operation_id="infer_version", response_model=Json
)
def infer_version(
    model: ModelReference,
    version: Annotated[str, Path(description="A number or an alias.")],
    body: Json,
) -> None:
    """Decide on each row of the input tensors, with one version of the model."""


def document(app: FastAPI, examples: Sequence[Example]) -> Json:
    """Return the OpenAPI document.

    The first example's model is the example in every route. Each further model gets a prediction
    route under its own name, so that it can show its own row.
    """
    first_example, *further_examples = examples
    openapi = deepcopy(_without_examples(app))
    openapi["servers"] = [{"url": app.state.service.settings.root_path or "."}]

    paths = openapi["paths"]
    _add_prediction_examples(paths, first_example)
    predict_paths = {_PREDICT: paths[_PREDICT]}
    for example in further_examples:
        operation = _predict_by_name(paths[_PREDICT]["post"], example)
        predict_paths[_PREDICT.format(model=example.model)] = {"post": operation}
    openapi["paths"] = predict_paths | paths  # /docs lists them in this order

    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            if needed_scope(method.upper(), path):
                operation["security"] = [{"key": []}]
            if "/models/" in path:
                _name_example_model(operation, first_example.model)
    return openapi


@lru_cache(maxsize=1)
def _without_examples(app: FastAPI) -> Json:
    """Return the part of the document that is the same for every caller. It must not be changed."""
    openapi = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=[*_prediction_routes.routes, *app.routes],
    )
    openapi["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return openapi


def _add_prediction_examples(paths: Json, example: Example) -> None:
    """Give the prediction routes a body and parameters that can be sent as they are."""
    _set_example_row(paths[_PREDICT]["post"], example)
    for path in (_INFER, _INFER_VERSION):
        content = paths[path]["post"]["requestBody"]["content"]
        content["application/json"]["example"] = {"inputs": example.as_tensors()}
    for path in (_PREDICT, _INFER, _INFER_VERSION):
        for parameter in paths[path]["post"]["parameters"]:
            if parameter["name"] == "version":
                parameter["example"] = "live"
            elif parameter["in"] == "query":
                parameter["example"] = parameter["schema"]["default"]


def _set_example_row(operation: Json, example: Example) -> None:
    """Show the example's row in a /v1 prediction route, as JSON and as CSV."""
    content = operation["requestBody"]["content"]
    content["application/json"]["example"] = {"rows": [example.row]}
    content["text/csv"] = {"schema": {"type": "string"}, "example": example.as_csv()}


def _predict_by_name(predict_operation: Json, example: Example) -> Json:
    """Return a copy of the prediction route for a path that has the example's model in it."""
    operation = deepcopy(predict_operation)
    operation["operationId"] = f"predict_{example.model}"
    operation["summary"] = operation["operationId"].replace("_", " ").title()
    operation["parameters"] = [
        parameter for parameter in operation["parameters"] if parameter["in"] != "path"
    ]
    _set_example_row(operation, example)
    return operation


def _name_example_model(operation: Json, model_name: str) -> None:
    """Make this model the example for the parameter that names a model in the route's path."""
    for parameter in operation.get("parameters", ()):
        if parameter["name"] in ("model", "name"):
            parameter["example"] = model_name
