"""Which key a request needs, and who sent it."""

import re

from demur.app.errors import UnauthorizedError
from demur.app.registry.keys import Caller, key_hash
from demur.app.serving.model_cache import ModelCache

# The console checks its own cookie.
_PUBLIC = re.compile(r"/|/(v2/)?health/(live|ready)|/docs(/.*)?|/openapi\.json|/console(/.*)?")
_READING = re.compile(r"/v1/models(/.*)?|/v2(/.*)?|/metrics")
_VERDICT = re.compile(r"/v1/reviews/[0-9a-f]{32}")


def needed_scope(method: str, path: str) -> str | None:
    """The weakest key that a request needs. Whatever is not listed needs an admin's."""
    if _PUBLIC.fullmatch(path):
        return None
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
