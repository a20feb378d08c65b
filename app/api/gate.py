"""The ASGI layer in front of FastAPI: keys, limits, request ids, metrics and the one error shape.

FastAPI reads a body before its dependencies run, so keys and sizes are checked here. Prediction
requests go straight to their handler, since routing them would cost more than scoring them.
"""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from itertools import count
from time import perf_counter
from typing import NamedTuple
from urllib.parse import parse_qsl

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.app.api.bodies import Body, read_all
from demur.app.errors import ForbiddenError, OverloadedError, UnauthorizedError, status_of
from demur.app.logs import request_id
from demur.app.registry.keys import Caller, key_hash
from demur.app.serving.metrics import latency
from demur.app.serving.remote import RELAYED
from demur.app.serving.service import Service
from demur.app.settings import MB
from demur.core.errors import DemurError

log = logging.getLogger("demur")

SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go
Headers = list[tuple[bytes, bytes]]
JSON: Headers = [(b"content-type", b"application/json")]

_PREDICTION = re.compile(
    r"/v1/models/([^/]+)/predict|/v2/models/([^/]+)(?:/versions/([^/]+))?/infer"
)
# The console checks its own cookie.
_PUBLIC = re.compile(r"/|/(v2/)?health/(live|ready)|/docs(/.*)?|/openapi\.json|/console(/.*)?")
_READING = re.compile(r"/v1/models(/.*)?|/v2(/.*)?|/metrics")
_VERDICT = re.compile(r"/v1/reviews/[0-9a-f]{32}")
_UPLOAD = re.compile(r"/v1/admin/models/[^/]+/(versions|ensembles/[^/]+)|/console/upload")
_ENCODINGS = (b"transfer-encoding", b"content-encoding")
_RELAYED = RELAYED.encode()
_OWN_ID = re.compile(rb"[A-Za-z0-9._:-]{1,64}")
_ADVICE = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class Call(NamedTuple):
    """A prediction request."""

    model: str
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes
    caller: Caller | None

    @property
    def relayed(self) -> bool:
        """Sent by a demur that asks us as its remote ensemble."""
        return _RELAYED in self.headers


class Reply(NamedTuple):
    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200


Handler = Callable[[Service, Call], Awaitable[Reply]]


def needed_scope(method: str, path: str) -> str | None:
    """The weakest key that a request needs. Whatever is not listed needs an admin's."""
    if _PUBLIC.fullmatch(path):
        return None
    if _READING.fullmatch(path) or (method == "GET" and _VERDICT.fullmatch(path)):
        return "predict"
    return "review" if path == "/v1/reviews" or path.startswith("/v1/reviews/") else "admin"


def refusal(status: int, code: str, message: str) -> Reply:
    text = message.encode(errors="replace").decode()
    body = orjson.dumps({"error": text, "code": code})
    return Reply([body], JSON + _ADVICE.get(status, []), status)


class Gate:
    def __init__(self, app: ASGIApp, service: Service, predict: Handler, infer: Handler) -> None:
        self.app, self.service, self._predict, self._infer = app, service, predict, infer
        self._settings, self._catalog = service.settings, service.catalog
        self._prefix, self._serial = secrets.token_hex(6).encode(), count(1)
        self._running = self._large = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        began, headers = perf_counter(), dict(scope["headers"])
        given = headers.get(b"x-request-id")
        own = (
            given
            if given and _OWN_ID.fullmatch(given)
            else b"%b-%d" % (self._prefix, next(self._serial))
        )
        request_id.set(own)
        direct = _PREDICTION.fullmatch(scope["path"]) if scope["method"] == "POST" else None
        status = 0

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", own)]
            await send(message)

        try:
            await self._admit(scope, headers, direct, receive, sending)
        except ClientDisconnect:
            status = 499
        except Exception as error:
            reply = explained(error)
            if not status:
                await _send(reply, sending)
        route = (
            ("predict" if direct[1] else "infer")
            if direct
            else getattr(scope.get("route"), "name", "other")
        )
        seconds = perf_counter() - began
        latency(route, status).observe(seconds)
        if status >= 400 or self._settings.access_log or not (direct or scope["method"] == "GET"):
            caller = scope.get("caller")
            entry = {"method": scope["method"], "path": scope["path"][:200], "status": status}
            log.info(
                "request",
                extra=entry | {"ms": round(seconds * 1e3, 2), "key": caller and caller.name},
            )

    async def _admit(
        self,
        scope: Scope,
        headers: dict[bytes, bytes],
        direct: re.Match[str] | None,
        receive: Receive,
        send: Send,
    ) -> None:
        settings = self._settings
        needed = "predict" if direct else needed_scope(scope["method"], scope["path"])
        if needed and not (direct and settings.open_predictions):
            scope["caller"] = await self._authorise(headers.get(b"authorization", b""), needed)
        upload = not direct and _UPLOAD.fullmatch(scope["path"])
        limit = settings.max_model_mb if upload else settings.max_body_mb
        size = int(headers.get(b"content-length", 0))
        large = size > SMALL_BODY or not headers.keys().isdisjoint(_ENCODINGS)
        if large or size > limit * MB or "arrived" not in scope:  # else there is nothing to watch
            receive = Body(receive, headers, int(limit * MB), settings.client_timeout)
        if not direct:
            await self.app(scope, receive, send)
            return
        full = large and self._large >= settings.max_large_requests
        if full or self._running >= settings.max_requests:
            raise OverloadedError("The service has more requests than it can hold. Retry shortly.")
        self._running, self._large = self._running + 1, self._large + large
        try:
            raw = scope["query_string"]
            query = dict(parse_qsl(raw.decode("latin-1"))) if raw else {}
            model = direct[1] or (f"{direct[2]}@{direct[3]}" if direct[3] else direct[2])
            call = Call(model, query, headers, await read_all(receive), scope.get("caller"))
            reply = await (self._predict if direct[1] else self._infer)(self.service, call)
            await _send(reply, send)  # an answer that waits for its client still takes memory
        finally:
            self._running, self._large = self._running - 1, self._large - large

    async def _authorise(self, header: bytes, needed: str) -> Caller:
        scheme, _, key = header.partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError("This route needs a key. Send 'Authorization: Bearer KEY'.")
        hashed = key_hash(key.strip())
        if (caller := self._catalog.callers.get(hashed)) is None:
            await self._catalog.caught_up()
            caller = self._catalog.callers.get(hashed)
        if caller is None:
            raise UnauthorizedError("This key is not known here, or has been revoked.")
        if not caller.may(needed):
            raise ForbiddenError(f"This route needs a key of scope {needed}, not {caller.scope}.")
        return caller


def explained(error: Exception) -> Reply:
    if isinstance(error, DemurError):
        return refusal(status_of(error), error.code, str(error))
    log.exception("request failed", exc_info=error)
    return refusal(500, "internal_error", "demur failed. Its log tells why, by this request's id.")


async def _send(reply: Reply, send: Send) -> None:
    chunks, headers, status = reply
    length = (b"content-length", b"%d" % sum(map(len, chunks)))
    await send({"type": "http.response.start", "status": status, "headers": [*headers, length]})
    for chunk in chunks[:-1]:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": chunks[-1]})
