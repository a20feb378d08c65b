"""The protocol's health, metadata and repository routes."""

from importlib.metadata import version as installed
from typing import Any

import orjson
from fastapi import APIRouter

from demur.app.api import operations
from demur.app.api.dependencies import Reference, Running
from demur.app.api.oip.infer import output_types
from demur.app.registry.names import LIVE
from demur.core.data.schema import NUMBER

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
router.get("/health/live", name="oip_live")(operations.live)
router.get("/health/ready", name="oip_ready")(operations.ready)


@router.get("")
async def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "model_repository"]
    return {"name": "demur", "version": installed("demur"), "extensions": extensions}


@router.get("/models/{model}")
async def model_metadata(model: Reference, service: Running) -> dict[str, Any]:
    """An all-numeric model lists one matrix, and others one input a column. Both take either."""
    served = await service.catalog.find(model)
    schema, target = served.model.schema, served.model.target
    inputs = [{"name": "rows", "datatype": "FP64", "shape": [-1, len(schema.names)]}]
    if not schema.all_numbers:
        inputs = [
            {"name": name, "datatype": "FP64" if kind == NUMBER else "BYTES", "shape": [-1, 1]}
            for name, kind in zip(schema.names, schema.kinds, strict=True)
        ]
    outputs = [
        {
            "name": name,
            "datatype": kind,
            "shape": [-1, target.outputs if name == "probabilities" else 1],
        }
        for name, kind in output_types(served.model, bool(served.queue), unknown=False).items()
    ]
    numbers = sorted(number for name, number in service.catalog.versions if name == served.name)
    return {
        "name": served.name,
        "versions": list(map(str, numbers)),
        "platform": "demur",
        "inputs": inputs,
        "outputs": outputs,
        "parameters": {"classes": orjson.dumps(target.keys).decode()},
    }


@router.get("/models/{model}/versions/{version}")
async def version_metadata(model: str, version: str, service: Running) -> dict[str, Any]:
    return await model_metadata(f"{model}@{version}", service)


@router.get("/models/{model}/ready")
async def model_ready(model: Reference, service: Running) -> dict[str, Any]:
    return {"name": (await service.catalog.find(model)).name, "ready": True}


@router.get("/models/{model}/versions/{version}/ready")
async def version_ready(model: str, version: str, service: Running) -> dict[str, Any]:
    return await model_ready(f"{model}@{version}", service)


@router.post("/repository/index")
async def repository_index(service: Running) -> list[dict[str, str]]:
    """The live version of each model."""
    catalog = service.catalog
    return [
        {"name": name, "version": str(number)}
        | {"state": "READY" if name in catalog.ready else "UNAVAILABLE"}
        | {"reason": catalog.broken.get((name, number), "")}
        for (name, alias), number in sorted(catalog.aliases.items())
        if alias == LIVE
    ]
