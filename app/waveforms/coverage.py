"""Keep track of what a scan could not look at, which must never pass for a quiet record."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from demur.app.waveforms.records import Piece, Station

_LISTED_PERIODS = 3  # the longest of a station; a record with many gaps would drown the summary
_SLACK_SAMPLES = 2  # channels start at slightly different moments, which leaves nothing out


class Period(NamedTuple):
    """A stretch of time, in seconds since 1970."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return self.end - self.start


@dataclass
class Coverage:
    """The periods of a station's record that were scanned by a model with such a window."""

    station: Station
    window_seconds: float
    scanned: list[Period] = field(default_factory=list)

    def add(self, piece: Piece) -> None:
        """Count the time that a piece owns, unless it is too short to hold a window."""
        seconds = piece.samples.shape[1] / piece.rate
        start = max(piece.start, piece.owned_from)
        end = min(piece.start + seconds, piece.owned_until)
        if seconds >= self.window_seconds and start < end:
            self.scanned.append(Period(start, end))

    def missed(self) -> list[Period]:
        """Return, in order, the periods of the record that were not scanned."""
        first, last = self.station.start, self.station.end
        periods = [Period(first, first), *sorted(self.scanned), Period(last, last)]
        between = [Period(before.end, after.start) for before, after in pairwise(periods)]
        return [period for period in between if period.seconds > _SLACK_SAMPLES / self.station.rate]

    def notes(self) -> list[str]:
        """Return sentences that say how much was not scanned, when and why."""
        notes = [
            f"{span.channel} changes its scale at {_shown(span.start)}. The two sides were scanned "
            "apart, each as it is stored."
            for span in self.station.changes_of_scale()[:_LISTED_PERIODS]
        ]
        missed = self.missed()
        if not missed:
            return notes
        seconds = sum(period.seconds for period in missed)
        whole = self.station.end - self.station.start
        notes.append(
            f"{self.station.name}: {seconds:,.0f} s of {whole:,.0f} s ({seconds / whole:.0%}) "
            "could not be scanned, and may hold events."
        )
        longest = sorted(missed, key=lambda period: -period.seconds)[:_LISTED_PERIODS]
        notes += [
            f"From {_shown(period.start)} to {_shown(period.end)}, {self._cause(period)}."
            for period in sorted(longest)
        ]
        if len(missed) > len(longest):
            notes.append(f"In all, {len(missed):,} periods were not scanned.")
        return notes

    def _cause(self, period: Period) -> str:
        """Say which channels lack samples in a period, or else that it is too short."""
        slack = _SLACK_SAMPLES / self.station.rate
        lacking = []
        for channel in self.station.channels:
            overlaps = [
                min(span.end, period.end) - max(span.start, period.start)
                for span in self.station.spans
                if span.channel == channel
            ]
            if sum(max(overlap, 0) for overlap in overlaps) < period.seconds - slack:
                lacking.append(channel.rpartition(".")[2])
        if lacking:
            return f"samples of {', '.join(lacking)} are missing"
        return f"no unbroken stretch is as long as the model's {self.window_seconds:g} s"


def _shown(time: float) -> str:
    """Return seconds since 1970 as a time in UTC."""
    return datetime.fromtimestamp(round(time), UTC).strftime("%Y-%m-%d %H:%M:%S")
