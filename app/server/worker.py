"""A process that does nothing but serve."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from multiprocessing.process import BaseProcess

from demur.app.api.middleware import RequestMiddleware
from demur.app.server.application import create_app


def create_worker() -> RequestMiddleware:
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_exit_with, args=[parent], name="parent", daemon=True).start()
    app = create_app()
    gc.freeze()  # collections then skip the libraries' objects, and pause requests far less
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.0005)  # how long a thread may keep the event loop waiting
    return app


def _exit_with(parent: BaseProcess) -> None:
    """A worker whose parent is killed stops too, or it would keep the port from the next start."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
