"""The connection under `Client`: one way to send a request, and one kind of error."""

from typing import Any, Self
from urllib.parse import quote

import httpx

from demur.core.errors import DemurError, OptionError

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "localhost", "::1")

Json = dict[str, Any]


class ServiceError(DemurError):
    """An error reply, with its HTTP `status` and `code`. `status` is None if no answer came."""

    def __init__(self, message: str, code: str = "unreachable", status: int | None = None) -> None:
        super().__init__(message)
        self.code, self.status = code, status


class Transport:
    def __init__(self, url: str = DEFAULT_URL, key: str | None = None, timeout: float = 300):
        address = parse_url(url)
        if key and not (key.isascii() and key.strip().isprintable()):
            raise OptionError("The key holds characters that no key has. Copy it again.")
        self._http = httpx.Client(
            base_url=address,
            headers={"authorization": f"Bearer {key.strip()}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            trust_env=address.host not in LOOPBACK,  # a proxy cannot reach our loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, stream: bool = False, **options: Any
    ) -> httpx.Response:
        """Any route, with httpx's options. With `stream`, the caller closes the response."""
        place = self._http.base_url.netloc.decode()
        try:
            request = self._http.build_request(method, path, **options)
        except (TypeError, ValueError) as error:
            raise OptionError(f"Send finite numbers, text, lists and objects: {error}.") from error
        try:
            response = self._http.send(request, stream=stream)
            if not response.is_success:
                response.read()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ServiceError(
                f"Cannot reach {place}: {error}. Start `demur serve`, or correct the address "
                "(DEMUR_URL, for commands)."
            ) from error
        except httpx.HTTPError as error:
            raise ServiceError(
                f"No answer came from {place} ({error}). A change may have been made all the same: "
                "look at the model's versions."
            ) from error
        if not response.is_success:
            raise _service_error(response)
        return response

    def _json(self, method: str, path: str, **options: Any) -> Json:
        response = self.request(method, path, **options)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise _service_error(response) from None


def parse_url(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise OptionError(f"The service's address must look like {DEFAULT_URL}, not {url!r}.")
    return address


def _service_error(response: httpx.Response) -> ServiceError:
    status = response.status_code
    try:
        hint = " Commands take their key from DEMUR_KEY." * (status == 401)
        return ServiceError(response.json()["error"] + hint, response.json()["code"], status)
    except (ValueError, LookupError, TypeError):
        place = response.url.netloc.decode()
        message = f"{place} answered with status {status}, and no message of demur's."
        return ServiceError(message, "not_demur", status)


def route(*parts: object) -> str:
    for part in map(str, parts):
        if "/" in part or not part.strip("."):  # it would lead to another route
            raise OptionError(f"{part!r} is not a name. Use letters, digits, '_', '.' and '-'.")
    return "".join(f"/{quote(str(part), safe='@')}" for part in parts)
