"""One request to the console: who makes it, what they may do, and the page that answers it.

Routes take no form parameters, since FastAPI would read the body before it had seen the cookie.
"""

import hmac
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, unquote, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException

from demur.app.api.shapes import Running
from demur.app.errors import (
    ForbiddenError,
    MalformedError,
    NotFoundError,
    UnauthorizedError,
    status_of,
)
from demur.app.registry import sign_ins
from demur.app.registry.keys import Caller
from demur.app.serving.served import Served
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.core.data.cells import as_number, quoted
from demur.core.errors import DemurError, InputError

if TYPE_CHECKING:
    import jinja2

HOME, COOKIE, _NOTICE = "/console", "demur_console", "demur_notice"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    from demur.app.console import drawing, formats

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("demur.app.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= formats.FILTERS | {"trace": drawing.trace}
    return environment


class Visit:
    def __init__(self, request: Request) -> None:
        self.request, self.form = request, FormData()
        self.service: Service = request.app.state.service
        self.token = request.cookies.get(COOKIE, "")
        self.caller: Caller | None = request.scope.get("caller")
        self.problem: DemurError | None = None

    @property
    def author(self) -> str:
        assert self.caller is not None
        return self.caller.name

    @property
    def form_token(self) -> str:
        return sign_ins.seal(self.token, "form")

    def may(self, scope: str) -> bool:
        return self.caller is not None and self.caller.may(scope)

    def text(self, name: str) -> str:
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def number(self, name: str) -> float:
        number = as_number(self.text(name))
        if number is None or not abs(number) < 1e100:
            raise InputError(f"The {name} must be a number, not {quoted(self.text(name))}.")
        return number

    def file(self) -> bytes:
        upload = self.form.get("file")
        if not isinstance(upload, UploadFile) or not upload.size:
            raise InputError("Choose a file that is not empty.")
        return upload.file.read()

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A refusal inside is shown at the top of the page that is rendered next."""
        try:
            yield
        except DemurError as error:
            self.problem = error

    def page(self, template: str, **values: Any) -> Response:
        notice = unquote(self.request.cookies.get(_NOTICE, ""))
        text = _templates().get_template(template).render(values, visit=self, notice=notice)
        status = status_of(self.problem) if self.problem else 200
        response = HTMLResponse(text.encode(errors="replace"), status)
        if notice:
            response.delete_cookie(_NOTICE, HOME)
        return response

    def done(self, url: str, notice: str = "") -> Response:
        """Redirect, so that reloading the page repeats nothing."""
        response = RedirectResponse(url, 303)
        if notice:
            self.set_cookie(response, _NOTICE, quote(notice[:300]), 60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        # Behind a proxy that ends TLS, only the browser's Origin tells of it.
        origin = self.request.headers.get("origin", "")
        secure = self.request.scope["scheme"] == "https" or origin.startswith("https:")
        response.set_cookie(name, value, seconds, path=HOME, secure=secure, httponly=True)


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
        if not visit.may(scope):
            raise ForbiddenError(f"This needs a key of scope {scope}, not {visit.caller.scope}.")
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
