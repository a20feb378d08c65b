"""Cut the model's window from a waveform, and resample it. A longer trace needs a start."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from demur.app.tables.read_options import flag
from demur.app.waveforms.sac import PICKS
from demur.app.waveforms.trace import Trace, parse_traces
from demur.core.arrays import Floats
from demur.core.data.cells import DAY, as_days, as_number, quoted
from demur.core.data.schema import Schema
from demur.core.errors import InputError

# In a URL an unescaped + arrives as a space.
_PICK = re.compile(r"([A-Za-z][\w'*]*)(?:\s*([+ -])\s*([0-9]+\.?[0-9]*|\.[0-9]+))?")
_MAX_RATIO = 10_000


def channel_list(text: str | None) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, (text or "").split(","))))


def channels_for(schema: Schema, given: str | None) -> tuple[str, ...]:
    """Those that the user names stand in for the model's own, in order."""
    named = channel_list(given)
    if named and len(named) != schema.channel_count:
        raise InputError(f"The model reads {schema.channel_count} of the channels, not {given!r}.")
    return named or schema.channels


def read_trace(
    files: Sequence[bytes], schema: Schema, options: Mapping[str, str], in_url: bool = True
) -> tuple[Floats, dict[str, Any]]:
    """[channels, samples], and the window that was used. The options are `start` and `channel`."""
    if not schema.signal or schema.sample_rate is None:
        raise InputError(
            "This model records no sample rate, so it takes rows and not waveform files. "
            "Train one on a folder of waveforms, or with --signal and --sample-rate."
        )
    given = options.get("channels") or options.get("channel")
    traces = parse_traces(files, channels_for(schema, given))
    names = [trace.channel for trace in traces]
    if len(traces) != schema.channel_count:
        raise InputError(
            f"The file has the channels {', '.join(sorted(names))}. "
            f"Name one with {flag('channel', 'NAME', in_url)}; the end of a name, like Z, will do."
        )
    start, shape = options.get("start") or None, (schema.sample_rate, schema.samples)
    # A pick may stand in the header of any one channel.
    leading = max(traces, key=lambda trace: len(trace.picks))
    row, window = _cut(leading, *shape, start, in_url)
    rows = [
        row
        if one is leading
        else _cut(one, *shape, _same_start(one, leading, start, window), in_url)[0]
        for one in traces
    ]
    return np.array(rows), window | {"channel": ",".join(names)}


def _same_start(
    trace: Trace, leading: Trace, start: str | None, window: dict[str, Any]
) -> str | None:
    if not (trace.began and leading.began):
        return start
    return repr(window["start"] + (leading.began - trace.began).total_seconds())


def _cut(
    trace: Trace, rate: float, length: int, start: str | None, in_url: bool
) -> tuple[Floats, dict[str, Any]]:
    """`length` samples at `rate`, and a description of where they came from."""
    if not 1 / _MAX_RATIO <= rate / trace.rate <= _MAX_RATIO:
        raise InputError(f"A trace at {trace.rate:g} Hz cannot be resampled to {rate:g} Hz.")
    seconds, held = length / rate, len(trace.samples) / trace.rate
    slack = 1.001 / min(rate, trace.rate)  # programs differ on whether a window includes its end
    if start is None and held > seconds + slack:
        picks = f", or a pick ({', '.join(trace.picks)})" if trace.picks else ""
        raise InputError(
            f"The trace lasts {held:g} s, and the model's window is {seconds:g} s. Say where it "
            f"starts with {flag('start', 'S', in_url)}: seconds into the trace"
            f"{', a time' * bool(trace.began)}{picks}."
        )
    offset = 0.0 if start is None else _offset(trace, start)
    if not -0.5 / trace.rate < offset <= held - seconds + slack:
        raise InputError(
            f"The window, {seconds:g} s from {offset:g} s on, does not fit in the trace, "
            f"which lasts {held:g} s. Give a longer trace or another start."
        )
    first = min(round(offset * trace.rate), len(trace.samples) - 1)
    offset = first / trace.rate
    began = trace.began and (trace.began + timedelta(seconds=offset)).isoformat()
    return _window(trace, first, rate, length), {
        "start": round(offset, 6),
        "seconds": round(seconds, 6),
        "time": began,
        "channel": trace.channel,
        "sample_rate": rate,
        "original_rate": trace.rate,
    }


def _offset(trace: Trace, start: str) -> float:
    seconds, days = as_number(start), as_days(start)
    if seconds is not None:
        return seconds
    if days is not None:
        if trace.began is None:
            raise InputError("A WAV file has no clock. Give the start in seconds.")
        return days * DAY - trace.began.timestamp()
    pick = _PICK.fullmatch(start.strip())
    if pick is None:
        raise InputError(
            f"The start {quoted(start)} is not seconds, a time such as 2024-01-31T12:00:05, or a "
            "pick such as t0-2."
        )
    return _pick(trace, pick[1]) + float(pick[3] or 0) * (-1 if pick[2] == "-" else 1)


def _pick(trace: Trace, name: str) -> float:
    """A header field may be written in capitals. A phase in other letters is another phase."""
    is_field = name not in trace.picks and name.lower() in PICKS
    times = trace.picks.get(name.lower() if is_field else name)
    if times is None:
        known = ", ".join(trace.picks) or "none"
        raise InputError(f"The file has no pick called {quoted(name)}. Its picks: {known}.")
    if times[1:]:
        raise InputError(
            f"The file has {len(times)} picks called {name!r}, at {times[0]:g} s and {times[1]:g} "
            "s. Name one by its header field, such as t0."
        )
    return times[0]


def _window(trace: Trace, first: int, rate: float, length: int) -> Floats:
    """Only the window's own samples count, so a trace cut beforehand gives the same row."""
    samples = trace.samples[first : first + math.ceil(length / _ratio(trace.rate, rate))]
    if not np.isfinite(samples).all():
        at = (first + np.argmin(np.isfinite(samples))) / trace.rate
        raise InputError(f"The trace has a gap at {at:g} s, inside the window. Start elsewhere.")
    return resampled(samples, trace.rate, rate, length)


def _ratio(original: float, rate: float) -> Fraction:
    # The filter's length grows with the fraction's terms.
    down = Fraction(min(rate, original) / max(rate, original)).limit_denominator(5 * _MAX_RATIO)
    return down if rate < original else 1 / down


def resampled(samples: Floats, original: float, rate: float, length: int) -> Floats:
    if (ratio := _ratio(original, rate)) != 1:
        from scipy.signal import resample_poly

        mean = samples.mean()  # the filter would turn an offset into ripple
        samples = mean + resample_poly(samples - mean, *ratio.as_integer_ratio(), padtype="edge")
    return np.pad(samples[:length], (0, max(length - len(samples), 0)), "edge")
