"""Expected figures, held against new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from demur import DependenceWarning, ICMClassifier
from demur.core.errors import CertificateError, InputError
from demur.core.ranges import Clusters, mean_range, share_range
from tests.promises.samples import dated, replicates, small, visits
from tests.samples import loans

pytestmark = pytest.mark.filterwarnings("ignore::demur.DependenceWarning")


@pytest.mark.parametrize(
    ("train", "new"),
    [(visits(), visits(1500, 1, 1000)), (replicates(), replicates(4000, 1, 1))],
    ids=["visits", "replicates"],
)
def test_the_promise_holds_for_new_people(train, new):
    with pytest.warns(DependenceWarning, match="kept together"):
        model = small().fit(*train).model_
    found, unnamed = (
        model.evaluate(*new),
        pd.DataFrame(train[0]).drop(columns="ref", errors="ignore"),
    )
    flattered = small(independent=True).fit(unnamed, train[1]).model_
    assert found.accepted_error < model.quality.ranges["accepted_error"][1]
    assert found.reject_rate == pytest.approx(model.quality.reject_rate, abs=0.1)
    assert not any("error" in warning for warning in found.warnings)
    assert "contradict the expected error" in flattered.evaluate(*new).warnings[0]


def test_rows_may_come_with_or_without_the_identifier():
    X, y = visits(60)
    X = X[["ref", *X.columns[:-1]]].assign(ref=lambda rows: rows.ref.str[1:].astype(int))
    for train in (X, X.to_numpy()):
        estimator = small(n_members=6).fit(train, y)
        assert estimator.n_features_in_ == 7
        known = estimator.predict_proba(train)
        for rows in (X.to_numpy(), X.to_numpy().tolist()):
            assert np.array_equal(estimator.predict_proba(rows), known)
        new = estimator.predict_proba(X.assign(ref=10**6).to_numpy())
        for rows in (X.iloc[:, 1:], X.to_numpy()[:, 1:]):
            assert np.array_equal(estimator.predict_proba(rows), new)


def test_coin_tosses_get_no_certificate():
    with pytest.raises(CertificateError):
        small(max_error=0.2).fit(*replicates(300, 5, signal=0))


def test_intervals_cover_the_period_after_a_trend():
    model = small(regression=True).fit(*dated()).model_
    later = dated(400, 1, 450)
    assert (model.quality.source, model.dependence.time) == ("backtest", "on")
    assert model.evaluate(*later).interval_coverage > 0.85
    far, further = (
        model.predict(later[0].assign(on=later[0].on + np.timedelta64(days, "D")))
        for days in (7000, 14_000)
    )
    assert np.allclose(far, further, atol=0.1)  # the trend, 47 over this gap, has died away


def test_bursts_are_not_learnt_by_their_dates():
    rng = np.random.default_rng(0)
    day = np.arange(3000) // 6
    X = pd.DataFrame({"x": rng.normal(size=3000), "on": np.datetime64("2023-01-01") + day})
    y = rng.random(3000) < np.where(rng.random(100) < 0.2, 0.8, 0.03)[day // 7]
    model = small().fit(X[:2000], y[:2000]).model_
    assert model.quality.classes["true"].miss_rate > 0.5
    assert (
        model.evaluate(X[2000:], y[2000:]).accepted_error
        < model.quality.ranges["accepted_error"][1]
    )


def test_only_later_rows_certify_the_later_period():
    X, values = dated(1400)
    y = values - np.arange(1400) / 300 > 0
    model = small().fit(X[:800:2], y[:800:2]).model_
    assert model.calibrate(X[700:], y[700:], max_error=0.2).certificate.rows == 600
    with pytest.raises(InputError, match="period after 2024-02-04"):
        model.calibrate(X[:800:2], y[:800:2], max_error=0.2)
    within = model.calibrate(X[1:800:2], y[1:800:2], max_error=0.2)
    assert within.rules["known"].certificate and not within.rules["later"].certificate
    assert {*within.decide(X[800:]).reason} == {"uncertified"}


def test_groups_and_time_together_are_certified_on_later_rows_of_other_groups():
    X, y = visits(400)
    X["on"] = np.datetime64("2023-01-01") + np.random.default_rng(0).integers(300, size=len(X))
    model = small(max_error=0.6).fit(X, y).model_
    assert model.dependence.ties == ["groups by 'ref'", "time by 'on'"]
    assert model.certificate.quality.rows < len(X) / 8


def test_a_model_with_nothing_to_learn_from_rejects_every_row():
    y = np.arange(400) % 50 < 23
    model = ICMClassifier(random_state=0).fit(np.ones((400, 3)), y).model_
    assert model.decide(np.ones((5, 3))).rejected.all() and model.quality.reject_rate == 1
    assert not model.calibrate(reject_rate=0).decide(np.ones((5, 3))).rejected.any()
    values = np.random.default_rng(0).normal(size=400)
    assert small(True).fit(np.ones((400, 3)), values).decide(np.ones((5, 3))).rejected.all()


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.3])
def test_the_expected_rate_holds_when_rows_tie(rate):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(6000, 3))
    y = rng.random(6000) < 0.15 + X @ [0.1, 0.2, 0.45]
    model = small(reject_rate=rate).fit(X[:1000], y[:1000]).model_
    assert model.decide(X[1000:]).rejected.mean() == pytest.approx(
        model.quality.reject_rate, abs=0.03
    )


@pytest.mark.parametrize(("hits", "rows"), [(0, 50), (5, 50), (50, 50), (137, 1000)])
def test_a_share_of_independent_rows_has_the_exact_range(hits, rows):
    expected = binomtest(hits, rows).proportion_ci()
    assert share_range(np.arange(rows) < hits, Clusters()) == pytest.approx(tuple(expected))


def test_ranges_cover_the_truth_when_rows_come_in_groups():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        groups = np.repeat(np.arange(60), rng.integers(1, 12, 60))
        clusters, own = Clusters.of(groups, None), rng.normal(size=60)[groups]
        squares = np.square(own + rng.normal(size=len(groups))) / 2
        ranges = share_range(own > 0.8416, clusters), mean_range(squares, clusters)
        covered.append(
            [low <= true <= high for (low, high), true in zip(ranges, (0.2, 1), strict=True)]
        )
    assert (np.mean(covered, axis=0) > 0.92).all()


def test_errors_alone_and_costs_follow_the_costs(loan_model):
    X, y = loans(2000, seed=3)
    costly = loan_model.with_policy(costs={"bad": 10})
    found, labels = costly.evaluate(X, y), costly.predict(X)
    assert found.ensembles["committee"].error == pytest.approx(np.mean(labels != y), abs=0.005)
    assert found.cost == pytest.approx(np.mean((labels != y) * np.where(y == "bad", 10, 1)))
    assert found.baseline_cost == pytest.approx(np.mean(y == "good"))


@pytest.mark.parametrize("change", [{}, {"floor": 0.8}], ids=["dial", "by hand"])
def test_changing_costs_keeps_the_reject_rate(loan_model, change):
    model = loan_model.with_policy(**change) if change else loan_model
    costly = model.with_policy(costs={"bad": 30})
    for other in (costly, costly.with_policy(costs=None)):
        assert other.quality.reject_rate == pytest.approx(model.quality.reject_rate, abs=0.005)
        rate = other.decide(loans(3000, seed=3)[0]).rejected.mean()
        assert rate == pytest.approx(model.quality.reject_rate, abs=0.07)


def test_evaluate_says_when_rows_contradict_the_certificate(loan_model):
    certified = loan_model.calibrate(*loans(1500, seed=3), max_error=0.06, max_miss={"bad": 0.1})
    X, y = loans(1500, seed=4)
    assert not any("certificate" in warning for warning in certified.evaluate(X, y).warnings)
    told = certified.evaluate(X, y.mask(X.index % 4 == 0, "bad")).warnings
    assert "at most 6.0% were certified" in told[0] and "'bad' rows are missed" in told[1]
