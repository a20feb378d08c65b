import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import check_estimator

from demur import EnsembleClassifier, EnsembleRegressor, ICMClassifier, ICMRegressor, load
from demur.core.errors import InputError, OptionError
from demur.core.estimators.exploratory import ExploratoryProjectionPursuit
from demur.core.estimators.pursuit import ProjectionPursuitRegressor
from demur.core.kernels.indices import INDICES
from tests.papers.samples import cosine, hidden_clusters, ridges
from tests.samples import loans, prices


def directions(fitted):
    return fitted.model_.ensembles["scaled"].members[0].restarts[0][0].weights


@pytest.mark.parametrize("seed", range(3))
def test_bcm_finds_clusters_that_pca_misses(seed):
    X, axis, _ = hidden_clusters(seed)
    assert cosine(ExploratoryProjectionPursuit(1, "bcm", random_state=0).fit(X), axis) >= 0.95
    assert cosine(PCA(1).fit(X), axis) < 0.2


@pytest.mark.parametrize("index", INDICES[1:])
def test_moment_indices_find_a_long_tail_and_then_something_else(index):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.exponential(size=1000), rng.normal(0, 3, (1000, 4))])
    found = ExploratoryProjectionPursuit(2, index, 16, 0).fit_transform(X @ rng.normal(size=(5, 5)))
    assert abs(np.corrcoef(found[:, 0], X[:, 0])[0, 1]) > 0.9
    np.testing.assert_allclose(np.cov(found.T, ddof=0), np.eye(2), atol=1e-6)


def test_pursuit_on_unlabelled_rows_serves_as_a_representation(tmp_path):
    X, _, sides = hidden_clusters(0)
    pursuit = ExploratoryProjectionPursuit(1)
    ensemble = EnsembleClassifier(pursuit, hidden=(4,), n_members=6, random_state=0)
    ensemble.fit(X[:20], sides[:20], X_unlabelled=X[20:]).save(tmp_path / "few.demur")
    assert np.mean(load(tmp_path / "few.demur").predict(X) == sides) > 0.98


def test_degenerate_rows():
    line = np.outer(np.arange(9.0), [1, 2, 0])
    assert ExploratoryProjectionPursuit(3).fit_transform(line).shape == (9, 1)
    with pytest.raises(InputError, match="constant"):
        ExploratoryProjectionPursuit().fit(np.ones((9, 3)))
    flat = ProjectionPursuitRegressor().fit(np.ones((9, 3)), np.arange(9.0))
    assert flat.predict([[1, 1, 1]]) == pytest.approx(4)
    assert ProjectionPursuitRegressor().fit(line, np.full(9, 7.0)).predict(line) == pytest.approx(7)


def test_regression_recovers_two_ridges_and_backfitting_helps():
    (X, y, _), (new, _, truth) = ridges(), ridges(seed=1)
    fitted = ProjectionPursuitRegressor().fit(X, y)
    found = np.abs(directions(fitted) / np.linalg.norm(directions(fitted), axis=0))
    assert found.shape == (6, 2)
    np.testing.assert_allclose(np.sort(found.sum(axis=1)), [0, 0, *[0.5**0.5] * 4], atol=0.06)
    greedy = ProjectionPursuitRegressor(2, backfit=False).fit(X, y)
    errors = [np.std(one.predict(new) - truth) for one in (fitted, greedy)]
    assert errors[0] < min(0.05, errors[1])


def test_the_index_draws_a_direction_towards_clusters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    X[:, 0] = (X[:, 0] + 6 * rng.integers(2, size=600) - 3) / 10**0.5
    y = X[:60, 0] + rng.normal(size=60)
    cosines = []
    for weight in (0, 20):
        fitted = ProjectionPursuitRegressor(1, penalty="bcm", penalty_weight=weight)
        found = directions(fitted.fit(X[:60], y, X_unlabelled=X[60:]))[:, 0]
        cosines.append(abs(found[0]) / np.linalg.norm(found))
    assert cosines[0] < 0.97 < cosines[1]


def test_bagged_regression_saves_with_intervals_and_joins_a_machine(tmp_path):
    (X, y), fresh = prices(300), prices(seed=1)
    ProjectionPursuitRegressor(n_members=12, random_state=0).fit(X, y).save(tmp_path / "p.demur")
    quality = load(tmp_path / "p.demur").evaluate(*fresh)
    assert quality.error < 7
    assert 0.85 < quality.interval_coverage < 0.97
    both = [("ridges", ProjectionPursuitRegressor(2)), ("nets", EnsembleRegressor(hidden=(8,)))]
    assert ICMRegressor(ensembles=both, n_members=6, random_state=0).fit(X, y).score(*fresh) > 0.9
    with pytest.raises(OptionError, match="predicts numbers"):
        ICMClassifier(ensembles=both).fit(*loans(60))


@pytest.mark.system
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [ExploratoryProjectionPursuit(n_starts=8), ProjectionPursuitRegressor()]
)
def test_scikit_learns_checks(estimator):
    reason = "Smoothness is chosen by the number of distinct rows, which repeating changes."
    excused = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(estimator, expected_failed_checks=excused)
