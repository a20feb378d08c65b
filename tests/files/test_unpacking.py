"""What a small upload may cost."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from demur.app.tables.parquet_pages import Footer
from demur.app.tables.reading import read_upload
from demur.core.datasets.training_set import training_set
from demur.core.errors import LimitError
from tests.files.packed import MB, packed_files, repeated, rows

BOTH = training_set([{"a": 0, "b": "x"}, {"a": 1, "b": "y"}], [0, 1]).schema
FILES = packed_files(1)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_unpacks_too_far_is_refused_unless_that_column_is_unused(name, monkeypatch):
    monkeypatch.setattr("demur.app.tables.reading.MAX_UPLOAD_TEXT", MB)
    monkeypatch.setattr("demur.app.tables.workbook_parts._MOST_NODES", 20_000)
    # This limit would refuse the workbooks before the ones under test could.
    monkeypatch.setattr("demur.app.tables.workbook_parts._MOST_PACKING_RATIO", 10**6)
    data = FILES[name]()
    with pytest.raises(LimitError):
        read_upload(data, BOTH, 100_000)
    if name.startswith("parquet"):
        assert not read_upload(data, BOTH.without([1]), 100_000).cells.any()


def test_a_workbook_of_padding_is_refused_unread():
    with pytest.raises(LimitError, match="unpacks to over"):
        read_upload(rows(*[b"<row>%b</row>" % (b"<c/>" * 10_000)] * 1000), BOTH, 100_000)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_the_pages_add_up_to_what_pyarrow_wrote(version):
    numbers = np.random.default_rng(0).normal(size=9000)
    nested = pa.array([{"x": [1], "y": "a"}] * 9000)
    table = pa.table({"s": nested, "a": numbers, "b": repeated("x" * 999, 9000)})
    file = io.BytesIO()
    pq.write_table(
        table, file, 4000, data_page_size=9000, data_page_version=version, write_statistics=False
    )
    described = pq.read_metadata(file)
    for place, name in ((2, "a"), (3, "b")):
        stated = sum(described.row_group(g).column(place).total_uncompressed_size for g in range(3))
        counted = sum(page.size for page in Footer(file.getvalue()).pages([name]))
        assert 0.9 * stated < counted <= stated  # which counts the pages' headers too


@pytest.mark.system
def test_none_of_them_takes_much_memory():
    line = [sys.executable, "-m", "benchmarks.unpacking"]
    report = subprocess.check_output(line, text=True, cwd=Path(__file__).parents[2])
    costs = [int(row.split("|")[-2]) for row in report.splitlines()[2:]]
    assert len(costs) >= len(FILES) and max(costs) < 300, report
