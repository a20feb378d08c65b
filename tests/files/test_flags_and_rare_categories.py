"""Booleans in a column of 0 and 1, and the categories that are not reported as unknown."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur.app.cli.reading_summary import reading_lines
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError
from demur.core.records import to_bytes

rng = np.random.default_rng(0)
TOWNS = [f"Town {k % 40}" for k in range(160)] + [f"Village {k}" for k in range(40)]
TABLE = pd.DataFrame(
    {"owns": rng.integers(2, size=200), "children": rng.poisson(1, 200), "town": TOWNS}
)
LABELS = rng.integers(2, size=200)


def read(columns, **hints):
    return training_set(TABLE[columns], LABELS, hints=SplitOptions(**hints))


@pytest.mark.parametrize("columns", [["owns", "children"], ["owns", "children", "town"]])
def test_a_column_of_0_and_1_takes_booleans_in_every_form(columns):
    schema = read(columns, independent=True).schema
    frame = TABLE[columns][:3].assign(owns=pd.array([True, False, None], "boolean"))
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    parquet = io.BytesIO()
    frame.to_parquet(parquet)
    files = [frame.to_csv().encode(), frame.to_json(orient="records").encode(), parquet.getvalue()]
    forms = [frame, records, [list(row.values()) for row in records], pl.DataFrame(records)]
    for form in [*forms, *(read_upload(data, schema, 10) for data in files)]:
        np.testing.assert_equal(encode(schema, form).cells[:, 0], [1, 0, np.nan])
    with pytest.raises(InputError, match="'children': True is not a number"):
        encode(schema, [records[0] | {"children": True}])


def test_classes_0_and_1_take_booleans():
    assert read(["owns"]).target.encode([True, False], 2).tolist() == [1, 0]


def test_a_rare_category_is_counted_and_known_but_not_stored():
    data = read(["owns", "town"], independent=True)
    assert "80 categories" in " ".join(reading_lines(data, {}, [], True))
    rows = encode(data.schema, [[0, town] for town in [*TOWNS, " village 3", "Atlantis"]])
    assert rows.unknown_categories(data.schema) == {201: {"town": "Atlantis"}}
    assert b"Village" not in to_bytes(data.schema)


def test_a_new_entity_is_no_unknown_category():
    schema = read(["owns", "town"], groups="town", inputs=("town",)).schema
    assert "town" in schema.categories
    assert encode(schema, [[0, "Atlantis"]]).unknown_categories(schema) == {}
