"""Starting the server: claiming its port, and running its workers."""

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

_KEEP_ALIVE_SECONDS = 30  # for which an idle connection stays open, so that clients can reuse it
_SHUTDOWN_SECONDS = 30  # that the requests in flight are options to finish
_HEALTH_CHECK_SECONDS = 60  # generous, since parsing a large upload can hold the GIL for seconds
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def configure(**options: Any) -> Settings:
    """Apply the command's options that are set, and return the resulting settings.

    Workers read their settings from the environment, so that is where the options go.
    """
    os.environ |= {f"DEMUR_{name.upper()}": str(value) for name, value in options.items() if value}
    return read_settings()


@contextmanager
def listening(host: str, port: int, workers: int) -> Iterator[socket.socket]:
    """Bind the port and yield its socket. Several workers also get a folder for their metrics.

    Call it before any slow work, so that a busy port is reported at once.
    """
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
        if workers > 1:
            # This must be set before prometheus_client is imported, and be empty at each start.
            folder = tempfile.TemporaryDirectory(prefix="demur-metrics-")
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
        yield listener


def address_of(listener: socket.socket) -> str:
    """Return the URL at which a client on this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_FOR_WILDCARD.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(listener: socket.socket, workers: int) -> None:
    """Serve until SIGTERM or Ctrl-C, either of which lets the requests in flight finish."""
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
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=_HEALTH_CHECK_SECONDS,
    )
    if workers == 1:
        uvicorn.Server(config).run([listener])
        return
    supervisor = Multiprocess(config, sockets=[listener])
    supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(STARTUP_FAILURE)
