"""Health, metrics, and the monitor of each model's promise."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from demur.app.api.dependencies import ModelReference, ServiceDep
from demur.app.errors import NotFoundError, UnavailableError
from demur.app.registry.names import SHADOW
from demur.app.schemas.monitor import MonitorReport
from demur.app.serving import monitor, shadow
from demur.app.serving.metrics import exposition
from demur.app.serving.service import Service

router = APIRouter(tags=["operations"])

_SCRAPE_SECONDS = 4.0  # for the registry's part, so that a scrape outlives a locked registry


@router.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def ready() -> dict[str, bool]:
    """A worker listens only once its models are loaded and warm, and then stays ready."""
    return {"ready": True}


@router.get("/metrics", response_class=Response)
async def metrics(service: ServiceDep) -> Response:
    """For Prometheus. It needs a key of any scope."""
    reports: list[MonitorReport] = []
    with suppress(TimeoutError, UnavailableError):
        await asyncio.wait_for(asyncio.to_thread(_report_live, service, reports), _SCRAPE_SECONDS)
    text = await asyncio.to_thread(exposition, service.cache.live_versions(), reports.copy())
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _report_live(service: Service, reports: list[MonitorReport]) -> None:
    service.flush_counts()
    for reference, loaded in service.cache.ready.items():
        if "@" not in reference:
            reports.append(monitor.report(service.database, loaded))


@router.get("/v1/models/{model}/monitor")
async def monitor_model(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """Whether the promise is holding, broken or unknown, and which columns have drifted."""
    loaded = await service.cache.find(model)
    await asyncio.to_thread(service.flush_counts)
    report = await asyncio.to_thread(monitor.report, service.database, loaded)
    return report.to_json()


@router.get("/v1/models/{model}/shadow")
async def shadow_results(
    model: ModelReference,
    service: ServiceDep,
    version: Annotated[
        int | None, Query(ge=1, le=999_999_999, description="By default, the present shadow.")
    ] = None,
) -> dict[str, Any]:
    """A version beside the one that scored its traffic in the shadow."""
    loaded = await service.cache.find(model)
    if (candidate := version or service.cache.aliases.get((loaded.name, SHADOW))) is None:
        raise NotFoundError(f"{loaded.name!r} has no shadow. Run: demur shadow {loaded.name}@N")
    await asyncio.to_thread(service.flush_counts, shadow=True)
    comparison = await asyncio.to_thread(shadow.results, service.database, loaded, candidate)
    return comparison.to_json()
