"""An identifier is read wherever rows have it, and is missing wherever they lack it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.histograms import histograms_of
from demur.core.data.identifiers import as_identifier
from demur.core.data.inference import infer_schema
from demur.core.data.kinds.identifier import stem_of
from demur.core.data.table import as_table
from demur.core.errors import InputError
from tests.core.test_guard import guard_for_rows

FRAME = pd.DataFrame(
    {
        "row": [1, 2, 3],
        "age": [30.5, 40.0, 50.0],
        "customer": [7, 8, 7],
        "plan": ["basic", "gold", "basic"],
    }
)


def with_identifier(frame=FRAME, tokens=None):
    """Return a schema and rows in which `customer` is an identifier, and `row` is unused."""
    schema, rows = infer_schema(as_table(frame))
    schema, rows = as_identifier(schema, rows, 2, frame["customer"].to_numpy(), tokens)
    return schema.without([0]), rows.cells[:, 1:]


def customer_cells(schema, customers):
    records = [{"age": 1, "customer": customer, "plan": "gold"} for customer in customers]
    return encode(schema, records).cells[:, 1]


def uploaded(schema, frame, header=True):
    options = None if header else {"header_row": "0"}
    return read_upload(frame.to_csv(index=False, header=header).encode(), schema, 99, options)


FORMS = {
    "pandas": encode,
    "polars": lambda schema, frame: encode(schema, pl.DataFrame(frame.to_dict("list"))),
    "records": lambda schema, frame: encode(schema, frame.to_dict("records")),
    "loose": lambda schema, frame: encode(
        schema, frame.rename(columns=str.upper).to_dict("records")
    ),
    "lists": lambda schema, frame: encode(schema, frame.to_numpy().tolist()),
    "array": lambda schema, frame: encode(schema, frame.to_numpy()),
    "file": uploaded,
    "file with no header": lambda schema, frame: uploaded(schema, frame, header=False),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dropped", [[], ["row"], ["row", "customer"]])
def test_rows_may_have_the_identifier_or_lack_it(form, dropped):
    schema, cells = with_identifier()
    rows = FORMS[form](schema, FRAME.drop(columns=dropped))
    texts = ["7", "8", "7"]
    if "customer" in dropped:
        cells[:, 1] = np.nan
        texts = [None] * 3
    np.testing.assert_array_equal(rows.cells, cells)
    assert rows.values(schema, 1) == texts
    assert not rows.has_unlisted_text(schema)
    np.testing.assert_array_equal(encode(schema, rows.records(schema)).cells, cells)


def test_a_number_is_one_identifier_however_it_is_written():
    schema, cells = with_identifier()
    assert set(customer_cells(schema, [7, 7.0, "7", " 7", "7.0", np.int32(7)])) == {cells[0, 1]}
    assert len(set(customer_cells(schema, [100_000, "1e+05"]))) == 1
    assert np.isnan(customer_cells(schema, [None, np.nan, "", "NA"])).all()


def test_different_identifiers_get_different_cells():
    schema, _ = with_identifier()
    customers = [*range(100_000), "007", "aB", "Ab", "12e4", 10**18, 10**18 + 1]
    cells = customer_cells(schema, customers)
    assert len(set(cells)) == len(customers)
    assert cells.min() > 0 and (cells % 1 == 0).all()


def test_names_with_one_stem_get_one_cell_and_keep_their_text():
    frame = FRAME.assign(customer=["lab2_P007_3", "lab2_P008_3", "lab2_P007_4"])
    schema, cells = with_identifier(frame, tokens=(0, 1))
    assert cells[0, 1] == cells[2, 1] != cells[1, 1]
    for rows in (encode(schema, frame), uploaded(schema, frame)):
        np.testing.assert_array_equal(rows.cells, cells)
        assert rows.values(schema, 1) == frame["customer"].tolist()
    assert stem_of("lab2-P007.wav", (1,)) == "P007"
    assert stem_of("short", (0, 1)) == "short"


def test_an_identifier_is_no_input():
    schema, cells = with_identifier()
    assert list(schema.example()) == list(schema.input_names) == ["age", "plan"]
    assert histograms_of(schema, cells, None).names(schema) == ["age", "plan"]
    assert encode(schema, [{"age": 1, "customer": 7, "plan": "new"}]).has_unlisted_text(schema)
    with pytest.raises(InputError, match=r"lacks the column 'age'\."):
        encode(schema, [{"plan": "gold"}])
    with pytest.raises(InputError, match="the model takes 2"):
        encode(schema, [[1]])


def test_the_guard_takes_no_notice_of_an_identifier():
    rng = np.random.default_rng(0)
    frame = FRAME.sample(90, replace=True, random_state=0).assign(age=rng.normal(40, 5, 90))
    schema, cells = with_identifier(frame)
    guard = guard_for_rows(schema, cells)
    rows = [[40, 99, "gold"], [None, None, "gold"], [None, 7, None]]
    cells = encode(schema, rows).cells
    assert guard.inspect(cells).tolist() == [False, False, True]
    assert guard.blame(schema, encode(schema, [[None, None]]).cells[0]) == ["age", "plan"]
