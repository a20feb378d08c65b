"""What `demur train` says about how it read a file."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from demur.app.cli.terminal import aligned
from demur.core.arrays import Floats
from demur.core.data.cells import as_number
from demur.core.data.gap_codes import notes_on_gap_codes
from demur.core.data.kinds import FREE_TEXT, IDENTIFIER, NUMBER
from demur.core.data.words import are_gaps, notes_on_words
from demur.core.datasets.leaks import leaks
from demur.core.datasets.roles import Role
from demur.core.datasets.training_set import TrainingSet
from demur.core.tasks import Regression

_LISTED_COLUMNS = 40  # about a screenful; a wider table's numbers are summed up in one line
_LISTED_CLASSES = 8  # more would not fit a line or two
_LISTED_LEAKS = 5  # more warnings would drown the summary
_LISTED_TEXTS = 4  # enough to recognise a column by
_LONGEST_TEXT = 24  # characters; keeps those few on one line


class _Line(NamedTuple):
    """A line in the table of columns."""

    name: str
    kind: str
    detail: str


def reading_lines(
    data: TrainingSet, left_out: Mapping[str, Role], notes: Sequence[str], task_given: bool
) -> list[str]:
    """Return the lines that describe the columns and the task, and then any remarks.

    Unless the task was given, they say how to choose the other one.
    """
    group_count = int(data.groups.max()) + 1
    in_groups = f" in {group_count:,} groups" if group_count < len(data) else ""
    omitted = [
        _Line(name=name, kind="left out", detail=_why_left_out(role))
        for name, role in left_out.items()
    ]
    if isinstance(data.target, Regression):
        task_line = _regression_line(data, task_given)
        label_remarks = []
    else:
        task_line = _classification_line(data, task_given)
        label_remarks = _lone_class_lines(data)
    return [
        f"Read {len(data):,} rows{in_groups}:",
        *aligned([*_input_lines(data), *_cut_short(omitted)], "<<<"),
        "",
        task_line,
        *_gap_code_lines(data),
        *notes_on_words(data.schema.words),
        *notes,
        *_weightless_lines(data),
        *label_remarks,
        *_leak_lines(data),
        *_dependence_lines(data),
    ]


def _weightless_lines(data: TrainingSet) -> list[str]:
    """Say how many rows were left out for having no weight, if any were."""
    if not data.weightless_rows:
        return []
    return [
        f"Left out {data.weightless_rows:,} more rows, whose weight is 0. Nothing is learned from "
        "them, and no figure below is for rows like them."
    ]


def _why_left_out(role: Role) -> str:
    """Return why a column is left out, with the option that decides it."""
    if role is Role.IGNORED:
        return "--ignore"
    if role in (Role.IDENTIFIER, Role.INDEX):
        return f"{role.reason}; --use keeps it"
    return role.reason


def _input_lines(data: TrainingSet) -> list[_Line]:
    """Return a line for each input. A trace, or the numbers of a wide table, get one in all."""
    schema = data.schema
    width = len(schema.names)
    if schema.signal:
        extras = [_column_line(data, column) for column in range(schema.trace_width, width)]
        return [_trace_line(data), *extras]
    if width <= _LISTED_COLUMNS:
        return [_column_line(data, column) for column in range(width)]
    lines = []
    numbers = schema.columns_of(NUMBER)
    if numbers:
        detail = _first_few(schema.names[j] for j in numbers) + _gaps_note(data.cells[:, numbers])
        lines.append(_Line(name=f"{len(numbers):,} columns", kind=NUMBER.label, detail=detail))
    others = [j for j, kind in enumerate(schema.column_kinds) if kind is not NUMBER]
    return lines + _cut_short([_column_line(data, column) for column in others])


def _trace_line(data: TrainingSet) -> _Line:
    """Describe a signal's trace: its channels or columns, its samples and its duration."""
    schema = data.schema
    if schema.channels:
        name = ", ".join(schema.channels)
    elif schema.named:
        name = f"{schema.names[0]} to {schema.names[schema.samples - 1]}"
    else:
        name = "window"
    detail = f"{schema.samples:,} samples"
    if schema.sample_rate:
        detail += f", {schema.samples / schema.sample_rate:g} s at {schema.sample_rate:g} Hz"
    return _Line(name, "signal", detail)


def _column_line(data: TrainingSet, column: int) -> _Line:
    """Describe one input by its length in words, its categories or its range."""
    name = data.schema.names[column]
    kind = data.schema.column_kinds[column]
    cells = data.cells[:, column]
    present = cells[~np.isnan(cells)]
    if kind is FREE_TEXT:
        lengths = [len(text.split()) for text in data.rows.values(data.schema, column) if text]
        detail = f"about {np.median(lengths):.0f} words a row; --text reads it as categories"
    elif kind is IDENTIFIER:
        values = "stems" if name in data.schema.stems else "values"
        detail = f"{len(np.unique(present)):,} {values}; no input, but tells who is known"
    elif kind.is_text:
        categories = data.schema.categories[name]
        rare_count = len(data.schema.rare_categories.get(name, ()))
        detail = f"{len(categories) + rare_count:,} categories"
        if categories:
            detail += f": {_first_few(categories)}"
        if rare_count:
            detail += f"; {rare_count:,} are too rare to list"
    elif len(present):
        detail = f"{kind.show(present.min())} to {kind.show(present.max())}"
    else:
        detail = "no values"
    return _Line(name, kind.label, detail + _gaps_note(cells))


def _gaps_note(cells: Floats) -> str:
    """Return the end of a line that counts the missing cells, or nothing if there are none."""
    count = int(are_gaps(cells).sum())
    return f"; {count:,} missing" if count else ""


def _cut_short(lines: list[_Line]) -> list[_Line]:
    """Return as many lines as are listed, and a last one that counts any others."""
    if len(lines) <= _LISTED_COLUMNS:
        return lines
    return [
        *lines[:_LISTED_COLUMNS],
        _Line(name=f"and {len(lines) - _LISTED_COLUMNS:,} more", kind="", detail=""),
    ]


def _first_few(texts: Iterable[str]) -> str:
    """List the first few texts, each cut to a short length."""
    shortened = [
        text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..." for text in texts
    ]
    return _listed(shortened, _LISTED_TEXTS)


def _listed(texts: list[str], most: int) -> str:
    """Join up to `most` texts with commas, and add an ellipsis if there are more."""
    joined = ", ".join(texts[:most])
    return f"{joined}, ..." if len(texts) > most else joined


def _regression_line(data: TrainingSet, task_given: bool) -> str:
    """Describe a regression by its target's range."""
    line = f"Task: regression of {data.target.name!r} "
    line += f"from {data.y.min():.7g} to {data.y.max():.7g}."
    if not task_given:
        line += " If it is classification, pass --task classification."
    return line


def _classification_line(data: TrainingSet, task_given: bool) -> str:
    """Describe a classification by its classes and their sizes."""
    target = data.target
    counts = np.bincount(data.y, minlength=target.outputs)
    sizes = [f"{key} ({count:,})" for key, count in zip(target.keys, counts, strict=True)]
    line = f"Task: classification of {target.name!r} "
    if len(sizes) <= _LISTED_CLASSES:
        line += f"into {len(sizes)} classes: {', '.join(sizes)}."
    else:
        largest, smallest = sizes[counts.argmax()], sizes[len(sizes) - 1 - counts[::-1].argmin()]
        line += f"into {len(sizes)} classes, from {largest} down to {smallest}."
    could_be_amounts = len(sizes) > 2 and all(as_number(key) is not None for key in target.keys)
    if could_be_amounts and not task_given:
        line += " If it is regression, pass --task regression."
    return line


def _lone_class_lines(data: TrainingSet) -> list[str]:
    """Return a question about the classes that have a single row, if there are any."""
    lone = [repr(data.target.keys[index]) for index in np.flatnonzero(np.bincount(data.y) == 1)]
    if not lone:
        return []
    return [f"Only one row has the label {_first_few(lone)}. Is it misspelled?"]


def _gap_code_lines(data: TrainingSet) -> list[str]:
    """Say which numbers are read as missing values, and how to keep one."""
    lines = notes_on_gap_codes(data.schema.gap_codes)
    if lines:
        lines.append("If such a number is a real value, pass --use COLUMN.")
    return lines


def _leak_lines(data: TrainingSet) -> list[str]:
    """Return a warning for each of the first few columns that give the target away."""
    if data.schema.signal:
        return []
    return [
        f"Warning: {name!r} alone gives {data.target.name!r} away. If it is known only after the "
        f"outcome, train with --ignore {shlex.quote(name)}."
        for name in leaks(data)[:_LISTED_LEAKS]
    ]


def _dependence_lines(data: TrainingSet) -> list[str]:
    """Say what ties the rows together, and how to overrule any tie that was not asked for."""
    lines = data.dependence.sentences(data.schema)
    if data.dependence.found:
        lines.append("To take the rows as independent, pass --independent.")
    return lines
