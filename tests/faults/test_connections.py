"""Limits at their real sizes, and clients that stall, against one real server."""

import gzip
import json
import os
import resource
import socket
import time
from pathlib import Path

import pytest

from tests.faults.wire import connect, head, read_to_end
from tests.processes import memory_mb
from tests.servers import Server, upload

pytestmark = pytest.mark.system

MB = 1 << 20
PREDICT, CALIBRATE = "/v1/models/loans/predict", "/v1/admin/models/loans/calibrate"
ROW = [40, 30, 0, "own"]


@pytest.fixture(scope="module")
def running(tmp_path_factory, extra_model):
    with Server(tmp_path_factory.mktemp("limits"), client_timeout=1) as server:
        server.client.headers["Connection"] = "close"
        upload(server.client, "loans", extra_model)
        yield server


@pytest.fixture
def server(running):
    """Each test may cost it 400 MB and 15 seconds of CPU, and must leave it answering."""
    pid, before = running.process.pid, memory_mb(running.process.pid)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    spent = sum(map(int, ticks)) // os.sysconf("SC_CLK_TCK")
    resource.prlimit(pid, resource.RLIMIT_CPU, (spent + 15, resource.RLIM_INFINITY))
    yield running
    assert running.client.post(PREDICT, json={"rows": [ROW]}).status_code == 200
    assert memory_mb(pid, "VmHWM") - before < 400
    assert "Traceback" not in running.log


def test_a_declared_size_is_refused_before_the_body_is_sent(server):
    for path, limit in ((PREDICT, 64), ("/v1/admin/models/loans/versions", 512)):
        with connect(server) as connection:
            connection.sendall(head(path, limit * MB + 1, "Expect: 100-continue"))
            reply = read_to_end(connection)
        assert reply.startswith(b"HTTP/1.1 413") and f"{limit} MB".encode() in reply


def test_chunked_and_compressed_bodies_are_counted(server):
    chunked = server.client.post(PREDICT, content=(b" " * MB for _ in range(65)))
    bomb = gzip.compress(b" " * (300 * MB), 1)
    inflated = server.client.post(PREDICT, content=bomb, headers={"Content-Encoding": "gzip"})
    for reply in (chunked, inflated):
        assert reply.status_code == 413 and "64 MB" in reply.text


@pytest.mark.parametrize("path", [PREDICT, "/v2/models/loans/infer", CALIBRATE])
@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        (b'{"rows":[', b'[1,1,1,""],', b"[]]}"),
        (b'{"rows":[[', b"0,", b"0]]}"),
        (b'{"rows":[],"x":[', b"{},", b"{}]}"),
        (b'{"rows":', b"[", b""),
        (b'{"rows":[[', b'",",', b"0]]}"),
    ],
)
def test_json_that_would_unfold_to_gigabytes_is_refused(server, path, start, unit, end):
    body = start + unit * (60 * MB // len(unit)) + end
    reply = server.client.post(path, content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 413, reply.text


@pytest.mark.parametrize(("path", "status"), [(PREDICT, 422), (CALIBRATE, 413)])
def test_millions_of_empty_rows_are_refused(server, path, status):
    """A prediction stops at the first bad row, before it has counted the rest."""
    body = b'{"rows":[%b[]]}' % (b"[]," * (20 * MB))
    reply = server.client.post(path, content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == status, reply.text


@pytest.mark.parametrize(
    ("first", "unit"), [(b"age,income,debt,home\n", b"1,1,1,a\n"), (b"", b"a,"), (b"age\n", b",")]
)
def test_csv_with_too_many_rows_or_columns_is_refused(server, first, unit):
    body = first + unit * (60 * MB // len(unit))
    reply = server.client.post(PREDICT, content=body, headers={"Content-Type": "text/csv"})
    assert reply.status_code in (413, 422), reply.text


def test_millions_of_bad_items_make_one_error(server):
    body = b'{"labels":[%bnull]}' % (b"null," * 3_000_000)
    reply = server.client.post(
        CALIBRATE, content=body, headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == 422 and "labels.0" in reply.text


@pytest.mark.parametrize("sent", [b"", b"GET /health/live HTTP/1.1\r\nHost: loc"])
def test_a_client_without_whole_headers_is_dropped(server, sent):
    with connect(server) as connection:
        connection.sendall(sent)
        assert read_to_end(connection) == b""


@pytest.mark.parametrize(
    "start", [b"GET / HTTP/1.1\r\nX: ", head(PREDICT, 9999), head("/nowhere", 9999)]
)
def test_a_trickle_does_not_keep_a_connection(server, start):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(start)
        for _ in range(300):
            connection.sendall(b" ")
            time.sleep(0.1)


def test_a_fast_start_earns_no_right_to_stall(server):
    with connect(server) as connection:
        connection.sendall(head(PREDICT, 20 * MB) + b" " * (10 * MB))
        assert read_to_end(connection).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nX: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"X: a\r\n"),
        (head(PREDICT, None) + b"0\r\n", b"X: a\r\n"),
        (b"", b"GET /health/live HTTP/1.1\r\n\r\n"),
    ],
    ids=["address", "header", "headers", "trailers", "pipeline"],
)
def test_endless_heads_are_cut_off(server, start, unit):
    with connect(server) as connection, pytest.raises(ConnectionError):
        connection.sendall(start + unit * (50 * MB // len(unit)))


def test_a_refusal_of_the_head_has_the_usual_shape(server):
    for sent, status in ((b"HELLO\r\n\r\n", b"400"), (b"GET /" + b"a" * 65_540, b"431")):
        with connect(server) as connection:
            connection.sendall(sent)
            top, _, body = read_to_end(connection).partition(b"\r\n\r\n")
        assert top.split()[1] == status and json.loads(body).keys() == {"error", "code"}


def test_a_client_that_never_reads_is_dropped_and_a_slow_reader_is_not(server):
    body = json.dumps({"rows": [ROW] * 100_000}).encode()
    request = head(PREDICT, len(body), "Connection: close") + body
    with connect(server) as deaf, connect(server) as slow:
        deaf.sendall(request)
        deaf.recv(1, socket.MSG_PEEK)
        slow.sendall(request)
        received = bytearray()
        while chunk := slow.recv(MB // 4):
            received += chunk
            time.sleep(len(chunk) / (5 * MB))  # three timeouts in all
        assert received.endswith(b"]}") and len(received) > 15 * MB
        assert not read_to_end(deaf).endswith(b"]}")
