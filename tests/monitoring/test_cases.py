"""An outcome is a fact about one case, whoever decided that case, and however often."""

import io
import re
import time

import pandas as pd
import pytest
import sqlalchemy as sa

from demur.app.registry import decision_logs, tables
from demur.app.registry.decisions import key_text
from demur.app.serving.fingerprints import Fingerprinter
from demur.core.data.encoding import encode_records
from tests.monitoring.conftest import (
    OTHER,
    accepted,
    applications,
    exported,
    give,
    labelled,
    monitor,
    set_log,
)
from tests.promises.samples import small
from tests.registry.states import rows as stored
from tests.review.conftest import judge, new_key, predict
from tests.samples import loans, records
from tests.servers import upload

OUTCOMES = "/v1/models/loans/outcomes"
DAY = 86400


@pytest.fixture
def keyed(service):
    """The service, whose log keeps the column "number"."""
    set_log(service, key="number")
    return service


@pytest.fixture
def wait(monkeypatch):
    """A function that lets so many days pass."""

    def let_pass(days):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + days * DAY)

    return let_pass


def numbered(count, seed=5, first=0):
    return [row | {"number": n} for n, row in enumerate(applications(count, seed), first)]


def by_key(labels):
    return [{"key": key, "label": label} for key, label in enumerate(labels)]


def send(client, outcomes, **query):
    reply = client.post(OUTCOMES, json={"outcomes": outcomes}, params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def withdraw(client, sent):
    path = f"/v1/admin/models/loans/outcomes/{sent['upload_id']}"
    return client.delete(path).raise_for_status().json()


def logged_outcomes(client):
    return pd.read_csv(io.BytesIO(exported(client))).outcome.fillna("").tolist()


def with_outcome(client, version=1):
    return monitor(client, f"loans@{version}")["decisions"]["with_outcome"]


@pytest.fixture(scope="module")
def narrower_model():
    X, y = loans()
    return small().fit(X.drop(columns="home"), y).model_


@pytest.mark.parametrize("same_columns", [True, False])
def test_each_version_that_decided_a_case_gets_its_outcome(
    keyed, certified, narrower_model, same_columns
):
    set_log(keyed, store_rows=True)
    upload(keyed, "loans", certified if same_columns else narrower_model, activate=False)
    rows = numbered(200)
    live = predict(keyed, rows)
    predict(keyed, rows, "loans@2")
    assert give(keyed, by_key(OTHER[answer["label"]] for answer in live))["recorded"] == 200
    assert monitor(keyed)["status"] == "broken"
    assert with_outcome(keyed, 1) == with_outcome(keyed, 2) == 200
    if same_columns:
        assert len(pd.read_csv(io.BytesIO(exported(keyed, labelled=True)))) == 200


def test_a_retried_case_counts_once_and_a_correction_corrects_it(keyed):
    set_log(keyed, store_rows=True)
    rows = numbered(100)
    answers = predict(keyed, rows)
    give(keyed, by_key(answer["label"] for answer in answers))
    position = answers.index(accepted(answers)[0])
    right = answers[position]["label"]
    for attempt in range(15):
        reply = give(keyed, labelled(predict(keyed, [rows[position]]), [OTHER[right]]))
        assert reply["unchanged" if attempt else "corrected"] == 1
    report = monitor(keyed)
    assert report["decisions"] == {"logged": 115, "with_outcome": 100, "share": 1}
    assert report["accepted_error"]["estimate"] == 1 / len(accepted(answers))
    assert len(pd.read_csv(io.BytesIO(exported(keyed, labelled=True)))) == 100
    assert give(keyed, [{"key": position, "label": right}])["corrected"] == 1
    assert monitor(keyed)["accepted_error"]["estimate"] == 0


def test_two_audits_of_one_case_count_once(keyed):
    rows = numbered(10)
    answers = predict(keyed, rows)
    set_log(keyed, audit_rate=1)
    predict(keyed, [rows[answers.index(accepted(answers)[0])]] * 2)
    for review in keyed.get("/v1/reviews").json()["reviews"]:
        judge(keyed, review["review_id"], "bad")
    assert monitor(keyed)["audits"]["rows"] == with_outcome(keyed) == 1


def test_a_key_of_two_callers_is_not_guessed(keyed):
    predict(keyed, numbered(2))
    give(keyed, by_key(["good"]))
    other = {"Authorization": f"Bearer {new_key(keyed, 'predict')}"}
    keyed.post("/v1/models/loans/predict", json={"rows": numbered(3, seed=6)}, headers=other)
    reply = give(keyed, by_key(["bad"] * 3))
    assert (reply["recorded"], reply["ambiguous"], reply["ambiguous_keys"]) == (1, 2, ["0", "1"])
    assert logged_outcomes(keyed) == ["good", "", "", "", "bad"]
    reply = send(keyed, by_key(["bad"] * 3), caller="admin")
    assert (reply["corrected"], reply["recorded"], reply["unknown"]) == (1, 1, 1)
    assert logged_outcomes(keyed) == ["bad", "bad", "", "", "bad"]


def test_a_group_that_is_named_like_a_row_is_not_guessed(keyed):
    rows = numbered(2)
    predict(keyed, rows[:1])
    keyed.post("/v1/models/loans/predict", json={"rows": rows, "groups": [0, 0]})
    assert give(keyed, by_key(["bad"]))["ambiguous_keys"] == ["0"]
    send(keyed, by_key(["bad"]), unit="group")
    assert logged_outcomes(keyed) == ["", "bad"]


@pytest.mark.parametrize("seeds", [(1, 2, 3), (1, 1, 1)])
def test_one_customer_is_scored_every_month(keyed, wait, seeds):
    for seed, label in zip(seeds, ["good", "good", "bad"], strict=True):
        wait(29)
        predict(keyed, numbered(1, seed))
        assert give(keyed, by_key([label]))["recorded"] == 1
    assert give(keyed, by_key(["bad"]))["unchanged"] == 1
    assert give(keyed, by_key(["good"]))["ambiguous"] == 1  # it could correct any month
    assert logged_outcomes(keyed) == ["good", "good", "bad"] and with_outcome(keyed) == 3


def test_an_old_file_or_a_late_one_does_not_go_to_the_latest_month(keyed, wait):
    january = by_key(["good"] * 60)
    predict(keyed, numbered(60, seed=1))
    give(keyed, january)
    wait(30)
    predict(keyed, numbered(60, seed=2))
    assert give(keyed, january)["ambiguous"] == 60
    wait(30)
    first_of_march = time.strftime("%Y-%m-%d", time.gmtime(time.time()))
    predict(keyed, numbered(60, seed=3))
    assert give(keyed, by_key(["bad"] * 60))["ambiguous"] == 60
    assert send(keyed, by_key(["bad"] * 60), decided_before=first_of_march)["recorded"] == 60
    assert logged_outcomes(keyed) == ["good"] * 60 + ["bad"] * 60 + [""] * 60
    for query in ({"decided_after": "soon"}, {"unit": "rows"}, {"version": 2**40}, {"callr": "a"}):
        assert keyed.post(OUTCOMES, json={"outcomes": january}, params=query).status_code == 422


def test_keys_join_however_a_number_was_saved_and_differ_however_long(keyed):
    keys = [5001, "5002.0", 100_000, "1.10", "1.1", "x" * 300 + "a", "x" * 300 + "b"]
    predict(keyed, [row | {"number": key} for row, key in zip(applications(7), keys, strict=True)])
    table = f"number,label\n5001.0,bad\n5002,bad\n1e+05,bad\n1.10,good\n{keys[5]},good\n"
    reply = keyed.post(OUTCOMES, content=table, headers={"content-type": "text/csv"})
    assert reply.json()["recorded"] == 5
    assert logged_outcomes(keyed) == ["bad", "bad", "bad", "good", "", "good", ""]
    assert key_text(key_text(keys[5])) == key_text(keys[5])  # so an exported key joins too


def test_outcomes_find_their_decisions_without_walking_the_log(client):
    set_log(client, enabled=True, key="number")
    answers, steps = predict(client, numbered(501)), []  # a full chunk, and a chunk of one

    def explain(connection, cursor, statement, parameters, context, many):
        if "FROM decisions" in statement and " IN (" in statement:
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            steps.extend(step for *_, step in plan if " decisions" in step)

    sa.event.listen(sa.Engine, "before_cursor_execute", explain)
    try:
        give(client, by_key(["bad"] * 501) + labelled(answers, ["good"] * 501))
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", explain)
    assert steps and all(re.search(r"(key|number|moved_from)=\?", step) for step in steps)


def test_a_fingerprint_depends_on_the_values_alone(loan_model):
    X, y = loans()
    has_other_home = X.home != X.home[0]
    other = small().fit(X[has_other_home].iloc[:, ::-1], y[has_other_home]).model_
    first, second = (
        Fingerprinter(schema).of_rows(encode_records(schema, records(X)))
        for schema in (loan_model.schema, other.schema)
    )
    assert first.tolist() == second.tolist() and len(set(first)) == len(X.drop_duplicates())


def test_an_upload_shows_who_sent_it_and_is_withdrawn_by_an_admin(keyed, wait):
    predict(keyed, numbered(3))
    give(keyed, by_key(["good"]))
    clerk = {"Authorization": f"Bearer {new_key(keyed, 'review')}"}
    body = {"outcomes": by_key(["bad"] * 3)}
    wrong = keyed.post(OUTCOMES, json=body, params={"file": "wrong.csv"}, headers=clerk).json()
    give(keyed, [{"key": 2, "label": "bad"}])
    assert give(keyed, [{"key": 9, "label": "bad"}])["upload_id"] is None
    _, listed, _ = keyed.get(OUTCOMES, headers=clerk).json()["uploads"]
    assert (listed["upload_id"], listed["file"]) == (wrong["upload_id"], "wrong.csv")
    assert listed["outcomes"] == 3 and listed["sender"] != "admin"
    path = f"/v1/admin/models/loans/outcomes/{wrong['upload_id']}"
    assert keyed.delete(path, headers=clerk).status_code == 403
    assert [withdraw(keyed, wrong)["changed"] for _ in range(2)] == [2, 0]
    assert logged_outcomes(keyed) == ["good", "", "bad"] and with_outcome(keyed) == 2
    assert keyed.get(OUTCOMES).json()["uploads"][1]["withdrawn_by"] == "admin"
    assert keyed.delete(f"{path}0").status_code == 404

    wait(91)
    assert keyed.get(OUTCOMES).json()["uploads"] == [] and keyed.delete(path).status_code == 404
    while decision_logs.sweep(keyed.app.service.database):
        pass
    assert stored(keyed.app.service.database, tables.outcome_uploads) == []
