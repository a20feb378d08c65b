"""A kind of column is one class, and one set of rules finds it in frames and in files."""

import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur import EnsembleClassifier, load
from demur.app.console.typed_values import read_cell
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.inference import infer_schema
from demur.core.data.kinds import (
    CATEGORY,
    COLUMN_KINDS,
    DATE,
    DURATION,
    FREE_TEXT,
    NUMBER,
    TIME_OF_DAY,
    QuantityKind,
    kind_named,
    kind_with_code,
)
from demur.core.data.kinds.base import phase_features
from demur.core.data.table import Table, as_table
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError
from tests.files.uploads import columns_of
from tests.servers import in_process, upload


class Bearing(QuantityKind):
    """A toy kind: a direction such as 270°. The cell is in degrees."""

    code = 99
    name = "bearing"
    plural = "bearings"
    expected = "a bearing such as 270°"

    def parse(self, value):
        match = re.fullmatch("([0-9]+)°", value.strip()) if isinstance(value, str) else None
        return float(match[1]) if match else None

    def write(self, cell):
        return f"{cell:.0f}°"

    def features(self, column):
        return phase_features(column.position, 360)


BEARING = Bearing()


@pytest.fixture
def winds():
    """Rows with a bearing, and labels that say whether it is northerly. The kind is registered."""
    COLUMN_KINDS.append(BEARING)
    rng = np.random.default_rng(0)
    degrees = rng.integers(360, size=300)
    X = pd.DataFrame({"wind": [f"{d}°" for d in degrees], "speed": rng.normal(size=300).round(2)})
    yield X, np.where((degrees < 90) | (degrees > 270), "north", "south")
    COLUMN_KINDS.remove(BEARING)


def fit_linear(X, y):
    return EnsembleClassifier(hidden=(), n_members=4, n_jobs=1, random_state=0).fit(X, y)


def from_file(csv):
    names = csv.splitlines()[0].split(",")
    columns = columns_of(csv.encode())
    return infer_schema(Table(names, columns, len(columns[0])))


def from_frame(csv):
    return infer_schema(as_table(pd.read_csv(io.StringIO(csv))))


def test_a_new_kind_is_inferred_given_features_and_stored(winds, tmp_path):
    X, y = winds
    estimator = fit_linear(X, y)
    assert estimator.model_.schema.column_kinds == (BEARING, NUMBER)
    assert estimator.score(X, y) > 0.95  # north lies at both ends, so this needs the phases
    estimator.model_.save(tmp_path / "winds.demur")
    loaded = load(tmp_path / "winds.demur")
    np.testing.assert_array_equal(loaded.decide(X).means, estimator.model_.decide(X).means)
    assert encode(loaded.schema, X[:3]).records(loaded.schema) == X[:3].to_dict("records")


def test_a_new_kind_is_read_from_files_and_forms(winds):
    X, _ = winds
    csv = X.to_csv(index=False)
    schema, rows = from_file(csv)
    assert schema.column_kinds == (BEARING, NUMBER)
    np.testing.assert_array_equal(rows.cells, encode(schema, X).cells)
    np.testing.assert_array_equal(rows.cells, read_upload(csv.encode(), schema, 999).cells)
    assert from_file(csv + "calm,0\n")[0].words == {"wind": ("calm",)}
    with pytest.raises(InputError, match=r"Row 301, column 'wind': 'wind' stands among bearings"):
        from_file(csv + "wind,0\n")
    assert read_cell("10°", BEARING, "wind") == "10°"
    with pytest.raises(InputError, match="must be a bearing such as 270°"):
        read_cell("calm", BEARING, "wind")


def test_a_new_kind_is_served(winds, tmp_path):
    model = fit_linear(*winds).model_
    with in_process(tmp_path) as client:
        upload(client, "winds", model)
        columns = client.get("/v1/models/winds").json()["schema"]["columns"]
        assert [column["type"] for column in columns] == ["bearing", "number"]
        inputs = client.get("/v2/models/winds").json()["inputs"]
        assert [tensor["datatype"] for tensor in inputs] == ["BYTES", "FP64"]
        rows = [{"wind": "355°", "speed": 0}, {"wind": "180°", "speed": 0}]
        reply = client.post("/v1/models/winds/predict", json={"rows": rows}).json()
        assert [decision["label"] for decision in reply["predictions"]] == ["north", "south"]
        refused = client.post("/v1/models/winds/predict", json={"rows": [["calm", 0]]})
        assert "is not a bearing such as 270°" in refused.text


def test_the_stored_codes_and_names_never_change():
    stored = [(0, "number"), (1, "text"), (2, "date"), (3, "duration"), (4, "time of day")]
    kinds = [NUMBER, CATEGORY, DATE, DURATION, TIME_OF_DAY]
    for kind, (code, name) in zip(kinds, stored, strict=True):
        assert kind_with_code(code) is kind_named(name) is kind
    assert (FREE_TEXT.code, FREE_TEXT.name) == (1, "text")
    assert len({kind.code for kind in COLUMN_KINDS}) == len(COLUMN_KINDS) - 1


LONG_CODES = [str(4_000_000_000_000_000_001 + n) for n in range(3)]


def csv_of(cells):
    return "it,n\n" + "".join(f'"{cell}",0.5\n' for cell in cells)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "NA"], NUMBER),
        (["", ""], NUMBER),
        (["999999999999999", "1"], NUMBER),
        (["1e18", "2.5"], NUMBER),
        (LONG_CODES, CATEGORY),
        (["-1000000000000000", "1"], CATEGORY),
        (["1" * 25, "1"], CATEGORY),
        (["007", "x", "12"], CATEGORY),
        (["True", "False", "TRUE"], CATEGORY),
        (["true", "", "false"], CATEGORY),
        (["1", "2", "more"] * 9, CATEGORY),
        (["36 months", "60 months"], CATEGORY),
        ([f"{row}{seat}" for row in range(9) for seat in "ABCD"], CATEGORY),
        (["2024-01-31", "2024-02-01T10:00:00", ""], DATE),
        (["2016/01/02 02:38:23", "3 Feb 2024", "Feb 4, 2024"], DATE),
        (["13:08", "01:30:00"], TIME_OF_DAY),
        (["25:00:00", "01:30:00"], DURATION),
        ([f"{n} days" for n in range(30)], DURATION),
    ],
)
def test_a_frame_and_its_file_get_the_same_kind_and_values(cells, kind):
    file_schema, file_rows = from_file(csv_of(cells))
    frame_schema, frame_rows = from_frame(csv_of(cells))
    assert file_schema.column_kinds[0] is frame_schema.column_kinds[0] is kind
    assert file_schema.categories == frame_schema.categories
    np.testing.assert_array_equal(file_rows.cells, frame_rows.cells)


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ([*range(100), "1O5"], "Row 101, column 'it': '1O5'"),
        ([*(f"2024-01-{day}" for day in range(10, 30)), "2024-02-30"], "Row 21, column 'it'"),
        (["UTC", *(f"13:{minute}" for minute in range(10, 30))], "'UTC' stands among times"),
        ([f"{minutes}:10" for minutes in range(15, 59)], "hours and minutes, or minutes and"),
        ([f"{n} kg" for n in range(30)], "Row 1, column 'it': '0 kg' is a number with a unit"),
        ([f"EUR {n}" for n in range(30)], "'EUR 0' is a number with a unit"),
    ],
)
@pytest.mark.parametrize("read", [from_file, from_frame])
def test_a_frame_and_its_file_are_refused_alike(read, cells, complaint):
    with pytest.raises(InputError, match=complaint):
        read(csv_of(cells))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_long_code_beside_fractions_keeps_its_digits(library):
    schema, _ = from_file(csv_of(LONG_CODES))
    frame = library.DataFrame({"it": [int(code) for code in LONG_CODES], "n": [0.5] * 3})
    assert encode(schema, frame).values(schema, 0) == LONG_CODES


def test_binary_data_among_known_categories_is_reported_in_its_own_row():
    schema, _ = infer_schema(as_table([{"home": "own"}, {"home": "rent"}]))
    with pytest.raises(InputError, match="Row 3, column 'home': Binary data"):
        encode(schema, [{"home": "own"}, {"home": "rent"}, {"home": b"\xff"}])


def test_training_on_a_frame_reads_long_integers_as_codes():
    frame = pd.read_csv(io.StringIO(csv_of(LONG_CODES * 10)))
    assert training_set(frame, [0, 1] * 15).schema.categories == {"it": tuple(LONG_CODES)}
