import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import check_estimator

from demur import EnsembleClassifier, EnsembleRegressor, ICMClassifier, ICMRegressor, load
from demur.core.errors import InputError, OptionError
from demur.core.training.bootstraps import draw_replicas
from tests.samples import loans, records

RESAMPLED = {"check_sample_weight_equivalence_on_dense_data": "repeated rows make other replicas"}


def quick(**settings):
    return EnsembleClassifier(
        **{"n_members": 8, "noise": 0.1, "epochs": 20, "random_state": 0} | settings
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "kind",
    [
        EnsembleClassifier,
        EnsembleRegressor,
        # These train every default ensemble.
        pytest.param(ICMClassifier, marks=pytest.mark.system),
        pytest.param(ICMRegressor, marks=pytest.mark.system),
    ],
)
def test_scikit_learns_checks(kind):
    estimator = kind(n_members=5, n_jobs=1)
    if kind is ICMRegressor:  # the default ensembles take a minute here
        solvers = ("ridge", "boosting")
        estimator.set_params(ensembles=[(one, EnsembleRegressor(solver=one)) for one in solvers])
    results = check_estimator(estimator, expected_failed_checks=RESAMPLED)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_one_seed_gives_one_model_for_any_n_jobs_and_any_kind_of_table():
    X, y = loans(200)

    def digest(X, seed=0, n_jobs=1):
        return ICMClassifier(n_members=8, random_state=seed, n_jobs=n_jobs).fit(X, y).model_.digest

    one = digest(X)
    assert one == digest(X, n_jobs=3) == digest(pl.DataFrame(records(X))) == digest(records(X))
    assert one != digest(X, seed=1)


@pytest.mark.parametrize("labels", [("01", "1"), (-1, 1), (False, True), (0.5, 2.0), ("NA", "no")])
def test_labels_keep_their_value_and_type(tmp_path, labels):
    X, y = loans(200)
    given = [labels[flag] for flag in (y == "good").tolist()]
    quick().fit(X, given).save(tmp_path / "m.demur")
    guesses = load(tmp_path / "m.demur").predict(X).tolist()
    assert {(type(g), g) for g in guesses} == {(type(label), label) for label in labels}
    assert np.mean([a == b for a, b in zip(guesses, given, strict=True)]) > 0.75


def test_shuffled_labels_on_wide_data_report_chance():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(240, 2000))).add_prefix("x")
    X["code"] = rng.integers(80, size=240).astype(str)
    X["code"] = "c" + X["code"]
    quality = ICMClassifier(n_members=15, random_state=0).fit(X, np.arange(240) % 2).model_.quality
    assert min(one.error for one in quality.ensembles.values()) > 0.4


def test_many_valued_text_is_learned():
    rng = np.random.default_rng(0)
    codes, effect = rng.integers(300, size=4000), rng.random(300) < 0.5
    X, y = pd.DataFrame({"town": [f"t{code}" for code in codes]}), effect[codes]
    assert quick().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.95


def test_groups_keep_repeated_rows_from_flattering_the_error():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(100), 4)
    X, y = rng.normal(size=(100, 20))[patient], patient % 2
    errors = [
        EnsembleClassifier(solver="trees", n_members=15, independent=True, random_state=0)
        .fit(X, y, groups=g)
        .model_.quality.error
        for g in (None, patient)
    ]
    assert errors[0] < 0.2 < 0.35 < errors[1]


def test_replicas_draw_with_replacement_and_leave_rows_out():
    counts = draw_replicas(np.arange(1000), 30, np.random.default_rng(0))
    assert (counts.sum(axis=1) == 1000).all() and counts.max() > 2
    assert np.mean(counts == 0) == pytest.approx(1 / np.e, abs=0.02)


def test_two_members_are_enough_for_a_reject_rate():
    model = ICMClassifier(n_members=2, reject_rate=0.2, random_state=0).fit(*loans())
    assert model.decide(loans(2000, seed=1)[0]).rejected.mean() == pytest.approx(0.2, abs=0.1)


def test_sample_weights_count():
    X, y = loans(300)
    plain, tilted = (
        quick().fit(X, y, sample_weight=w).predict(X) for w in (None, np.where(y == "bad", 20, 1))
    )
    assert np.mean(tilted == "bad") > np.mean(plain == "bad") + 0.1


def test_the_search_chooses_noise_by_the_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))

    def noise(y):
        fitted = EnsembleClassifier(random_state=0).fit(X, y)
        return fitted.model_.ensembles["standard"].settings["noise"]

    assert noise(X[:, 0] > 0) == 0 < noise(X.sum(axis=1) + 6 * rng.normal(size=300) > 0)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((30, 3)), np.arange(30) % 2),
        (np.full((30, 2), np.nan), np.arange(30) % 2),
        (np.arange(60.0).reshape(30, 2), np.minimum(np.arange(30), 2)),
        (np.arange(60.0).reshape(30, 2) * 1e90, np.arange(30) > 14),
        (np.eye(2), [0, 1]),
        ([[f"id{i}"] for i in range(40)], np.arange(40) % 2),
    ],
    ids=["constant", "all gaps", "one-row classes", "huge", "two rows", "all distinct text"],
)
def test_degenerate_tables_still_give_a_sound_model(tmp_path, X, y):
    ICMClassifier(n_members=8, random_state=0).fit(X, y).save(tmp_path / "m.demur")
    assert np.allclose(load(tmp_path / "m.demur").predict_proba(X).sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize(
    ("X", "y", "words"),
    [
        ([[1.0], [2.0]], ["a", "a"], "one class"),
        ([[1.0], [np.inf]], ["a", "b"], "Row 2, column 'x0'"),
        ([[1.0], [2.0, 3.0]], ["a", "b"], "Row 2 has 2 values"),
        ([[1.0], [2.0]], ["a", None], "Row 2 has no label"),
        ([[1.0], [2.0]], ["a", 1], "int and str"),
        ([[1.0], [2.0]], ["a"], "2 rows"),
    ],
)
def test_bad_training_data_is_named(X, y, words):
    with pytest.raises(InputError, match=words):
        ICMClassifier().fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        ICMClassifier(reject_rate=10),
        ICMClassifier(strategy="best"),
        ICMClassifier(costs={"bad": -1}),
        ICMClassifier(n_members=0),
        ICMClassifier(n_members=1, reject_rate=0.1),
        ICMClassifier(ensembles=[("committee", EnsembleClassifier())]),
        EnsembleClassifier(hidden=(0,)),
        EnsembleClassifier(noise=-1),
        EnsembleClassifier(representation="magic"),
    ],
    ids=repr,
)
def test_bad_settings_are_refused(estimator):
    with pytest.raises(OptionError):
        estimator.fit(*loans(50))


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "trees", "hidden": (8,)},
        {"solver": "trees", "learning_rate": 0.1},
        {"solver": "boosting", "noise": 0.2},
        {"solver": "ridge", "epochs": 5},
        {"solver": "bfgs", "batch_size": 8},
        {"penalty_weight": 3},
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(settings):
    with pytest.raises(OptionError, match=f"{list(settings)[-1]} has no effect"):
        EnsembleClassifier(**settings).fit(*loans(60))
