import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from demur.app.client import ServiceError
from demur.core.conversion.converting import from_sklearn
from demur.core.ensembles.base import Profile
from demur.core.ensembles.onnx.importing import import_graphs
from demur.core.ensembles.remote import Remote
from demur.core.records import to_bytes
from tests.altered import with_predictor
from tests.joining.elsewhere import listening
from tests.joining.graphs import WEIGHTS, external, linear, named, votes
from tests.samples import loans, records
from tests.servers import in_process, upload

X, y = loans(300, seed=6)
CSV = X.assign(label=y).to_csv(index=False).encode()
PATH = "/v1/admin/models/loans/ensembles/new"


def put(client, *files, rows=CSV, **fields):
    parts = [("file", getattr(f, "SerializeToString", lambda f=f: f)()) for f in files]
    return client.put(PATH, files=parts + [("rows", rows)] * bool(rows), data=fields)


def explained(client, model="loans"):
    reply = client.post(f"/v1/models/{model}/predict?explain=true", json={"rows": records(X)})
    return reply.json()["predictions"]


def test_an_addition_leaves_the_others_alone_and_a_rollback_is_exact(client, extra_model):
    before = explained(client)
    reply = put(client, to_bytes(extra_model), rank=2, ensemble_reject_rate=0.2).json()
    after = explained(client)
    assert (reply["version"], reply["ensembles"][1]["name"]) == (2, "new")
    assert reply["effect"]["after"]["reject_rate"] == np.mean([p["rejected"] for p in after])
    assert reply["effect"]["before"]["reject_rate"] == np.mean([p["rejected"] for p in before])
    assert reply["suggested_rank"] >= 1 and not reply["replaced"]
    for old, new in zip(before, after, strict=True):
        assert old["ensembles"] == [one for one in new["ensembles"] if one["name"] != "new"]
    assert any(p["winner"] == "new" for p in after)
    client.put("/v1/admin/models/loans/aliases/live", json={"version": 1})
    assert explained(client) == before
    assert client.delete(f"{PATH}?base=2").json()["version"] == 3
    assert explained(client, "loans@3") == before


def test_one_of_ours_needs_no_rows_and_voids_the_certificate(client, loan_model, extra_model):
    upload(client, "loans", loan_model.calibrate(X, y, max_error=0.2))
    reply = put(client, to_bytes(extra_model), rows=None).json()
    assert reply["certificate_voided"] and reply["certificate"] is None
    assert reply["expected_reject_rate"] is None and reply["effect"] is None
    assert put(client, to_bytes(extra_model), rows=None).json()["replaced"]


@pytest.mark.system
def test_several_onnx_files_are_members(client):
    reply = put(client, *map(linear, WEIGHTS), columns="age, debt", classes='["bad", "good"]')
    assert [note[:19] for note in reply.json()["notes"]] == ["'new' takes no rows"]
    said = [p["ensembles"][-1] for p in explained(client)]
    expected = 2 * votes(X).var(axis=0, ddof=1).sum(axis=1)
    np.testing.assert_allclose([one["variance"] for one in said], expected, atol=1e-6)


def test_a_model_of_foreign_ensembles_alone_is_served(client):
    steps = make_column_transformer((OneHotEncoder(), ["home"]), ("passthrough", ["debt"]))
    estimator = make_pipeline(steps, RandomForestClassifier(5, random_state=0)).fit(X, y)
    upload(client, "forest", from_sklearn(estimator, X))
    assert [p["label"] for p in explained(client, "forest")] == estimator.predict(X).tolist()
    rows = records(X[:2].assign(home=["boat", "own"]))  # the encoder refuses the first
    refused, fine = client.post("/v1/models/forest/predict", json={"rows": rows}).json()[
        "predictions"
    ]
    assert refused["rejected"] and refused["variance"] is None and fine["variance"] is not None


def with_nan(model):
    (name,) = model.policy.order
    ensemble = replace(model.ensembles[name], profile=Profile(np.full(3, np.nan)))
    return to_bytes(with_predictor(model, ensembles={name: ensemble}))


def with_external_data():
    proto = named()
    external(proto.graph.initializer[0])
    return proto


def test_bad_uploads_name_their_cause_and_change_nothing(client, extra_model, price_model):
    good, before = to_bytes(extra_model), explained(client)
    refusals = {
        "pickle": put(client, pickle.dumps({"a": 1})),
        "cut short": put(client, good[:-9]),
        "corrupt": put(client, b"\x08\x09\xff\xff"),
        "checksum": put(client, good[:-4] + b"\x01\x02\x03\x04"),
        "NaN": put(client, with_nan(extra_model)),
        "hold NaN": put(client, named(weights=WEIGHTS * np.nan)),
        "classes differ": put(client, to_bytes(price_model)),
        "predicts yes, no": put(client, named(classes=["yes", "no"])),
        "external data": put(client, with_external_data()),
        "not probabilities": put(client, named(last="Identity")),
        "joins alone": put(client, good, good),
        "in `file`": put(client),
        "rank must be": put(client, good, rank=99),
        "rank: Input": put(client, good, rank="first"),
        "rnak": put(client, good, rnak=1),
        "finite": put(client, good, ensemble_reject_rate="nan"),
        "not valid JSON": put(client, named(), columns="[age"),
        "'income'": put(client, good, rows=b"age,debt,home\n1,2,own\n"),
        "no column 'truth'": put(client, good, target="truth"),
        "multipart/form-data": client.put(PATH, content=good),
        "multipart": client.put(
            PATH, content=b"x" * 99, headers={"content-type": "multipart/form-data; boundary=b"}
        ),
        "url: Field required": client.put(PATH, json={"model": "m"}),
        "The body": client.put(PATH, json=[]),
        "reserved": client.put(PATH.replace("new", "committee"), json={}),
        "no ensemble called": client.delete(PATH),
        "no model 'other'": client.put(PATH.replace("loans", "other"), files={"file": good}),
    }
    for cause, reply in refusals.items():
        assert 400 <= reply.status_code < 500, cause
        assert cause.lower() in reply.json()["error"].lower(), reply.text
    assert len(client.get("/v1/admin/models/loans/versions").json()["history"]) == 1
    assert explained(client) == before


def test_oversized_files_and_rows_are_refused(tmp_path, extra_model):
    with in_process(tmp_path, max_model_mb=1, max_body_mb=0.001) as client:
        assert put(client, b"0" * (2 << 20)).status_code == 413
        assert "rows are over the limit" in put(client, to_bytes(extra_model)).text


@pytest.mark.system
def test_a_whole_model_cannot_smuggle_in_what_an_ensemble_may_not(client, loan_model):
    graph, _ = import_graphs([named().SerializeToString()], loan_model.schema, loan_model.target)
    content = np.frombuffer(with_external_data().SerializeToString(), np.uint8)
    model = loan_model.add("new", graph, X, ensemble_reject_rate=0.2)
    with listening() as unlisted:
        smuggled = {
            "external data": replace(graph, graphs=(replace(graph.graphs[0], content=content),)),
            "allow-list": Remote(
                model.schema, model.target, graph.profile, unlisted.url, "m", "oip", 1
            ),
        }
        for cause, ensemble in smuggled.items():
            data = to_bytes(with_predictor(model, ensembles=model.ensembles | {"new": ensemble}))
            reply = client.post("/v1/admin/models/loans/versions", content=data)
            assert reply.status_code == 422 and cause in reply.text
        reply = client.put(PATH, json={"url": unlisted.url, "model": "m", "rows": records(X)})
        assert (reply.status_code, reply.json()["code"]) == (422, "host_not_allowed")
        assert not unlisted.seen


def test_explain_shows_what_became_of_a_remote(tmp_path, loan_model):
    def statuses():
        return {(p["ensembles"][-1]["status"], p["winner"] == "new") for p in explained(client)}

    with listening() as other, in_process(tmp_path, remote_hosts=(other.place,)) as client:
        upload(client, "loans", loan_model)
        before = [p["rejected"] for p in explained(client)]
        body = {"url": other.url, "model": "m", "protocol": "oip", "rows": records(X)}
        assert "ensemble_reject_rate" in client.put(PATH, json=body).json()["error"]
        body["ensemble_reject_rate"] = 0.2
        assert "taken as bad, good" in client.put(PATH, json=body).json()["notes"][0]
        body |= {"classes": ["good", "bad"], "columns": ["debt"], "labels": y.tolist()}
        assert (
            client.put(PATH, json=body).json()["effect"]["after"]["ensembles"]["new"]["error"] < 0.4
        )
        assert [one["name"] for one in other.seen[-1][2]["inputs"]] == ["debt"]
        assert statuses() == {("not_asked", False), ("answered", True), ("answered", False)}
        other.behave = lambda handler, _: handler.reply(b"", 503)
        assert statuses() == {("not_asked", False), ("failed", False)}
        assert [p["rejected"] for p in explained(client)] == before
        assert "status 503" in client.put(PATH, json=body).json()["error"]


@pytest.mark.system
@pytest.mark.parametrize("protocol", ["demur", "oip"])
def test_another_demur_answers_as_it_does_alone(api, extra_model, protocol):
    api.push("second", extra_model)
    with pytest.raises(ServiceError, match="status 401; check key_env"):
        api.add_remote("loans", "far", api.url, "second", X, protocol=protocol)
    options = {"protocol": protocol, "key_env": "DEMUR_REMOTE_KEY_SELF", "timeout": 30}
    api.add_remote("loans", "far", api.url, "second", X, y, **options)
    both = api.predict("loans", X, explain=True), api.predict("second", X)
    pairs = zip(*(reply["predictions"] for reply in both), strict=True)
    asked = [
        (p["ensembles"][-1], q) for p, q in pairs if p["ensembles"][-1]["status"] != "not_asked"
    ]
    assert {alone["rejected"] for _, alone in asked} == {True, False}
    for vote, alone in asked:
        assert vote["status"] == "answered"
        assert vote["probabilities"] == pytest.approx(alone["probabilities"], abs=1e-5)
        assert not (alone["rejected"] and vote["accepted"])


@pytest.mark.system
def test_a_model_that_asks_itself_does_not_loop(api, caplog):
    before = api.predict("loans", X)["predictions"]
    options = {"key_env": "DEMUR_REMOTE_KEY_SELF", "timeout": 20, "ensemble_reject_rate": 0.2}
    api.add_remote("loans", "me", api.url, "loans", X, **options)
    assert api.predict("loans", X)["predictions"] == before
    assert "counts as rejecting" not in caplog.text
