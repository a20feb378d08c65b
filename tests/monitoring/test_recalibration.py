"""Calibrating on the log restores a broken promise, and the new promise comes true."""

import numpy as np
import pandas as pd
import pytest

from demur.app.cli.sample_loans import _applications
from demur.core.calibration.recent_rows import first_recent_row
from tests.monitoring.conftest import accepted, give, labelled, monitor, set_log
from tests.promises.samples import small
from tests.registry.states import serving
from tests.review.conftest import predict
from tests.samples import loans, prices, records
from tests.servers import in_process, upload

CALIBRATE = "/v1/admin/models/loans/calibrate"


def month(seed, downturn, rows=1200):
    """Return the tutorial's applications and their labels. In a downturn, owners default."""
    table = _applications("a", rows, np.random.default_rng(seed), downturn)
    X = pd.DataFrame(table.drop("number", "label").to_dict(as_series=False))
    return X, table["label"].to_numpy()


@pytest.fixture(scope="module")
def credit():
    return small().fit(*month(0, False, 600)).model_


def logging(client, model):
    upload(client, "loans", model)
    set_log(client, enabled=True, store_rows=True)


def serve_month(client, X, y):
    answers = predict(client, records(X))
    give(client, labelled(answers, y))
    return answers


def from_log(client, status=200, **dials):
    reply = client.post(CALIBRATE, json={"from_log": True} | dials)
    assert reply.status_code == status, reply.text
    return reply.json()


def live(client):
    return client.app.service.registry.load("loans", "live").model


def latest_change(client):
    return client.get("/v1/admin/models/loans/versions").json()["history"][0]["change"]


def test_a_broken_promise_is_restored_by_rejecting_more(settings, credit):
    with serving(settings) as client:
        logging(client, credit)
        serve_month(client, *month(1, False, 600))
        serve_month(client, *month(2, True))
        broken = monitor(client)
        assert broken["status"] == "broken"
        from_log(client)
        assert latest_change(client).startswith("recalibrated on 1,200 logged rows since 2")
        serve_month(client, *month(3, True))
        report, restored = monitor(client), live(client)
    assert (report["version"], report["status"]) == (2, "holding")
    assert report["accepted_error"]["limit"] <= broken["accepted_error"]["limit"]
    X, y = month(4, True, 10_000)
    before, after = credit.decide(X), restored.decide(X)
    kept = ~after.rejected
    assert kept.mean() > 0.2 and (after.label == before.label)[kept].mean() > 0.99
    assert (after.label != y)[kept].mean() <= report["accepted_error"]["limit"]
    # A later turn of the dial goes by the log's rows too, and not by those of training.
    assert restored.calibrate(reject_rate=0.05).quality.accepted_error > 0.1


def test_a_certificate_is_restored_and_a_dial_promises_what_the_log_shows(tmp_path, credit):
    certified = credit.calibrate(*month(5, False, 2000), max_error=0.08)
    X, y = month(4, True, 10_000)
    with in_process(tmp_path) as client:
        logging(client, certified)
        serve_month(client, *month(2, True))
        assert from_log(client)["certificate"]["max_error"] == 0.08
        decision = live(client).decide(X)
        assert (decision.label != y)[~decision.rejected].mean() <= 0.08
        low, high = from_log(client, reject_rate=0.3)["quality"]["ranges"]["accepted_error"]
        decision = live(client).decide(X)
    assert low <= (decision.label != y)[~decision.rejected].mean() <= high
    assert decision.rejected.mean() == pytest.approx(0.3, abs=0.04)


def test_what_no_threshold_mends_is_refused_and_a_dial_gives_a_true_promise(tmp_path, price_model):
    def noisy(seed):
        X, y = prices(600, seed)
        return X, y + np.random.default_rng(seed).normal(0, np.std(y), len(y))

    with in_process(tmp_path) as client:
        logging(client, price_model)
        serve_month(client, *noisy(1))
        assert monitor(client)["interval_coverage"]["estimate"] < 0.5
        assert "Retrain" in from_log(client, 422)["error"]
        from_log(client, reject_rate=0.1)
        serve_month(client, *noisy(2))
        report = monitor(client)
    assert report["accepted_error"]["status"] == "holding"
    assert report["interval_coverage"]["estimate"] > 0.85


def test_a_log_that_cannot_set_a_dial_says_why(service):
    X, y = loans(400, 7)
    serve_month(service, X, y)
    assert "store_rows" in from_log(service, 409, reject_rate=0.2)["error"]
    set_log(service, store_rows=True)
    answers = predict(service, records(X))
    is_accepted = [not answer["rejected"] for answer in answers]
    give(service, labelled(accepted(answers), np.asarray(y)[is_accepted]))
    assert "accepted rows" in from_log(service, 409, max_error=0.2)["error"]
    assert "Give none" in from_log(service, 422, rows=records(X), reject_rate=0.2)["error"]


def test_retries_and_trials_count_once(service, extra_model):
    upload(service, "loans", extra_model, activate=False)
    set_log(service, store_rows=True, key="number")
    X, y = loans(200, 7)
    for model in ("loans", "loans", "loans@2"):
        predict(service, records(X.assign(number=range(200))), model)
    give(
        service, [{"key": key, "label": label} for key, label in enumerate(np.asarray(y).tolist())]
    )
    assert from_log(service, reject_rate=0.2)["quality"]["rows"] == 200


def test_recent_rows_begin_after_training_and_a_change_but_never_within_a_request(credit):
    def first(months, request_rows):
        X, y = pd.concat([X for X, _ in months]), np.concatenate([y for _, y in months])
        rows = credit.predictor.read_labelled(X, y)
        times = np.arange(len(y)) // request_rows
        return first_recent_row(credit.predictor, rows, credit.decide(X), times)

    changing = [month(1, False), month(2, True, 400)]
    assert first(changing, 1) == pytest.approx(1200, abs=30)
    assert first(changing, 1600) == 0
    assert first([month(1, False), month(2, False)], 1) == 0
    assert first([month(0, False, 600), month(2, False)], 1) == 600
