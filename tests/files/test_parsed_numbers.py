"""A CSV's numbers are parsed directly where a model expects them, with the result of their text."""

import io

import numpy as np
import pytest

from demur import EnsembleClassifier
from demur.app.api.predict import read_file
from demur.app.tables.grid import ReadRequest
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import Source, columns_of_numbers
from demur.core.errors import InputError
from tests.samples import loans

X, Y = loans(3000)


@pytest.fixture(scope="module")
def schema():
    return EnsembleClassifier(solver="ridge", n_members=4).fit(X[:100], Y[:100]).model_.schema


def with_debt(cell, row):
    lines = X.to_csv(index=False).splitlines()
    cells = lines[row].split(",")
    cells[list(X).index("debt")] = cell
    lines[row] = ",".join(cells)
    return "\n".join([*lines[:50], "", "," * (X.shape[1] - 1), *lines[50:]]).encode()


def read(data, schema, numbers):
    request = ReadRequest(ReadOptions(), schema.names, block_cells=2000, numbers=numbers)
    source = Source(io.BytesIO(data), request)
    block = source.whole()
    return block, source.rows_of(block, schema).cells


@pytest.mark.parametrize("cell", ["0.25", "", " 1", "2 ", "NA", "nan", "007", '"1,200.5"', "15%"])
def test_a_cell_late_in_the_file_reads_as_its_text_does(schema, cell):
    data = with_debt(cell, row=2500)
    block, parsed = read(data, schema, columns_of_numbers(schema))
    assert block.stored and len(parsed) == len(X)
    assert np.array_equal(parsed, read(data, schema, ())[1], equal_nan=True)


@pytest.mark.parametrize("cell", ["much", "inf", "1.5x"])
def test_a_cell_that_is_no_number_is_named(schema, cell):
    with pytest.raises(InputError, match=f"Row 2500, column 'debt': '{cell}' is not"):
        read(with_debt(cell, row=2500), schema, columns_of_numbers(schema))


def test_an_input_that_is_also_a_key_keeps_its_spelling(schema):
    upload = read_file(with_debt("0.250", row=1), schema, len(X), {}, names=["Debt"])
    assert upload.side_columns["Debt"][0] == "0.250"
