"""A word among numbers, dates or times is a value of its own, in frames and in files."""

import io

import numpy as np
import pandas as pd
import pytest

from demur import EnsembleRegressor, load
from demur.app.cli.reading_summary import reading_lines
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.inference import infer_schema
from demur.core.data.kinds import DATE, DURATION, NUMBER, TIME_OF_DAY
from demur.core.data.table import as_table
from demur.core.datasets.training_set import training_set
from demur.core.errors import DependenceWarning, InputError
from demur.core.tasks import Regression
from tests.core.test_guard import guard_for_rows
from tests.files.test_kinds import csv_of, from_file, from_frame

NUMBERS = [n / 8 for n in range(200)]
DATES = [f"2024-01-{day}" for day in range(10, 30)]
TIMES = [f"13:{minute}" for minute in range(10, 30)]


def rainfall(word="T", seed=0):
    """Return rows in which the word adds 5 to the outcome, and a gap adds nothing."""
    rng = np.random.default_rng(seed)
    rain = rng.random(400).round(3)
    X = pd.DataFrame({"rain": rain.astype(object), "wind": rng.normal(size=400)})
    X.loc[5::12, "rain"] = word
    X.loc[7::12, "rain"] = None
    return X, rain + 5 * (X["rain"] == word).to_numpy()


def fit_linear(X, y):
    estimator = EnsembleRegressor(hidden=(), n_members=4, n_jobs=1, random_state=0)
    with pytest.warns(DependenceWarning, match="In 'rain', '.+' is kept as a value of its own"):
        return estimator.fit(X, y).model_


@pytest.mark.parametrize(
    ("values", "words", "kind"),
    [
        (NUMBERS, ["T", "<7", "5+", "10 or more", "other"], NUMBER),
        (DATES, ["never"], DATE),
        (TIMES, ["1135"], TIME_OF_DAY),
        ([f"{n} days" for n in range(30)], ["ongoing"], DURATION),
    ],
)
def test_a_frame_and_its_file_keep_the_same_words(values, words, kind):
    csv = csv_of([*values, "", *words])
    schema, rows = from_file(csv)
    frame_schema, frame_rows = from_frame(csv)
    assert schema.column_kinds[0] is frame_schema.column_kinds[0] is kind
    assert schema.words == frame_schema.words == {"it": tuple(words)}
    records = rows.records(schema)
    assert [record["it"] for record in records[len(values) :]] == [None, *words]
    assert np.isnan(rows.cells[len(values) :, 0]).all()
    readings = [
        frame_rows,
        encode(schema, records),
        encode(schema, pd.read_csv(io.StringIO(csv))),
        read_upload(csv.encode(), schema, 999),
    ]
    for reading in readings:
        assert reading.records(schema) == records


def test_a_word_matches_despite_case_and_any_other_is_refused():
    schema, _ = from_file(csv_of([*NUMBERS, "T", "t", "T"]))
    assert schema.words == {"it": ("T",)}
    assert encode(schema, [[" t", 0]]).values(schema, 0) == ["T"]
    assert read_upload(b"it,n\n t,0\n1.234,0\n", schema, 9).values(schema, 0) == ["T", 1.234]
    with pytest.raises(InputError, match="Row 2, column 'it': 'M' is not a number"):
        encode(schema, [["T", 0], ["M", 0]])
    with pytest.raises(InputError, match="Row 2, column 'it': 'M' is not a number"):
        read_upload(b"it,n\nT,0\nM,0\n", schema, 9)


def test_a_file_may_have_words_among_formatted_values():
    schema, rows = from_file(csv_of([*(f"1,{n:03}.5" for n in range(30)), "T"]))
    assert rows.values(schema, 0)[-2:] == [1029.5, "T"]
    schema, rows = from_file(csv_of([*(f"{day}.01.2024" for day in range(10, 30)), "never"]))
    assert rows.values(schema, 0)[-2:] == ["2024-01-29", "never"]


@pytest.mark.parametrize("read", [from_file, from_frame])
@pytest.mark.parametrize("slip", ["1O5", "l.5", "1.2.3", "12 kg", "2024-01-31", "it"])
def test_a_slip_is_refused_and_not_the_word_before_it(read, slip):
    with pytest.raises(InputError, match=f"Row 202, column 'it': '{slip}'"):
        read(csv_of([*NUMBERS, "T", slip]))


def test_a_row_of_units_and_a_formatted_number_in_a_frame_are_refused():
    with pytest.raises(InputError, match="If this row holds units"):
        from_file(csv_of(["mm", *NUMBERS]))
    with pytest.raises(InputError, match=r"'1,234\.5' stands among numbers"):
        from_frame(csv_of([*NUMBERS, "1,234.5"]))


def test_a_model_learns_a_word_apart_from_a_gap_and_keeps_it_in_its_file(tmp_path):
    fit_linear(*rainfall()).save(tmp_path / "rain.demur")
    decision = load(tmp_path / "rain.demur").decide([["T", 0], [None, 0], [0.5, 0]])
    np.testing.assert_allclose(decision.value, [5.5, 0.5, 0.5], atol=0.6)


def test_the_guard_takes_a_word_for_no_blank():
    schema, rows = infer_schema(as_table(rainfall()[0][["rain"]].dropna()))
    guard = guard_for_rows(schema, rows.cells)
    assert guard.inspect(encode(schema, [["T"], [None]]).cells).tolist() == [False, True]


def test_a_schema_takes_on_the_words_of_an_ensemble():
    schema, rows = infer_schema(as_table(rainfall()[0]))
    widened = schema.widened(infer_schema(as_table(rainfall("trace")[0]))[0])
    assert widened.words == {"rain": ("T", "trace")}
    assert rows.records(widened) == rows.records(schema)
    assert encode(widened, [["trace", 0]]).values(widened, 0) == ["trace"]


def test_the_summary_names_the_words_and_counts_only_gaps_as_missing():
    data = training_set(*rainfall(), task=Regression)
    summary = "\n".join(reading_lines(data, {}, [], task_given=True))
    assert "In 'rain', 'T' is kept as a value of its own." in summary
    assert "; 33 missing" in summary
