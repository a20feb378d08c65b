"""Each decision is logged under its rule, and is monitored, shadowed and exported as such."""

import io
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from alembic import command
from prometheus_client.parser import text_string_to_metric_families

from demur.app.registry import tables
from demur.app.registry.backup import back_up, restore
from demur.app.registry.database import Database, _alembic
from demur.app.settings import Settings
from tests.monitoring.conftest import (
    accepted,
    applications,
    exported,
    give,
    labelled,
    monitor,
    set_log,
    wrong_every,
)
from tests.promises.samples import small
from tests.registry.states import everything, serving
from tests.review.conftest import predict
from tests.samples import records
from tests.servers import upload


def tubes(count, seed):
    """Return six noisy, shuffled measurements of each tube, and each measurement's label."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(count, 3))
    tube = rng.permutation(np.repeat(np.arange(count), 6))
    X = pd.DataFrame(truth[tube] + 0.9 * rng.normal(size=(len(tube), 3)), columns=[*"abc"])
    labels = np.where(truth[:, 0] + truth[:, 1] > 0, "good", "bad")
    return X.assign(tube=[f"s{seed}-{number}" for number in tube]), labels[tube]


@pytest.fixture(scope="module")
def tube_model():
    return small(reject_rate=0.3).fit(*tubes(400, 0), groups="tube").model_


@pytest.fixture
def lab(settings, tube_model):
    """The service, with "tubes" live and its log on."""
    with serving(settings) as client:
        upload(client, "tubes", tube_model)
        set_log(client, "tubes", enabled=True, store_rows=True)
        yield client


def true_outcomes(answers, X, y):
    """Return the outcomes of decisions on the tubes of X."""
    label_of_tube = dict(zip(X.tube, y, strict=True))
    return labelled(answers, [label_of_tube[answer["group"]] for answer in answers])


def metric(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and s.labels["model"] == "tubes")


def test_groups_are_held_to_the_promise_for_groups(lab, tube_model):
    X, y = tubes(1500, 1)
    rows_before = metric(lab, "demur_rows_total")
    answers = predict(lab, records(X), "tubes", per="tube")
    give(lab, true_outcomes(answers, X, y), "tubes")
    report, promised = monitor(lab, "tubes"), tube_model.per_group.quality
    assert (report["status"], report["rule"]) == ("holding", "groups")
    assert report["accepted_error"]["promised"] == promised.accepted_error
    assert report["reject_rate"]["expected"] == promised.reject_rate
    assert report["reject_rate"]["rows"] == report["decisions"]["logged"] == 1500
    assert metric(lab, "demur_rows_total") - rows_before == len(X)
    assert report["drift_window"]["rows"] > 1500

    give(lab, wrong_every(answers, 6), "tubes")
    report = monitor(lab, "tubes")
    limit_for_rows = report["rules"][tube_model.row_rule.name]["accepted_error"]["limit"]
    assert report["accepted_error"]["estimate"] < limit_for_rows
    assert report["status"] == "broken" and "among accepted groups" in report["notes"][0]
    assert metric(lab, "demur_promise_broken") == 1


def test_each_rule_has_its_own_figures_and_the_status_covers_them_all(lab, tube_model):
    X, _ = tubes(600, 2)
    row_answers = predict(lab, records(X[:500]), "tubes")
    give(lab, wrong_every(row_answers, 50), "tubes")
    rows_alone = monitor(lab, "tubes")
    assert rows_alone["status"] == "holding"

    group_answers = predict(lab, records(X), "tubes", per="tube")
    give(lab, wrong_every(group_answers, 5), "tubes")
    report, row_rule = monitor(lab, "tubes"), tube_model.row_rule.name
    statuses = {name: rule["status"] for name, rule in report["rules"].items()}
    assert statuses == {row_rule: "holding", "known": "unknown", "groups": "broken"}
    assert (report["status"], report["rule"]) == ("broken", row_rule)
    assert report["notes"][0].startswith("Rule 'groups': ")
    for field in ("accepted_error", "misses", "reject_rate", "decisions"):
        assert report[field] == rows_alone[field]
    assert report["rules"]["groups"]["accepted_error"]["rows"] == len(accepted(group_answers))
    log = pd.read_csv(io.BytesIO(exported(lab, "tubes")))
    assert log.rule.tolist() == [row_rule] * 500 + ["groups"] * 600

    give(lab, wrong_every(row_answers, 50) + wrong_every(group_answers, 200), "tubes")
    assert monitor(lab, "tubes")["status"] == "holding"


def test_groups_of_a_model_that_promises_nothing_of_them_are_not_judged(service):
    body = {"rows": applications(400), "groups": list(range(400))}
    answers = service.post("/v1/models/loans/predict", json=body).json()["predictions"]
    give(service, wrong_every(answers, 100))
    report = monitor(service)
    assert (report["status"], report["accepted_error"]["promised"]) == ("unknown", None)
    assert "labelled groups" in report["notes"][0]


@pytest.mark.parametrize("logged", [True, False])
def test_a_shadow_pools_the_same_groups(lab, tube_model, logged):
    candidate = tube_model.calibrate(reject_rate=0.05, per_group=True)
    upload(lab, "tubes", candidate, activate=False)
    lab.put("/v1/admin/models/tubes/shadow", json={"version": 2}).raise_for_status()
    set_log(lab, "tubes", enabled=logged)
    lab.app.service.cache.ready["tubes@2"].block_rows = 64  # so that groups reach over blocks
    X, y = tubes(150, 3)
    answers = [a for _ in range(2) for a in predict(lab, records(X), "tubes", per="tube")]
    if logged:
        give(lab, true_outcomes(answers, X, y), "tubes")
    comparison = lab.get("/v1/models/tubes/shadow").raise_for_status().json()
    assert (comparison["rows"], comparison["skipped"]) == (300, 0)
    for side, model in (("first", tube_model), ("second", candidate)):
        quality = model.evaluate(X, y, groups="tube", per_group=True)
        assert comparison[side]["reject_rate"] == pytest.approx(quality.reject_rate)
        if logged:
            assert comparison[side]["accepted_error"] == pytest.approx(quality.accepted_error)
            assert comparison["paired"]["rows"] == 150  # each tube was sent twice


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_labelled_export_has_every_record_of_a_group(lab, kind):
    def labelled_rows():
        read = pd.read_csv if kind == "csv" else pd.read_parquet
        return read(io.BytesIO(exported(lab, "tubes", labelled=True, format=kind)))

    X, y = tubes(30, 4)
    give(lab, true_outcomes(predict(lab, records(X), "tubes", per="tube"), X, y), "tubes")
    pd.testing.assert_frame_equal(
        labelled_rows().sort_values("a", ignore_index=True),
        X.assign(label=y).sort_values("a", ignore_index=True),
        check_dtype=False,
    )
    give(lab, labelled(predict(lab, records(X[:2]), "tubes"), y[:2]), "tubes")
    assert labelled_rows().tube[180:].tolist() == X.tube[:2].tolist()


def test_an_exported_row_of_no_known_group_is_a_group_by_itself(service):
    set_log(service, store_rows=True)
    body = {"rows": applications(2), "groups": ["A", "A"]}
    (group,) = service.post("/v1/models/loans/predict", json=body).json()["predictions"]
    (row,) = predict(service, applications(1, seed=6))
    give(service, labelled([group, row], ["bad", "good"]))
    table = pd.read_csv(io.BytesIO(exported(service, labelled=True)))
    assert table.iloc[:, -2].tolist() == ["A", "A", row["decision_id"]]


def test_a_backup_keeps_the_rules_apart(lab, settings, tmp_path):
    X, _ = tubes(60, 5)
    answers = predict(lab, records(X), "tubes") + predict(lab, records(X), "tubes", per="tube")
    give(lab, wrong_every(answers, 4), "tubes")
    before = monitor(lab, "tubes")
    back_up(settings, tmp_path / "backup.db")
    restore(standby := Settings(data_dir=tmp_path / "standby"), tmp_path / "backup.db")
    with serving(standby) as client:
        assert monitor(client, "tubes") == before
        assert give(client, wrong_every(answers, 3), "tubes")["corrected"]


def copy_without_rules(source, settings):
    """Fill a registry of format 0004, which stores no rules, with all that `source` holds."""
    contents = everything(source)
    with closing(Database(settings.url)) as target, target.transaction(write=True) as connection:
        command.upgrade(_alembic(connection), "0004")
        connection.execute(tables.state.delete())
        stored = sa.MetaData()
        stored.reflect(connection)
        for name, rows in contents.items():
            for row in rows:
                values = row._asdict()
                if name == "outcome_uploads" or values.get("figure") == "logged":
                    continue
                if name in ("decisions", "tallies", "sequences"):
                    values = {column: values[column] for column in stored.tables[name].c.keys()}  # noqa: SIM118
                if name == "logged_versions":
                    (rule,) = values.pop("rules").values()
                    promises = {field: rule[field] for field in ("certified", "largest_loss")}
                    values["about"] = values.pop("version_metadata") | promises
                connection.execute(stored.tables[name].insert(), values)


def test_a_migrated_log_goes_on_under_the_rule_for_rows(settings, certified, tmp_path):
    def figures(client):
        report = monitor(client)
        return [report[field] for field in ("status", "decisions", "accepted_error", "misses")]

    def carry_on(client):
        give(client, wrong_every(answers[:300], 3))
        give(client, wrong_every(predict(client, applications(200, seed=6)), 10))
        return figures(client)

    with serving(Settings(data_dir=tmp_path / "original")) as client:
        upload(client, "loans", certified)
        set_log(client, enabled=True)
        answers = predict(client, applications(500))
        give(client, wrong_every(answers, 40))
        before = monitor(client)
        copy_without_rules(client.app.service.database, settings)
        expected = carry_on(client)
    with serving(settings) as client:
        assert monitor(client) == before
        assert list(before["rules"]) == [certified.row_rule.name]
        assert carry_on(client) == expected and expected[0] == "broken"
        assert back_up(settings, tmp_path / "backup.db") == 1
