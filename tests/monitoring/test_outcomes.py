"""Outcomes in any order, and the monitor's figures and status."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import binomtest

from demur.app.registry import tables as t
from tests.altered import with_row_rule
from tests.monitoring.conftest import (
    OTHER,
    accepted,
    applications,
    give,
    labelled,
    monitor,
    set_log,
    wrong_every,
)
from tests.registry.states import execute
from tests.review.conftest import predict
from tests.samples import loans, prices, records
from tests.servers import upload

OUTCOMES = "/v1/models/loans/outcomes"


def test_the_figures_are_those_of_evaluate_in_whatever_order_outcomes_come(service, certified):
    X, y = loans(600, seed=7)
    answers, rng = predict(service, records(X)), np.random.default_rng(0)
    final, mistaken = labelled(answers, y), labelled(answers, rng.choice(["bad", "good"], 600))
    for outcomes in (mistaken[100:], final, final[:300]):
        with ThreadPoolExecutor(3) as pool:
            parts = np.array_split(rng.permutation(outcomes), 3)
            list(pool.map(lambda part: give(service, list(part)), parts))
    found, quality = monitor(service), certified.evaluate(X, y)
    error, rows = found["accepted_error"], len(accepted(answers))
    assert (error["estimate"], error["rows"]) == (quality.accepted_error, rows)
    exact = binomtest(round(quality.accepted_error * rows), rows).proportion_ci()
    assert (error["lower"], error["upper"]) == pytest.approx(exact)
    for key, own in quality.classes.items():
        assert found["misses"][key]["estimate"] == own.miss_rate
    assert found["reject_rate"]["estimate"] == quality.reject_rate
    assert sum(period["accepted_error"]["rows"] for period in found["history"]) == rows


def test_each_case_has_its_answer(service):
    set_log(service, key="number")
    rows = [row | {"number": n} for n, row in zip([1, 2, 3, 3], applications(4), strict=True)]
    rows[3] = rows[2]  # a retry
    a, b, _, d = (one["decision_id"] for one in predict(service, rows))
    forged = f"d{int(a[1:12], 16) ^ 1:011x}{a[12:]}"
    strangers = ["nonsense", forged, f"{a[:12]}7{a[13:]}", f"{a[:-12]}{'f' * 12}", "\0"]
    first = give(
        service,
        [
            {"decision_id": a, "label": "bad"},
            {"key": 1.0, "label": " GOOD"},
            {"decision_id": b, "label": None},
            {"key": "3", "label": "bad"},
            {"key": "4", "label": "bad"},
            *({"decision_id": one, "label": "bad"} for one in strangers),
        ],
    )
    counts = {"recorded": 2, "corrected": 0, "unchanged": 0, "repeated": 1, "without_label": 1}
    counts |= {"ambiguous": 0, "ambiguous_keys": [], "upload_id": first["upload_id"]}
    assert first == {"model": "loans", "unknown": 6, "unknown_ids": ["4", *strangers]} | counts
    second = give(service, [{"decision_id": one, "label": "good"} for one in (a, d)])
    assert (second["unchanged"], second["corrected"]) == (1, 1)
    for bad, cause in (
        ({"decision_id": a, "label": "late"}, "bad, good"),
        ({"label": "bad"}, "no key"),
    ):
        reply = service.post(OUTCOMES, json={"outcomes": [{"decision_id": b, "label": "bad"}, bad]})
        assert reply.status_code == 422 and "Outcome 2" in reply.text and cause in reply.text
    assert monitor(service)["decisions"]["with_outcome"] == 2


def test_outcomes_come_as_a_table_and_outlive_the_version_and_the_switch(client, extra_model):
    assert client.post(OUTCOMES, json={"outcomes": []}).status_code == 409
    set_log(client, enabled=True, key="number")
    answers = predict(client, [row | {"number": f"00{n}"} for n, row in enumerate(applications(3))])
    set_log(client, enabled=False)
    upload(client, "loans", extra_model)
    client.delete("/v1/admin/models/loans/versions/1").raise_for_status()

    def send(content, **query):
        return client.post(
            OUTCOMES, content=content, params=query, headers={"content-type": "text/csv"}
        ).json()

    assert send("number;label\n000;bad\n001;\n")["recorded"] == 1
    frame = pd.DataFrame(labelled(answers, ["bad"] * 3)).rename(columns={"label": "truth"})
    assert "--target" in send(frame.to_parquet())["error"]
    assert send(frame.to_parquet(), target="truth")["recorded"] == 2


def test_a_promise_holds_breaks_and_is_mended_by_corrections(service):
    assert monitor(service)["status"] == "unknown"
    answers = accepted(predict(service, applications(4000)))
    give(service, wrong_every(answers[:10], 20))
    assert monitor(service)["status"] == "unknown"
    give(service, wrong_every(answers[:2000], 20))
    found = monitor(service)
    assert (found["status"], found["accepted_error"]["promised"]) == ("holding", 0.05)
    assert "may mislead" in found["notes"][-1]
    give(service, wrong_every(answers[2000:], 10))
    found = monitor(service)
    assert found["status"] == "broken" and 2200 < found["accepted_error"]["alarm_after"] < 2450
    families = text_string_to_metric_families(service.get("/metrics").text)
    gauges = {f.name: f.samples[0] for f in families if f.samples}
    assert gauges["demur_promise_broken"][1:3] == ({"model": "loans", "version": "1"}, 1)
    assert gauges["demur_accepted_error"].value == found["accepted_error"]["estimate"]
    give(service, wrong_every(answers[2000:], 25))
    assert monitor(service)["status"] == "holding"


def test_errors_that_are_reported_first_raise_no_lasting_alarm(client, certified):
    upload(client, "loans", certified)
    set_log(client, enabled=True)
    outcomes = wrong_every(accepted(predict(client, applications(1500))), 25)
    give(client, outcomes[24::25])
    give(client, outcomes)
    assert monitor(client)["status"] == "holding"


def test_a_certified_class_is_watched_on_its_own(client, certified):
    held = replace(certified.certificate, max_error=0.5, max_miss={"bad": 0.02})
    upload(client, "loans", with_row_rule(certified, certificate=held))
    set_log(client, enabled=True)
    answers = predict(client, applications(800))
    give(client, labelled(answers, [a["label"] if k % 4 else "bad" for k, a in enumerate(answers)]))
    found = monitor(client)
    assert found["status"] == found["misses"]["bad"]["status"] == "broken"
    assert found["accepted_error"]["status"] == "holding" and "'bad' rows" in found["notes"][0]


def test_an_expected_error_is_tested_at_the_end_of_its_range(client, loan_model):
    found, quality = monitor(client)["accepted_error"], loan_model.quality
    expected = (quality.accepted_error, quality.ranges["accepted_error"][1], "expected")
    assert (found["promised"], found["limit"], found["source"]) == expected


def test_regression_is_watched_by_its_rmse_and_its_intervals(service, price_model):
    upload(service, "prices", price_model)
    set_log(service, "prices", enabled=True)
    X, y = prices(800, seed=3)
    answers = predict(service, records(X), "prices")
    give(service, labelled(answers[:20], np.full(20, 1e30)), "prices")  # a slip, corrected next
    give(service, labelled(answers, y), "prices")
    found, quality = monitor(service, "prices"), price_model.evaluate(X, y)
    assert found["status"] == "holding"
    assert found["accepted_error"]["estimate"] == pytest.approx(quality.accepted_error)
    assert (
        found["accepted_error"]["lower"] < quality.accepted_error < found["accepted_error"]["upper"]
    )
    assert found["interval_coverage"]["estimate"] == pytest.approx(quality.interval_coverage)
    for figure in (found["accepted_error"], found["interval_coverage"]):
        assert figure["recent"]["estimate"] == pytest.approx(figure["estimate"], rel=0.1)
    give(service, labelled(answers, y + 8), "prices")
    found = monitor(service, "prices")
    assert found["accepted_error"]["status"] == found["interval_coverage"]["status"] == "broken"


def test_outcomes_count_at_the_time_of_their_decisions(service):
    answers = accepted(predict(service, applications(60)))
    earlier = t.decisions.update().where(t.decisions.c.number < 30)
    execute(service.app.service.database, earlier.values(at=t.decisions.c.at - 10 * 86400))
    old = [int(one["decision_id"][-12:], 16) < 30 for one in answers]
    labels = [
        OTHER[a["label"]] if late else a["label"] for a, late in zip(answers, old, strict=True)
    ]
    give(service, labelled(answers, labels))
    periods = [
        p["accepted_error"] for p in monitor(service)["history"] if p["accepted_error"]["rows"]
    ]
    assert [(one["estimate"], one["rows"]) for one in periods] == [
        (1, sum(old)),
        (0, old.count(False)),
    ]
