"""A restore loses no decision, erases none, and makes the log store no more than it did."""

import io
import time

import pandas as pd
import pytest
import sqlalchemy as sa

from demur.app.errors import UnavailableError
from demur.app.registry import decision_logs, engines, tables
from demur.app.registry.backup import back_up, restore
from demur.app.settings import Settings
from tests.monitoring.conftest import (
    accepted,
    applications,
    exported,
    give,
    monitor,
    set_log,
    wrong_every,
)
from tests.registry.states import rows as stored
from tests.registry.states import serving
from tests.review.conftest import judge, patient, predict, switch  # noqa: F401
from tests.servers import upload

DAY = 86400


def wait(monkeypatch, days):
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + days * DAY)


def sweep(client):
    while decision_logs.sweep(client.app.service.database):
        pass


@pytest.fixture
def week(tmp_path, extra_model):
    """Monday's and Friday's backups of a service that is lost, and the answers that it gave."""
    lost = Settings(data_dir=tmp_path / "lost")
    with serving(lost) as client:
        upload(client, "loans", extra_model)
        set_log(client, enabled=True, retention_days=10, audit_rate=0.2)
        answers = predict(client, applications(20))
        back_up(lost, tmp_path / "monday.db")
        answers += predict(client, applications(700, seed=6))
        give(client, wrong_every(answers[:300], 5))
        for review in client.get("/v1/reviews?model=loans&limit=20").json()["reviews"]:
            judge(client, review["review_id"], "bad").raise_for_status()
        report = monitor(client)
        back_up(lost, tmp_path / "friday.db")
    return tmp_path / "monday.db", tmp_path / "friday.db", answers, report


def test_fridays_decisions_join_those_made_since_mondays_backup(settings, week, monkeypatch):
    monday, friday, answers, before = week
    restore(settings, monday)
    wait(monkeypatch, 2)
    with serving(settings) as client:
        since = predict(client, applications(1))
        for _ in range(2):
            restore(settings, friday)
        report = monitor(client)
        assert report["decisions"]["logged"] == report["reject_rate"]["rows"] == 721
        for figure in ("accepted_error", "audits"):
            assert report[figure]["rows"] == before[figure]["rows"] > 0
            assert report[figure]["estimate"] == before[figure]["estimate"]
        everything = answers + since + predict(client, applications(3))
        ids = pd.read_csv(io.BytesIO(exported(client))).decision_id
        assert sorted(ids) == sorted(answer["decision_id"] for answer in everything)
        sent = give(client, wrong_every(everything, 5))
        assert (sent["recorded"], sent["unchanged"]) == (424, 300)
        assert monitor(client)["accepted_error"]["rows"] == len(accepted(everything))

        # The moved decisions expire on time, behind a later one, and then never come back.
        wait(monkeypatch, 9)
        sweep(client)
        assert len(stored(client.app.service.database, tables.decisions)) == 4
        set_log(client, retention_days=90)
        restore(settings, friday)
        assert len(stored(client.app.service.database, tables.decisions)) == 4


def test_a_restore_shortens_no_retention_and_stores_no_more(
    settings, extra_model, tmp_path, monkeypatch
):
    with serving(settings) as client:
        upload(client, "loans", extra_model)
        set_log(client, enabled=True, retention_days=1, store_rows=True, keep=["name", "town"])
        back_up(settings, tmp_path / "old.db")
        set_log(client, retention_days=90, store_rows=False, keep=["town"])
        predict(client, applications(5))
        wait(monkeypatch, 5)
        restore(settings, tmp_path / "old.db")
        sweep(client)
        log = client.get("/v1/admin/models/loans/log").json()
    assert [log[name] for name in ("retention_days", "store_rows", "keep")] == [90, False, ["town"]]
    assert log["decisions"] == 5


def storage_settings(client):
    queue, log = (client.get(f"/v1/admin/models/loans/{of}").json() for of in ("queue", "log"))
    return queue["enabled"], log["enabled"], log["store_rows"], log["audit_rate"]


def test_a_restore_erases_no_waiting_row_and_switches_nothing_on_again(
    settings, loan_model, tmp_path, monkeypatch
):
    with serving(settings) as client:
        upload(client, "loans", loan_model)
        switch(client, enabled=True, retention_days=1)
        set_log(client, enabled=True, store_rows=True, audit_rate=0.1)
        review_id = predict(client, [applications(1)[0] | {"income": 1e9}])[0]["review_id"]
        back_up(settings, tmp_path / "old.db")
        switch(client, enabled=False, retention_days=30)
        set_log(client, enabled=False, audit_rate=0)
        wait(monkeypatch, 5)
        notices = restore(settings, tmp_path / "old.db").notices
        assert client.get(f"/v1/reviews/{review_id}").json()["status"] == "pending"
        assert storage_settings(client) == (False, False, True, 0)
    assert len(notices) == 4 and "queue of 'loans' has retention_days = 30" in notices[0]


def test_a_newer_backup_brings_its_settings_and_so_undoes_a_restore(
    settings, extra_model, tmp_path
):
    with serving(settings) as client:
        upload(client, "loans", extra_model)
        set_log(client, enabled=True)
        back_up(settings, tmp_path / "old.db")
        switch(client, enabled=True)
        set_log(client, store_rows=True, audit_rate=0.1)
        previous = restore(settings, tmp_path / "old.db").previous
        assert storage_settings(client) == (False, True, False, 0)
        assert restore(settings, previous).notices == []
        assert storage_settings(client) == (True, True, True, 0.1)


@pytest.mark.system
@pytest.mark.parametrize("table", ["decisions", "state"])
def test_a_lock_on_postgresql_gets_a_sentence(postgres, week, tmp_path, monkeypatch, table):
    monkeypatch.setattr(engines, "_WAIT_MS", 100)
    settings = Settings(data_dir=tmp_path / "data", database_url=postgres.new_database())
    restore(settings, week[0])
    engine, _ = engines.connect(settings.url)
    with engine.begin() as other:
        other.execute(sa.text(f"LOCK TABLE {table} IN SHARE MODE"))
        with pytest.raises(UnavailableError, match="holds a lock"):
            restore(settings, week[1])
    engine.dispose()


def test_erased_rows_leave_the_file_whatever_sqlites_default(tmp_path, extra_model, monkeypatch):
    def as_on_some_builds(driver, _):
        driver.execute("PRAGMA secure_delete=OFF")

    settings = Settings(data_dir=tmp_path)
    sa.event.listen(sa.pool.Pool, "connect", as_on_some_builds)
    try:
        with serving(settings) as client:
            upload(client, "loans", extra_model)
            set_log(client, enabled=True, store_rows=True, key="number", retention_days=1)
            rows = [row | {"number": f"secret-{n}"} for n, row in enumerate(applications(300))]
            for start in range(0, 300, 50):
                give(client, wrong_every(predict(client, rows[start : start + 50]), 5))
            assert b"secret-" in settings.url.read_bytes()
            wait(monkeypatch, 2)
            sweep(client)
    finally:
        sa.event.remove(sa.pool.Pool, "connect", as_on_some_builds)
    assert b"secret-" not in settings.url.read_bytes()


def test_moved_and_labelled_decisions_are_found_without_walking_the_log(client, monkeypatch):
    database, plans = client.app.service.database, []

    def explain(connection, cursor, statement, parameters, context, many):
        if "moved_from IS NOT NULL" in statement or tables.IS_LABELLED in statement:
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans.append(" ".join(step[-1] for step in plan))

    set_log(client, enabled=True, keep=["town"])
    sa.event.listen(database.engine, "before_cursor_execute", explain)
    give(client, wrong_every(predict(client, applications(5)), 5))
    client.get("/v1/models/loans/monitor?by=town").raise_for_status()
    wait(monkeypatch, 100)
    sweep(client)
    assert len(plans) >= 3
    assert all(tables.MOVED_INDEX in plan or tables.LABELLED_INDEX in plan for plan in plans)
