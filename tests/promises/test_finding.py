"""What is found to tie rows together, and what only looks as if it did."""

import numpy as np
import pandas as pd
import pytest

from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.labelled_rows import read_labelled_rows
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError, OptionError
from demur.core.tasks import Classification, Regression
from demur.core.training.trend import with_time_chosen
from tests.promises.samples import dated, replicates, small, visits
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
    assert data.schema.names == (*"abcde", "height", "ref")
    assert (data.schema.identifier_columns, data.entity_columns) == ([6], (6,))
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


def test_a_category_that_matters_is_an_entity_and_stays_an_input():
    data = training_set(*postcodes("postcode"))
    assert data.entity_columns == (data.schema.names.index("postcode"),)
    assert data.schema.identifier_columns == []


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


def test_a_period_number_is_a_time_in_any_order():
    weeks, labels = X.assign(week=np.arange(1000) // 20), y.to_numpy()
    assert ties(weeks, labels) == ["time by 'week'"]
    assert ties(weeks.sample(frac=1, random_state=0), labels) == ["time by 'week'"]


@pytest.mark.parametrize(("drift", "expected"), [(0, []), (0.1, ["time by 'trial_day'"])])
def test_a_period_under_a_longer_name_needs_evidence(drift, expected):
    rng = draws()
    rows = pd.DataFrame({"a": rng.normal(size=1000), "trial_day": rng.integers(90, size=1000)})
    assert ties(rows, rows.a + drift * rows.trial_day + rng.normal(size=1000)) == expected


@pytest.mark.parametrize("name", ["response_time", "time", "paid_total", "age", "hours_per_week"])
def test_a_measurement_is_no_tie_even_if_the_file_is_sorted_by_it(name):
    rng = draws()
    amounts = np.sort(rng.integers(1, 80, 1000))
    rows = pd.DataFrame({name: amounts, "a": rng.normal(size=1000)})
    assert ties(rows, amounts / 10 + rng.normal(size=1000)) == []


def test_the_finest_time_is_taken_and_a_month_of_the_year_is_none():
    months = draws().integers(120, size=1000)
    rows = X.assign(year=2000 + months // 12, month=months % 12 + 1)
    assert ties(rows, y) == ["time by 'year'"]
    assert ties(rows.assign(period=months), y) == ["time by 'period'"]


def panel(name, entities=100, each=8):
    """Rows with no input that tells their entity, whose level is half of the outcome."""
    rng = draws()
    who = np.repeat(np.arange(entities), each)
    rows = pd.DataFrame({name: who, "a": rng.normal(size=len(who))})
    return rows, rows.a + rng.normal(size=entities)[who] + rng.normal(size=len(who))


def test_a_panel_has_its_entity_and_its_year():
    rows, values = panel("unit")
    data = training_set(rows.assign(year=np.tile(range(1990, 1998), 100)), values, task=Regression)
    assert data.dependence.ties == ["groups by 'unit'", "time by 'year'"]
    assert (data.schema.identifier_names, data.entity_is_person) == (("unit",), False)


def test_a_person_only_picks_the_situation_unless_used():
    rows, values = panel("customer_id")
    data = training_set(rows, values, task=Regression)
    assert (data.schema.input_names, data.entity_is_person) == (("a",), True)
    used = training_set(rows, values, task=Regression, hints=SplitOptions(inputs=["customer_id"]))
    assert used.schema.input_names == ("customer_id", "a")
    assert (used.entity_columns, used.entity_is_person) == ((0,), False)


def test_the_entity_that_costs_most_is_taken():
    rows, values = panel("pupil")
    assert ties(rows.assign(school=rows.pupil // 4), values) == ["groups by 'pupil'"]


def test_text_with_attributes_of_its_own_needs_no_evidence():
    rng = draws()
    who = rng.integers(100, size=1000)
    rows = X.assign(farm=[f"f{n}" for n in who])
    assert ties(rows, y) == []
    assert ties(rows.assign(acres=who % 7, wells=who % 3), y) == ["groups by 'farm'"]


def later_groups(data, rows, labels):
    labelled = read_labelled_rows(data.schema, data.target, data.dependence, rows, labels)
    return labelled.clusters.groups


def test_the_stem_of_a_unique_name_is_the_entity():
    rows, values = panel("take")
    who = rows["take"].to_numpy()
    rows["take"] = [f"lab2_P{n:03d}_{row % 8}" for row, n in enumerate(who)]
    data = training_set(rows, values, task=Regression)
    assert np.array_equal(data.groups, who)
    assert data.schema.stems == {"take": (0, 1)}
    assert "the stem of 'take'" in data.dependence.sentences(data.schema)[0]
    assert np.array_equal(later_groups(data, rows, values), who)


@pytest.mark.parametrize(("levels", "entity_columns"), [(15, (1, 2, 3)), (5, ())])
def test_runs_are_groups_and_a_new_row_shows_them_if_they_never_recur(levels, entity_columns):
    rows, values = panel("who")
    who = rows.pop("who").to_numpy()
    rows[["b", "c", "d"]] = draws().integers(levels, size=(100, 3))[who]
    data = training_set(rows, values, task=Regression)
    assert data.dependence.runs == ("b", "c", "d")
    assert data.entity_columns == entity_columns
    assert data.groups.max() == pytest.approx(99, abs=5)
    assert np.array_equal(pd.factorize(later_groups(data, rows, values))[0], data.groups)


@pytest.mark.parametrize("column", [*X.columns, "label"])
def test_sorting_ties_nothing(column):
    rows = X.assign(label=y).sort_values(column)
    assert ties(rows.drop(columns="label"), rows.label) == []


def test_rows_are_recognised_without_their_identifier():
    rows, labels = visits()
    model = small().fit(rows, labels, groups="ref").model_
    unnamed = model.predictor.read_labelled(rows.drop(columns="ref"), labels)
    assert unnamed.groups is None
    assert model.predictor.share_trained_on(unnamed.rows) == 1


def test_independent_finds_nothing_and_keeps_every_column():
    rows, labels = visits()
    rows["on"] = dated(len(rows))[0].on
    data = training_set(rows, labels, hints=SplitOptions(independent=True))
    assert (data.dependence.ties, data.schema.names) == ([], tuple(rows))


@pytest.mark.parametrize("groups_of", [lambda rows: "ref", lambda rows: rows.ref])
def test_a_given_column_of_groups_is_an_identifier(groups_of):
    rows, labels = visits()
    data = training_set(rows, labels, hints=SplitOptions(groups_of(rows)))
    assert (data.schema.identifier_names, data.entity_columns) == (("ref",), (6,))


def test_groups_given_as_values_are_no_input_and_no_entity():
    rows, labels = visits()
    data = training_set(rows, labels, hints=SplitOptions([*rows.ref]))
    assert (data.schema.unused, data.entity_columns) == ({"ref": 6}, ())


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
    assert with_time_chosen(training_set(X, y)).timeline.trend == trend
