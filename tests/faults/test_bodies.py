"""Limits, lowered so that small requests reach them. test_connections.py has the real sizes."""

import gzip
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.app.api.json_bodies import MAX_NESTING, parse_json
from demur.core.errors import LimitError
from demur.core.records import to_bytes
from tests.servers import in_process, upload

PREDICT, ADMIN = "/v1/models/loans/predict", "/v1/admin/models/loans"
JSON = {"Content-Type": "application/json"}
ROW = [40, 30, 0, "own"]
BODY = json.dumps({"rows": [ROW]}).encode()


@pytest.fixture(scope="module")
def client(tmp_path_factory, extra_model):
    limits = {"max_body_mb": 0.125, "max_model_mb": 0.25, "max_rows": 5}
    with in_process(tmp_path_factory.mktemp("bodies"), **limits) as client:
        upload(client, "loans", extra_model)
        yield client


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("identity", bytes),
        ("identity", lambda body: iter([body[:999], body[999:]])),
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
    ],
    ids=["plain", "chunked", "gzip", "deflate"],
)
def test_the_limit_on_a_body_is_exact(client, encoding, pack):
    for size, status in ((131_072, 200), (131_073, 413)):
        headers = JSON | {"Content-Encoding": encoding}
        reply = client.post(PREDICT, content=pack(BODY.ljust(size)), headers=headers)
        assert reply.status_code == status


def test_a_broken_or_unknown_encoding_is_refused(client):
    whole = gzip.compress(BODY)
    cases = [("gzip", body, 400) for body in (whole[:-4], whole + b"x", BODY, b"")]
    for encoding, body, status in [*cases, ("br", whole, 415)]:
        for path in (PREDICT, f"{ADMIN}/calibrate"):
            reply = client.post(path, content=body, headers=JSON | {"Content-Encoding": encoding})
            assert reply.status_code == status


def test_a_model_over_the_limit_is_not_stored(client, loan_model):
    reply = client.post(f"{ADMIN}/versions", content=to_bytes(loan_model))
    assert reply.status_code == 413 and "0.25 MB" in reply.text
    assert client.get("/v1/models/loans").json()["version"] == 1


def test_rows_are_counted_on_every_route(client):
    csv = {"content": "age,income,debt,home\n" + "40,30,0,own\n" * 6}
    replies = [
        client.post(PREDICT, json={"rows": [ROW] * 6}),
        client.post(PREDICT, **csv, headers={"Content-Type": "text/csv"}),
        client.post(f"{ADMIN}/calibrate", json={"reject_rate": 0.1, "rows": [ROW] * 6}),
    ]
    assert [reply.status_code for reply in replies] == [413] * 3
    assert client.post(PREDICT, json={"rows": [ROW] * 5}).status_code == 200


@pytest.mark.parametrize("depth", [MAX_NESTING, 900, 50_000])
def test_deep_json_is_refused_by_every_route_that_takes_json(client, depth):
    body = b'{"rows":%b%b}' % (b"[" * (depth + 1), b"]" * (depth + 1))
    names = {"model": "loans", "name": "loans", "version": 1, "review_id": "0" * 32}
    statuses = {
        (method, path): client.request(
            method, path.format(**names, alias="a", ensemble="e"), content=body, headers=JSON
        ).status_code
        for path, operations in client.get("/openapi.json").json()["paths"].items()
        for method, operation in operations.items()
        if "application/json" in operation.get("requestBody", {}).get("content", ())
    }
    assert len(statuses) >= 10
    assert {route for route, status in statuses.items() if status != 413} == set()


@given(st.text('[]{}",\\x'), st.integers(MAX_NESTING - 2, MAX_NESTING + 2))
def test_brackets_inside_text_are_not_nesting(value, depth):
    for level in range(depth):
        value = [value, "]"] if level % 2 else {'\\"}': value}
    if depth <= MAX_NESTING:
        assert parse_json(json.dumps(value).encode()) == value
    else:
        with pytest.raises(LimitError):
            parse_json(json.dumps(value).encode())
