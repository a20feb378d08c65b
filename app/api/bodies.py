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

_MIN_BYTES_PER_SECOND = 50_000  # a client that sends more slowly uses up its timeout
_MANY_CHUNKS = 8  # so many are joined in a thread, since copying them would stall the event loop
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32  # makes zlib tell the two formats apart by their headers


def _too_large(limit: int) -> LimitError:
    """Return the error for a body of more than `limit` bytes."""
    return LimitError(f"The body is over the limit of {limit / MB:g} MB. Send it in parts.")


class LimitedBody:
    """A wrapper of ASGI's `receive` that decompresses the body, and limits its size and its time.

    The body may have `limit` bytes, before and after decompression. The client starts with
    `timeout` seconds, and earns more time by sending, but never has more than `timeout` in hand.
    """

    __slots__ = ("_deadline", "_inflater", "_limit", "_receive", "_size", "_timeout", "complete")

    def __init__(
        self, receive: Receive, headers: dict[bytes, bytes], limit: int, timeout: float
    ) -> None:
        self._receive = receive
        self._limit = limit
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._size = 0  # bytes so far
        self._inflater = None
        self.complete = False  # whether the last chunk has arrived
        if int(headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        encoding = headers.get(b"content-encoding", b"identity").lower()
        if encoding != b"identity":
            if encoding not in (b"gzip", b"deflate"):
                raise MediaTypeError("Content-Encoding may be gzip or deflate, or absent.")
            self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    async def __call__(self) -> Message:
        """Return the next ASGI message, with its chunk of the body decompressed."""
        if self.complete:  # only a disconnection can follow, and that has no deadline
            return await self._receive()
        try:
            async with asyncio.timeout(self._deadline - time.monotonic()):
                message = await self._receive()
        except TimeoutError:
            raise SlowClientError("The body arrived too slowly. Send it again.") from None
        chunk = message.get("body", b"")
        # The cap keeps a client from sending fast at first and then stalling for long.
        extended_deadline = self._deadline + len(chunk) / _MIN_BYTES_PER_SECOND
        self._deadline = min(extended_deadline, time.monotonic() + self._timeout)
        self.complete = not message.get("more_body")
        if self._inflater is not None and message["type"] == "http.request":
            message["body"] = await asyncio.to_thread(self._inflate, self._inflater, chunk)
        self._size += max(len(chunk), len(message.get("body", b"")))
        if self._size > self._limit:
            raise _too_large(self._limit)
        return message

    def _inflate(self, inflater: Any, chunk: bytes) -> bytes:
        """Decompress a chunk. Stop one byte past the limit, which is enough to show it passed."""
        room = self._limit - self._size
        try:
            plain: bytes = inflater.decompress(chunk, room + 1)
        except zlib.error as error:
            raise MalformedError(f"The body cannot be inflated: {error}.") from None
        ends_early = self.complete and not inflater.eof and not inflater.unconsumed_tail
        is_too_large = len(plain) > room  # the caller reports that, in place of an early end
        has_trailing_bytes = bool(inflater.unused_data)
        if has_trailing_bytes or (ends_early and not is_too_large):
            raise MalformedError("The compressed body is cut short, or has bytes after its end.")
        return plain


async def read_all(receive: Receive) -> bytes:
    """Return a request's whole body. Raise `ClientDisconnect` if the client leaves first."""
    chunks = []
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(message["body"])
        if not message.get("more_body"):
            break
    if len(chunks) < _MANY_CHUNKS:
        return b"".join(chunks)
    return await asyncio.to_thread(b"".join, chunks)
