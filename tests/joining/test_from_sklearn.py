"""`from_sklearn` keeps an estimator's answers and gives it a variance, or else refuses it."""

import doctest
import sys

import numpy as np
import pytest
from sklearn import ensemble as sk
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from demur import EnsembleClassifier, load
from demur.core.conversion import converting
from demur.core.conversion.converting import from_sklearn
from demur.core.errors import InputError, MismatchError, MissingExtraError, OptionError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.samples import loans, prices

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
NUMBERS = ["age", "income", "debt"]


def preprocessed(last_step):
    """Return a pipeline that imputes, scales and encodes the loans before `last_step`."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    text = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (text, ["home"])), last_step)


def untidy_loans(rows, seed):
    """Return loans whose column `home` has leading spaces and missing values."""
    X, y = loans(rows, seed)
    X["home"] = (" " + X.home).mask(np.arange(rows) % 17 == 0)
    return X, y


def forest(**options):
    """Return a small, seeded random forest."""
    return sk.RandomForestClassifier(8, random_state=0, **options)


ESTIMATORS = {
    "logistic": lambda: preprocessed(LogisticRegression()),
    "forest": lambda: preprocessed(forest()),
    "tree": lambda: preprocessed(DecisionTreeClassifier(max_depth=4)),
    "bagged trees": lambda: preprocessed(sk.BaggingClassifier(max_features=0.6, random_state=0)),
    "bagged nets": lambda: preprocessed(
        sk.BaggingClassifier(MLPClassifier((4,), max_iter=20), 3, max_features=0.7, random_state=0)
    ),
    "boosting": lambda: preprocessed(
        sk.GradientBoostingClassifier(n_estimators=10, random_state=0)
    ),
    "search": lambda: GridSearchCV(
        preprocessed(LogisticRegression()), {"logisticregression__C": [1, 9]}
    ),
    "voting pipelines": lambda: sk.VotingClassifier(
        [("a", preprocessed(forest())), ("b", "drop"), ("c", preprocessed(GaussianNB()))],
        voting="soft",
        weights=[1, 5, 3],
    ),
}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_probabilities_match_on_rows_that_the_conversion_never_saw(kind):
    estimator = ESTIMATORS[kind]().fit(*untidy_loans(300, 0))
    model = from_sklearn(estimator, untidy_loans(200, 1)[0])
    X, _ = untidy_loans(200, 2)
    X.loc[1, "home"] = "boat"
    np.testing.assert_allclose(model.predict_proba(X), estimator.predict_proba(X), atol=1e-4)


def test_a_forests_variance_is_its_trees_and_gaps_take_their_side(tmp_path):
    X, y = loans()
    y = np.where(X.home == "own", 7, np.where(y == "good", -1, 3))
    X = X[NUMBERS].to_numpy()
    estimator = forest(min_samples_leaf=3).fit(X[:300], y[:300])
    from_sklearn(estimator, X[300:]).save(tmp_path / "forest.demur")
    decision = load(tmp_path / "forest.demur").decide(X[300:])
    votes = np.array([tree.predict_proba(X[300:]) for tree in estimator.estimators_])
    np.testing.assert_allclose(decision.variance, 2 * votes.var(0, ddof=1).sum(1), atol=1e-6)
    assert set(decision.label) == {-1, 3, 7}
    assert 0.03 < decision.rejected.mean() <= 0.1


def test_a_lone_models_variance_is_that_of_a_drawn_vote():
    X, y = loans()
    estimator = preprocessed(LogisticRegression()).fit(X, y)
    p = estimator.predict_proba(X)
    variance = from_sklearn(estimator, X).decide(X).variance
    np.testing.assert_allclose(variance, 2 * (p * (1 - p)).sum(axis=1), atol=1e-5)


def test_codes_are_renamed_and_columns_join_by_name(loan_model):
    X, y = loans(seed=3)
    X = X.rename(columns={"debt": "Debt"})[["Debt", "age"]]
    estimator = LogisticRegression().fit(X, (y == "bad").astype(int))
    converted = from_sklearn(estimator, X, classes=["good", "bad"])
    wider = loan_model.add("linear", converted, rank=1, ensemble_reject_rate=0)
    decision = wider.with_policy(floor=0).decide(loans(seed=3)[0])
    np.testing.assert_allclose(
        decision.probabilities[:, ::-1], estimator.predict_proba(X), atol=1e-5
    )
    with pytest.raises(MismatchError, match="classes differ"):
        loan_model.add("linear", from_sklearn(estimator, X))


@pytest.mark.parametrize("last_step", [Ridge(), sk.RandomForestRegressor(10, random_state=0)])
def test_regressors_give_their_values_and_honest_intervals(last_step, price_model):
    estimator = preprocessed(last_step).fit(*prices(400))
    model = from_sklearn(estimator, *prices(seed=1))
    X, y = prices(seed=2)
    np.testing.assert_allclose(model.predict(X), estimator.predict(X), atol=0.01)
    assert 0.85 < model.evaluate(X, y).interval_coverage < 0.95
    joined = price_model.add("other", model, rank=1, ensemble_reject_rate=0)
    np.testing.assert_allclose(joined.decide(X).upper, model.decide(X).upper)
    with pytest.raises(InputError, match="needs y"):
        from_sklearn(estimator, X)


def test_a_lone_regressor_rejects_the_rows_that_it_errs_on():
    def draw(rows, seed):
        """Return rows whose noise is six times as large where the second column is above 1."""
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, 3))
        return X, X[:, 0] + rng.normal(size=rows) * np.where(X[:, 1] > 1, 3, 0.5)

    lone = from_sklearn(Ridge().fit(*draw(400, 0)), *draw(600, 1), reject_rate=0.2)
    quality = read_model(to_bytes(lone)).evaluate(*draw(4000, 2))
    assert quality.reject_rate == pytest.approx(0.2, abs=0.06)
    assert quality.accepted_error < 0.7 * quality.error
    assert quality.interval_coverage == pytest.approx(0.9, abs=0.04)


def test_an_ensemble_that_could_reject_nothing_does_not_join_at_a_rate(loan_model):
    tree = from_sklearn(preprocessed(DecisionTreeClassifier()).fit(*loans(400)), loans(seed=1)[0])
    with pytest.raises(MismatchError, match="one CONF for every row"):
        loan_model.add("lone", tree, ensemble_reject_rate=0.2)


def test_members_that_happen_to_be_unanimous_do_join():
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[::2] += 30
    y = np.arange(200) % 2
    model = EnsembleClassifier(n_members=4, random_state=0).fit(X, y)
    unanimous = from_sklearn(sk.RandomForestClassifier(20, random_state=0).fit(X, y), X)
    wider = model.add("forest", unanimous, ensemble_reject_rate=0.2)
    assert wider.policy.thresholds["forest"] == 1e12


def test_what_cannot_be_converted_faithfully_is_refused():
    X, y = loans()
    X = X[["age", "debt"]]
    with pytest.raises(OptionError, match="not a fitted"):
        from_sklearn(LogisticRegression(), X)
    with pytest.raises(OptionError, match="no probabilities"):
        from_sklearn(LinearSVC().fit(X, y), X)
    with pytest.raises(OptionError, match="cannot be converted"):
        from_sklearn(make_pipeline(FunctionTransformer(np.abs), GaussianNB()).fit(X, y), X)
    altered = LogisticRegression().fit(X, y)
    altered.predict_proba = lambda X: np.full((len(X), 2), 0.5)
    with pytest.raises(MismatchError, match="rows differently"):
        from_sklearn(altered, X)


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    X, y = loans()
    X = X[["age", "debt"]]
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    with pytest.raises(MissingExtraError, match="from_sklearn needs the 'onnx' extra"):
        from_sklearn(GaussianNB().fit(X, y), X)


def test_the_example_in_the_docstring_runs():
    results = doctest.testmod(converting)
    assert results.attempted and not results.failed


def test_a_long_integer_stays_an_amount_to_an_estimator():
    X = 1_700_000_000_000_000 + 10**12 * np.arange(60)[:, None]
    tree = DecisionTreeClassifier(random_state=0).fit(X, np.arange(60) >= 30)
    assert from_sklearn(tree, X).schema.all_numbers
