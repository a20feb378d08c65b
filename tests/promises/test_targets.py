"""Targets for a class, and certificates that would say nothing."""

import numpy as np
import pytest
from scipy.stats import binom

from demur.core.errors import CertificateError, OptionError
from tests.promises.samples import rare, small
from tests.samples import loans

X, _, CHANCE = rare(40_000, seed=1)


@pytest.fixture(scope="module")
def model():
    return small().fit(*rare(2500)[:2]).model_


def true_miss_rate(model):
    decision = model.decide(X)
    return CHANCE[~decision.rejected & (decision.label == "good")].sum() / CHANCE.sum()


def test_the_misses_pass_a_binomial_test_and_hold(model):
    rows, labels, _ = rare(3000, seed=2)
    strict = model.calibrate(rows, labels, max_miss={"bad": 0.15})
    own = strict.certificate.quality.classes["bad"]
    assert binom.cdf(own.missed, own.rows, 0.15) <= 0.1
    assert own.false_alarms == np.sum(
        (labels == "good") & ~(d := strict.decide(rows)).rejected & (d.label == "bad")
    )
    assert true_miss_rate(strict) < 0.17 < true_miss_rate(model)


def test_a_reject_rate_beside_it_is_a_budget():
    fitted = small(max_miss={"bad": 0.25}, reject_rate=0.1).fit(*rare(5000)[:2]).model_
    assert 0.05 < fitted.decide(X).rejected.mean() <= 0.1
    assert true_miss_rate(fitted) < 0.27


def test_the_budget_holds_on_rows_unlike_the_training_rows(model):
    rows, labels, _ = rare(12_000, seed=3)
    harder = rows[:, 0] > 0
    strict = model.calibrate(rows[harder], labels[harder], max_miss={"bad": 0.3}, reject_rate=0.1)
    assert strict.decide(X[X[:, 0] > 0]).rejected.mean() < 0.11


def test_every_class_can_have_a_limit(loan_model):
    strict = loan_model.calibrate(*loans(6000, seed=5), max_miss={"bad": 0.02, "good": 0.04})
    found = strict.evaluate(*loans(20_000, seed=4))
    assert found.classes["bad"].miss_rate < 0.024 and found.classes["good"].miss_rate < 0.045
    assert found.reject_rate < 0.6


def test_a_second_target_starts_from_the_plain_costs(model):
    rows, labels, _ = rare(3000, seed=2)
    again = model.calibrate(rows, labels, max_miss={"bad": 0.1})
    again = again.calibrate(rows, labels, max_miss={"bad": 0.4})
    assert again.policy == model.calibrate(rows, labels, max_miss={"bad": 0.4}).policy


def test_too_few_rows_of_the_class_are_named(model):
    with pytest.raises(CertificateError, match="at least 230 independent rows of 'bad'"):
        model.calibrate(*rare(500, seed=2)[:2], max_miss={"bad": 0.01})


def test_rows_that_lack_a_class_certify_nothing(model):
    rows, labels, _ = rare(1000, seed=2)
    with pytest.raises(CertificateError, match=r"None of these .* is 'bad'.*--max-miss"):
        model.calibrate(rows[labels == "good"], labels[labels == "good"], max_error=0.05)


def test_a_certificate_that_the_majority_would_earn_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(CertificateError, match=r"never answers 'true'.*--max-miss true="):
        small(max_error=0.06).fit(rng.normal(size=(3000, 3)), rng.random(3000) < 0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"max_miss": {"ugly": 0.2}},
        {"max_miss": {"bad": 1}},
        {"max_miss": 0.2},
        {"max_miss": {"bad": 0.2}, "ensemble_reject_rate": 0.1},
    ],
    ids=str,
)
def test_bad_targets_are_refused(model, options):
    with pytest.raises(OptionError, match="max_miss"):
        model.calibrate(*rare(500, seed=2)[:2], **options)
