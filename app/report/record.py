"""A page that draws scanned records, with their events."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from demur.app.formatting import figure
from demur.app.report import charts
from demur.app.report.page import write_page
from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.scanning import Event
from demur.core.arrays import Floats
from demur.core.tasks.decision import Decision

_POINTS = 1500
_MOST_STRIPS, _MOST_LISTED = 40, 500
_BREAK = 3600.0  # seconds without samples, after which a station's drawing starts anew


class Strip:
    """The lowest and highest sample in each of so many stretches, which bounds memory."""

    def __init__(self, station: Station, start: float, end: float) -> None:
        self.station, self.start, self.end = station, start, end
        self.low, self.high = np.full((2, len(station.channels), _POINTS), np.nan)
        self.events: list[dict[str, Any]] = []

    def add(self, times: Floats, samples: Floats) -> None:
        own = (self.start <= times) & (times <= self.end)
        along = (times[own] - self.start) / max(self.end - self.start, 1e-9)
        places, firsts = np.unique((along * (_POINTS - 1)).astype(np.int64), return_index=True)
        for kept, pick in ((self.low, np.fmin), (self.high, np.fmax)) if len(places) else ():
            kept[:, places] = pick(kept[:, places], pick.reduceat(samples[:, own], firsts, axis=1))

    def chart(self) -> str:
        count = len(self.low)
        panels = Figure((11, 0.6 + 1.1 * count), layout="constrained").subplots(
            count, sharex=True, squeeze=False
        )[:, 0]
        times = (np.linspace(self.start, self.end, _POINTS) * 1e3).astype("datetime64[ms]")
        for axes, low, high, name in zip(
            panels, self.low, self.high, self.station.channels, strict=True
        ):
            axes.fill_between(times, low, high, color="#1c242c", linewidth=0.4, rasterized=True)
            axes.set_ylabel(name.rpartition(".")[2], parse_math=False)
            for event in self.events:
                style = ("#c2410c", "--") if event["reason"] else ("#1f5fa8", "-")
                axes.axvline(event["time"], color=style[0], linestyle=style[1], linewidth=1)
        panels[-1].set_xlabel(f"from {times[0].astype('datetime64[s]')}")
        return charts.as_url(panels[-1])


class Drawing:
    def __init__(self, stations: Sequence[Station]) -> None:
        self.strips = [Strip(one, *span) for one in stations for span in _stretches(one)]
        self.left_out, self.strips = (
            max(len(self.strips) - _MOST_STRIPS, 0),
            self.strips[:_MOST_STRIPS],
        )

    def add(
        self, station: Station, piece: Piece, events: Sequence[Event], decision: Decision
    ) -> None:
        times = piece.start + np.arange(piece.samples.shape[1]) / piece.rate
        answers = map(figure, decision.value) if decision.regression else decision.label
        found = [
            {"time": event.time, "answer": answer, "conf": conf, "reason": decision.reason[k]}
            for k, (event, answer, conf) in enumerate(
                zip(events, answers, decision.conf, strict=True)
            )
        ]
        for strip in (one for one in self.strips if one.station is station):
            strip.add(times, piece.samples)
            strip.events += [
                one for one in found if strip.start <= one["time"].timestamp() <= strip.end
            ]


def _stretches(station: Station) -> list[list[float]]:
    found: list[list[float]] = []
    for start, end in sorted((span.start, span.end) for span in station.spans):
        if found and start < found[-1][1] + _BREAK:
            found[-1][1] = max(found[-1][1], end)
        else:
            found.append([start, end])
    return found


def write_record_report(path: str | os.PathLike[str], drawing: Drawing, model_name: str) -> None:
    write_page(path, "record.html", drawing=drawing, model_name=model_name, most=_MOST_LISTED)
