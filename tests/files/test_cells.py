"""What is misread nowhere: unparseable words, identifiers, ambiguous values, ragged rows."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.app.tables.grid import ReadRequest
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import Source, read_upload
from demur.app.tables.sheet import Sheet
from demur.app.tables.writing import safe_csv
from demur.core.data.encoding import encode
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError, LimitError, OptionError
from tests.files.uploads import columns_of


def column(cells, delimiter=";", **options):
    """Write cells as a column of a CSV file, and return that column as training reads it."""
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("a", "b"), *((c, "x") for c in cells)])
    return columns_of(out.getvalue().encode(), **options)[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234"], [1.5, 1234]),
        (["1.5", "1,234"], [1.5, 1234]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1\u00a0234,5", "\u22122", "3-", "1,5E+03"], [1234.5, -2, -3, 1500]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["15%", "7,5 %"], [0.15, 0.075]),
        (["-€5", "1.200,50 €"], [-5, 1200.5]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    assert column(cells).tolist() == values


@pytest.mark.parametrize(("cell", "delimiter"), [("1.234", ";"), ("1,234", ",")])
def test_an_ambiguous_number_needs_the_option(cell, delimiter):
    with pytest.raises(InputError, match=rf"Row 2, column 'a': '{cell}'.*\?decimal=comma"):
        column(["5", cell], delimiter)
    read = {column([cell], delimiter, decimal=mark)[0] for mark in ("point", "comma")}
    assert read == {1.234, 1234}


@pytest.mark.parametrize(
    ("mark", "cell", "value"),
    [(";", "355,80 €", 355.8), ("\t", "1,234,567", 1234567), (";", "Smith, John", "Smith, John")],
)
def test_commas_in_every_cell_are_not_taken_for_the_delimiter(mark, cell, value):
    data = f"a{mark}b{mark}c\n" + f"{cell}{mark}{cell}{mark}{cell}\n" * 30
    assert [column.tolist() for column in columns_of(data.encode())] == [[value] * 30] * 3


def test_another_column_settles_the_decimal_mark():
    assert [c[0] for c in columns_of(b'a,b\n1.234,"2,5"\n')] == [1234, 2.5]


@pytest.mark.parametrize("numbers", [range(100), [0, 1] * 20])
@pytest.mark.parametrize("word", ["1O5", "#DIV/0!", "inf", "1.2.3"])
def test_an_unparseable_word_is_reported(numbers, word):
    with pytest.raises(InputError, match=f"Row {len(numbers) + 1}, column 'a': '{word}' is not"):
        column([*numbers, word])


def test_a_common_word_among_many_numbers_is_kept_until_it_is_called_missing():
    cells = [*range(60), *["none"] * 40, "-999"]
    assert column(cells)[59:61].tolist() == ["59.0", "none"]
    assert np.isnan(column(cells, missing="None,-999")).sum() == 41


def test_units_are_reported():
    with pytest.raises(InputError, match="'0 kg' is a number with a unit"):
        column([f"{n} kg" for n in range(30)])


@pytest.mark.parametrize(
    "cells",
    [["007", "12"], ["1", "2", "more"] * 9, ["36 months", "60 months"], ["12345678901234567", "1"]],
)
def test_what_is_no_amount_stays_text(cells):
    assert column(cells).tolist() == cells


def test_an_ambiguous_date_needs_the_option():
    with pytest.raises(InputError, match=r"Row 2.*'01/02/2024'.*\?date_order=dmy"):
        column(["03/03/2024", "01/02/2024"])
    assert column(["01/02/2024"], date_order="dmy")[0] == np.datetime64("2024-02-01")
    assert column(["1/2/24 9:30 PM"], date_order="mdy")[0] == np.datetime64("2024-01-02T21:30")


def test_a_date_in_the_other_order_is_reported():
    with pytest.raises(InputError, match=r"Row 16.*'02/20/2024' is not a date"):
        column([*(f"{day}/02/2024" for day in range(13, 28)), "02/20/2024"])


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize("bad", ["1,2", "1,2,3,4", "1,2,3,x", "1,2,3,", '1,2,"3', '"1,5",2'])
def test_a_ragged_row_is_named(rows, bad):
    good = "1,2,\n" * rows
    with pytest.raises(InputError, match=rf"[Ll]ine {rows + 3}\b"):
        columns_of(f"a,b,c\n\n{good}{bad}\n{good}".encode())


@given(st.lists(st.lists(st.text('ab,"\n;', max_size=4), min_size=3, max_size=3), min_size=1))
def test_blocks_hold_what_the_csv_module_wrote(rows):
    rows = [["x", *row] for row in rows] * (3000 // len(rows) + 1)
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([list("abcd"), *rows])
    request = ReadRequest(ReadOptions(delimiter=","), list("abcd"), block_cells=1200)
    block = Source(io.BytesIO(out.getvalue().encode()), request).whole()
    columns = [block.column(j).fill_null("").to_list() for j in range(4)]
    assert columns == [list(cells) for cells in zip(*rows, strict=True)]


@pytest.mark.parametrize(
    "data",
    [b"a," * 200_000, b"a\n" + b"," * 200_000, b"a" + b"\n" * 3_000_000, b"[" + b"{}," * 3_000_000],
    ids=["wide header", "wide row", "empty lines", "empty objects"],
)
def test_much_of_nothing_is_past_the_limits(data):
    with pytest.raises(LimitError):
        columns_of(data, 1000)


def test_rows_of_different_shapes_are_refused(loan_model):
    with pytest.raises(InputError, match="differ in shape"):
        encode(loan_model.schema, [None, []])


def test_inches_are_not_quotes():
    data = "size,n\n" + '5" pipe,1\n6" pipe,2\n' * 1000
    assert columns_of(data.encode())[1].tolist() == [1, 2] * 1000


def test_the_schema_decides_types_and_forgives_case(loan_model):
    schema = loan_model.schema
    rows = read_upload(b"ID, HOME ,Age,debt,income\n007, Rent ,030,1,NA\n", schema, 1)
    expected = encode(schema, [{"age": 30, "income": None, "debt": 1, "home": "rent"}])
    np.testing.assert_array_equal(rows.cells, expected.cells)
    with pytest.raises(InputError, match="lacks the column 'debt'"):
        read_upload(b"age,income,home\n1,2,own\n", schema, 1)


def test_a_missing_header_does_not_cost_a_row(wave_model):
    data = (",".join(["0.5"] * 128) + "\n").encode() * 2
    with pytest.raises(InputError, match=r"\?header_row=0"):
        read_upload(data, wave_model.schema, 2)
    assert len(read_upload(data, wave_model.schema, 2, {"header_row": "0"})) == 2


def test_labels_are_read_in_the_files_number_format(price_model, loan_model):
    data, schema = b"age;income;debt;home;Price\n30;2,5;1;own;1.234\n", price_model.schema
    sheet = Sheet.of_upload("rows", data, schema.names, 1, {})
    table, labels = sheet.labelled(schema, price_model.target)
    assert ([c[0] for c in table.columns], labels.tolist()) == ([30, 2.5, 1, "own"], [1234])
    assert sheet.labelled(schema, loan_model.target)[1] is None
    with pytest.raises(InputError, match="rows: There is no column 'cost'"):
        sheet.labelled(schema, price_model.target, "cost")


def test_an_input_called_label_is_not_taken_for_the_labels():
    data = training_set([{"n": 1, "Label": "p"}, {"n": 2, "Label": "q"}], ["q", "p"])
    sheet = Sheet.of_upload("rows", b"n,Label\n1,p\n", data.schema.names, 1, {})
    assert sheet.labelled(data.schema, data.target)[1] is None
    with pytest.raises(InputError, match="one of the model's inputs"):
        sheet.labelled(data.schema, data.target, "Label")


@pytest.mark.parametrize("option", ["encoding", "delimiter", "decimal", "date_order", "header_row"])
def test_a_bad_option_is_named(option):
    with pytest.raises(OptionError, match=option.replace("_", " ")):
        columns_of(b"a\n1\n", **{option: "hex"})


def test_written_text_cannot_run():
    texts = ["=1+1", "+cmd", "-a", "@SUM(A1)", "\t=1", " =1", "a;=1", "-1.5", "a-b", None]
    written = safe_csv({"=name": texts, "n": np.full(len(texts), -2)}).decode()
    assert [row[0] for row in csv.reader(io.StringIO(written))] == [
        *("'=name", "'=1+1", "'+cmd", "'-a", "'@SUM(A1)", "'\t'=1", "' =1", "a;'=1"),
        *("-1.5", "a-b", ""),
    ]
    assert written.endswith(",-2\n")


def test_what_was_written_reads_back_as_it_was():
    texts = ["+ve", "-ve", "=cmd", "a;@b", "'quoted'"]
    written = safe_csv({"n": np.arange(5), "result": texts})
    assert columns_of(written)[1].tolist() == texts
    schema = training_set([{"n": 1, "result": text} for text in texts], [0, 1, 0, 1, 0]).schema
    assert read_upload(written, schema, 5).values(schema, 1) == texts


def test_a_first_row_that_repeats_a_number_is_no_header(loan_model):
    with pytest.raises(InputError, match=r"\?header_row=0"):
        read_upload(b"30,0.0,0.0,own\n40,1.5,2.5,rent\n", loan_model.schema, 5)
