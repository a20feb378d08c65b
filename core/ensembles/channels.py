"""Views of a signal with any number of channels.

A row holds the samples of one channel after another, and then any other columns, the *extras*.
"""

from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.signal_views import SignalView
from demur.core.ensembles.traces import centred_traces, pool_last
from demur.core.ensembles.views import View
from demur.core.records import require

MOST_PAIRED = 6  # channels for `Polarisation`, whose pairs grow with the square of their number
_MAX_VIEWS = 16  # in one `Channels`; this bounds the work that a file can ask for
_LEAST_POWER = 1e-60  # so that the power of a silent channel can be divided by
_LEAST_SHARE = 1e-6  # so that its share of the power has a logarithm


@final
@dataclass(frozen=True, eq=False)
class Channels(View):
    """Applies other views to a row of `count` channels, each of so many `samples`.

    The views in `each` see one channel at a time, and those in `across` see all the channels end
    to end. The output has their features in that order, and then the extras unchanged.
    """

    count: int
    samples: int
    each: tuple[View, ...]
    across: tuple[View, ...]

    def check(self, columns: int) -> None:
        """Refuse channels that exceed the row, and views that are nested or do not suit them."""
        all_samples = self.count * self.samples
        fits_row = min(self.count, self.samples) > 0 and all_samples <= columns
        require(fits_row, "channels must fit the row")
        views = (*self.each, *self.across)
        is_nested = any(isinstance(view, Channels) for view in views)
        require(0 < len(views) <= _MAX_VIEWS and not is_nested, "bad list of views")
        for view in self.each:
            view.check(self.samples)
        for view in self.across:
            view.check(all_samples)

    def cost(self, columns: int) -> float:
        """Add up the costs of the views, with those in `each` once for every channel."""
        cost_per_channel = sum(view.cost(self.samples) for view in self.each)
        cost_across = sum(view.cost(self.count * self.samples) for view in self.across)
        return self.count * cost_per_channel + cost_across

    def width(self, columns: int) -> int:
        """Count the features of every channel, those across the channels, and the extras."""
        all_samples = self.count * self.samples
        width_per_channel = sum(view.width(self.samples) for view in self.each)
        width_across = sum(view.width(all_samples) for view in self.across)
        extras = columns - all_samples
        return self.count * width_per_channel + width_across + extras

    def apply(self, cells: Floats) -> Floats:
        """Turn cells [rows, columns] into the views' features followed by the extras."""
        signals, extras = np.split(cells, [self.count * self.samples], axis=1)
        traces = signals.reshape(-1, self.samples)  # [rows x channels, samples]
        features = []
        for view in self.each:
            by_trace = view.apply(traces)
            features.append(by_trace.reshape(len(cells), self.count * by_trace.shape[1]))
        for view in self.across:
            features.append(view.apply(signals))
        if len(features) == 1 and not extras.size:
            return features[0]  # spares a copy
        return np.hstack([*features, extras])


@final
@dataclass(frozen=True, eq=False)
class Polarisation(SignalView):
    """How the channels move together, in each of so many `frames` of time.

    A frame has the log of each channel's share of the power, the correlation of each pair of
    channels, and the size of that correlation.
    """

    channels: int
    frames: int

    def check(self, columns: int) -> None:
        """Refuse channels that do not divide the columns, and more frames than they have steps."""
        divides_row = 1 < self.channels <= MOST_PAIRED and columns % self.channels == 0
        require(divides_row and 0 < self.frames < columns // self.channels, "bad polarisation")

    def apply(self, signals: Floats) -> Floats:
        """Turn signals [rows, channels x samples] into [rows, (channels + 2 pairs) x frames]."""
        rows = len(signals)
        samples = signals.shape[1] // self.channels
        centred, _, _ = centred_traces(signals.reshape(-1, samples))
        # Differences are compared, since slow swings would drown the signal.
        differences = np.diff(centred).reshape(rows, self.channels, samples - 1)
        power = pool_last(np.square(differences), self.frames) + _LEAST_POWER
        log_shares = np.log(power / power.sum(axis=1, keepdims=True) + _LEAST_SHARE)

        first, second = np.triu_indices(self.channels, 1)  # the two channels of every pair
        products = pool_last(differences[:, first] * differences[:, second], self.frames)
        correlations = products / np.sqrt(power[:, first]) / np.sqrt(power[:, second])
        features = np.hstack([log_shares, correlations, np.abs(correlations)])
        return features.reshape(rows, features.shape[1] * self.frames)
