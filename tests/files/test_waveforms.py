"""A waveform gives the same window in any format, and nothing is cut from it by guess."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from demur.app.waveforms import window as windows
from demur.app.waveforms.trace import parse_traces
from demur.core.errors import InputError
from tests.files.recordings import part, seismic, tone, wav

RATE, SECONDS = 32, 4


@pytest.fixture
def schema(wave_model):
    """Return the schema of a model that reads one channel for `SECONDS` at `RATE`."""
    return replace(wave_model.schema, sample_rate=float(RATE))


def read_trace(data, schema, options):
    """Return the window of one file, and its description."""
    return windows.read_trace([data], schema, options)


def assert_is_tone(row, since):
    """Check that a window holds the tone from `since` on, but for the ends that a filter blurs."""
    np.testing.assert_allclose(row[0, 4:-4], tone(RATE, SECONDS, since)[4:-4], atol=0.01)


@pytest.mark.parametrize("rate", [20, 32, 100, 44100])
@pytest.mark.parametrize(
    "write",
    [
        lambda x, rate: wav(np.int16(x * 2**15), rate),
        lambda x, rate: wav(np.uint8((x * 128 + 128).round()), rate),
        lambda x, rate: wav(np.float32([x + 0.1, x - 0.1]).T, rate),
        lambda x, rate: seismic("SAC", part(x, rate)),
        lambda x, rate: seismic("MSEED", part(x, rate)),
    ],
)
def test_any_format_and_rate_gives_the_same_row(write, rate, schema):
    row, window = read_trace(write(tone(rate, SECONDS), rate), schema, {})
    assert_is_tone(row, 0)
    assert (window["start"], window["seconds"], window["sample_rate"]) == (0, SECONDS, RATE)


def test_what_the_lower_rate_cannot_hold_is_filtered_out(schema):
    row, _ = read_trace(wav(np.sin(np.arange(400) * 2 * np.pi * 0.3), 100), schema, {})
    assert np.abs(row[0, 8:-8]).max() < 0.01


@pytest.mark.parametrize(
    "start", ["3", "2024-01-31T12:00:03", "2024-01-31T13:00:03+01:00", "t0-2", "P-2", "o+1", "o 1"]
)
def test_a_start_is_an_offset_a_time_or_a_pick(start, schema):
    picks = {"b": -10.0, "t0": -5.0, "kt0": "P", "o": -8.0}
    data = seismic("SAC", part(tone(100, 10), 100, sac=picks))
    row, window = read_trace(data, schema, {"start": start})
    assert_is_tone(row, 3)
    assert (window["start"], window["time"]) == (3, "2024-01-31T12:00:03+00:00")


@pytest.mark.parametrize(
    ("seconds", "start", "message"),
    [
        (10, "", r"lasts 10 s, and the model's window is 4 s.*\?start="),
        (3, "", "does not fit"),
        (10, "7", "does not fit"),
        (10, "-1", "does not fit"),
        (10, "inf", "does not fit"),
        (10, "t0", "picks: none"),
        (10, "2024-01-31T12:00:03", "no clock"),
    ],
)
def test_nothing_is_cut_by_guess(seconds, start, message, schema):
    with pytest.raises(InputError, match=message):
        read_trace(wav(tone(RATE, seconds), RATE), schema, {"start": start})


def test_one_of_several_channels_must_be_named(schema):
    data = seismic("MSEED", part(np.zeros(128), RATE, "BHN"), part(tone(RATE, 4), RATE))
    with pytest.raises(InputError, match=r"BHN, .ST..BHZ.*\?channel="):
        read_trace(data, schema, {})
    assert_is_tone(read_trace(data, schema, {"channel": "z"})[0], 0)


def test_a_gap_matters_only_inside_the_window(schema):
    data = seismic("MSEED", part(tone(RATE, 2), RATE), part(tone(RATE, 5, 3), RATE, after=3))
    with pytest.raises(InputError, match="gap at 2 s"):
        read_trace(data, schema, {"start": "0"})
    assert_is_tone(read_trace(data, schema, {"start": "3"})[0], 3)


def test_other_and_damaged_files_are_refused(schema, wave_model):
    trace = part(tone(RATE, 4), RATE)
    whole = [wav(tone(RATE, 4), RATE), seismic("SAC", trace), seismic("MSEED", trace)]
    for data in [b"", pickle.dumps(trace), *(w[:size] for w in whole for size in (30, 400))]:
        with pytest.raises(InputError):
            read_trace(data, schema, {})
    with pytest.raises(InputError, match="no sample rate"):
        read_trace(whole[0], wave_model.schema, {})


@pytest.mark.parametrize("encoding", ["STEIM1", "STEIM2"])
def test_a_flipped_bit_among_compressed_samples_is_refused(encoding):
    trace = part(np.zeros(2000), RATE)
    trace.data = np.random.default_rng(0).integers(-500, 500, 2000, np.int32)
    whole = seismic("MSEED", trace, encoding=encoding, reclen=4096)
    for padded in (whole, whole + bytes(512)):
        assert parse_traces([padded])[0].samples.tolist() == trace.data.tolist()
    for place in range(203, 2000, 128):
        damaged = bytearray(whole)
        damaged[place] ^= 4
        with pytest.raises(InputError, match="damaged"):
            parse_traces([bytes(damaged)])


def test_phases_differ_by_case(schema):
    picks = {"b": 0.0, "t0": 1.0, "kt0": "P", "t1": 2.0, "kt1": "p", "t2": 3.0, "kt2": "pP"}
    picks |= {"t3": 4.0, "kt3": "PP", "t4": 5.0, "kt4": "S", "t5": 5.5, "kt5": "S"}
    data = seismic("SAC", part(tone(100, 10), 100, sac=picks))
    for start, seconds in {"P": 1, "p": 2, "pP": 3, "PP-0.5": 3.5, "T1": 2}.items():
        assert read_trace(data, schema, {"start": start})[1]["start"] == seconds
    for start, message in {"Pp": "no pick called 'Pp'", "S": "2 picks called 'S'"}.items():
        with pytest.raises(InputError, match=message):
            read_trace(data, schema, {"start": start})


@pytest.mark.parametrize("order", "<>")
def test_sac_version_7_is_read_with_its_footers_precision(schema, order):
    begin, pick = 5e6 + 0.11, 5e6 + 3.11  # float32 has steps of half a second here
    data = bytearray(seismic("SAC", part(tone(100, 10), 100, sac={"b": 0.0}), byteorder=order))
    floats, footer = np.frombuffer(data, f"{order}f4", 70), np.full(22, -12345.0, f"{order}f8")
    floats[[5, 10]] = footer[[1, 5]] = begin, pick + 0.1
    footer[0] = 0.01
    data[304:308] = np.array(7, f"{order}i4").tobytes()
    row, window = read_trace(bytes(data) + footer.tobytes(), schema, {"start": "t0"})
    assert_is_tone(row, 3.1)
    assert window["time"] == "2024-03-29T08:53:23.210000+00:00"


def test_a_sac_file_without_samples_says_so(schema):
    data = bytearray(seismic("SAC", part(tone(100, 10), 100))[:632])
    data[316:320] = bytes(4)
    with pytest.raises(InputError, match="has no samples"):
        read_trace(bytes(data), schema, {})


@pytest.mark.parametrize("rate", [RATE, RATE * 1.0002, RATE * 2])
def test_records_may_differ_in_encoding_and_by_rounding_in_rate(schema, rate):
    counts = (1000 * tone(RATE, 4)).round()
    first, second = part(counts[:96], RATE), part(counts[96:], rate, after=3)
    first.data = first.data.astype(np.int32)
    data = seismic("MSEED", first, encoding="STEIM2") + seismic("MSEED", second)
    if rate == RATE * 2:
        with pytest.raises(InputError, match="changes its sample rate, between 32 and 64 Hz"):
            read_trace(data, schema, {})
    else:
        np.testing.assert_array_equal(read_trace(data, schema, {})[0][0], counts)
