"""A signal's row, parted into its channels and its further inputs, ready to draw."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from demur.app.console import drawing
from demur.core.ensembles.views import TRAITS, trace_traits
from demur.core.kernels.guard import CENTRE, LOGGED
from demur.core.model import Model

_AMPLITUDE = TRAITS.index("amplitude")


class Channel(NamedTuple):
    name: str
    path: str
    low: float  # at the foot of the drawing; NaN if every sample is missing
    high: float
    times_usual: float | None  # its amplitude, over that of a typical training trace


class Signal(NamedTuple):
    channels: list[Channel]
    samples: int
    extras: dict[str, Any]


def signal(
    row: Mapping[str, Any], layout: Any, model: Model | None = None, points: int = 1600
) -> Signal:
    """`layout` is a review, or a described schema. Older reviews name no channels."""
    names, cells = layout.get("channels") or [""], list(row.items())
    width = len(cells) - layout.get("extras", 0)
    traces = np.array([value for _, value in cells[:width]], np.float64).reshape(len(names), -1)
    ratios = trace_traits(traces)[:, _AMPLITUDE] / _usual_amplitudes(model, len(names))
    channels = [
        Channel(
            name,
            drawing.trace(own, points),
            float(np.fmin.reduce(own)),
            float(np.fmax.reduce(own)),
            float(ratio) if np.isfinite(ratio) else None,
        )
        for name, own, ratio in zip(names, traces, ratios, strict=True)
    ]
    return Signal(channels, traces.shape[1], dict(cells[width:]))


def _usual_amplitudes(model: Model | None, channels: int) -> list[float]:
    """The centres that the guard learnt, or NaN where it has none."""
    guard = model.guard if model else None
    if guard is None or not (guard.traits or channels == 1):
        return [np.nan] * channels
    centres = {
        int(column): float(np.exp(centre) if logged else centre)
        for column, centre, logged in zip(
            guard.joint, *guard.scaling[[CENTRE, LOGGED]], strict=True
        )
    }
    return [centres.get(k * len(TRAITS) + _AMPLITUDE) or np.nan for k in range(channels)]
