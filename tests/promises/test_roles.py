"""A column has one role, whether its table comes from a file or from memory."""

import warnings

import numpy as np
import pandas as pd
import pytest

from demur import DependenceWarning, EnsembleClassifier, EnsembleRegressor, ICMClassifier, load
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.roles import Role
from demur.core.datasets.training_set import training_set
from demur.core.errors import OptionError
from tests.cli.conftest import demur  # noqa: F401

# ruff: noqa: F811
ROWS = 200
rng = np.random.default_rng(0)
NOISE = pd.DataFrame(rng.normal(size=(ROWS, 2)).round(3), columns=["u", "v"])
SORTED = pd.Series(np.repeat(["a", "b"], ROWS // 2), name="label")
WORDS = ["late", "parcel", "broken", "fine", "refund", "quick", "thanks", "never", "again"]
COLUMNS = {
    "customer_id": (1000 + 7 * np.arange(ROWS), Role.IDENTIFIER),
    "n": (np.arange(ROWS), Role.IDENTIFIER),
    "code": ([f"K{n}" for n in range(ROWS)], Role.IDENTIFIER),
    "userId": (np.arange(ROWS) % 70 * 977, None),  # it stays, to tell a known user
    "Unnamed: 0": (np.arange(ROWS) * 3, Role.INDEX),
    "blank": (np.full(ROWS, np.nan), Role.EMPTY),
    "on": ((np.datetime64("2024-01-01") + np.arange(ROWS)).astype(str), None),
    "home": (["Rent.", None, *["rent", "own"] * (ROWS // 2 - 1)], None),
    "remark": ([" ".join(rng.choice(WORDS, 6)) for _ in range(ROWS)], None),
}


def quick(**options):
    return EnsembleClassifier(solver="ridge", n_members=8, random_state=0, **options)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_frame_and_its_file_give_one_training_set(name, tmp_path):
    values, role = COLUMNS[name]
    NOISE.assign(**{name: values}, label=SORTED).to_csv(tmp_path / "t.csv", index=False)
    from_file, _ = read_training_data(Inputs(tmp_path / "t.csv"), ColumnChoices())
    frame = pd.read_csv(tmp_path / "t.csv")
    from_frame = training_set(frame.drop(columns="label"), frame.label)
    assert from_frame.left_out == from_file.left_out == ({name: role} if role else {})
    assert from_frame.schema.digest == from_file.schema.digest
    assert from_frame.dependence == from_file.dependence
    np.testing.assert_array_equal(from_frame.cells, from_file.cells)
    np.testing.assert_array_equal(from_frame.groups, from_file.groups)


def test_python_and_the_command_give_one_model_of_an_untidy_table(demur):
    untidy = {name: COLUMNS[name][0] for name in ("customer_id", "code", "blank", "home")}
    NOISE.assign(**untidy, label=["A", *SORTED[1:]]).to_csv("t.csv", index=False)
    demur("train t.csv --members 4 --seed 0")
    frame = pd.read_csv("t.csv")
    with pytest.warns(DependenceWarning, match="the rare spelling 'A' was read as 'a'"):
        fitted = ICMClassifier(n_members=4, random_state=0).fit(frame.iloc[:, :-1], frame.label)
    assert fitted.model_.digest == load("t.demur").digest


def test_an_identifier_that_gives_the_label_away_is_left_out_with_a_warning():
    X = NOISE.assign(customer_id=COLUMNS["customer_id"][0])[["u", "customer_id", "v"]]
    with pytest.warns(DependenceWarning, match=r"'customer_id' looks like an identifier.*use="):
        fitted = quick().fit(X, SORTED)
    assert fitted.model_.quality.error > 0.3
    assert list(fitted.feature_names_in_) == list(X) and fitted.n_features_in_ == 3
    expected = fitted.predict_proba(NOISE)
    for rows in (X, X.to_numpy(), X.to_numpy().tolist(), NOISE.to_numpy()):
        np.testing.assert_array_equal(fitted.predict_proba(rows), expected)


@pytest.mark.parametrize("use", ["n", ["N"], [2]])
def test_use_keeps_a_column(use):
    estimator = quick()
    estimator.use = use
    with warnings.catch_warnings(action="error"):
        estimator.fit(NOISE.assign(n=range(ROWS)), SORTED)
    assert estimator.model_.schema.names == ("u", "v", "n")


def test_use_must_name_a_column():
    with pytest.raises(OptionError, match="use names 'w', which is not a column"):
        training_set(NOISE, SORTED, hints=SplitOptions(inputs=["w"]))


def test_a_named_time_stays_an_input_when_columns_before_it_go():
    X = NOISE.assign(code=COLUMNS["code"][0], n=range(ROWS))
    data = training_set(X, SORTED, hints=SplitOptions(time=3))
    assert (data.dependence.time, data.schema.names) == ("n", ("u", "v", "n"))


def test_an_array_with_no_names_keeps_a_counter_and_says_so():
    X = np.column_stack([np.arange(ROWS), NOISE])
    with pytest.warns(DependenceWarning, match="'x0' looks like an identifier, but is an input"):
        assert len(quick().fit(X, SORTED).model_.schema.names) == 3


@pytest.mark.parametrize("as_table", [np.asarray, lambda X: pd.DataFrame(X, columns=["n"])])
def test_the_only_column_stays(as_table):
    X = as_table(np.arange(ROWS)[:, None])
    with warnings.catch_warnings(action="error"):
        fitted = EnsembleRegressor(solver="ridge", n_members=8).fit(X, 2.0 * np.arange(ROWS))
    assert fitted.score(X, 2.0 * np.arange(ROWS)) > 0.9


def test_text_that_is_said_to_be_no_free_text_stays_as_categories():
    data = training_set(NOISE.assign(remark=COLUMNS["remark"][0]), SORTED, prose=[])
    assert "remark" in data.schema.categories and not data.schema.free_text
