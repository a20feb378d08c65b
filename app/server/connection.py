"""An HTTP connection, which adds to uvicorn's what that lacks.

It limits the size of headers and the number of pipelined requests, drops a client that has stalled,
sends a reply in one write, and declines an offer to upgrade to another protocol.
"""

import asyncio
from functools import cache

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from demur.app.api.error_handlers import error_reply
from demur.app.settings import read_settings

# These two bound the memory that one connection can take before any key has been checked.
MAX_HEAD = 64 << 10  # bytes of a request line and headers, or of trailers, still unfinished
MAX_PIPELINED = 256  # requests that wait behind the one being answered

_CHECKS_PER_TIMEOUT = 4  # so a stalled client is dropped at most a quarter of the timeout late


@cache
def _check_interval() -> float:
    """Return the seconds between two checks of a connection's progress."""
    return read_settings().client_timeout / _CHECKS_PER_TIMEOUT


class _BufferedTransport:
    """A transport for one reply, which sends a successful reply's head together with its body.

    That saves a system call, which costs as much as scoring a row.
    """

    __slots__ = ("_transport", "_unsent_head", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closing = transport.is_closing
        self._unsent_head: bytes | None = None  # None until the first write

    def write(self, data: bytes) -> None:
        """Send `data`. If it is the head of a 200 reply, keep it for the next write."""
        if self._unsent_head is None:
            self._unsent_head = b""
            if data.startswith(b"HTTP/1.1 200"):
                self._unsent_head = data
                return
        self._transport.write(self._unsent_head + data)
        self._unsent_head = b""

    def close(self) -> None:
        """Close the connection."""
        self._transport.close()


class Connection(HttpToolsProtocol):
    """One client's connection. asyncio and the httptools parser call its public methods.

    It has one periodic timer, which is cheaper than a timer for each request.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start the timer that checks the client's progress."""
        super().connection_made(transport)
        self._head_bytes = 0  # received since the parser last delivered headers or body
        self._stalled_checks = 0  # in a row
        self._last_progress: object = None
        self._timer = self.loop.call_later(_check_interval(), self._check_progress)

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop the timer."""
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Parse what has arrived, and end the connection if it has passed a limit."""
        self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data and len(self.pipeline) <= MAX_PIPELINED:
            data = self._parse(data)
        if self._head_bytes > MAX_HEAD:
            self._send_error(431, "too_large", f"The headers are over {MAX_HEAD >> 10} kB.")
        elif len(self.pipeline) > MAX_PIPELINED:
            self.transport.abort()

    def _parse(self, data: bytes) -> bytes:
        """Feed the parser, and return the bytes that must be parsed next.

        There are none, unless a request offered an upgrade and must be repeated without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self._refuse_malformed()
        except httptools.HttpParserUpgrade as offer:
            if self.scope["method"] != "CONNECT":
                end_of_head = offer.args[0]
                return self._decline_upgrade() + data[end_of_head:]
            self._refuse_malformed()
        return b""

    def _decline_upgrade(self) -> bytes:
        """Return the request's head without its Upgrade header, and start a new parser for it.

        The old parser has skipped the body. Java's HttpClient and `curl --http2` offer HTTP/2, and
        go on in HTTP/1.1 if the offer is ignored.
        """
        version = self.parser.get_http_version().encode()
        request_line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, version)
        header_lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        return b"\r\n".join([request_line, *header_lines, b"", b""])

    def _should_upgrade(self) -> bool:
        """Say yes to every offer, so that uvicorn skips the request that `_parse` will repeat."""
        return True

    def on_headers_complete(self) -> None:
        """Start on the request. A POST, such as a prediction, gets its reply in one write."""
        self._head_bytes = 0
        super().on_headers_complete()
        if self.scope["method"] == "POST" and not self.parser.should_upgrade():
            self.cycle.transport = _BufferedTransport(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        """Pass on a piece of the body, which does not count towards the limit on headers."""
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        """Mark the request as `arrived`, so that the middleware need not time its body."""
        self.scope["arrived"] = True  # type: ignore[typeddict-unknown-key]
        super().on_message_complete()

    def _refuse_malformed(self) -> None:
        """Answer 400, and close the connection."""
        self._send_error(400, "malformed_request", "This is not a valid HTTP/1.1 request.")

    def _check_progress(self) -> None:
        """Drop a client that has neither sent a request nor read its reply for a whole timeout.

        Time spent on a request does not count. A slow body is timed by `LimitedBody`.
        """
        cycle = self.cycle  # uvicorn's latest request and its reply
        unread_bytes = self.transport.get_write_buffer_size()
        waiting_for_client = unread_bytes > 0 or cycle is None or cycle.response_complete
        unwritten_bytes = None if cycle is None else cycle.expected_content_length
        progress = (cycle, unread_bytes, unwritten_bytes)
        if waiting_for_client and progress == self._last_progress:
            self._stalled_checks += 1
        else:
            self._stalled_checks = 0
        self._last_progress = progress
        if self._stalled_checks < _CHECKS_PER_TIMEOUT:
            self._timer = self.loop.call_later(_check_interval(), self._check_progress)
        else:
            self.transport.abort()

    def _send_error(self, status: int, code: str, message: str) -> None:
        """Write the API's usual error reply straight to the socket, and close the connection."""
        if not self.transport.is_closing():
            body = error_reply(status, code, message).chunks[0]
            headers = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d"
            self.transport.write(STATUS_LINE[status] + headers % len(body) + b"\r\n\r\n" + body)
            self.transport.close()
