"""Cells that the model cannot read, through every interface."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import demur  # noqa: F401
from tests.promises.samples import small
from tests.samples import loans, prices, records

X = loans(400, seed=3)[0]
RESPELT = X.assign(home=X.home.str[:2] + ".")


def test_a_row_is_accepted_only_if_no_known_category_would_change_that(loan_model):
    decision = loan_model.decide(RESPELT)
    accepted = ~decision.rejected
    for home in ("rent", "own", "other"):
        known = loan_model.decide(X.assign(home=home))
        assert not known.rejected[accepted].any()
        assert (known.label == decision.label)[accepted].all()
    assert 0.3 < accepted.mean() < 0.8 and (decision.reason == "unfamiliar").mean() > 0.2
    assert decision.unknown_categories[7] == {"home": RESPELT.home[7]}
    assert [loan_model.decide(RESPELT[i : i + 1]).reason[0] for i in range(40)] == [
        *decision.reason[:40]
    ]


def test_a_value_that_hangs_on_the_category_is_unfamiliar(price_model):
    assert (price_model.decide(RESPELT).reason == "unfamiliar").mean() > 0.9


def test_cells_that_matter_only_together_are_noticed():
    rng = np.random.default_rng(0)
    flags, x = rng.random((1500, 3)) < 0.3, rng.normal(size=1500)
    rows = pd.DataFrame(np.where(flags, "yes", "no"), columns=list("abc"))
    rows = rows.assign(x=x, **{f"z{j}": rng.normal(size=1500) for j in range(3)})
    model = small(reject_rate=0).fit(rows, 2 * x + flags.sum(axis=1) > 2).model_
    lost = model.decide(rows.assign(a="Y", b="Y", c="Y"))
    differs = lost.label != model.predict(rows.assign(a="yes", b="yes", c="yes"))
    assert differs.sum() > 100 and (differs & ~lost.rejected).sum() <= 5


def test_where_new_values_are_common_they_are_named_and_no_more():
    rows, y = prices(600)
    jobs = [f"job {n}" for n in np.random.default_rng(0).zipf(1.5, 600)]
    decision = small(True).fit(rows.assign(job=jobs), y).decide(rows.assign(job="pilot"))
    assert not (decision.reason == "unfamiliar").any() and len(decision.unknown_categories) == 600


def test_a_column_that_tells_all_must_not_be_missing():
    rows, y = loans(400)
    model = small().fit(rows.assign(paid=(y == "good") * 100.0), y).model_
    assert (model.decide(X.assign(paid=np.nan)).reason == "unfamiliar").mean() > 0.95


@pytest.mark.parametrize("query", ["", "?explain=true"])
def test_the_route_names_them(client, loan_model, query):
    rows = records(RESPELT[:30]) + records(X[:1])
    answers = client.post(f"/v1/models/loans/predict{query}", json={"rows": rows}).json()[
        "predictions"
    ]
    assert [one.get("unknown_categories") for one in answers] == [
        *({"home": h} for h in RESPELT.home[:30]),
        None,
    ]
    assert [one["reason"] for one in answers] == [*loan_model.decide(rows).reason]
    blamed = {tuple(one["unfamiliar_columns"]) for one in answers if "unfamiliar_columns" in one}
    assert blamed == ({("home",)} if query else set())


def test_the_inference_protocol_names_them(client):
    cells = {"age": [40, 40], "income": [30, 30], "debt": [0, 0], "home": ["own", "R"]}
    inputs = [
        {
            "name": name,
            "shape": [2, 1],
            "datatype": "BYTES" if name == "home" else "FP64",
            "data": data,
        }
        for name, data in cells.items()
    ]
    last = client.post("/v2/models/loans/infer", json={"inputs": inputs}).json()["outputs"][-1]
    assert (last["name"], last["data"][0]) == ("unknown_categories", "")
    assert json.loads(last["data"][1]) == {"home": "R"}


def test_the_commands_name_them(demur, loan_model):  # noqa: F811
    loan_model.save("m")
    X.assign(home=X.home.mask(X.index == 4, "R"), label="bad").to_csv("new.csv", index=False)
    assert "such as 'R' (row 5)" in demur("predict m new.csv").err
    assert "'home' has a category that the model does not know" in demur("evaluate m new.csv").out
