"""Find the events in continuous records.

A trigger proposes onsets generously, wherever the short-term average of the power rises well above
the long-term one (STA/LTA). The model's guard then keeps those whose envelope resembles the
training events. Places in a piece are counted in samples, at the model's rate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress
from typing import NamedTuple

import numpy as np

from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.window import resampled
from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.errors import OptionError
from demur.core.guard.guard import Guard
from demur.core.model import Model

# How a record is cut into pieces.
_PIECE_SAMPLES = 200_000  # of each channel, which bounds the memory
_FEWEST_PIECE_WINDOWS = 20  # so that the margins, which are read twice, stay the smaller part
_MARGIN_WINDOWS = 5  # room for a whole window, and for an earlier event that it may belong to

# The trigger. Its averages are shares of the model's window, so that they suit any kind of event.
_FILTER_CORNERS = 2  # a gentle band-pass, which smears an onset little
_SHORT_AVERAGE = 0.03  # short enough to follow an onset
_LONG_AVERAGE = 0.4  # long enough to stand for the background
_FEWEST_AVERAGED = 2  # samples; one alone is no average
_TRIGGER_ON = 2.5  # a low ratio of the averages, since the guard drops the false triggers
_TRIGGER_OFF = 2.0  # lower still, so that a wavering ratio makes one trigger
_LEAD_IN = 3  # long averages, in which the trigger settles before a piece begins

# Placing the onset of a trigger. These count short averages.
_PEAK_SEARCH = 8  # after the trigger; a later peak of the ratio may be another phase
_ONSET_SEARCH = 10  # before that peak, which reaches back into the quiet before the trigger
_EMERGENT_DELAY = 2  # AIC is up to this late for an onset that rises slowly

# Sifting the onsets.
_CODA_WINDOWS = 4  # an onset this soon after an event may be a later phase of it
_CODA_POWER = 0.1  # of the event's power; until the record is quieter, the event goes on
_TINY_POWER = 1e-300  # keeps a silent record from dividing by zero


class Event(NamedTuple):
    """An onset in a record, and the stretch of samples around it that the model reads."""

    time: datetime
    window: Floats  # [channels, samples], as the model reads it


@dataclass(frozen=True)
class Scanner:
    """Finds the events in a station's record that resemble those on which a model was trained."""

    schema: Schema
    guard: Guard
    rate: float  # the model's sample rate, in Hz
    onset: int  # the sample of a training window at which its event begins
    band: tuple[float, ...]  # the lowest and highest frequency that the trigger hears, in Hz

    @classmethod
    def of(cls, model: Model) -> "Scanner":
        """Return a scanner for a model, or raise an OptionError that says why it cannot scan."""
        schema = model.schema
        guard = model.guard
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
        """How long a stretch of a record the model reads at once."""
        return self.schema.samples / self.rate

    def pieces(self, station: Station) -> Iterator[tuple[Piece, list[Event]]]:
        """Yield each piece of a station's record in order, with the events that it owns."""
        step = max(_PIECE_SAMPLES / station.rate, _FEWEST_PIECE_WINDOWS * self.seconds)
        for piece in station.pieces(step, margin=_MARGIN_WINDOWS * self.seconds):
            events = self._events(piece)
            yield piece, [event for event in events if piece.owns(event.time.timestamp())]

    def _events(self, piece: Piece) -> list[Event]:
        """Return, in order of time, the events for which a piece has all the samples needed."""
        window_length = self.schema.samples
        length = int(piece.samples.shape[1] * self.rate / piece.rate)
        if length < window_length:
            return []
        traces = np.array(
            [resampled(channel, piece.rate, self.rate, length) for channel in piece.samples]
        )
        motion = self._motion(traces)
        windows = {}
        for onset in self._proposed_onsets(motion):
            first = onset - self.onset
            if 0 <= first <= length - window_length:
                windows[onset] = traces[:, first : first + window_length]
        power = np.square(motion)
        onsets = self._unlike_noise(windows)
        onsets = self._sharpest(onsets, power)
        onsets = self._without_later_phases(onsets, power)
        return [
            Event(datetime.fromtimestamp(piece.start + onset / self.rate, UTC), windows[onset])
            for onset in onsets
        ]

    def _motion(self, traces: Floats) -> Floats:
        """Band-pass [channels, samples], and return the size of their motion, as [samples]."""
        from obspy.signal.filter import bandpass

        lowest, highest = self.band
        filtered = []
        for trace in traces:
            # An offset would make the filter ring at the start.
            centred = trace - trace[: self.schema.samples].mean()
            filtered.append(bandpass(centred, lowest, highest, self.rate, _FILTER_CORNERS))
        return np.asarray(np.sqrt(np.square(filtered).sum(axis=0)))

    def _proposed_onsets(self, motion: Floats) -> list[int]:
        """Return an onset for each place at which the STA/LTA trigger fires on the motion."""
        from obspy.signal.trigger import recursive_sta_lta, trigger_onset

        short = max(_FEWEST_AVERAGED, round(_SHORT_AVERAGE * self.schema.samples))
        long = max(_FEWEST_AVERAGED, round(_LONG_AVERAGE * self.schema.samples))
        # The first stretch is repeated ahead of the piece, so the trigger is awake from its start.
        lead_in = np.resize(motion[: max(self.onset, short)], _LEAD_IN * long)
        ratio = recursive_sta_lta(np.append(lead_in, motion), short, long)
        ratio = np.nan_to_num(ratio[len(lead_in) :])
        return [
            _onset_of_trigger(motion, ratio, trigger_on, trigger_off, short)
            for trigger_on, trigger_off in trigger_onset(ratio, _TRIGGER_ON, _TRIGGER_OFF)
        ]

    def _unlike_noise(self, windows: dict[int, Floats]) -> list[int]:
        """Return the onsets around which the envelope is like those of the training events."""
        if not windows:
            return []
        is_event = self.guard.look_like_events(np.array(list(windows.values())))
        return list(compress(windows, is_event))

    def _sharpest(self, onsets: list[int], power: Floats) -> list[int]:
        """Of onsets less than a window apart, keep the one where the power rises most. Sort them.

        A flicker just before an event has the event in its window too, so the guard passes both.
        """

        def rise(onset: int) -> float:
            """Return the ratio of the power just after an onset to the power just before it."""
            power_after = power[onset : onset + self._quiet_samples].mean()
            return float(power_after / self._power_before(onset, power))

        sharpest: list[int] = []
        for onset in sorted(onsets, key=rise, reverse=True):
            if all(abs(onset - other) >= self.schema.samples for other in sharpest):
                sharpest.append(onset)
        return sorted(sharpest)

    def _without_later_phases(self, onsets: list[int], power: Floats) -> list[int]:
        """Drop each of the sorted onsets that comes before the previous event has died away."""
        window_length = self.schema.samples
        events: list[int] = []
        for onset in onsets:
            if events and onset - events[-1] < _CODA_WINDOWS * window_length:
                event_power = power[events[-1] : events[-1] + window_length].mean()
                has_died_away = self._power_before(onset, power) < _CODA_POWER * event_power
                if not has_died_away:
                    continue
            events.append(onset)
        return events

    @property
    def _quiet_samples(self) -> int:
        """The length of the quiet that begins a training trace, over which power is averaged."""
        return max(self.onset, _FEWEST_AVERAGED)

    def _power_before(self, onset: int, power: Floats) -> float:
        """Return the mean power just before an onset, which is never zero."""
        first = max(onset - self._quiet_samples, 0)
        return float(power[first:onset].mean() + _TINY_POWER)


def _onset_of_trigger(
    motion: Floats, ratio: Floats, trigger_on: int, trigger_off: int, short: int
) -> int:
    """Return the sample at which the event that fired a trigger begins.

    The trigger lags behind the onset. Akaike's criterion (AIC) finds the sample that best splits
    the motion before the peak of the STA/LTA `ratio` into a quiet and a loud part. `short` is the
    length of the short average.
    """
    from obspy.signal.trigger import aic_simple

    last_searched = min(trigger_off, trigger_on + _PEAK_SEARCH * short)
    peak = trigger_on + int(ratio[trigger_on : last_searched + 1].argmax())
    first = max(peak - _ONSET_SEARCH * short, 0)
    criterion = aic_simple(motion[first : peak + short])
    onset = first + 1 + int(np.nanargmin(criterion[1:-1]))  # at either end, one part is empty
    if 0 < onset - trigger_on < _EMERGENT_DELAY * short:
        return trigger_on
    return onset
