"""Signals in the forms in which users hold them.

A signal is *nested* if a value of a row is itself a list of samples: an array [rows, channels,
samples], or channels by name. It is *flat* if each sample has a column of a table.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.cells import Vocabulary
from demur.core.data.schema import Schema
from demur.core.data.table import Table, check_same_keys
from demur.core.errors import InputError, OptionError

TRACE = "trace"  # the name under which all channels may stand together
_SAMPLE_NAME = re.compile(r"(?P<channel>.+)\.t\d+")  # Z.t0
_FLAT_FRAME_WIDTH = 256  # a frame this wide has a column for each sample, and is not searched
_MOST_CHANNELS_IN_ERROR = 12  # keeps the message short
_NOT_NUMBERS = (TypeError, ValueError, OverflowError)  # how NumPy refuses to make floats


class Traces(NamedTuple):
    """Some rows of a signal, before they are encoded."""

    values: Floats  # [rows, channels, samples]
    channels: tuple[str, ...]  # empty if they have no names
    extras: Table  # the ordinary columns beside the trace
    names: tuple[str, ...] = ()  # of the samples, if they came as a table's columns

    def take(self, rows: Array) -> "Traces":
        """Return the rows at these positions."""
        return self._replace(values=self.values[rows], extras=self.extras.take(rows))


def sample_names(channels: Sequence[str], samples: int) -> tuple[str, ...]:
    """Name a trace's columns: t0, t1 and so on, or Z.t0 and so on if there are several channels."""
    prefixes = [f"{channel}." for channel in channels] if len(channels) > 1 else [""]
    return tuple(f"{prefix}t{j}" for prefix in prefixes for j in range(samples))


def nested_traces(X: Any, first_row: int = 1, wanted: Sequence[str] = ()) -> Traces | None:
    """Read a nested signal, or return None if `X` is a flat table.

    If the channels have names and some are `wanted`, only those are read, in that order. Errors
    count the rows from `first_row`.
    """
    if isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        if not any(map(_is_sequence, X[0].values())):
            return None
        check_same_keys(X, first_row)
        X = {name: [record[name] for record in X] for name in X[0]}
    elif hasattr(X, "dtypes") and 0 < len(getattr(X, "columns", ())) < _FLAT_FRAME_WIDTH:
        if not len(X) or not any(_is_sequence(next(iter(X[name]))) for name in X.columns):
            return None
        X = {name: list(X[name]) for name in X.columns}
    if isinstance(X, Mapping):
        return _from_columns({str(name): values for name, values in X.items()}, first_row, wanted)
    is_list_of_lists = isinstance(X, list | tuple) and X and _is_sequence(X[0]) and len(X[0])
    if getattr(X, "ndim", None) == 3 or (is_list_of_lists and _is_sequence(X[0][0])):
        values = _as_samples(X, "the trace", first_row)
        return Traces(values, (), Table([], [], len(values)))
    return None


def _is_sequence(value: Any) -> bool:
    """Return whether a value is something like a list, and not a text or a dict."""
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | dict)


def _from_columns(columns: dict[str, Any], first_row: int, wanted: Sequence[str]) -> Traces:
    """Read named columns. Those whose values are lists are channels, and the others are extras."""
    lengths = {len(values) if _is_sequence(values) else 0 for values in columns.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise InputError("Give each channel and column an entry for every row.")
    channels = [name for name, values in columns.items() if _is_sequence(next(iter(values)))]
    extra_names = [name for name in columns if name not in channels]
    extras = Table(extra_names, [_as_column(columns[name]) for name in extra_names], lengths.pop())
    if not channels:
        raise InputError(f"No samples are given. Put them under {TRACE!r}, or by channel.")
    if channels == [TRACE]:
        values = _as_samples(columns[TRACE], "the trace", first_row)
        return Traces(values[:, None] if values.ndim == 2 else values, (), extras)
    if wanted:
        channels = [channels[place] for place in find_channels(wanted, channels)]
    arrays = [_as_samples(columns[name], f"the channel {name!r}", first_row) for name in channels]
    if len({array.shape for array in arrays}) > 1 or arrays[0].ndim != 2:
        sizes = ", ".join(
            f"{name} {array[0].size:,}" for name, array in zip(channels, arrays, strict=True)
        )
        raise InputError(
            f"Channels must be equally long lists of samples, and these have: {sizes}."
        )
    return Traces(np.stack(arrays, axis=1), tuple(wanted or channels), extras)


def _as_column(values: Any) -> Array:
    """Return an ordinary column as an array [rows]. The values of a list keep their own types."""
    if isinstance(values, list | tuple):
        return np.fromiter(values, object, len(values))
    return np.asarray(values)


def _as_samples(rows: Any, what: str, first_row: int) -> Floats:
    """Return nested lists as floats [rows, samples] or [rows, channels, samples].

    `what` names them in errors, as in "the trace".
    """
    try:
        values = np.asarray(rows, np.float64)
    except _NOT_NUMBERS:
        _refuse_odd_row(rows, what, first_row)
        raise
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(f"A signal is [rows, channels, samples], and not {values.shape}.")
    return values


def _refuse_odd_row(rows: Any, what: str, first_row: int) -> None:
    """Raise an error for the first row that is not numbers in the same shape as the first row."""
    first_shape = None
    for row_number, row in enumerate(rows, first_row):
        try:
            shape = np.asarray(row, np.float64).shape
        except _NOT_NUMBERS:
            raise InputError(
                f"Row {row_number}: {what} must hold numbers, and its channels equally many."
            ) from None
        first_shape = first_shape or shape
        if shape != first_shape:
            raise InputError(
                f"Row {row_number}: {what} has the shape {shape}, and {first_shape} in the first "
                "row. Cut or pad all to one length."
            ) from None


def find_channels(wanted: Sequence[str], available: Sequence[str]) -> list[int]:
    """Return the position of each wanted channel among those that are available.

    A channel is found by its whole name, or else by the end of it, as Z finds BHZ.
    """
    vocabulary = Vocabulary(list(available))
    places = []
    for name in wanted:
        place = vocabulary.find(name)
        if place is not None:
            places.append(place)
            continue
        fitting = [
            k
            for k, other in enumerate(available)
            if other.upper().endswith(name.upper()) and not other.isdigit()  # 1 is not 11
        ]
        if len(fitting) != 1:
            problem = "More than one channel fits" if fitting else "There is no channel"
            raise InputError(
                f"{problem} {name!r}. The model reads {', '.join(wanted)}, "
                f"and this has {', '.join(available[:_MOST_CHANNELS_IN_ERROR])}."
            )
        places.append(fitting[0])
    return places


def flat_traces(
    table: Table, channels: Sequence[str], extras: Collection[str] = ()
) -> Traces | None:
    """Read a flat signal, or return None if it is one unnamed channel and nothing more.

    If columns are named like Z.t0, those names give the channels, and `channels` may choose among
    them. Otherwise all columns but the `extras` are divided evenly among `channels`.
    """
    names = table.names or [""] * len(table.columns)
    table_channels = _channels_in_names(names)
    if table_channels:
        is_sample = np.array([bool(_SAMPLE_NAME.fullmatch(name)) for name in names])
    elif channels or extras:
        table_channels = tuple(channels)
        is_sample = np.array([name not in extras for name in names])
    else:
        return None
    channel_count = len(table_channels) or 1
    if not is_sample.any() or is_sample.sum() % channel_count:
        raise InputError(
            f"{is_sample.sum():,} columns do not part into {len(table_channels)} equal channels."
        )
    places = np.flatnonzero(is_sample).reshape(channel_count, -1)  # [channels, samples]
    if channels:
        places = places[find_channels(channels, table_channels)]
    samples = _as_samples([table.columns[j] for j in places.ravel()], "the trace", 1).T
    return Traces(
        values=samples.reshape(table.rows, *places.shape),
        channels=tuple(channels or table_channels),
        extras=_select_columns(table, names, np.flatnonzero(~is_sample)),
        names=tuple(names[j] for j in places.ravel()) if table.names else (),
    )


def _channels_in_names(names: list[str]) -> tuple[str, ...]:
    """Return the channels that names like Z.t0 show, or () if they show none.

    There must be several, each in one unbroken run of columns, and all equally long.
    """
    channel_of_samples = [
        match["channel"] for match in map(_SAMPLE_NAME.fullmatch, names) if match is not None
    ]
    runs = [(channel, len(list(run))) for channel, run in groupby(channel_of_samples)]
    lengths = dict(runs)
    if len(lengths) == len(runs) > 1 and len(set(lengths.values())) == 1:
        return tuple(lengths)
    return ()


def _select_columns(table: Table, names: list[str], positions: Ints) -> Table:
    """Return a table of the columns at these positions. `names` names all of the columns."""
    declared = frozenset(k for k, j in enumerate(positions) if j in table.categorical)
    columns = [table.columns[j] for j in positions]
    return Table([names[j] for j in positions], columns, table.rows, declared)


def named_channels(traces: Traces, channels: Sequence[str]) -> tuple[str, ...]:
    """Return the names of a new model's channels: the traces' own, or else `channels`.

    Several channels with no names are numbered from 1, and a single one needs no name.
    """
    count = traces.values.shape[1]
    names = traces.channels or tuple(channels)
    if not names:
        return tuple(str(number) for number in range(1, count + 1)) if count > 1 else ()
    if len(set(names)) != count:
        raise OptionError(f"channels must give {count} distinct names, not {list(names)}.")
    return names


def check_shape(schema: Schema, traces: Traces) -> None:
    """Refuse traces that do not have the schema's number of channels and of samples."""
    _, count, samples = traces.values.shape
    if count != schema.channel_count:
        expected = "1 channel" if schema.channel_count == 1 else f"{schema.channel_count} channels"
        if schema.channels:
            expected += f" ({', '.join(schema.channels)})"
        raise InputError(
            f"The model reads {expected}, and these rows have {count:,}. "
            "Give [channels, samples] for each row."
        )
    if samples != schema.samples:
        raise InputError(
            f"The model reads {schema.samples:,} samples a channel, and these have {samples:,}."
        )
