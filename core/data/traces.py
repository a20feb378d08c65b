"""Signals as users hold them: [rows, channels, samples], or channels and other columns by name."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.cells import Vocabulary
from demur.core.data.schema import Schema
from demur.core.data.table import Table, missing_columns
from demur.core.errors import InputError, OptionError

TRACE = "trace"  # the name under which all channels may stand together
_SAMPLE = re.compile(r"(.+)\.t\d+")


class Traces(NamedTuple):
    values: Floats  # [rows, channels, samples]
    channels: tuple[str, ...]  # empty if they have no names
    extras: Table
    names: tuple[str, ...] = ()  # of the samples, if they came as a table's columns

    def take(self, rows: Array) -> "Traces":
        return self._replace(values=self.values[rows], extras=self.extras.take(rows))


def sample_names(channels: Sequence[str], samples: int) -> tuple[str, ...]:
    prefixes = [f"{channel}." for channel in channels] if channels[1:] else [""]
    return tuple(f"{prefix}t{j}" for prefix in prefixes for j in range(samples))


def nested_traces(X: Any, first_row: int = 1, wanted: Sequence[str] = ()) -> Traces | None:
    """None if X is a flat table. Of named channels, only the `wanted` are read, if any are."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        if not any(map(_is_sequence, X[0].values())):
            return None
        X = _by_column(X, first_row)
    elif hasattr(X, "dtypes") and 0 < len(getattr(X, "columns", ())) < 256:
        if not len(X) or not any(_is_sequence(next(iter(X[name]))) for name in X.columns):
            return None
        X = {name: list(X[name]) for name in X.columns}
    if isinstance(X, Mapping):
        return _from_names({str(name): values for name, values in X.items()}, first_row, wanted)
    listed = isinstance(X, list | tuple) and X and _is_sequence(X[0]) and len(X[0])
    if getattr(X, "ndim", None) == 3 or (listed and _is_sequence(X[0][0])):
        values = _numbers(X, "the trace", first_row)
        return Traces(values, (), Table([], [], len(values)))
    return None


def _is_sequence(cell: Any) -> bool:
    return hasattr(cell, "__len__") and not isinstance(cell, str | bytes | dict)


def _by_column(records: Sequence[Any], first_row: int) -> dict[str, list[Any]]:
    for number, record in enumerate(records, first_row):
        if absent := [n for n in records[0] if not isinstance(record, dict) or n not in record]:
            raise missing_columns(absent, f"Row {number}")
    return {name: [record[name] for record in records] for name in records[0]}


def _from_names(columns: dict[str, Any], first_row: int, wanted: Sequence[str]) -> Traces:
    lengths = {len(values) if _is_sequence(values) else -1 for values in columns.values()}
    if len(lengths) != 1 or (rows := lengths.pop()) <= 0:
        raise InputError("Give each channel and column an entry for every row.")
    given = [name for name, values in columns.items() if _is_sequence(next(iter(values)))]
    others = [name for name in columns if name not in given]
    extras = [_as_column(columns[name]) for name in others]
    if not given:
        raise InputError(f"No samples are given. Put them under {TRACE!r}, or by channel.")
    if given == [TRACE]:
        values = _numbers(columns[TRACE], "the trace", first_row)
        values = values[:, None] if values.ndim == 2 else values
        return Traces(values, (), Table(others, extras, rows))
    names = [given[place] for place in find_channels(wanted, given)] if wanted else given
    each = [_numbers(columns[name], f"the channel {name!r}", first_row) for name in names]
    if len({one.shape for one in each}) > 1 or each[0].ndim != 2:
        found = ", ".join(f"{n} {one[0].size:,}" for n, one in zip(names, each, strict=True))
        raise InputError(
            f"Channels must be equally long lists of samples, and these have: {found}."
        )
    return Traces(np.stack(each, axis=1), tuple(wanted or names), Table(others, extras, rows))


def _as_column(values: Any) -> Any:
    listed = isinstance(values, list | tuple)
    return np.fromiter(values, object, len(values)) if listed else np.asarray(values)


def find_channels(wanted: Sequence[str], given: Sequence[str]) -> list[int]:
    """By the whole name, or by its end, as Z is of BHZ."""
    known, places = Vocabulary(list(given)), []
    for name in wanted:
        ending = [k for k, other in enumerate(given) if _is_end(name, other)]
        fitting = ending if (exact := known.find(name)) is None else [exact]
        if len(fitting) != 1:
            raise InputError(
                f"{'More than one channel fits' if fitting else 'There is no channel'} {name!r}. "
                f"The model reads {', '.join(wanted)}, and this has {', '.join(given[:12])}."
            )
        places += fitting
    return places


def _is_end(name: str, other: str) -> bool:
    return other.upper().endswith(name.upper()) and not other.isdigit()


def _numbers(rows: Any, what: str, first_row: int) -> Floats:
    try:
        values = np.asarray(rows, np.float64)
    except (TypeError, ValueError, OverflowError):
        shape = None
        for number, row in enumerate(rows, first_row):
            try:
                found = np.asarray(row, np.float64).shape
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"Row {number}: {what} must hold numbers, and its channels equally many."
                ) from None
            if found != (shape := shape or found):
                raise InputError(
                    f"Row {number}: {what} has the shape {found}, and {shape} in the first row. "
                    "Cut or pad all to one length."
                ) from None
        raise
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(f"A signal is [rows, channels, samples], and not {values.shape}.")
    return values


def flat_traces(
    table: Table, channels: Sequence[str], extras: Collection[str] = ()
) -> Traces | None:
    """A table whose columns are named like Z.t0, or else are parted evenly among `channels`.

    None if it is one unnamed channel and nothing more.
    """
    names = table.names or [""] * len(table.columns)
    matches = [_SAMPLE.fullmatch(name) for name in names]
    runs = [(name, len(list(run))) for name, run in groupby(m[1] for m in matches if m)]
    named = len(dict(runs)) == len(runs) > 1 and len({size for _, size in runs}) == 1
    if not (named or channels or extras):
        return None
    found = tuple(dict(runs)) if named else tuple(channels)
    sampled = np.array([bool(m) for m in matches] if named else [n not in extras for n in names])
    if not sampled.any() or sampled.sum() % (len(found) or 1):
        raise InputError(f"{sampled.sum():,} columns do not part into {len(found)} equal channels.")
    places, others = np.flatnonzero(sampled).reshape(len(found) or 1, -1), np.flatnonzero(~sampled)
    places = places[find_channels(channels, found)] if channels else places
    values = _numbers([table.columns[j] for j in places.ravel()], "the trace", 1).T
    declared = frozenset(k for k, j in enumerate(others) if j in table.categorical)
    beside = Table(
        [names[j] for j in others], [table.columns[j] for j in others], table.rows, declared
    )
    own = tuple(names[j] for j in places.ravel()) if table.names else ()
    return Traces(values.reshape(table.rows, *places.shape), tuple(channels or found), beside, own)


def named_channels(traces: Traces, channels: Sequence[str]) -> tuple[str, ...]:
    """For a new model. Several channels with no names are numbered."""
    count = traces.values.shape[1]
    names = traces.channels or tuple(channels) or tuple(map(str, range(1, count + 1))) * (count > 1)
    if len(set(names)) != count and (names or count > 1):
        raise OptionError(f"channels must give {count} distinct names, not {list(names)}.")
    return names


def check_shape(schema: Schema, traces: Traces) -> None:
    _, count, samples = traces.values.shape
    if count != schema.channel_count:
        names = f" ({', '.join(schema.channels)})" * bool(schema.channels)
        raise InputError(
            f"The model reads {schema.channel_count} channel{'s' * (schema.channel_count > 1)}"
            f"{names}, and these rows have {count:,}. Give [channels, samples] for each row."
        )
    if samples != schema.samples:
        raise InputError(
            f"The model reads {schema.samples:,} samples a channel, and these have {samples:,}."
        )
