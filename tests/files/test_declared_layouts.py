"""Headers of several lines, tables of one column, and what ARFF and .ts files declare."""

import numpy as np
import pandas as pd
import pytest

from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.tables.reading import open_upload
from demur.core.errors import InputError
from demur.core.tasks import Classification, Regression
from tests.files.uploads import columns_of


def read(text, expected=(), **options):
    """Return the names of a table, and its rows as text."""
    source = open_upload(text.encode(), expected, 1000, options)
    block = source.whole()
    columns = [block.column(j).to_list() for j in range(block.width)]
    return source.names, [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("title", ["", "Prices\n\n", '"Prices,\nin 2024"\n'])
@pytest.mark.parametrize(("mark", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\n")])
@pytest.mark.parametrize("broken", [[0], [1], [59], range(60)])
def test_a_header_cell_may_have_several_lines(title, mark, end, broken):
    names = [f"Price {j},\nnet\n(EUR)" if j in broken else f"p{j}" for j in range(60)]
    table = pd.DataFrame(np.arange(180).reshape(3, 60), columns=names)
    found, rows = read(title + table.to_csv(index=False, sep=mark, lineterminator=end))
    assert found == [name.replace("\n", " ") for name in names]
    assert rows == table.astype(str).to_numpy().tolist()


@pytest.mark.parametrize("header", ["review", '"Review"', "Spring survey\n\nreview", None])
@pytest.mark.parametrize("copies", [1, 200])
def test_a_table_of_one_column_is_not_split(header, copies):
    texts = ["Stale, and crushed.", "Good; very good", 'Too sweet, too "small", too dear.'] * copies
    lines = [*texts, '"Dry, ""fresh"""']
    options = {} if header else {"header_row": "0"}
    _, rows = read("\n".join([header, *lines] if header else lines), ["review"], **options)
    assert rows == [[text] for text in [*texts, 'Dry, "fresh"']]


def test_a_wider_table_is_split_although_one_column_is_needed():
    assert read("review\nid,review\n1,Good\n2,Bad", ["review"])[0] == ["id", "review"]


def arff(declaration, value):
    header = f"@relation r\n@attribute 'birth date known' {{yes,no}}\n@attribute {declaration}"
    return f"{header}\n@data\nyes,{value}\nno,?\n"


@pytest.mark.parametrize(
    ("declaration", "value", "moment"),
    [
        ("'visit date' date \"yy/MM/dd\"", "24/01/02", "2024-01-02"),
        ("born DATE dd.MM.yy", "03.02.65", "1965-02-03"),
        ("d date yyyyMMdd", "20240102", "2024-01-02"),
        ("d date 'MM/dd/yyyy hh:mm a'", "'01/02/2024 03:04 PM'", "2024-01-02T15:04"),
        ("d date \"yyyy-MM-dd'T'HH:mmZ\"", "2024-01-02T03:00+0100", "2024-01-02T02:00"),
        ("d date 'd MMM yyyy'", "'2 Jan 2024'", "2024-01-02"),
        ("d date", "2024-01-02T03:04:05", "2024-01-02T03:04:05"),
    ],
)
def test_arff_dates_are_read_as_declared(declaration, value, moment):
    assert read(arff(declaration, value))[0][0] == "birth date known"
    dates = columns_of(arff(declaration, value).encode())[1]
    assert dates[0] == np.datetime64(moment)
    assert np.isnat(dates[1])


def test_an_arff_date_in_another_format_is_refused():
    with pytest.raises(InputError, match=r"Row 1, column 'd': '24/13/01' .* 'yy/MM/dd'"):
        read(arff("d date yy/MM/dd", "24/13/01"))


@pytest.mark.parametrize(
    ("tag", "labels", "task"),
    [
        ("@classLabel true", np.arange(24) * 2.5, Classification),
        ("@classLabel false\n@targetLabel true", np.arange(24) % 2, Regression),
    ],
)
def test_a_ts_file_declares_its_task_in_any_order(tag, labels, task, tmp_path):
    samples = np.random.default_rng(0).normal(size=(24, 8)).astype(str)
    rows = [f"{','.join(row)}:{label}" for row, label in zip(samples, labels, strict=True)]
    path = tmp_path / "rows.ts"
    path.write_text("\n".join([tag, "@univariate true", "@problemName p", "@data", *rows]))
    data, _ = read_training_data(Inputs(path), ColumnChoices())
    assert type(data.target) is task


@pytest.mark.parametrize("text", ["a,b\n-200.0,1\n-2e2,2\n3.5,3", "a;b\n-200,00;1\n -200;2\n3,5;3"])
@pytest.mark.parametrize("word", ["-200", "-200.0"])
def test_a_number_for_missing_matches_all_its_spellings(text, word):
    np.testing.assert_equal(columns_of(text.encode(), missing=word)[0], [np.nan, np.nan, 3.5])
