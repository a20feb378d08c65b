"""The papers' options, through the estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from demur import EnsembleClassifier, EnsembleRegressor, load
from demur.core.analysis.variance import network_answers
from demur.core.ensembles.steps import apply_steps
from demur.core.errors import InputError, OptionError
from demur.core.kernels.indices import INDICES
from tests.papers.samples import ridges
from tests.papers.test_gradients import index_of
from tests.samples import loans, waves

FIXED = {"noise": 0, "weight_decay": 0, "column_decay": 0, "epochs": 30, "n_members": 4}


def small(kind=EnsembleRegressor, **settings):
    networks = settings.get("solver", "adam") in ("adam", "bfgs")
    fixed = FIXED | {"hidden": (8,)} if networks else {}
    return kind(**fixed | {"n_members": FIXED["n_members"], "random_state": 0} | settings)


def only(fitted):
    (ensemble,) = fitted.model_.ensembles.values()
    return ensemble


def hidden_index(fitted, X, index):
    ensemble = only(fitted)
    features, values = apply_steps(ensemble.steps, X), []
    for member in ensemble.members:
        layer = member.restarts[0][0].weights[: 7 * 8].reshape(7, 8).astype(float)
        eta = 0.5 / 7 if index == "bcm" else 0
        net = (features @ layer[:6] + layer[6]) @ ((1 + eta) * np.eye(8) - eta)
        values.append(index_of(expit(net), index).mean())
    return np.mean(values)


@pytest.mark.parametrize("solver", ["adam", "bfgs"])
@pytest.mark.parametrize("index", INDICES)
def test_a_penalty_raises_its_index(index, solver):
    X, y, _ = ridges(200)
    plain = small(solver=solver, weight_decay=0.1).fit(X, y)
    pushed = small(solver=solver, weight_decay=0.1, penalty=index, penalty_weight=10).fit(X, y)
    assert hidden_index(pushed, X, index) > hidden_index(plain, X, index) + 0.01


def test_unlabelled_rows_shape_the_hidden_layer():
    X, y, _ = ridges(200)
    extra = np.random.default_rng(0).normal(0, 0.1, (300, 6))
    extra[::10, 5] += 1
    alone = small(penalty="skewness1", penalty_weight=1).fit(X, y)
    helped = small(penalty="skewness1", penalty_weight=1).fit(X, y, X_unlabelled=extra)
    assert hidden_index(helped, extra, "skewness1") > hidden_index(alone, extra, "skewness1")


def test_unlabelled_signals_and_a_searched_weight():
    ensemble = small(EnsembleClassifier, representation="spectrum", penalty="bcm")
    ensemble.set_params(penalty_weight="auto").fit(*waves(), X_unlabelled=waves(seed=1)[0])
    assert only(ensemble).settings["penalty_weight"] in (0, 0.01, 0.1, 1)
    assert ensemble.score(*waves(seed=2)) > 0.9


@pytest.mark.parametrize("loss", ["log", "squared", "squared_single"])
def test_bfgs_learns_a_table_alike_on_any_number_of_threads(loss):
    X, y = loans(300)
    settings = {"solver": "bfgs", "loss": loss, "weight_decay": 0.5, "noise": 0.1, "n_restarts": 2}
    one, two = (small(EnsembleClassifier, n_jobs=n, **settings).fit(X, y) for n in (1, 2))
    assert one.model_.digest == two.model_.digest
    assert one.score(*loans(seed=1)) > 0.8


def test_the_papers_start_and_single_output():
    X, y, _ = ridges(100)
    settings = {"initial_range": 0.7, "learning_rate": 1e-9, "activation": "logistic"}
    fitted = small(EnsembleClassifier, representation="raw", loss="squared_single", **settings)
    weights = only(fitted.fit(X, y > 0.5)).members[0].restarts[0][0].weights
    assert 0.65 < np.abs(weights).max() <= 0.7001
    layer = weights[:56].reshape(7, 8)
    expected = expit(expit(X @ layer[:6] + layer[6]) @ weights[64:72] + weights[-1])
    np.testing.assert_allclose(network_answers(fitted, X)[0, 0, :, 1], expected, atol=1e-5)


@pytest.mark.parametrize("solver", ["adam", "bfgs"])
def test_a_recurrent_ensemble_saves_and_answers_each_row_alone(tmp_path, solver):
    X = np.random.default_rng(0).normal(size=(400, 5))
    y = np.tanh(X @ 0.6 ** np.arange(5)[::-1])
    small(recurrent_steps=5, activation="tanh", solver=solver).fit(X[:300], y[:300]).save(
        tmp_path / "lags.demur"
    )
    model = load(tmp_path / "lags.demur")
    together = model.predict(X[300:])
    assert np.std(together - y[300:]) < 0.15
    np.testing.assert_allclose(model.predict(X[-1:]), together[-1:], atol=1e-6)


def test_noise_on_one_column_mutes_that_column():
    X = pd.DataFrame(np.random.default_rng(0).normal(0, 10, (300, 2)), columns=["a", "b"])
    settings = {"hidden": (), "representation": "raw", "solver": "bfgs"}
    for noise in ({"b": 10}, [0, 10]):
        answers = small(noise=noise, **settings).fit(X, X.a + X.b).predict([[0, 0], [1, 0], [0, 1]])
        np.testing.assert_allclose(answers[1:] - answers[0], [1, 0.5], atol=0.07)


def test_noise_after_sphering_spares_a_narrow_direction():
    wide, narrow = np.random.default_rng(0).normal(size=(2, 300))
    X = np.column_stack([wide + narrow / 10, wide - narrow / 10])
    plain, sphered = (small(representation=r, noise=0.5) for r in ("scaled", "sphered"))
    assert (
        plain.fit(X, narrow).score(X, narrow) < 0.4 < 0.8 < sphered.fit(X, narrow).score(X, narrow)
    )


@pytest.mark.parametrize("bootstrap", ["residual", "smoothed_residual"])
def test_the_residual_bootstrap_gives_a_linear_fit_its_textbook_variance(bootstrap):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X.sum(axis=1) + rng.normal(0, 2, 400)
    settings = {"representation": "scaled", "solver": "ridge", "n_members": 100}
    fitted = small(bootstrap=bootstrap, **settings).fit(X, y)
    assert fitted.decide(X).variance.mean() == pytest.approx(2**2 * 4 / 400, rel=0.3)
    assert fitted.model_.row_rule.out_of_bag is None
    assert not len(only(fitted).profile.conf)


def test_the_smoothed_bootstrap_softens_a_step_and_keeps_rows_out_of_bag():
    X = np.linspace(-1, 1, 200)[:, None]
    settings = {"solver": "trees", "representation": "scaled", "n_members": 12}
    sharp, soft = (
        small(bootstrap=b, **settings).fit(X, np.sign(X[:, 0])) for b in (True, "smoothed")
    )
    assert 0 < soft.predict([[0.1]]) < 0.8 < sharp.predict([[0.1]])
    assert soft.model_.row_rule.out_of_bag is not None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"penalty": "entropy"}, "penalty must be one of"),
        ({"penalty": "bcm", "solver": "trees"}, "need a hidden layer"),
        ({"penalty": "bcm", "hidden": ()}, "need a hidden layer"),
        ({"penalty": "bcm", "penalty_weight": np.nan}, "penalty_weight"),
        ({"bootstrap": "residual"}, "Only regression"),
        ({"noise": [0.1]}, "1 levels, but there are 4"),
        ({"noise": {"height": 1}}, "'height'"),
        ({"noise": {"age": -1}}, "noise of 'age'"),
        ({"noise": {"age": 1}, "representation": "sphered"}, "each column"),
        ({"recurrent_steps": 2}, "lags of one series"),
        ({"recurrent_steps": 5}, "from 1 to 4"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(OptionError, match=message):
        small(EnsembleClassifier, **settings).fit(*loans(60))


def test_raw_units_that_would_be_clipped_are_refused():
    X, y, _ = ridges(50)
    with pytest.raises(InputError, match="'x2' is too large"):
        small(representation="raw").fit(X * [1, 1, 1e12, 1, 1, 1], y)
