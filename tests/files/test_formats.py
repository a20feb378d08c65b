"""However a table is saved, it gives the same training set and the same rows to a model."""

import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.tables.reading import open_upload, read_upload
from demur.core.datasets.training_set import training_set
from demur.core.errors import InputError, LimitError
from tests.files.uploads import columns_of
from tests.samples import loans


def frame(rows):
    """Return labelled loans with accents, large amounts and dates, which formats spell apart."""
    X, y = loans(rows)
    X["home"] = X.home.replace({"other": "für Gäste, größer"})
    X["worth"] = (X.debt * 12345.678).round(2)
    X["opened"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(X.age * 7, "D")
    return X.assign(label=y)


def text(table, **options):
    """Return a table as CSV, without its index."""
    return table.to_csv(index=False, **options)


def german(table, **options):
    """Return a table as a German spreadsheet saves CSV."""
    return text(table, sep=";", decimal=",", date_format="%d.%m.%Y", **options)


def formatted(table, spell):
    """Return a table whose amounts are text, as `spell` writes them."""
    return table.assign(worth=table.worth.map(spell))


def workbook(table, sheets=("Loans",), **options):
    """Return a workbook that has a sheet of remarks, and then the table on each named sheet."""
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["Exported", "by hand"]}).to_excel(book, sheet_name="About")
        for sheet in sheets:
            table.to_excel(book, sheet_name=sheet, index=False, **options)
    return file.getvalue()


def parquet(table):
    """Return a table as polars writes Parquet."""
    file = io.BytesIO()
    pl.DataFrame({name: table[name].tolist() for name in table}).write_parquet(file)
    return file.getvalue()


def json_lines(table):
    """Return a table as JSON Lines, leaving out the keys of missing values."""
    records = json.loads(table.to_json(orient="records", date_format="iso"))
    return "\n".join(json.dumps({k: v for k, v in r.items() if v is not None}) for r in records)


FORMS = {
    "clean": text,
    "semicolons and decimal commas": german,
    "tabs": lambda table: text(table, sep="\t"),
    "byte-order mark": lambda table: text(table).encode("utf-8-sig"),
    "windows": lambda table: german(table, lineterminator="\r\n").encode("cp1252"),
    "utf-16": lambda table: text(table, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda table: text(table).encode("utf-16-be"),
    "old mac": lambda table: text(table).replace("\n", "\r"),
    "title": lambda table: 'Loans, "2023\n\n' + german(table),
    "padded title": lambda table: "Loans;;;;;;\n;;;;;;\n" + german(table),
    "empty rows": lambda table: text(table).replace("bad\n", "bad\n\n,,,,,,\n  \n", 2),
    "padded cells": lambda table: text(table, sep=";").replace(";", " ; "),
    "padded quotes": lambda table: text(table, quoting=1).replace('","', '" , "'),
    "all quoted": lambda table: text(table, quoting=1),
    "NA": lambda table: text(table, na_rep="NA"),
    "question marks": lambda table: german(table, na_rep="?"),
    "trailing delimiter": lambda table: text(table).replace("\n", ",\n"),
    "trailing delimiter in rows": lambda table: (
        text(table).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "thousands": lambda table: text(formatted(table, "{:,.2f}".format)),
    "accounting": lambda table: text(
        formatted(table, lambda v: f"(${-v:,})" if v < 0 else f"${v:,}")
    ),
    "month first": lambda table: text(table, date_format="%m/%d/%Y"),
    "month first, with dots": lambda table: text(table, date_format="%m.%d.%Y"),
    "month names": lambda table: text(table, date_format="%d-%b-%y"),
    "xlsx": lambda table: workbook(table, startrow=2, startcol=1),
    "parquet": parquet,
    "json lines": json_lines,
    "json lines among remarks": lambda table: f"# Loans\n{json_lines(table)}\n// end\n",
    "json array": lambda table: table.to_json(orient="records", date_format="iso", indent=1),
}


def saved_as(form, table):
    """Return the bytes of a table saved in one of the `FORMS`."""
    content = FORMS[form](table)
    return content if isinstance(content, bytes) else content.encode()


@pytest.mark.parametrize("rows", [60, 400])  # the csv module splits one, and polars the other
@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_frame(form, rows, tmp_path):
    table = frame(rows)
    expected = training_set(table.drop(columns="label"), table.label)
    data = saved_as(form, table)
    (tmp_path / "loans").write_bytes(data)
    found, _ = read_training_data(Inputs(tmp_path / "loans"), ColumnChoices())
    assert found.schema.digest == expected.schema.digest
    assert found.target.digest == expected.target.digest
    np.testing.assert_array_equal(found.y, expected.y)
    np.testing.assert_array_equal(found.cells, expected.cells)
    uploaded = read_upload(data, expected.schema, rows)
    np.testing.assert_array_equal(uploaded.cells, expected.cells)


def test_two_fitting_sheets_need_the_option(loan_model):
    data = workbook(frame(20), ("2023", "2024"))
    with pytest.raises(InputError, match=r"\?sheet=NAME: '2023', '2024'"):
        read_upload(data, loan_model.schema, 100)
    assert len(read_upload(data, loan_model.schema, 100, {"sheet": "2024"})) == 20


@pytest.mark.parametrize("save", [workbook, parquet, lambda table: json_lines(table).encode()])
def test_a_formats_own_numbers_are_told_from_typed_ones(save):
    data = save(pd.DataFrame({"own": [1.234], "typed": ["3.000"], "b": ["2,5"], "c": ["0,5"]}))
    assert [column[0] for column in columns_of(data, sheet="Loans")] == [1.234, 3000, 2.5, 0.5]


def test_one_accented_word_far_down_sets_the_encoding():
    data = ("n,town\n" + "1,Bonn\n" * 50_000 + "2,Köln\n").encode("cp1252")
    assert columns_of(data)[1][-1] == "Köln"


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Café München", "cp1252"), ("São Paulo", "cp1252"), ("Peña", "cp1252"), ("Москва", "cp1251")],
)
def test_windows_code_pages_among_figures(word, encoding):
    data = "n,word\n" + "".join(f"{n / 7:.3f},{word}\n" for n in range(40))
    assert set(columns_of(data.encode(encoding))[1]) == {word}


@pytest.mark.parametrize(("word", "encoding"), [("Łódź", "cp1250"), ("กรุงเทพ", "cp874")])
def test_a_code_page_that_is_never_guessed_can_be_named(word, encoding):
    data = f"n,word\n1,{word}\n".encode(encoding)
    assert list(columns_of(data, encoding=encoding)[1]) == [word]


def test_a_guessed_code_page_is_noted_and_the_option_overrides_it():
    schema = training_set([{"n": 1, "town": "東京"}, {"n": 2, "town": "Bonn"}], [0, 1]).schema
    data = ("n,town\n" + "1.5,Bonn\n" * 40 + "2,東京\n").encode("cp932")
    assert "?encoding=NAME" in open_upload(data, schema.names, 100, {}).notes[0]
    assert len(read_upload(data, schema, 100)) == 41
    assert read_upload(data, schema, 100, {"encoding": "cp932"}).values(schema, 1)[-1] == "東京"


@pytest.mark.parametrize("form", ["clean", "xlsx", "parquet", "json lines"])
def test_limits_hold_in_every_format(form, monkeypatch, loan_model):
    data = saved_as(form, frame(30))
    with pytest.raises(LimitError, match="over 29 rows"):
        read_upload(data, loan_model.schema, 29)
    if form != "clean":
        monkeypatch.setattr("demur.app.tables.reading.MAX_UPLOAD_CELLS", 100)
        with pytest.raises(LimitError, match="over 100 cells"):
            read_upload(data, loan_model.schema, 30)


@pytest.mark.parametrize(
    "form", ["windows", "utf-16", "all quoted", "xlsx", "parquet", "json lines"]
)
def test_a_damaged_file_is_read_or_refused(form, loan_model):
    whole = np.frombuffer(saved_as(form, frame(12)), np.uint8)
    rng = np.random.default_rng(0)
    refused = 0
    for trial in range(40):
        data = whole[: rng.integers(1, len(whole)) if trial % 2 else None].copy()
        data[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
        try:
            read_upload(data.tobytes(), loan_model.schema, 100)
        except InputError:
            refused += 1
    assert refused > 10
