"""A model that was trained with weights states both kinds of figure, and both come true."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from demur import EnsembleClassifier, load
from demur.core.deciding.weighted import measure_weighted
from demur.core.errors import InputError
from demur.core.ranges import Clusters, binomial_range
from tests.cli.conftest import demur  # noqa: F401
from tests.promises.samples import panel, small
from tests.samples import loans
from tests.servers import in_process, upload

# ruff: noqa: F811


def survey(rows, seed=0):
    """Most rows come from a small, hard stratum, so the easy rows weigh far more."""
    rng = np.random.default_rng(seed)
    is_hard = rng.random(rows) < 0.75
    X = pd.DataFrame({"hard": is_hard.astype(int), "x": rng.normal(size=rows)})
    y = np.where(X.x + rng.logistic(0, np.where(is_hard, 1.0, 0.08)) > 0, "yes", "no")
    return X, y, np.where(is_hard, 1.0, 40.0) * rng.lognormal(0, 0.3, rows)


@pytest.fixture(scope="module")
def model():
    X, y, weights = survey(1500)
    estimator = EnsembleClassifier("scaled", solver="boosting", n_members=12, random_state=0)
    return estimator.fit(X, y, sample_weight=weights).model_


def test_both_kinds_of_figure_come_true(model):
    X, y, weights = survey(20_000, seed=1)
    for turned in (model, model.calibrate(reject_rate=0.4)):
        decision = turned.decide(X)
        accepted, wrong = ~decision.rejected, decision.label != y
        plain, weighted = turned.quality, turned.quality.weighted
        for promised, counts in ((plain, np.ones(len(y))), (weighted, weights)):
            found = {
                "reject_rate": np.average(~accepted, weights=counts),
                "accepted_error": np.average(wrong[accepted], weights=counts[accepted]),
                "error": np.average(wrong, weights=counts),
            }
            for name, value in found.items():
                low, high = promised.ranges[name]
                slack = 0.03 * (
                    name == "reject_rate"
                )  # the few voters of 12 members set it roughly
                assert low - slack < value < high + slack
        assert weighted.ranges["accepted_error"][1] < plain.ranges["accepted_error"][0]
        measured = turned.evaluate(X, y, sample_weight=weights).weighted
        assert measured.accepted_error == pytest.approx(found["accepted_error"])
    assert plain.reject_rate == pytest.approx(0.4, abs=0.01)


def test_weighted_ranges_cover_the_truth_where_heavy_rows_err_most(model):
    rng = np.random.default_rng(0)

    def error_range(wrong, weights):
        decision = SimpleNamespace(rejected=np.zeros(len(wrong), bool), label_index=wrong)
        y = np.zeros(len(wrong))
        return measure_weighted(decision, y, weights, Clusters(), model.target, 1).ranges["error"]

    truth, covered = (0.1 * 20 * 0.4 + 0.9 * 0.02) / (0.1 * 20 + 0.9), 0
    for _ in range(300):
        is_heavy = rng.random(400) < 0.1
        wrong = rng.random(400) < np.where(is_heavy, 0.4, 0.02)
        low, high = error_range(wrong, np.where(is_heavy, 20.0, 1.0))
        covered += low < truth < high
    assert 0.93 < covered / 300 < 1
    assert error_range(wrong, np.full(400, 3.0)) == pytest.approx(binomial_range(wrong.mean(), 400))


def test_rows_without_weights_give_no_weighted_figures(model, loan_model):
    X, y, _ = survey(300, seed=2)
    assert loan_model.quality.weighted is None and model.evaluate(X, y).weighted is None
    with pytest.raises(InputError, match="finite number of 0 or more"):
        model.evaluate(X, y, sample_weight=-np.ones(300))


@pytest.mark.filterwarnings("ignore::demur.DependenceWarning")
def test_each_situation_has_weighted_figures_of_the_users_own_weights():
    X, y = panel(range(20), range(12))
    weights = np.where(X.ads > 0, 3.0, 1.0)
    fitted = small(regression=True, n_members=8).fit(X, y, weights, groups="shop").model_
    for rule in fitted.row_rules:
        assert len(np.unique(rule.reference.weights)) == 2
        assert rule.quality.weighted.error == pytest.approx(rule.quality.error, rel=0.2)


def test_the_service_gives_both_kinds(model, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "survey", model)
        quality = client.get("/v1/models/survey").json()["quality"]
    assert quality["weighted"]["accepted_error"] == model.quality.weighted.accepted_error


def test_the_commands_print_both_kinds_and_count_rows_without_weight(demur):
    for name, seed in (("train", 0), ("test", 1)):
        X, y = loans(300, seed)
        X.assign(label=y, w=np.arange(300) % 10).to_csv(f"{name}.csv", index=False)
    out = demur("train train.csv --weight w --ensemble scaled --solver trees --members 12").out
    assert "Left out 30 more rows, whose weight is 0" in out and "The dials" in out
    quality = load("train.demur").quality
    assert re.search(
        rf"accepted rows +{quality.accepted_error:.1%} .* {quality.weighted.accepted_error:.1%}",
        out,
    )
    out = demur("evaluate train.demur test.csv --weight w --report card.html").out
    assert "by weight" in out and "Left out 30 rows, whose weight is 0" in out
    assert "the 30 further rows of weight 0" in Path("card.html").read_text()
    assert "by weight" not in demur("evaluate train.demur test.csv").out
