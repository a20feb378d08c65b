"""Continuous records, which are read a piece at a time and never whole."""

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
from demur.app.waveforms.trace import damage_named, format_of, import_obspy, joined_channel
from demur.core.arrays import Floats
from demur.core.data.traces import find_channels
from demur.core.errors import InputError

_TOGETHER = 2.0  # seconds by which the channels of one recording may start apart


class Piece(NamedTuple):
    """A stretch in which every channel has samples."""

    samples: Floats  # [channels, samples]
    rate: float
    start: float  # seconds since 1970
    own: tuple[float, float]  # the rest is a margin, which its neighbours own

    def owns(self, time: float) -> bool:
        return self.own[0] <= time < self.own[1]


class Span(NamedTuple):
    path: Path
    kind: str
    channel: str
    start: float
    end: float
    rate: float


@dataclass(frozen=True)
class Station:
    name: str
    channels: tuple[str, ...]  # in the model's order
    spans: tuple[Span, ...]

    @property
    def rate(self) -> float:
        return max(span.rate for span in self.spans)

    def pieces(self, step: float, margin: float) -> Iterator[Piece]:
        at = min(span.start for span in self.spans)
        while later := [span for span in self.spans if span.end > at]:
            at = max(at, min(span.start for span in later))
            yield from self._read(at - margin, at + step + margin, (at, at + step))
            at += step

    def _read(self, start: float, end: float, own: tuple[float, float]) -> Iterator[Piece]:
        obspy, parts = import_obspy(), defaultdict[str, list[Any]](list)
        times = {"starttime": obspy.UTCDateTime(start), "endtime": obspy.UTCDateTime(end)}
        for path, kind in {s[:2]: None for s in self.spans if s.start < end and s.end > start}:
            for part in _read(path, kind, **times):
                parts[part.id].append(part)
        if not all(parts[channel] for channel in self.channels):
            return
        traces = [joined_channel(parts[channel]) for channel in self.channels]
        rate = float(f"{traces[0].stats.sampling_rate:.6g}")
        if any(abs(one.stats.sampling_rate / rate - 1) > 1e-3 for one in traces):
            raise InputError(f"The channels of {self.name} differ in their sample rate.")
        first = max(one.stats.starttime for one in traces)
        cut = [
            np.ma.filled(one.data, np.nan)[round((first - one.stats.starttime) * rate) :]
            for one in traces
        ]
        samples = np.array([one[: min(map(len, cut))] for one in cut])
        edges = np.flatnonzero(np.diff(np.isfinite(samples).all(axis=0), prepend=0, append=0))
        for begin, stop in edges.reshape(-1, 2).tolist():
            yield Piece(samples[:, begin:stop], rate, first.timestamp + begin / rate, own)


def _read(path: Path, kind: str, **options: Any) -> list[Any]:
    obspy = import_obspy()
    with errors_prefixed(path), damage_named(kind):
        # Given a name, ObsPy maps a miniSEED file, and decodes only the records that are asked for.
        source: Any = glob.escape(str(path.resolve()))
        if kind == "SAC":
            source = io.BytesIO(sac.split_footer(path.read_bytes())[0])
            options["round_sampling_interval"] = False
        stream = obspy.read(source, format=kind, check_compression=False, **options)
    return [part for part in stream if part.stats.npts and part.stats.sampling_rate]


def stations_in(paths: Sequence[Path], channels: Sequence[str]) -> list[Station]:
    """Files of one station are joined, whether they are its channels or follow each other."""
    import_obspy()
    found = defaultdict[str, list[Span]](list)
    for path in paths:
        if not (kind := _kind(path)):
            raise InputError(f"{path} is not a miniSEED or SAC file, which have a clock.")
        for part in _read(path, kind, headonly=True):
            times = (part.stats.starttime.timestamp, part.stats.endtime.timestamp)
            span = Span(path, kind, part.id, *times, part.stats.sampling_rate)
            found[part.id.rpartition(".")[0].rstrip(".")].append(span)
    stations = []
    for name, spans in sorted(found.items()):
        ids = sorted({span.channel for span in spans})
        if not channels and ids[1:]:
            raise InputError(f"{name} has the channels {', '.join(ids)}. Name one with --channels.")
        with errors_prefixed(spans[0].path):
            own = tuple(ids[k] for k in find_channels(channels, ids)) or tuple(ids)
        stations.append(Station(name, own, tuple(s for s in spans if s.channel in own)))
    return stations


def first_channels(files: dict[str, Path]) -> dict[str, str]:
    """For each file, the first of those that hold other channels of the same station and time."""
    leader = {name: name for name in files}
    found = defaultdict[tuple[Path, str], list[tuple[float, str, str]]](list)
    for name, path in files.items():
        kind = _kind(path)
        parts = _read(path, kind, headonly=True) if kind else []
        if len({part.id for part in parts}) == 1 and parts[0].stats.channel:
            start = min(part.stats.starttime.timestamp for part in parts)
            found[path.parent, parts[0].id[:-1]].append((start, name, parts[0].id))
    for own in map(sorted, found.values()):
        cuts = np.flatnonzero(np.diff([start for start, *_ in own]) > _TOGETHER) + 1
        for first, end in pairwise([0, *cuts.tolist(), len(own)]):
            names = sorted(name for _, name, _ in own[first:end])
            if len({channel for *_, channel in own[first:end]}) == len(names):
                leader |= dict.fromkeys(names, names[0])
    return leader


def _kind(path: Path) -> str | None:
    with path.open("rb") as file:
        kind = format_of(file.read(632))
    return kind if kind in ("MSEED", "SAC") else None
