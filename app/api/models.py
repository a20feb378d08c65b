"""What the service has to offer, and how it is doing."""

from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from demur.app.api.shapes import Reference, Running
from demur.app.serving.metrics import exposition
from demur.app.serving.rendering import describe

router = APIRouter(tags=["models"])
operations = APIRouter(tags=["operations"])


@router.get("/v1/models")
async def list_models(service: Running) -> dict[str, Any]:
    """Each model's name, its live version and its aliases."""
    models: dict[str, dict[str, int]] = {name: {} for name, _ in sorted(service.catalog.versions)}
    for (name, alias), number in service.catalog.aliases.items():
        models.setdefault(name, {})[alias] = number
    return {
        "models": [{"name": n, "version": a.get("live"), "aliases": a} for n, a in models.items()]
    }


@router.get("/v1/models/{model}")
async def describe_model(model: Reference, service: Running) -> dict[str, Any]:
    """The schema, classes, ensembles, policy and expected quality, and an example row."""
    served = await service.catalog.find(model)
    return describe(served.name, served.number, served.model)


@operations.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@operations.get("/health/ready")
async def ready() -> dict[str, bool]:
    """A worker listens only once its models are loaded and warm, and then stays ready."""
    return {"ready": True}


@operations.get("/metrics", response_class=Response)
def metrics(service: Running) -> Response:
    """For Prometheus. It needs a key of any scope."""
    return Response(exposition(service.catalog.ready), media_type=CONTENT_TYPE_LATEST)
