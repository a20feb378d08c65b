"""What the commands say about how they read a file."""

import shlex
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from demur.app.cli.terminal import aligned
from demur.core.arrays import Floats
from demur.core.data.cells import as_number, date_text
from demur.core.data.schema import CLOCK, DATE, DURATION, KINDS, NUMBER, TEXT
from demur.core.data.times import clock_text
from demur.core.datasets.leaks import leaks
from demur.core.datasets.training_set import TrainingSet

_LISTED = 40  # columns; a wider table's numbers are summed up in one line
_SHOWN: dict[int, Callable[[float], str]] = {
    DATE: date_text,
    CLOCK: clock_text,
    DURATION: "{:.7g} s".format,
}
_REASONS = {
    "identifier": "looks like an identifier; --use keeps it",
    "index": "holds a saved index or row names; --use keeps it",
    "empty": "has no values",
    "ignored": "--ignore",
    "groups": "names the groups",
    "weights": "holds the weights",
}


def reading_lines(
    data: TrainingSet, left_out: dict[str, str], notes: Sequence[str], task_given: bool
) -> list[str]:
    groups = int(data.groups.max()) + 1
    grouped = f" in {groups:,} groups" * (groups < len(data))
    omitted = [(name, "left out", _REASONS[why]) for name, why in left_out.items()]
    remarks = [*notes, *_small_classes(data), *_leaks(data), *_dependence(data)]
    return [
        f"Read {len(data):,} rows{grouped}:",
        *aligned([*_columns(data), *_first(omitted)], "<<<"),
        "",
        _task(data, task_given),
        *remarks,
    ]


def _columns(data: TrainingSet) -> list[tuple[str, str, str]]:
    schema, count = data.schema, len(data.schema.names)
    if schema.signal:
        rate, samples = schema.sample_rate, schema.samples
        timing = f", {samples / rate:g} s at {rate:g} Hz" if rate else ""
        span = f"{schema.names[0]} to {schema.names[samples - 1]}" if schema.named else "window"
        beside = [_column(data, j) for j in range(schema.trace_width, count)]
        return [
            (", ".join(schema.channels) or span, "signal", f"{samples:,} samples{timing}"),
            *beside,
        ]
    if count <= _LISTED:
        return [_column(data, j) for j in range(count)]
    numbers = schema.of_kind(NUMBER)
    missing = _missing_note(data.cells[:, numbers])
    names = _some(schema.names[j] for j in numbers)
    summed = [(f"{len(numbers):,} columns", "number", f"{names}{missing}")] * bool(len(numbers))
    return summed + _first([_column(data, j) for j in range(count) if schema.kinds[j] != NUMBER])


def _column(data: TrainingSet, j: int) -> tuple[str, str, str]:
    name, kind, cells = data.schema.names[j], data.schema.kinds[j], data.cells[:, j]
    present = cells[~np.isnan(cells)]
    if name in data.schema.free_text:
        words = [len(text.split()) for text in data.rows.values(data.schema, j) if text]
        detail = f"about {np.median(words):.0f} words a row; --text reads it as categories"
        return name, "free text", detail + _missing_note(cells)
    if kind == TEXT:
        categories = data.schema.categories[name]
        detail = f"{len(categories):,} categories: {_some(categories)}"
    elif len(present):
        show = _SHOWN.get(kind, "{:.7g}".format)
        detail = f"{show(present.min())} to {show(present.max())}"
    else:
        detail = "no values"
    return name, KINDS[kind], detail + _missing_note(cells)


def _missing_note(cells: Floats) -> str:
    count = int(np.isnan(cells).sum())
    return f"; {count:,} missing" * (count > 0)


def _first(rows: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    return rows[:_LISTED] + [(f"and {len(rows) - _LISTED:,} more", "", "")] * (len(rows) > _LISTED)


def _some(texts: Iterable[str], most: int = 4) -> str:
    short = [text if len(text) <= 24 else text[:21] + "..." for text in texts]
    return ", ".join(short[:most] + ["..."] * (len(short) > most))


def _task(data: TrainingSet, given: bool) -> str:
    target = data.target
    if target.regression:
        task, other = f"regression of {target.name!r}", "classification"
        detail = f"from {data.y.min():.7g} to {data.y.max():.7g}"
    else:
        task, other = f"classification of {target.name!r}", "regression"
        counts = np.bincount(data.y, minlength=target.outputs)
        sizes = [f"{key} ({count:,})" for key, count in zip(target.keys, counts, strict=True)]
        detail = f"into {len(sizes)} classes: {', '.join(sizes[:8] + ['...'] * (len(sizes) > 8))}"
        given |= target.outputs == 2 or None in map(as_number, target.keys)
    return f"Task: {task} {detail}." + f" If it is {other}, pass --task {other}." * (not given)


def _small_classes(data: TrainingSet) -> list[str]:
    if data.target.regression:
        return []
    lone = [repr(data.target.keys[c]) for c in np.flatnonzero(np.bincount(data.y) == 1)]
    return [f"Only one row has the label {_some(lone)}. Is it misspelled?"] * bool(lone)


def _dependence(data: TrainingSet) -> list[str]:
    otherwise = "If new rows come from the same entities and period, pass --independent."
    return data.dependence.sentences(data.schema) + [otherwise] * data.dependence.found


def _leaks(data: TrainingSet) -> list[str]:
    names = [] if data.schema.signal else leaks(data)
    return [
        f"Warning: {name!r} alone gives {data.target.name!r} away. If it is known only after the "
        f"outcome, train with --ignore {shlex.quote(name)}."
        for name in names[:5]
    ]
