"""The connection under `Client`: one way to send a request, and one kind of error."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from demur.app.schemas.base import Error, Json, RequestModel, refusal_text
from demur.core.errors import DemurError, InputError, OptionError
from demur.core.files import write_whole

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CONNECT_SECONDS = 10  # a reply may take minutes, but a service that is up connects at once

FilePath = str | os.PathLike[str]


class ServiceError(DemurError):
    """A request that was refused or got no answer.

    Attributes
    ----------
    code : str
        The error's code in the API, or "unreachable" if no answer came.
    status : int or None
        Its HTTP status, or None if no answer came.
    """

    def __init__(self, message: str, code: str = "unreachable", status: int | None = None) -> None:
        """Keep the code and the status beside the message."""
        super().__init__(message)
        self.code = code
        self.status = status


class Transport:
    """Sends requests to one service with one key, and turns each failure into a `ServiceError`."""

    def __init__(self, url: str = DEFAULT_URL, key: str | None = None, timeout: float = 300):
        """Check the address and the key. Nothing is sent until a method is called."""
        address = parse_url(url)
        if key and not (key.isascii() and key.strip().isprintable()):
            raise OptionError("The key holds characters that no key has. Copy it again.")
        self._http = httpx.Client(
            base_url=address,
            headers={"authorization": f"Bearer {key.strip()}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            trust_env=address.host not in LOOPBACK,  # a proxy cannot reach our loopback
        )

    def __enter__(self) -> Self:
        """Return the client, which is closed at the end of the `with` block."""
        return self

    def __exit__(self, *_: object) -> None:
        """Close the client."""
        self.close()

    def close(self) -> None:
        """Close the connections to the service. The client cannot be used afterwards.

        Examples
        --------
        >>> client.close()  # doctest: +SKIP
        """
        self._http.close()

    def request(
        self, method: str, path: str, stream: bool = False, **options: Any
    ) -> httpx.Response:
        """Send a request to any route.

        Parameters
        ----------
        method : str
            The HTTP method, such as "GET".
        path : str
            The route, such as "/v1/models".
        stream : bool, default=False
            Whether to leave the body unread. The caller must then close the response.
        **options
            httpx's options for a request, such as `params`, `json` and `headers`.

        Returns
        -------
        httpx.Response
            The response, which is a success. Any other raises `ServiceError`.

        Examples
        --------
        >>> client.request("GET", "/v2").json()["name"]  # doctest: +SKIP
        'demur'
        """
        host = self._http.base_url.netloc.decode()
        try:
            request = self._http.build_request(method, path, **options)
        except (TypeError, ValueError) as error:
            raise _not_json(error) from error
        try:
            response = self._http.send(request, stream=stream)
            if not response.is_success:
                response.read()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise ServiceError(
                f"Cannot reach {host}: {error}. Start `demur serve`, or correct the address "
                "(DEMUR_URL, for commands)."
            ) from error
        except httpx.HTTPError as error:
            raise ServiceError(
                f"No answer came from {host} ({error}). A change may have been made all the same: "
                "look at the model's versions."
            ) from error
        if not response.is_success:
            raise _service_error(response)
        return response

    def _json(self, method: str, path: str, **options: Any) -> Json:
        """Send a request, and return the JSON object that it is answered with."""
        response = self.request(method, path, **options)
        try:
            return dict(response.json())
        except (ValueError, TypeError):
            raise _service_error(response) from None

    def _settings(self, path: str, body_type: type[RequestModel], settings: Json) -> Json:
        """Change those settings at `path` that are not None, and return the state that it has."""
        changes = without_none(settings)
        if not changes:
            return self._json("GET", path)
        return self._json("PUT", path, json=request_body(body_type, **changes))

    def _download(self, source: str, destination: FilePath, **options: Any) -> None:
        """Save the route `source` as a file, which appears only once it is complete."""
        with (
            closing(self.request("GET", source, stream=True, **options)) as response,
            write_whole(destination) as draft,
            draft.open("wb") as file,
        ):
            try:
                file.writelines(response.iter_bytes())
            except httpx.HTTPError as error:
                raise ServiceError(f"The download broke off ({error}). Try again.") from error


def request_body(body_type: type[RequestModel], /, **fields: Any) -> Json:
    """Return the JSON of a request with these fields.

    Fields that the route would refuse raise the same `ServiceError` here, before anything is sent.
    """
    try:
        # The model is strict, so it must see what the route would: lists for tuples, and so on.
        as_sent = json.loads(json.dumps(fields, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _not_json(error) from error
    try:
        return body_type.model_validate(as_sent).model_dump(exclude_unset=True)
    except ValidationError as error:
        problem = error.errors()[0]
        message = refusal_text(problem["loc"], problem["msg"])
        raise ServiceError(message, InputError.code, 422) from None


def without_none(fields: Mapping[str, Any]) -> Json:
    """Return the fields that have a value. None stands for an option that was not given."""
    return {name: value for name, value in fields.items() if value is not None}


def route(*parts: object) -> str:
    """Join names into a URL's path. One that would lead to another route is refused."""
    for part in map(str, parts):
        if "/" in part or not part.strip("."):
            raise OptionError(f"{part!r} is not a name. Use letters, digits, '_', '.' and '-'.")
    return "".join(f"/{quote(str(part), safe='@')}" for part in parts)


def admin_route(name: str, *parts: object) -> str:
    """Return the path of an admin's route for the model called `name`."""
    return route("v1", "admin", "models", name, *parts)


def parse_url(url: str) -> httpx.URL:
    """Parse a service's address, and refuse one that is not HTTP or has no host."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise OptionError(f"The service's address must look like {DEFAULT_URL}, not {url!r}.")
    return address


def _not_json(cause: Exception) -> OptionError:
    """Return the error for a value that JSON cannot hold."""
    return OptionError(f"Send finite numbers, text, lists and objects: {cause}.")


def _service_error(response: httpx.Response) -> ServiceError:
    """Return the error that a response reports. It may come from a proxy, and not from demur."""
    status = response.status_code
    try:
        refusal = Error.model_validate(response.json())
    except ValueError:
        host = response.url.netloc.decode()
        message = f"{host} answered with status {status}, and no message of demur's."
        return ServiceError(message, "not_demur", status)
    message = refusal.error
    if status == HTTPStatus.UNAUTHORIZED:
        message += " Commands take their key from DEMUR_KEY."
    return ServiceError(message, refusal.code, status)
