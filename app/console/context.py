"""One request to the console: who makes it, what its form holds, and the page that answers it."""

import re
from collections.abc import Iterable, Iterator, Mapping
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

HOME = "/console"
_SIGN_IN_COOKIE_PREFIX = "demur_console_"
_NOTICE_COOKIE = "demur_notice"  # carries a message across a redirect
_MOST_COOKIES = 200  # bounds the sign-ins that one request can have looked up
_NOTICE_BYTES = 1200  # keeps the quoted text within the 4 kB that a cookie may hold
_WARNING_MARK = "!"  # stands before a notice in its cookie if that is a warning
_NOTICE_SECONDS = 60  # it only has to outlast the redirect

RequestT = TypeVar("RequestT", bound=BaseModel)


@cache
def _templates(home: str) -> "jinja2.Environment":
    """Return the templates for a console that the browser reaches at the path `home`."""
    # Imported here, so that a worker which shows no page never loads Jinja.
    import jinja2

    from demur.app.console import file_options, template_filters

    files = jinja2.PackageLoader("demur.app.console")

    def source(name: str) -> str:
        """Return a template's text, with its links moved under the service's path prefix."""
        text, _, _ = files.get_source(environment, name)
        return text.replace(f'"{HOME}', f'"{home}')

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= template_filters.FILTERS
    environment.globals["file_options"] = file_options
    return environment


def cookie_name(token: str) -> str:
    """Return the name of a sign-in's cookie. Each differs, as services on a host share cookies."""
    return _SIGN_IN_COOKIE_PREFIX + key_hash(token.encode())[:8]


class PageContext:
    """What a page knows of its request, and the ways to answer it. Templates get it as `ctx`.

    Attributes
    ----------
    form
        The posted form, which is empty until the sign-in has been checked.
    home
        The console's path as the browser sees it, with any prefix of a proxy.
    token, caller
        The sign-in's token and its key's owner, or "" and None if nobody is signed in.
    error
        What went wrong, to be shown at the top of the page.
    """

    def __init__(self, request: Request) -> None:
        """Take over any sign-in that has already been found for this request."""
        self.request = request
        self.form = FormData()
        self.service: Service = request.app.state.service
        self.home = self.service.settings.root_path + HOME
        self.token = request.scope.get("sign_in", "")
        self.caller: Caller | None = request.scope.get("caller")
        self.error: DemurError | None = None

    def find_sign_in(self) -> None:
        """Set `caller` and `token`, if one of the request's cookies is valid for this service."""
        cookies = self.request.cookies
        tokens = [cookies[name] for name in cookies if name.startswith(_SIGN_IN_COOKIE_PREFIX)]
        if not tokens:
            return
        # The page after a change may come from a worker that has not polled yet.
        self.service.refresh_cache()
        callers = self.service.cache.callers
        sign_in = sign_ins.find(self.service.database, tokens[-_MOST_COOKIES:], callers)
        if sign_in:
            self.token, self.caller = sign_in
            self.request.scope.update(sign_in=self.token, caller=self.caller)

    @property
    def author(self) -> str:
        """The name of the caller's key, under which changes are recorded."""
        assert self.caller is not None
        return self.caller.name

    @property
    def form_token(self) -> str:
        """The token that each form must send back. Another site cannot know it."""
        return sign_ins.seal(self.token, "form")

    def may(self, scope: str) -> bool:
        """Return whether someone is signed in with a key that has this scope."""
        return self.caller is not None and self.caller.may(scope)

    def text(self, name: str) -> str:
        """Return the text of a form's field, or "" if there is none."""
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def filled_in(self, names: Iterable[str]) -> dict[str, str]:
        """Return the text of those of the named fields that are not blank."""
        texts = {name: self.text(name).strip() for name in names}
        return {name: text for name, text in texts.items() if text}

    def typed(self, name: str, default: Any) -> Any:
        """Return what was typed into a field, to show it again, or `default` if it was not sent."""
        return self.text(name) if name in self.form else default

    def number(self, name: str, label: str) -> float:
        """Return the number in a form's field. An error calls the field by its `label`."""
        (number,) = read_numbers([self.text(name)], f"“{label}”")
        if number is None:
            raise InputError(f"“{label}” must be a number.")
        return number

    def form_as(self, request_model: type[RequestT], labels: Mapping[str, str]) -> RequestT:
        """Read the form as one of the API's requests, so that the same limits hold.

        Only the fields in `labels` are read. It gives each the name that it has on the page.
        """
        values: dict[str, float | str] = {}
        for name, field in request_model.model_fields.items():
            if name not in self.form or name not in labels:
                continue
            allowed_types = {field.annotation, *get_args(field.annotation)}
            if int in allowed_types or float in allowed_types:
                values[name] = self.number(name, labels[name])
            else:
                values[name] = self.text(name)
        try:
            return request_model.model_validate(values, strict=False)
        except ValidationError as error:
            fault = error.errors()[0]
            label = labels[str(fault["loc"][0])]
            # The label replaces the subject of Pydantic's "Input should be ...".
            requirement = re.sub(r"^(Input|String) |^Value error, ", "", fault["msg"])
            raise InputError(f"“{label}” {requirement}.") from None

    def file(self) -> tuple[bytes, str | None]:
        """Return the content and the name of the form's file, or raise an error if it has none."""
        upload = self.form.get("file")
        if not isinstance(upload, UploadFile) or not upload.size:
            raise InputError("Choose a file that is not empty.")
        return upload.file.read(), file_name(upload.filename)

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Catch an error of demur's, to show it at the top of the page that is rendered next."""
        try:
            yield
        except DemurError as error:
            self.error = error

    def render(self, template: str, **values: Any) -> Response:
        """Return a page, with any error that was caught and any notice that a redirect left."""
        notice = unquote(self.request.cookies.get(_NOTICE_COOKIE, ""))
        values["notice"] = notice.removeprefix(_WARNING_MARK)
        values["notice_tone"] = "warn" if notice.startswith(_WARNING_MARK) else "good"
        text = _templates(self.home).get_template(template).render(values, ctx=self)
        status = status_of(self.error) if self.error else 200
        response = HTMLResponse(text.encode(errors="replace"), status)
        if notice:
            response.delete_cookie(_NOTICE_COOKIE, self.home)
        return response

    def confirm(
        self, title: str, lines: list[str], button: str, back: str, action: str = ""
    ) -> Response:
        """Return a page that asks before it sends this form again, with `confirmed` added.

        The form goes to the path `action`, by default the same as before. Cancel leads to `back`.
        """
        root = self.service.settings.root_path
        return self.render(
            "confirm.html",
            title=title,
            lines=lines,
            button=button,
            fields=[(name, self.text(name)) for name in self.form if name not in ("token", "file")],
            action=root + (action or self.request.scope["path"]),
            back=root + back,
        )

    def redirect(self, url: str, notice: str = "", *, is_warning: bool = False) -> Response:
        """Redirect to a page that shows `notice` once. Reloading that page repeats no change."""
        response = RedirectResponse(self.service.settings.root_path + url, 303)
        if notice:
            marked = _WARNING_MARK + notice if is_warning else notice
            text = quote(marked.encode(errors="replace")[:_NOTICE_BYTES])
            self.set_cookie(response, _NOTICE_COOKIE, text, _NOTICE_SECONDS)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        """Set a cookie that only the console gets, and that no script can read."""
        # Behind a proxy that terminates TLS, only the Origin header shows that HTTPS is in use.
        origin = self.request.headers.get("origin", "")
        secure = self.request.scope["scheme"] == "https" or origin.startswith("https:")
        response.set_cookie(name, value, seconds, path=self.home, secure=secure, httponly=True)
