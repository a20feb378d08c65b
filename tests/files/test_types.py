"""A column is read as what it is, alike by every way in, or is refused by its name."""

import io
import json
import threading
import uuid
import warnings
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.app.client.payloads import as_rows
from demur.app.tables.dates import days_of
from demur.app.tables.reading import read_upload
from demur.core.data.encoding import encode
from demur.core.data.inference import infer_schema
from demur.core.data.kinds import CATEGORY, DATE, DURATION, NUMBER, TIME_OF_DAY
from demur.core.data.kinds.duration import as_seconds
from demur.core.data.kinds.time_of_day import as_clock
from demur.core.data.table import Table, as_table
from demur.core.errors import InputError
from tests.files.uploads import columns_of

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
WHOLE, HALVES = st.integers(0, 100), st.integers(-999, 999).map(lambda n: n / 2)
WORDS = st.sampled_from(["rent", "own", "größer"])
MOMENTS = st.integers(0, 2 * 10**9).map(lambda s: datetime(1970, 1, 1) + timedelta(seconds=s))
SPANS = st.integers(-(10**6), 10**6).map(lambda s: timedelta(seconds=s))
TIMES = st.times().map(lambda t: t.replace(microsecond=t.microsecond // 250_000 * 250_000, fold=0))
ZONES = ("UTC", "America/New_York", timezone(timedelta(hours=5, minutes=45)))
FREQUENCIES = ("M", "Q", "Q-MAR", "Y", "Y-JUN", "W", "W-WED", "D", "h", "min")


def days(moment):
    """Return a moment in UTC as days since 1970."""
    return (moment.replace(tzinfo=UTC) - EPOCH) / timedelta(days=1)


def seconds(clock):
    """Return a time of day as seconds since midnight."""
    return (datetime.combine(EPOCH, clock, UTC) - EPOCH).total_seconds()


def of(dtype):
    """Return a function that makes a pandas column of that dtype."""
    return lambda values: pd.Series(values, dtype=dtype)


def arrow(kind):
    """Return a function that makes a pandas column of that Arrow type."""
    return lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def zoned(zone):
    """Return a function that makes a column of moments in UTC, shown in that time zone."""
    return lambda values: of("M8[ns]")(values).dt.tz_localize("UTC").dt.tz_convert(zone)


def periods(frequency):
    """Return the entry of `TYPES` for periods, each of which is read as the moment it starts."""
    return (
        DATE,
        MOMENTS,
        lambda values: of("M8[s]")(values).dt.to_period(frequency),
        lambda moment: days(pd.Period(moment, frequency).start_time.to_pydatetime()),
    )


def truth_text(truth):
    """Return the category that a boolean is read as."""
    return str(truth).lower()


# By name: the kind, the values, how a column is made of them, and what each must be read as.
TYPES = {
    **{t: (NUMBER, WHOLE, of(t), float) for t in ("Int8", "UInt64", "int32[pyarrow]", "float16")},
    **{t: (NUMBER, HALVES, of(t), float) for t in ("float32", "Float64", "double[pyarrow]", "O")},
    "sparse": (NUMBER, HALVES, of(pd.SparseDtype(float)), float),
    "decimal": (NUMBER, HALVES.map(Decimal), arrow(pa.decimal128(9, 2)), float),
    **{t: (CATEGORY, WORDS, of(t), str) for t in ("str", "string", "category", "object")},
    **{
        f"truth {t}": (CATEGORY, st.booleans(), of(t), truth_text)
        for t in ("boolean", "bool[pyarrow]", "O")
    },
    "bytes": (CATEGORY, st.sampled_from([b"rent", b"own"]), of(object), bytes.decode),
    "uuid": (
        CATEGORY,
        st.sampled_from([uuid.UUID(int=2**127 + n) for n in (1, 2)]),
        of(object),
        str,
    ),
    **{f"M8[{u}]": (DATE, MOMENTS, of(f"M8[{u}]"), days) for u in ("s", "ms", "us", "ns")},
    **{f"zone {zone}": (DATE, MOMENTS, zoned(zone), days) for zone in ZONES},
    "arrow moment": (DATE, MOMENTS, arrow(pa.timestamp("ms", "+05:30")), days),
    "moment category": (DATE, MOMENTS, lambda v: of("M8[s]")(v).astype("category"), days),
    "date": (DATE, MOMENTS.map(datetime.date), of(object), lambda d: (d - date(1970, 1, 1)).days),
    **{f"period {frequency}": periods(frequency) for frequency in FREQUENCIES},
    **{
        f"duration {t}": (DURATION, SPANS, of(t), timedelta.total_seconds)
        for t in ("m8[s]", "m8[ms]", "m8[us]", "m8[ns]", "duration[ns][pyarrow]")
    },
    "time": (TIME_OF_DAY, TIMES, of(object), seconds),
    "arrow time": (TIME_OF_DAY, TIMES, arrow(pa.time64("ns")), seconds),
}


def saved(write, **options):
    """Return the bytes that `write` puts in a file."""
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


WAYS = {
    "pandas": lambda frame: frame,
    "records": lambda frame: frame.to_dict("records"),
    "client": lambda frame: json.loads(json.dumps(as_rows(frame), allow_nan=False)),
    "arrow": pa.Table.from_pandas,
    "polars": lambda frame: pl.read_parquet(saved(frame.to_parquet)),
    "parquet": lambda frame: saved(frame.to_parquet),
    "csv": lambda frame: saved(frame.to_csv, index=False),
    "json": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso").encode(),
    "xlsx": lambda frame: saved(frame.to_excel, index=False, engine="openpyxl"),
}


def loses_the_type(name, way):
    """Say whether pandas cannot write this type that way, or writes it like another type."""
    return (
        (name == "sparse" and way in ("arrow", "polars", "parquet"))
        or (name in ("bytes", "uuid") and way in ("json", "polars"))
        or (name.startswith(("zone", "arrow moment")) and way == "xlsx")
        or (name.startswith("period") and way == "json")
        or (name == "period Q-MAR" and way in ("csv", "xlsx"))
    )


def is_refused(name, way):
    """Say whether the type is written as a bare number, as years and durations in days are."""
    years = name.startswith("period Y") and way in ("csv", "xlsx")
    return years or (name.startswith("duration") and way == "xlsx")


@pytest.mark.parametrize("name", TYPES)
@settings(max_examples=4)
@given(data=st.data(), gaps=st.booleans())
def test_every_type_is_read_alike_by_every_way_in(name, data, gaps):
    kind, drawn, make, meaning = TYPES[name]
    values = data.draw(st.lists(drawn, min_size=2, max_size=5, unique=True))
    if gaps:
        values = [*values, None]
    frame = pd.DataFrame({"it": make(values), "n": np.arange(len(values)) / 2})
    schema, _ = infer_schema(as_table(frame))
    expected = [None if value is None else meaning(value) for value in values]
    assert schema.column_kinds[0] is kind
    for way in (way for way in WAYS if not loses_the_type(name, way)):
        sent = WAYS[way](frame)
        is_file = isinstance(sent, bytes)
        if is_refused(name, way):
            with pytest.raises(InputError, match="column 'it'"):
                read_upload(sent, schema, 9)
            continue
        rows = read_upload(sent, schema, 9) if is_file else encode(schema, sent)
        if kind is CATEGORY:
            assert rows.values(schema, 0) == expected and rows.unseen is None, way
        else:
            expected_cells = np.array(expected, float)
            np.testing.assert_allclose(rows.cells[:, 0], expected_cells, 0, 1e-9, err_msg=way)
        table = Table(["it", "n"], columns_of(sent), len(frame)) if is_file else as_table(sent)
        assert infer_schema(table)[0].column_kinds[0] is kind, way


@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}, b"\xff\x00", 1j], ids=repr)
@pytest.mark.parametrize("way", ["pandas", "client", "arrow", "polars", "parquet", "json"])
def test_what_no_column_can_hold_is_refused_by_name_and_only_if_used(cell, way):
    frame = pd.DataFrame({"it": [cell, cell], "n": [0.5, 1.5]})
    if (cell == 1j and way not in ("pandas", "client")) or (type(cell) is bytes and way == "json"):
        return  # the format has no such type
    sent = WAYS[way](frame)
    read = (lambda s: read_upload(sent, s, 9)) if type(sent) is bytes else lambda s: encode(s, sent)
    assert read(infer_schema(as_table(frame[["n"]]))[0]).cells.tolist() == [[0.5], [1.5]]
    for usual in ("a", 1.5):
        with pytest.raises(InputError, match="Row 1, column 'it'"):
            read(infer_schema(as_table(frame.assign(it=usual)))[0])


@pytest.mark.parametrize("cell", [timedelta(minutes=5), datetime(2024, 1, 31), time(13, 8)])
@pytest.mark.parametrize("way", ["pandas", "client", "arrow", "polars", "parquet", "csv"])
def test_a_time_is_never_taken_for_a_number(cell, way):
    frame = pd.DataFrame({"it": [cell], "n": [0.5]})
    schema, sent = infer_schema(as_table(frame.assign(it=5.0)))[0], WAYS[way](frame)
    with pytest.raises(InputError, match=r"column 'it'.* is not a number"):
        read_upload(sent, schema, 9) if type(sent) is bytes else encode(schema, sent)


def test_a_spreadsheets_own_types():
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["span", "clock", "day", "truth"])
    book.active.append([timedelta(hours=26, seconds=3), time(13, 8), date(2024, 1, 31), True])
    book.active.append([timedelta(minutes=5), time(0, 0), None, False])
    spans, clocks, moments, truths = columns_of(saved(book.save))
    assert (spans / np.timedelta64(1, "s")).tolist() == [93603, 300]
    assert list(map(as_clock, clocks.tolist())) == [47280, 0]
    assert moments.tolist() == [datetime(2024, 1, 31), None]
    assert truths.tolist() == ["true", "false"]


def test_arrows_own_types():
    table = pa.table(
        {
            "day": pa.array([date(1970, 1, 3), None], pa.date64()),
            "clock": pa.array([60, None], pa.time32("s")),
            "word": pa.array(["a", None], pa.large_string()).dictionary_encode(),
            "truth": pa.array([1, None], pa.bool8()),
            "nothing": pa.nulls(2),
        }
    )
    schema, rows = infer_schema(as_table(table))
    first = {"day": "1970-01-03", "clock": "00:01:00", "word": "a", "truth": "true"}
    expected = [first | {"nothing": None}, dict.fromkeys(table.column_names)]
    data = saved(lambda file: pq.write_table(table, file))
    frames = (pl.read_parquet(data), pl.scan_parquet(data))
    for read in (rows, read_upload(data, schema, 9), *(encode(schema, frame) for frame in frames)):
        assert read.records(schema) == expected


@pytest.mark.parametrize(
    ("text", "clock", "span"),
    [
        ("1:08 PM", 47280, None),
        ("12:30 a.m.", 1800, None),
        ("24:00", 0, None),
        ("00:30+01:00", 84600, None),
        ("13:08:05.5", 47285.5, 47285.5),
        ("26:00:03", None, 93603),
        ("-0:05:00", None, -300),
        ("-1 day, 23:55:00", None, -300),
        ("P1DT2H3.5S", None, 93603.5),
        *((text, None, None) for text in ("45:10", "13:60", "13:08 PM", "P", "PT", "P1M", "-", "")),
    ],
)
def test_spellings_of_times(text, clock, span):
    assert (as_clock(text), as_seconds(text)) == (clock, span)


def test_minutes_or_hours_are_not_guessed():
    laps = "lap,n\n" + "".join(f"{minutes}:10,1\n" for minutes in range(15, 59))
    with pytest.raises(InputError, match=r"'lap'.* minutes and seconds.*--text lap"):
        columns_of(laps.encode())


def test_a_masked_cell_is_a_gap():
    schema = infer_schema(as_table(np.eye(3)))[0]
    for dtype in (float, int):
        masked = np.ma.array([[2, 1, 0]], dtype, mask=[[True, False, False]])
        for X in (masked, list(masked), [list(masked[0])], as_rows(masked)):
            np.testing.assert_array_equal(encode(schema, X).cells, [[np.nan, 1, 0]])


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1, 2],
        [2, 0, 1],
        [400.5, 410.0, 420.5],
        [("a", 1), ("a", 2), ("b", 1)],
        ["a", 0, 1],
        list(pd.date_range("2024", periods=3)),
    ],
)
def test_columns_are_matched_by_label_whatever_its_type(labels):
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3), columns=labels)
    schema, shuffled = infer_schema(as_table(frame))[0], frame.iloc[:, [1, 2, 0]]
    for X in (shuffled, as_rows(shuffled), frame.to_numpy()):
        np.testing.assert_array_equal(encode(schema, X).cells, frame)
    with pytest.raises(InputError, match="lacks the column"):
        encode(schema, frame.set_axis([*labels[:2], 7], axis=1))


@pytest.mark.parametrize("names", [None, ["a", "b", "c"]])
def test_labels_that_only_count_stand_for_the_training_order(names):
    X = np.arange(6.0).reshape(2, 3)
    schema, shuffled = infer_schema(Table(names, X.T, 2))[0], pd.DataFrame(X)[[1, 2, 0]]
    for sent in (pd.DataFrame(X), shuffled, as_rows(shuffled)):
        np.testing.assert_array_equal(encode(schema, sent).cells, X)
    np.testing.assert_array_equal(read_upload(saved(shuffled.to_parquet), schema, 9).cells, X)


def test_reading_dates_leaves_other_threads_warnings_alone():
    before = list(warnings.filters)
    unchanged = []
    reader = threading.Thread(target=lambda: [days_of("31 Jan 2024", None) for _ in range(2000)])
    reader.start()
    while reader.is_alive():
        unchanged.append(warnings.filters == before)
    assert all(unchanged)
    assert days_of("31 Jan 2024 12:00 CST", None) is None
    assert days_of("31 Jan 2024 12:00 UTC", None) == days_of("31 Jan 2024 13:00 +0100", None)


def test_the_client_sends_a_signals_channels_as_lists():
    X = np.arange(12.0).reshape(2, 2, 3)
    assert as_rows(X) == as_rows(list(X)) == as_rows(X.tolist()) == X.tolist()
