"""Find the events in continuous records: ObsPy triggers generously, and the model's guard sifts."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.window import resampled
from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.errors import OptionError
from demur.core.guard.guard import Guard
from demur.core.model import Model

_PIECE_SAMPLES = 200_000
_SHORT, _LONG = 0.03, 0.4  # the averages of the trigger, as shares of the window
_ON, _OFF = 2.5, 2.0
_CLEAR = 0.25  # how far above the guard's cut for noise an event's envelope scores
_CODA = 0.1  # of an event's power: until the record is quieter, a new onset is part of it


class Event(NamedTuple):
    time: datetime
    window: Floats  # [channels, samples], as the model reads it


@dataclass(frozen=True)
class Scanner:
    schema: Schema
    guard: Guard
    rate: float
    onset: int
    band: tuple[float, ...]  # Hz

    @classmethod
    def of(cls, model: Model) -> "Scanner":
        schema, guard = model.schema, model.guard
        if not schema.signal or schema.sample_rate is None:
            raise OptionError("scan needs a model of waveforms that records their sample rate.")
        if guard is None or guard.traits is None or guard.traits.onset is None:
            raise OptionError(
                "scan needs a model whose training windows begin with some quiet and then have an "
                "onset, at about one place. Train one with --start, such as --start P-2."
            )
        band = tuple(edge * schema.sample_rate for edge in guard.traits.band)
        return cls(schema, guard, schema.sample_rate, guard.traits.onset, band)

    @property
    def seconds(self) -> float:
        return self.schema.samples / self.rate

    def pieces(self, station: Station) -> Iterator[tuple[Piece, list[Event]]]:
        """Each stretch without a gap, a piece at a time, and the events that begin in it."""
        step = max(_PIECE_SAMPLES / station.rate, 20 * self.seconds)
        for piece in station.pieces(step, margin=5 * self.seconds):
            events = self._events(piece)
            yield piece, [one for one in events if piece.owns(one.time.timestamp())]

    def _events(self, piece: Piece) -> list[Event]:
        from obspy.signal.filter import bandpass
        from obspy.signal.trigger import aic_simple, recursive_sta_lta, trigger_onset

        length, samples = int(piece.samples.shape[1] * self.rate / piece.rate), self.schema.samples
        if length < samples:
            return []
        traces = np.array([resampled(one, piece.rate, self.rate, length) for one in piece.samples])
        passed = [bandpass(one - one[:samples].mean(), *self.band, self.rate, 2) for one in traces]
        motion = np.sqrt(np.square(passed).sum(axis=0))
        short, long = (max(2, round(share * samples)) for share in (_SHORT, _LONG))
        # A lead-in of the first stretch, so that the trigger is awake from the start.
        lead = np.resize(motion[: max(self.onset, short)], 3 * long)
        ratio = np.nan_to_num(recursive_sta_lta(np.append(lead, motion), short, long)[len(lead) :])
        windows = {}
        for on, off in trigger_onset(ratio, _ON, _OFF):
            peak = on + int(ratio[on : min(off, on + 8 * short) + 1].argmax())
            first = max(peak - 10 * short, 0)
            at = first + int(np.nanargmin(aic_simple(motion[first : peak + short])[1:-1])) + 1
            at = on if 0 < at - on < 2 * short else at  # AIC is late for an onset that emerges
            if self.onset <= at <= length - samples + self.onset:
                windows[at] = traces[:, at - self.onset :][:, :samples]
        return [
            Event(datetime.fromtimestamp(piece.start + at / self.rate, UTC), windows[at])
            for at in self._distinct(windows, np.square(motion))
        ]

    def _distinct(self, windows: dict[int, Floats], power: Floats) -> list[int]:
        """Those that look like the training windows, and are no other phase of the same event."""
        samples, near = self.schema.samples, max(self.onset, 2)
        cells = np.full((len(windows), len(self.schema.names)), np.nan)
        for row, window in zip(cells, windows.values(), strict=True):
            row[: window.size] = window.ravel()
        likely = np.array([*windows], np.int64)[self.guard.above_noise(cells) >= _CLEAR].tolist()
        before = {at: power[max(at - near, 0) : at].mean() + 1e-300 for at in likely}
        # A flicker just before an event has its envelope too, but the true onset rises most.
        sharpest: list[int] = []
        for at in sorted(likely, key=lambda at: -power[at : at + near].mean() / before[at]):
            if all(abs(at - other) >= samples for other in sharpest):
                sharpest.append(at)
        kept: list[int] = []
        for at in sorted(sharpest):
            follows = kept and at - kept[-1] < 4 * samples
            if not follows or before[at] < _CODA * power[kept[-1] :][:samples].mean():
                kept.append(at)
        return kept
