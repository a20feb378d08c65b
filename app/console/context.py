"""One request to the console: who makes it, what its form holds, and the page that answers it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile

from demur.app.errors import (
    status_of,
)
from demur.app.registry import sign_ins
from demur.app.registry.keys import Caller
from demur.app.serving.service import Service
from demur.core.data.cells import as_number, quoted
from demur.core.errors import DemurError, InputError

if TYPE_CHECKING:
    import jinja2

HOME, COOKIE, _NOTICE = "/console", "demur_console", "demur_notice"

Shape = TypeVar("Shape", bound=BaseModel)


@cache
def _templates(home: str) -> "jinja2.Environment":
    import jinja2

    from demur.app.console import drawing, template_filters

    files = jinja2.PackageLoader("demur.app.console")

    def source(name: str) -> str:
        """With its links under the service's path prefix."""
        return files.get_source(environment, name)[0].replace(f'"{HOME}', f'"{home}')

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= template_filters.FILTERS | {"trace": drawing.trace}
    return environment


class PageContext:
    def __init__(self, request: Request) -> None:
        self.request, self.form = request, FormData()
        self.service: Service = request.app.state.service
        self.home = self.service.settings.root_path + HOME  # as the browser sees it
        self.token = request.cookies.get(COOKIE, "")
        self.caller: Caller | None = request.scope.get("caller")
        self.error: DemurError | None = None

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

    def fields(self, shape: type[Shape]) -> Shape:
        """The form's values, under the rules of the API's route."""
        given = {name: self.text(name) for name in shape.model_fields if name in self.form}
        try:
            return shape.model_validate(given, strict=False)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]}: {first['msg']}.") from None

    def file(self) -> bytes:
        upload = self.form.get("file")
        if not isinstance(upload, UploadFile) or not upload.size:
            raise InputError("Choose a file that is not empty.")
        return upload.file.read()

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """An error raised inside is shown at the top of the page that is rendered next."""
        try:
            yield
        except DemurError as error:
            self.error = error

    def render(self, template: str, **values: Any) -> Response:
        notice = unquote(self.request.cookies.get(_NOTICE, ""))
        text = _templates(self.home).get_template(template).render(values, ctx=self, notice=notice)
        status = status_of(self.error) if self.error else 200
        response = HTMLResponse(text.encode(errors="replace"), status)
        if notice:
            response.delete_cookie(_NOTICE, self.home)
        return response

    def redirect(self, url: str, notice: str = "") -> Response:
        """Redirect, so that reloading the page repeats nothing."""
        response = RedirectResponse(self.service.settings.root_path + url, 303)
        if notice:
            self.set_cookie(response, _NOTICE, quote(notice[:300]), 60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        # Behind a proxy that terminates TLS, only the Origin header shows that HTTPS is in use.
        origin = self.request.headers.get("origin", "")
        secure = self.request.scope["scheme"] == "https" or origin.startswith("https:")
        response.set_cookie(name, value, seconds, path=self.home, secure=secure, httponly=True)
