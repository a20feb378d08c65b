"""Skewed and bounded values, and their intervals."""

import numpy as np
import pytest

from demur import EnsembleRegressor, ICMRegressor, load


def counts(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, rng.poisson(np.exp(1 + 0.9 * X[:, 0] + 0.5 * X[:, 1]) * rng.gamma(4, 0.25, rows))


def test_intervals_of_a_count_stay_positive_lean_upwards_and_cover_at_every_level(tmp_path):
    ICMRegressor(n_members=12, random_state=0).fit(*counts(3000, 0)).save(tmp_path / "m")
    X, y = counts(6000, 1)
    d = load(tmp_path / "m").decide(X)
    assert d.lower.min() == 0 and (d.lower <= d.value).all() and (d.value <= d.upper).all()
    assert np.median((d.upper - d.value) / (d.value - d.lower + 1e-9)) > 1.15
    inside = (d.lower <= y) & (y <= d.upper)
    for third in np.array_split(np.argsort(d.value), 3):
        # Small counts have few values, so their intervals cover more than was asked.
        assert 0.855 < inside[third].mean() < 0.96


def test_ratings_stay_on_their_scale():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.clip(np.rint(3 + 2 * X[:, 0] + rng.normal(size=900)), 1, 5)
    d = EnsembleRegressor(solver="ridge", random_state=0).fit(X[:500], y[:500]).decide(X[500:])
    assert (d.lower.min(), d.upper.max(), d.value.max()) == (1, 5, 5)


@pytest.mark.parametrize("solver", ["adam", "boosting"])
def test_a_product_is_learnt_by_a_log_link_without_bias(solver):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 6))
    mean = np.exp(X.sum(axis=1))
    fitted = EnsembleRegressor(solver=solver, n_members=10, random_state=0)
    fitted.fit(X[:1000], rng.poisson(5 * mean[:1000]))
    (ensemble,) = fitted.model_.ensembles.values()
    assert ensemble.settings["log_link"]
    assert fitted.predict(X[1000:]).mean() == pytest.approx(5 * mean[1000:].mean(), rel=0.08)
