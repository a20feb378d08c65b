"""Rows that an ensemble was trained on prove nothing, and a newcomer must earn its rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from demur import EnsembleClassifier, from_sklearn, load
from demur.core.datasets.provenance import Fingerprints
from demur.core.deciding.policy import CLOSED
from demur.core.errors import InputError
from tests.promises.samples import replicates, small, visits
from tests.samples import loans

pytestmark = pytest.mark.filterwarnings("ignore::demur.DependenceWarning")

B, yB = loans(1200, seed=21)
NUMBERS = ["age", "debt"]


def test_an_own_ensemble_brings_its_training_rows(loan_model):
    forest = EnsembleClassifier("scaled", solver="trees", n_members=8).fit(
        B[["home", *NUMBERS]], yB
    )
    wider = loan_model.add("x", forest, rank=1)
    with pytest.raises(InputError, match="trained on"):
        wider.calibrate(B, yB, max_error=0.1)
    assert wider.remove("x").calibrate(B, yB, max_error=0.1).certificate
    assert wider.calibrate(*loans(1200, seed=22), max_error=0.25).certificate


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(40, random_state=0),
        GradientBoostingClassifier(max_depth=7, random_state=0),
        DecisionTreeClassifier(random_state=0),
    ],
    ids=lambda one: type(one).__name__,
)
def test_a_foreign_ensemble_gives_itself_away(loan_model, estimator):
    foreign = from_sklearn(estimator.fit(B[NUMBERS], yB), loans(seed=22)[0][NUMBERS])
    wider = loan_model.add("x", foreign, rank=1, ensemble_reject_rate=0)
    with pytest.raises(InputError, match="'x' seems to have been trained on"):
        wider.calibrate(B, yB, max_error=0.05)
    assert wider.calibrate(B, yB, max_error=0.05, fresh=True).certificate
    assert wider.calibrate(*loans(1200, seed=23), max_error=0.4).certificate


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(40), DecisionTreeClassifier()], ids=str
)
def test_training_rows_neither_earn_rows_nor_promise_an_error(loan_model, estimator):
    forest = estimator.set_params(random_state=0).fit(B[NUMBERS], yB)
    with pytest.raises(InputError, match="'x' seems to have been trained on"):
        loan_model.add("x", from_sklearn(forest, B[NUMBERS]), B, yB)
    with pytest.warns(UserWarning, match="seems to have been trained"):
        assert from_sklearn(forest, B[NUMBERS], yB).quality.error is None


def test_joining_and_leaving_do_not_switch_the_group_check(loan_model, extra_model):
    patient = pd.Series(np.arange(600) // 2, name="patient")
    grouped = EnsembleClassifier(n_members=8, epochs=3).fit(*loans(seed=2), groups=patient).model_
    assert loan_model.add("x", grouped).calibrate(B, yB, max_error=0.2).certificate
    with pytest.raises(InputError, match="by 'patient'"):
        grouped.add("x", extra_model).remove("standard").calibrate(B, yB, max_error=0.2)


def test_a_file_of_format_1_keeps_its_fingerprints_when_it_joins():
    old = load(Path(__file__).parents[1] / "formats/1/series.demur")
    X = np.random.default_rng(0).normal(size=(60, 4))
    host = small(True, n_members=6).fit(X + 0.5, X[:, 0]).model_
    assert host.add("old", old).evaluate(X).warnings[0].startswith("About 100%")


def test_further_rows_of_people_trained_on_certify_nothing_for_new_people():
    (X, y), new = visits(300), visits(300, seed=1, first=1000)
    model = small().fit(X[::2], y[::2]).model_
    met = X.ref[1::2].isin(X.ref[::2]).to_numpy()
    assert (
        model.calibrate(X[1::2][met], y[1::2][met], max_error=0.4).rules["new"].certificate is None
    )
    mixed = pd.concat([X[1::2][met], new[0]]), np.concatenate([y[1::2][met], new[1]])
    assert model.calibrate(*mixed, max_error=0.4).certificate.rows == 300


def test_near_copies_of_training_rows_certify_nothing():
    X, y = replicates(200, 6, signal=0.3)
    with pytest.raises(InputError, match="near copies of its training rows"):
        small().fit(X[:900], y[:900]).calibrate(X[900:], y[900:], max_error=0.2)


def test_copies_among_the_certifying_rows_count_once(loan_model):
    certified = loan_model.calibrate(pd.concat([B[:300]] * 3), [*yB[:300]] * 3, max_error=0.15)
    assert certified.certificate.rows == 300


@pytest.mark.parametrize("rank", [None, 1])
def test_a_weak_newcomer_does_not_raise_the_error(loan_model, rank):
    weak = GradientBoostingClassifier(max_depth=6, random_state=0).fit(B[NUMBERS], yB)
    rows = loans(1500, seed=22)
    wider, done = loan_model.add_with_effect(
        "x", from_sklearn(weak, rows[0][NUMBERS]), *rows, rank=rank
    )
    new = loans(8000, seed=23)
    assert done.after.accepted_error <= done.before.accepted_error
    assert wider.evaluate(*new).accepted_error < loan_model.evaluate(*new).accepted_error + 0.005
    assert ("takes no rows" in "".join(done.notes)) == (wider.policy.thresholds["x"] == CLOSED)


def test_a_strong_newcomer_earns_rows():
    def parts(rows, seed):
        X = np.random.default_rng(seed).uniform([0, -1], [3, 1], (rows, 2))
        return X, X[:, 1] > 0.6 * np.sin(4 * X[:, 0])

    model = small(reject_rate=0.25).fit(*parts(80, 0)).model_
    forest = RandomForestClassifier(40, random_state=0).fit(*parts(1000, 1))
    wider = model.add("x", from_sklearn(forest, parts(300, 2)[0]), *parts(1500, 3))
    before, after = (one.evaluate(*parts(5000, 4)) for one in (model, wider))
    assert after.reject_rate < before.reject_rate - 0.1
    assert after.accepted_error < before.accepted_error + 0.005


def test_a_few_rows_of_a_long_table_are_always_recognised():
    cells = np.random.default_rng(0).normal(size=(150_120, 3))
    fingerprints = Fingerprints.of(cells[:150_000])
    shares = [fingerprints.share_known(cells[at : at + 120]) for at in range(0, 2400, 120)]
    assert shares == [1.0] * 20
    assert fingerprints.share_known(cells[150_000:]) == 0


def test_fingerprints_of_only_the_lowest_hashes_still_serve():
    cells = np.random.default_rng(0).normal(size=(8000, 3))
    lowest = Fingerprints.of(cells[:4000]).hashes[:1024]
    fingerprints = Fingerprints(lowest, int(lowest[-1]), 0.0)
    assert fingerprints.share_known(cells[:500]) == 1
    assert fingerprints.share_known(cells[4000:]) == 0


@pytest.mark.parametrize("as_array", [False, True])
def test_further_visits_of_exactly_the_trained_patients_certify_nothing(as_array):
    rng = np.random.default_rng(0)
    patient = np.tile(np.arange(200), 4)
    traits = rng.normal(size=(200, 3))[patient]
    X = pd.DataFrame(traits + 0.3 * rng.normal(size=(800, 3)), columns=list("abc"))
    X, y = X.assign(patient=patient), traits[:, 0] > 0
    model = EnsembleClassifier(solver="ridge", n_members=8).fit(X[:400], y[:400]).model_
    later = X[400:].drop(columns="patient") if as_array else X[400:]
    groups = patient[400:] if as_array else None
    if not as_array:  # they show that they are known, and so certify that rule alone
        rules = model.calibrate(later, y[400:], max_error=0.3).rules
        assert rules["known"].certificate and not rules["new"].certificate
        return
    with pytest.raises(InputError, match="their groups, were trained on"):
        model.calibrate(later, y[400:], groups=groups, max_error=0.3)
    assert model.evaluate(later, y[400:], groups=groups).warnings[0].startswith("About 100%")
    assert model.calibrate(later, y[400:], groups=groups, max_error=0.3, fresh=True).certificate
    assert model.calibrate(later, y[400:], groups=patient[400:] + 200, max_error=0.3).certificate
