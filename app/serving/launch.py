"""Start the service: claim the port, migrate, register files, and run the workers."""

import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from demur.app.logs import CONFIGURATION
from demur.app.settings import Settings, read_settings
from demur.core.errors import DemurError, OptionError


def configure(**given: Any) -> Settings:
    """Workers read their settings from the environment, so that is where the flags go."""
    os.environ |= {f"DEMUR_{name.upper()}": str(value) for name, value in given.items() if value}
    return read_settings()


@contextmanager
def listening(host: str, port: int, workers: int) -> Iterator[socket.socket]:
    """Bound first, so that a busy port is reported before any slow work."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise OptionError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
            ) from None
        listener.set_inheritable(True)
        # Set before prometheus_client is imported, and empty at each start.
        with tempfile.TemporaryDirectory(prefix="demur-metrics-") as folder:
            if workers > 1:
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            yield listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def register(settings: Settings, files: Mapping[str, Path]) -> dict[str, int]:
    """Migrate, then register each file under its name. If one is bad, none is stored."""
    from demur.app.registry.versions import Edit, check_name
    from demur.app.serving.service import Service

    service, models = Service(settings), {}
    for name, path in files.items():
        try:
            check_name(name)
            models[name] = service.read_upload(path.read_bytes())
        except DemurError as error:
            raise type(error)(f"{path}: {error}") from error
    service.database.migrate()
    for name, model in models.items():
        service.registry.add(
            name, model, Edit("serve", f"served from {files[name].name}"), once=True
        )
    aliases = service.registry.index()[0]
    service.database.engine.dispose()
    return {name: number for (name, alias), number in sorted(aliases.items()) if alias == "live"}


def run(listener: socket.socket, workers: int) -> None:
    """Until SIGTERM or Ctrl-C, either of which lets the requests in flight finish."""
    config = uvicorn.Config(
        "demur.app.api.application:create_worker",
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
    )
    server = uvicorn.Server(config)
    if workers > 1:
        Multiprocess(config, sockets=[listener]).run()
        return
    server.run([listener])
    if not server.started:
        sys.exit(1)
