"""HTTP by hand, to a server of the tests' own, for what a client library will not do."""

import socket
from contextlib import suppress

from tests.servers import KEY


def connect(server):
    return socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=30)


def head(path, length, *more):
    size = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {KEY}", size]
    return "\r\n".join([*lines, *more, "", ""]).encode()


def read_to_end(connection):
    """Raises TimeoutError if the server never closes."""
    received = bytearray()
    with suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 16):
            received += chunk
    return bytes(received)
