"""Small files that unpack to very much. Each has a column `a` of numbers, and `b`."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook

MB = 1 << 20


def parquet(b, **options):
    """Return a Parquet file with zeros in the column `a`, and these values in `b`."""
    file = io.BytesIO()
    table = pa.table({"a": np.zeros(len(b)), "b": b})
    pq.write_table(table, file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


def repeated(value, rows):
    """Return a column that stores one value once, and refers to it in every row."""
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), pa.array([value]))


def prefixed(size, rows):
    """Return a Parquet file whose page holds a text once, which each row shares as a prefix."""
    views = pa.chunked_array([pa.array(["x" * size])] * rows)
    encoding = {"column_encoding": {"b": "DELTA_BYTE_ARRAY"}, "use_dictionary": False}
    return parquet(views, **encoding, data_page_size=64 * MB)


def workbook(part, marker, *pieces):
    """Return a small workbook with `pieces` put before `marker` in one of its XML parts."""
    book = Workbook()
    plain, packed = io.BytesIO(), io.BytesIO()
    book.active.append(["a", "b"])
    book.active.append([1, "x"])
    book.save(plain)
    with (
        zipfile.ZipFile(plain) as original,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as changed,
    ):
        for name in original.namelist():
            content = original.read(name)
            with changed.open(name, "w") as file:
                if part in name:
                    place = content.index(marker)
                    file.writelines([content[:place], *pieces, content[place:]])
                else:
                    file.write(content)
    return packed.getvalue()


def rows(*pieces):
    """Return a small workbook with `pieces` of XML after the last row of its sheet."""
    return workbook("sheet1", b"</sheetData>", *pieces)


def packed_files(millions):
    """Return, by name, functions that make the files. What they hold grows with `millions`.

    The Parquet files are harmless if `b` is not read.
    """
    cells = [b"<c/>" * 10**6] * millions
    size = 4 * MB * millions
    return {
        "parquet, repeated bytes": lambda: parquet(repeated(b"x" * (size // 4000), 100_000)),
        "parquet, repeated text": lambda: parquet(repeated("x" * (size // 4000), 100_000)),
        "parquet, one long text": lambda: parquet(["x" * size]),
        "parquet, shared prefixes": lambda: prefixed(size // 500, 10_000),
        "xlsx, one long row": lambda: rows(b"<row>", *cells, b"</row>"),
        "xlsx, cells outside rows": lambda: rows(*cells),
        "xlsx, one long text": lambda: rows(b"<row><c><v>", b"1" * size, b"</v></c></row>"),
        "xlsx, one long attribute": lambda: rows(b'<row x="', b"x" * (size + MB), b'"/>'),
        "xlsx, styles": lambda: workbook("styles", b"</cellXfs>", b"<xf/>" * (size // 20)),
        "gzip": lambda: gzip.compress(b"a,b\n1," + b"x" * size, 6),
    }
