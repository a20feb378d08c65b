"""The decision log: ids, keys, caps, retention, audits and exports."""

import io
import json
import sqlite3
import time

import numpy as np
import pandas as pd
import pytest

from demur.app.registry import decision_logs
from demur.app.registry import tables as t
from demur.app.serving import registry_writer
from tests.monitoring.conftest import (
    OTHER,
    accepted,
    applications,
    exported,
    give,
    labelled,
    monitor,
    set_log,
    wrong_every,
)
from tests.registry.states import rows as stored
from tests.review.conftest import judge, predict, switch
from tests.samples import loans, records
from tests.servers import upload
from tests.service.test_hot_path import at_once

PREDICT = "/v1/models/loans/predict"


def logged(client, **query):
    return pd.read_csv(io.BytesIO(exported(client, **query)), dtype={"key": str})


def test_nothing_is_kept_until_an_admin_says_so(client):
    file, row = client.app.service.database.path, applications(1)[0] | {"home": "a-private-word"}
    assert "decision_id" not in predict(client, [row])[0]
    set_log(client, enabled=True)
    assert predict(client, [row])[0]["decision_id"]
    assert "decision_id" not in predict(client, [row], log=False)[0]
    assert monitor(client)["reject_rate"]["rows"] == 2
    assert b"a-private-word" not in file.read_bytes() and "home" not in logged(client)
    set_log(client, store_rows=True)
    predict(client, [row])
    assert logged(client).home.fillna("").tolist() == ["", "a-private-word"]
    history = client.get("/v1/admin/models/loans/versions").json()["history"]
    assert "with their rows" in history[0]["change"]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_export_holds_what_was_answered(service, kind):
    set_log(service, key="number", store_rows=True)
    X = loans(30, seed=5)[0].assign(number=["=1+1", *(f"A{n}" for n in range(29))])
    answers = predict(service, records(X))
    give(service, labelled(answers[:2], ["bad", "good"]))
    read = pd.read_csv if kind == "csv" else pd.read_parquet
    found = read(io.BytesIO(exported(service, format=kind)))
    for column, field in {
        "decision_id": "decision_id",
        "answer": "label",
        "rejected": "rejected",
    }.items():
        assert found[column].tolist() == [one[field] for one in answers]
    assert found.key.tolist() == ["'=1+1" if kind == "csv" else "=1+1", *X.number[1:]]
    assert found.outcome.dropna().tolist() == ["bad", "good"]
    assert set(found.caller) == {"admin"} and set(found.version) == {1}
    assert abs(pd.Timestamp(found.decided_at[0]).timestamp() - time.time()) < 600
    np.testing.assert_array_equal(found.income, X.income)


def test_requests_that_share_a_commit_each_get_their_own_ids(client):
    set_log(client, enabled=True, key="number")
    rows = [row | {"number": n} for n, row in enumerate(applications(12))]
    replies = at_once(client, [{"rows": rows[n : n + 2]} for n in range(0, 12, 2)])
    ids = [one["decision_id"] for reply in replies for one in reply.json()["predictions"]]
    assert logged(client).set_index("decision_id").key[ids].tolist() == list(map(str, range(12)))


def test_a_key_is_read_by_every_way_in(client):
    set_log(client, enabled=True, key="number")
    X = loans(700, seed=5)[0].assign(number=np.arange(700) + 2**60)
    predict(client, records(X[:2]))
    predict(client, records(X))  # parsed in pieces
    predict(client, [*records(X[:1].drop(columns="number")), [30, 30, 0, "own"]])
    for content in (X[:2].to_csv(index=False), X[:2].to_parquet()):
        client.post(
            PREDICT, content=content, headers={"content-type": "text/csv"}
        ).raise_for_status()
    inputs = [
        {"name": name, "datatype": "FP64", "shape": [2, 1], "data": X[name][:2].tolist()}
        for name in X
    ]
    outputs = client.post("/v2/models/loans/infer", json={"inputs": inputs}).json()["outputs"]
    found, numbers = logged(client), X.number.astype(str).tolist()
    assert found.key.fillna("").tolist() == [*numbers[:2], *numbers, "", "", *numbers[:2] * 3]
    assert {o["name"]: o["data"] for o in outputs}["decision_id"] == found.decision_id[-2:].tolist()


def test_a_binary_key_may_stand_beside_a_matrix_also_once_the_log_is_off(client, wave_model):
    upload(client, "waves", wave_model)
    parts = {
        "number": ("INT64", [2], np.array([7, 2**60 + 1])),
        "x": ("FP64", [2, 128], np.ones(256)),
    }
    inputs = [
        {
            "name": name,
            "datatype": kind,
            "shape": shape,
            "parameters": {"binary_data_size": a.nbytes},
        }
        for name, (kind, shape, a) in parts.items()
    ]
    head = json.dumps({"inputs": inputs, "outputs": [{"name": "not_logged"}]}).encode()
    body = head + b"".join(values.tobytes() for _, _, values in parts.values())
    for enabled, why in ((True, ""), (False, "log_off")):
        set_log(client, "waves", enabled=enabled, key="number")
        headers = {"Inference-Header-Content-Length": str(len(head))}
        reply = client.post("/v2/models/waves/infer", content=body, headers=headers)
        assert reply.json()["outputs"][0]["data"] == [why] * 2
    assert logged(client, model="waves").key.tolist() == ["7", str(2**60 + 1)]


def test_a_full_log_fails_no_prediction_and_expiry_makes_room(service, monkeypatch):
    database = service.app.service.database
    set_log(service, max_rows=5, store_rows=True)
    answers = predict(service, [row | {"home": "a-private-word"} for row in applications(8)])
    assert [one["not_logged"] for one in answers] == [None] * 5 + ["log_full"] * 3
    assert 'demur_not_logged_total{model="loans",reason="log_full"}' in service.get("/metrics").text
    give(service, labelled(answers[:1], ["bad"]))
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 91 * 86400)
    assert give(service, labelled(answers[:5], ["bad"] * 5))["unknown"] == 5
    assert service.get("/v1/admin/models/loans/log/export").status_code == 404
    while decision_logs.sweep(database):
        pass
    assert stored(database, t.decisions) == []
    assert not database.path or b"a-private-word" not in database.path.read_bytes()
    assert (set_log(service)["decisions"], set_log(service)["mb"]) == (0, 0)
    assert monitor(service)["decisions"]["with_outcome"] == 1  # counts outlive the decisions
    assert predict(service, applications(1))[0]["decision_id"]
    set_log(service, max_mb=1e-4)
    assert predict(service, applications(1))[0]["not_logged"] == "log_full"


def test_a_locked_registry_fails_no_prediction_and_loses_no_count(client, monkeypatch):
    set_log(client, enabled=True)
    with sqlite3.connect(client.app.service.database.path, isolation_level=None) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        monkeypatch.setattr(registry_writer, "PATIENCE", 0.05)
        (answer,) = predict(client, applications(1))
    lock.close()
    assert (answer["decision_id"], answer["not_logged"]) == (None, "unavailable")
    found = monitor(client)
    assert (found["decisions"]["logged"], found["reject_rate"]["rows"]) == (0, 1)


def test_audits_are_a_blind_sample_of_accepted_rows_whose_verdicts_measure_the_error(service):
    set_log(service, audit_rate=0.25, key="number")
    rows = [row | {"number": n} for n, row in enumerate(applications(400))]
    answers = predict(service, rows)
    audits = service.get("/v1/reviews", params={"limit": 1000}).json()["reviews"]
    assert abs(len(audits) / len(accepted(answers)) - 0.25) < 0.12
    assert all(one["audit"] and one["prediction"] is None for one in audits)
    own = [answers[int(one["key"])] for one in audits]
    assert accepted(own) == own
    for k, (review, answer) in enumerate(zip(audits[:10], own, strict=False)):
        judge(service, review["review_id"], OTHER[answer["label"]] if k < 3 else answer["label"])
    assert (
        monitor(service)["audits"]["estimate"]
        == monitor(service)["accepted_error"]["estimate"]
        == 0.3
    )
    judge(service, audits[0]["review_id"], own[0]["label"], replace=True)
    give(service, wrong_every(own[1:2], 2))  # the true outcome overrules the reviewer
    found = monitor(service)
    assert (found["audits"]["estimate"], found["audits"]["rows"]) == (0.1, 10)
    assert found["decisions"] == {"logged": 400, "with_outcome": 10, "share": 10 / 400}


def test_a_reviewer_sees_whose_row_was_rejected(client):
    set_log(client, enabled=True, key="number")
    switch(client, enabled=True)
    (answer,) = predict(client, [applications(1)[0] | {"age": 1e9, "number": "A-17"}])
    review = client.get(f"/v1/reviews/{answer['review_id']}").json()
    assert (review["key_column"], review["key"], review["audit"]) == ("number", "A-17", False)
