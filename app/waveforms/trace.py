"""The channels of a WAV, SAC or miniSEED file."""

import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from demur.app.waveforms import sac
from demur.core.arrays import Floats
from demur.core.data.traces import find_channels
from demur.core.errors import DemurError, InputError, LimitError, MissingExtraError

ALL = "all"  # in place of the channels' names
MAX_SAMPLES = 50_000_000
_RATE_ROUNDING = 1e-3  # of the rate

# About odd chunks and records. `catch_warnings` would change the filters of every thread.
warnings.filterwarnings("ignore", module=r"obspy\.|demur\.app\.waveforms\.")


@dataclass(frozen=True)
class Trace:
    samples: Floats  # NaN in a gap
    rate: float  # Hz
    channel: str
    began: datetime | None = None
    picks: dict[str, tuple[float, ...]] = field(default_factory=dict)  # see `sac.picks_of`


def format_of(start: bytes) -> str | None:
    """From a file's first 632 bytes. ObsPy is never left to guess, since it would try pickle."""
    if start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE":
        return "WAV"
    numbered = not start[:6].strip(b"0123456789 \0") and b"\0" in start[8:64]
    if numbered and start[6:7] in (b"D", b"R", b"Q", b"M"):
        return "MSEED"
    return "SAC" if start[304:308] in sac.VERSIONS else None


def parse_traces(files: Sequence[bytes], channels: Sequence[str] = ()) -> list[Trace]:
    """Those channels of one recording. With none named: all, but a WAV file's are averaged."""
    found = [trace for data in files for trace in _parse(data, channels)]
    names = [trace.channel for trace in found]
    if channels and ALL not in channels:
        found = [found[k] for k in find_channels(channels, names)]
    if not all(len(trace.samples) and 0 < trace.rate < 1e9 for trace in found):
        raise InputError("The file has no samples, or no sample rate.")
    return found


def _parse(data: bytes, channels: Sequence[str]) -> list[Trace]:
    kind = format_of(data[:632])
    if kind is None:
        raise InputError("This is not a WAV, SAC or miniSEED 2 file.")
    with damage_named(kind):
        return _wav(data, bool(channels)) if kind == "WAV" else _seismic(data, kind, channels)


@contextmanager
def damage_named(kind: str) -> Iterator[None]:
    try:
        yield
    except DemurError:
        raise
    except Exception as error:  # both libraries raise all kinds at a damaged file
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"This is not a whole {kind} file ({cause}). Write it again.") from error


def import_obspy() -> Any:
    try:
        import obspy
    except ImportError:
        raise MissingExtraError("Reading SAC and miniSEED", "seismic") from None
    return obspy


def _wav(data: bytes, apart: bool) -> list[Trace]:
    """Full scale is 1 at any bit depth."""
    from scipy.io import wavfile

    rate, stored = wavfile.read(io.BytesIO(data))
    _check_length(stored.size)
    samples = (stored if stored.ndim == 2 else stored[:, None]).astype(np.float64)
    if stored.dtype.kind != "f":
        full = 2.0 ** (8 * stored.itemsize - 1)
        samples = samples / full - (stored.dtype.kind == "u")
    if samples.shape[1] > 1 and not apart:
        return [Trace(samples.mean(axis=1), float(rate), "mean")]
    return [Trace(one, float(rate), str(k)) for k, one in enumerate(samples.T, 1)]


def _seismic(data: bytes, kind: str, channels: Sequence[str]) -> list[Trace]:
    obspy, parts = import_obspy(), defaultdict[str, list[Any]](list)
    data, footer = sac.split_footer(data) if kind == "SAC" else (data, {})
    # ObsPy would round the interval to microseconds, which turns 128 Hz into 128.008.
    exact = {"round_sampling_interval": False} if kind == "SAC" else {}
    for part in obspy.read(io.BytesIO(data), format=kind, check_compression=False, **exact):
        if len(part) and part.stats.sampling_rate:  # not a log
            parts[part.id].append(part)
    if not parts:
        raise InputError(f"The {kind} file has no samples.")
    ends = tuple(name.upper() for name in channels if name != ALL) or ("",)
    wanted = {name: own for name, own in parts.items() if name.upper().endswith(ends)}
    _check_length(sum(map(_span, wanted.values())))
    # The others are only named, for an error to list.
    unread = [Trace(np.empty(0), 0, name) for name in parts if name not in wanted]
    return [*(_as_trace(joined_channel(own), footer) for own in wanted.values()), *unread]


def _as_trace(whole: Any, footer: dict[str, float]) -> Trace:
    stored = whole.stats.get("sac", {})
    header = sac.precise(stored, footer)
    began = whole.stats.starttime + (float(header.get("b", 0)) - float(stored.get("b", 0)))
    rate = float(f"{whole.stats.sampling_rate:.6g}")  # it is stored as float32
    samples = np.ma.filled(whole.data, np.nan)
    return Trace(samples, rate, whole.id, began.datetime.replace(tzinfo=UTC), sac.picks_of(header))


def _span(parts: list[Any]) -> float:
    """In samples, gaps included."""
    seconds = max(p.stats.endtime for p in parts) - min(p.stats.starttime for p in parts)
    return float(seconds * max(p.stats.sampling_rate for p in parts))


def joined_channel(parts: list[Any]) -> Any:
    """One channel's stretches. ObsPy joins only those of one type and one rate."""
    rates = [part.stats.sampling_rate for part in sorted(parts, key=len)]
    if max(rates) > min(rates) * (1 + _RATE_ROUNDING):
        raise InputError(
            f"The channel {parts[0].id} changes its sample rate, between {min(rates):g} and "
            f"{max(rates):g} Hz. Cut the file to a stretch with one rate."
        )
    for part in parts:
        part.data, part.stats.sampling_rate = part.data.astype(np.float64), rates[-1]
    return import_obspy().Stream(parts).merge()[0]


def _check_length(samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise LimitError(f"The trace spans over {MAX_SAMPLES:,} samples. Cut it shorter.")
