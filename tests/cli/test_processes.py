"""The commands as real processes: interrupted, piped, on a cluster, and beside a service."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from demur import load
from tests.processes import DEMUR, peak_mb
from tests.samples import loans, write_loans
from tests.servers import KEY, Server

pytestmark = pytest.mark.system


def test_ctrl_c_stops_training_and_leaves_no_file(tmp_path):
    write_loans(tmp_path / "loans.csv", 5000)
    line = [*DEMUR, "train", "loans.csv", "--members", "1000"]  # many minutes of work
    with subprocess.Popen(
        line,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        try:
            next(line for line in process.stdout if line.startswith("Task"))
            time.sleep(3)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=20)
        finally:
            process.kill()
    assert (process.returncode, errors.strip()) == (130, "")
    assert [path.name for path in tmp_path.iterdir()] == ["loans.csv"]


def test_memory_does_not_grow_with_a_piped_file(tmp_path, extra_model):
    extra_model.save(tmp_path / "m")
    header, body = loans(1000)[0].to_csv(index=False).encode().split(b"\n", 1)
    peaks = []
    for thousands in (600, 2000):
        piped = header + b"\n" + body * thousands
        peaks.append(peak_mb("predict", "m", "-", "-o", "out.csv", cwd=tmp_path, input=piped))
        with (tmp_path / "out.csv").open("rb") as written:
            assert sum(1 for _ in written) == 1000 * thousands + 1
    assert peaks[1] < 1.3 * peaks[0]


def test_reports_are_written_and_a_model_is_pushed(demur, tmp_path, monkeypatch):
    write_loans("loans.csv", 200)
    with Server(tmp_path / "service") as server:
        monkeypatch.setenv("DEMUR_URL", server.url)
        monkeypatch.setenv("DEMUR_KEY", "a-wrong-key")
        assert demur("train loans.csv --push loans", fails=True).out == ""
        monkeypatch.setenv("DEMUR_KEY", KEY)
        out = demur("train loans.csv --members 8 --push loans -o m --report a.html").out
        assert "Pushed as loans, version 1." in out
        assert server.client.get("/v1/models/loans").json()["version"] == 1
    demur("evaluate m loans.csv --report b.html")
    assert all("committee" in Path(name).read_text() for name in ("a.html", "b.html"))


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes that would give BLAS two threads."""
    from distributed import Client, LocalCluster

    env = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    with ExitStack() as stack:
        scheduler = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        address = stack.enter_context(scheduler).scheduler_address
        line = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host=127.0.0.1"]
        line += ["--nthreads=1", "--no-nanny", "--no-dashboard", f"--local-directory={tmp_path}"]
        workers = {}
        for name in "ab":
            process = subprocess.Popen([*line, f"--name={name}"], env=env)
            workers[name] = stack.enter_context(process)
            stack.callback(process.kill)
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield address, client, workers


def test_a_cluster_gives_the_local_model_even_if_a_worker_dies(demur, cluster):
    address, client, workers = cluster
    write_loans("loans.csv", 400)
    demur("train loans.csv --members 8 -o local")
    demur(f"train loans.csv --members 8 -o whole --cluster {address}")
    assert load("whole").digest == load("local").digest

    def blas_threads():
        from threadpoolctl import threadpool_info

        return {pool["num_threads"] for pool in threadpool_info()}

    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    assert list(client.run(blas_threads).values()) == [{1}, {1}]
    per_run, ended = tasks_done(), threading.Event()

    def kill_midway():
        while not ended.wait(0.02):
            if tasks_done() > 1.2 * per_run:
                return workers["a"].kill()
        return None

    killer = threading.Thread(target=kill_midway)
    killer.start()
    try:
        demur(f"train loans.csv --members 8 -o wounded --cluster {address}")
        assert workers["a"].poll() == -signal.SIGKILL
    finally:
        ended.set()
        killer.join()
    assert load("wounded").digest == load("local").digest
