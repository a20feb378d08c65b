"""Files that once trained a wrong model without a word."""

import bz2
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from demur import EnsembleClassifier
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.kinds import CATEGORY, DATE, NUMBER, TIME_OF_DAY
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError
from demur.core.tasks import Regression
from tests.files.test_types import saved

rng = np.random.default_rng(0)
# Sorted by its label before it was shuffled and sampled, so that its index gives the label away.
SAMPLED = pd.DataFrame({"u": rng.normal(size=200), "label": np.repeat(["a", "b"], 100)}).sample(
    90, random_state=0
)


@pytest.fixture
def read(tmp_path):
    """Return a function that saves a file, and reads it as `demur train` would."""

    def read(content, options=None, **roles):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_training_data(
            Inputs.of(tmp_path / "file", options or {}), ColumnChoices(**roles)
        )[0]

    return read


INDEXED = {
    "csv": lambda table: table.to_csv(),
    "two levels": lambda table: table.set_axis([table.index, table.index // 7]).to_csv(),
    "saved twice": lambda table: pd.read_csv(io.StringIO(table.to_csv())).to_csv(),
    "R": lambda table: table.to_csv(quoting=2),
    "rownames": lambda table: table.to_csv(index_label="rownames"),
    "jsonlite": lambda table: table.assign(_row=table.index).to_json(orient="records"),
    "xlsx": lambda table: saved(table.to_excel, startcol=1),
    "parquet": lambda table: saved(table.to_parquet),
    "parquet, named": lambda table: saved(table.rename_axis("position").to_parquet),
    "parquet, dates": lambda table: saved(
        table.set_axis(pd.to_datetime(table.index // 3, unit="D")).to_parquet
    ),
}


@pytest.mark.parametrize("form", INDEXED)
def test_a_saved_index_is_no_input(read, form):
    assert read(INDEXED[form](SAMPLED)).schema.names == ("u",)


def test_nor_is_it_in_memory_or_by_position(read):
    X = pd.read_csv(io.StringIO(SAMPLED[["u"]].to_csv()))
    for table in (X, pa.Table.from_pandas(SAMPLED[["u"]])):
        assert training_set(table, SAMPLED.label).schema.names == ("u",)
    unnamed = training_set(SAMPLED[["u"]].to_numpy(), SAMPLED.label).schema
    cells = read_upload(SAMPLED[["u"]].to_csv().encode(), unnamed, 99).cells
    np.testing.assert_array_equal(cells[:, 0], SAMPLED.u)
    assert read(SAMPLED.to_csv(), use=("column 1",)).schema.names == ("column 1", "u")


def test_a_time_of_day_is_a_number_on_a_circle(read):
    minutes = np.random.default_rng(0).integers(1440, size=600)
    X = pd.DataFrame({"at": [f"{m // 60}:{m % 60:02}" for m in minutes]})
    night = (minutes < 300) | (minutes > 1260)
    data = read(X.assign(label=night).to_csv(index=False))
    assert data.schema.column_kinds == (TIME_OF_DAY,)
    assert (data.cells[:, 0] == 60 * minutes).all()
    linear = EnsembleClassifier(hidden=(), random_state=0).fit(X[:300], night[:300])
    assert linear.score(X[300:], night[300:]) > 0.95


def test_a_column_that_cannot_be_read_may_be_ignored(read):
    months = pd.period_range("2020-01", periods=90, freq="M")
    content = saved(SAMPLED.assign(month=months, tags=[[1]] * 90).to_parquet, index=False)
    with pytest.raises(InputError, match=r"column 'tags': it holds lists.*--ignore"):
        read(content)
    assert read(content, ignore=("tags",)).schema.example()["month"] == "2023-09-01"


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_with_no_saved_value_is_no_gap(read, engine):
    table = SAMPLED.assign(twice=[1.0, 2.0, *(f"=2*A{row}" for row in range(4, 92))])
    content = saved(table.to_excel, index=False, engine=engine)
    with pytest.raises(InputError, match=r"Row 3, column 'twice': the cell C4 .* save it"):
        read(content)
    assert read(content, ignore=("twice",)).schema.names == ("u",)
    with pytest.raises(InputError, match="the cell C4"):
        read_upload(content, training_set(table[:2][["twice"]], [0, 1]).schema, 99)


def test_a_formulas_saved_value_counts_and_a_titles_does_not_matter(read):
    import xlsxwriter

    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "=TODAY()")
        sheet.write_row("A3", ["u", "v", "label"])
        for row in range(3, 9):
            sheet.write_row(row, 1, [row % 3, "ab"[row % 2]])
            sheet.write_formula(row, 0, f"={row}/2", value=row / 2)
    assert read(file.getvalue()).cells[:, 0].tolist() == [1.5, 2, 2.5, 3, 3.5, 4]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_table_is_the_same_table(read, pack):
    for plain in (SAMPLED.to_csv(index=False).encode(), saved(SAMPLED.to_parquet, index=False)):
        data, packed = read(plain), pack(plain)
        for cells in (read(packed).cells, read_upload(packed, data.schema, 99).cells):
            np.testing.assert_array_equal(cells, data.cells)
        with pytest.raises(InputError, match="cut short"):
            read(packed[:-30])


ARFF = """\
@RELATION made-up
@ATTRIBUTE 'net income'\tINTEGER
@attribute grade {1, 2, 3}
@attribute note string
@attribute opened DATE "yyyy-MM-dd HH:mm:ss"
@attribute label {'no, never', yes}
@data
1.5, 2, 'a b', "2024-01-31 12:00:00", yes
% a remark
?, 3, ?, ?, 'no, never'
{2 c, 3 "2024-02-01 00:00:00"}
"""


def test_arff(read):
    data = read("% a long preamble\n" * 100 + ARFF)
    assert data.schema.column_kinds == (NUMBER, CATEGORY, CATEGORY, DATE)
    assert data.target.labels[data.y].tolist() == ["yes", "no, never", "no, never"]
    rows = read_upload(ARFF.encode(), data.schema, 9)
    np.testing.assert_array_equal(rows.cells, data.cells)
    assert [list(row.values()) for row in rows.records(data.schema)] == [
        [1.5, "2", "a b", "2024-01-31T12:00:00"],
        [None, "3", None, None],
        [0, "1", "c", "2024-02-01"],
    ]
    with pytest.raises(InputError, match=r"ARFF .*50%.* line 12"):
        read(ARFF + "1, 50%, c, ?, yes\n")


@pytest.mark.parametrize("mark", [",", " "])
@pytest.mark.parametrize("first", ["red", "0.5"])
def test_a_file_without_a_header_is_never_read_as_if_it_had_one(read, mark, first):
    cells = [(first, "round", "yes"), (first, "flat", "no"), ("1", "round", "no")] * 9
    content = "".join(mark.join(row) + "\n" for row in cells)
    for target in ("label", "yes"):
        with pytest.raises(InputError, match=r"--header-row 0.*--delimiter space"):
            read(content, {"delimiter": mark} if target == "yes" else {}, target=target)
    assert len(read(content, {"delimiter": mark, "header_row": 0}, target="x2")) == 27


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_durations_alone_and_as_the_target_are_seconds(read, unit):
    seconds = np.arange(40) * 7.0 + 3
    X = pd.DataFrame({"took": pd.to_timedelta(seconds, "s").as_unit(unit)})
    data = training_set(X, X.took, task=Regression)
    assert data.y.tolist() == encode(data.schema, X).cells[:, 0].tolist() == seconds.tolist()
    with pytest.raises(InputError, match=r"column 'took'.* is not a number"):
        encode(training_set(X.assign(took=seconds), seconds > 9).schema, X)
    for task in (None, Regression):
        labelled = X.assign(label=X.took).to_csv(index=False)
        assert read(labelled, task=task).y.tolist() == seconds.tolist()
