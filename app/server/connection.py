"""What uvicorn's connections lack: limits on headers and unread answers, and single writes."""

import asyncio
from functools import cache

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from demur.app.api.refusals import refusal
from demur.app.settings import read_settings

MAX_HEAD = 64 << 10  # bytes of a request line and headers, or of trailers, still unfinished
MAX_PIPELINED = 256
_LOOKS = 4  # at a connection, per client timeout


@cache
def _interval() -> float:
    return read_settings().client_timeout / _LOOKS


class _Corked:
    """Holds an answer's head back until its body: a system call costs as much as scoring a row."""

    __slots__ = ("_head", "_transport", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = b""
            if data.startswith(b"HTTP/1.1 200"):
                self._head = data
                return
        self._transport.write(self._head + data)
        self._head = b""

    def close(self) -> None:
        self._transport.close()


class Connection(HttpToolsProtocol):
    """One slow timer watches each connection, so that a request pays for none."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head = self._stalls = 0
        self._progress: object = None
        self._timer = self.loop.call_later(_interval(), self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head += len(data)
        super().data_received(data)
        if self._head > MAX_HEAD:
            self._refuse(431, "too_large", f"The headers are over {MAX_HEAD >> 10} kB.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._head = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST" and self.cycle is not None:
            self.cycle.transport = _Corked(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.scope["arrived"] = True  # type: ignore[typeddict-unknown-key]
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "malformed_request", "This is not a valid HTTP/1.1 request.")

    def _look(self) -> None:
        """Drop a client that has had the turn for a whole timeout. `Body` times a body itself."""
        cycle, unread = self.cycle, self.transport.get_write_buffer_size()
        its_turn = unread or cycle is None or cycle.response_complete
        progress = (cycle, unread, cycle and cycle.expected_content_length)
        self._stalls = self._stalls + 1 if its_turn and progress == self._progress else 0
        self._progress = progress
        if self._stalls < _LOOKS:
            self._timer = self.loop.call_later(_interval(), self._look)
        else:
            self.transport.abort()

    def _refuse(self, status: int, code: str, message: str) -> None:
        if not self.transport.is_closing():
            body = refusal(status, code, message).chunks[0]
            head = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
            self.transport.write(STATUS_LINE[status] + head % len(body) + b"\r\n\r\n" + body)
            self.transport.close()
