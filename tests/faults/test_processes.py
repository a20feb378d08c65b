"""Signals, crashes and a full disk, against real `demur serve` processes."""

import json
import resource
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from signal import SIGINT, SIGTERM

import pytest

from benchmarks.crashes import crash
from demur.core.records import to_bytes
from tests.faults.wire import connect, head, read_to_end
from tests.samples import loans, records
from tests.servers import Server, eventually, upload

pytestmark = pytest.mark.system

ROWS = {"rows": records(loans(20, seed=5)[0])}
PREDICT, ADMIN = "/v1/models/loans/predict", "/v1/admin/models/loans"


def refuses_connections(server):
    try:
        connect(server).close()
    except ConnectionError:
        return True
    return False


def test_kills_lose_nothing(tmp_path, extra_model):
    counts = crash(tmp_path, extra_model, kills=5)
    assert counts["kills in a first start"] + counts["kills among changes"] == 5
    assert counts["decision ids kept"] > counts["outcomes kept"] > 0


@pytest.mark.parametrize(("workers", "stop"), [(1, SIGTERM), (2, SIGTERM), (1, SIGINT)])
def test_a_signal_finishes_a_request_in_flight_and_tidies_up(
    tmp_path, extra_model, workers, stop, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    extra_model.save(tmp_path / "loans.demur")
    body = json.dumps(ROWS).encode()
    with Server(tmp_path, tmp_path / "loans.demur", workers=workers) as server:
        with connect(server) as slow, connect(server) as idle:
            slow.sendall(head(PREDICT, len(body), "Expect: 100-continue"))
            assert b"100 Continue" in slow.recv(100)
            idle.sendall(head(PREDICT, len(body)) + body)
            server.process.send_signal(stop)
            read_to_end(idle)  # closed, so the shutdown has begun
            slow.sendall(body)
            reply = read_to_end(slow)
        assert reply.startswith(b"HTTP/1.1 200")
        assert len(json.loads(reply.partition(b"\r\n\r\n")[2])["predictions"]) == 20
        assert server.process.wait(40) in ((0,) if stop == SIGTERM else (0, 130))
    assert "Traceback" not in server.log
    assert not list(tmp_path.glob("demur-metrics-*"))


def test_four_workers_start_on_an_empty_folder_and_do_not_outlive_their_parent(
    tmp_path, extra_model, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Server(tmp_path, workers=4, admin_key="") as server:
        key = (tmp_path / "data/admin.key").read_text().strip()
        server.client.headers.update({"Authorization": f"Bearer {key}", "Connection": "close"})
        upload(server.client, "loans", extra_model)
        seen = set()

        def workers_heard(pool):
            replies = list(pool.map(lambda _: server.client.post(PREDICT, json=ROWS), range(32)))
            assert {r.status_code for r in replies} == {200}
            # A request's id starts with a prefix of its worker's own.
            seen.update(r.headers["x-request-id"][:12] for r in replies)
            return len(seen)

        with ThreadPoolExecutor(16) as pool:
            eventually(workers_heard, pool, until=lambda count: count == 4)
        assert '"error"' not in server.log
        server.process.kill()
        eventually(refuses_connections, server)


def test_a_full_disk_or_a_lock_fails_changes_clearly_and_no_predictions(
    tmp_path, extra_model, loan_model
):
    file = tmp_path / "data/registry.db"
    with Server(tmp_path) as server:
        client, pid = server.client, server.process.pid
        upload(client, "loans", extra_model)
        before = client.post(PREDICT, json=ROWS).raise_for_status().json()

        def check(reply, cause):
            assert (reply.status_code, reply.json()["code"]) == (503, "unavailable")
            assert cause in reply.json()["error"]
            assert client.post(PREDICT, json=ROWS).json() == before

        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (file.stat().st_size + 50_000, usual[1]))
        check(client.post(f"{ADMIN}/versions", content=to_bytes(loan_model)), "disk may be full")
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

        with closing(sqlite3.connect(file, timeout=30)) as other, ThreadPoolExecutor(1) as pool:
            other.execute("BEGIN EXCLUSIVE")
            change = pool.submit(client.patch, f"{ADMIN}/policy", json={"floor": 0.9})
            while not change.done():
                assert client.post(PREDICT, json=ROWS, timeout=5).json() == before
                wait([change], 0.2)
            check(change.result(), "locked")

        assert upload(client, "loans", loan_model) == 2
        assert client.post(PREDICT, json=ROWS).json()["version"] == 2


def test_a_start_that_cannot_work_says_why_in_one_line(tmp_path):
    def complaint(folder, **settings):
        with Server(folder, wait=False, **settings) as server:
            assert server.process.wait(120) == 1
        [line] = server.log.splitlines()
        return line

    (tmp_path / "data").mkdir()
    (tmp_path / "data/registry.db").write_bytes(b"not a database" * 100)
    assert "restore a backup" in complaint(tmp_path)
    assert "DEMUR_MAX_BODY_MB" in complaint(tmp_path, max_body_mb="inf")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in complaint(tmp_path, port=taken.getsockname()[1])
