"""What uvicorn's connections lack: limits, single writes, and declining an offer to upgrade."""

import asyncio
from functools import cache

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from demur.app.api.error_handlers import error_reply
from demur.app.settings import read_settings

MAX_HEAD = 64 << 10  # bytes of a request line and headers, or of trailers, still unfinished
MAX_PIPELINED = 256
_CHECKS = 4  # of a connection's progress, per client timeout


@cache
def _interval() -> float:
    return read_settings().client_timeout / _CHECKS


class _BufferedTransport:
    """Sends a reply's head with its body, since a system call costs as much as scoring a row."""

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
    """Each connection has one periodic timer, which is cheaper than a timer per request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head = self._stalls = 0
        self._progress: object = None
        self._timer = self.loop.call_later(_interval(), self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head += len(data)
        self._unset_keepalive_if_required()
        while data and len(self.pipeline) <= MAX_PIPELINED:
            data = self._parse(data)
        if self._head > MAX_HEAD:
            self._send_error(431, "too_large", f"The headers are over {MAX_HEAD >> 10} kB.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def _parse(self, data: bytes) -> bytes:
        """Returns what must be parsed again."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse_malformed()
        except httptools.HttpParserUpgrade as offer:
            if self.scope["method"] != "CONNECT":
                return self._decline_upgrade() + data[offer.args[0] :]
            self._refuse_malformed()
        return b""

    def _decline_upgrade(self) -> bytes:
        """The head without its offer, for a new parser: this one has skipped the body.

        Java's HttpClient and `curl --http2` offer HTTP/2, and go on in HTTP/1.1 if it is ignored.
        """
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *lines, b"", b""])

    def _should_upgrade(self) -> bool:
        """Keeps uvicorn from starting on a request that `_parse` is going to repeat."""
        return True

    def on_headers_complete(self) -> None:
        self._head = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST" and not self.parser.should_upgrade():
            self.cycle.transport = _BufferedTransport(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self.scope["arrived"] = True  # type: ignore[typeddict-unknown-key]
        super().on_message_complete()

    def _refuse_malformed(self) -> None:
        self._send_error(400, "malformed_request", "This is not a valid HTTP/1.1 request.")

    def _check_progress(self) -> None:
        """Drop a client that neither sends nor reads for a timeout. `LimitedBody` times bodies."""
        cycle, unread = self.cycle, self.transport.get_write_buffer_size()
        its_turn = unread or cycle is None or cycle.response_complete
        progress = (cycle, unread, cycle and cycle.expected_content_length)
        self._stalls = self._stalls + 1 if its_turn and progress == self._progress else 0
        self._progress = progress
        if self._stalls < _CHECKS:
            self._timer = self.loop.call_later(_interval(), self._check_progress)
        else:
            self.transport.abort()

    def _send_error(self, status: int, code: str, message: str) -> None:
        if not self.transport.is_closing():
            body = error_reply(status, code, message).chunks[0]
            head = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
            self.transport.write(STATUS_LINE[status] + head % len(body) + b"\r\n\r\n" + body)
            self.transport.close()
