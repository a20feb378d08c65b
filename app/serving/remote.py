"""Ask remote ensembles over HTTP, on listed hosts only and under a deadline.

`remote_exchange` decides which rows go in which request, and `remote_protocols` writes the requests
and reads the replies. This module sends them, and turns every failure into one kind of error.
"""

import asyncio
import json
import logging
import os
import threading
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import Any

import httpx

from demur.app.serving.remote_exchange import REFUSAL_STATUSES, Dialect, Exchange, RefusalError
from demur.app.serving.remote_protocols import RemoteError
from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError

MAX_REPLY_BYTES = 16 << 20  # another server must not be able to fill this one's memory
# A header of every request. A demur that sees it asks no remote in turn, so no loop can form.
RELAYED = "demur-relayed"

_HINTS_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "; check key_env",
    HTTPStatus.FORBIDDEN: "; check key_env",
    HTTPStatus.NOT_FOUND: "; check url and model",
}
# What reading a reply raises when it is not JSON, or is JSON of another shape.
_MALFORMED_REPLY_ERRORS = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
)

_log = logging.getLogger("demur")


class HostError(DemurError):
    """A host that the operator has not listed."""

    code = "host_not_allowed"


class RemoteAsker:
    """Sends rows to remote ensembles. Pass it as `ask` to a model's `decide`, `add` and the like.

    It can be called from several threads at once. Call `close` when it is not needed any more.
    """

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        """Allow these hosts only. An entry is `host:port`, or `host` for all its ports."""
        self._allowed_hosts = {host.strip().lower() for host in allowed_hosts}
        self._dialects: dict[tuple[str, str], Dialect] = {}  # by URL and model name
        self._connections: _Connections | None = None  # opened for the first request
        self._lock = threading.Lock()

    def check(self, remote: Remote) -> None:
        """Raise unless the remote ensemble is well formed and its host is on the allow-list."""
        remote.check()
        try:
            url = httpx.URL(remote.url)
        except httpx.InvalidURL as error:
            raise HostError(f"{remote.url} is not an address: {error}.") from error
        is_ipv6 = ":" in url.host
        host = f"[{url.host}]" if is_ipv6 else url.host
        default_port = 443 if url.scheme == "https" else 80
        host_and_port = f"{host}:{url.port or default_port}"
        if host not in self._allowed_hosts and host_and_port not in self._allowed_hosts:
            raise HostError(
                f"The host {host_and_port} is not on the allow-list for remote ensembles. Add it "
                "to DEMUR_REMOTE_HOSTS where the service runs."
            )

    def __call__(self, remote: Remote, schema: Schema, rows: Rows) -> tuple[Floats, Floats] | None:
        """Return the means and variances that `fetch` gets, or log its error and return None."""
        try:
            return self.fetch(remote, schema, rows)
        except DemurError as error:
            _log.warning("%s It counts as rejecting %d row(s).", error, len(rows))
            return None

    def fetch(self, remote: Remote, schema: Schema, rows: Rows) -> tuple[Floats, Floats]:
        """Ask about rows in `schema`, and return their means [rows, outputs] and variances [rows].

        A row that the server refuses gets NaN. If the server answers no row, is late or sends a
        malformed reply, raise a `RemoteError` that names the cause.
        """
        self.check(remote)
        with self._lock:
            if self._connections is None:
                self._connections = _Connections()
            connections = self._connections
        dialect = self._dialects.setdefault((remote.url, remote.model), Dialect())
        post = partial(_post, connections.transport, remote)
        exchange = Exchange(remote, schema, rows, dialect, post)
        try:
            asyncio.run_coroutine_threadsafe(exchange.run(), connections.loop).result()
        except RemoteError as error:
            cause = str(error)
        except TimeoutError:
            cause = f"it gave no answer within {remote.timeout:g} s"
        except (httpx.HTTPError, OSError, ExceptionGroup) as error:
            cause = f"it cannot be reached ({type(error).__name__})"
        except _MALFORMED_REPLY_ERRORS:
            cause = f"its reply is malformed for the protocol {remote.protocol!r}"
        else:
            if exchange.refused_rows:
                _log.warning(
                    "The remote model %r refused %d row(s).", remote.model, exchange.refused_rows
                )
            return exchange.means, exchange.variance
        raise RemoteError(f"The remote model {remote.model!r} at {remote.url} failed: {cause}.")

    def close(self) -> None:
        """Close any open connections. A later request opens new ones."""
        with self._lock:
            connections = self._connections
            self._connections = None
        if connections is not None:
            connections.close()


class _Connections:
    """A pool of HTTP connections, and the event loop in a background thread that drives them."""

    def __init__(self) -> None:
        """Start the loop's thread. No connection is made until a request is sent."""
        self.loop = asyncio.new_event_loop()
        # The bare transport follows no redirect, keeps no cookie and uses no proxy.
        self.transport = httpx.AsyncHTTPTransport()
        threading.Thread(target=self._run_loop, daemon=True).start()

    def _run_loop(self) -> None:
        """Run the event loop until `close` stops it."""
        self.loop.run_forever()
        self.loop.close()

    def close(self) -> None:
        """Close the connections, and then let the thread end."""
        asyncio.run_coroutine_threadsafe(self.transport.aclose(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)


def _build_request(remote: Remote, path: str, body: Any) -> httpx.Request:
    """Return a POST of `body` as JSON to a path on the remote's server, with its key if any."""
    headers = {"content-type": "application/json", "accept-encoding": "identity", RELAYED: "1"}
    if remote.key_env:
        key = os.environ.get(remote.key_env, "").strip()
        if not key:
            raise RemoteError(f"the variable {remote.key_env} is not set where the service runs")
        headers["authorization"] = f"Bearer {key}"
    content = json.dumps(body, separators=(",", ":"))  # unlike orjson, it can write NaN
    return httpx.Request("POST", remote.url.rstrip("/") + path, headers=headers, content=content)


async def _post(transport: httpx.AsyncHTTPTransport, remote: Remote, path: str, body: Any) -> Any:
    """Send one request to a remote ensemble, and return its reply as parsed JSON.

    Raise a `RefusalError` if the status may be the fault of some rows, and a `RemoteError` for any
    other failure. No error quotes the reply, since errors are logged and shown.
    """
    response = await transport.handle_async_request(_build_request(remote, path, body))
    status = response.status_code
    try:
        if status != HTTPStatus.OK and status not in REFUSAL_STATUSES:
            hint = _HINTS_BY_STATUS.get(status, "")
            if response.is_redirect:
                hint = "; redirects are not followed"
            raise RemoteError(f"it answered with status {status}{hint}")
        if status == HTTPStatus.INTERNAL_SERVER_ERROR:
            # Leaving the reply unread drops the connection, which uvicorn closes unannounced.
            raise RefusalError(status, b"")
        content = bytearray()
        async for chunk in response.aiter_raw():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise RemoteError(f"its reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
    finally:
        await response.aclose()
    if status != HTTPStatus.OK:
        raise RefusalError(status, bytes(content))
    return json.loads(content)
