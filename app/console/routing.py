"""How a request reaches a page: its origin, its cookie and its form token are checked first.

Routes take no form parameters, since FastAPI would read the body before it had seen the cookie.
"""

import hmac
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from demur.app.api.dependencies import ServiceDep
from demur.app.console.context import HOME, PageContext
from demur.app.errors import ForbiddenError, MalformedError, NotFoundError, UnauthorizedError
from demur.app.serving.loaded_model import LoadedModel
from demur.app.settings import MB
from demur.core.errors import DemurError

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MOST_FIELD_BYTES = 8 * MB  # one field may hold a whole pasted signal


def page_router() -> APIRouter:
    """Return a new router for pages. They stay out of the API's description."""
    return APIRouter(prefix=HOME, route_class=_PageRoute, include_in_schema=False)


class _PageRoute(APIRoute):
    """A route that checks a form's origin, adds the security headers, and shows errors as HTML."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return FastAPI's handler, wrapped in those steps."""
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            """Answer a request with its page, or with a page that says why not."""
            try:
                if request.method != "GET":
                    _check_origin(request)
                response = await handle(request)
            except RequestValidationError:
                response = _error_page(request, NotFoundError("There is no such page."))
            except HTTPException as error:
                response = _error_page(request, MalformedError(f"Unreadable form: {error.detail}"))
            except UnauthorizedError:
                response = _redirect_to_sign_in(request)
            except DemurError as error:
                response = _error_page(request, error)
            response.headers.update(_SECURITY_HEADERS)
            return response

        return guarded


def _check_origin(request: Request) -> None:
    """Refuse a form that the browser says was sent from another site."""
    if fetch_site := request.headers.get("sec-fetch-site"):
        same_origin = fetch_site in ("same-origin", "none")
    else:  # browsers leave that header out over plain HTTP
        origin = request.headers.get("origin")
        same_origin = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not same_origin:
        raise ForbiddenError("This form was sent from another site, so nothing was done.")


def _error_page(request: Request, error: DemurError) -> Response:
    """Return a page that shows the error, with the error's HTTP status."""
    ctx = PageContext(request)
    ctx.error = error
    return ctx.render("error.html")


def _redirect_to_sign_in(request: Request) -> Response:
    """Redirect to the sign-in page, which then leads back to the page or the form in question."""
    ctx = PageContext(request)
    next_page = request.scope["path"]
    notice = ""
    if next_page == f"{HOME}/sign-out":
        next_page = HOME
    elif request.method != "GET" or next_page.endswith(".csv"):  # neither is a page to go back to
        referrer = request.headers.get("referer", "").partition("?")[0]
        next_page = HOME + referrer.partition(ctx.home)[2]
        notice = "Your sign-in had ended, so nothing was saved. Sign in, and send it again."
    url = f"{HOME}/sign-in"
    if next_page != HOME:
        url += f"?{urlencode({'next': next_page})}"
    return ctx.redirect(url, notice)


def _require_scope(scope: str) -> Any:
    """Return a dependency that gives a page its context, if the caller's key has this scope."""

    async def admit(request: Request) -> AsyncIterator[PageContext]:
        """Check the sign-in, and only then read any form and check its token."""
        ctx = PageContext(request)
        await run_in_threadpool(ctx.find_sign_in)
        if ctx.caller is None:
            raise UnauthorizedError("Sign in.")
        ctx.caller.require(scope)
        if request.method == "GET":
            yield ctx
            return
        async with request.form(max_files=1, max_part_size=_MOST_FIELD_BYTES) as form:
            ctx.form = form
            sent_token = ctx.text("token").encode(errors="replace")
            if not hmac.compare_digest(sent_token, ctx.form_token.encode()):
                raise ForbiddenError("This form is out of date. Reload its page, and try again.")
            yield ctx

    return Depends(admit)


async def _loaded_model(model: str, service: ServiceDep) -> LoadedModel:
    """Return the version that the URL names, such as credit or credit@3."""
    return await service.cache.find(model)


SignedIn = Annotated[PageContext, _require_scope("predict")]
Reviewer = Annotated[PageContext, _require_scope("review")]
Admin = Annotated[PageContext, _require_scope("admin")]
# List it after the context, so that no model is loaded for a caller who is not signed in.
LoadedModelDep = Annotated[LoadedModel, Depends(_loaded_model)]
