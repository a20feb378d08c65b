import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from demur import EnsembleClassifier
from demur.app.report import write_report
from demur.core.conversion.converting import from_sklearn
from demur.core.errors import InputError
from tests.samples import loans, prices, waves

HOSTILE = "<script>document.title='x'</script>$\\frac$"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.pieces = [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = re.sub(r"\s+", " ", " ".join(self.pieces))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces.append(data)


@pytest.fixture
def report(tmp_path):
    def write(model, X, y, trained_on=False):
        write_report(tmp_path / "report.html", model, X, y, trained_on)
        return Page(tmp_path / "report.html")

    return write


def test_the_page_is_whole_and_agrees_with_evaluate(report, loan_model):
    X, y = loans(300, seed=5)
    page, quality = report(loan_model, X, y), loan_model.evaluate(X, y)
    assert len(page.sources) == 4
    assert all(source.startswith("data:image/svg") for source in page.sources)
    assert f"Reject rate {quality.reject_rate:.1%}" in page.text
    assert f"Error among accepted rows {quality.accepted_error:.1%}" in page.text
    decision = loan_model.decide(X)
    table = pd.crosstab(y[~decision.rejected], decision.label[~decision.rejected]).to_numpy()
    assert "bad {} {} good {} {}".format(*table.ravel()) in page.text
    assert "More members would gain at most" in page.text
    assert "flatter" not in page.text


def test_training_rows_are_judged_out_of_bag_or_flagged(report, price_model):
    X, y = prices()
    honest = report(price_model, X, y, trained_on=True)
    assert f"RMSE on all rows {price_model.quality.error:.4g}" in honest.text
    assert "flatter" in report(price_model, X, y).text


def test_users_text_stays_text_among_many_classes(report):
    rng = np.random.default_rng(0)
    classes = rng.integers(15, size=300)
    X = pd.DataFrame({HOSTILE: classes + rng.normal(0, 0.4, 300), "other": rng.normal(size=300)})
    y = pd.Series([f"<b>{c}</b>" for c in classes], name=HOSTILE)
    model = EnsembleClassifier(hidden=(8,), n_members=8, random_state=0).fit(X, y).model_
    page = report(model, X, y, trained_on=True)
    assert not {"script", "b"} & set(page.tags)
    assert HOSTILE in page.text
    assert "The commonest mistakes. True class Answer Rows <b>" in page.text


def test_a_signal_is_shown_in_stretches_even_for_one_row(report, wave_model):
    assert "x0 to x7" in report(wave_model, *waves(1, seed=3)).text


def test_what_cannot_be_reported_is_refused(report, loan_model, extra_model):
    X, y = loans(50)
    with pytest.raises(InputError, match="true outcomes"):
        report(loan_model, X, None)
    with pytest.raises(InputError, match="no out-of-bag answers"):
        report(loan_model.add("extra", extra_model), X, y, trained_on=True)


@pytest.mark.system
def test_a_browser_draws_every_chart_and_asks_for_nothing(tmp_path, loan_model):
    from playwright.sync_api import sync_playwright

    write_report(tmp_path / "report.html", loan_model, *loans(), trained_on=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert len(requests) == 1


def test_foreign_ensembles_are_reported_without_the_law(report, extra_model):
    pytest.importorskip("skl2onnx")
    X, y = loans(200, seed=2)
    foreign = from_sklearn(LogisticRegression().fit(X[["age", "debt"]], y), X[["age", "debt"]])
    model = extra_model.add("linear", foreign, X, y).remove("standard")
    page = report(model, *loans(200, seed=3))
    assert "linear onnx" in page.text
    assert "this model has none" in page.text


def test_rows_that_the_first_ensemble_fails_on_are_left_out_of_its_figures(report, price_model):
    X, y = prices(300, seed=5)
    known = X.income.notna()
    linear = LinearRegression().fit(X[known][["age", "income"]], y[known])
    lone = from_sklearn(linear, X[known][["age", "income"]], y[known])
    model = price_model.add("linear", lone, rank=1, ensemble_reject_rate=0)
    error = np.sqrt(np.mean((linear.predict(X[known][["age", "income"]]) - y[known]) ** 2))
    alone = model.with_policy(thresholds=dict.fromkeys(price_model.policy.order, 2e12))
    assert f"RMSE on all rows {error:.4g}" in report(alone, X, y).text


def test_it_names_its_model_and_data_as_text(loan_model, tmp_path):
    names = {"model_name": "<b>.demur", "data_name": "March.csv"}
    write_report(tmp_path / "report.html", loan_model, *loans(), trained_on=True, **names)
    page = (tmp_path / "report.html").read_text()
    assert all(one in page for one in ("&lt;b&gt;.demur", "March.csv", loan_model.digest[:12]))
