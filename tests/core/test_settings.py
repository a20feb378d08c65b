"""The settings `use` and `solver` reach training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from demur import DependenceWarning, EnsembleRegressor, ICMRegressor, ProjectionPursuitRegressor
from demur.core.errors import OptionError
from demur.core.learners.ridge import Ridge
from demur.core.training.solvers import SOLVERS, Solver, Tuning
from demur.core.training.stages import stage

RIDGE = EnsembleRegressor(solver="ridge", n_members=5, random_state=0)


def sales():
    """Return rows with an identifier that never repeats, and their values."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"customer_id": np.arange(1000, 1200), "size": rng.normal(size=200)})
    return X, X["size"] + rng.normal(0, 0.1, 200)


@pytest.mark.parametrize("use", [["customer_id"], "customer_id", [0]])
@pytest.mark.parametrize(
    "estimator",
    [RIDGE, ICMRegressor(ensembles=[("ridge", RIDGE)], n_members=5), ProjectionPursuitRegressor()],
    ids=["ensemble", "machine", "pursuit"],
)
def test_use_keeps_a_column_that_would_be_left_out(estimator, use):
    X, y = sales()
    with pytest.warns(DependenceWarning, match="customer_id"):
        assert clone(estimator).fit(X, y).model_.schema.names == ("size",)
    using = clone(estimator).set_params(use=use).fit(X, y)
    assert using.model_.schema.names == ("customer_id", "size")


def test_a_learner_needs_only_an_entry_in_the_table_of_solvers(monkeypatch):
    @dataclass(frozen=True)
    class Shrunken(Ridge):
        pass

    def tuning(shape):
        return Tuning(Shrunken(weight_decay=100.0), [stage("weight_decay", 0.01)])

    monkeypatch.setitem(SOLVERS, "shrunken", Solver(tuning, ignores=("hidden",)))
    X, y = sales()

    def fitted_settings(**options):
        estimator = EnsembleRegressor(solver="shrunken", n_members=10, random_state=0, **options)
        return estimator.fit(X[["size"]], y).model_.ensembles["standard"].settings

    searched = fitted_settings()
    assert (searched["learner"], searched["weight_decay"]) == ("shrunken", 0.01)
    assert fitted_settings(weight_decay=2.0)["weight_decay"] == 2.0
    with pytest.raises(OptionError, match="hidden has no effect with solver='shrunken'"):
        fitted_settings(hidden=(8,))
