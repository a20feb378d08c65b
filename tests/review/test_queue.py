import csv
import io
import sqlite3
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from demur.app.registry import outcomes, queues, reviews
from demur.app.serving import registry_writer
from demur.app.serving.remote import RELAYED
from tests.altered import with_predictor
from tests.review.conftest import judge, new_key, predict, switch
from tests.samples import loans, records, waves
from tests.servers import in_process, upload


def ids(predictions):
    return [one["review_id"] for one in predictions if one["review_id"]]


def pending(client, **query):
    return client.get("/v1/reviews", params={"limit": 1000} | query).json()["reviews"]


def days_later(monkeypatch, days):
    clock = SimpleNamespace(time=lambda: time.time() + days * queues.DAY)
    monkeypatch.setattr(queues, "time", clock)
    monkeypatch.setattr(reviews, "time", clock)


def test_each_route_needs_its_scope(queued, doubtful):
    (one,) = ids(predict(queued, doubtful[:1]))
    caller, reviewer = (
        {"Authorization": f"Bearer {new_key(queued, scope)}"} for scope in ("predict", "review")
    )
    for method, path in [
        ("GET", "/v1/reviews"),
        ("GET", "/v1/reviews/export?model=loans"),
        ("POST", f"/v1/reviews/{one}/verdict"),
        ("DELETE", f"/v1/reviews/{one}"),
    ]:
        assert queued.request(method, path, headers={"Authorization": ""}).status_code == 401
        assert queued.request(method, path, headers=caller).status_code == 403
    assert queued.put("/v1/admin/models/loans/queue", headers=reviewer).status_code == 403
    assert "row" not in queued.get(f"/v1/reviews/{one}", headers=caller).json()
    assert queued.get(f"/v1/reviews/{one}", headers=reviewer).json()["row"] == doubtful[0]


def test_nothing_is_stored_unless_the_queue_is_on(client, doubtful):
    assert "review_id" not in predict(client, doubtful)[0]
    switch(client, enabled=True)
    switch(client, enabled=False)
    assert "review_id" not in predict(client, doubtful)[0]
    assert pending(client) == []


def test_rejected_rows_and_no_others_are_stored_as_sent(client, rows):
    rows = [*rows, rows[0] | {"income": 1e9, "home": "boat"}]
    plain = predict(client, rows)
    switch(client, enabled=True)
    answers = predict(client, rows)
    stored = {one["review_id"]: one for one in pending(client)}
    assert len(stored) == sum(one["rejected"] for one in plain) > 10
    for row, before, after in zip(rows, plain, answers, strict=True):
        review_id = after.pop("review_id")
        assert after == before | {"not_queued": None}
        assert bool(review_id) == before["rejected"]
        if review_id:
            assert stored[review_id]["row"] == row
            assert before.items() <= stored[review_id]["prediction"].items()
    assert stored[review_id]["prediction"]["unfamiliar_columns"] == ["income"]


def test_the_costliest_row_comes_first(queued, rows):
    queued.patch("/v1/admin/models/loans/policy", json={"costs": {"bad": 3}})
    predict(queued, rows)
    expected = []
    for answer in (one["prediction"] for one in pending(queued)):
        shares = answer["probabilities"]
        if answer["reason"] == "unfamiliar":
            shares = {"bad": 0.5, "good": 0.5}
        expected.append(3 * shares["bad"] if answer["label"] == "good" else shares["good"])
    assert len(expected) > 10 and expected == sorted(expected, reverse=True)
    assert [one["stake"] for one in pending(queued)] == pytest.approx(expected)
    assert pending(queued, limit=3, offset=2) == pending(queued)[2:5]


def test_the_caller_fetches_the_first_verdict_unless_it_is_overruled(queued, doubtful):
    (one,) = ids(predict(queued, doubtful[:1]))
    assert queued.get(f"/v1/reviews/{one}").json()["status"] == "pending"
    assert judge(queued, one, "bad", 0.7).json() == judge(queued, one, "bad", 0.7).json()
    assert judge(queued, one, "good").status_code == 409
    verdict = queued.get(f"/v1/reviews/{one}").json()["verdict"]
    assert (verdict["label"], verdict["confidence"], verdict["reviewer"]) == ("bad", 0.7, "admin")
    assert judge(queued, one, "good", replace=True).json()["verdict"]["label"] == "good"
    assert (len(pending(queued)), len(pending(queued, status="reviewed"))) == (0, 1)


def test_bad_requests_are_named(queued, doubtful):
    (one,) = ids(predict(queued, doubtful[:1]))
    assert "one of bad, good" in judge(queued, one, "fine").json()["error"]
    assert "confidence" in judge(queued, one, "bad", 80).json()["error"]
    assert judge(queued, "0" * 32, "bad").status_code == 404
    assert judge(queued, "%00", "bad").status_code == 404
    assert queued.get("/v1/reviews?model=absent").status_code == 404
    assert queued.get("/v1/reviews/export?model=loans").status_code == 404
    assert queued.put("/v1/admin/models/absent/queue", json={"enabled": True}).status_code == 404
    assert queued.put("/v1/admin/models/loans/queue", json={"max_rows": 0}).status_code == 422


def test_a_full_queue_still_answers_and_evicts_nothing(queued, doubtful):
    switch(queued, max_rows=5)
    first = ids(predict(queued, doubtful[:3]))
    answers = predict(queued, doubtful[3:9])
    assert sorted(str(one["not_queued"]) for one in answers) == ["None"] * 2 + ["queue_full"] * 4
    switch(queued, max_rows=1)
    assert {one["review_id"] for one in pending(queued)} == {*first, *ids(answers)}
    switch(queued, max_rows=5)
    judge(queued, first[0], "bad")
    assert queued.delete(f"/v1/reviews/{first[1]}").json()["status"] == "dismissed"
    assert len(ids(predict(queued, doubtful))) == 2


def test_the_cap_on_bytes_holds(queued, doubtful):
    switch(queued, max_mb=0.002)
    assert 0 < len(ids(predict(queued, doubtful))) < 8
    # Longer than any that was stored, whatever the digits of their probabilities.
    long = doubtful[0] | {"home": "x" * 600}
    assert predict(queued, [long])[0]["not_queued"] == "queue_full"


def test_retention_erases_the_row_and_keeps_the_id(queued, doubtful, monkeypatch):
    marked = doubtful[0] | {"home": "a-private-word", "income": 1e9}
    waiting, judged = ids(predict(queued, [marked, marked]))
    database = queued.app.service.database
    days_later(monkeypatch, 20)
    judge(queued, judged, "bad")
    days_later(monkeypatch, 31)
    told = queued.get(f"/v1/reviews/{waiting}").json()
    assert (told["status"], "row" in told, pending(queued)) == ("expired", False, [])
    assert judge(queued, waiting, "bad").status_code == 409
    assert "row" in queued.get(f"/v1/reviews/{judged}").json()  # a verdict starts the clock anew
    assert b"a-private-word" in database.path.read_bytes()
    switch(queued, retention_days=10)
    assert b"a-private-word" not in database.path.read_bytes()
    assert queued.get(f"/v1/reviews/{waiting}").json() == told
    assert queued.get(f"/v1/reviews/{judged}").json()["verdict"]["label"] == "bad"


def test_a_running_service_erases_expired_rows(tmp_path, loan_model, doubtful, monkeypatch):
    monkeypatch.setattr("demur.app.serving.service.SWEEP_SECONDS", 0.02)
    with in_process(tmp_path) as client:
        upload(client, "loans", loan_model)
        switch(client, enabled=True)
        assert ids(predict(client, [doubtful[0] | {"home": "a-private-word", "income": 1e9}]))
        days_later(monkeypatch, 31)
        for _ in range(500):
            if not (kept := b"a-private-word" in client.app.service.database.path.read_bytes()):
                break
            time.sleep(0.02)
        assert not kept


def test_a_review_outlives_its_version_the_switch_and_a_restart(tmp_path, loan_model, doubtful):
    with in_process(tmp_path) as client:
        upload(client, "loans", loan_model)
        upload(client, "loans", loan_model.calibrate(reject_rate=0.3))
        switch(client, enabled=True)
        (one,) = ids(predict(client, doubtful[:1], "loans@1"))
        assert client.delete("/v1/admin/models/loans/versions/1").status_code == 200
        switch(client, enabled=False)
    with in_process(tmp_path) as client:
        assert judge(client, one, "good").json()["version"] == 1


def test_a_locked_registry_delays_no_answer_for_long(queued, doubtful, monkeypatch):
    lock = sqlite3.connect(queued.app.service.database.path, isolation_level=None)
    lock.execute("BEGIN EXCLUSIVE")
    monkeypatch.setattr(registry_writer, "PATIENCE", 0.05)
    answers = predict(queued, doubtful[:1]) + predict(queued, doubtful[:1])
    assert [(one["review_id"], one["not_queued"]) for one in answers] == [(None, "unavailable")] * 2
    lock.close()
    monkeypatch.setattr(registry_writer, "PATIENCE", 30)
    for _ in range(500):
        if stored := ids(predict(queued, doubtful[:1])):
            break
        time.sleep(0.02)
    assert [one["review_id"] for one in pending(queued)] == stored != []


def test_a_broken_registry_fails_no_prediction(queued, doubtful):
    with sqlite3.connect(queued.app.service.database.path) as connection:
        connection.execute("DROP TABLE reviews")
    connection.close()
    assert predict(queued, doubtful[:1])[0]["not_queued"] == "unavailable"


def test_another_demurs_questions_are_not_stored(queued, doubtful):
    reply = queued.post("/v1/models/loans/predict", json={"rows": doubtful}, headers={RELAYED: "1"})
    assert reply.json()["predictions"][0]["not_queued"] == "relayed"
    assert pending(queued) == []


def test_the_inference_protocol_queues_too(client, wave_model):
    upload(client, "waves", wave_model)
    X = np.vstack([waves(4, seed=3)[0], 1e6 * waves(1)[0]])
    body = {"inputs": [{"name": "rows", "datatype": "FP64", "shape": X.shape, "data": X.tolist()}]}

    def infer(**more):
        outputs = client.post("/v2/models/waves/infer", json=body | more).json()["outputs"]
        return {one["name"]: one["data"] for one in outputs}

    assert "review_id" not in infer()
    assert infer(outputs=[{"name": "review_id"}]) == {"review_id": [""] * 5}
    switch(client, "waves", enabled=True)
    found = infer()
    assert [bool(one) for one in found["review_id"]] == found["rejected"]
    assert list(found) == [one["name"] for one in client.get("/v2/models/waves").json()["outputs"]]
    stored = client.get(f"/v1/reviews/{found['review_id'][-1]}").json()
    assert stored["signal"] and list(stored["row"].values()) == X[-1].tolist()


def test_a_regression_verdict_is_a_number(client, price_model, rows):
    upload(client, "prices", price_model)
    switch(client, "prices", enabled=True)
    one = ids(predict(client, rows, "prices"))[0]
    assert judge(client, one, "dear").status_code == 422
    assert judge(client, one, 612.5).json()["verdict"]["label"] == 612.5
    lines = client.get("/v1/reviews/export?model=prices").text.splitlines()
    assert lines[0] == "age,income,debt,home,price" and lines[1].endswith(",612.5")


@pytest.mark.parametrize("classes", [(False, True), (-1, 1), ("01", "1")])
def test_a_label_keeps_its_type(classes, loan_model):
    target = replace(loan_model.target, classes=classes)
    found = [classes[outcomes.encode_label(key, target)] for key in target.keys]
    assert [(one, type(one)) for one in found] == [(one, type(one)) for one in classes]


def test_the_export_holds_the_rows_and_runs_no_formula(queued, doubtful):
    sent = [*doubtful[:3], doubtful[0] | {"home": "=1+1", "income": 1e9}]
    for one, sure in zip(ids(predict(queued, sent)), (0.5, 0.9, 0.9, 1), strict=True):
        judge(queued, one, "bad", sure)

    def exported(**query):
        reply = queued.get("/v1/reviews/export", params={"model": "loans"} | query)
        return list(csv.DictReader(io.StringIO(reply.text)))

    lines = exported()
    assert list(lines[0]) == ["age", "income", "debt", "home", "label"]
    assert [float(line["debt"]) for line in lines] == [row["debt"] for row in sent]
    assert lines[-1]["home"] == "'=1+1"
    sure = exported(min_confidence=0.9, details=True)
    assert [line["confidence"] for line in sure] == ["0.9", "0.9", "1.0"]


def test_the_export_has_the_key_unless_it_could_be_trained_on(queued, doubtful, loan_model):
    def first_column(**query):
        reply = queued.get("/v1/reviews/export", params={"model": "loans"} | query)
        return [line[0] for line in csv.reader(io.StringIO(reply.text))]

    def review(number):
        judge(queued, *ids(predict(queued, [doubtful[0] | {"number": number}])), "bad")

    queued.put("/v1/admin/models/loans/log", json={"enabled": True, "key": "number"})
    review("A-1")
    assert first_column()[0] == "age" and first_column(details=True) == ["number", "A-1"]
    numbered = replace(loan_model.schema, unused={"number": 0})
    upload(queued, "loans", with_predictor(loan_model, schema=numbered))
    review("A-2")
    assert first_column() == ["number", "A-1", "A-2"]


def test_audits_are_refused_while_the_log_stays_off(client):
    def status(**settings):
        return client.put("/v1/admin/models/loans/log", json=settings).status_code

    assert status(audit_rate=0.1, key="number") == 409
    assert client.get("/v1/admin/models/loans/log").json()["key"] is None
    assert status(audit_rate=0.1, enabled=True) == status(audit_rate=0.1, enabled=False) == 200
    assert (status(audit_rate=0.2), status(audit_rate=0)) == (409, 200)


def test_verdicts_certify_nothing_but_a_fair_sample_does(queued):
    X, y = loans(500, seed=8)
    rows, labels = records(X), y.tolist()
    answers = predict(queued, rows)
    judged = [k for k, one in enumerate(answers) if one["review_id"]]
    for k in judged:
        judge(queued, answers[k]["review_id"], labels[k])

    def certify(which):
        body = {"rows": [rows[k] for k in which], "labels": [labels[k] for k in which]}
        return queued.post("/v1/admin/models/loans/calibrate", json=body | {"max_error": 0.6})

    assert "review queue" in certify(judged).json()["error"]
    assert "review queue" in certify({*judged, *range(100)}).json()["error"]
    assert certify(range(500)).json()["certificate"]["max_error"] == 0.6
