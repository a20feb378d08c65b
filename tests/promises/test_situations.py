"""Each row gets the promise, and the inputs, of its own situation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from demur import DependenceWarning, EnsembleRegressor
from demur.core.deciding.policy import CLOSED
from demur.core.deciding.situations import SITUATIONS
from demur.core.errors import ModelFileError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.promises.samples import dated, small
from tests.servers import in_process, upload

pytestmark = pytest.mark.filterwarnings("ignore", category=DependenceWarning)
LEVELS = np.random.default_rng(7).normal(0, 2, 5000)


def panel(shops, years, seed, entity="shop_id"):
    """Each shop has a level of its own, which no column shows."""
    rng = np.random.default_rng(seed)
    shop, year = (grid.ravel() for grid in np.meshgrid(shops, years, indexing="ij"))
    X = pd.DataFrame({entity: shop, "year": year, "x": rng.normal(size=len(shop))})
    X["z"] = rng.normal(size=len(shop))
    return X, LEVELS[shop] + X.x.to_numpy() + rng.normal(0, 0.5, len(shop))


def mixture(seed):
    """Rows of each situation, shuffled, with the situation that each should be found in."""
    parts = {
        "known": panel(range(120), range(2001, 2011), seed),
        "later": panel(range(120), range(2011, 2015), seed + 1),
        "new": panel(range(1000, 1400), range(2009, 2013), seed + 2),
    }
    X = pd.concat([X for X, _ in parts.values()], ignore_index=True)
    y = np.concatenate([y for _, y in parts.values()])
    situations = np.repeat(list(parts), [len(y) for _, y in parts.values()])
    order = np.random.default_rng(seed).permutation(len(y))
    return X.iloc[order], y[order], situations[order]


TRAINING = panel(range(120), range(2001, 2011), 0)


@pytest.fixture(scope="module")
def values():
    return small(True, n_members=15).fit(*TRAINING).model_


@pytest.fixture(scope="module")
def classes():
    X, y = TRAINING
    return small(n_members=15, reject_rate=0.2).fit(X, y > 0).model_


def test_a_row_is_told_by_its_entity_and_its_time(values):
    X, _, situations = mixture(1)
    assert list(values.rules) == ["new", "later", "known"]
    assert values.quality is values.rules["new"].quality
    assert values.decide(X).situation.tolist() == situations.tolist()
    assert {*values.decide(X.drop(columns="shop_id")).situation} == {"new"}
    assert {*values.decide(TRAINING[0].assign(year=np.nan)).situation} == {"later"}


@pytest.mark.parametrize("task", ["values", "classes"])
def test_each_situation_keeps_its_own_promise(task, request):
    model, (X, y, _) = request.getfixturevalue(task), mixture(2)
    found = model.evaluate(X, y if task == "values" else y > 0)
    for situation in SITUATIONS:
        promised, delivered = model.rules[situation].quality, found.situations[situation]
        lowest, highest = promised.ranges["accepted_error"]
        assert 0.6 * lowest - 0.01 < delivered.accepted_error < 1.1 * highest, situation
        assert delivered.reject_rate == pytest.approx(promised.reject_rate, abs=0.1), situation
        if task == "values":
            assert delivered.interval_coverage > promised.ranges["interval_coverage"][0] - 0.02
    errors = {name: quality.error for name, quality in found.situations.items()}
    assert max(errors["known"], errors["later"]) < 0.6 * errors["new"]


def test_a_row_gets_the_same_answer_alone_in_a_mixture_and_from_a_file(values):
    X = mixture(3)[0][:300]
    together, loaded = values.decide(X), read_model(to_bytes(values)).decide(X)
    alone = [values.decide(X[row : row + 1]) for row in range(40)]
    for field in ("value", "lower", "upper", "conf", "rejected", "winner", "situation"):
        expected = getattr(together, field)
        assert getattr(loaded, field).tolist() == expected.tolist()
        assert [getattr(decision, field)[0] for decision in alone] == expected[:40].tolist()
    assert not len(values.decide(X[:0]))


def test_the_registry_keeps_every_rule(values, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "shops", values)
    with in_process(tmp_path) as client:
        exported = client.get("/v1/admin/models/shops/versions/1/file")
    assert exported.content == to_bytes(values)


def test_a_persons_level_is_used_only_when_asked_for():
    X, y = panel(range(150), range(6), 0, entity="patient")
    X = X.drop(columns="year")
    probe = pd.DataFrame({"patient": np.arange(150), "x": 0.0, "z": 0.0})
    private = small(True, n_members=10).fit(X, y).model_
    assert len({*private.predict(probe)}) == 1 and {*private.decide(probe).situation} == {"known"}
    assert "would lower the squared error by 9" in " ".join(private.rules["known"].notes)
    allowed = small(True, n_members=10, use=["patient"]).fit(X, y).model_
    assert np.corrcoef(allowed.predict(probe), LEVELS[:150])[0, 1] > 0.95


def test_the_reject_rate_holds_in_each_situation_with_rows_and_without(classes):
    X, y, _ = mixture(4)
    for model in (classes.calibrate(reject_rate=0.4), classes.calibrate(X, reject_rate=0.4)):
        found = model.evaluate(*mixture(5)[:1]).situations
        assert [found[name].reject_rate for name in SITUATIONS] == pytest.approx([0.4] * 3, abs=0.1)
    assert len(classes.with_policy(strategy="wta").calibrate(X, y > 0, reject_rate=0.1).rules) == 3


def test_a_certificate_covers_its_situation_and_less_cautious_ones(classes):
    X, y = panel(range(120), range(2011, 2019), 6)
    certified = classes.calibrate(X, y > 0, max_error=0.12)
    assert [name for name, rule in certified.rules.items() if rule.certificate] == ["later"]
    X, y, situations = mixture(7)
    decision = certified.decide(X)
    assert {*decision.reason[situations == "new"]} == {"uncertified"}
    assert decision.rejected[situations == "new"].all()
    assert {*decision.rule_names()[situations != "new"]} == {"later"}
    assert np.mean((decision.label != (y > 0))[~decision.rejected]) < 0.12
    assert "uncertified" not in certified.calibrate(reject_rate=0.1).decide(X).reason


def test_training_certifies_the_situations_that_it_can():
    X, y = panel(range(120), range(2001, 2021), 0)
    model = small(n_members=15, max_error=0.1).fit(X, y > 0).model_
    assert [name for name, rule in model.rules.items() if rule.certificate] == ["later", "known"]
    X, y = panel(range(240), range(2018, 2024), 8)
    assert model.evaluate(X, y > 0).accepted_error < 0.1


def test_a_newcomer_earns_rows_only_in_the_situations_that_it_was_tried_in(values):
    X, y = panel(range(2000, 2300), [2005], 9)
    newcomer = EnsembleRegressor(solver="ridge", n_members=6).fit(X[["x"]], y)
    wider = values.add("line", newcomer, *panel(range(3000, 3300), [2011, 2012], 10))
    for name in ("later", "known"):
        assert wider.rules[name].policy.thresholds["line"] == CLOSED
        assert wider.rules[name].quality.error == values.rules[name].quality.error
    assert wider.calibrate(strategy="wta").rules["known"].policy.thresholds["line"] == CLOSED
    assert wider.with_policy(ultimate="line").rules["known"].quality is None
    rows = mixture(11)[0]
    narrower = read_model(to_bytes(wider.remove("line")))
    assert narrower.predict(rows).tolist() == values.predict(rows).tolist()


def test_a_trend_is_continued_and_the_baseline_is_the_earlier_mean():
    (X, y), (X_later, y_later) = dated(), dated(300, seed=1, start=450)
    model = small(True, n_members=12).fit(X, y).model_
    assert "trend is continued" in " ".join(model.rules["later"].notes)
    assert model.quality.baseline > 1.2 * y.std()
    found = model.evaluate(X_later, y_later)
    assert found.error < 0.6 and found.interval_coverage > 0.8  # holding the level gives 0.7
    assert model.evaluate(*dated(seed=2)).situations["known"].error < 0.55


def test_intervals_widen_with_the_horizon_of_a_random_walk():
    rng = np.random.default_rng(0)
    X, _ = panel(range(60), range(2001, 2031), 0)
    walks = rng.normal(size=(60, 30)).cumsum(axis=1).ravel()
    model = small(True, n_members=12).fit(X, walks).model_
    near, far = (model.decide(panel(range(60), [year], 1)[0]) for year in (2031, 2042))
    undated = model.decide(panel(range(60), [np.nan], 1)[0])
    assert np.median((undated.upper - undated.lower) / (near.upper - near.lower)) > 1.2
    assert np.median((far.upper - far.lower) / (near.upper - near.lower)) > 1.5


def test_a_forecast_leans_on_its_entitys_own_past_where_inputs_drift():
    rng = np.random.default_rng(0)
    X, _ = panel(range(50), range(2001, 2021), 0)
    X["price"] = np.exp(0.1 * (X.year - 2001)) * rng.lognormal(0, 0.05, len(X))
    walks = LEVELS[:50, None] + rng.normal(0, 0.2, (50, 20)).cumsum(axis=1)
    model = small(True, n_members=12).fit(X, walks.ravel()).model_
    assert "The recent mean of its own 'shop_id'" in " ".join(model.rules["later"].notes)
    next_year = panel(range(50), [2021], 1)[0].assign(price=30.0)
    assert np.sqrt(np.mean(np.square(model.predict(next_year) - walks[:, -1]))) < 0.5
    assert read_model(to_bytes(model)).predict(next_year) == pytest.approx(model.predict(next_year))


def test_levels_that_do_not_fit_the_entities_are_refused(values):
    rule = values.rules["known"]
    damaged = replace(rule, levels=replace(rule.levels, by_entity=rule.levels.by_entity[1:]))
    with pytest.raises(ModelFileError, match="each entity needs a level"):
        read_model(to_bytes(replace(values, rules=values.rules | {"known": damaged})))
