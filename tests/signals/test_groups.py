"""One decision for a group of rows."""

import numpy as np
import pandas as pd
import pytest

from demur import load
from demur.core.errors import InputError
from tests.cli.conftest import demur  # noqa: F401
from tests.promises.samples import small
from tests.samples import loans, records
from tests.servers import in_process, upload

# ruff: noqa: F811


def replicates(samples, seed):
    """Four noisy measurements of each sample."""
    rng = np.random.default_rng(seed)
    truth, sample = rng.normal(size=(samples, 3)), rng.permutation(np.repeat(np.arange(samples), 4))
    X = pd.DataFrame(truth[sample] + 0.7 * rng.normal(size=(len(sample), 3)), columns=[*"abc"])
    return X.assign(tube=[f"s{seed}-{k}" for k in sample]), (truth[:, 0] + truth[:, 1])[sample]


(X, VALUES), (NEW, TRUTH) = replicates(400, 0), replicates(1500, 1)


@pytest.fixture(scope="module")
def model():
    return small(reject_rate=0.2).fit(X, VALUES > 0, groups="tube").model_


def test_the_groups_own_figures_come_true(model):
    promised = model.per_group.quality
    found = model.evaluate(NEW, TRUTH > 0, per_group=True)
    assert (found.rows, promised.rows) == (1500, 400)
    assert found.reject_rate == pytest.approx(0.2, abs=0.06)
    assert found.accepted_error == pytest.approx(promised.accepted_error, abs=0.03)
    assert promised.accepted_error < 0.6 * model.quality.accepted_error


def test_intervals_of_groups_cover():
    model = small(regression=True).fit(X, VALUES, groups="tube").model_
    found = model.evaluate(NEW, TRUTH, per_group=True)
    assert found.interval_coverage == pytest.approx(0.9, abs=0.04)


def test_pooling_is_the_mean_and_the_total_variance_of_the_rows(model):
    rows, groups = NEW[:5], np.array([7, 3, 7, 3, 7])
    pooled, alone = model.decide(rows, groups=groups), model.decide(rows, groups=np.arange(5))
    assert (pooled.group.tolist(), pooled.rows.tolist()) == ([7, 3], [3, 2])
    assert {*pooled.winner, *alone.winner} == {"committee"}
    own = alone.probabilities[groups == 7]
    assert pooled.probabilities[0] == pytest.approx(own.mean(axis=0))
    between = np.var(own[:, 0] - own[:, 1])
    assert pooled.variance[0] == pytest.approx(alone.variance[groups == 7].mean() + between, 1e-5)


def test_rows_that_disagree_are_rejected_and_an_unfamiliar_one_is_left_out(model):
    sure, opposed, odd = [1.5, 1.5, 0], [-1.5, -1.5, 0], [-1e6, -1e6, 0]
    d = model.decide([sure, opposed, sure, odd, odd], groups=[*"aabbc"])
    assert d.reason.tolist() == ["low_conf", None, "unfamiliar"] and d.left_out == {1: [3]}


def test_a_model_with_no_groups_keeps_its_thresholds_and_promises_nothing(loan_model):
    rows = loans(50, 3)[0]
    assert loan_model.per_group.quality is None
    singly = loan_model.decide(rows, groups=np.arange(50))
    assert np.mean(singly.rejected == loan_model.decide(rows).rejected) > 0.9


def test_groups_are_certified_where_rows_cannot_be(model, tmp_path):
    model.calibrate(NEW, TRUTH > 0, max_error=0.04, per_group=True).save(tmp_path / "m")
    strict, (rows, truth) = load(tmp_path / "m"), replicates(3000, 2)
    assert strict.certificate is None and strict.per_group.certificate.quality.rows == 1500
    assert strict.evaluate(rows, truth > 0, per_group=True).accepted_error < 0.045
    assert strict.calibrate(reject_rate=0.1).per_group.certificate is None
    with pytest.raises(InputError, match="trained on"):
        model.calibrate(X, VALUES > 0, max_error=0.04, per_group=True)


def test_every_interface_gives_the_same_groups(model, demur, tmp_path):
    rows = NEW.sort_values("tube")[:40].sample(frac=1, random_state=0)
    expected = model.decide(rows, groups="tube")
    model.save("m")
    rows.to_csv("r.csv", index=False)
    demur("predict m r.csv --per tube -o out.csv")
    written = pd.read_csv("out.csv")
    assert written.group.tolist() == expected.group.tolist() and set(written.rows) == {4}
    assert written.conf.to_numpy() == pytest.approx(expected.conf, 1e-5)
    with in_process(tmp_path) as client:
        upload(client, "m", model.calibrate(reject_rate=0.2, per_group=True))
        route, body = "/v1/models/m/predict", {"rows": records(rows)}
        csv = {"content": rows.to_csv(index=False), "headers": {"content-type": "text/csv"}}
        for reply in (
            client.post(f"{route}?per=tube&explain=true", json=body),
            client.post(route, json=body | {"groups": rows.tube.tolist()}),
            client.post(f"{route}?per=tube", **csv),
        ):
            found = pd.DataFrame(reply.json()["predictions"])
            assert found.group.tolist() == expected.group.tolist()
            assert found.conf.to_numpy() == pytest.approx(expected.conf)
        inputs = [
            {"name": name, "shape": [40, 1], "data": rows[name].tolist()}
            | {"datatype": "BYTES" if name == "tube" else "FP64"}
            for name in rows
        ]
        reply = client.post(
            "/v2/models/m/infer", json={"inputs": inputs, "parameters": {"per": "tube"}}
        )
        outputs = {one["name"]: one["data"] for one in reply.json()["outputs"]}
        assert outputs["conf"] == pytest.approx(expected.conf) and outputs["rows"] == [4] * 10
        assert "no column 'x'" in client.post(f"{route}?per=x", json=body).text
        assert client.post(route, json=body | {"groups": [1]}).status_code == 422
        assert client.post(route, json={"rows": [], "groups": []}).json()["predictions"] == []


def test_a_rejected_group_is_one_review_and_one_logged_decision(model, tmp_path):
    with in_process(tmp_path) as client:
        upload(client, "m", model)
        for switch in ("queue", "log"):
            client.put(f"/v1/admin/models/m/{switch}", json={"enabled": True}).raise_for_status()
        body = {"rows": [[1.5, 1.5, 0], [-1.5, -1.5, 0]], "groups": [17, 17]}
        (found,) = client.post("/v1/models/m/predict", json=body).json()["predictions"]
        review = client.get(f"/v1/reviews/{found['review_id']}").json()
    assert found["group"] == 17 and found["decision_id"]
    assert review["key"] == "17" and [row["a"] for row in review["group_rows"]] == [1.5, -1.5]
