"""From a user's file or folder to a training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.app.batch.inputs import Inputs, labelled, subfolder_labels, waveform_groups
from demur.app.tables.labels import one_spelling, typed_classes
from demur.app.tables.reading import errors_prefixed
from demur.app.tables.sheet import Sheet
from demur.app.waveforms.folder import common_channels, common_window, holds_waveforms, windows
from demur.app.waveforms.window import channel_list
from demur.core.arrays import Array
from demur.core.data.kinds.free_text import is_free_text
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.traces import Traces, flat_traces, sample_names
from demur.core.data.validation import in_range
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.identifiers import is_identifier, names_an_entity
from demur.core.datasets.training_set import TrainingSet, training_set
from demur.core.errors import InputError, OptionError


@dataclass(frozen=True)
class Roles:
    """The roles that the user gave the columns."""

    target: str = "label"
    regression: bool | None = None  # None leaves it to the labels
    group: str | None = None
    time: str | None = None
    independent: bool = False
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()  # even if they look like identifiers
    text: tuple[str, ...] = ()
    prose: tuple[str, ...] = ()
    signal: bool = False
    sample_rate: float | None = None
    window: float | None = None  # seconds


@dataclass
class _Draft:
    """A training set that may still have rows without a label."""

    target: str
    labels: Array
    regression: bool
    groups: Array | None = None
    weights: Array | None = None
    grouped_by: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    kept: tuple[str, ...] = ()  # inputs, whatever they look like
    prose: list[str] = field(default_factory=list)

    def take(self, rows: Array) -> "_Draft":
        groups, weights = (v if v is None else v[rows] for v in (self.groups, self.weights))
        return replace(self, labels=self.labels[rows], groups=groups, weights=weights)


def read_training_data(inputs: Inputs, roles: Roles) -> tuple[TrainingSet, dict[str, str]]:
    """The training set, and why each other column is not among its inputs."""
    for name, value in (("--sample-rate", roles.sample_rate), ("--window", roles.window)):
        if value is not None:
            in_range(name, value, 1e-9, 1e9)
    X: Table | Traces
    if holds_waveforms(inputs.path):
        X, draft, rate = _from_waveforms(inputs, roles)
        roles = replace(roles, signal=True, sample_rate=rate)
    else:
        roles = replace(roles, signal=roles.signal or ".ts" in inputs.path.suffixes)
        if (
            roles.window
            or inputs.start
            or ((roles.sample_rate or inputs.channel) and not roles.signal)
        ):
            raise OptionError(
                "--window and --start are for waveform files; --sample-rate and --channels for "
                "those or --signal."
            )
        X, draft = _from_table(inputs, roles)
        if roles.signal:
            X = flat_traces(X, channel_list(inputs.channel), draft.kept) or X
    with errors_prefixed(inputs.path):
        known = labelled(draft.labels, draft.target, inputs.notes)
        draft = draft.take(kept := np.flatnonzero(known))
        data = training_set(
            X if known.all() else X.take(kept),
            draft.labels,
            regression=draft.regression,
            signal=roles.signal,
            sample_weight=draft.weights,
            hints=SplitOptions(
                draft.groups, roles.time, roles.independent, draft.kept, draft.grouped_by
            ),
            prose=draft.prose,
        )
        data = data.without(
            [j for j, name in enumerate(data.schema.names) if name in draft.left_out]
        )
    for name in data.schema.unused:
        by = name == data.dependence.grouped_by
        draft.left_out[name] = "groups" if by else draft.left_out.get(name, "identifier")
    schema = replace(data.schema, sample_rate=roles.sample_rate)
    target = replace(data.target, name=draft.target)
    return replace(data, schema=schema, target=target), draft.left_out


def _from_table(inputs: Inputs, roles: Roles) -> tuple[Table, _Draft]:
    sheet, meta = inputs.sheets([roles.target, *roles.ignore], roles.target)

    def holder(name: str) -> Sheet:
        return meta if meta and meta.has(name) else sheet

    group = roles.group or ("group" if meta and meta.has("group") else None)
    draft = _labels(holder(roles.target), roles)
    draft.groups, draft.grouped_by = holder(group).groups(group) if group else None, group
    draft.weights = holder(roles.weight).weights(roles.weight) if roles.weight else None
    names, taken = sheet.source.names, {sheet.find(name): "ignored" for name in roles.ignore}
    for name, role in ((group, "groups"), (roles.weight, "weights"), (roles.target, "target")):
        if name and sheet.has(name):
            taken[sheet.find(name)] = role
    draft.left_out = {names[j]: role for j, role in taken.items() if role != "target"}
    draft.kept = tuple(names[sheet.find(name)] for name in roles.use)
    # An identifier that is ignored as an input still ties its rows together.
    ignored = [j for j, role in taken.items() if role == "ignored" and names_an_entity(names[j])]
    places = [j for j in range(sheet.block.width) if j not in taken or j in ignored]
    table = _features(sheet, places, roles, draft)
    inputs.collect_notes(sheet, meta)
    return table, draft


def _features(sheet: Sheet, places: list[int], roles: Roles, draft: _Draft) -> Table:
    """The inputs, and the identifiers that repeat, for training to find the groups by."""
    source, block, left_out = sheet.source, sheet.block, draft.left_out
    categories, prose = ({*map(sheet.find, names)} for names in (roles.text, roles.prose))
    if both := categories & prose:
        raise OptionError(f"{source.names[both.pop()]!r} has both --text and --prose. Choose one.")
    text = categories | prose
    wanted = text | {sheet.find(name) for name in (*roles.use, roles.time) if name}
    with errors_prefixed(sheet.path):
        columns: dict[str, Array] = {}
        for j, values in zip(places, source.reader.by_content(block, places, text), strict=True):
            name, is_text = source.names[j], values.dtype.kind == "O"
            if _is_empty(values):
                left_out.setdefault(name, "empty")
                continue
            if j in source.row_names and j not in wanted:
                left_out.setdefault(name, "index")
                if values.dtype.kind == "M":  # it names no entity
                    continue
            guessed = is_text and j not in text and name not in left_out and not roles.signal
            if j in prose or (guessed and is_free_text(name, values.tolist())):
                columns[name] = values
                draft.prose.append(name)
                continue
            named = roles.signal and names_an_entity(name)
            if j not in wanted and (named or is_identifier(name, values)):
                left_out.setdefault(name, "identifier")
            if (
                name not in left_out
                and roles.signal
                and values.dtype.kind != "f"
                and j not in wanted
            ):
                raise InputError(
                    f"Under --signal every column is a sample, but {name!r} does not hold "
                    "numbers. Leave it out with --ignore, or make it a further input with --use."
                )
            if name not in left_out:
                columns[name] = one_spelling(name, values, source.notes) if is_text else values
            elif draft.groups is None and not roles.independent and _repeats(values):
                if not roles.signal:
                    columns[name] = values
                elif named:
                    draft.groups, draft.grouped_by = sheet.groups(name), name
                    left_out[name] = "groups"
        if columns.keys() <= left_out.keys():
            why = "".join(f" {name!r}: {reason}." for name, reason in list(left_out.items())[:8])
            raise InputError(f"No column is left to learn from.{why}")
    arrays = list(columns.values())
    if all(values.dtype.kind == "f" for values in arrays):
        return Table(list(columns), np.array(arrays), block.height)
    declared = frozenset(j for j, values in enumerate(arrays) if values.dtype.kind == "O")
    return Table(list(columns), arrays, block.height, declared)


def _is_empty(values: Array) -> bool:
    if values.dtype.kind in "OU":
        return not any(values.tolist())
    return bool(np.isnan(values).all())


def _repeats(values: Array) -> bool:
    return len(set(values.tolist())) < len(values)


def _labels(sheet: Sheet, roles: Roles) -> _Draft:
    j = sheet.find_target(roles.target)
    as_text = any(sheet.has(name) and sheet.find(name) == j for name in roles.text)
    return _Draft(sheet.source.names[j], *sheet.labels(roles.target, roles.regression, as_text))


def _from_waveforms(inputs: Inputs, roles: Roles) -> tuple[Traces, _Draft, float]:
    found, meta = inputs.recordings(roles.target)
    rows = np.array([one.meta_row for one in found])
    if meta and (meta.has(roles.target) or roles.target != Roles.target):
        draft = _labels(meta, roles).take(rows)
    else:
        labels = typed_classes(np.array(subfolder_labels(found), object))
        draft = _Draft(roles.target, labels, bool(roles.regression))
    if meta is None and (roles.group or roles.weight):
        raise OptionError("For waveforms, --group and --weight name columns of a --meta file.")
    draft.groups, draft.grouped_by = waveform_groups(found, meta, roles.group)
    if meta and roles.weight:
        draft.weights = meta.weights(roles.weight)[rows]
    channels = common_channels(found, channel_list(inputs.channel))
    rate, length = common_window(found, roles.sample_rate, roles.window, channels)
    names = sample_names(channels, length)
    blank = np.zeros(len(names))
    schema = Schema(names, blank.astype(np.int32), {}, blank, True, True, rate, channels=channels)
    samples, used = zip(*windows(found, schema, None), strict=True)
    beside = Table([], [], len(found))
    if roles.use:
        if meta is None:
            raise OptionError("For waveforms, --use names columns of a --meta file.")
        own = Roles(use=roles.use, text=roles.text)
        beside = _features(meta, [*map(meta.find, roles.use)], own, draft).take(rows)
    inputs.notes.extend(_resampling_note(used, rate))
    inputs.collect_notes(meta)
    return Traces(np.array(samples), channels, beside), draft, rate


def _resampling_note(used: Sequence[dict[str, Any]], rate: float) -> list[str]:
    others = [window["original_rate"] for window in used if window["original_rate"] != rate]
    rates = ", ".join(f"{other:g}" for other in sorted(set(others)))
    return [f"Resampled {len(others):,} traces from {rates} Hz to {rate:g} Hz."] * bool(others)
