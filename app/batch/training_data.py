"""Read a user's table or folder of waveforms, and make a training set of it.

This module only reads, and passes on what the user said. `core.datasets.roles` decides what each
column is, just as it does for Python.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from demur.app.batch.inputs import (
    GROUP_COLUMN,
    Inputs,
    has_label,
    sheet_with,
    subfolder_labels,
    waveform_groups,
)
from demur.app.tables.labels import typed_classes
from demur.app.tables.numbers import missing_numbers
from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Labels, Sheet
from demur.app.waveforms.folder import (
    Recording,
    common_channels,
    common_window,
    holds_waveforms,
    windows,
)
from demur.app.waveforms.window import channel_list
from demur.core.arrays import Array, Floats
from demur.core.data.frames import is_row_names
from demur.core.data.kinds import NUMBER
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.traces import Traces, flat_traces, sample_names
from demur.core.data.validation import in_range
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.roles import (
    AssignedTable,
    ColumnOptions,
    ColumnRoles,
    Role,
    assign_roles,
    needs_values,
)
from demur.core.datasets.training_set import TrainingSet, assemble_training_set
from demur.core.errors import OptionError
from demur.core.tasks import Classification, Target

_SMALLEST_SETTING = 1e-9  # of a sample rate or a window; it only has to be positive
_LARGEST_SETTING = 1e9  # of either; it only has to be finite


@dataclass(frozen=True)
class ColumnChoices:
    """What the options of `demur train` say about the columns, which they may name loosely."""

    target: str = "label"
    task: type[Target] | None = None  # None leaves it to the labels
    group: str | None = None
    time: str | None = None
    independent: bool = False
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()  # inputs, even if they look like identifiers
    text: tuple[str, ...] = ()  # categories
    prose: tuple[str, ...] = ()  # free text
    signal: bool = False
    sample_rate: float | None = None
    window: float | None = None  # seconds


class _Examples(NamedTuple):
    """All that was read, with a value for each row. Some rows may lack a label."""

    X: Table | Traces
    column_roles: ColumnRoles
    target_name: str
    labels: Labels
    hints: SplitOptions
    weights: Floats | None
    signal: bool
    sample_rate: float | None

    def take(self, rows: Array) -> "_Examples":
        """Return the examples at these positions."""
        groups = self.hints.groups
        return self._replace(
            X=self.X.take(rows),
            labels=self.labels._replace(values=self.labels.values[rows]),
            hints=self.hints._replace(groups=None if groups is None else groups[rows]),
            weights=None if self.weights is None else self.weights[rows],
        )


def read_training_data(
    inputs: Inputs, choices: ColumnChoices
) -> tuple[TrainingSet, Mapping[str, Role]]:
    """Return the training set, and the role of each column that is not among its inputs."""
    for option, value in (("--sample-rate", choices.sample_rate), ("--window", choices.window)):
        if value is not None:
            in_range(option, value, _SMALLEST_SETTING, _LARGEST_SETTING)
    if holds_waveforms(inputs.path):
        examples = _from_waveforms(inputs, choices)
    else:
        examples = _from_table(inputs, choices)
    with errors_prefixed(inputs.path):
        labelled = has_label(examples.labels.values, examples.target_name, inputs.notes)
        if not labelled.all():
            examples = examples.take(np.flatnonzero(labelled))
        data = assemble_training_set(
            examples.X,
            examples.labels.values,
            examples.column_roles,
            examples.hints,
            task=examples.labels.task,
            signal=examples.signal,
            sample_weight=examples.weights,
            target_name=examples.target_name,
        )
    schema = replace(data.schema, sample_rate=examples.sample_rate)
    schema = _remembering_missing(schema, missing_numbers(inputs.options))
    target = replace(data.target, name=examples.target_name)
    return replace(data, schema=schema, target=target), data.left_out


def _remembering_missing(schema: Schema, numbers: Sequence[float]) -> Schema:
    """Return a table's schema with the numbers of `--missing` among its gap codes."""
    if schema.signal or not numbers:
        return schema
    names = [schema.names[j] for j in schema.columns_of(NUMBER)]
    codes = {name: tuple(sorted({*numbers, *schema.gap_codes.get(name, ())})) for name in names}
    return replace(schema, gap_codes=codes)


def _from_table(inputs: Inputs, choices: ColumnChoices) -> _Examples:
    """Read a table, whose labels, groups and weights may be in a meta file."""
    signal = choices.signal or ".ts" in inputs.path.suffixes
    has_signal_options = choices.sample_rate or inputs.channel
    if choices.window or inputs.start or (has_signal_options and not signal):
        raise OptionError(
            "--window and --start are for waveform files; --sample-rate and --channels for "
            "those or --signal."
        )
    sheet, meta = inputs.sheets([choices.target, *choices.ignore], choices.target)
    target_name, labels = _read_labels(sheet_with(choices.target, sheet, meta), choices)
    grouped_by = choices.group
    if not grouped_by and meta and meta.has(GROUP_COLUMN):
        grouped_by = GROUP_COLUMN
    groups = sheet_with(grouped_by, sheet, meta).groups(grouped_by) if grouped_by else None
    weights = (
        sheet_with(choices.weight, sheet, meta).weights(choices.weight) if choices.weight else None
    )

    declared = _declared_roles(sheet, choices, grouped_by)
    use = sheet.exact_names(choices.use)
    beside_trace = [name for name in use if name != target_name]
    options = replace(
        _column_options(sheet, choices),
        declared=declared,
        find_groups=groups is None and not choices.independent,
        signal=signal,
    )
    target_position = sheet.find(choices.target) if sheet.has(choices.target) else None
    positions = [
        position
        for position, name in enumerate(sheet.source.names)
        if position != target_position and needs_values(name, declared.get(name))
    ]
    table, column_roles = _read_columns(sheet, positions, options)
    for name, role in column_roles.left_out.items():
        if role is Role.GROUPS and groups is None:  # a signal's groups are told by their name
            groups, grouped_by = sheet.groups(name), name
    inputs.collect_notes(sheet, meta)

    traces = flat_traces(table, channel_list(inputs.channel), beside_trace) if signal else None
    hints = SplitOptions(groups, choices.time, choices.independent, use, grouped_by)
    X = table if traces is None else traces
    return _Examples(
        X, column_roles, target_name, labels, hints, weights, signal, choices.sample_rate
    )


def _declared_roles(
    sheet: Sheet, choices: ColumnChoices, grouped_by: str | None
) -> dict[str, Role]:
    """Return the sheet's columns, other than the target, that the user said are no inputs."""
    declared = dict.fromkeys(sheet.exact_names(choices.ignore), Role.IGNORED)
    for name, role in ((grouped_by, Role.GROUPS), (choices.weight, Role.WEIGHTS)):
        if name and sheet.has(name):
            declared[sheet.exact_name(name)] = role
    if sheet.has(choices.target):
        declared.pop(sheet.exact_name(choices.target), None)
    return declared


def _column_options(sheet: Sheet, choices: ColumnChoices) -> ColumnOptions:
    """Return what the user and the file say about the inputs, under the sheet's own names."""
    categories = sheet.exact_names(choices.text)
    free_text = sheet.exact_names(choices.prose)
    for name in categories:
        if name in free_text:
            raise OptionError(f"{name!r} has both --text and --prose. Choose one.")
    names = sheet.source.names
    saved_index = {names[position] for position in sheet.source.row_names}
    blank_headers = {name for number, name in enumerate(names, 1) if name == f"column {number}"}
    return ColumnOptions(
        inputs=sheet.exact_names([*choices.use, choices.time] if choices.time else choices.use),
        categories=categories,
        free_text=free_text,
        saved_index=saved_index,
        file_only=blank_headers | {name for name in saved_index if not is_row_names(name)},
        from_file=True,
    )


def _read_columns(sheet: Sheet, positions: list[int], options: ColumnOptions) -> AssignedTable:
    """Read the columns at these positions in the types that they show, and give them roles."""
    as_text = {sheet.find(name) for name in (*options.categories, *options.free_text)}
    names = [sheet.source.names[position] for position in positions]
    with errors_prefixed(sheet.path):
        columns = sheet.source.reader.by_content(sheet.block, positions, as_text)
        text_columns = frozenset(j for j, values in enumerate(columns) if values.dtype.kind == "O")
        table = Table(
            names=names, columns=columns, rows=sheet.block.height, categorical=text_columns
        )
        return assign_roles(table, options, sheet.source.notes)


def _read_labels(sheet: Sheet, choices: ColumnChoices) -> tuple[str, Labels]:
    """Return the target's name as the sheet spells it, and its labels."""
    position = sheet.find_target(choices.target)
    as_text = any(sheet.has(name) and sheet.find(name) == position for name in choices.text)
    return sheet.source.names[position], sheet.labels(choices.target, choices.task, as_text)


def _from_waveforms(inputs: Inputs, choices: ColumnChoices) -> _Examples:
    """Read a stretch of each recording. Its label is in a meta file, or is its folder's name."""
    recordings, meta = inputs.recordings(choices.target)
    meta_rows = np.array([recording.meta_row for recording in recordings])
    if meta and (meta.has(choices.target) or choices.target != ColumnChoices.target):
        target_name, labels = _read_labels(meta, choices)
        labels = labels._replace(values=labels.values[meta_rows])
    else:
        target_name = choices.target
        folder_names = typed_classes(np.array(subfolder_labels(recordings), object))
        labels = Labels(folder_names, choices.task or Classification)
    if meta is None and (choices.group or choices.weight):
        raise OptionError("For waveforms, --group and --weight name columns of a --meta file.")
    groups, grouped_by = waveform_groups(recordings, meta, choices.group)
    weights = meta.weights(choices.weight)[meta_rows] if meta and choices.weight else None

    channels = common_channels(recordings, channel_list(inputs.channel))
    rate, length = common_window(recordings, choices.sample_rate, choices.window, channels)
    samples, cuts = _read_windows(recordings, channels, rate, length)
    extras, column_roles = Table(names=[], columns=[], rows=len(recordings)), ColumnRoles()
    use = [name for name in choices.use if name != choices.target]
    if use:
        if meta is None:
            raise OptionError("For waveforms, --use names columns of a --meta file.")
        options = _column_options(meta, ColumnChoices(use=tuple(use), text=choices.text))
        positions = [meta.find(name) for name in dict.fromkeys(options.inputs)]
        extras, column_roles = _read_columns(meta, positions, options)
        extras = extras.take(meta_rows)
    inputs.notes.extend(_resampling_notes(cuts, rate))
    inputs.collect_notes(meta)

    as_given = (target_name,) if choices.target in choices.use else ()
    hints = SplitOptions(groups, choices.time, choices.independent, as_given, grouped_by)
    traces = Traces(samples, channels, extras)
    return _Examples(
        traces, column_roles, target_name, labels, hints, weights, signal=True, sample_rate=rate
    )


def _read_windows(
    recordings: list[Recording], channels: tuple[str, ...], rate: float, length: int
) -> tuple[Floats, Sequence[dict[str, Any]]]:
    """Return the samples [recordings, channels, length], and where in its file each was cut."""
    names = sample_names(channels, length)
    schema = Schema(
        names=names,
        kinds=np.full(len(names), NUMBER.code, np.int32),
        categories={},
        typical=np.zeros(len(names)),
        named=True,
        signal=True,
        sample_rate=rate,
        channels=channels,
    )
    samples, cuts = zip(*windows(recordings, schema, None), strict=True)
    return np.array(samples), cuts


def _resampling_notes(cuts: Sequence[dict[str, Any]], rate: float) -> list[str]:
    """Return a note on the traces that were recorded at another rate, if there are any."""
    other_rates = [cut["original_rate"] for cut in cuts if cut["original_rate"] != rate]
    if not other_rates:
        return []
    listed = ", ".join(f"{other:g}" for other in sorted(set(other_rates)))
    return [f"Resampled {len(other_rates):,} traces from {listed} Hz to {rate:g} Hz."]
