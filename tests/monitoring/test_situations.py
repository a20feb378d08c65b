"""Each row is logged, counted, queued and shadowed under the rule for its own situation."""

import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests.monitoring.conftest import accepted, exported, give, monitor, set_log, wrong_every
from tests.promises.samples import small
from tests.registry.states import serving
from tests.review.conftest import predict
from tests.samples import records
from tests.servers import upload


def orders(count, days, seed):
    """Return orders from so many days, in the order of their dates, and their labels."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(count, 3)), columns=[*"abc"])
    day = np.sort(rng.integers(days, size=count))
    X["date"] = (np.datetime64("2024-01-01") + day).astype(str)
    return X, np.where(X.a + X.b + 0.5 * rng.normal(size=count) > 0, "good", "bad")


@pytest.fixture(scope="module")
def dated_model():
    model = small(reject_rate=0.2).fit(*orders(1500, 300, 0), time="date").model_
    assert list(model.rules) == ["later", "known"]
    return model


@pytest.fixture
def shop(settings, dated_model):
    """The service, with "orders" live and its log on."""
    with serving(settings) as client:
        upload(client, "orders", dated_model)
        set_log(client, "orders", enabled=True)
        yield client


def test_each_situation_is_held_to_its_own_promise(shop, dated_model):
    X = orders(1200, 600, 1)[0].sample(frac=1, random_state=0)
    rows = records(X)
    answers = predict(shop, rows[:1], "orders") + predict(shop, rows[1:], "orders")
    decision = dated_model.decide(X)
    names = decision.rule_names()
    assert pd.read_csv(io.BytesIO(exported(shop, "orders"))).rule.tolist() == names.tolist()
    by_rule = {
        name: [answers[row] for row in np.flatnonzero(names == name)] for name in ("later", "known")
    }
    give(shop, wrong_every(by_rule["later"], 50) + wrong_every(by_rule["known"], 2), "orders")
    report = monitor(shop, "orders")
    assert report["status"] == "broken" and report["notes"][0].startswith("Rule 'known': ")
    assert report["rules"]["later"]["status"] == "holding"
    for name, count in Counter(names).items():
        of_rule, quality = report["rules"][name], dated_model.rules[name].quality
        assert of_rule["decisions"]["logged"] == of_rule["reject_rate"]["rows"] == count
        assert of_rule["reject_rate"]["estimate"] == decision.rejected[names == name].mean()
        assert of_rule["accepted_error"]["rows"] == len(accepted(by_rule[name]))
        assert of_rule["accepted_error"]["promised"] == quality.accepted_error


def test_a_rare_situation_with_no_outcomes_leaves_the_status_to_the_others(shop):
    X = orders(600, 600, 1)[0]
    predict(shop, records(X[:3]), "orders")
    give(shop, wrong_every(predict(shop, records(X[-250:]), "orders"), 50), "orders")
    report = monitor(shop, "orders")
    assert (report["status"], report["rules"]["known"]["status"]) == ("holding", "unknown")
    assert "Rule 'known': " in report["notes"][-1]


def test_rows_of_several_situations_are_queued_audited_and_shadowed(shop, dated_model):
    shop.put("/v1/admin/models/orders/queue", json={"enabled": True}).raise_for_status()
    set_log(shop, "orders", audit_rate=0.1)
    upload(shop, "orders", dated_model, activate=False)
    shop.put("/v1/admin/models/orders/shadow", json={"version": 2}).raise_for_status()
    answers = predict(shop, records(orders(200, 600, 2)[0]), "orders")
    assert all(answer["review_id"] for answer in answers if answer["rejected"])
    counts = shop.get("/v1/models/orders/shadow").raise_for_status().json()["counts"]
    assert counts["agree"] == len(accepted(answers)) == 200 - counts["both_reject"]


def test_groups_are_pooled_as_the_library_pools_them(shop, dated_model):
    X, groups = orders(60, 300, 3)[0], np.arange(60) // 3
    body = {"rows": records(X), "groups": groups.tolist()}
    answers = shop.post("/v1/models/orders/predict", json=body).json()["predictions"]
    expected = dated_model.decide(X, groups=groups)
    assert [answer["conf"] for answer in answers] == pytest.approx(expected.conf)
