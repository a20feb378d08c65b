"""A prediction's request, and any reply, as plain values."""

from typing import NamedTuple

from demur.app.serving.remote import RELAYED

SMALL_BODY = 32_768  # bytes that are parsed on the event loop in one go
SWITCHES = {"explain": False, "columns": False, "queue": True}  # in a query, with their defaults
Headers = list[tuple[bytes, bytes]]
JSON: Headers = [(b"content-type", b"application/json")]
_RELAYED = RELAYED.encode()


class PredictionRequest(NamedTuple):
    """A prediction request."""

    model: str
    query: dict[str, str]
    headers: dict[bytes, bytes]
    body: bytes

    @property
    def relayed(self) -> bool:
        """Sent by a demur that asks us as its remote ensemble."""
        return _RELAYED in self.headers


class Reply(NamedTuple):
    chunks: list[bytes]
    headers: Headers = JSON
    status: int = 200
