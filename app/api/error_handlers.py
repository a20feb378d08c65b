"""Error handlers. Every failure is answered with the same JSON: a message and a code."""

import logging
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from demur.app.api.inference import JSON, Reply
from demur.app.errors import MalformedError, status_of
from demur.app.schemas.base import refusal_text
from demur.core.errors import DemurError, InputError

log = logging.getLogger("demur")
_EXTRA_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


def error_reply(status: int, code: str, message: str) -> Reply:
    """Return the reply for an error, with any headers that its status calls for."""
    text = message.encode(errors="replace").decode()  # orjson refuses a lone surrogate
    body = orjson.dumps({"error": text, "code": code})
    return Reply([body], JSON + _EXTRA_HEADERS.get(status, []), status)


def reply_for_exception(error: Exception) -> Reply:
    """Return the reply for an exception. An unexpected one is logged, and is not disclosed."""
    if isinstance(error, DemurError):
        return error_reply(status_of(error), error.code, str(error))
    log.exception("request failed", exc_info=error)
    return error_reply(
        500, "internal_error", "demur failed. Its log tells why, by this request's id."
    )


async def handle_error(request: Request, error: Any) -> Response:
    """Answer an exception that a route or FastAPI raised, in the API's form of an error."""
    if isinstance(error, HTTPException) and isinstance(error.__cause__, DemurError):
        error = error.__cause__  # FastAPI wraps what goes wrong while it reads
    if isinstance(error, RequestValidationError):
        error = _validation_error(error.errors()[0])
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        message = (
            f"{error.detail}: {request.method} {request.url.path[:200]}. /docs lists the routes."
        )
        reply = error_reply(error.status_code, code, message)
        extra_headers = dict(error.headers or {})
    else:
        reply = reply_for_exception(error)
        extra_headers = {}
    headers = {name.decode(): value.decode() for name, value in reply.headers}
    return Response(reply.chunks[0], reply.status, headers | extra_headers)


def _validation_error(problem: dict[str, Any]) -> DemurError:
    """Turn one of pydantic's problems with a request into an error that says where and what.

    It never echoes the input, which may be huge or not even JSON.
    """
    if problem["type"] == "json_invalid":
        return MalformedError(f"The body is not valid JSON, near character {problem['loc'][-1]}.")
    message = refusal_text(problem["loc"][1:], problem["msg"])
    if problem["loc"] == ("body",):
        message += " Send a JSON object, as application/json."
    return InputError(message)
