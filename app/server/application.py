"""The ASGI application, and the factory that uvicorn calls in each worker."""

import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from multiprocessing.process import BaseProcess

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from demur.app.api import (
    decisions,
    docs,
    ensembles,
    keys,
    models,
    monitoring,
    policy_changes,
    reviews,
)
from demur.app.api.error_handlers import handle_error
from demur.app.api.middleware import RequestMiddleware
from demur.app.api.oip import metadata
from demur.app.api.openapi import ERRORS
from demur.app.console import routers as console
from demur.app.serving.service import Service
from demur.app.settings import Settings, read_settings
from demur.core.errors import DemurError

# Allocations between two collections of the youngest objects. Parsing a request makes many
# short-lived objects, and Python's default would pause it again and again.
_GC_THRESHOLD = 20_000
_SWITCH_SECONDS = 0.0005  # how long a thread may hold the GIL, and so keep the event loop waiting

# The first route that matches is used, so the console's fallback comes last.
_ROUTERS = (
    models.router,
    models.admin_router,
    policy_changes.router,
    ensembles.router,
    keys.router,
    reviews.router,
    decisions.router,
    metadata.router,
    monitoring.router,
    docs.router,
    *console.ROUTERS,
)


def create_app(settings: Settings | None = None) -> RequestMiddleware:
    """Return the ASGI application: FastAPI with all the routes, behind `RequestMiddleware`.

    Without `settings`, they are read from the environment.
    """
    service = Service(settings or read_settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        """Load the models before the first request, and stop the service after the last."""
        await asyncio.to_thread(service.start)
        yield
        service.stop()

    app = FastAPI(
        title="demur",
        version=version("demur"),
        description="Predictions that know when not to answer. The examples suit `demur demo`. "
        "Give a key under Authorize, and they suit the models that are served here.",
        lifespan=lifespan,
        openapi_url=None,  # api/docs.py serves it
        responses=ERRORS,
        exception_handlers=dict.fromkeys(
            (DemurError, HTTPException, RequestValidationError), handle_error
        ),
    )
    app.state.service = service
    for router in _ROUTERS:
        app.include_router(router)
    return RequestMiddleware(app, service)


def create_worker() -> RequestMiddleware:
    """Return the application, and tune this process for serving it."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        threading.Thread(target=_exit_with, args=[parent], name="parent", daemon=True).start()
    app = create_app()
    gc.freeze()  # collections then skip the libraries' objects, and pause requests far less
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_SWITCH_SECONDS)
    return app


def _exit_with(parent: BaseProcess) -> None:
    """Stop this worker when its parent ends, or it would keep the port from the next start."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
