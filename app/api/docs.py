"""/docs, from files of our own. Every link is relative, so that any path prefix works."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib.resources import files
from typing import Literal

import orjson
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from demur.app.api.dependencies import ServiceDep
from demur.app.api.examples import DEMO, Example, examples_for
from demur.app.api.middleware import authorise
from demur.app.api.openapi import document
from demur.app.errors import UnauthorizedError

router = APIRouter(include_in_schema=False)

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>demur API</title>
<link rel="icon" href="console/static/icon.svg">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>
// The examples are for the models that the key may see, so a new key loads the document again.
const reloading = (action, system) => (given) => {
  action(given);
  system.specActions.download();
};
const wrapActions = { authorize: reloading, logout: reloading };
const ui = SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#api",
  deepLinking: true,
  validatorUrl: null,
  plugins: [{ statePlugins: { auth: { wrapActions } } }],
  requestInterceptor(request) {
    const key = request.loadSpec && window.ui?.authSelectors.authorized().getIn(["key", "value"]);
    if (key) request.headers.Authorization = `Bearer ${key}`;
    return request;
  },
});
window.ui = ui;
</script>
</html>
"""


@router.get("/")
async def home(service: ServiceDep) -> Response:
    prefix = service.settings.root_path
    return RedirectResponse(f"{prefix}/console" if prefix else "console")


@router.get("/docs")
async def docs_page() -> Response:
    return HTMLResponse(_PAGE)


@router.get("/docs/{name}")
def docs_file(name: Literal["swagger-ui.css", "swagger-ui-bundle.js"]) -> Response:
    return FileResponse(str(files("fastapi_offline") / "static" / name))


@router.get("/openapi.json")
async def openapi(request: Request, service: ServiceDep) -> Response:
    """Models' names, columns and typical values are shown only to a caller with a key."""
    examples = []
    with suppress(UnauthorizedError):
        await authorise(service.cache, dict(request.scope["headers"]), "predict")
        examples = examples_for(service.cache.live_versions())
    render = partial(_rendered, examples=examples) if examples else _public
    content = await asyncio.to_thread(render, request.app)
    return Response(content, media_type="application/json", headers={"Cache-Control": "no-store"})


def _rendered(app: FastAPI, examples: Sequence[Example]) -> bytes:
    return orjson.dumps(document(app, examples))


@lru_cache(maxsize=1)
def _public(app: FastAPI) -> bytes:
    return _rendered(app, [DEMO])
