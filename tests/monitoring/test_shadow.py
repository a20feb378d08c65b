"""A shadow's results are those of scoring the same rows on both versions."""

import pytest

from demur import EnsembleClassifier
from demur.app.client import Client
from demur.app.serving import shadow
from demur.app.serving.remote import RELAYED
from tests.monitoring.conftest import applications, give, labelled, monitor, set_log
from tests.review.conftest import predict
from tests.samples import loans, prices, records
from tests.servers import upload

SHADOW = "/v1/admin/models/loans/shadow"


def in_process_client(client):
    api = Client("http://testserver")
    api._http = client
    client.send = lambda request, stream=False, send=client.send, **more: send(request, **more)
    return api


@pytest.fixture(scope="module")
def other_schema():
    """Fewer columns in another order, with a category that the live version has never seen."""
    X, y = loans(300, seed=2)
    X = X[["home", "debt", "age"]].assign(home=X.home.replace("other", "boat"))
    return (
        EnsembleClassifier(hidden=(8,), n_members=8, noise=0.1, weight_decay=1e-3, random_state=0)
        .fit(X, y)
        .model_
    )


@pytest.mark.parametrize("task", ["classes", "values"])
def test_the_results_equal_those_of_compare_on_a_file(service, task, other_schema, price_model):
    api, name, (X, y) = in_process_client(service), "loans", loans(300, seed=6)
    candidate = other_schema
    if task == "values":
        name, (X, y), candidate = (
            "prices",
            prices(300, seed=6),
            price_model.calibrate(reject_rate=0.3),
        )
        upload(service, name, price_model)
        set_log(service, name, enabled=True)
    X.loc[:20, "home"] = "boat"
    api.set_shadow(name, upload(service, name, candidate, activate=False))
    answers = predict(service, records(X[:100]), name)
    api.compare(name, f"{name}@2")
    answers += predict(service, records(X[100:]), name)
    give(service, labelled(answers, y), name)
    on_file, in_shadow = api.compare(name, f"{name}@2", X, y), api.compare(name, f"{name}@shadow")
    assert in_shadow["counts"] == on_file["counts"] and in_shadow["rows"] == 300
    for side in ("first", "second"):
        assert in_shadow[side] == pytest.approx(on_file[side])
    for ours, theirs in zip(
        *(one["paired"]["figures"] for one in (in_shadow, on_file)), strict=True
    ):
        assert ours == pytest.approx(theirs)
    assert monitor(service, name)["decisions"]["logged"] == 300
    assert monitor(service, f"{name}@2")["reject_rate"]["rows"] == 0


def test_a_shadow_changes_no_answer_and_skips_what_it_cannot_keep_up_with(
    client, extra_model, monkeypatch
):
    rows = applications(20)
    before = predict(client, rows)
    upload(client, "loans", extra_model, activate=False)
    assert client.put(SHADOW, json={"version": 2}).json()["code"] == "log_off"
    client.put(SHADOW, json={"version": 2}, params={"force": True}).raise_for_status()
    assert client.get("/v1/models/loans/shadow").status_code == 404
    with monkeypatch.context() as behind:
        behind.setattr(shadow, "_MOST_WAITING", -1)
        predict(client, rows[:5])
    assert predict(client, rows) == before
    predict(client, rows, "loans@2")
    client.post("/v1/models/loans/predict", json={"rows": rows}, headers={RELAYED: "1"})
    assert client.delete("/v1/admin/models/loans/versions/2").status_code == 409
    client.delete(SHADOW).raise_for_status()
    predict(client, rows)
    found = client.get("/v1/models/loans/shadow?version=2").json()
    assert (found["rows"], found["skipped"], found["paired"]) == (20, 5, None)


def test_a_version_that_cannot_take_the_live_rows_is_refused(client, price_model, wave_model):
    for model in (price_model, wave_model):
        upload(client, "loans", model, activate=False)
    causes = {
        1: "is live",
        2: "cannot be paired",
        3: "as the live version read them",
        4: "no model",
    }
    for version, cause in causes.items():
        assert cause in client.put(SHADOW, json={"version": version}).json()["error"]
