"""What is found to tie rows together, and what only looks as if it did."""

import numpy as np
import pandas as pd
import pytest

from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError, OptionError
from demur.core.tasks import Classification, Regression
from demur.core.training.trend import with_trend_chosen
from tests.promises.samples import dated, replicates, visits
from tests.samples import loans

X, y = loans(1000)


def draws():
    return np.random.default_rng(0)


def ties(X, y, **hints):
    return training_set(
        X,
        y,
        task=Regression if y.dtype.kind == "f" else Classification,
        hints=SplitOptions(**hints),
    ).dependence.ties


@pytest.mark.parametrize(
    "spelling", [str, lambda ref: int(ref[1:]), lambda ref: int(ref[1:]) * 7919 % 100_003]
)
def test_an_identifier_is_found_under_any_name_and_is_no_input(spelling):
    rows, labels = visits()
    data = training_set(rows.assign(ref=rows.ref.map(spelling)), labels)
    assert data.dependence.grouped_by == "ref"
    assert data.schema.names == (*"abcde", "height")
    assert np.array_equal(data.groups, pd.factorize(rows.ref)[0])


def test_an_identifier_that_only_ties_the_outcome_is_found():
    who = draws().permutation(np.repeat(np.arange(250), 4))
    assert ties(X.assign(tag=[f"t{n}" for n in who]), y[:250].to_numpy()[who]) == [
        "groups by 'tag'"
    ]


def test_a_row_without_its_identifier_is_a_group_of_its_own():
    rows, labels = visits()
    rows.loc[:9, "ref"] = None
    assert (np.bincount(groups := training_set(rows, labels).groups)[groups[:10]] == 1).all()


def test_a_fine_measurement_of_the_person_marks_the_groups_and_stays_an_input():
    rows, labels = visits()
    rows["ref"] = draws().normal(60, 10, 150)[rows.ref.str[1:].astype(int)]
    data = training_set(rows, labels)
    assert (data.groups.max(), "ref" in data.schema.names) == (149, True)


@pytest.mark.parametrize("rows", [200, 1500])
def test_near_copies_are_kept_together(rows):
    data = training_set(*replicates(rows))
    assert data.dependence.copies
    assert data.groups.max() + 1 == pytest.approx(rows, rel=0.03)


def test_copies_are_found_beside_a_row_number():
    twice = np.concatenate([np.arange(1000), np.arange(300)])
    data = training_set(X.iloc[twice].assign(n=range(1300)), y.iloc[twice])
    assert np.array_equal(data.groups, twice)


def postcodes(name):
    code = draws().choice(120, 1000, p=(weights := 1 / np.arange(3, 123)) / weights.sum())
    labels = np.where(draws().random(1000) < (code % 3) / 3, "bad", "good")
    return X.assign(**{name: 10_000 + 37 * code, "state": [f"s{n // 20}" for n in code]}), labels


def births(name):
    return X.assign(**{name: np.datetime64("1950-01-01") + draws().integers(18_000, size=1000)}), y


@pytest.mark.parametrize(
    "table",
    [
        (X, y),
        (draws().random((1000, 5)) < 0.3, y),
        (draws().random((1000, 14)) < 0.1, y),
        (pd.get_dummies(pd.DataFrame(draws().integers(4, size=(1000, 4))).astype(str)), y),
        (bits := draws().integers(2, size=(1000, 6)), bits.sum(axis=1) % 2),
        (draws().normal(size=(1000, 2)).round(1), y),
        postcodes("postcode"),
        postcodes("k"),
        births("date_of_birth"),
        births("d"),
        (
            np.repeat(draws().normal(size=(40, 8)), 10, 0) + draws().normal(0, 0.05, (400, 8)),
            np.arange(400) // 10,
        ),
    ],
    ids=[
        "plain",
        "flags",
        "sparse",
        "one-hot",
        "parity",
        "rounded",
        "postcode",
        "code",
        "born",
        "date",
        "classes",
    ],
)
def test_ordinary_tables_have_nothing(table):
    assert ties(table[0], np.asarray(table[1])) == []


def test_a_time_is_found_in_any_order_and_beside_a_birth_date():
    rows, values = dated(1000)
    rows["dob"] = births("d")[0].d
    order = draws().permutation(1000)
    assert ties(rows.iloc[order], values[order]) == ["time by 'on'"]


def test_a_counter_is_a_time_if_it_orders_the_file_or_is_named():
    weeks, labels = X.assign(week=np.arange(1000) // 20), y.to_numpy()
    assert ties(weeks, labels) == ["time by 'week'"]
    assert ties(weeks.sample(frac=1, random_state=0), labels) == []
    assert ties(weeks.sample(frac=1, random_state=0), labels, time="week") == ["time by 'week'"]


def test_independent_finds_nothing_and_keeps_every_column():
    rows, labels = visits()
    rows["on"] = dated(len(rows))[0].on
    data = training_set(rows, labels, hints=SplitOptions(independent=True))
    assert (data.dependence.ties, data.schema.names) == ([], tuple(rows))


@pytest.mark.parametrize(
    "given", [lambda rows: "ref", lambda rows: rows.ref, lambda rows: [*rows.ref]]
)
def test_given_groups_are_no_input_either(given):
    rows, labels = visits()
    assert training_set(rows, labels, hints=SplitOptions(given(rows))).schema.unused == {"ref": 6}


def test_bad_hints_name_their_cause():
    for hints in (SplitOptions(time="when"), SplitOptions("when")):
        with pytest.raises(OptionError, match="'when', which is not a column"):
            training_set(X, y, hints=hints)
    with pytest.raises(OptionError, match="'home' cannot be the time"):
        training_set(X, y, hints=SplitOptions(time="home"))
    with pytest.raises(InputError, match="No column is left"):
        training_set(pd.DataFrame({"id": np.arange(1000) // 4}), y)


@pytest.mark.parametrize(("bursts", "trend"), [(True, False), (False, True)])
def test_a_decline_is_a_trend_and_early_bursts_are_not(bursts, trend):
    rng = np.random.default_rng(0)
    week = np.sort(rng.integers(52, size=3000))
    X = pd.DataFrame({"a": rng.normal(size=3000), "week": week})
    level = 3.5 * np.isin(week, (0, 1, 6, 22, 23, 29)) if bursts else 5 - week / 10
    y = X.a + level + rng.logistic(size=3000) > 4.5
    assert with_trend_chosen(training_set(X, y)).timeline.trend == trend
