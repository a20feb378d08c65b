"""Ask remote ensembles, on listed hosts only and under a deadline."""

import asyncio
import json
import logging
import os
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import httpx

from demur.app.serving.remote_exchange import REFUSALS, Dialect, Exchange, RefusalError
from demur.app.serving.remote_protocols import RemoteError
from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError

MAX_REPLY_BYTES = 16 << 20
# Sent with every question. A demur that sees it asks no remote in turn, so no loop can form.
RELAYED = "demur-relayed"

_log = logging.getLogger("demur")


class HostError(DemurError):
    """A host that the operator has not listed."""

    code = "host_not_allowed"


class RemoteAsker:
    """An `AskRemote`. An entry of `allowed_hosts` is `host:port`, or `host` for all its ports."""

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        self._allowed = {host.strip().lower() for host in allowed_hosts}
        self._lock = threading.Lock()
        self._dialects: dict[tuple[str, str], Dialect] = {}
        self._started: tuple[asyncio.AbstractEventLoop, httpx.AsyncHTTPTransport] | None = None

    def check(self, remote: Remote) -> None:
        remote.check()
        try:
            url = httpx.URL(remote.url)
        except httpx.InvalidURL as error:
            raise HostError(f"{remote.url} is not an address: {error}.") from error
        host = f"[{url.host}]" if ":" in url.host else url.host
        place = f"{host}:{url.port or (443 if url.scheme == 'https' else 80)}"
        if not self._allowed & {host, place}:
            raise HostError(
                f"The host {place} is not on the allow-list for remote ensembles. Add it to "
                "DEMUR_REMOTE_HOSTS where the service runs."
            )

    def __call__(self, remote: Remote, schema: Schema, rows: Rows) -> tuple[Floats, Floats] | None:
        try:
            return self.fetch(remote, schema, rows)
        except DemurError as error:
            _log.warning("%s It counts as rejecting %d row(s).", error, len(rows))
            return None

    def fetch(self, remote: Remote, schema: Schema, rows: Rows) -> tuple[Floats, Floats]:
        """NaN for a row that the server refuses. If it answers none, an error names the cause."""
        self.check(remote)
        with self._lock:
            if self._started is None:
                # The bare transport follows no redirect, keeps no cookie and uses no proxy.
                self._started = asyncio.new_event_loop(), httpx.AsyncHTTPTransport()
                threading.Thread(target=_run, args=self._started[:1], daemon=True).start()
            loop, transport = self._started
        dialect = self._dialects.setdefault((remote.url, remote.model), Dialect())
        exchange = Exchange(remote, schema, rows, dialect, partial(_post, transport, remote))
        try:
            asyncio.run_coroutine_threadsafe(exchange.run(), loop).result()
        except RemoteError as error:
            cause = str(error)
        except TimeoutError:
            cause = f"it gave no answer within {remote.timeout:g} s"
        except (httpx.HTTPError, OSError, ExceptionGroup) as error:
            cause = f"it cannot be reached ({type(error).__name__})"
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
            cause = f"its reply is malformed for the protocol {remote.protocol!r}"
        else:
            if exchange.refused:
                _log.warning(
                    "The remote model %r refused %d row(s).", remote.model, exchange.refused
                )
            return exchange.means, exchange.variance
        raise RemoteError(f"The remote model {remote.model!r} at {remote.url} failed: {cause}.")

    def close(self) -> None:
        with self._lock:
            started, self._started = self._started, None
        if started:
            loop, transport = started
            asyncio.run_coroutine_threadsafe(transport.aclose(), loop).result()
            loop.call_soon_threadsafe(loop.stop)


def _run(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


def _request(remote: Remote, path: str, body: Any) -> httpx.Request:
    headers = {"content-type": "application/json", "accept-encoding": "identity", RELAYED: "1"}
    if remote.key_env:
        if not (key := os.environ.get(remote.key_env, "").strip()):
            raise RemoteError(f"the variable {remote.key_env} is not set where the service runs")
        headers["authorization"] = f"Bearer {key}"
    content = json.dumps(body, separators=(",", ":"))  # unlike orjson, it can write NaN
    return httpx.Request("POST", remote.url.rstrip("/") + path, headers=headers, content=content)


async def _post(transport: httpx.AsyncHTTPTransport, remote: Remote, path: str, body: Any) -> Any:
    """The reply's JSON. No error quotes the reply."""
    response = await transport.handle_async_request(_request(remote, path, body))
    try:
        if (status := response.status_code) not in (200, *REFUSALS):
            hint = {401: "; check key_env", 403: "; check key_env", 404: "; check url and model"}
            note = "; redirects are not followed" if response.is_redirect else hint.get(status, "")
            raise RemoteError(f"it answered with status {status}{note}")
        if status == 500:  # left unread to drop the connection, which uvicorn closes unannounced
            raise RefusalError(status, b"")
        content = bytearray()
        async for chunk in response.aiter_raw():
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise RemoteError(f"its reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
    finally:
        await response.aclose()
    if status != 200:
        raise RefusalError(status, bytes(content))
    return json.loads(content)
