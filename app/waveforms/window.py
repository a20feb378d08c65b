"""Cut the model's window from a waveform, and resample it to the model's rate.

Nothing is cut by guess: for a trace that is longer than the window, the user gives a start.
"""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from demur.app.tables.read_options import flag
from demur.app.waveforms.sac import PICK_FIELDS
from demur.app.waveforms.trace import Trace, parse_traces
from demur.core.arrays import Floats
from demur.core.data.cells import DAY, as_number, quoted
from demur.core.data.kinds.date import as_days
from demur.core.data.schema import Schema
from demur.core.errors import InputError

# Programs differ on whether a window includes its end, so lengths may differ by one sample.
SLACK_SAMPLES = 1.001
_MOST_RATE_RATIO = 10_000  # between a trace's rate and the model's; the filter grows with it
_LARGEST_DENOMINATOR = 5 * _MOST_RATE_RATIO  # of that ratio as a fraction, for the same reason
_REPORTED_DECIMALS = 6  # times are reported to the microsecond

# A pick and perhaps a shift, such as P-2. In a URL, an unescaped + arrives as a space.
_SHIFTED_PICK = re.compile(
    r"(?P<name>[A-Za-z][\w'*]*)(?:\s*(?P<sign>[+ -])\s*(?P<seconds>[0-9]+\.?[0-9]*|\.[0-9]+))?"
)


class _Cut(NamedTuple):
    """The stretch of one channel that a model reads."""

    samples: Floats  # [samples], at the model's rate
    offset: float  # seconds from the trace's first sample to the window's


def channel_list(text: str | None) -> tuple[str, ...]:
    """Return the names in an option such as "Z, N, E". There are none if it is not given."""
    names = (name.strip() for name in (text or "").split(","))
    return tuple(name for name in names if name)


def channels_for(schema: Schema, option: str | None) -> tuple[str, ...]:
    """Return the channels to read: the model's own, or as many that the option names instead."""
    named = channel_list(option)
    if not named:
        return schema.channels
    if len(named) != schema.channel_count:
        raise InputError(f"The model reads {schema.channel_count} of the channels, not {option!r}.")
    return named


def read_trace(
    files: Sequence[bytes], schema: Schema, options: Mapping[str, str], in_url: bool = True
) -> tuple[Floats, dict[str, Any]]:
    """Cut the stretch that a model reads, its window, from the files of one recording.

    The options are `start`, and `channel` or `channels`. `in_url` says whether errors show them
    as query parameters or as flags. Return the samples, as [channels, samples], and a description
    of the window for the reply.
    """
    if not schema.signal or schema.sample_rate is None:
        raise InputError(
            "This model records no sample rate, so it takes rows and not waveform files. "
            "Train one on a folder of waveforms, or with --signal and --sample-rate."
        )
    channels = channels_for(schema, options.get("channels") or options.get("channel"))
    traces = parse_traces(files, channels)
    names = [trace.channel for trace in traces]
    if len(traces) != schema.channel_count:
        raise InputError(
            f"The file has the channels {', '.join(sorted(names))}. "
            f"Name one with {flag('channel', 'NAME', in_url)}; the end of a name, like Z, will do."
        )
    rate = schema.sample_rate
    length = schema.samples
    start = options.get("start") or None
    # A pick may stand in the header of any one channel. That one is cut first, and the others
    # are cut at the same time on the clock.
    leader = max(traces, key=lambda trace: len(trace.picks))
    leading_cut = _cut(leader, rate, length, start, in_url)
    window = _describe_window(leader, leading_cut.offset, names, rate, length)
    rows = []
    for trace in traces:
        if trace is leader:
            rows.append(leading_cut.samples)
            continue
        trace_start = start
        if trace.began and leader.began:
            trace_start = repr(window["start"] + (leader.began - trace.began).total_seconds())
        rows.append(_cut(trace, rate, length, trace_start, in_url).samples)
    return np.array(rows), window


def _describe_window(
    trace: Trace, offset: float, channels: Sequence[str], rate: float, length: int
) -> dict[str, Any]:
    """Return what a reply says of the stretch that was cut `offset` seconds into the trace."""
    time = None
    if trace.began is not None:
        time = (trace.began + timedelta(seconds=offset)).isoformat()
    return {
        "start": round(offset, _REPORTED_DECIMALS),
        "seconds": round(length / rate, _REPORTED_DECIMALS),
        "time": time,
        "channel": ",".join(channels),
        "sample_rate": rate,
        "original_rate": trace.rate,
    }


def _cut(trace: Trace, rate: float, length: int, start: str | None, in_url: bool) -> _Cut:
    """Cut a stretch of `length` samples at `rate` from a trace, where the user's `start` says."""
    if not 1 / _MOST_RATE_RATIO <= rate / trace.rate <= _MOST_RATE_RATIO:
        raise InputError(f"A trace at {trace.rate:g} Hz cannot be resampled to {rate:g} Hz.")
    window_seconds = length / rate
    slack = SLACK_SAMPLES / min(rate, trace.rate)
    if start is None and trace.seconds > window_seconds + slack:
        raise _start_needed(trace, window_seconds, in_url)
    offset = 0.0 if start is None else _offset_of(trace, start)
    earliest = -0.5 / trace.rate  # a later start rounds to the first sample
    latest = trace.seconds - window_seconds + slack
    if not earliest < offset <= latest:
        raise InputError(
            f"The window, {window_seconds:g} s from {offset:g} s on, does not fit in the trace, "
            f"which lasts {trace.seconds:g} s. Give a longer trace or another start."
        )
    first_sample = min(round(offset * trace.rate), len(trace.samples) - 1)
    return _Cut(_window_samples(trace, first_sample, rate, length), first_sample / trace.rate)


def _start_needed(trace: Trace, window_seconds: float, in_url: bool) -> InputError:
    """Return the error for a long trace with no start, which lists the ways of giving one."""
    ways = "seconds into the trace"
    if trace.began:
        ways += ", a time"
    if trace.picks:
        ways += f", or a pick ({', '.join(trace.picks)})"
    return InputError(
        f"The trace lasts {trace.seconds:g} s, and the model's window is {window_seconds:g} s. "
        f"Say where it starts with {flag('start', 'S', in_url)}: {ways}."
    )


def _offset_of(trace: Trace, start: str) -> float:
    """Return the seconds into a trace that `start` names: as seconds, a time, or a pick."""
    seconds = as_number(start)
    if seconds is not None:
        return seconds
    days_since_1970 = as_days(start)
    if days_since_1970 is not None:
        if trace.began is None:
            raise InputError("A WAV file has no clock. Give the start in seconds.")
        return days_since_1970 * DAY - trace.began.timestamp()
    pick = _SHIFTED_PICK.fullmatch(start.strip())
    if pick is None:
        raise InputError(
            f"The start {quoted(start)} is not seconds, a time such as 2024-01-31T12:00:05, or a "
            "pick such as t0-2."
        )
    shift = float(pick["seconds"] or 0)
    if pick["sign"] == "-":
        shift = -shift
    return _pick_time(trace, pick["name"]) + shift


def _pick_time(trace: Trace, name: str) -> float:
    """Return the seconds into a trace of its one pick of that name.

    A header field such as t0 may be written in capitals. A phase in another case is another phase.
    """
    is_field = name not in trace.picks and name.lower() in PICK_FIELDS
    times = trace.picks.get(name.lower() if is_field else name)
    if times is None:
        known = ", ".join(trace.picks) or "none"
        raise InputError(f"The file has no pick called {quoted(name)}. Its picks: {known}.")
    if len(times) > 1:
        raise InputError(
            f"The file has {len(times)} picks called {name!r}, at {times[0]:g} s and {times[1]:g} "
            "s. Name one by its header field, such as t0."
        )
    return times[0]


def _window_samples(trace: Trace, first_sample: int, rate: float, length: int) -> Floats:
    """Return `length` samples at `rate`, from the trace's `first_sample` on. A gap is refused.

    Only the window's own samples are resampled, so a trace that was cut beforehand gives the same.
    """
    needed = math.ceil(length / _rate_ratio(trace.rate, rate))
    samples = trace.samples[first_sample : first_sample + needed]
    is_present = np.isfinite(samples)
    if not is_present.all():
        gap_seconds = (first_sample + np.argmin(is_present)) / trace.rate
        raise InputError(
            f"The trace has a gap at {gap_seconds:g} s, inside the window. Start elsewhere."
        )
    return resampled(samples, trace.rate, rate, length)


def _rate_ratio(original_rate: float, rate: float) -> Fraction:
    """Return `rate / original_rate` as a fraction with small terms, which keep a filter short."""
    lower_to_higher = Fraction(min(rate, original_rate) / max(rate, original_rate))
    reduction = lower_to_higher.limit_denominator(_LARGEST_DENOMINATOR)
    return reduction if rate < original_rate else 1 / reduction


def resampled(samples: Floats, original_rate: float, rate: float, length: int) -> Floats:
    """Return one channel resampled to `rate`, as [length]: cut, or padded with its last value."""
    ratio = _rate_ratio(original_rate, rate)
    if ratio != 1:
        from scipy.signal import resample_poly

        mean = samples.mean()  # the filter would turn an offset into ripple
        centred = resample_poly(samples - mean, ratio.numerator, ratio.denominator, padtype="edge")
        samples = mean + centred
    lacking = max(length - len(samples), 0)
    return np.pad(samples[:length], (0, lacking), "edge")
