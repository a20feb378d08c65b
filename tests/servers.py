"""The service for tests: in this process, or as `demur serve` on a loopback port."""

import os
import re
import signal
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from fastapi.testclient import TestClient

from demur.app.registry.database import Database
from demur.app.server.application import create_app
from demur.app.settings import Settings
from demur.core.records import to_bytes
from tests.processes import DEMUR

KEY = "a-key-for-the-tests"
AUTH = {"Authorization": f"Bearer {KEY}"}


@cache
def _empty_registry():
    """The migrations take longer than most tests, so they run once."""
    with TemporaryDirectory() as folder:
        with closing(Database(Path(folder) / "registry.db")) as database:
            database.migrate()
        return database.path.read_bytes()


@contextmanager
def in_process(folder, **settings):
    """A client that holds the admin key. `client.app.service` is the service."""
    registry = folder / "registry.db"
    if not settings.get("database_url") and folder.is_dir() and not registry.exists():
        registry.write_bytes(_empty_registry())
    app = create_app(Settings(data_dir=folder, admin_key=KEY, **settings))
    with TestClient(app, headers=AUTH) as client:
        yield client


def upload(client, name, model, **query):
    """Whatever the columns of the version that it replaces."""
    query = {"force": True} | query
    reply = client.post(f"/v1/admin/models/{name}/versions", content=to_bytes(model), params=query)
    assert reply.status_code == 201, reply.text
    return reply.json()["version"]


def eventually(function, *arguments, until=bool):
    """Call again and again, and return the first result that `until` is content with."""
    deadline = time.monotonic() + 60
    while not until(result := function(*arguments)):
        assert time.monotonic() < deadline, result
        time.sleep(0.05)
    return result


class Server:
    """A real process group. `settings` become DEMUR_ variables; `log` is all that it printed."""

    def __init__(self, folder, *arguments, command="serve", wait=True, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"admin_key": KEY, "data_dir": folder / "data", "port": 0} | settings
        env = os.environ | {f"DEMUR_{name.upper()}": str(v) for name, v in settings.items()}
        self._log = folder / f"server-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*DEMUR, command, *map(str, arguments)],
                env=env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.client = httpx.Client(headers=AUTH, timeout=60, trust_env=False)
        if wait:
            self.wait()

    @property
    def log(self):
        return self._log.read_text()

    def wait(self):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and self.process.poll() is None:
            if found := re.search(r" at (http://\S+)\n", self.log):
                self.url = self.client.base_url = found[1]
                with suppress(httpx.TransportError):
                    self.client.get("/health/ready").raise_for_status()
                    return self
            time.sleep(0.05)
        self.kill()
        raise AssertionError(f"The server did not start:\n{self.log}")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.kill()
