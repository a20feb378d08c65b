"""Parse a WAV, SAC or miniSEED file into one trace for each of its channels.

SciPy reads WAV, and ObsPy the two seismic formats. ObsPy returns a channel as one or more
*segments*, each an `obspy.Trace` without a gap, which are joined here.
"""

import io
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from demur.app.waveforms import sac
from demur.core.arrays import Floats
from demur.core.data.traces import find_channels
from demur.core.errors import DemurError, InputError, LimitError, MissingExtraError

ALL_CHANNELS = "all"  # the user may give this in place of the channels' names
MAX_SAMPLES = 50_000_000  # of a file that is read whole; they take 400 MB as floats
RATE_TOLERANCE = 1e-3  # sample rates that differ by a smaller share are one rate, rounded
_HIGHEST_RATE = 1e9  # Hz; more shows a damaged header
_LONGEST_CAUSE = 200  # characters of a library's message that an error repeats

# The warnings of libmseed after which every sample that was read is still right. A record that it
# skips leaves a gap, and gaps are never filled in. Any other warning means damage.
_HARMLESS_WARNINGS = (
    r".*(Will skip bytes|Last record only has|exceeds buflen|Unexpected end of file"
    r"|fractional second|Number of blockettes|Blockette 405|No Blockette 1000)"
)
_SEISMIC_READER = threading.Lock()  # libmseed sends all threads' warnings to one callback

# Other warnings are about odd chunks and headers. The filter stays in place, since restoring it
# with `catch_warnings` would undo what other threads have set.
warnings.filterwarnings("ignore", module=r"obspy\.|demur\.app\.waveforms\.")


@dataclass(frozen=True)
class Trace:
    """The evenly spaced samples of one channel."""

    samples: Floats  # [samples], with NaN in a gap
    rate: float  # Hz
    channel: str
    began: datetime | None = None  # the time of the first sample; a WAV file has no clock
    picks: dict[str, tuple[float, ...]] = field(default_factory=dict)  # seconds, by name

    @property
    def seconds(self) -> float:
        """How long the trace lasts."""
        return len(self.samples) / self.rate


def format_of(data: bytes) -> str | None:
    """Return "WAV", "MSEED" or "SAC" for data that begins like such a file, and otherwise None.

    The first 632 bytes are enough. ObsPy is never left to guess, since it would try pickle.
    """
    if data[:4] in (b"RIFF", b"RIFX", b"RF64") and data[8:12] == b"WAVE":
        return "WAV"
    # A miniSEED record has a sequence number, a letter for its quality, and then binary fields.
    has_sequence_number = not data[:6].strip(b"0123456789 \0")
    if has_sequence_number and data[6:7] in (b"D", b"R", b"Q", b"M") and b"\0" in data[8:64]:
        return "MSEED"
    return "SAC" if sac.byte_order(data) else None


def format_of_file(path: Path) -> str | None:
    """Return "WAV", "MSEED" or "SAC" for a file that begins like one, and otherwise None."""
    with path.open("rb") as file:
        return format_of(file.read(sac.HEADER_BYTES))


def parse_traces(files: Sequence[bytes], channels: Sequence[str] = ()) -> list[Trace]:
    """Return the named channels, in that order, from the files that make up one recording.

    With `ALL_CHANNELS` or no names, every channel is returned. With no names, though, the
    channels of a WAV file are averaged into one.
    """
    traces = [trace for data in files for trace in _parse_file(data, channels)]
    if channels and ALL_CHANNELS not in channels:
        places = find_channels(channels, [trace.channel for trace in traces])
        traces = [traces[place] for place in places]
    if not all(len(trace.samples) and 0 < trace.rate < _HIGHEST_RATE for trace in traces):
        raise InputError("The file has no samples, or no sample rate.")
    return traces


def _parse_file(data: bytes, channels: Sequence[str]) -> list[Trace]:
    """Return a trace for each channel of one file. Those that are not wanted may be empty."""
    file_format = format_of(data)
    if file_format is None:
        raise InputError("This is not a WAV, SAC or miniSEED 2 file.")
    with damage_reported(file_format):
        if file_format == "WAV":
            return _parse_wav(data, average_channels=not channels)
        return _parse_seismic(data, file_format, channels)


@contextmanager
def damage_reported(file_format: str) -> Iterator[None]:
    """Turn whatever a library raises at a damaged file of that format into an InputError."""
    try:
        yield
    except DemurError:
        raise
    except Exception as error:  # both libraries raise errors of all kinds
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE]
        raise InputError(
            f"This is not a whole {file_format} file, or it is damaged ({cause}). Write it again."
        ) from error


def import_obspy() -> Any:
    """Return the module `obspy`, or raise an error that names the extra which installs it."""
    try:
        import obspy
    except ImportError:
        raise MissingExtraError("Reading SAC and miniSEED", "seismic") from None
    return obspy


def read_stream(source: str | io.BytesIO, file_format: str, **options: Any) -> Any:
    """Return a SAC or miniSEED file as an ObsPy stream. `options` go to `obspy.read`.

    ObsPy only warns of a record that fails its integrity check, and returns the wrong samples.
    Here that warning is raised.
    """
    obspy = import_obspy()
    from obspy.io.mseed import InternalMSEEDWarning

    if file_format == "SAC":
        # ObsPy would round the interval to microseconds, which turns 128 Hz into 128.008.
        options["round_sampling_interval"] = False
    with _SEISMIC_READER:
        # These are set before each reading, so that no filter set since can hide the damage.
        warnings.filterwarnings("error", category=InternalMSEEDWarning)
        warnings.filterwarnings("ignore", _HARMLESS_WARNINGS, InternalMSEEDWarning)
        return obspy.read(source, format=file_format, check_compression=False, **options)


def _parse_wav(data: bytes, average_channels: bool) -> list[Trace]:
    """Return a WAV file's channels, named 1, 2 and so on. Full scale is 1 at any bit depth."""
    from scipy.io import wavfile

    rate, stored = wavfile.read(io.BytesIO(data))
    _check_length(stored.size)
    if stored.ndim != 2:
        stored = stored[:, None]
    samples = stored.astype(np.float64)  # [samples, channels]
    if stored.dtype.kind != "f":
        samples /= 2.0 ** (8 * stored.itemsize - 1)
    if stored.dtype.kind == "u":
        samples -= 1  # silence is the middle of an unsigned range
    if average_channels and samples.shape[1] > 1:
        return [Trace(samples.mean(axis=1), float(rate), "mean")]
    return [
        Trace(samples=channel, rate=float(rate), channel=str(number))
        for number, channel in enumerate(samples.T, 1)
    ]


def _parse_seismic(data: bytes, file_format: str, channels: Sequence[str]) -> list[Trace]:
    """Return the channels of a SAC or miniSEED file.

    If channels are named, only those whose codes end in one of the names get their samples. The
    others are empty traces, so that an error can still list them.
    """
    footer: dict[str, float] = {}
    if file_format == "SAC":
        data, footer = sac.split_footer(data)
    stream = read_stream(io.BytesIO(data), file_format)
    segments: dict[str, list[Any]] = defaultdict(list)
    for segment in stream:
        if len(segment) and segment.stats.sampling_rate:  # a log has no rate
            segments[segment.id].append(segment)
    if not segments:
        raise InputError(f"The {file_format} file has no samples.")
    endings = tuple(name.upper() for name in channels if name != ALL_CHANNELS)
    wanted = [code for code in segments if not endings or code.upper().endswith(endings)]
    _check_length(sum(_samples_spanned(segments[code]) for code in wanted))
    traces = [_as_trace(join_segments(segments[code]), footer) for code in wanted]
    unread = segments.keys() - wanted
    return traces + [
        Trace(samples=np.empty(0), rate=0, channel=code) for code in segments if code in unread
    ]


def _as_trace(joined: Any, footer: dict[str, float]) -> Trace:
    """Return a channel that ObsPy has joined as a `Trace`, with a SAC footer's precise times."""
    header = joined.stats.get("sac", {})
    precise = sac.precise_header(header, footer)
    start_correction = float(precise.get("b", 0)) - float(header.get("b", 0))
    began = joined.stats.starttime + start_correction
    return Trace(
        samples=np.ma.filled(joined.data, np.nan),
        rate=sample_rate_of(joined),
        channel=joined.id,
        began=began.datetime.replace(tzinfo=UTC),
        picks=sac.picks_of(precise),
    )


def sample_rate_of(segment: Any) -> float:
    """Return an ObsPy trace's sample rate to six digits, since files store it as a float32."""
    return float(f"{segment.stats.sampling_rate:.6g}")


def _samples_spanned(segments: list[Any]) -> float:
    """Return about how many samples a channel's segments make once joined, with their gaps."""
    start = min(segment.stats.starttime for segment in segments)
    end = max(segment.stats.endtime for segment in segments)
    rate = max(segment.stats.sampling_rate for segment in segments)
    return float((end - start) * rate)


def join_segments(segments: list[Any]) -> Any:
    """Join the segments of one channel into one ObsPy trace of floats, whose gaps are masked.

    ObsPy joins only segments of one type and rate, so they are changed in place to have the
    longest one's rate. Rates that differ by more than rounding are refused. Samples of different
    scales cannot be compared, so a gap of one sample is put between them.
    """
    rates = [segment.stats.sampling_rate for segment in sorted(segments, key=len)]
    if max(rates) > min(rates) * (1 + RATE_TOLERANCE):
        raise InputError(
            f"The channel {segments[0].id} changes its sample rate, between {min(rates):g} and "
            f"{max(rates):g} Hz. Cut the file to a stretch with one rate."
        )
    for segment in segments:
        segment.data = segment.data.astype(np.float64)
        segment.stats.sampling_rate = rates[-1]
    for earlier, later in pairwise(sorted(segments, key=lambda segment: segment.stats.starttime)):
        if earlier.stats.calib != later.stats.calib:
            later.data[0] = np.nan
    for segment in segments:
        segment.stats.calib = 1.0
    return import_obspy().Stream(segments).merge()[0]


def _check_length(sample_count: float) -> None:
    """Raise a LimitError if a file has more samples than may be held in memory at once."""
    if sample_count > MAX_SAMPLES:
        raise LimitError(f"The trace spans over {MAX_SAMPLES:,} samples. Cut it shorter.")
