"""Read continuous seismic records, a piece at a time, since they may not fit in memory.

Times are seconds since 1970. A channel's code has four parts, as in "IU.ANMO.00.BHZ": the network,
the station, the location, and the channel itself, whose last letter is the component.
"""

import glob
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from demur.app.tables.reading import errors_prefixed
from demur.app.waveforms import sac
from demur.app.waveforms.trace import (
    RATE_TOLERANCE,
    damage_reported,
    format_of_file,
    import_obspy,
    join_segments,
    read_stream,
    sample_rate_of,
)
from demur.core.arrays import Floats
from demur.core.data.traces import find_channels
from demur.core.errors import InputError

_MOST_SECONDS_APART = 2.0  # the channels of one recording need not start at the same sample


class Piece(NamedTuple):
    """A stretch of a station's record in which every channel has samples.

    Neighbouring pieces overlap by a margin. Each moment is owned by one of them alone, so that an
    event in the overlap is reported once.
    """

    samples: Floats  # [channels, samples]
    rate: float  # Hz
    start: float  # the time of the first sample
    owned_from: float
    owned_until: float

    def owns(self, time: float) -> bool:
        """Say whether an event at that time belongs to this piece, and not to a neighbour."""
        return self.owned_from <= time < self.owned_until


class Span(NamedTuple):
    """A period for which one file holds the samples of one channel, without a gap."""

    path: Path
    file_format: str
    channel: str  # its full code
    start: float
    end: float
    rate: float  # Hz
    scale: float  # as a SAC header gives it; it is never applied


@dataclass(frozen=True)
class Station:
    """The channels that a model reads from one station, and where their samples are stored."""

    name: str
    channels: tuple[str, ...]  # their full codes, in the model's order
    spans: tuple[Span, ...]
    start: float  # of the record in any channel, even one that the model does not read
    end: float

    @property
    def rate(self) -> float:
        """The highest sample rate of any of the spans, in Hz."""
        return max(span.rate for span in self.spans)

    def changes_of_scale(self) -> list[Span]:
        """Return each span whose scale differs from that of its channel's span before."""
        spans = sorted(self.spans, key=lambda span: (span.channel, span.start))
        return [
            later
            for earlier, later in pairwise(spans)
            if earlier.channel == later.channel and earlier.scale != later.scale
        ]

    def pieces(self, step: float, margin: float) -> Iterator[Piece]:
        """Yield the record in order, `step` seconds at a time, with `margin` more on each side.

        A gap in any channel splits a step into several pieces.
        """
        time = min(span.start for span in self.spans)
        while remaining := [span for span in self.spans if span.end > time]:
            time = max(time, min(span.start for span in remaining))  # skips a period with no data
            traces = self._read_channels(time - margin, time + step + margin)
            if traces is not None:
                yield from self._split_at_gaps(traces, time, time + step)
            time += step

    def _read_channels(self, start: float, end: float) -> list[Any] | None:
        """Return an ObsPy trace of each channel between two times, or None if one has no data."""
        obspy = import_obspy()
        period = {"starttime": obspy.UTCDateTime(start), "endtime": obspy.UTCDateTime(end)}
        formats = {
            span.path: span.file_format
            for span in self.spans
            if span.start < end and span.end > start
        }
        segments: dict[str, list[Any]] = defaultdict(list)
        for path, file_format in formats.items():
            for segment in _read_segments(path, file_format, **period):
                segments[segment.id].append(segment)
        if not all(segments[channel] for channel in self.channels):
            return None
        return [join_segments(segments[channel]) for channel in self.channels]

    def _split_at_gaps(
        self, traces: list[Any], owned_from: float, owned_until: float
    ) -> Iterator[Piece]:
        """Align the channels' ObsPy traces, and yield each stretch in which none has a gap."""
        rate = sample_rate_of(traces[0])
        if any(abs(trace.stats.sampling_rate / rate - 1) > RATE_TOLERANCE for trace in traces):
            raise InputError(f"The channels of {self.name} differ in their sample rate.")
        common_start = max(trace.stats.starttime for trace in traces)
        channels = []
        for trace in traces:
            skipped = round((common_start - trace.stats.starttime) * rate)
            channels.append(np.ma.filled(trace.data, np.nan)[skipped:])
        common_length = min(map(len, channels))
        samples = np.array([channel[:common_length] for channel in channels])
        is_complete = np.isfinite(samples).all(axis=0)
        # The places where completeness changes are, in turn, a stretch's first sample and its end.
        edges = np.flatnonzero(np.diff(is_complete, prepend=0, append=0))
        for first, end in edges.reshape(-1, 2).tolist():
            start = common_start.timestamp + first / rate
            yield Piece(samples[:, first:end], rate, start, owned_from, owned_until)


def _seismic_format(path: Path) -> str | None:
    """Return "MSEED" or "SAC" for a file of that format, and None for any other."""
    file_format = format_of_file(path)
    return file_format if file_format in ("MSEED", "SAC") else None


def _read_segments(path: Path, file_format: str, **options: Any) -> list[Any]:
    """Return the ObsPy traces of a file that have samples. `options` go to `obspy.read`."""
    with errors_prefixed(path), damage_reported(file_format):
        source: str | io.BytesIO
        if file_format == "SAC":
            data, _ = sac.split_footer(path.read_bytes())
            source = io.BytesIO(data)
        else:
            # Given a name, ObsPy maps the file, and decodes only the records that are asked for.
            source = glob.escape(str(path.resolve()))
        stream = read_stream(source, file_format, **options)
    return [segment for segment in stream if segment.stats.npts and segment.stats.sampling_rate]


def stations_in(paths: Sequence[Path], channels: Sequence[str]) -> list[Station]:
    """Return the stations in these files, by name, each with the named channels.

    Only headers are read. The files of one station are joined, whether they hold its different
    channels or follow each other in time. If no channels are named, a station must have just one.
    """
    import_obspy()
    spans_by_station: dict[str, list[Span]] = defaultdict(list)
    for path in paths:
        for span in _spans_in(path):
            station_name = span.channel.rpartition(".")[0].rstrip(".")  # the location may be empty
            spans_by_station[station_name].append(span)
    return [_station(name, spans, channels) for name, spans in sorted(spans_by_station.items())]


def _spans_in(path: Path) -> Iterator[Span]:
    """Yield the spans that the headers of a miniSEED or SAC file describe."""
    file_format = _seismic_format(path)
    if file_format is None:
        raise InputError(f"{path} is not a miniSEED or SAC file, which have a clock.")
    for segment in _read_segments(path, file_format, headonly=True):
        stats = segment.stats
        start = stats.starttime.timestamp
        end = stats.endtime.timestamp
        yield Span(path, file_format, segment.id, start, end, stats.sampling_rate, stats.calib)


def _station(name: str, spans: list[Span], channels: Sequence[str]) -> Station:
    """Return a station with the spans of the named channels, or of its only channel."""
    codes = sorted({span.channel for span in spans})
    if channels:
        with errors_prefixed(spans[0].path):
            codes = [codes[place] for place in find_channels(channels, codes)]
    elif len(codes) > 1:
        raise InputError(f"{name} has the channels {', '.join(codes)}. Name one with --channels.")
    return Station(
        name=name,
        channels=tuple(codes),
        spans=tuple(span for span in spans if span.channel in codes),
        start=min(span.start for span in spans),
        end=max(span.end for span in spans),
    )


class _ChannelFile(NamedTuple):
    """A file that holds a single channel."""

    start: float
    name: str
    channel: str  # its full code


def recording_names(files: dict[str, Path]) -> dict[str, str]:
    """Return, by the name of each file, the name of the recording that it is a part of.

    Files in one folder are one recording if they hold different components of one instrument, and
    start together. It is named after the first of them. Any other file is a recording by itself.
    """
    by_instrument: dict[tuple[Path, str], list[_ChannelFile]] = defaultdict(list)
    for name, path in files.items():
        file = _as_channel_file(name, path)
        if file is not None:
            instrument = file.channel[:-1]
            by_instrument[path.parent, instrument].append(file)
    recording_of = {name: name for name in files}
    for channel_files in by_instrument.values():
        for group in _starting_together(channel_files):
            if len({file.channel for file in group}) == len(group):
                names = [file.name for file in group]
                recording_of.update(dict.fromkeys(names, min(names)))
    return recording_of


def _as_channel_file(name: str, path: Path) -> _ChannelFile | None:
    """Describe a seismic file that holds one named channel, and return None for any other."""
    file_format = _seismic_format(path)
    if file_format is None:
        return None
    segments = _read_segments(path, file_format, headonly=True)
    if len({segment.id for segment in segments}) != 1 or not segments[0].stats.channel:
        return None
    start = min(segment.stats.starttime.timestamp for segment in segments)
    return _ChannelFile(start, name, segments[0].id)


def _starting_together(files: list[_ChannelFile]) -> list[list[_ChannelFile]]:
    """Sort files by their start, and split them wherever one starts well after the one before."""
    groups: list[list[_ChannelFile]] = []
    for file in sorted(files):
        if groups and file.start - groups[-1][-1].start <= _MOST_SECONDS_APART:
            groups[-1].append(file)
        else:
            groups.append([file])
    return groups
