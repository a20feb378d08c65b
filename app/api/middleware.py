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

log = logging.getLogger("demur")

# Paths, by the key that they need. The console is public here, since it checks its own cookie.
_PUBLIC = re.compile(r"/|/(v2/)?health/(live|ready)|/docs(/.*)?|/openapi\.json|/console(/.*)?")
_READING = re.compile(r"/v1/models(/.*)?|/v2(/.*)?|/metrics")
_OUTCOMES = re.compile(r"/v1/models/.*/outcomes/?")
_VERDICT = re.compile(r"/v1/reviews/[0-9a-f]{32}")

# The groups are the model of /v1's `predict`, and the model and the version of /v2's `infer`.
_PREDICTION = re.compile(
    r"/v1/models/([^/]+)/predict|/v2/models/([^/]+)(?:/versions/([^/]+))?/infer"
)
# These take a model file, which has a size limit of its own.
_UPLOAD = re.compile(r"/v1/admin/models/[^/]+/(versions|ensembles/[^/]+)|/console/upload")

_CLIENT_LEFT = 499  # the status, as in nginx, that is logged when there was nobody to answer
_MAX_LOGGED_PATH = 200  # characters, so that a client cannot swell the log
_VALID_REQUEST_ID = re.compile(rb"[A-Za-z0-9._:-]{1,64}")
_EXPOSED_HEADERS = ("X-Request-Id", "Retry-After", "Inference-Header-Content-Length")
_NOT_POSTED = error_reply(405, "method_not_allowed", "Send the rows with POST.")._replace(
    headers=[*JSON, (b"allow", b"POST")]
)


def needed_scope(method: str, path: str) -> str | None:
    """Return the scope of the weakest key that a request needs, or None if it needs no key.

    Whatever is not listed needs an admin's, so a new route is closed by default.
    """
    if _PUBLIC.fullmatch(path):
        return None
    if _OUTCOMES.fullmatch(path):
        return "review"
    if _READING.fullmatch(path) or (method == "GET" and _VERDICT.fullmatch(path)):
        return "predict"
    if path == "/v1/reviews" or path.startswith("/v1/reviews/"):
        return "review"
    return "admin"


async def authorise(cache: ModelCache, headers: dict[bytes, bytes], scope: str) -> Caller:
    """Return the caller whose key the headers carry, or raise an error unless it has `scope`."""
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise UnauthorizedError("This route needs a key. Send 'Authorization: Bearer KEY'.")
    hashed_key = key_hash(key.strip())
    caller = cache.callers.get(hashed_key) or await cache.find_caller(hashed_key)
    caller.require(scope)
    return caller


class RequestMiddleware:
    """The outermost ASGI application. It serves predictions, and passes the rest to `app`."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self.app = app
        self.service = service
        self._settings = service.settings
        self._cache = service.cache
        self._load = Load(self._settings)
        self._root = self._settings.root_path
        # A request's id is this worker's random prefix and a serial number.
        self._id_prefix = secrets.token_hex(6).encode()
        self._serial = count(1)
        self._entry: ASGIApp = self._handle
        if self._settings.cors_origins:  # outermost, since a preflight carries no key
            self._entry = CORSMiddleware(
                self._handle,
                allow_origins=self._settings.cors_origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=_EXPOSED_HEADERS,
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle an HTTP request. Anything else, such as the lifespan, goes straight to FastAPI."""
        if scope["type"] == "http":
            await self._entry(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Give a request its id, serve it, answer any failure, and record its time and status."""
        if self._root and f"{scope['path']}/".startswith(f"{self._root}/"):
            scope["path"] = scope["path"].removeprefix(self._root) or "/"  # some proxies leave it
        began = perf_counter()
        headers = dict(scope["headers"])

        identifier = headers.get(b"x-request-id")
        if not (identifier and _VALID_REQUEST_ID.fullmatch(identifier)):
            identifier = b"%b-%d" % (self._id_prefix, next(self._serial))
        request_id.set(identifier)
        sender = _SendWrapper(send, identifier)

        prediction = _PREDICTION.fullmatch(scope["path"])
        try:
            if prediction:
                await self._serve_prediction(scope, headers, prediction, receive, sender)
            else:
                await self._forward(scope, headers, receive, sender)
        except ClientDisconnect:
            sender.status = _CLIENT_LEFT
        except Exception as error:
            reply = reply_for_exception(error)
            if not sender.status:  # a reply that has begun cannot be replaced
                await sender.send_reply(reply)

        seconds = perf_counter() - began
        if prediction:
            route_name = "predict" if prediction[1] else "infer"
        else:
            route_name = getattr(scope.get("route"), "name", "other")
        latency(route_name, sender.status).observe(seconds)
        # Errors and changes are always logged, and the rest only if the access log is on.
        is_routine = sender.status < 400 and (prediction or scope["method"] == "GET")
        if self._settings.access_log or not is_routine:
            _log_request(scope, sender.status, seconds)

    async def _forward(
        self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, sender: "_SendWrapper"
    ) -> None:
        """Check a request's key, and pass it to FastAPI with limits on its body."""
        settings = self._settings
        key_scope = needed_scope(scope["method"], scope["path"])
        if key_scope:
            scope["caller"] = await authorise(self._cache, headers, key_scope)
        is_upload = _UPLOAD.fullmatch(scope["path"])
        limit_mb = settings.max_model_mb if is_upload else settings.max_body_mb
        body = LimitedBody(receive, headers, int(limit_mb * MB), settings.client_timeout)
        await self.app(scope, body, sender)

    async def _serve_prediction(
        self,
        scope: Scope,
        headers: dict[bytes, bytes],
        route: re.Match[str],
        receive: Receive,
        sender: "_SendWrapper",
    ) -> None:
        """Check a prediction request's key, admit it, read its body, and send the answer.

        `route` is the match of its path with `_PREDICTION`.
        """
        settings = self._settings
        if not settings.open_predictions:
            scope["caller"] = await authorise(self._cache, headers, "predict")
        if scope["method"] != "POST":
            await sender.send_reply(_NOT_POSTED)
            return

        size = int(headers.get(b"content-length", 0))
        limit = settings.max_body_mb * MB
        # A chunked or compressed body may turn out to have any size.
        large = (
            size > SMALL_BODY or b"transfer-encoding" in headers or b"content-encoding" in headers
        )
        # A small body that has fully arrived needs no limit or deadline.
        if large or size > limit or "arrived" not in scope:
            receive = LimitedBody(receive, headers, int(limit), settings.client_timeout)

        with Admission(self._load, receive, large) as admission:
            query_string = scope["query_string"]
            query = dict(parse_qsl(query_string.decode("latin-1"))) if query_string else {}
            protocol: Protocol[Any] = PREDICT if route[1] else INFER
            reference = route[1] or route[2]
            if route[3]:
                reference = f"{reference}@{route[3]}"
            body = await read_all(receive)
            caller = scope.get("caller")
            key_name = caller.name if caller else None
            request = PredictionRequest(reference, query, headers, body, admission, key_name)
            reply = await run_inference(self.service, protocol, request)
            await sender.send_reply(reply)  # still counted: an unsent reply takes memory


def _log_request(scope: Scope, status: int, seconds: float) -> None:
    """Write a request's line in the log. It has the key's name, and never the key or the body."""
    caller = scope.get("caller")
    entry = {
        "method": scope["method"],
        "path": scope["path"][:_MAX_LOGGED_PATH],
        "status": status,
        "ms": round(seconds * 1e3, 2),
        "key": caller.name if caller else None,
    }
    log.info("request", extra=entry)


class _SendWrapper:
    """A wrapper of ASGI's `send` that adds the request's id to the reply, and notes its status."""

    __slots__ = ("_id_header", "_send", "status")

    def __init__(self, send: Send, identifier: bytes) -> None:
        self._send = send
        self._id_header = (b"x-request-id", identifier)
        self.status = 0  # until a reply has begun

    def __call__(self, message: Message) -> Awaitable[None]:
        """Send one ASGI message of a reply that FastAPI makes."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), self._id_header]
        return self._send(message)

    async def send_reply(self, reply: Reply) -> None:
        """Send a whole reply that did not come from FastAPI."""
        chunks, headers, self.status = reply
        headers = [*headers, (b"content-length", b"%d" % sum(map(len, chunks))), self._id_header]
        await self._send({"type": "http.response.start", "status": self.status, "headers": headers})
        for chunk in chunks[:-1]:
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        await self._send({"type": "http.response.body", "body": chunks[-1]})
