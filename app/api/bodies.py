"""Request bodies: counted as they arrive, inflated within the same limit, and under a deadline."""

import asyncio
import time
import zlib
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from demur.app.errors import MalformedError, MediaTypeError, SlowClientError
from demur.app.settings import MB
from demur.core.errors import LimitError

_SLOWEST = 50_000  # bytes a second; receiving this many extends the deadline by a second


def _too_large(limit: int) -> LimitError:
    return LimitError(f"The body is over the limit of {limit / MB:g} MB. Send it in parts.")


class LimitedBody:
    """Wraps ASGI's `receive`, to enforce the size limit and the deadline, and to decompress."""

    __slots__ = ("_deadline", "_inflater", "_limit", "_patience", "_receive", "_size", "complete")

    def __init__(
        self, receive: Receive, headers: dict[bytes, bytes], limit: int, patience: float
    ) -> None:
        self._receive, self._limit, self._size = receive, limit, 0
        self._deadline, self.complete = time.monotonic() + patience, False
        self._inflater, self._patience = None, patience
        if int(headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        if (encoding := headers.get(b"content-encoding", b"identity").lower()) != b"identity":
            if encoding not in (b"gzip", b"deflate"):
                raise MediaTypeError("Content-Encoding may be gzip or deflate, or absent.")
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)

    async def __call__(self) -> Message:
        if self.complete:
            return await self._receive()
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                message = await self._receive()
        except TimeoutError:
            raise SlowClientError("The body arrived too slowly. Send it again.") from None
        chunk = message.get("body", b"")
        # The cap keeps a client from sending fast at first and then stalling for long.
        earned = self._deadline + len(chunk) / _SLOWEST
        self._deadline = min(earned, time.monotonic() + self._patience)
        self.complete = not message.get("more_body")
        if self._inflater is not None and message["type"] == "http.request":
            message["body"] = await asyncio.to_thread(self._inflate, self._inflater, chunk)
        self._size += max(len(chunk), len(message.get("body", b"")))
        if self._size > self._limit:
            raise _too_large(self._limit)
        return message

    def _inflate(self, inflater: Any, chunk: bytes) -> bytes:
        try:
            plain: bytes = inflater.decompress(chunk, self._limit - self._size + 1)
        except zlib.error as error:
            raise MalformedError(f"The body cannot be inflated: {error}.") from None
        cut = self.complete and not inflater.eof and not inflater.unconsumed_tail
        if inflater.unused_data or (cut and len(plain) <= self._limit - self._size):
            raise MalformedError("The compressed body is cut short, or has bytes after its end.")
        return plain


async def read_all(receive: Receive) -> bytes:
    chunks = []
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message["body"])
        if not message.get("more_body"):
            break
    return b"".join(chunks) if len(chunks) < 8 else await asyncio.to_thread(b"".join, chunks)
