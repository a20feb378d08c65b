"""Reject rates, the certificate, costs and the guard, judged on fresh rows."""

import re

import numpy as np
import pytest
from scipy.stats import binom

from demur import EnsembleClassifier, ICMClassifier, ICMRegressor
from demur.core.deciding import certificate
from demur.core.deciding.answers import Answers
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.reference import Reference
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.errors import CertificateError, InputError, OptionError
from tests.samples import loans, prices, waves

FRESH, LABELS = loans(4000, seed=11)
ROW = {"age": 40, "income": 35.5, "debt": 0.1, "home": "own"}


@pytest.mark.parametrize("strategy", ["cra", "wta", "weighted"])
@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_the_requested_share_of_fresh_rows_is_rejected(loan_model, price_model, strategy, rate):
    for model in (loan_model, price_model):
        turned = model.calibrate(reject_rate=rate, strategy=strategy)
        assert turned.quality.reject_rate == pytest.approx(rate, abs=0.01)
        assert turned.decide(FRESH).rejected.mean() == pytest.approx(rate, abs=0.04)
        assert np.isfinite(list(turned.policy.thresholds.values())).all()


def test_rejecting_pays_and_has_both_reasons(loan_model):
    quality = loan_model.evaluate(FRESH, LABELS)
    assert loan_model.reject_rate == pytest.approx(min(0.2, 2 * loan_model.quality.error), abs=0.01)
    assert quality.accepted_error < 0.7 * quality.error < 0.5 * quality.baseline
    assert quality.reasons["low_conf"] > 0 and quality.reasons["ambiguous"] > 0


def test_at_zero_only_unfamiliar_rows_are_rejected(loan_model):
    assert set(loan_model.calibrate(reject_rate=0).decide(FRESH).reason) <= {None, "unfamiliar"}


def test_given_rows_set_the_rate_exactly_unless_they_were_trained_on(loan_model):
    rejected = loan_model.calibrate(FRESH, reject_rate=0.1).decide(FRESH).rejected
    assert rejected.mean() == pytest.approx(0.1, abs=0.003)  # the cascade may take a few more
    in_bag = loan_model.calibrate(*loans(), reject_rate=0.1)
    assert in_bag.policy == loan_model.calibrate(reject_rate=0.1).policy


@pytest.mark.parametrize(("second_errs", "opened"), [(0.0, True), (0.5, False)])
def test_a_lower_rank_takes_rows_only_where_it_is_credible(loan_model, second_errs, opened):
    rng = np.random.default_rng(0)
    top = np.column_stack([rng.uniform(0.5, 1, 2000), np.full(2000, 0.99)])
    wrong = rng.random((2000, 2)) < np.column_stack([1 - top[:, 0], np.full(2000, second_errs)])
    first = np.where(wrong, 1 - top, top)
    answers = Answers(
        np.stack([first, 1 - first], axis=2), rng.random((2000, 2)), np.zeros(2000, bool)
    )
    reference = Reference.of(("a", "b"), answers, np.zeros(2000))
    policy = ThresholdSearch.of(Policy(("a", "b"), {}), loan_model.target, reference).at(0.2)
    assert (policy.thresholds["b"] < CLOSED) == opened


def test_the_certificate_rests_on_a_binomial_test(loan_model):
    strict = loan_model.calibrate(FRESH[:1500], LABELS[:1500], max_error=0.05)
    decision = strict.decide(FRESH[:1500])
    wrong = (decision.label != LABELS[:1500])[~decision.rejected]
    assert binom.cdf(wrong.sum(), len(wrong), 0.05) <= 0.1
    assert (strict.certificate.rows, strict.certificate.coverage) == (
        1500,
        pytest.approx(len(wrong) / 1500),
    )
    assert strict.evaluate(*loans(20_000, seed=12)).accepted_error < 0.055
    assert loan_model.certificate is None
    assert strict.with_policy(floor=0.5).certificate is None


def test_the_walk_stops_at_the_first_failure():
    counts = [[certificate.Count(200, errors)] for errors in (40, 0, 1, 40, 0)]
    assert [certificate.walk(counts, start, [0.05]) for start in (0, 1)] == [None, 2]


def test_what_cannot_be_certified_is_refused(loan_model, price_model):
    with pytest.raises(CertificateError, match="230 accepted") as refusal:
        loan_model.calibrate(FRESH[:100], LABELS[:100], max_error=0.01)
    possible = float(re.search(r"certify (\S+) at best", str(refusal.value))[1])
    assert loan_model.calibrate(FRESH[:100], LABELS[:100], max_error=possible).certificate
    with pytest.raises(InputError, match="trained on"):
        loan_model.calibrate(*loans(), max_error=0.2)
    with pytest.raises(InputError, match="labelled rows"):
        loan_model.calibrate(FRESH, max_error=0.2)
    with pytest.raises(OptionError, match="ultimate"):
        loan_model.with_policy(ultimate="committee").calibrate(FRESH, LABELS, max_error=0.2)
    with pytest.raises(OptionError, match="regression"):
        price_model.calibrate(*prices(seed=3), max_error=0.2)
    with pytest.raises(OptionError, match="only one"):
        ICMClassifier(reject_rate=0.1, max_error=0.1).fit(*loans())


def test_fit_holds_out_whole_groups_and_certifies_on_one_row_of_each():
    X, y = loans(800)
    twice = np.tile(np.arange(800), 2)
    estimator = ICMClassifier(
        max_error=0.15, ensembles=[("net", EnsembleClassifier())], random_state=0
    )
    model = estimator.fit(X.iloc[twice], y.iloc[twice], groups=twice).model_
    assert (model.certificate.rows, model.quality.rows) == (200, 1200)


def test_costs_move_the_label_and_leave_the_probabilities(loan_model):
    order = sorted(loan_model.policy.order, key="committee".__ne__)  # so that one ensemble answers
    plain = loan_model.with_policy(order=order).calibrate(reject_rate=0)
    before, after = plain.decide(FRESH), plain.with_policy(costs={"bad": 10}).decide(FRESH)
    assert np.array_equal(before.probabilities, after.probabilities)
    assert np.array_equal(after.label == "bad", after.probabilities[:, 0] >= 1 / 11)
    with pytest.raises(OptionError, match="'awful'"):
        plain.with_policy(costs={"awful": 2})


def test_a_class_cannot_be_given_two_costs():
    X, y = loans()
    estimator = ICMClassifier(costs={1: 2, "1": 5}, n_members=4)
    with pytest.raises(OptionError, match="'1' twice"):
        estimator.fit(X, (y == "bad").astype(int))


def test_intervals_cover_nine_in_ten(price_model):
    quality = price_model.evaluate(*prices(4000, seed=5))
    assert 0.87 <= quality.interval_coverage <= 0.94
    assert quality.error < 0.2 * quality.baseline


def test_regression_does_not_depend_on_the_targets_unit():
    X, y = prices(200)
    fit = ICMRegressor(n_members=8, random_state=0).fit
    small, large = (fit(X, target).decide(FRESH[:200]) for target in (y, y * 1024 + 2**33))
    assert np.allclose((large.value - 2**33) / 1024, small.value, atol=1)
    assert np.median(large.conf / small.conf) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("change", "strange"),
    [
        ({"income": 35_500}, True),
        ({"income": 0.0355}, True),
        ({"age": 40_000}, True),
        ({"debt": -1e6}, True),
        ({"debt": 1e99}, True),
        (dict.fromkeys(ROW), True),
        ({"debt": 4.0}, False),
        ({"age": 80}, False),
        ({"age": None}, False),
        ({"home": "houseboat", "debt": -2.5, "income": 70}, False),
    ],
    ids=str,
)
def test_the_guard_overrules_even_the_ultimate(loan_model, change, strange):
    decision = loan_model.with_policy(ultimate="committee").decide([ROW | change])
    assert (decision.reason[0] == "unfamiliar") == strange == decision.rejected[0]
    assert np.isfinite(decision.probabilities).all()


def test_the_guard_passes_ordinary_rows_and_sees_broken_correlations(loan_model):
    assert np.mean(loan_model.decide(FRESH).reason == "unfamiliar") < 0.01
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 12))
    model = EnsembleClassifier(n_members=4, epochs=1, random_state=0).fit(X, X[:, 0] > 0)
    rows = np.array([np.full(12, 1.5), np.tile([1.5, -1.5], 6)])
    assert (model.decide(rows).reason == "unfamiliar").tolist() == [False, True]


def test_the_guard_on_signals(wave_model):
    traces, labels = waves(200, seed=4)
    quality = wave_model.evaluate(traces, labels)
    assert quality.error < 0.03 and quality.reasons["unfamiliar"] <= 0.015
    spike = np.zeros((1, 128))
    spike[0, 5] = 1000
    strange = np.vstack(
        [traces[:5] * 1000, traces[:5] / 1000, traces[:1] * 0, traces[:1] * np.nan, spike]
    )
    assert set(wave_model.decide(strange).reason) == {"unfamiliar"}


def test_too_few_rows_are_refused_and_do_not_switch_rejection_off(loan_model, extra_model):
    X, _ = loans(10, seed=7)
    assert loan_model.calibrate(X, reject_rate=0.1).quality.reject_rate == 0.1
    with pytest.raises(InputError, match=r"9 row.*at least 10"):
        loan_model.calibrate(X[:9], reject_rate=0.1)
    with pytest.raises(InputError, match="at least 20"):
        loan_model.calibrate(X, ensemble_reject_rate=0.05)
    with pytest.raises(InputError, match="at least 5"):
        loan_model.add("extra", extra_model, X[:4])
    with pytest.raises(InputError, match="at least 10"):
        loan_model.add("extra", extra_model, X[:5]).calibrate(reject_rate=0.1)
