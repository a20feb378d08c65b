"""The models that the service offers."""

from typing import Any

from fastapi import APIRouter

from demur.app.api.dependencies import ModelReference, ServiceDep
from demur.app.serving.describing import describe

router = APIRouter(tags=["models"])


@router.get("/v1/models")
async def list_models(service: ServiceDep) -> dict[str, Any]:
    """Each model's name, its live version and its aliases."""
    models: dict[str, dict[str, int]] = {name: {} for name, _ in sorted(service.cache.versions)}
    for (name, alias), number in service.cache.aliases.items():
        models.setdefault(name, {})[alias] = number
    return {
        "models": [{"name": n, "version": a.get("live"), "aliases": a} for n, a in models.items()]
    }


@router.get("/v1/models/{model}")
async def describe_model(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """The schema, classes, ensembles, policy and expected quality, and an example row."""
    loaded = await service.cache.find(model)
    return describe(loaded.name, loaded.number, loaded.model)
