"""The routes of /docs and the OpenAPI document.

The page needs no internet, and every link in it is relative, so that any path prefix works.
"""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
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
from demur.app.serving.service import Service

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
const reloading = (action, system) => (credentials) => {
  action(credentials);
  system.specActions.download();
};
const wrapActions = { authorize: reloading, logout: reloading };
// A body that is still the last document's example gives way, since it is for another model.
const updateSpec = (action, { oas3Actions, oas3Selectors, specSelectors }) => (text) => {
  const examples = specSelectors.operations().toArray()
    .map((operation) => [operation.get("path"), operation.get("method")])
    .filter((route) => oas3Selectors.requestBodyValue(...route))
    .filter((route) => !oas3Selectors.hasUserEditedBody(...route));
  action(text);
  for (const pathMethod of examples) oas3Actions.setRequestBodyValue({ pathMethod });
};
const ui = SwaggerUIBundle({
  url: new URL("openapi.json", location).href,
  dom_id: "#api",
  deepLinking: true,
  validatorUrl: null,
  plugins: [{ statePlugins: { auth: { wrapActions }, spec: { wrapActions: { updateSpec } } } }],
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
    """Send a browser on to the console."""
    prefix = service.settings.root_path
    return RedirectResponse(f"{prefix}/console" if prefix else "console")


@router.get("/docs")
async def docs_page() -> Response:
    """Serve the page on which Swagger UI shows the OpenAPI document."""
    return HTMLResponse(_PAGE)


@router.get("/docs/{name}")
def docs_file(name: Literal["swagger-ui.css", "swagger-ui-bundle.js"]) -> Response:
    """Serve one of Swagger UI's files from the installed package."""
    return FileResponse(str(files("fastapi_offline") / "static" / name))


@router.get("/openapi.json")
async def openapi(request: Request, service: ServiceDep) -> Response:
    """Serve the OpenAPI document, with examples for the models that the caller may see."""
    examples = await _examples_for_caller(request, service)
    if examples:
        content = await asyncio.to_thread(_document_bytes, request.app, examples)
    else:
        content = await asyncio.to_thread(_public_document_bytes, request.app)
    return Response(content, media_type="application/json", headers={"Cache-Control": "no-store"})


async def _examples_for_caller(request: Request, service: Service) -> list[Example]:
    """Return a row for each live model, or none without a key, since they tell of the data."""
    try:
        await authorise(service.cache, dict(request.scope["headers"]), "predict")
    except UnauthorizedError:
        return []
    return examples_for(service.cache.live_versions())


def _document_bytes(app: FastAPI, examples: Sequence[Example]) -> bytes:
    """Return the OpenAPI document with these examples, as JSON."""
    return orjson.dumps(document(app, examples))


@lru_cache(maxsize=1)
def _public_document_bytes(app: FastAPI) -> bytes:
    """Return the document for callers without a key. It is cached, since anyone may ask for it."""
    return _document_bytes(app, [DEMO])
