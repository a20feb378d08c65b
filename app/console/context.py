"""One request to the console: who makes it, what its form holds, and the page that answers it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, get_args
from urllib.parse import quote, unquote

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel, ValidationError
from starlette.datastructures import FormData, UploadFile

from demur.app.console.typed_values import read_numbers
from demur.app.errors import status_of
from demur.app.registry import sign_ins
from demur.app.registry.keys import Caller, key_hash
from demur.app.registry.names import file_name
from demur.app.serving.service import Service
from demur.core.errors import DemurError, InputError

if TYPE_CHECKING:
    import jinja2

HOME, _SIGN_IN, _NOTICE = "/console", "demur_console_", "demur_notice"
_MOST_COOKIES = 200

Shape = TypeVar("Shape", bound=BaseModel)


@cache
def _templates(home: str) -> "jinja2.Environment":
    import jinja2

    from demur.app.console import template_filters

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
    environment.filters |= template_filters.FILTERS
    return environment


def cookie_name(token: str) -> str:
    """Each sign-in has its own, since the services on one host share their cookies."""
    return _SIGN_IN + key_hash(token.encode())[:8]


class PageContext:
    def __init__(self, request: Request) -> None:
        self.request, self.form = request, FormData()
        self.service: Service = request.app.state.service
        self.home = self.service.settings.root_path + HOME  # as the browser sees it
        self.token = request.scope.get("sign_in", "")
        self.caller: Caller | None = request.scope.get("caller")
        self.error: DemurError | None = None

    def find_sign_in(self) -> None:
        """Sets `caller` and `token`, if one of the cookies is valid here."""
        service, cookies = self.service, self.request.cookies
        if tokens := [token for name, token in cookies.items() if name.startswith(_SIGN_IN)]:
            # The page after a change may come from a worker that has not polled yet.
            service.refresh_cache()
            if found := sign_ins.find(
                service.database, tokens[-_MOST_COOKIES:], service.cache.callers
            ):
                self.token, self.caller = found
                self.request.scope.update(sign_in=self.token, caller=self.caller)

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

    def typed(self, name: str, default: Any) -> Any:
        """For a field that is shown again after an error."""
        return self.text(name) if name in self.form else default

    def number(self, name: str, label: str) -> float:
        (number,) = read_numbers([self.text(name)], f"“{label}”")
        if number is None:
            raise InputError(f"“{label}” must be a number.")
        return number

    def fields(self, shape: type[Shape], labels: Mapping[str, str]) -> Shape:
        """The form's values, under the rules of the API's route. `labels` are as on the page."""
        given = {
            name: self.number(name, labels[name])
            if {int, float} & {field.annotation, *get_args(field.annotation)}
            else self.text(name)
            for name, field in shape.model_fields.items()
            if name in self.form and name in labels
        }
        try:
            return shape.model_validate(given, strict=False)
        except ValidationError as error:
            first = error.errors()[0]
            rule = re.sub(r"^(Input|String) |^Value error, ", "", first["msg"])
            raise InputError(f"“{labels[str(first['loc'][0])]}” {rule}.") from None

    def file(self) -> tuple[bytes, str | None]:
        """Its content and its name."""
        upload = self.form.get("file")
        if not isinstance(upload, UploadFile) or not upload.size:
            raise InputError("Choose a file that is not empty.")
        return upload.file.read(), file_name(upload.filename)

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

    def confirm(
        self, title: str, lines: list[str], button: str, back: str, action: str = ""
    ) -> Response:
        """A page that sends this form again with `confirmed`, by default to the same address."""
        fields = [(name, self.text(name)) for name in self.form if name not in ("token", "file")]
        root = self.service.settings.root_path
        target = root + (action or self.request.scope["path"])
        words = {"title": title, "lines": lines, "button": button}
        return self.render("confirm.html", fields=fields, action=target, back=root + back, **words)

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
