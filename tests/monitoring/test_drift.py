"""The reference in the model, the test, and the counts of all workers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from demur.core.analysis.drift import count_rows, measure_drift
from demur.core.data.encoding import encode
from demur.core.data.histograms import by_column
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import training_set
from demur.core.errors import ModelFileError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from demur.core.training.histograms import fit_histograms
from tests.altered import with_predictor
from tests.monitoring.conftest import monitor
from tests.promises.samples import small
from tests.registry.states import serving
from tests.review.conftest import predict
from tests.samples import loans, records, reviews, waves
from tests.servers import upload


def mixed(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "normal": rng.normal(size=rows),
            "skewed": rng.lognormal(0, 2, rows),
            "flag": (rng.random(rows) < 0.05) * 1.0,
            "mostly_zero": rng.exponential(size=rows) * (rng.random(rows) < 0.2),
            "mostly_missing": np.where(rng.random(rows) < 0.3, rng.normal(size=rows), np.nan),
            "town": [f"t{n}" for n in rng.zipf(1.3, rows)],
        }
    )


def fitted(X, **hints):
    data = training_set(X, np.arange(len(X)) % 2, hints=SplitOptions(independent=True, **hints))
    return fit_histograms(data), data.schema


def drifted(reference, schema, X):
    flags = measure_drift(
        reference, schema, reference.count(schema, encode(schema, X).cells)
    ).drifted
    return {name for name, flag in zip(reference.names(schema), flags, strict=True) if flag}


def named(report):
    return {one["column"] for one in report["drift"] if one["drifted"]}


def test_counts_are_numpys_and_no_edge_is_a_rows_value():
    X = mixed(400, 0)
    reference, _ = fitted(X)
    for name, edges, counts in zip(X, reference.edges, by_column(reference.counts), strict=True):
        if name != "town":
            bins = np.bincount(np.digitize(X[name].dropna(), edges), minlength=21)
            assert counts.tolist() == [*bins, X[name].isna().sum()]
            assert not np.isin(edges, X[name]).any()


@pytest.mark.parametrize("rows", [40, 1000])
def test_unchanged_rows_seldom_drift_even_if_they_are_sent_again_and_again(rows):
    alarms = []
    for seed in range(30):
        reference = fitted(mixed(rows, seed))
        repeated = mixed(50, seed + 200).sample(1000, replace=True, random_state=0)
        alarms += [drifted(*reference, X) for X in (mixed(1000, seed + 100), repeated)]
    assert sum(map(bool, alarms)) <= 3


def test_each_kind_of_change_is_named_and_a_small_one_is_not():
    reference, X = fitted(mixed(2000, 0)), mixed(2000, 1)
    for name in X.columns[:-1]:
        assert drifted(*reference, X.assign(**{name: X[name] + X[name].std() / 2})) == {name}
    assert drifted(*reference, X.assign(normal=X.normal * 2.5)) == {"normal"}
    assert drifted(*reference, X.assign(normal=X.normal.mask(X.index < 400))) == {"normal"}
    assert drifted(*reference, X.assign(town=X.town.replace("t1", "new"))) == {"town"}
    assert "normal" in drifted(*reference, X.iloc[[0] * 2000])
    assert drifted(*reference, X.astype({"flag": "float32", "mostly_zero": "float32"})) == set()
    X = mixed(20_000, 2)
    assert drifted(*fitted(mixed(20_000, 3)), X.assign(normal=X.normal + 0.1)) == set()


@pytest.mark.parametrize("categories", [300, 1500])
def test_many_categories_drift_when_they_are_new_and_not_for_being_rare(categories):
    def shops(prefix, seed):
        rng = np.random.default_rng(seed)
        names = [f"{prefix}{number}" for number in rng.integers(categories, size=3000)]
        return pd.DataFrame({"shop": names, "amount": rng.normal(size=3000)})

    reference, schema = fitted(shops("s", 0), inputs=["shop"])
    assert drifted(reference, schema, shops("s", 1)) == set()
    assert drifted(reference, schema, shops("new", 1)) == {"shop"}


def test_a_word_among_numbers_is_neither_missing_nor_high():
    def rain(seed, trace, gaps):
        rng = np.random.default_rng(seed)
        amounts, draws = rng.exponential(size=2000).round(2).astype(object), rng.random(2000)
        amounts[draws < trace + gaps] = None
        amounts[draws < trace] = "T"
        return pd.DataFrame({"rain": amounts, "wind": rng.normal(size=2000)})

    reference, schema = fitted(rain(0, 0.3, 0))
    assert drifted(reference, schema, rain(1, 0.3, 0)) == set()
    assert drifted(reference, schema, rain(1, 0, 0.3)) == {"rain"}
    drift = measure_drift(
        reference, schema, reference.count(schema, encode(schema, rain(1, 0.7, 0)).cells)
    )
    assert drift.drifted[0] and not drift.missing.any()


def test_free_text_drifts_by_its_share_of_unknown_words(client):
    def with_rare_words(seed, count):
        X, y = reviews(600, seed)
        rare = np.random.default_rng(seed).choice(list("abcdefghij"), (len(X), count, 4))
        return X.assign(review=X.review + [" " + " ".join(map("".join, row)) for row in rare]), y

    model = small().fit(*with_rare_words(0, 2)).model_
    usual = count_rows(model, encode(model.schema, with_rare_words(1, 2)[0]))
    assert not measure_drift(model.histograms, model.schema, usual).drifted.any()
    upload(client, "reviews", model)
    predict(client, records(with_rare_words(1, 5)[0]), "reviews")
    report = monitor(client, "reviews")
    assert named(report) == {"review"} and report["drift"][0]["shift"] == "higher"


def test_rows_in_groups_count_for_less_and_the_time_is_not_watched():
    def visits(seed, people):
        rng = np.random.default_rng(seed)
        own = rng.normal(size=(people, 4)).repeat(20, axis=0) + rng.normal(0, 0.1, (20 * people, 4))
        return pd.DataFrame(own).add_prefix("x")

    def alarms(**hints):
        return sum(
            bool(drifted(*fitted(visits(s, 40), **hints), visits(s + 50, 75))) for s in range(20)
        )

    assert alarms() > 10 and alarms(groups=np.arange(800) // 20) <= 1
    reference, schema = fitted(visits(0, 5).assign(week=np.arange(100)), time="week")
    assert reference.names(schema) == ["x0", "x1", "x2", "x3"]


def test_a_damaged_reference_is_refused(loan_model):
    own = loan_model.histograms
    for change in (
        {"columns": own.columns + 1},
        {"edges": own.edges[:, :3]},
        {"counts": own.counts * 0},
    ):
        with pytest.raises(ModelFileError):
            read_model(to_bytes(with_predictor(loan_model, histograms=replace(own, **change))))


def test_the_latest_rows_of_all_replicas_count_and_each_version_has_its_own(settings, loan_model):
    X = loans(5000, seed=4)[0]
    shifted = records(X.assign(debt=X.debt + 0.5))
    with serving(settings) as first, serving(settings) as second:
        upload(first, "loans", loan_model)
        predict(first, records(X))
        assert named(monitor(first)) == set() and len(monitor(second)["drift"]) == 4
        for at in range(0, 2000, 100):
            predict((first, second)[at % 200 > 0], shifted[at : at + 100])
        monitor(second)
        found = monitor(first)
        assert named(found) == {"debt"} and found["drift"][0]["shift"] == "higher"
        assert found["reject_rate"]["rows"] == 7000
        assert (
            'demur_drift_distance{column="debt",model="loans",version="1"}'
            in first.get("/metrics").text
        )
        first.post("/v1/admin/models/loans/calibrate", json={"reject_rate": 0.4}).raise_for_status()
        predict(first, records(X[:1000]))
        found = monitor(first)
        assert named(found) == set() and abs(found["reject_rate"]["estimate"] - 0.4) < 0.1
    with serving(settings) as restarted:
        assert named(monitor(restarted, "loans@1")) == {"debt"}


def test_a_signal_is_watched_by_its_summaries(client, wave_model):
    upload(client, "waves", wave_model)
    predict(client, (2 * waves(100, seed=1)[0]).tolist(), "waves")
    assert "amplitude of the trace" in named(monitor(client, "waves"))


def test_an_older_model_says_that_it_has_no_reference(client, loan_model):
    upload(client, "old", with_predictor(loan_model, histograms=None))
    predict(client, records(loans(50)[0]), "old")
    found = monitor(client, "old")
    assert found["drift"] == [] and "no reference" in found["drift_window"]["note"]
    assert found["reject_rate"]["rows"] == 50
