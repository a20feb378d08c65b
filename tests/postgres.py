"""A throwaway PostgreSQL cluster on a loopback port, from Debian's programs."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.processes import free_port


class Cluster:
    def __init__(self, folder):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        assert found[-1], "These tests need PostgreSQL: apt-get install postgresql"
        self._programs, self._folder = Path(found[-1]).parent, folder
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._port, self._password = free_port(), secrets.token_hex(16)
        (folder / "password").write_text(self._password)
        if self._user:
            shutil.chown(folder, self._user)
        options = ("--username=demur", "--auth=password", "--pwfile=password", "--encoding=UTF8")
        self._run("initdb", "--no-sync", *options)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(
            command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def new_database(self):
        name = f"demur_{secrets.token_hex(4)}"
        server = f"postgresql://demur:{self._password}@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@pytest.fixture(scope="session")
def postgres():
    # Not under pytest's folder, which the postgres user may not enter.
    with tempfile.TemporaryDirectory(prefix="demur-postgres-") as folder:
        running = Cluster(Path(folder))
        running.start()
        yield running
        running.stop()
