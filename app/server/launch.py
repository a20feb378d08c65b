"""Claim the port, and run the workers."""

import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from demur.app.logs import CONFIGURATION
from demur.app.settings import Settings, read_settings
from demur.core.errors import OptionError


def configure(**given: Any) -> Settings:
    """Workers read their settings from the environment, so that is where the flags go."""
    os.environ |= {f"DEMUR_{name.upper()}": str(value) for name, value in given.items() if value}
    return read_settings()


@contextmanager
def listening(host: str, port: int, workers: int) -> Iterator[socket.socket]:
    """Bound first, so that a busy port is reported before any slow work."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # uvicorn raises the signal again once it has stopped, which would skip all tidying up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(
            socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        )
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise OptionError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
            ) from None
        listener.set_inheritable(True)
        if workers > 1:  # set before prometheus_client is imported, and empty at each start
            folder = tempfile.TemporaryDirectory(prefix="demur-metrics-")
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
        yield listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(listener: socket.socket, workers: int) -> None:
    """Until SIGTERM or Ctrl-C, either of which lets the requests in flight finish."""
    config = uvicorn.Config(
        "demur.app.server.application:create_worker",
        http="demur.app.server.connection:Connection",
        factory=True,
        workers=workers,
        log_config=CONFIGURATION,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="on",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=30,
        timeout_worker_healthcheck=60,  # parsing a large upload can hold the GIL for seconds
    )
    if workers == 1:
        uvicorn.Server(config).run([listener])
        return
    supervisor = Multiprocess(config, sockets=[listener])
    supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(STARTUP_FAILURE)
