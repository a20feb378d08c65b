"""One channel of a WAV, SAC or miniSEED file."""

import io
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from demur.app.tables.read_options import flag
from demur.app.waveforms import sac
from demur.core.arrays import Floats
from demur.core.errors import DemurError, InputError, LimitError, MissingExtraError

MAX_SAMPLES = 50_000_000
_RATE_ROUNDING = 1e-3  # of the rate

# About odd chunks and records. `catch_warnings` would change the filters of every thread.
warnings.filterwarnings("ignore", module=r"obspy\.|demur\.app\.waveforms\.")


@dataclass(frozen=True)
class Trace:
    samples: Floats  # NaN in a gap
    rate: float  # Hz
    channel: str | None = None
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


def parse_trace(data: bytes, channel: str | None = None, in_url: bool = False) -> Trace:
    kind = format_of(data[:632])
    if kind is None:
        raise InputError("This is not a WAV, SAC or miniSEED 2 file.")
    try:
        trace = _wav(data, channel) if kind == "WAV" else _seismic(data, kind, channel, in_url)
    except DemurError:
        raise
    except Exception as error:  # both libraries raise all kinds at a damaged file
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"This is not a whole {kind} file ({cause}). Write it again.") from error
    if not len(trace.samples) or not 0 < trace.rate < 1e9:
        raise InputError(f"The {kind} file has no samples, or no sample rate.")
    return trace


def _wav(data: bytes, channel: str | None) -> Trace:
    """Full scale is 1 at any bit depth, and channels are averaged unless one is named."""
    from scipy.io import wavfile

    rate, stored = wavfile.read(io.BytesIO(data))
    _check_length(stored.size)
    samples = (stored if stored.ndim == 2 else stored[:, None]).astype(np.float64)
    if stored.dtype.kind != "f":
        full = 2.0 ** (8 * stored.itemsize - 1)
        samples = samples / full - (stored.dtype.kind == "u")
    names = [str(n + 1) for n in range(samples.shape[1])]
    if channel is None:
        return Trace(samples.mean(axis=1), float(rate), "mean" if names[1:] else "1")
    if channel not in names:
        raise InputError(f"There is no channel {channel!r}. The file has: {', '.join(names)}.")
    return Trace(samples[:, names.index(channel)], float(rate), channel)


def _seismic(data: bytes, kind: str, channel: str | None, in_url: bool) -> Trace:
    try:
        import obspy
    except ImportError:
        raise MissingExtraError("Reading SAC and miniSEED", "seismic") from None
    data, footer = sac.split_footer(data) if kind == "SAC" else (data, {})
    # ObsPy would round the interval to microseconds, which turns 128 Hz into 128.008.
    exact = {"round_sampling_interval": False} if kind == "SAC" else {}
    stream = obspy.read(io.BytesIO(data), format=kind, check_compression=False, **exact)
    stream = [part for part in stream if len(part) and part.stats.sampling_rate]  # not a log
    if not stream:
        raise InputError(f"The {kind} file has no samples.")
    chosen = [part for part in stream if part.id.upper().endswith((channel or "").upper())]
    if len({part.id for part in chosen}) != 1:
        raise InputError(
            f"The file has the channels {', '.join(sorted({part.id for part in stream}))}. "
            f"Name one with {flag('channel', 'NAME', in_url)}; the end of a name, like Z, will do."
        )
    whole = obspy.Stream(_alike(chosen)).merge()[0]
    stored = whole.stats.get("sac", {})
    header = sac.precise(stored, footer)
    began = whole.stats.starttime + (float(header.get("b", 0)) - float(stored.get("b", 0)))
    rate = float(f"{whole.stats.sampling_rate:.6g}")  # it is stored as float32
    samples = np.ma.filled(whole.data, np.nan)
    return Trace(samples, rate, whole.id, began.datetime.replace(tzinfo=UTC), sac.picks_of(header))


def _alike(parts: list[Any]) -> list[Any]:
    """One channel's stretches with one type and one rate, without which ObsPy joins none."""
    rates = [part.stats.sampling_rate for part in sorted(parts, key=len)]
    if max(rates) > min(rates) * (1 + _RATE_ROUNDING):
        raise InputError(
            f"The channel {parts[0].id} changes its sample rate, between {min(rates):g} and "
            f"{max(rates):g} Hz. Cut the file to a stretch with one rate."
        )
    span = max(p.stats.endtime for p in parts) - min(p.stats.starttime for p in parts)
    _check_length(span * rates[-1])
    for part in parts:
        part.data, part.stats.sampling_rate = part.data.astype(np.float64), rates[-1]
    return parts


def _check_length(samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise LimitError(f"The trace spans over {MAX_SAMPLES:,} samples. Cut it shorter.")
