"""The report of a scan: each station's record is drawn, with the events that were found in it."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from demur.app.formatting import figure
from demur.app.report import charts
from demur.app.report.writing import write_page
from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.scanning import Event
from demur.core.arrays import Floats
from demur.core.tasks.decision import Decision
from demur.core.tasks.target import Label

_BINS = 1500  # across a strip, which is more than the page has pixels
_MOST_STRIPS = 40  # bounds the size of the page
_MOST_LISTED_EVENTS = 500  # under each strip, for the same reason
_BREAK_SECONDS = 3600.0  # a longer gap would leave much of a strip empty, so it starts a new one
_SHORTEST_SECONDS = 1e-9  # keeps a strip of one sample from dividing by zero


class DecidedEvent(NamedTuple):
    """An event, with the model's decision on it."""

    time: datetime
    answer: Label
    conf: float
    reason: str | None  # why it was rejected


class Strip:
    """One stretch of a station's record, from `start` to `end` in seconds since 1970.

    To bound memory it holds only the `lowest` and `highest` sample of each bin of time, as
    [channels, bins].
    """

    def __init__(self, station: Station, start: float, end: float) -> None:
        """Begin with no samples and no events."""
        self.station = station
        self.start = start
        self.end = end
        self.lowest = np.full((len(station.channels), _BINS), np.nan)
        self.highest = self.lowest.copy()
        self.events: list[DecidedEvent] = []

    def add(self, times: Floats, samples: Floats, events: Sequence[DecidedEvent]) -> None:
        """Take in those samples [channels, times] and events that fall within the strip."""
        self.events += [
            event for event in events if self.start <= event.time.timestamp() <= self.end
        ]
        inside = (self.start <= times) & (times <= self.end)
        if not inside.any():
            return
        progress = (times[inside] - self.start) / max(self.end - self.start, _SHORTEST_SECONDS)
        bins, firsts = np.unique((progress * (_BINS - 1)).astype(np.int64), return_index=True)
        lowest = np.fmin.reduceat(samples[:, inside], firsts, axis=1)
        highest = np.fmax.reduceat(samples[:, inside], firsts, axis=1)
        self.lowest[:, bins] = np.fmin(self.lowest[:, bins], lowest)
        self.highest[:, bins] = np.fmax(self.highest[:, bins], highest)

    def chart(self) -> str:
        """Draw a panel for each channel, with a line at each event, and return it as a data URL."""
        channels = self.station.channels
        canvas = Figure((11, 0.6 + 1.1 * len(channels)), layout="constrained")
        panels = canvas.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
        times = (np.linspace(self.start, self.end, _BINS) * 1e3).astype("datetime64[ms]")
        for axes, name, low, high in zip(panels, channels, self.lowest, self.highest, strict=True):
            axes.fill_between(times, low, high, color="#1c242c", linewidth=0.4, rasterized=True)
            axes.set_ylabel(name.rpartition(".")[2], parse_math=False)
            for event in self.events:
                if event.reason:
                    axes.axvline(event.time, color=charts.ORANGE, linestyle="--", linewidth=1)
                else:
                    axes.axvline(event.time, color=charts.BLUE, linestyle="-", linewidth=1)
        panels[-1].set_xlabel(f"from {times[0].astype('datetime64[s]')}")
        return charts.as_url(panels[-1])


class Drawing:
    """The `strips` of a scan, which fill as it goes, and how many more were `left_out`."""

    def __init__(self, stations: Sequence[Station]) -> None:
        """Lay out an empty strip for each stretch of each station's record."""
        strips = [
            Strip(station, start, end) for station in stations for start, end in _stretches(station)
        ]
        self.strips = strips[:_MOST_STRIPS]
        self.left_out = len(strips) - len(self.strips)

    def add(
        self, station: Station, piece: Piece, events: Sequence[Event], decision: Decision
    ) -> None:
        """Add a piece of a station's record, with its events and the decision on them."""
        times = piece.start + np.arange(piece.samples.shape[1]) / piece.rate
        answers = map(figure, decision.value) if hasattr(decision, "value") else decision.label
        decided = [
            DecidedEvent(event.time, answer, conf, reason)
            for event, answer, conf, reason in zip(
                events, answers, decision.conf, decision.reason, strict=True
            )
        ]
        for strip in self.strips:
            if strip.station is station:
                strip.add(times, piece.samples, decided)


def _stretches(station: Station) -> list[list[float]]:
    """Return the start and the end of each stretch that a station recorded with no long break."""
    stretches: list[list[float]] = []
    for start, end in sorted((span.start, span.end) for span in station.spans):
        if stretches and start < stretches[-1][1] + _BREAK_SECONDS:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    return stretches


def write_record_report(
    path: str | os.PathLike[str], drawing: Drawing, model_name: str, omissions: Sequence[str]
) -> None:
    """Write the drawing of a finished scan to `path`, as a self-contained HTML page.

    `omissions` are the sentences that say what could not be scanned.
    """
    write_page(
        path,
        "record.html",
        drawing=drawing,
        model_name=model_name,
        omissions=omissions,
        most_events=_MOST_LISTED_EVENTS,
    )
