"""The whole ASGI application."""

import asyncio
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from demur.app.api import admin, ensembles, keys, models, reviews
from demur.app.api.bodies import LongArray
from demur.app.api.document import document
from demur.app.api.gate import Gate, explained, refusal
from demur.app.api.oip import metadata
from demur.app.api.oip.infer import infer
from demur.app.api.predict import predict
from demur.app.api.shapes import ERRORS
from demur.app.console import dial, entrance, reviewing, trying
from demur.app.console import models as model_pages
from demur.app.errors import MalformedError
from demur.app.serving.service import Service
from demur.app.settings import Settings, read_settings
from demur.core.errors import DemurError, InputError

_ROUTERS = (
    models.router,
    admin.router,
    ensembles.router,
    keys.router,
    reviews.router,
    metadata.router,
    models.operations,
    entrance.router,
    model_pages.router,
    trying.router,
    dial.router,
    reviewing.router,
    entrance.last,
)


def create_app(settings: Settings | None = None) -> Gate:
    service = Service(settings or read_settings())

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(_start, service)
        yield
        service.catalog.stop()
        service.clerk.stop()
        service.ask.close()
        service.database.engine.dispose()

    app = FastAPI(
        title="demur",
        version=version("demur"),
        description="Predictions that know when not to answer. The examples suit `demur demo`.",
        lifespan=lifespan,
        redoc_url=None,
        responses=ERRORS,
        exception_handlers=dict.fromkeys(
            (DemurError, HTTPException, RequestValidationError), _refuse
        ),
    )
    app.state.service = service
    app.openapi = partial(document, app)  # type: ignore[method-assign]
    for router in _ROUTERS:
        app.include_router(router)
    app.get("/", include_in_schema=False, name="home")(lambda: RedirectResponse("docs"))
    return Gate(app, service, predict, infer)


def create_worker() -> Gate:
    """For a process that does nothing else."""
    gate = create_app()
    gc.freeze()  # collections then skip the libraries' objects, and pause requests far less
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.0005)  # how long a thread may keep the event loop waiting
    return gate


def _start(service: Service) -> None:
    service.database.migrate()
    service.catalog.start()
    service.clerk.start()
    LongArray(b"[]", 1)  # compiles its kernel


async def _refuse(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, DemurError):
        error = error.__cause__  # FastAPI wraps what goes wrong while it reads
    if isinstance(error, RequestValidationError):
        error = _invalid(error.errors()[0])
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        message = (
            f"{error.detail}: {request.method} {request.url.path[:200]}. /docs lists the routes."
        )
        reply, extra = refusal(error.status_code, code, message), dict(error.headers or {})
    else:
        reply, extra = explained(error), {}
    headers = {name.decode(): value.decode() for name, value in reply.headers}
    return Response(reply.chunks[0], reply.status, headers | extra)


def _invalid(problem: dict[str, Any]) -> DemurError:
    """Says where and what, and never echoes the input, which may be huge or not even JSON."""
    if problem["type"] == "json_invalid":
        return MalformedError(f"The body is not valid JSON, near character {problem['loc'][-1]}.")
    where = ".".join(str(part)[:60] for part in problem["loc"][1:3]) or "The body"
    hint = " Send a JSON object, as application/json." * (problem["loc"] == ("body",))
    return InputError(f"{where}: {problem['msg']}.{hint}")
