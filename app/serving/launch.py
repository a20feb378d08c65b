"""Start the service: claim the port, migrate, register files, and run the workers."""

import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from demur.app.logs import CONFIGURATION
from demur.app.settings import Settings, read_settings
from demur.core.errors import DemurError, OptionError

if TYPE_CHECKING:
    from demur.app.registry.versions import Registry

DEMO = "demur demo"  # as an author in the history; no key can have this name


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


def register(
    settings: Settings, files: Mapping[str, Path], demo: bool | None = None
) -> dict[str, int]:
    """Migrate, then register each file under its name. If one is bad, none is stored.

    `demo` switches the demonstration on, as these files, or off. Returns the live versions.
    """
    from demur.app.registry.versions import LIVE, Edit
    from demur.app.serving.service import Service
    from demur.core.options import check_name

    service, models = Service(settings), {}
    for name, path in files.items():
        try:
            check_name(name)
            models[name] = service.read_upload(path.read_bytes())
        except DemurError as error:
            raise type(error)(f"{path}: {error}") from error
    with closing(service.database):
        service.database.migrate()
        for name, model in models.items():
            edit = Edit(DEMO if demo else "serve", f"served from {files[name].name}")
            if not (demo and _is_users(service.registry, name)):
                service.registry.add(name, model, edit, once=True)
        if demo is not None:
            _switch_demo(service.registry, demo)
        aliases = service.registry.index()[0]
    return {name: number for (name, alias), number in sorted(aliases.items()) if alias == LIVE}


def _is_users(registry: "Registry", name: str) -> bool:
    return bool(registry.uploaders(name) - {DEMO})


def _switch_demo(registry: "Registry", on: bool) -> None:
    """Switching on undoes only what switching off did."""
    aliases, versions = registry.index()
    for name in {name for name, _ in versions}:
        if _is_users(registry, name) or on == ((name, "live") in aliases):
            continue
        if not on:
            registry.remove_alias(name, "live", DEMO)
        elif (last := registry.history(name)["history"][0])["author"] == DEMO:
            registry.set_alias(name, "live", last["version"], DEMO)


def create_worker() -> Any:
    """A worker whose parent is killed stops too, or it would keep the port from the next start."""
    from demur.app.api import application

    if parent := multiprocessing.parent_process():

        def follow() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=follow, name="parent", daemon=True).start()
    return application.create_worker()


def run(listener: socket.socket, workers: int) -> None:
    """Until SIGTERM or Ctrl-C, either of which lets the requests in flight finish."""
    config = uvicorn.Config(
        "demur.app.serving.launch:create_worker",
        http="demur.app.serving.connection:Connection",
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
