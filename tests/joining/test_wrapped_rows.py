"""A converted model gets its histograms, guard and situations from the rows that it is given."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from demur.core.records import to_bytes
from tests.joining.test_same_answers import converted
from tests.monitoring.conftest import monitor
from tests.monitoring.test_drift import named
from tests.review.conftest import predict
from tests.samples import loans
from tests.servers import upload


def visits(seed, shops=range(100), first_day="2024-01-01", rows=800):
    """Return sales, which depend on the price and much more on the shop."""
    rng = np.random.default_rng(seed)
    shop = rng.choice(shops, rows)
    X = pd.DataFrame({"price": rng.normal(size=rows), "shop": [f"shop {n}" for n in shop]})
    X["day"] = pd.Timestamp(first_day) + pd.to_timedelta(rng.integers(90, size=rows), "D")
    levels = np.random.default_rng(0).normal(0, 3, 200)
    return X, X.price + levels[shop] + rng.normal(size=rows)


def test_drift_is_named(client):
    X, y = loans(1500, seed=1)
    X = X[["age", "debt"]]
    upload(client, "m", converted(LogisticRegression().fit(X[:500], y[:500]), X[500:], y[500:]))
    new = loans(1500, seed=2)[0][["age", "debt"]]
    predict(client, new.to_dict("records"), "m")
    assert named(monitor(client, "m")) == set()
    predict(client, new.assign(age=new.age + 25).to_dict("records"), "m")
    assert named(monitor(client, "m")) == {"age"}


def test_a_new_shop_gets_the_figures_of_a_shop_that_the_estimator_does_not_know():
    encoded = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]), ("passthrough", ["price"])
    )
    estimator = make_pipeline(encoded, Ridge()).fit(*visits(0))
    model = converted(estimator, *visits(1), groups="shop")
    for name, shops in (("known", range(100)), ("new", range(100, 200))):
        measured = model.evaluate(*visits(2, shops, rows=3000))
        assert list(measured.situations) == [name]
        low, high = model.rules[name].quality.ranges["error"]
        assert low < measured.error < high
        assert measured.interval_coverage == pytest.approx(0.9, abs=0.07)
    assert model.rules["new"].quality.error > 2 * model.rules["known"].quality.error


def test_the_groups_and_the_time_need_not_be_the_estimators_columns():
    X, y = visits(0)
    estimator = LogisticRegression().fit(X[["price"]], y > 0)
    X, y = visits(1)
    model = converted(estimator, X, y > 0, groups="shop", time="day")
    assert model.schema.identifier_names == ("shop",)
    assert model.histograms.names(model.schema) == ["price"]
    assert b"shop 1" not in to_bytes(model)

    rows = X[:3].assign(shop=[*X.shop[:2], "shop 199"], price=0.5)
    rows.loc[1, "day"] = pd.Timestamp("2030-01-01")
    decision = model.decide(rows)
    assert decision.situation.tolist() == ["known", "later", "new"]
    assert "unfamiliar" not in decision.reason
    expected = estimator.predict_proba(rows[["price"]])
    np.testing.assert_allclose(decision.probabilities, expected, atol=1e-5)


def test_ties_are_found_unless_the_rows_are_called_independent():
    X, y = visits(0)
    X = X.rename(columns={"shop": "customer_id"})
    estimator = make_pipeline(make_column_transformer(("passthrough", ["price"])), Ridge()).fit(
        X, y
    )
    assert converted(estimator, X, y).dependence.grouped_by == "customer_id"
    alone = converted(estimator, X, y, independent=True)
    assert (list(alone.rules), alone.schema.names) == (["known"], ("price",))
