"""A process that does nothing but serve."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from multiprocessing.process import BaseProcess

from demur.app.api.gate import Gate
from demur.app.server.application import create_app


def create_worker() -> Gate:
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_follow, args=[parent], name="parent", daemon=True).start()
    gate = create_app()
    gc.freeze()  # collections then skip the libraries' objects, and pause requests far less
    gc.set_threshold(20_000)
    sys.setswitchinterval(0.0005)  # how long a thread may keep the event loop waiting
    return gate


def _follow(parent: BaseProcess) -> None:
    """A worker whose parent is killed stops too, or it would keep the port from the next start."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
