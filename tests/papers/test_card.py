"""The report is a model card: it has what a reviewer asks for, and its figures are right."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from demur import EnsembleClassifier, from_sklearn
from demur.app.report import write_report
from demur.app.report.calibration import calibration_of
from demur.core.analysis.effects import effect_of
from demur.core.data.encoding import encode
from demur.core.datasets.roles import Role
from demur.core.ranges import Clusters
from tests.papers.test_report import Page
from tests.samples import loans


def applications(seed, rows=2000, first_day="2024-01-01"):
    """Return rows whose labels are pure noise in the north, which the model cannot see."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=rows), "age": rng.normal(size=rows)})
    X["day"] = pd.Timestamp(first_day) + pd.to_timedelta(np.arange(rows) % 30, "D")
    region = np.where(rng.random(rows) < 0.1, "north", "south")
    risk = np.where(region == "north", rng.normal(size=rows), X.debt + rng.normal(0, 0.2, rows))
    return X, pd.Series(np.where(risk > 0.5, "bad", "good"), name="loan"), region


@pytest.fixture(scope="module")
def estimator():
    X, y, _ = applications(0)
    return LogisticRegression().fit(X[["debt", "age"]], y)


@pytest.fixture(scope="module")
def wrapped(estimator):
    model = from_sklearn(estimator, *applications(1)[:2], time="day")
    return model.calibrate(*applications(2, first_day="2024-03-01")[:2], max_error=0.1)


def test_an_effect_is_scikit_learns_partial_dependence(estimator, wrapped):
    X = applications(3, rows=150)[0]
    effect = effect_of(wrapped, encode(wrapped.schema, X), 0)
    expected = partial_dependence(
        estimator, X[["debt", "age"]], [0], custom_values={0: effect.cells}
    )
    np.testing.assert_allclose(effect.means[:, 1], expected["average"][0], atol=1e-5)


def test_calibration_is_of_one_class_with_exact_ranges(wrapped):
    X, y, _ = applications(3)
    decision, is_bad = wrapped.decide(X), (y == "bad").to_numpy()
    found = calibration_of(decision, (~is_bad).astype(int), wrapped.target, Clusters(), 0)
    assert found.brier == pytest.approx(brier_score_loss(is_bad, decision.probabilities[:, 0]))
    riskiest = np.argsort(decision.probabilities[:, 0])[-found.bins[-1].rows :]
    exact = binomtest(int(is_bad[riskiest].sum()), len(riskiest)).proportion_ci()
    assert found.ranges[-1] == pytest.approx(exact)


def test_the_card_of_a_wrapped_model(tmp_path, wrapped):
    X, y, region = applications(3, first_day="2024-06-01")
    write_report(tmp_path / "card.html", wrapped, X, y, False, by={"region": region})
    text = Page(tmp_path / "card.html").text
    for fact in (
        wrapped.digest,
        "2,000 labelled rows",
        f"“bad” {(y == 'bad').mean():.1%}",
        "'day' runs from 2024-06-01 to 2024-06-30. The model's own rows end at 2024-01-30.",
        "later: Certified at 90% confidence: at most 10% of accepted rows are wrong.",
        "day input; the time date",
        "probability of “bad”",
        "error is clearly higher where “region” is “north”.",
        "The ensemble sklearn was trained elsewhere.",
    ):
        assert fact in text
    assert text.index("debt input") < text.index("age input")
    assert "no certificate" not in text


def test_the_card_from_training_has_slices_and_says_why_a_column_is_left_out(tmp_path, loan_model):
    X, y = loans()
    write_report(tmp_path / "card.html", loan_model, X, y, True, left_out={"id": Role.IDENTIFIER})
    text = Page(tmp_path / "card.html").text
    low, high = loan_model.quality.ranges["reject_rate"]
    assert f"Reject rate {loan_model.quality.reject_rate:.1%} ({low:.1%} to {high:.1%})" in text
    assert "id left out: it looks like an identifier" in text
    assert "By debt" in text and "It has no certificate" in text
    # The stored answers are in the order of the training rows, and fit no other.
    write_report(tmp_path / "card.html", loan_model, X[::-1], y[::-1], True)
    assert "By debt" not in Page(tmp_path / "card.html").text


@pytest.mark.system
def test_it_prints_whole_on_a_few_pages(tmp_path, loan_model):
    from playwright.sync_api import sync_playwright

    X, y = loans(600, seed=5)
    write_report(
        tmp_path / "card.html", loan_model, X, y, False, by={"branch": np.arange(600) % 12}
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 688, "height": 1000})  # A4 less its margins
        page.goto((tmp_path / "card.html").as_uri())
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") <= 688
        is_cut = "part => part.scrollHeight > part.clientHeight + 1"
        assert not page.evaluate(f"[...document.querySelectorAll('.scroll')].some({is_cut})")
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5


def test_the_card_has_the_weighted_figures_and_counts_rows_of_no_weight(tmp_path, loan_model):
    X, y = loans(300, seed=5)
    weights = np.arange(300) % 3 * 2.0
    write_report(tmp_path / "card.html", loan_model, X, y, False, sample_weight=weights)
    text = Page(tmp_path / "card.html").text
    rejected = loan_model.decide(X).rejected
    assert f"Each row once {rejected[weights > 0].mean():.1%}" in text
    assert f"By weight {np.average(rejected, weights=weights):.1%}" in text
    assert "200 labelled rows" in text and "the 100 further rows of weight 0" in text


def test_the_card_states_monotonic_effects(tmp_path):
    X, y = loans(200)
    fitted = EnsembleClassifier(solver="trees", n_members=6, monotonic={"debt": "bad"}).fit(X, y)
    write_report(tmp_path / "card.html", fitted.model_, X, y, True)
    text = Page(tmp_path / "card.html").text
    assert "a higher 'debt' never makes 'bad' less likely" in text
    assert "debt input; monotonic" in text and "age input number" in text
