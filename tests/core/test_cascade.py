"""Cheap ensembles take rows before the committee, and change next to no decision."""

import numpy as np
import pytest

from demur import ICMClassifier, ICMRegressor
from demur.core.data.encoding import encode
from demur.core.deciding.policy import CLOSED
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.samples import loans, prices

X, y = loans(4000, seed=31)


def alone(model):
    """The same model with its committee first."""
    rest = [name for name in model.policy.order if name != "committee"]
    return model.with_policy(order=["committee", *rest])


def changed(model, rows=X):
    ours, theirs = model.decide(rows), alone(model).decide(rows)
    return np.mean((ours.rejected != theirs.rejected) | (ours.label_index != theirs.label_index))


def test_early_ensembles_win_most_rows_at_the_committees_accuracy(loan_model):
    plain = ICMClassifier(cascade=False, n_members=16, random_state=0).fit(*loans()).model_
    assert (plain.policy.order[0], plain.policy.early, plain.work_saved) == ("committee", {}, None)
    assert plain.ensembles["committee"].digest == loan_model.ensembles["committee"].digest
    decision = loan_model.decide(X)
    assert np.mean(decision.winner[~decision.rejected] != "committee") > 0.5
    assert changed(loan_model) < 0.01 and loan_model.work_saved > 0.2
    errors = [model.evaluate(X, y).accepted_error for model in (loan_model, plain)]
    assert errors[0] < errors[1] + 0.005


def test_signals_have_a_cascade_too():
    def pitched(rows, seed):
        """The pitch tells the label, which a cheap sonogram sees, except where classes overlap."""
        rng = np.random.default_rng(seed)
        y = np.arange(rows) % 2
        pitch = rng.normal(1 + 0.6 * y, 0.35)[:, None]
        return np.sin(pitch * np.arange(256)) + rng.normal(size=(rows, 256)), y

    fits = (
        ICMClassifier(signal=True, random_state=seed).fit(*pitched(400, 0)) for seed in range(6)
    )
    model = next(fitted.model_ for fitted in fits if fitted.model_.policy.early)  # most have one
    found = model.evaluate(*pitched(600, 1))
    assert sum(found.ensembles[name].wins for name in model.policy.early) > 0.05
    assert found.accepted_error < 0.18


def test_values_have_a_cascade_too():
    rows, values = prices(1500)
    noisy = values + np.random.default_rng(0).normal(0, 15, 1500)
    model = ICMRegressor(random_state=0).fit(rows, noisy).model_
    found, plain = (one.evaluate(*prices(3000, seed=2)) for one in (model, alone(model)))
    assert found.ensembles["committee"].wins < 0.7
    assert found.reject_rate == pytest.approx(plain.reject_rate, abs=0.02)


def test_an_ensemble_is_computed_only_for_the_rows_that_reach_it(loan_model):
    rows, order = encode(loan_model.schema, X), loan_model.policy.order
    lazy, whole = loan_model.answers(rows, lazy=True), loan_model.answers(rows)
    decision = loan_model.decider()(lazy)
    early = np.isin(decision.winner, list(loan_model.policy.early))
    assert np.array_equal(np.isnan(lazy.variance[:, order.index("committee")]), early)
    computed = ~np.isnan(lazy.variance)
    assert np.array_equal(lazy.means[computed], whole.means[computed])
    for name in ("means", "variance", "winner", "reason"):
        assert np.array_equal(getattr(decision, name), getattr(loan_model.decider()(whole), name))


def test_a_rejected_row_carries_the_committees_guess_and_reason(loan_model):
    rows = X.assign(
        income=X.income.mask(X.index % 9 == 0, 1e7), home=X.home.mask(X.index % 7 == 0, "?!")
    )
    ours, theirs = loan_model.decide(rows), alone(loan_model).decide(rows)
    both = ours.rejected & theirs.rejected & (X.index % 7 > 0)
    assert set(ours.reason[both]) == {"unfamiliar", "low_conf", "ambiguous"}
    assert set(ours.winner[ours.rejected]) == {"committee"}
    assert np.array_equal(ours.probabilities[both], theirs.probabilities[both])
    assert np.array_equal(ours.reason[both], theirs.reason[both])


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.calibrate(reject_rate=0.6),
        lambda m: m.calibrate(reject_rate=0),
        lambda m: m.calibrate(ensemble_reject_rate=0.5),
        lambda m: m.calibrate(*loans(1500, seed=32), max_error=0.02),
        lambda m: m.with_policy(costs={"bad": 20}),
        lambda m: m.with_policy(floor=0.99),
        lambda m: m.with_policy(thresholds={"committee": 300}),
        lambda m: m.calibrate(strategy="wta").calibrate(strategy="cra", reject_rate=0.4),
    ],
    ids=["strict", "zero", "own", "certified", "costs", "floor", "threshold", "strategy"],
)
def test_every_dial_derives_the_early_cuts_anew(loan_model, change):
    model = read_model(to_bytes(change(loan_model)))
    assert model.policy.early.keys() == loan_model.policy.early.keys()
    looser = model.reject_rate == 0  # the limit on harm may then be what sets the cuts
    assert looser or model.policy.early != loan_model.policy.early
    assert changed(model) < 0.015


def test_a_certificate_counts_the_cascades_own_answers(loan_model):
    certified = loan_model.calibrate(X, y, max_error=0.05)
    assert certified.certificate.quality.ensembles["committee"].wins < 0.5
    assert certified.certificate.quality.accepted_error == certified.evaluate(X, y).accepted_error


def test_newcomers_leave_the_cascade_alone_and_go_behind_the_committee(loan_model, extra_model):
    policy, first = loan_model.policy, loan_model.policy.order[0]
    wider = loan_model.add("new", extra_model).policy
    assert (wider.order, wider.early) == ((*policy.order, "new"), policy.early)
    replaced = loan_model.add(first, extra_model).policy
    assert replaced.order.index(first) == replaced.order.index("committee") + 1
    assert first not in replaced.early


def test_ranking_the_committee_first_ends_the_cascade(loan_model):
    policy = alone(loan_model).policy
    assert policy.early == {}
    assert all(policy.thresholds[name] == CLOSED for name in loan_model.policy.early)
