"""Limits, lowered so that small requests reach them. test_connections.py has the real sizes."""

import asyncio
import gzip
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.app.api.json_bodies import MAX_NESTING, parse_in_pieces, parse_json
from demur.app.errors import MalformedError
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


def in_pieces(body):
    pieces = []
    document = asyncio.run(parse_in_pieces(body, body.index(b"[") + 1, ("rows",), pieces.append))
    return document, pieces


ITEMS = st.recursive(
    st.integers(0, 9) | st.text('[]{}",\\é', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@settings(deadline=None, max_examples=50)
@given(st.lists(ITEMS, min_size=1, max_size=4), st.sampled_from([None, 1]))
def test_pieces_add_up_to_the_array_wherever_the_cuts_fall(items, indent):
    sent = {"rows": items * 3000, "after": items * 3000}
    document, pieces = in_pieces(json.dumps(sent, indent=indent, ensure_ascii=False).encode())
    assert [item for piece in pieces for item in piece] == sent["rows"]
    assert document["after"] == sent["after"]


@pytest.mark.parametrize("row", [ROW, {"age": 40, "notes": [{"a": "},"}, {}]}, 1.5])
def test_a_long_array_is_never_parsed_whole(row, monkeypatch):
    monkeypatch.setattr("demur.app.api.json_bodies.MAX_VALUES", 40_000)
    _, pieces = in_pieces(json.dumps({"rows": [row] * 50_000}).encode())
    assert sum(map(len, pieces)) == 50_000 and max(map(len, pieces)) < 12_500


def test_a_fault_in_a_long_array_is_placed_in_the_whole_body():
    start = b'{"rows":[' + b"[1]," * 9000
    with pytest.raises(MalformedError, match=f"near byte {len(start)}"):
        in_pieces(start + b"x," + b"[1]," * 9000 + b"[1]]}")


def test_a_repeated_key_does_not_mix_two_arrays():
    assert in_pieces(b'{"rows":[%b1],"rows":[2]}' % (b"1," * 9000))[0] is None
