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

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _check_origin(request: Request) -> None:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not (site in ("same-origin", "none") if site else own):
        raise ForbiddenError("This form was sent from another site, so nothing was done.")


class _PageRoute(APIRoute):
    """Checks a form's origin, adds the security headers, and renders errors as HTML."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    _check_origin(request)
                response = await handle(request)
            except RequestValidationError:
                response = _error_page(request, NotFoundError("There is no such page."))
            except HTTPException as error:
                response = _error_page(request, MalformedError(f"Unreadable form: {error.detail}"))
            except DemurError as error:
                response = _error_page(request, error)
            response.headers.update(_HEADERS)
            return response

        return guarded


def _error_page(request: Request, error: DemurError) -> Response:
    ctx = PageContext(request)
    if isinstance(error, UnauthorizedError):
        page, notice = request.scope["path"], ""
        if page == f"{HOME}/sign-out":
            page = HOME
        elif request.method != "GET" or page.endswith("/verdicts.csv"):  # back to its form
            referrer = request.headers.get("referer", "").partition("?")[0]
            page = "".join(referrer.partition(ctx.home)[1:]).replace(ctx.home, HOME, 1) or HOME
            notice = "Your sign-in had ended, so nothing was saved. Sign in, and send it again."
        back = f"?{urlencode({'next': page})}" * (page != HOME)
        return ctx.redirect(f"{HOME}/sign-in{back}", notice)
    ctx.error = error
    return ctx.render("error.html")


def page_router() -> APIRouter:
    return APIRouter(prefix=HOME, route_class=_PageRoute, include_in_schema=False)


def _require_scope(scope: str) -> Any:
    async def admit(request: Request) -> AsyncIterator[PageContext]:
        ctx = PageContext(request)
        await run_in_threadpool(ctx.find_sign_in)
        if ctx.caller is None:
            raise UnauthorizedError("Sign in.")
        ctx.caller.require(scope)
        if request.method == "GET":
            yield ctx
            return
        async with request.form(max_files=1, max_part_size=8 * MB) as ctx.form:
            sent = ctx.text("token").encode(errors="replace")
            if not hmac.compare_digest(sent, ctx.form_token.encode()):
                raise ForbiddenError("This form is out of date. Reload its page, and try again.")
            yield ctx

    return Depends(admit)


async def _loaded_model(model: str, service: ServiceDep) -> LoadedModel:
    return await service.cache.find(model)


SignedIn = Annotated[PageContext, _require_scope("predict")]
Reviewer = Annotated[PageContext, _require_scope("review")]
Admin = Annotated[PageContext, _require_scope("admin")]
# List it after the context, so that no model is loaded for a caller who is not signed in.
LoadedModelDep = Annotated[LoadedModel, Depends(_loaded_model)]
