import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import spearmanr

from demur import EnsembleClassifier, EnsembleRegressor
from demur.core.analysis import curves
from demur.core.analysis.columns import influences
from demur.core.analysis.members import extrapolate
from demur.core.analysis.variance import decompose, network_answers, training_curve
from demur.core.data.encoding import encode
from demur.core.errors import InputError, OptionError
from tests.papers.samples import ridges
from tests.papers.test_networks import small
from tests.samples import loans


def test_the_curve_is_what_turning_the_dial_gives(loan_model):
    for point in curves.risk_coverage(loan_model, [0, 0.1, 0.4]):
        quality = loan_model.calibrate(reject_rate=point.dial).quality
        assert point[1:] == pytest.approx((quality.reject_rate, quality.accepted_error))


def test_the_curve_needs_a_reference(loan_model, extra_model):
    with pytest.raises(OptionError, match="needs rows"):
        curves.risk_coverage(loan_model.add("extra", extra_model))


def test_the_service_can_draw_curves_without_heavy_imports():
    code = (
        "import sys, demur.core.analysis.curves; print({'sklearn', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_bins_and_correlation_agree_with_the_rows(loan_model):
    X, y = loans(seed=4)
    decision, codes = loan_model.decide(X), loan_model.target.encode(y, len(y))
    wrong = decision.label != y
    rows, _, errors = np.array(curves.error_by_conf(decision, codes, loan_model.target)).T
    assert rows @ errors == pytest.approx(wrong.sum())
    rows, said, right = np.array(curves.calibration(decision, codes, loan_model.target)).T
    assert rows @ said == pytest.approx(decision.probabilities.max(axis=1).sum())
    assert rows @ right == pytest.approx((~wrong).sum())
    expected = spearmanr(decision.conf, wrong).statistic
    assert curves.conf_correlation(decision, codes, loan_model.target) == pytest.approx(expected)


def test_the_law_gives_the_mean_loss_of_every_single_member_and_pair():
    fitted, (X, y) = small(EnsembleClassifier, n_members=5).fit(*loans(100)), loans(seed=1)
    errors = network_answers(fitted, X)[:, 0] - (y.to_numpy()[:, None] == fitted.classes_)
    first, second = np.triu_indices(5, 1)
    law = extrapolate(fitted, X, y)
    for size, means in ((1, errors), (2, (errors[first] + errors[second]) / 2)):
        assert law.at(size) == pytest.approx(np.square(means).sum(axis=2).mean(), rel=1e-4)
    assert law.loss - law.most_gain == pytest.approx(law.at(np.inf))


def test_the_law_out_of_bag_foretells_fresh_rows():
    fitted = small(solver="trees", n_members=20).fit(*ridges(2000, noise=0.5)[:2])
    stored, fresh = extrapolate(fitted), extrapolate(fitted, *ridges(2000, 1, 0.5)[:2])
    assert stored[1:] == pytest.approx(fresh[1:], rel=0.15)
    with pytest.raises(InputError, match="no out-of-bag"):
        extrapolate(small(bootstrap=False).fit(*ridges()[:2]))


def test_the_parts_sum_to_one_networks_loss_and_fall_where_they_should():
    (X, y, _), (new, outcomes, truth) = ridges(150, noise=0.5), ridges(2000, 1, 0.5)
    bagged, same_rows, linear = (
        small(n_members=12, n_restarts=3, **settings).fit(X, y)
        for settings in ({}, {"bootstrap": False}, {"solver": "ridge"})
    )
    parts = decompose(bagged, new, outcomes, truth)
    loss = np.square(network_answers(bagged, new)[..., 0] - outcomes).mean()
    assert sum(parts) == pytest.approx(loss)
    assert parts.noise == pytest.approx(0.25, rel=0.1)
    assert parts.noise < decompose(bagged, new, outcomes).noise < 2 * parts.noise
    assert decompose(same_rows, new, outcomes).data_variance < parts.data_variance / 5
    straight = decompose(linear, new, outcomes, truth)
    assert straight.weight_variance < 1e-9 < parts.weight_variance
    assert straight.bias > 2 * parts.bias


def test_training_trades_bias_for_variance():
    X, y, _ = ridges(150, noise=0.3)
    early, late = training_curve(small(n_members=12), X, y, [3, 300], *ridges(seed=1)[:2])
    assert late.at(np.inf) < early.at(np.inf)
    assert late.variance > early.variance


def test_the_columns_that_matter_are_found_in_a_wide_table():
    X = np.random.default_rng(0).normal(size=(600, 300))
    model = EnsembleRegressor(solver="ridge", n_members=4, random_state=0)
    model = model.fit(X, 2 * X[:, 217] - X[:, 40]).model_
    first, second, *_ = influences(model, encode(model.schema, X))
    assert (first.columns, second.columns) == (("x217",), ("x40",))
