"""The routes of health and metrics, and of each model's monitor and shadow."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from demur.app.api.dependencies import JsonRoute, ModelReference, ServiceDep
from demur.app.errors import NotFoundError, UnavailableError
from demur.app.registry.names import SHADOW
from demur.app.schemas.health import Liveness, Readiness
from demur.app.schemas.monitor import MonitorReport, ShadowComparison
from demur.app.schemas.versions import MAX_VERSION
from demur.app.serving import monitor, shadow
from demur.app.serving.metrics import exposition
from demur.app.serving.service import Service

router = APIRouter(tags=["operations"], route_class=JsonRoute)

_SCRAPE_SECONDS = 4.0  # for the registry's part, so that a scrape outlives a locked registry


@router.get("/health/live")
async def live() -> Liveness:
    """Say that the worker is running."""
    return Liveness(live=True)


@router.get("/health/ready")
async def ready() -> Readiness:
    """Say that the worker is ready. It listens only once its models are loaded and warm."""
    return Readiness(ready=True)


@router.get("/metrics", response_class=Response)
async def metrics(service: ServiceDep) -> Response:
    """Serve the metrics for Prometheus. This needs a key of any scope."""
    reports: list[MonitorReport] = []
    with suppress(TimeoutError, UnavailableError):
        reporting = asyncio.to_thread(_add_live_reports, service, reports)
        await asyncio.wait_for(reporting, _SCRAPE_SECONDS)
    # After a timeout the thread may still append, so the metrics are made from a copy.
    text = await asyncio.to_thread(exposition, service.cache.live_versions(), reports.copy())
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def _add_live_reports(service: Service, reports: list[MonitorReport]) -> None:
    """Append each live version's report, so that those made before a timeout can be used."""
    service.flush_counts()
    for reference, loaded in service.cache.ready.items():
        if "@" not in reference:  # a bare name stands for the live version
            reports.append(monitor.report(service.database, loaded))


@router.get("/v1/models/{model}/monitor")
async def monitor_model(
    model: ModelReference,
    request: Request,
    service: ServiceDep,
    by: Annotated[
        str | None,
        Query(description="A kept or stored column, to get `slices`. It needs the scope review."),
    ] = None,
) -> MonitorReport:
    """Show whether the promise is holding, broken or unknown, and which columns have drifted."""
    if by is not None:  # the slices are named by the rows' values
        request.scope["caller"].require("review")
    loaded = await service.cache.find(model)
    await asyncio.to_thread(service.flush_counts)
    return await asyncio.to_thread(monitor.report, service.database, loaded, by)


@router.get("/v1/models/{model}/shadow")
async def shadow_results(
    model: ModelReference,
    service: ServiceDep,
    version: Annotated[
        int | None, Query(ge=1, le=MAX_VERSION, description="By default, the present shadow.")
    ] = None,
) -> ShadowComparison:
    """Compare a version with the one that scored its traffic in the shadow."""
    loaded = await service.cache.find(model)
    candidate = version or service.cache.aliases.get((loaded.name, SHADOW))
    if candidate is None:
        raise NotFoundError(f"{loaded.name!r} has no shadow. Run: demur shadow {loaded.name}@N")
    await asyncio.to_thread(service.flush_counts, shadow=True)
    return await asyncio.to_thread(shadow.results, service.database, loaded, candidate)
