"""A signal's row, parted into its channels and its further inputs, ready to draw."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.app.console import drawing
from demur.app.schemas.reviews import Review
from demur.core.data.schema import Schema
from demur.core.ensembles.traces import TRAITS, trace_traits
from demur.core.kernels.guard import CENTRE, LOGGED
from demur.core.model import Model

_AMPLITUDE = TRAITS.index("amplitude")


class Channel(NamedTuple):
    """One channel's trace, as an SVG path that runs between `low` and `high`."""

    name: str
    path: str
    low: float
    high: float
    is_empty: bool  # every sample is missing, so `low` and `high` are NaN
    times_usual: float | None  # its amplitude, over that of a typical training trace


class Signal(NamedTuple):
    """A drawn row: its channels, their length, and the values of the columns that follow them."""

    channels: list[Channel]
    samples: int
    extras: dict[str, Any]


def draw_signal(
    row: Mapping[str, Any],
    layout: Review | Schema,
    model: Model | None = None,
    points: int = drawing.TRACE_POINTS,
) -> Signal:
    """Part a row into the channels that `layout` names, and draw each with so many points.

    Given the model, each channel's amplitude is also compared with that of the training traces.
    """
    names = layout.channels or [""]
    cells = list(row.items())
    trace_width = len(cells) - layout.extras
    samples = np.array([value for _, value in cells[:trace_width]], np.float64)
    traces = samples.reshape(len(names), -1)
    ratios = trace_traits(traces)[:, _AMPLITUDE] / _usual_amplitudes(model, len(names))
    channels = [
        Channel(
            name=name,
            path=drawing.trace(trace, points),
            low=float(np.fmin.reduce(trace)),
            high=float(np.fmax.reduce(trace)),
            is_empty=bool(np.isnan(trace).all()),
            times_usual=float(ratio) if np.isfinite(ratio) else None,
        )
        for name, trace, ratio in zip(names, traces, ratios, strict=True)
    ]
    return Signal(channels=channels, samples=traces.shape[1], extras=dict(cells[trace_width:]))


def _usual_amplitudes(model: Model | None, channels: int) -> list[float]:
    """Return each channel's typical amplitude as the guard learnt it, or NaN where it did not."""
    guard = model.guard if model else None
    if guard is None or (not guard.traits and channels > 1):
        return [np.nan] * channels
    # The guard's features are each channel's traits in turn. It scales some by their logarithm.
    centres = {}
    for feature, centre, is_logarithm in zip(
        guard.joint, guard.scaling[CENTRE], guard.scaling[LOGGED], strict=True
    ):
        centres[int(feature)] = float(np.exp(centre) if is_logarithm else centre)
    features = [channel * len(TRAITS) + _AMPLITUDE for channel in range(channels)]
    return [centres.get(feature) or np.nan for feature in features]
