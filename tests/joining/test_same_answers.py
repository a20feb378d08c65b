"""A converted model answers as the user's own object does on any row, or is refused by name."""

import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from demur import from_sklearn
from demur.app.tables.reading import read_upload
from demur.core.errors import MismatchError, OptionError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.joining.test_users_models import NUMBERS, cat, lgbm, sample, xgb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"verbose": -1, "num_threads": 1}
REGIONS = ["NA", "EU", "eu", " EU", "null", "?", "1.0", "1"]


def converted(*arguments, **options):
    """Return the converted model as it is read back from its file."""
    return read_model(to_bytes(from_sklearn(*arguments, **options)))


def numbers(seed, class_count=2):
    X, y = sample(seed, class_count)
    return X[NUMBERS], y


def test_values_beyond_the_samples_ends_are_not_clipped():
    X = np.random.default_rng(0).normal(size=(300, 2))
    estimator = LinearRegression().fit(X, X[:, 0] + 1)
    model = converted(estimator, X, (X[:, 0] + 1).clip(0, 2))
    assert estimator.predict(X).min() < -1
    np.testing.assert_allclose(model.predict(X), estimator.predict(X), atol=1e-5)


def test_a_number_that_looks_like_a_gap_code_stays_a_number():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    X = X.assign(a=X.a.mask(X.index < 40, -9999), flag=X.index % 2)
    y = X.a + X.b + X.flag
    estimator = LinearRegression().fit(X[["a", "b"]], y)
    model = converted(estimator, X[["a", "b", "flag"]], y, time="flag")
    np.testing.assert_allclose(model.predict(X), estimator.predict(X[["a", "b"]]), atol=0.01)


def test_a_bare_booster_that_stopped_early_keeps_all_its_trees():
    X, y = numbers(0)
    options = {"evals": [(xgboost.DMatrix(X, y[::-1]), "scrambled")], "verbose_eval": False}
    parameters = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(X, y), early_stopping_rounds=5, **options)
    new, _ = numbers(2)
    answers = converted(booster, numbers(1)[0]).predict_proba(new)[:, 1]
    np.testing.assert_allclose(answers, booster.predict(xgboost.DMatrix(new)), atol=1e-5)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()


def regions(seed, rows=400):
    """Return rows in which every spelling of a region, and a missing one, has its own effect."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(-1, len(REGIONS), rows)
    X = pd.DataFrame({"region": pd.Categorical.from_codes(codes, REGIONS)})
    X["x"] = rng.normal(size=rows)
    return X, X.x + codes % 3 + rng.normal(size=rows) > 1


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "encoder"])
def test_a_category_keeps_its_spelling_even_if_the_sample_lacks_it(kind):
    encoded = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    estimator = {
        "lightgbm": lgbm(),
        "xgboost": xgb(enable_categorical=True),
        "encoder": make_pipeline(encoded, LogisticRegression()),
    }[kind].fit(*regions(0))
    given, _ = regions(1)
    model = converted(estimator, given[given.region.isin(["EU", "1"])])
    X, _ = regions(2)
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    from_file = read_upload(X.to_csv(index=False).encode(), model.schema, 1000)
    for rows in (X, records, from_file):
        np.testing.assert_allclose(model.predict_proba(rows), estimator.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("marker", [np.nan, "?"])
def test_a_null_of_polars_reaches_an_imputer_as_it_did(marker):
    homes = ["own", "rent", "own", None, "?"]
    X = pl.DataFrame({"home": homes * 20})
    imputer = SimpleImputer(missing_values=marker, strategy="constant", fill_value="rent")
    estimator = make_pipeline(imputer, OneHotEncoder(), LogisticRegression())
    estimator.fit(X, np.arange(100) % 5 > 2)
    model = converted(estimator, X.filter(pl.col("home") == "own").extend(X[:2]))
    np.testing.assert_allclose(model.predict_proba(X), estimator.predict_proba(X), atol=1e-5)


WORDS = ["naïve", "İzmir", "ΟΔΟΣ", "οδος", "straße", "中文", "٣٤", "a", "na", "null", "ve", "it's"]


def texts(seed):
    rng = np.random.default_rng(seed)
    X = [" ".join(rng.choice(WORDS, 3)) for _ in range(150)]
    return X, [sum(map(ord, text)) % 2 for text in X]


@pytest.mark.parametrize("pattern", [r"(?u)\b\w\w+\b", r"\w+", r"[\w']+", r"\S+", "[a-zA-Z0-9_]+"])
def test_words_beyond_ascii_are_found_and_lowered_as_in_python(pattern):
    estimator = make_pipeline(TfidfVectorizer(token_pattern=pattern), LogisticRegression(C=100))
    estimator.fit(*texts(0))
    model = converted(estimator, [text for text in texts(1)[0] if text.isascii()] * 3)
    X = [*texts(2)[0], *WORDS, *map(str.upper, WORDS), "", "N/A", "a\xa0na"]
    answers = model.predict_proba([[text] for text in X])
    np.testing.assert_allclose(answers, estimator.predict_proba(X), atol=1e-5)


def test_a_difference_that_the_sample_does_not_show_is_found_and_named():
    vectoriser = CountVectorizer(token_pattern=r"\b[a-z]+\b")
    estimator = make_pipeline(vectoriser, LogisticRegression()).fit(*texts(0))
    with pytest.raises(MismatchError, match=r"where 'text' is .*CountVectorizer\(token_pattern"):
        from_sklearn(estimator, ["a na", "null ve", "na ve a"] * 10)

    X, y = numbers(0, 0)
    X = X[["b", "c"]]
    capped = LinearRegression().fit(X, y)
    capped.predict = lambda rows: LinearRegression.predict(capped, rows.clip(upper=X.c.max()))
    with pytest.raises(MismatchError, match="answers your rows as it did, but where 'c' is"):
        from_sklearn(capped, X, y)


def squared_error(predicted, data):
    return predicted - data.get_label(), np.ones(len(predicted))


@pytest.mark.parametrize(
    "parameters",
    [{"objective": squared_error}, {"reg_sqrt": True}, {"objective": "cross_entropy_lambda"}],
)
def test_lightgbms_other_objectives_give_their_values(parameters):
    X, y = numbers(0, 0)
    y = y / y.max() if "cross_entropy_lambda" in parameters.values() else y - 1
    booster = lightgbm.train(parameters | QUIET, lightgbm.Dataset(X, y), 8)
    new, _ = numbers(2, 0)
    np.testing.assert_allclose(
        converted(booster, X, y).predict(new), booster.predict(new), atol=1e-5
    )


def bare_lightgbm(**parameters):
    return lambda X, y: lightgbm.train(parameters | QUIET, lightgbm.Dataset(X, y), 3)


def bare_xgboost(objective):
    return lambda X, y: xgboost.train({"objective": objective}, xgboost.DMatrix(X, y), 3)


@pytest.mark.parametrize(
    ("named", "fit", "class_count"),
    [
        ("a custom objective", lgbm(objective=lambda y, raw: (raw - y, raw * 0 + 1)).fit, 2),
        ("a custom objective", bare_lightgbm(objective=squared_error), 2),
        ("'multiclassova'", lgbm(objective="multiclassova").fit, 3),
        ("'multiclassova'", bare_lightgbm(objective="multiclassova", num_class=3), 3),
        ("'binary:hinge'", xgb(objective="binary:hinge").fit, 2),
        ("'binary:logitraw'", xgb(objective="binary:logitraw").fit, 2),
        ("'binary:logitraw'", bare_xgboost("binary:logitraw"), 2),
        ("'MultiClassOneVsAll'", cat(loss_function="MultiClassOneVsAll").fit, 3),
    ],
)
def test_an_objective_without_probabilities_is_refused_by_name(named, fit, class_count):
    X, y = numbers(0, class_count)
    with pytest.raises(OptionError, match=f"{re.escape(named)}.* gives no probabilities"):
        from_sklearn(fit(X, y), X, y)


@pytest.mark.parametrize(
    ("named", "estimator"),
    [
        ("KNNImputer", make_pipeline(KNNImputer(), LogisticRegression())),
        ("KNeighborsClassifier", KNeighborsClassifier()),
        ("SVC", CalibratedClassifierCV(SVC(), cv=2)),
        ("Nystroem", make_pipeline(Nystroem(n_components=5), LogisticRegression())),
    ],
)
def test_a_step_that_keeps_training_rows_is_refused_by_name(named, estimator):
    X, y = numbers(0)
    with pytest.raises(OptionError, match=f"A {named} keeps training rows"):
        from_sklearn(estimator.fit(X.fillna(0), y), X.fillna(0))
