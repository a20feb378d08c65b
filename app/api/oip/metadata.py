"""The protocol's health, metadata and repository routes."""

from importlib.metadata import version as installed
from typing import Any

import orjson
from fastapi import APIRouter

from demur.app.api import monitoring
from demur.app.api.dependencies import ModelReference, ServiceDep
from demur.app.api.oip.infer import output_types
from demur.app.registry.names import LIVE
from demur.core.data.schema import AMOUNTS, Schema
from demur.core.data.traces import TRACE

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router.get("/health/live", name="oip_live")(monitoring.live)
router.get("/health/ready", name="oip_ready")(monitoring.ready)


@router.get("")
async def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data"]  # of model_repository there is only the index
    return {"name": "demur", "version": installed("demur"), "extensions": extensions}


@router.get("/models/{model}")
async def model_metadata(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """An all-numeric model lists one matrix, and others one input a column. Both take either."""
    loaded = await service.cache.find(model)
    schema, target = loaded.model.schema, loaded.model.target
    inputs = [{"name": "rows", "datatype": "FP64", "shape": [-1, len(schema.names)]}]
    if schema.channels[1:] or schema.extras:
        shape = [-1, schema.channel_count, schema.samples]
        inputs = [
            {"name": TRACE, "datatype": "FP64", "shape": shape},
            *_columns(schema.beside_trace),
        ]
    elif not schema.all_numbers:
        inputs = _columns(schema)
    log = service.cache.logs.get(loaded.name)
    types = output_types(loaded.model, bool(loaded.queue), False, bool(log and log.enabled))
    outputs = [
        {
            "name": name,
            "datatype": kind,
            "shape": [-1, target.outputs if name == "probabilities" else 1],
        }
        for name, kind in types.items()
    ]
    numbers = sorted(number for name, number in service.cache.versions if name == loaded.name)
    return {
        "name": loaded.name,
        "versions": list(map(str, numbers)),
        "platform": "demur",
        "inputs": inputs,
        "outputs": outputs,
        "parameters": {"classes": orjson.dumps(target.keys).decode()},
    }


def _columns(schema: Schema) -> list[dict[str, Any]]:
    return [
        {"name": name, "datatype": "FP64" if kind in AMOUNTS else "BYTES", "shape": [-1, 1]}
        for name, kind in zip(schema.names, schema.kinds, strict=True)
    ]


@router.get("/models/{model}/versions/{version}")
async def version_metadata(model: str, version: str, service: ServiceDep) -> dict[str, Any]:
    return await model_metadata(f"{model}@{version}", service)


@router.get("/models/{model}/ready")
async def model_ready(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    return {"name": (await service.cache.find(model)).name, "ready": True}


@router.get("/models/{model}/versions/{version}/ready")
async def version_ready(model: str, version: str, service: ServiceDep) -> dict[str, Any]:
    return await model_ready(f"{model}@{version}", service)


@router.post("/repository/index")
async def repository_index(service: ServiceDep) -> list[dict[str, str]]:
    """The live version of each model."""
    cache = service.cache
    return [
        {"name": name, "version": str(number)}
        | {"state": "READY" if name in cache.ready else "UNAVAILABLE"}
        | {"reason": cache.broken.get((name, number), "")}
        for (name, alias), number in sorted(cache.aliases.items())
        if alias == LIVE
    ]
