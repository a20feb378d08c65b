"""`holding` means that the latest traffic is seen, and lies within the limit."""

import time

import pytest

from demur.app.registry import decision_logs, tallies
from tests.monitoring.conftest import accepted, applications, give, monitor, set_log, wrong_every
from tests.review.conftest import predict


def make_it_hold(client, rows=300):
    give(client, wrong_every(accepted(predict(client, applications(rows))), 50))
    assert monitor(client)["status"] == "holding"


@pytest.mark.parametrize("change", [{"enabled": False}, {"max_rows": 1}])
def test_it_is_unknown_while_most_of_the_latest_traffic_is_not_logged(service, monkeypatch, change):
    clock = time.time
    make_it_hold(service, rows=3000)
    set_log(service, **change)
    monkeypatch.setattr(time, "time", lambda: clock() + 7200)
    predict(service, applications(1000))
    report = monitor(service)
    assert report["status"] == "unknown"
    assert report["notes"][0].startswith("100% of the latest 1,000 decisions were not logged")
    set_log(service, enabled=True, max_rows=10_000)
    monkeypatch.setattr(time, "time", lambda: clock() + 14_400)
    make_it_hold(service, rows=1000)


def test_it_is_unknown_while_most_decisions_expire_before_their_outcomes(service, monkeypatch):
    make_it_hold(service)
    predict(service, applications(1000))
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 91 * 86400)
    while decision_logs.sweep(service.app.service.database):
        pass
    report = monitor(service)
    assert report["status"] == "unknown" and "to expire had no outcome" in report["notes"][0]


def test_it_is_unknown_while_the_error_lies_above_the_limit(service):
    answers = accepted(predict(service, applications(100)))[:60]
    give(service, wrong_every(answers, 12))
    report = monitor(service)
    assert report["accepted_error"]["lower"] < 0.05
    assert report["status"] == "unknown" and "is 8.3%. It looks higher" in report["notes"][0]


def test_the_report_leads_with_the_recent_rows(service):
    answers = accepted(predict(service, applications(4000)))
    give(service, wrong_every(answers[:-600], 100) + wrong_every(answers[-600:], 5))
    report = monitor(service)
    error = report["accepted_error"]
    assert error["estimate"] < 0.05 and 500 <= error["recent"]["rows"] < 508
    assert error["recent"]["estimate"] == pytest.approx(0.2, abs=0.005)
    assert report["status"] == "broken"
    assert f"rows is {error['recent']['estimate']:.1%} in the latest" in report["notes"][0]


def test_logged_decisions_are_tallied_before_a_worker_stores_its_traffic(service, monkeypatch):
    monkeypatch.setattr(service.app.service.traffic, "see", lambda *_: None)
    predict(service, applications(3))
    with service.app.service.database.reading() as connection:
        assert tallies.totals(tallies.periods(connection, "loans", 1))[tallies.LOGGED].rows == 3
