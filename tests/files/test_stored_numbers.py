"""The numbers of Parquet files and workbooks stay numbers, and equal those of the same CSV."""

import io
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pytest

from demur.app.batch.inputs import Inputs
from demur.app.batch.scoring import score
from demur.app.tables.grid import Block, ReadRequest
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import Source, read_upload
from demur.app.tables.sheet import Sheet
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError
from demur.core.tasks import Regression
from tests.files.uploads import columns_of


def csv(frame):
    """Return a polars frame as a CSV file."""
    return frame.write_csv().encode()


def parquet(frame):
    """Return a polars frame as a Parquet file."""
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def workbook_of(rows):
    """Return a workbook with one sheet of these rows."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def workbook(frame):
    """Return a polars frame as a workbook."""
    return workbook_of([frame.columns, *frame.rows()])


def beside_text(values, dtype=None):
    """Return a frame with the values in `a`, and text in `b`, so that no row is empty."""
    return pl.DataFrame({"a": pl.Series(values, dtype=dtype), "b": ["x"] * len(values)})


in_both_formats = pytest.mark.parametrize("save", [parquet, workbook])
NUMERIC = training_set([{"a": 1.5}, {"a": 2.5}], [0, 1]).schema


@in_both_formats
def test_numbers_are_never_spelled_on_their_way_to_the_model(save, monkeypatch):
    data = save(pl.DataFrame({"a": [1.234, None, 3.0], "b": [1, 2, 3]}))
    monkeypatch.delattr(Block, "column")
    sheet = Sheet.of_upload("rows", data, ["a"], 9, {})
    assert sheet.block.cells.null_count() == 6
    np.testing.assert_array_equal(columns_of(data), [[1.234, np.nan, 3], [1, 2, 3]])
    np.testing.assert_array_equal(read_upload(data, NUMERIC, 9).cells[:, 0], [1.234, np.nan, 3])


def test_float64_arrives_bit_for_bit():
    values = np.random.default_rng(0).integers(2**64, size=5000, dtype=np.uint64).view(np.float64)
    values = np.append(values[np.abs(values) < 1e100], [-0.0, 5e-324, 0.1 + 0.2])
    for save in (parquet, csv):
        assert (
            read_upload(save(beside_text(values)), NUMERIC, 9999).cells.tobytes()
            == values.tobytes()
        )


def test_float32_of_any_usual_size_equals_its_csv():
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 1], 50_000) * 10 ** rng.uniform(-14, 22, 50_000)
    frame = beside_text([*values, *2.0 ** np.arange(-46, 73), 0.1, 0], pl.Float32)
    column = columns_of(parquet(frame))[0]
    np.testing.assert_array_equal(column, columns_of(csv(frame))[0])
    assert column[-2:].tolist() == [0.1, 0]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1.234, None, float("nan"), 1e20], pl.Float64),
        ([0.1, None, 12], pl.Float16),
        ([None, None], pl.Float64),
        ([-128, None, 127], pl.Int8),
        ([10**15 - 1, 5], pl.Int64),
        ([2**53 + 1, None, -(2**63)], pl.Int64),
        ([2**64 - 1, 5], pl.UInt64),
        ([Decimal("1.234"), None, Decimal("-0.100")], pl.Decimal(9, 3)),
        ([Decimal("1234.567890123456789012"), Decimal("0.1")], pl.Decimal(38, 18)),
        ([Decimal(10**20 + 1), Decimal(5)], pl.Decimal(38, 0)),
    ],
)
def test_every_numeric_type_equals_its_csv(values, dtype):
    stored, text = (save(beside_text(values, dtype)) for save in (parquet, csv))
    np.testing.assert_array_equal(columns_of(stored)[0], columns_of(text)[0], strict=True)
    np.testing.assert_array_equal(*(read_upload(d, NUMERIC, 9).cells for d in (stored, text)))


@in_both_formats
def test_an_integer_of_sixteen_digits_is_text(save):
    assert columns_of(save(beside_text([10**15 + 1, 5])))[0].tolist() == ["1000000000000001", "5"]


@in_both_formats
def test_a_number_may_mark_a_missing_value(save):
    column = columns_of(save(beside_text([-999, 2])), missing="-999")[0]
    np.testing.assert_array_equal(column, [np.nan, 2])


def test_infinity_is_named():
    with pytest.raises(InputError, match="Row 2, column 'a': 'inf' is not a number"):
        read_upload(parquet(beside_text([1.5, np.inf])), NUMERIC, 9)


@pytest.mark.parametrize(
    ("cells", "values"),
    [([1.234, "NA", "1,234"], [1.234, np.nan, 1234]), ([1.234, "2,5", "0,5"], [1.234, 2.5, 0.5])],
)
def test_a_workbooks_column_may_mix_stored_and_typed_numbers(cells, values):
    data = workbook_of([("a", "b"), *((cell, "x") for cell in cells)])
    np.testing.assert_array_equal(columns_of(data)[0], values)


@in_both_formats
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_the_schema_may_read_numbers_as_categories(save, dtype):
    schema = training_set([{"a": "1"}, {"a": "2"}, {"a": "more"}] * 9, [0, 1, 0] * 9).schema
    rows = read_upload(save(beside_text([2, None, 1, 7], dtype)), schema, 9)
    assert rows.values(schema, 0)[:3] == ["2", None, "1"] and float(rows.unseen[3, 0]) == 7


@in_both_formats
@pytest.mark.parametrize(
    ("labels", "amounts"), [([0, 1, None, 1], False), ([1.234, 2.5, 0.1, 7.0], True)]
)
def test_labels_keep_their_values(save, labels, amounts):
    sheet = Sheet.of_upload("rows", save(beside_text(labels)), ["a"], 9, {})
    found, task = sheet.labels("a", None, as_text=False)
    assert (repr(found.tolist()), task is Regression) == (repr(labels), amounts)


@in_both_formats
def test_blocks_join_and_a_total_is_left_out(save):
    frame = pl.DataFrame({"name": ["x"] * 300 + ["Total"], "a": [*range(300), sum(range(300))]})
    source = Source(io.BytesIO(save(frame)), ReadRequest(ReadOptions(), block_cells=2))
    assert source.reader.as_numbers(source.whole(), [1])[0].tolist() == frame["a"].to_list()
    assert Sheet.of_upload("rows", save(frame), (), 999, {}).numbers("a").tolist() == [*range(300)]


@in_both_formats
@pytest.mark.parametrize("keep", [(), ("id", "debt")])
def test_kept_columns_and_answers_equal_those_of_the_csv(save, keep, loan_model, tmp_path):
    inputs = {"age": [30, 41], "income": [None, 35.5], "debt": [1.234, 0.1], "home": ["own"] * 2}
    frame, written = pl.DataFrame({"id": [10**15 + 1, 7]} | inputs), []
    for data in (save(frame), csv(frame)):
        (tmp_path / "rows").write_bytes(data)
        score(loan_model, Inputs(tmp_path / "rows"), keep, out := io.BytesIO(), lambda _: None)
        written.append(out.getvalue())
    assert written[0] == written[1] and b"\n1000000000000001," in written[0]
