"""Every interface names a row's situation, and shows what is promised in it."""

import io
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from demur import load
from demur.app.cli.admin.model_output import print_model
from demur.app.cli.summary import print_summary
from demur.app.formatting import figure
from demur.app.report import write_report
from demur.app.schemas.models import ModelDescription
from demur.app.schemas.predictions import Predictions
from demur.app.serving.description import describe
from demur.core.data.encoding import encode
from tests.cli.conftest import demur  # noqa: F401
from tests.monitoring.test_situations import orders
from tests.promises.samples import panel, small
from tests.review.test_console import field, post, sign_in, words
from tests.samples import loans, records
from tests.servers import upload
from tests.service.test_schemas import conforming

# ruff: noqa: F811

SITUATIONS = ["known", "later", "new"]
ROWS = [
    {"price": 0.5, "ads": 0.1, "shop": "S03", "date": "2024-03-04"},
    {"price": 0.5, "ads": 0.1, "shop": "S03", "date": "2024-11-04"},
    {"price": 0.5, "ads": 0.1, "shop": "S77", "date": "2024-11-04"},
]


@pytest.fixture(scope="session")
def sales_model():
    X, y = panel()
    estimator = small(regression=True, reject_rate=0.2, n_members=12)
    return estimator.fit(X, y.rename("sales"), groups="shop", time="date").model_


@pytest.fixture(scope="session")
def half_certified():
    """A model of dated orders that is certified within its training period, and not after it."""
    model = small(n_members=12).fit(*orders(900, 300, 0), time="date").model_
    return model.calibrate(*orders(900, 290, 1), max_error=0.15)


@pytest.fixture
def shops(client, sales_model):
    upload(client, "sales", sales_model)
    return client


def predict(client, model="sales", rows=ROWS, **query):
    response = client.post(f"/v1/models/{model}/predict", json={"rows": rows}, params=query)
    return conforming(Predictions, response).predictions


def line_of(situation, text):
    """Return the first line of a table that is about a situation."""
    return re.search(f"^  {situation} .*", text, re.MULTILINE).group()


def test_a_prediction_names_its_situation_and_is_explained_by_its_rule(shops, sales_model):
    assert [prediction.situation for prediction in predict(shops)] == SITUATIONS
    for prediction in predict(shops, explain=True):
        policy = sales_model.rules[prediction.situation].policy
        assert {vote.name: vote.threshold for vote in prediction.ensembles} == policy.thresholds
    (group,) = predict(shops, rows=ROWS[:2], per="shop")
    assert "situation" not in group.model_fields_set


def test_columns_are_weighed_by_the_ensembles_of_the_rows_rule(sales_model):
    rows = encode(sales_model.schema, ROWS)
    explained = sales_model.explain(rows)
    for position, name in enumerate(SITUATIONS):
        row, view = rows[position : position + 1], sales_model.under(name)
        assert explained[position] == view.explain(row)[0] != []


def test_the_open_protocol_has_an_output_for_it(shops):
    inputs = [
        {"name": name, "datatype": kind, "shape": [3, 1], "data": [row[name] for row in ROWS]}
        for name, kind in zip(ROWS[0], ["FP64", "FP64", "BYTES", "BYTES"], strict=True)
    ]

    def outputs(**fields):
        reply = shops.post("/v2/models/sales/infer", json={"inputs": inputs, **fields})
        return {out["name"]: out["data"] for out in reply.raise_for_status().json()["outputs"]}

    assert outputs()["situation"] == SITUATIONS
    assert outputs(outputs=[{"name": "situation"}]) == {"situation": SITUATIONS}
    assert "situation" not in outputs(parameters={"per": "shop"})
    declared = {"name": "situation", "datatype": "BYTES", "shape": [-1, 1]}
    assert declared in shops.get("/v2/models/sales").json()["outputs"]


def test_the_description_lists_them_with_their_rules(shops, sales_model, capsys):
    description = conforming(ModelDescription, shops.get("/v1/models/sales"))
    assert list(description.situations) == SITUATIONS[::-1]
    assert description.situations["later"].rows == "a known 'shop', 'date' after 2024-09-30"
    assert description.rules["known"].notes == list(sales_model.rules["known"].notes)
    print_model(description)
    assert "a new 'shop'" in line_of("new", capsys.readouterr().out)


def test_a_model_without_ties_shows_none(client, loan_model, capsys):
    print_summary(loan_model)
    shown = [
        capsys.readouterr().out,
        client.post("/v1/models/loans/predict", json={"rows": records(loans(3)[0])}).text,
        client.get("/v2/models/loans").text,
    ]
    assert not any("situation" in text for text in shown)
    assert "situations" not in client.get("/v1/models/loans").json()


def test_the_summary_has_a_line_for_each_and_the_long_tables_once(sales_model, capsys):
    print_summary(sales_model)
    text = capsys.readouterr().out
    assert re.findall("^  (new|later|known) ", text, re.MULTILINE) == SITUATIONS[::-1]
    for name in SITUATIONS:
        rule = sales_model.rules[name]
        assert f"{rule.quality.accepted_error:.4g}" in line_of(name, text)
        assert f"{name}: {' '.join(rule.notes)}" in text
    assert text.count("RMSE alone") == 1 and "In full for the situation 'new'" in text


def test_a_forecast_is_set_against_the_earlier_rows_mean(sales_model, capsys):
    later = sales_model.rules["later"]
    useless = replace(later.quality, source="backtest", baseline=later.quality.error)
    rules = sales_model.rules | {"later": replace(later, quality=useless)}
    print_summary(replace(sales_model, rules=rules))
    warning = "'later', the model is no better than always answering the earlier rows' mean"
    assert warning in capsys.readouterr().out


def test_predict_and_evaluate_give_each_situation(demur, sales_model):
    sales_model.save("sales.demur")
    X, y = panel(range(36, 46), range(20, 40), seed=1)
    X.assign(sales=y).to_csv("rows.csv", index=False)
    result = demur("predict sales.demur rows.csv")
    written = pd.read_csv(io.StringIO(result.out))
    assert written.columns[-1] == "situation"
    assert written.situation.tolist() == sales_model.decide(X).situation.tolist()
    assert "Situations: 100 new, 60 later, 40 known." in result.err
    pooled = pd.read_csv(io.StringIO(demur("predict sales.demur rows.csv --per shop").out))
    assert "situation" not in pooled
    assert np.allclose(pooled.value, sales_model.decide(X, groups="shop").value)

    text = demur("evaluate sales.demur rows.csv").out
    for name, quality in sales_model.evaluate(X, y).situations.items():
        assert f"{quality.accepted_error:.4g}" in line_of(name, text)
        assert line_of(name, text).endswith(f"{sales_model.rules[name].quality.accepted_error:.4g}")


def test_an_uncertified_situation_is_announced_and_its_rows_are_counted(
    demur, client, half_certified, capsys
):
    print_summary(half_certified)
    print_model(describe("orders", 1, half_certified))
    text = capsys.readouterr().out
    assert text.count("later: No certificate covers it") == text.count("known: Certified at") == 2
    assert "100.0%" in line_of("later", text) and "In full for the situation 'known'" in text

    half_certified.save("orders.demur")
    X = orders(5, 300, 2)[0].assign(date="2025-01-01")
    X.to_csv("late.csv", index=False)
    assert "5 uncertified" in demur("predict orders.demur late.csv").err

    upload(client, "orders", load("orders.demur"))
    client.put("/v1/admin/models/orders/queue", json={"enabled": True}).raise_for_status()
    (prediction,) = predict(client, "orders", records(X[:1]))
    assert (prediction.reason, prediction.situation) == ("uncertified", "later")
    review = client.get(f"/v1/reviews/{prediction.review_id}").raise_for_status().json()
    assert review["prediction"]["situation"] == "later"
    assert 'model="orders",reason="uncertified"' in client.get("/metrics").text


def test_a_situation_under_a_more_cautious_certificate_is_announced(half_certified, capsys):
    X, y = orders(900, 300, 3)
    print_summary(half_certified.calibrate(X.assign(date="2025-01-01"), y, max_error=0.15))
    text = capsys.readouterr().out
    assert "known: Its rows are decided under the certified rule for 'later'." in text
    assert line_of("known", text).endswith("the rule for 'later'")


def test_the_console_shows_each_situation(shops, sales_model):
    sign_in(shops)
    predict(shops, rows=ROWS[:1])
    overview = words(shops.get("/console/models/sales"))
    assert "new Rows with a new 'shop'. Nothing that was learned" in overview
    assert f"Expected {sales_model.rules['known'].quality.reject_rate:.1%}" in overview
    for row, name in zip(ROWS, SITUATIONS, strict=True):
        page = post(shops, "/console/models/sales/try", cells=json.dumps(list(row.values())))
        assert f"Its situation is “{name}”" in words(page)
        (served,) = predict(shops, rows=[row], explain=True)
        assert f"Threshold Outcome {served.ensembles[0].name}" in words(page)
        assert f"{figure(served.lower)} to {figure(served.upper)}" in words(page)


def test_the_dial_page_draws_the_situation_that_is_chosen(shops):
    sign_in(shops)
    url = "/console/models/sales/dial"
    assert "For rows of new entities" in words(shops.get(url, params={"situation": "odd"}))
    page = shops.get(url, params={"situation": "known"})
    applied = post(shops, url, percent="35", situation="known", digest=field(page, "digest"))
    assert "For rows like the training rows" in words(applied)
    quality = shops.get("/v1/models/sales").json()["rules"]["known"]["quality"]
    stop = re.search(r'\{[^{]*"dial": 0.35,[^}]*', page.text)[0]
    assert f'"error": "{figure(quality["accepted_error"])}"' in stop


def test_the_console_says_why_a_row_is_uncertified(client, half_certified):
    upload(client, "orders", half_certified)
    client.put("/v1/admin/models/orders/queue", json={"enabled": True}).raise_for_status()
    (prediction,) = predict(client, "orders", [{"a": 1, "b": 1, "c": 0, "date": "2025-01-01"}])
    sign_in(client)
    overview = words(client.get("/console/models/orders"))
    assert "all rejected as uncertified" in overview and "Expected 100.0%" in overview
    assert "Uncertified situation" in words(client.get("/console/models/orders/queue"))
    review = words(client.get(f"/console/reviews/{prediction.review_id}"))
    assert "not for rows in this situation" in review and "Its situation is “later”" in review


@pytest.mark.parametrize(("trained_on", "charted"), [(True, "new"), (False, "later")])
def test_the_report_lists_them_and_charts_one(tmp_path, sales_model, trained_on, charted):
    X, y = panel(range(38, 48), range(20, 33), seed=1)
    write_report(tmp_path / "report.html", sales_model, X, y, trained_on)
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"below are for “{charted}”" in text
    for name, measured in sales_model.evaluate(X, y).situations.items():
        line = re.search(f"By situation.*?(<tr><th>{name}</th>.*?</tr>)", text, re.DOTALL)[1]
        assert figure(sales_model.rules[name].quality.accepted_error) in line
        assert trained_on or figure(measured.accepted_error) in line
