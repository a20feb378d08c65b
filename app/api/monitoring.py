"""Health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from demur.app.api.dependencies import ServiceDep
from demur.app.serving.metrics import exposition

router = APIRouter(tags=["operations"])


@router.get("/health/live")
async def live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def ready() -> dict[str, bool]:
    """A worker listens only once its models are loaded and warm, and then stays ready."""
    return {"ready": True}


@router.get("/metrics", response_class=Response)
def metrics(service: ServiceDep) -> Response:
    """For Prometheus. It needs a key of any scope."""
    return Response(exposition(service.cache.live_versions()), media_type=CONTENT_TYPE_LATEST)
