"""The ASGI middleware in front of FastAPI: keys, size limits, request ids and metrics.

FastAPI reads a body before its dependencies run, so keys and sizes are checked here. Prediction
requests bypass the router, since routing them would cost more than scoring them.
"""

import logging
import re
import secrets
from collections.abc import Awaitable
from itertools import count
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.app.api.admission import Admission, Load
from demur.app.api.bodies import LimitedBody, read_all
from demur.app.api.error_handlers import error_reply, reply_for_exception
from demur.app.api.inference import (
    JSON,
    SMALL_BODY,
    PredictionRequest,
    Protocol,
    Reply,
    run_inference,
)
from demur.app.api.oip.infer import INFER
from demur.app.api.predict import PREDICT
from demur.app.errors import UnauthorizedError
from demur.app.logs import request_id
from demur.app.registry.keys import Caller, key_hash
from demur.app.serving.metrics import latency
from demur.app.serving.model_cache import ModelCache
from demur.app.serving.service import Service
from demur.app.settings import MB

# The console checks its own cookie.
_PUBLIC = re.compile(r"/|/(v2/)?health/(live|ready)|/docs(/.*)?|/openapi\.json|/console(/.*)?")
_READING = re.compile(r"/v1/models(/.*)?|/v2(/.*)?|/metrics")
_OUTCOMES = re.compile(r"/v1/models/.*/outcomes/?")
_VERDICT = re.compile(r"/v1/reviews/[0-9a-f]{32}")

log = logging.getLogger("demur")

_PREDICTION = re.compile(
    r"/v1/models/([^/]+)/predict|/v2/models/([^/]+)(?:/versions/([^/]+))?/infer"
)
_UPLOAD = re.compile(r"/v1/admin/models/[^/]+/(versions|ensembles/[^/]+)|/console/upload")
_VALID_REQUEST_ID = re.compile(rb"[A-Za-z0-9._:-]{1,64}")
_EXPOSED_HEADERS = ("X-Request-Id", "Retry-After", "Inference-Header-Content-Length")
_NOT_POSTED = error_reply(405, "method_not_allowed", "Send the rows with POST.")._replace(
    headers=[*JSON, (b"allow", b"POST")]
)


def needed_scope(method: str, path: str) -> str | None:
    """The weakest key that a request needs. Whatever is not listed needs an admin's."""
    if _PUBLIC.fullmatch(path):
        return None
    if _OUTCOMES.fullmatch(path):
        return "review"
    if _READING.fullmatch(path) or (method == "GET" and _VERDICT.fullmatch(path)):
        return "predict"
    return "review" if path == "/v1/reviews" or path.startswith("/v1/reviews/") else "admin"


async def authorise(cache: ModelCache, headers: dict[bytes, bytes], scope: str) -> Caller:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise UnauthorizedError("This route needs a key. Send 'Authorization: Bearer KEY'.")
    hashed = key_hash(key.strip())
    caller = cache.callers.get(hashed) or await cache.find_caller(hashed)
    caller.require(scope)
    return caller


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app, self.service = app, service
        self._settings, self._cache = service.settings, service.cache
        self._prefix, self._serial = secrets.token_hex(6).encode(), count(1)
        self._load = Load(self._settings)
        self._root = self._settings.root_path
        self._entry: ASGIApp = self._handle
        if origins := self._settings.cors_origins:  # outermost, since a preflight carries no key
            self._entry = CORSMiddleware(
                self._handle, origins, ["*"], ["*"], expose_headers=_EXPOSED_HEADERS
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._entry if scope["type"] == "http" else self.app)(scope, receive, send)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._root and f"{scope['path']}/".startswith(f"{self._root}/"):
            scope["path"] = scope["path"].removeprefix(self._root) or "/"  # some proxies leave it
        began, headers = perf_counter(), dict(scope["headers"])
        identifier = headers.get(b"x-request-id")
        if not (identifier and _VALID_REQUEST_ID.fullmatch(identifier)):
            identifier = b"%b-%d" % (self._prefix, next(self._serial))
        request_id.set(identifier)
        sender = _SendWrapper(send, identifier)
        prediction = _PREDICTION.fullmatch(scope["path"])
        try:
            if prediction:
                await self._serve_prediction(scope, headers, prediction, receive, sender)
            else:
                await self._forward(scope, headers, receive, sender)
        except ClientDisconnect:
            sender.status = 499
        except Exception as error:
            reply = reply_for_exception(error)
            if not sender.status:
                await sender.send_reply(reply)
        seconds = perf_counter() - began
        if prediction:
            latency("predict" if prediction[1] else "infer", sender.status).observe(seconds)
        else:
            latency(getattr(scope.get("route"), "name", "other"), sender.status).observe(seconds)
        routine = sender.status < 400 and (prediction or scope["method"] == "GET")
        if self._settings.access_log or not routine:
            _log_request(scope, sender.status, seconds)

    async def _forward(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, sender: "_SendWrapper"
    ) -> None:
        settings = self._settings
        if needed := needed_scope(scope["method"], scope["path"]):
            scope["caller"] = await authorise(self._cache, headers, needed)
        limit = settings.max_model_mb if _UPLOAD.fullmatch(scope["path"]) else settings.max_body_mb
        await self.app(
            scope, LimitedBody(receive, headers, int(limit * MB), settings.client_timeout), sender
        )

    async def _serve_prediction(
        self,
        scope: Scope,
        headers: dict[bytes, bytes],
        route: re.Match[str],
        receive: Receive,
        sender: "_SendWrapper",
    ) -> None:
        settings = self._settings
        if not settings.open_predictions:
            scope["caller"] = await authorise(self._cache, headers, "predict")
        if scope["method"] != "POST":
            await sender.send_reply(_NOT_POSTED)
            return
        size, limit = int(headers.get(b"content-length", 0)), settings.max_body_mb * MB
        large = (
            size > SMALL_BODY or b"transfer-encoding" in headers or b"content-encoding" in headers
        )
        # A small body that has fully arrived needs no limit or deadline.
        if large or size > limit or "arrived" not in scope:
            receive = LimitedBody(receive, headers, int(limit), settings.client_timeout)
        with Admission(self._load, receive, large) as admission:
            raw = scope["query_string"]
            query = dict(parse_qsl(raw.decode("latin-1"))) if raw else {}
            model = route[1] or (f"{route[2]}@{route[3]}" if route[3] else route[2])
            body, caller = await read_all(receive), scope.get("caller")
            call = PredictionRequest(model, query, headers, body, admission, caller and caller.name)
            protocol: Protocol[Any] = PREDICT if route[1] else INFER
            reply = await run_inference(self.service, protocol, call)
            await sender.send_reply(reply)  # still counted: an unsent reply takes memory


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    caller = scope.get("caller")
    entry = {"method": scope["method"], "path": scope["path"][:200], "status": status}
    log.info(
        "request", extra=entry | {"ms": round(seconds * 1e3, 2), "key": caller and caller.name}
    )


class _SendWrapper:
    """Wraps ASGI's `send`, to add the request id and record the status."""

    __slots__ = ("_id", "_send", "status")

    def __init__(self, send: Send, identifier: bytes) -> None:
        self._send, self._id, self.status = send, (b"x-request-id", identifier), 0

    def __call__(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), self._id]
        return self._send(message)

    async def send_reply(self, reply: Reply) -> None:
        chunks, headers, self.status = reply
        headers = [*headers, (b"content-length", b"%d" % sum(map(len, chunks))), self._id]
        await self._send({"type": "http.response.start", "status": self.status, "headers": headers})
        for chunk in chunks[:-1]:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self._send({"type": "http.response.body", "body": chunks[-1]})
