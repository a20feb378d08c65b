"""The columns that the log keeps, the monitor's figures by them, and the room for audits."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.joining.conftest import api  # noqa: F401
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
from tests.monitoring.test_interfaces import demur
from tests.promises.samples import panel, small
from tests.review.conftest import new_key, predict, switch
from tests.samples import loans, records
from tests.servers import upload

pytestmark = pytest.mark.filterwarnings("ignore::demur.DependenceWarning")

MONITOR = "/v1/models/loans/monitor"


def table_of(client, model="loans", **query):
    return pd.read_csv(io.BytesIO(exported(client, model, **query)))


def test_each_values_figures_are_those_of_a_plain_count(service):
    set_log(service, keep=["region"], store_rows=True, key="number")
    X, y = loans(900, 3)
    X["region"] = np.random.default_rng(0).choice(["north", "south", None], len(X))
    X["number"] = X.index
    answers = pd.DataFrame(predict(service, records(X)))
    predict(service, records(X[:100]))  # retries, whose outcomes count once
    give(service, labelled(answers[:600].to_dict("records"), y[:600]))
    for column in ("region", "home"):
        report = service.get(MONITOR, params={"by": column}).raise_for_status().json()
        values = X[column].fillna("(empty)")
        assert report["by"] == column and report["slices"].keys() == set(values)
        for value, figures in report["slices"].items():
            rejected = answers.rejected[values == value]
            rejected = pd.concat([rejected, rejected[rejected.index < 100]])
            judged = (values == value) & (X.index < 600)
            wrong = (answers.label != y)[judged & ~answers.rejected]
            assert figures["with_outcome"] == judged.sum()
            assert figures["reject_rate"]["estimate"] == pytest.approx(rejected.mean())
            assert figures["accepted_error"]["estimate"] == pytest.approx(wrong.mean())
    assert len(service.get(MONITOR, params={"by": "age"}).json()["slices"]) == 5
    assert "--keep" in service.get(MONITOR, params={"by": "shoe"}).json()["error"]
    headers = {"Authorization": f"Bearer {new_key(service, 'predict')}"}
    assert service.get(MONITOR, params={"by": "region"}, headers=headers).status_code == 403


def test_a_column_is_kept_from_json_a_file_tensors_and_groups(service):
    set_log(service, keep=["region", "channel"])
    X = loans(4, 3)[0].dropna().head(2).assign(region=["north", "=south"])
    predict(service, records(X))
    service.post("/v1/models/loans/predict", content=X.to_csv(index=False)).raise_for_status()
    inputs = [
        {"name": name, "shape": [2], "data": values.tolist(), "datatype": datatype}
        for name, values in X.items()
        for datatype in ["FP64" if pd.api.types.is_numeric_dtype(values) else "BYTES"]
    ]
    service.post("/v2/models/loans/infer", json={"inputs": inputs}).raise_for_status()
    predict(service, records(pd.concat([X, X[::-1]]).assign(loan=[1, 2, 2, 1])), per="loan")
    log = table_of(service)
    assert log.region.tolist() == ["north", "'=south"] * 4 and log.channel.isna().all()


def test_the_commands(api):  # noqa: F811
    assert '"region"' in demur("log on loans --keep region --keep town --store-rows")
    X, y = loans(200, 3)
    answers = api.predict("loans", X.assign(region="north"))["predictions"]
    api.outcomes("loans", labelled(answers, y))
    assert "north" in demur("monitor loans --by region")
    assert "loans@2 is now live" in demur("calibrate loans --from-log --reject-rate 0.3")
    assert api.log("loans", keep=[])["keep"] == []


@pytest.fixture(scope="module")
def shops():
    """A model that knows its shops and weeks, and one that was only told the groups."""
    X, y = panel(range(20), range(20))
    knowing = small(regression=True).fit(X, y).model_
    told = small(regression=True).fit(X.drop(columns="shop"), y, groups=X.shop).model_
    assert knowing.schema.identifier_names == ("shop",) and "shop" not in told.schema.names
    return {"knowing": knowing, "told": told}


@pytest.mark.parametrize("kind", ["knowing", "told"])
def test_a_labelled_export_keeps_the_groups_and_the_time(client, shops, kind):
    upload(client, "sales", shops[kind])
    set_log(client, "sales", enabled=True, store_rows=True)
    X, y = panel(range(20, 24), range(20))
    give(client, labelled(predict(client, records(X), "sales"), y), "sales")
    export = table_of(client, "sales", labelled=True)
    for column in ("shop", shops[kind].dependence.time):
        assert export[column].tolist() == X[column].tolist()


def test_a_shadow_knows_its_entities_though_the_live_version_does_not(client, shops):
    upload(client, "sales", shops["told"])
    upload(client, "sales", shops["knowing"], activate=False)
    set_log(client, "sales", enabled=True)
    client.put("/v1/admin/models/sales/shadow", json={"version": 2}).raise_for_status()
    X, y = panel(range(20, 24), range(20))
    give(client, labelled(predict(client, records(X), "sales"), y), "sales")
    second = client.get("/v1/models/sales/shadow").raise_for_status().json()["second"]
    decision = shops["knowing"].decide(X)
    errors = (decision.value - y)[~decision.rejected]
    assert "new" not in decision.rule_names()
    assert second["accepted_error"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_audits_have_their_own_room_and_a_shortfall_shows(service):
    switch(service, enabled=True, max_rows=20)
    answers = predict(service, applications(600))
    assert any(answer["not_queued"] == "queue_full" for answer in answers)
    give(service, wrong_every(answers[:200], 100))
    assert monitor(service)["status"] == "holding"
    set_log(service, audit_rate=1)
    due = len(accepted(predict(service, applications(100, 6))))
    report = monitor(service)
    assert (report["audits_due"], report["audits_dropped"]) == (due, due - 20)
    assert report["status"] == "unknown" and "found no room" in report["notes"][0]
    assert service.get("/v1/admin/models/loans/queue").json()["pending"] == 40
