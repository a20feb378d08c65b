import gzip
import json

import numpy as np
import pytest

from tests.samples import loans, prices, records, waves
from tests.servers import in_process, upload

ROUTE = "/v1/models/loans/predict"
ROW = {"age": 40, "income": 35.5, "debt": 0.1, "home": "own"}
CSV = {"Content-Type": "text/csv"}


def column(reply, field):
    assert reply.status_code == 200, reply.text
    return [prediction[field] for prediction in reply.json()["predictions"]]


def test_a_caller_without_a_key_is_refused_before_the_body_is_read(client):
    def body():
        raise AssertionError("the body was read")
        yield b""

    reply = client.post(ROUTE, content=body(), headers={"Authorization": "Bearer wrong"})
    assert (reply.status_code, reply.json()["code"]) == (401, "unauthorized")
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_open_predictions_opens_nothing_else(tmp_path, loan_model):
    with in_process(tmp_path, open_predictions=True) as client:
        upload(client, "loans", loan_model)
        del client.headers["Authorization"]
        assert client.post(ROUTE, json={"rows": [ROW]}).status_code == 200
        for path in ("/v1/models", "/v1/models/loans", "/metrics", "/v1/admin/keys"):
            assert client.get(path).status_code == 401


@pytest.mark.parametrize("count", [0, 1, 7, 3000])
def test_every_spelling_of_the_rows_gives_pythons_decisions(client, loan_model, count):
    X = loans(3000, seed=5)[0][:count]
    expected, rows = loan_model.decide(X), records(X)
    reordered = [dict(reversed(row.items()), note='a "quoted" ],[ {') for row in rows]
    replies = [
        client.post(ROUTE, json={"rows": rows}),
        client.post(ROUTE, json={"rows": [list(row.values()) for row in rows]}),
        client.post(ROUTE, json={"rows": reordered, "more": [1]}),
        client.post(ROUTE, json={"more": [1], "rows": rows}),
        client.post(ROUTE, content=X.to_csv(index=False), headers=CSV),
        client.post(
            ROUTE,
            content=gzip.compress(json.dumps({"rows": rows}, indent=1).encode()),
            headers={"Content-Encoding": "gzip"},
        ),
    ]
    for reply in replies:
        for field in ("label", "variance", "conf", "winner", "rejected", "reason"):
            assert column(reply, field) == getattr(expected, field).tolist()
        good = [shares["good"] for shares in column(reply, "probabilities")]
        assert good == expected.probabilities[:, 1].tolist()


def test_explain_lists_the_ensembles_and_names_the_strange_column(client, loan_model):
    rows = [ROW, ROW | {"income": 35500}, dict.fromkeys(ROW)]
    reply = client.post(ROUTE, params={"explain": "true"}, json={"rows": rows})
    ordinary, strange, blank = reply.json()["predictions"]
    assert [vote["name"] for vote in ordinary["ensembles"]] == list(loan_model.policy.order)
    first = ordinary["ensembles"][loan_model.policy.order.index(ordinary["winner"])]
    assert (first["conf"], first["probabilities"]) == (ordinary["conf"], ordinary["probabilities"])
    assert first["accepted"] is not ordinary["rejected"]
    assert first["threshold"] == loan_model.policy.thresholds[ordinary["winner"]]
    assert "unfamiliar_columns" not in ordinary
    assert (strange["reason"], strange["unfamiliar_columns"]) == ("unfamiliar", ["income"])
    assert blank["unfamiliar_columns"] == list(ROW)


def test_regression_and_signals_are_served(client, price_model, wave_model):
    upload(client, "prices", price_model)
    upload(client, "waves", wave_model)
    X, traces = prices(20, seed=3)[0], waves(6, seed=3)[0]
    reply = client.post("/v1/models/prices/predict?explain=true", json={"rows": records(X)})
    for field in ("value", "lower", "upper", "rejected"):
        assert column(reply, field) == getattr(price_model.decide(X), field).tolist()
    reply = client.post("/v1/models/waves/predict", json={"rows": traces.tolist()})
    assert np.allclose(column(reply, "conf"), wave_model.decide(traces).conf, rtol=1e-4)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"rows": [ROW, {"age": 1}]}, 422, ["Row 2", "'income'"]),
        ({"rows": [ROW, ROW | {"age": "old"}]}, 422, ["Row 2", "'age'", "'old'"]),
        ({"rows": [ROW | {"age": True}]}, 422, ["Row 1", "'age'"]),
        ({"rows": [ROW | {"age": "Infinity"}]}, 422, ["Row 1", "'age'", "infinite"]),
        ({"rows": [ROW | {"home": ["own"]}]}, 422, ["Row 1", "'home'"]),
        ({"rows": [[1, 2, 3]]}, 422, ["Row 1", "3 values"]),
        ({"rows": [5]}, 422, ["Row 1"]),
        ({"rows": [ROW] * 2000 + [ROW | {"debt": "x"}]}, 422, ["Row 2001", "'debt'"]),
        ({"row": [ROW]}, 422, ['"rows"']),
        ([ROW], 422, ['"rows"']),
        ('{"rows": [[1, NaN, 3, "own"]]}', 400, ["JSON", "null"]),
        ('{"rows": [[1, 1e999, 3, "own"]]}', 400, ["JSON"]),
        ('{"rows": [' + '[1, 2, 3, "own"],' * 9000 + "]}", 400, ["JSON"]),
        ('{"rows": [' + '[1, 2, 3, "own"],' * 9000, 400, ["JSON"]),
        ('{"rows": [' + "[" * 50_000, 413, ["nests"]),
        ("", 400, ["JSON"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_rows_are_named(client, body, status, words):
    reply = client.post(ROUTE, content=body if isinstance(body, str) else json.dumps(body))
    assert reply.status_code == status
    assert reply.json().keys() == {"error", "code"}
    assert all(word in reply.json()["error"] for word in words), reply.text


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/v1/models/absent/predict", 404),
        ("POST", "/v1/models/loans@7/predict", 404),
        ("POST", "/v1/models/loans@staging/predict", 404),
        ("POST", "/v1/models/loans/predict?explain=perhaps", 422),
        ("GET", "/nowhere", 404),
        ("PUT", "/v1/models", 405),
        ("POST", "/v1/admin/models/loans/calibrate", 422),
    ],
)
def test_every_error_has_the_one_shape(client, method, path, status):
    reply = client.request(method, path, json={"rows": [ROW], "surplus": 1})
    assert (reply.status_code, reply.json().keys()) == (status, {"error", "code"})


def test_limits_on_rows_and_bytes(tmp_path, loan_model):
    with in_process(tmp_path, max_rows=10, max_body_mb=0.1) as client:
        upload(client, "loans", loan_model)
        assert client.post(ROUTE, json={"rows": [ROW] * 10}).status_code == 200
        spaces = b" " * 200_000
        refused = [
            client.post(ROUTE, json={"rows": [ROW] * 11}),
            client.post(ROUTE, json={"rows": [ROW] * 1000}),
            client.post(ROUTE, content=loans(11)[0].to_csv(), headers=CSV),
            client.post(ROUTE, content=spaces),
            client.post(ROUTE, content=iter([spaces])),
            client.post(ROUTE, content=gzip.compress(spaces), headers={"Content-Encoding": "gzip"}),
            client.post("/v1/admin/models/loans/calibrate", content=iter([spaces])),
        ]
        assert [reply.status_code for reply in refused] == [413] * len(refused)


def test_the_description_holds_an_example_that_works(client, loan_model):
    assert client.get("/v1/models").json()["models"][0]["name"] == "loans"
    told = client.get("/v1/models/loans@1").json()
    assert (told["version"], told["classes"]) == (1, ["bad", "good"])
    assert told["policy"]["thresholds"] == loan_model.policy.thresholds
    assert column(client.post(ROUTE, json={"rows": [told["example"]]}), "reason") != ["unfamiliar"]


def test_a_request_id_is_echoed_or_made(client):
    assert (
        client.get("/v1/models", headers={"X-Request-Id": "abc-1"}).headers["X-Request-Id"]
        == "abc-1"
    )
    made = {
        client.get("/nowhere", headers={"X-Request-Id": "a b"}).headers["X-Request-Id"]
        for _ in "ab"
    }
    assert len(made) == 2


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/plain;charset=UTF-8"])
def test_a_clients_default_content_type_leaves_it_to_the_body(client, kind):
    expected = column(client.post(ROUTE, json={"rows": [ROW]}), "conf")
    for body in (
        f"\ufeff {json.dumps({'rows': [ROW]})}",
        "age,income,debt,home\n40,35.5,0.1,own\n",
    ):
        reply = client.post(ROUTE, content=body, headers={"Content-Type": kind})
        assert column(reply, "conf") == expected
    lines = f"{json.dumps(ROW)}\n" * 2
    reply = client.post(ROUTE, content=lines, headers={"Content-Type": kind})
    assert reply.status_code == 400 and "application/jsonl" in reply.text
    reply = client.post(ROUTE, content=lines, headers={"Content-Type": "application/jsonl"})
    assert column(reply, "conf") == expected * 2
    reply = client.post(ROUTE, content="<rows/>", headers={"Content-Type": "application/xml"})
    assert reply.status_code == 415


@pytest.mark.parametrize("headers", [{}, CSV])
def test_a_file_without_its_line_breaks_is_not_an_empty_table(client, headers):
    reply = client.post(ROUTE, content="age,income,debt,home,id40,35.5,0.1,own,7", headers=headers)
    assert reply.status_code == 422 and "--data-binary" in reply.text
    bare = client.post(f"{ROUTE}?header_row=0", content="40,35.5,0.1,own", headers=headers)
    assert len(column(bare, "conf")) == 1


def test_a_browsers_get_is_told_to_post(client):
    reply = client.get(ROUTE)
    assert (reply.status_code, reply.headers["Allow"]) == (405, "POST")
