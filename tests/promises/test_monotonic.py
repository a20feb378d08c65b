"""Monotonic effects hold to the last bit, for any row, and no change to a model can undo them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from demur import (
    EnsembleClassifier,
    ICMClassifier,
    ICMRegressor,
    from_sklearn,
    load,
)
from demur.core.datasets.monotonic import Monotonic
from demur.core.datasets.training_set import training_set
from demur.core.errors import MismatchError, ModelFileError, OptionError
from demur.core.learners.monotone import rounding_steps
from demur.core.learners.networks import Networks
from demur.core.learners.trees import Trees
from demur.core.tasks import Regression
from demur.core.training.plan import Plan
from demur.core.training.representations import REPRESENTATIONS
from demur.core.training.search import Recipe
from demur.core.training.train import train_model
from demur.core.training.votes import linked
from tests.cli.conftest import demur  # noqa: F401
from tests.promises.samples import panel, small
from tests.samples import loans, prices, records, reviews, waves
from tests.servers import in_process, upload

# ruff: noqa: F811

pytestmark = pytest.mark.filterwarnings("ignore::demur.DependenceWarning")
EFFECTS = {"debt": "bad", "income": "good"}
FAR = np.geomspace(1, 1e30, 40)


def curves(model, rows, column, grid):
    """Each row's value, or probability of the second class, at each point of the grid."""
    varied = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
    return model.decide(varied, n_jobs=1).means[:, -1].reshape(len(rows), len(grid))


def steps_along(model, X, column, rows=20):
    """The steps along a grid that is dense, has near neighbours, and reaches far out."""
    values = X[column].dropna().to_numpy(float)
    dense = np.linspace(values.min(), values.max(), 60)
    near = values[:20, None] * (1 + np.arange(-2, 3) * 1e-7)
    grid = np.sort(np.concatenate([dense, near.ravel(), FAR, -FAR]))
    return np.diff(curves(model, X[:rows], column, grid))


def assert_keeps_effects(model):
    X, _ = loans(40, seed=9)
    assert steps_along(model, X, "debt").max() <= 0 <= steps_along(model, X, "income").min()


def single(**options):
    options = {"n_members": 6, "random_state": 0, "n_jobs": 1} | options
    return EnsembleClassifier(**options).fit(*loans(200, seed=1))


@pytest.fixture(scope="module")
def model():
    return ICMClassifier(monotonic=EFFECTS, n_members=8, random_state=0).fit(*loans()).model_


def test_the_effects_hold_where_the_free_model_breaks_them(model, loan_model):
    X, y = loans(2000, seed=9)
    assert steps_along(loan_model, X, "debt").max() > 0.001
    assert_keeps_effects(model)
    free, constrained = (
        np.mean((each.predict_proba(X)[:, 1] - (y == "good")) ** 2) for each in (loan_model, model)
    )
    assert constrained < 1.05 * free


@pytest.mark.parametrize("representation", ["standard", "selected", "ranks", "bins", "raw"])
@pytest.mark.parametrize("solver", ["adam", "trees", "boosting"])
def test_each_learner_keeps_an_effect_that_the_rows_deny(representation, solver):
    quick = {"epochs": 10, "noise": 0, "column_decay": 0} if solver == "adam" else {}
    denied = {"debt": "good", "age": "good"}
    fitted = single(representation=representation, solver=solver, monotonic=denied, **quick).model_
    X, _ = loans(40, seed=9)
    assert steps_along(fitted, X, "debt").min() >= 0
    by_age = steps_along(fitted, X, "age")
    assert by_age.min() >= 0 and by_age.sum(axis=1).mean() > 0.02


def test_rounded_scores_never_let_a_probability_fall():
    scores = np.linspace(-3, 3, 2_000_001, dtype=np.float32)
    scores = np.sort(np.concatenate([scores, scores * 1e-3, scores * 15]))
    pairs = np.column_stack([np.zeros_like(scores), scores])
    assert np.diff(linked(pairs.T, "softmax", 1.0)[1]).min() < 0
    for step in rounding_steps(2):
        pairs = step.apply(pairs)
    first, second = linked(pairs.T, "softmax", 1.0)
    assert np.diff(first).max() <= 0 <= np.diff(second).min()


@pytest.mark.parametrize(
    "learner", [Networks((8,), log_link=True), Trees(40, 3, learning_rate=0.2, log_link=True)]
)
def test_a_value_keeps_its_effects_under_a_log_link(learner):
    X, y = prices(300)
    effects = {"age": "up", 2: "down"}  # the debt, whose true effect is a wave
    recipe = Recipe("standard", REPRESENTATIONS["standard"], learner)
    plan = Plan(lambda _: {"only": recipe}, n_members=6, seed=0, monotonic=effects)
    fitted = train_model(training_set(X, np.exp((y - 500) / 60), task=Regression), plan)
    assert fitted.monotonic.effects == {"age": "up", "debt": "down"}
    by_age = steps_along(fitted, X, "age")
    assert steps_along(fitted, X, "debt").max() <= 0 <= by_age.min() and by_age.sum() > 20


def test_the_effects_hold_in_every_situation():
    X, y = panel(range(30), range(12))
    fitted = (
        small(regression=True, n_members=8, monotonic={"price": "down"})
        .fit(X, y, groups="shop")
        .model_
    )
    rows, _ = panel([5, 40], [0, 1, 50], seed=1)
    assert set(fitted.decide(rows).situation) == {"known", "later", "new"}
    assert any(rule.levels for rule in fitted.row_rules)
    assert steps_along(fitted, rows, "price").max() <= 0


def test_a_time_with_an_effect_leaves_one_situation_and_no_seasons():
    X, y = panel(range(160), range(2))
    X = X.drop(columns="shop")
    weeks = np.arange(len(X)) // 2
    y = y + weeks / 20 + 3 * np.sin(weeks * 2 * np.pi / 52)
    estimator = small(regression=True, n_members=8, time="date", monotonic={"date": "up"})
    fitted = estimator.fit(X, y).model_
    assert list(fitted.rules) == ["later"]
    grid = (np.datetime64("2023-01-01") + 9 * np.arange(250)).astype(str)
    steps = np.diff(curves(fitted, X[:5], "date", grid))
    assert steps.min() >= 0 and steps.sum(axis=1).min() > 1


def test_a_measurement_that_names_the_entity_leaves_one_situation():
    X, y = panel(range(12), range(25))
    X = X.drop(columns="date").assign(shop=X.shop.str[1:].astype(float) * 1.37)
    estimator = small(regression=True, n_members=8, use=["shop"])
    assert "known" in estimator.fit(X, y, groups="shop").model_.rules
    fitted = estimator.set_params(monotonic={"shop": "up"}).fit(X, y, groups="shop").model_
    assert [rule.name for rule in fitted.row_rules] == ["new"]
    assert steps_along(fitted, X, "shop").min() >= 0


def test_the_effects_hold_beside_free_text():
    X, y = reviews(150)
    fitted = EnsembleClassifier(n_members=4, monotonic={"weight": "good"}, random_state=0).fit(X, y)
    assert steps_along(fitted.model_, X, "weight", rows=4).min() >= 0
    assert fitted.score(*reviews(100, seed=1)) > 0.75


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.calibrate(reject_rate=0.5),
        lambda model: model.calibrate(*loans(seed=2), reject_rate=0.3),
        lambda model: model.calibrate(*loans(seed=2), max_error=0.12),
        lambda model: model.calibrate(ensemble_reject_rate=0.3),
        lambda model: model.with_policy(order=model.policy.order[::-1]),
        lambda model: model.with_policy(ultimate="committee", costs={"bad": 5}),
        lambda model: model.remove("committee"),
    ],
)
def test_one_ensemble_answers_after_any_change(model, change):
    changed = change(model)
    assert set(changed.decide(loans(seed=3)[0]).winner) == {changed.policy.order[0]}
    assert_keeps_effects(changed)


def test_a_policy_that_hands_rows_over_is_refused(model):
    second = model.policy.order[1]
    for fields in (
        {"strategy": "wta"},
        {"strategy": "weighted"},
        {"ultimate": second},
        {"thresholds": {second: 1}},
    ):
        with pytest.raises(OptionError, match="rank 1 answers every row"):
            model.with_policy(**fields)
    with pytest.raises(OptionError, match="one or more of the policy's fields"):
        model.with_policy(hands_over=True)


def test_a_newcomer_must_show_the_effects(model, extra_model):
    X, y = loans(seed=2)
    foreign = from_sklearn(LogisticRegression().fit(X[["debt"]], y), X[["debt"]], y)
    partly = single(solver="boosting", monotonic={"debt": "bad"})
    opposite = single(solver="boosting", monotonic={"debt": "bad", "income": "bad", "age": "good"})
    for newcomer in (extra_model, foreign, partly, opposite):
        with pytest.raises(MismatchError, match="'new' cannot show that it keeps to them"):
            model.add("new", newcomer, X, y)


def test_a_monotonic_newcomer_answers_from_rank_one(model):
    X, y = loans(seed=2)
    newcomer = single(solver="boosting", monotonic=EFFECTS | {"age": "good"})
    waiting, effect = model.add_with_effect("new", newcomer, X, y)
    assert "takes no rows until it is moved to rank 1" in effect.notes[0]
    assert np.array_equal(waiting.predict_proba(X), model.predict_proba(X))
    assert waiting.quality.reject_rate == model.quality.reject_rate
    moved = waiting.with_policy(order=["new", *model.policy.order])
    for leading in (moved, model.add("new", newcomer, X, y, rank=1)):
        assert set(leading.decide(X).winner) == {"new"}
        assert_keeps_effects(leading)
    blind = EnsembleClassifier(solver="ridge", n_members=4).fit(X[["home", "age"]], y)
    assert "blind" in model.add("blind", blind).ensembles


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"dbet": "bad"}, "'dbet', which is not a column"),
        ({9: "bad"}, "9, which is not a column"),
        ({"home": "bad"}, "'home', which is read as text"),
        ({"debt": "up"}, "makes likelier: 'bad' or 'good'"),
        ({"debt": "bad", 2: "good"}, "names 'debt' twice"),
        ({"loan_id": "bad"}, "'loan_id', which is not among the inputs"),
        (["debt"], "an effect by column"),
    ],
)
def test_bad_effects_are_refused_by_name(effects, message):
    X, y = loans(60)
    with pytest.raises(OptionError, match=message):
        ICMClassifier(monotonic=effects).fit(X.assign(loan_id=range(60)), y)


def test_tasks_and_settings_that_cannot_be_monotonic_are_refused():
    X, y = loans(60)
    for estimator, data, message in (
        (ICMClassifier(), (X, np.arange(60) % 3), "there are 3 classes"),
        (ICMRegressor(), prices(60), "must be 'up' or 'down'"),
        (ICMClassifier(signal=True), waves(20), "not for signals"),
        (ICMClassifier(strategy="wta"), (X, y), "The strategy 'wta' cannot be used"),
        (EnsembleClassifier("sphered"), (X, y), "'sphered' cannot keep to"),
        (EnsembleClassifier(solver="ridge"), (X, y), "Use the solver trees"),
    ):
        with pytest.raises(OptionError, match=message):
            estimator.set_params(monotonic=EFFECTS).fit(*data)


def test_a_file_keeps_the_effects_and_is_refused_if_it_could_break_them(model, tmp_path):
    path = tmp_path / "model.demur"
    model.save(path)
    assert load(path).monotonic.effects == EFFECTS
    rule = replace(model.row_rule, policy=replace(model.policy, hands_over=True))
    for damaged in (
        replace(model, rules={"known": rule}),
        replace(model, predictor=replace(model.predictor, monotonic=Monotonic({"debt": "up"}))),
    ):
        damaged.save(path)
        with pytest.raises(ModelFileError):
            load(path)


def test_the_service_describes_and_keeps_the_effects(model, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "loans", model)
    with in_process(tmp_path) as client:  # which reads it from the registry
        description = client.get("/v1/models/loans").json()
        assert description["monotonic"]["effects"] == EFFECTS
        refusal = client.patch("/v1/admin/models/loans/policy", json={"strategy": "weighted"})
        assert "rank 1 answers every row" in refusal.json()["error"]
        rows = pd.concat([loans(1)[0]] * 50).assign(debt=np.linspace(-9, 9, 50))
        reply = client.post("/v1/models/loans/predict", json={"rows": records(rows)}).json()
    chances = [prediction["probabilities"]["bad"] for prediction in reply["predictions"]]
    assert np.diff(chances).min() >= 0 and chances[-1] - chances[0] > 0.5


def test_the_command_takes_effects_whose_names_hold_an_equals_sign(demur):
    X, y = loans(200)
    rows = X.rename(columns={"income": "pay=net"}).assign(label=np.where(y == "bad", "<=0", ">0"))
    rows.to_csv("loans.csv", index=False)
    train = "train loans.csv -o loans.demur --ensemble scaled --solver trees --members 6"
    out = demur(f"{train} --monotonic debt=<=0 --monotonic pay=net=>0").out
    assert "a higher 'debt' never makes '<=0' less likely" in out
    model = load("loans.demur")
    assert model.monotonic.effects == {"debt": "<=0", "pay=net": ">0"}
    assert steps_along(model, rows, "debt").max() <= 0 <= steps_along(model, rows, "pay=net").min()
    for effects, message in (
        ("debt", "takes COLUMN=EFFECT"),
        ("debt=up", "the class that a higher value makes likelier"),
        ("debt=>0 --monotonic debt=<=0", "names 'debt' twice"),
    ):
        assert message in str(demur(f"{train} --monotonic {effects}", fails=True).error)
