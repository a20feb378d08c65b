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

from demur.app.api.dependencies import Running
from demur.app.console.visit import HOME, Visit
from demur.app.errors import ForbiddenError, MalformedError, NotFoundError, UnauthorizedError
from demur.app.registry import sign_ins
from demur.app.serving.served import Served
from demur.app.settings import MB
from demur.core.errors import DemurError

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _check_origin(request: Request) -> None:
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not (site in ("same-origin", "none") if site else own):
        raise ForbiddenError("This form was sent from another site, so nothing was done.")


class _Page(APIRoute):
    """Refusals are pages, not JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    _check_origin(request)
                response = await handle(request)
            except RequestValidationError:
                response = _refusal(request, NotFoundError("There is no such page."))
            except HTTPException as error:
                response = _refusal(request, MalformedError(f"Unreadable form: {error.detail}"))
            except DemurError as error:
                response = _refusal(request, error)
            response.headers.update(_HEADERS)
            return response

        return guarded


def _refusal(request: Request, error: DemurError) -> Response:
    visit = Visit(request)
    if isinstance(error, UnauthorizedError):
        path = request.scope["path"]
        back = f"?{urlencode({'next': path})}" * (request.method == "GET" and path != HOME)
        return visit.done(f"{HOME}/sign-in{back}")
    visit.problem = error
    return visit.page("refusal.html")


def pages() -> APIRouter:
    return APIRouter(prefix=HOME, route_class=_Page, include_in_schema=False)


def _needing(scope: str) -> Any:
    async def admit(request: Request, service: Running) -> AsyncIterator[Visit]:
        visit = Visit(request)
        if visit.token:
            # The page after a change may come from a worker that has not polled yet.
            await run_in_threadpool(service.announce)
            request.scope["caller"] = visit.caller = await run_in_threadpool(
                sign_ins.caller_of, service.database, visit.token, service.catalog.callers
            )
        if visit.caller is None:
            raise UnauthorizedError("Sign in.")
        visit.caller.require(scope)
        if request.method == "GET":
            yield visit
            return
        async with request.form(max_files=1, max_part_size=8 * MB) as visit.form:
            sent = visit.text("token").encode(errors="replace")
            if not hmac.compare_digest(sent, visit.form_token.encode()):
                raise ForbiddenError("This form is out of date. Reload its page, and try again.")
            yield visit

    return Depends(admit)


async def _served(model: str, service: Running) -> Served:
    return await service.catalog.find(model)


Anyone = Annotated[Visit, _needing("predict")]
Reviewer = Annotated[Visit, _needing("review")]
Admin = Annotated[Visit, _needing("admin")]
Shown = Annotated[Served, Depends(_served)]  # put it after the visit: strangers load no model
