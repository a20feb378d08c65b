"""Members' rows, and the landmarks that stand in for rows in a model file."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from demur import EnsembleClassifier, EnsembleRegressor
from demur.core.datasets.training_set import training_set
from demur.core.ensembles.steps import apply_steps
from demur.core.representations.landmarks import draw_landmarks
from demur.core.training.bootstraps import draw_subsamples
from demur.core.training.plan import Plan
from tests.samples import loans


def test_subsamples_leave_every_group_out_equally_often_and_whole():
    groups = np.repeat(np.arange(50), 3)
    counts = draw_subsamples(groups, 30, 6, np.random.default_rng(0))
    assert set(counts.ravel()) == {0, 1} and ((counts == 0).sum(axis=0) == 5).all()
    assert (counts[:, ::3] == counts[:, 1::3]).all()


@pytest.mark.parametrize(
    ("rows", "bootstrap", "members", "repeats"),
    [
        (300, "auto", 30, False),
        (300, True, 30, True),
        (2000, "auto", 30, True),
        (6000, "auto", 16, False),
    ],
)
def test_resampling_is_sized_to_the_table(rows, bootstrap, members, repeats):
    data, plan = training_set(*loans(rows)), Plan(bootstrap=bootstrap)
    counts = plan.draw(data, plan.members(data), np.random.default_rng(0))
    assert (len(counts), counts.max() > 1) == (members, repeats)


@pytest.mark.parametrize("representation", ["laplace", "manhattan", "rbf"])
def test_landmarks_are_no_nearer_to_training_rows_than_to_fresh_ones(representation):
    X = np.random.default_rng(0).normal(size=(600, 10))
    fitted = EnsembleClassifier(representation, solver="ridge", n_members=4, random_state=0)
    (ensemble,) = fitted.fit(X[:300], X[:300, 0] > 0).model_.ensembles.values()
    (at,) = [k for k, step in enumerate(ensemble.steps) if hasattr(step, "landmarks")]
    nearest = cdist(apply_steps(ensemble.steps[:at], X), ensemble.steps[at].landmarks).min(axis=1)
    assert np.median(nearest[:300]) > 0.9 * np.median(nearest[300:])
    assert nearest[:300].min() > 0.2 * np.median(nearest)


def test_one_persons_many_rows_make_no_centre():
    rng = np.random.default_rng(0)
    people, groups = rng.normal(size=(40, 12)), np.repeat(np.arange(40), 25)
    assert cdist(people, draw_landmarks(people[groups], groups, 300, rng)).min() > 1


def test_ridge_on_landmarks_is_nearly_kernel_ridge():
    X = np.random.default_rng(0).uniform(-2, 2, (900, 2))
    y = np.sin(2 * X[:, 0]) * np.cos(2 * X[:, 1])
    fitted = EnsembleRegressor("laplace", solver="ridge", n_members=8, random_state=0)
    assert np.std(fitted.fit(X[:600], y[:600]).predict(X[600:]) - y[600:]) < 0.07


def test_a_new_model_file_is_private(loan_model, tmp_path):
    loan_model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600
