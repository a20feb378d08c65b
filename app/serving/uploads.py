"""A file that was sent for scoring: a table, or for a model of signals, a waveform."""

from collections.abc import Mapping
from typing import Any

from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.validation import check_options

Upload = tuple[Rows, dict[str, Any] | None]  # with the window that was cut from a waveform


def read_file(data: bytes, schema: Schema, most: int, options: Mapping[str, str]) -> Upload:
    # Here, so that a worker which gets only JSON never loads the readers' libraries.
    from demur.app.tables.reading import read_upload
    from demur.app.waveforms.trace import format_of
    from demur.app.waveforms.window import read_trace

    if schema.signal and format_of(data):
        check_options(options, WAVEFORM_OPTIONS)
        cells, window = read_trace(data, schema, options)
        return encode(schema, cells), window
    return read_upload(data, schema, most, options), None
