"""One channel of a WAV, SAC or miniSEED file."""

import io
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from demur.app.tables.read_options import flag
from demur.core.arrays import Floats
from demur.core.errors import DemurError, InputError, LimitError, MissingExtraError

MAX_SAMPLES = 50_000_000
_PICKS = ("a", "o", "f", *(f"t{n}" for n in range(10)))
_SAC_VERSIONS = [v.to_bytes(4, order) for v in (6, 7) for order in ("little", "big")]


@dataclass(frozen=True)
class Trace:
    samples: Floats  # NaN in a gap
    rate: float  # Hz
    channel: str | None = None
    began: datetime | None = None
    picks: dict[str, float] = field(default_factory=dict)  # seconds after the first sample


def format_of(start: bytes) -> str | None:
    """From a file's first 632 bytes. ObsPy is never left to guess, since it would try pickle."""
    if start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE":
        return "WAV"
    numbered = not start[:6].strip(b"0123456789 \0") and b"\0" in start[8:64]
    if numbered and start[6:7] in (b"D", b"R", b"Q", b"M"):
        return "MSEED"
    return "SAC" if start[304:308] in _SAC_VERSIONS else None


def parse_trace(data: bytes, channel: str | None = None, in_url: bool = False) -> Trace:
    kind = format_of(data[:632])
    if kind is None:
        raise InputError("This is not a WAV, SAC or miniSEED 2 file.")
    try:
        with warnings.catch_warnings(action="ignore"):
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
    # ObsPy would round the interval to microseconds, which turns 128 Hz into 128.008.
    exact = {"round_sampling_interval": False} if kind == "SAC" else {}
    stream = obspy.read(io.BytesIO(data), format=kind, check_compression=False, **exact)
    chosen = [part for part in stream if part.id.upper().endswith((channel or "").upper())]
    if len({part.id for part in chosen}) != 1:
        raise InputError(
            f"The file has the channels {', '.join(sorted({part.id for part in stream}))}. "
            f"Name one with {flag('channel', 'NAME', in_url)}; the end of a name, like Z, will do."
        )
    span = max(p.stats.endtime for p in chosen) - min(p.stats.starttime for p in chosen)
    _check_length(span * chosen[0].stats.sampling_rate)
    whole = obspy.Stream(chosen).merge()[0]
    samples = np.ma.filled(whole.data.astype(np.float64), np.nan)
    began = whole.stats.starttime.datetime.replace(tzinfo=UTC)
    picks = _picks(whole.stats.get("sac", {}))
    rate = float(f"{whole.stats.sampling_rate:.6g}")  # it is stored as float32
    return Trace(samples, rate, whole.id, began, picks)


def _picks(header: Any) -> dict[str, float]:
    """By header field, and by the phase name that goes with it. SAC counts from its own zero."""
    picks = {name: float(header[name] - header.get("b", 0)) for name in _PICKS if name in header}
    phases = {str(header.get(f"k{name}", "")).strip().lower(): at for name, at in picks.items()}
    return {phase: at for phase, at in phases.items() if phase} | picks


def _check_length(samples: float) -> None:
    if samples > MAX_SAMPLES:
        raise LimitError(f"The trace spans over {MAX_SAMPLES:,} samples. Cut it shorter.")
