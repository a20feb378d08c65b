from types import SimpleNamespace

import numpy as np
import pytest

from demur import EnsembleRegressor
from demur.core.attribution.weighing import most_trials
from demur.core.data.rows import Rows
from demur.core.errors import OptionError
from tests.review.conftest import predict
from tests.samples import waves
from tests.servers import upload


def said(prediction, label, winner):
    vote = next(one for one in prediction["ensembles"] if one["name"] == winner)
    return vote["value"] if label is None else vote["probabilities"][label]


@pytest.mark.parametrize("fixture", ["loan_model", "price_model"])
def test_an_effect_is_what_a_typical_value_would_change(client, rows, fixture, request):
    upload(client, "m", request.getfixturevalue(fixture))
    for row, answer in zip(
        rows[:6], predict(client, rows[:6], "m", columns=True, explain=True), strict=True
    ):
        altered = [row | {one["column"]: one["typical"]} for one in answer["columns"]]
        asked = answer.get("label"), "committee"  # an early winner stands in for it
        after = [said(one, *asked) for one in predict(client, altered, "m", explain=True)]
        effects = [one["effect"] for one in answer["columns"]]
        assert effects == pytest.approx(said(answer, *asked) - np.array(after), abs=1e-3)
        assert effects and effects == sorted(effects, key=abs, reverse=True)
        assert all(one["value"] == row[one["column"]] for one in answer["columns"])


@pytest.mark.parametrize("fixture", ["loan_model", "price_model"])
def test_python_gives_each_row_the_routes_columns_in_any_batch(
    client, rows, fixture, request, monkeypatch
):
    model = request.getfixturevalue(fixture)
    upload(client, "m", model)
    from_route = [predict(client, [row], "m", columns=True)[0]["columns"] for row in rows[:12]]
    assert model.explain(rows[:12], top=8) == from_route
    monkeypatch.setattr("demur.core.attribution.weighing._NUMBERS_AT_ONCE", 300)
    assert model.explain(rows[:12], top=2) == [entries[:2] for entries in from_route]
    assert model.explain([]) == []
    with pytest.raises(OptionError, match="top must be a whole number"):
        model.explain(rows, top=0)


def test_a_blend_is_weighed_as_a_blend(client, loan_model, rows):
    upload(client, "m", loan_model.with_policy(strategy="weighted"))
    row = rows[0] | {"debt": -2.0, "income": 33.0, "age": 44.0}
    (answer,) = predict(client, [row], "m", columns=True)
    assert (answer["winner"], answer["label"]) == ("blend", "good")
    top = answer["columns"][0]
    (typical,) = predict(client, [row | {"debt": top["typical"]}], "m")
    fall = answer["probabilities"]["good"] - typical["probabilities"]["good"]
    assert (top["column"], top["effect"]) == ("debt", pytest.approx(fall, rel=0.2))


def test_a_wide_row_is_weighed_in_few_trials():
    X = np.random.default_rng(0).normal(size=(60, 3000))
    model = EnsembleRegressor(hidden=(2,), n_members=2, noise=0, weight_decay=0, epochs=1)
    model, tried = model.fit(X, X[:, 0]).model_, []

    def linear(rows, n_jobs):
        tried.append(len(rows))
        return SimpleNamespace(means=(3 * rows.cells[:, 1234] - rows.cells[:, 77])[:, None, None])

    decision, row = model.decide(X[:1]), model.schema.typical + 1
    model.__dict__["scorer"] = SimpleNamespace(local=linear)
    (entries,) = model.explain_decision(Rows(row[None]), decision, np.array([0]), 8)
    effects = [(entry["column"], entry["effect"]) for entry in entries]
    assert effects == [("x1234", pytest.approx(3)), ("x77", pytest.approx(-1))]
    assert sum(tried[1:]) <= most_trials(model.schema) < 250


def test_the_burst_weighs_most_in_a_signal(client, wave_model):
    upload(client, "waves", wave_model)
    X, hits = waves(20, seed=4)[0], []
    for trace, answer in zip(X, predict(client, X.tolist(), "waves", columns=True), strict=True):
        burst = np.convolve(trace**2, np.ones(16), "same").argmax()
        # A plain trace stays certain without any one stretch, and then none is listed.
        hits += [top["first"] - 12 <= burst <= top["last"] + 12 for top in answer["columns"][:1]]
    assert len(hits) >= 8 and np.mean(hits) >= 0.8


def test_too_many_rows_to_weigh_are_refused(client, rows):
    reply = client.post("/v1/models/loans/predict?columns=true", json={"rows": rows[:1] * 4001})
    assert reply.status_code == 413 and "4,000" in reply.json()["error"]
