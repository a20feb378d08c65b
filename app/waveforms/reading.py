"""A waveform file as one row for a model."""

from collections.abc import Mapping
from typing import Any

from demur.app.waveforms.trace import parse_trace
from demur.app.waveforms.window import cut
from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.errors import InputError


def read_trace(
    data: bytes, schema: Schema, options: Mapping[str, str], in_url: bool = True
) -> tuple[Floats, dict[str, Any]]:
    """[1, samples], and the window that was used. The options are `start` and `channel`."""
    if not schema.signal or schema.sample_rate is None:
        raise InputError(
            "This model records no sample rate, so it takes rows and not waveform files. "
            "Train one on a folder of waveforms, or with --signal and --sample-rate."
        )
    trace = parse_trace(data, options.get("channel") or None, in_url)
    start = options.get("start") or None
    row, window = cut(trace, schema.sample_rate, len(schema.names), start, in_url)
    return row[None], window
