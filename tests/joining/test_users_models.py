"""Boosters, imputers and text vectorisers convert in one call, and answer as they did."""

import gc
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from demur import from_sklearn
from demur.core.data.encoding import encode
from demur.core.datasets.training_set import training_set
from demur.core.ensembles.base import score_alone
from demur.core.ensembles.onnx import runtime
from demur.core.ensembles.onnx.importing import import_graphs
from demur.core.errors import OptionError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS = ["a", "b", "c"]
TOWNS = [f"town {n}" for n in range(12)]


def sample(seed, class_count=2, rows=300):
    """Return rows of numbers and categories, and their labels among `class_count` classes.

    If `class_count` is 0, the labels are amounts. Column c has missing values only for seeds
    above 1, so neither training (seed 0) nor conversion (seed 1) meets any.
    """
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.integers(-2, 3, rows) / 10})
    X["c"] = rng.normal(size=rows).round(1)
    town = rng.integers(12, size=rows)
    size = rng.choice([10, 20, 30], rows)
    score = X.a + 5 * X.b + X.c + (town % 3 == 0) + (size == 20) + rng.normal(size=rows) / 2
    X["town"] = pd.Categorical.from_codes(np.where(town == 7, -1, town), TOWNS)
    X["size"] = pd.Categorical(size)
    X.loc[(score > 1.5) & (rng.random(rows) < 0.3), "a"] = np.nan
    if seed > 1:
        X.loc[::9, "c"] = np.nan
    if not class_count:
        return X, np.exp(score / 3).to_numpy()
    return X, np.digitize(score, [0.5, 2][: class_count - 1])


def xgb(estimator_class=XGBClassifier, **options):
    """Return a small XGBoost estimator."""
    return estimator_class(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1} | options)


def lgbm(estimator_class=LGBMClassifier, **options):
    """Return a small LightGBM estimator, which splits on categories even with few rows."""
    small = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    return estimator_class(n_estimators=8, n_jobs=1, verbose=-1, **small, **options)


def cat(estimator_class=CatBoostClassifier, **options):
    """Return a small CatBoost estimator, which writes no files."""
    return estimator_class(
        iterations=8, depth=4, verbose=0, thread_count=1, allow_writing_files=False, **options
    )


def preprocessed(last_step, encoder=None, **options):
    """Return a pipeline that scales the numbers and encodes the town before `last_step`."""
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    columns = (StandardScaler(), NUMBERS), (encoder, ["town"])
    return make_pipeline(make_column_transformer(*columns, **options), last_step)


def assert_converts(estimator, class_count=2, columns=slice(None), answer=None):
    """Assert that the estimator, converted and read back from a file, keeps its answers.

    They are compared on rows that the conversion never saw. `answer` gives the expected ones for a
    model that lacks scikit-learn's methods.
    """
    X, y = sample(1, class_count)
    model = read_model(to_bytes(from_sklearn(estimator, X[columns], None if class_count else y)))
    X = sample(2, class_count)[0][columns]
    if answer is None:
        answer = estimator.predict_proba if class_count else estimator.predict
    expected = answer(X)
    converted_answers = model.predict_proba(X) if class_count else model.predict(X)
    np.testing.assert_allclose(converted_answers, expected, atol=2e-5)


class Case(NamedTuple):
    """A fitted estimator, and the `class_count` and columns of the sample that it was fitted on."""

    estimator: Any
    class_count: int
    columns: Any


def fitted(estimator, class_count=2, columns=slice(None), **options):
    """Fit the estimator on these columns of the first sample, passing `options` to `fit`."""
    X, y = sample(0, class_count)
    return Case(estimator.fit(X[columns], y, **options), class_count, columns)


def on_numbers(estimator, class_count=2, **options):
    """Fit the estimator on the numeric columns of the first sample."""
    return fitted(estimator, class_count, NUMBERS, **options)


def stopping_options(X, y):
    """Return options for `fit` with scrambled validation labels, so that it stops early."""
    return {"eval_set": [(X[NUMBERS], y[::-1])]}


# Each value fits its estimator when called, and returns a `Case`.
MODELS = {
    **{
        f"{make.__name__} {class_count}": lambda make=make, class_count=class_count: on_numbers(
            make(), class_count
        )
        for make in (xgb, lgbm, cat)
        for class_count in (2, 3)
    },
    **{
        f"{make.__name__} pipeline {sparse}": lambda make=make, sparse=sparse: fitted(
            preprocessed(make(), sparse_threshold=sparse)
        )
        for make in (xgb, lgbm, cat)
        for sparse in (0, 1)
    },
    "xgb amount": lambda: on_numbers(xgb(XGBRegressor), 0),
    "xgb gamma": lambda: on_numbers(xgb(XGBRegressor, objective="reg:gamma"), 0),
    "xgb dart": lambda: on_numbers(xgb(booster="dart", rate_drop=0.5)),
    "xgb forest": lambda: on_numbers(xgb(xgboost.XGBRFClassifier), 3),
    "xgb missing": lambda: on_numbers(xgb(missing=0.1)),
    "xgb stopped": lambda: on_numbers(
        xgb(early_stopping_rounds=2), verbose=0, **stopping_options(*sample(3))
    ),
    "xgb categories": lambda: fitted(xgb(enable_categorical=True), 3),
    "lgbm amount": lambda: on_numbers(lgbm(LGBMRegressor), 0),
    "lgbm poisson": lambda: on_numbers(lgbm(LGBMRegressor, objective="poisson"), 0),
    "lgbm forest": lambda: on_numbers(lgbm(boosting_type="rf", subsample=0.5, subsample_freq=1)),
    "lgbm zeros": lambda: on_numbers(lgbm(zero_as_missing=True, sigmoid=0.5)),
    "lgbm stopped": lambda: on_numbers(
        lgbm(early_stopping_round=2), **stopping_options(*sample(3))
    ),
    "lgbm categories": lambda: fitted(lgbm(), 3),
    "lgbm codes": lambda: fitted(
        preprocessed(lgbm(), OrdinalEncoder()), lgbmclassifier__categorical_feature=[3]
    ),
    "cat amount": lambda: on_numbers(cat(CatBoostRegressor), 0),
    "cat poisson": lambda: on_numbers(cat(CatBoostRegressor, loss_function="Poisson"), 0),
    "cat by leaves": lambda: on_numbers(cat(grow_policy="Lossguide", nan_mode="Max"), 3),
    "search": lambda: fitted(GridSearchCV(lgbm(), {"num_leaves": [4, 8]}, cv=2)),
    "vote": lambda: on_numbers(
        VotingClassifier([("x", xgb()), ("l", lgbm()), ("c", cat())], voting="soft")
    ),
    "stack": lambda: on_numbers(StackingClassifier([("x", xgb()), ("l", lgbm())], cv=2), 3),
    "stack with a forest": lambda: on_numbers(
        StackingClassifier([("f", RandomForestClassifier(4)), ("l", lgbm())], cv=2)
    ),
    **{
        f"calibrated {make.__name__}": lambda make=make: on_numbers(
            CalibratedClassifierCV(make(), cv=2)
        )
        for make in (xgb, lgbm, cat)
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_a_booster_answers_as_it_did(name):
    case = MODELS[name]()
    assert_converts(case.estimator, case.class_count, case.columns)


def test_float32_cells_are_scaled_as_they_were_before_a_cut_at_their_own_value():
    X, y = sample(0)
    X = X[NUMBERS].to_numpy(np.float32)
    estimator = make_pipeline(StandardScaler(), xgb(n_estimators=40)).fit(X, y)
    converted_answers = from_sklearn(estimator, X).predict_proba(X)
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("class_count", [0, 3])
def test_a_booster_from_its_librarys_train_function_answers_as_it_did(class_count):
    X, y = sample(0, class_count)
    parameters = {"objective": "multiclass", "num_class": 3} if class_count else {}
    booster = lightgbm.train(
        parameters | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 5
    )
    assert_converts(booster, class_count, answer=booster.predict)

    def matrix(X, y=None):
        return xgboost.DMatrix(X, y, enable_categorical=True)

    parameters = {"objective": "multi:softprob", "num_class": 3} if class_count else {}
    xgb_booster = xgboost.train(parameters | {"nthread": 1}, matrix(X, y), 5)
    assert_converts(xgb_booster, class_count, answer=lambda X: xgb_booster.predict(matrix(X)))


@pytest.mark.parametrize("make", [lgbm, lambda: xgb(enable_categorical=True)])
@pytest.mark.parametrize("names", [TOWNS, [f"Köln {n:03d} {n**3}" for n in range(12)]])
def test_a_category_that_the_conversion_never_saw_keeps_its_meaning(make, names):
    X, y = sample(0)
    X["town"] = X.town.cat.rename_categories(names)
    estimator = make().fit(X, y)
    model = from_sklearn(estimator, X[X.town != names[3]])
    converted_answers, _ = score_alone(model.ensembles["sklearn"], model.schema)(
        encode(model.schema, X)
    )
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-5)


def test_what_onnx_cannot_express_is_named():
    X, y = sample(0)
    with pytest.raises(OptionError, match="ONNX cannot express CatBoost's own categories"):
        from_sklearn(cat(cat_features=["size"]).fit(X[["a", "size"]], y), X[["a", "size"]])
    passing = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    with pytest.raises(OptionError, match="type category through a pipeline"):
        from_sklearn(make_pipeline(passing.set_output(transform="pandas"), lgbm()).fit(X, y), X)


@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(add_indicator=True),
        SimpleImputer(strategy="median"),
    ],
)
def test_imputers_with_indicators_and_empty_columns(imputer):
    X, y = sample(2)
    X = X.assign(town=X.town.astype(object), empty=np.nan)
    words = SimpleImputer(strategy="most_frequent", add_indicator=True)
    X.loc[5, NUMBERS] = np.nan
    columns = (imputer, [*NUMBERS, "empty"]), (make_pipeline(words, OneHotEncoder()), ["town"])
    estimator = make_pipeline(make_column_transformer(*columns), LogisticRegression()).fit(X, y)
    converted_answers = from_sklearn(estimator, X).predict_proba(X)
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-4)


def test_text_that_looks_like_a_time_stays_the_estimators_category():
    X = pd.DataFrame(
        {"slot": ["9:00", "13:30", "17:00"] * 20, "month": ["2024-01", "2024-02"] * 30}
    )
    estimator = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, X.slot == "9:00")
    converted_answers = from_sklearn(estimator, X).predict_proba(X)
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-5)


def test_tf_idf_needs_no_locale_and_lowers_every_letter():
    rng = np.random.default_rng(0)
    words = ["Ärger", "ärger", "Refund", "late", "THANKS", "a"]
    X = pd.DataFrame({"note": [" ".join(rng.choice(words, 4)) for _ in range(200)]})
    vectorised = make_column_transformer((TfidfVectorizer(ngram_range=(1, 2)), "note"))
    estimator = make_pipeline(vectorised, LogisticRegression()).fit(X, X.note.str.contains("rger"))
    converted_answers = from_sklearn(estimator, X).predict_proba(X)
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-5)
    for last_step in (LogisticRegression(), xgb()):
        bare = make_pipeline(TfidfVectorizer(), last_step).fit(X.note, X.note.str.contains("rger"))
        converted_answers = from_sklearn(bare, X.note).predict_proba(X)
        np.testing.assert_allclose(converted_answers, bare.predict_proba(X.note), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_default_export_with_its_zipmap_is_read_in_either_precision(dtype):
    X, y = sample(0, 3)
    X = X[["b", "c"]].to_numpy(dtype)
    estimator = LogisticRegression().fit(X, y)
    data = training_set(X, y)
    ensemble, _ = import_graphs(
        [to_onnx(estimator, X).SerializeToString()], data.schema, data.target
    )
    converted_answers, _ = score_alone(ensemble, data.schema)(encode(data.schema, X))
    np.testing.assert_allclose(converted_answers, estimator.predict_proba(X), atol=1e-6)


def test_versions_share_a_graphs_session_until_the_last_one_goes():
    X = sample(1)[0][NUMBERS]
    content = to_bytes(from_sklearn(on_numbers(lgbm(max_depth=2)).estimator, X))
    gc.collect()
    before = len(runtime._LOADED_GRAPHS)
    versions = [read_model(content).calibrate(reject_rate=n / 10) for n in range(1, 5)]
    assert len({version.decide(X).rejected.sum() for version in versions}) == 4
    assert len(runtime._LOADED_GRAPHS) == before + 1
    versions.clear()
    gc.collect()
    assert len(runtime._LOADED_GRAPHS) == before
