"""The whole ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from demur.app.api import ensembles, keys, models, monitoring, policy_changes, reviews, versions
from demur.app.api.error_handlers import handle_error
from demur.app.api.middleware import RequestMiddleware
from demur.app.api.oip import metadata
from demur.app.api.openapi import document
from demur.app.api.shapes import ERRORS
from demur.app.console import site
from demur.app.serving.service import Service
from demur.app.settings import Settings, read_settings
from demur.core.errors import DemurError

_API = (models, versions, policy_changes, ensembles, keys, reviews, metadata, monitoring)


def create_app(settings: Settings | None = None) -> RequestMiddleware:
    service = Service(settings or read_settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(service.start)
        yield
        service.stop()

    app = FastAPI(
        title="demur",
        version=version("demur"),
        description="Predictions that know when not to answer. The examples suit `demur demo`.",
        lifespan=lifespan,
        redoc_url=None,
        responses=ERRORS,
        exception_handlers=dict.fromkeys(
            (DemurError, HTTPException, RequestValidationError), handle_error
        ),
    )
    app.state.service = service
    app.openapi = partial(document, app)  # type: ignore[method-assign]
    for router in (*(module.router for module in _API), *site.ROUTERS):
        app.include_router(router)
    app.get("/", include_in_schema=False, name="home")(lambda: RedirectResponse("docs"))
    return RequestMiddleware(app, service)
