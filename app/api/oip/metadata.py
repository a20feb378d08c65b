"""The Open Inference Protocol's health, metadata and repository routes."""

from importlib.metadata import version as installed_version
from typing import Any

import orjson
from fastapi import APIRouter

from demur.app.api import monitoring
from demur.app.api.dependencies import ModelReference, ServiceDep
from demur.app.api.oip.infer import output_types
from demur.app.registry.names import LIVE
from demur.core.data.schema import Schema
from demur.core.data.traces import TRACE
from demur.core.tasks.target import Target

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router.get("/health/live", name="oip_live")(monitoring.live)
router.get("/health/ready", name="oip_ready")(monitoring.ready)


@router.get("")
async def server_metadata() -> dict[str, Any]:
    """Return the server's name and version, and the protocol's extensions that it supports."""
    extensions = ["binary_tensor_data"]  # of model_repository there is only the index
    return {"name": "demur", "version": installed_version("demur"), "extensions": extensions}


@router.get("/models/{model}")
async def model_metadata(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """Describe a model's versions, and its input and output tensors.

    An all-numeric model lists one matrix, and others list one input for each column. Both take
    either form. An identifier may be sent as one more input, and `parameters` names any.
    """
    loaded = await service.cache.find(model)
    schema = loaded.model.schema
    target = loaded.model.target
    log = service.cache.logs.get(loaded.name)
    datatypes = output_types(
        loaded.model, queued=bool(loaded.queue), unknown=False, logged=bool(log and log.enabled)
    )
    numbers = sorted(number for name, number in service.cache.versions if name == loaded.name)
    parameters = {"classes": orjson.dumps(target.keys).decode()}
    if schema.identifier_names:
        parameters["identifiers"] = orjson.dumps(schema.identifier_names).decode()
    return {
        "name": loaded.name,
        "versions": list(map(str, numbers)),
        "platform": "demur",
        "inputs": _inputs(schema.of_inputs),
        "outputs": _outputs(datatypes, target),
        "parameters": parameters,
    }


def _inputs(schema: Schema) -> list[dict[str, Any]]:
    """Describe the input tensors of a model. In a shape, -1 stands for the number of rows.

    A signal with several channels or further columns has one tensor for its traces, and one for
    each of those columns. Any other model has one matrix if it takes only numbers, and otherwise
    one tensor for each column.
    """
    if len(schema.channels) > 1 or schema.extras:
        shape = [-1, schema.channel_count, schema.samples]
        traces = {"name": TRACE, "datatype": "FP64", "shape": shape}
        return [traces, *_column_inputs(schema.beside_trace)]
    if schema.all_numbers:
        return [{"name": "rows", "datatype": "FP64", "shape": [-1, len(schema.names)]}]
    return _column_inputs(schema)


def _column_inputs(schema: Schema) -> list[dict[str, Any]]:
    """Describe one input tensor [rows, 1] for each column, of numbers or of strings."""
    return [
        {"name": name, "datatype": "FP64" if kind.is_plain_number else "BYTES", "shape": [-1, 1]}
        for name, kind in zip(schema.names, schema.column_kinds, strict=True)
    ]


def _outputs(datatypes: dict[str, str], target: Target) -> list[dict[str, Any]]:
    """Describe the output tensors that have these names and datatypes."""
    outputs = []
    for name, datatype in datatypes.items():
        width = target.outputs if name == "probabilities" else 1
        outputs.append({"name": name, "datatype": datatype, "shape": [-1, width]})
    return outputs


@router.get("/models/{model}/versions/{version}")
async def version_metadata(model: str, version: str, service: ServiceDep) -> dict[str, Any]:
    """Describe the input and output tensors of one version, given by number or alias."""
    return await model_metadata(f"{model}@{version}", service)


@router.get("/models/{model}/ready")
async def model_ready(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """Confirm that a model can answer. If it cannot, the reply is an error."""
    return {"name": (await service.cache.find(model)).name, "ready": True}


@router.get("/models/{model}/versions/{version}/ready")
async def version_ready(model: str, version: str, service: ServiceDep) -> dict[str, Any]:
    """Confirm that one version can answer. If it cannot, the reply is an error."""
    return await model_ready(f"{model}@{version}", service)


@router.post("/repository/index")
async def repository_index(service: ServiceDep) -> list[dict[str, str]]:
    """List the live version of each model, whether it is ready, and the reason if it is not."""
    cache = service.cache
    return [
        {
            "name": name,
            "version": str(number),
            "state": "READY" if name in cache.ready else "UNAVAILABLE",
            "reason": cache.broken.get((name, number), ""),
        }
        for (name, alias), number in sorted(cache.aliases.items())
        if alias == LIVE
    ]
