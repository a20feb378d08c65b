"""From a user's file or folder to a training set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.app.batch.inputs import Inputs, labelled, subfolder_labels, waveform_groups
from demur.app.tables.identifiers import is_empty, is_identifier
from demur.app.tables.labels import one_spelling, typed_classes
from demur.app.tables.reading import naming
from demur.app.tables.sheet import Sheet
from demur.app.waveforms.folder import common_window, windows
from demur.core.arrays import Array
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.training_set import TrainingSet, training_set
from demur.core.errors import InputError, OptionError
from demur.core.options import in_range


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns."""

    target: str = "label"
    regression: bool | None = None  # None leaves it to the labels
    group: str | None = None
    weight: str | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()  # even if they look like identifiers
    text: tuple[str, ...] = ()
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

    def take(self, rows: Array) -> "_Draft":
        groups, weights = (v if v is None else v[rows] for v in (self.groups, self.weights))
        return replace(self, labels=self.labels[rows], groups=groups, weights=weights)


def read_examples(inputs: Inputs, roles: Roles) -> tuple[TrainingSet, dict[str, str]]:
    """The training set, and why each other column is not among its inputs."""
    for name, value in (("--sample-rate", roles.sample_rate), ("--window", roles.window)):
        if value is not None:
            in_range(name, value, 1e-9, 1e9)
    if inputs.are_waveforms():
        table, draft, rate = _from_waveforms(inputs, roles)
        roles = replace(roles, signal=True, sample_rate=rate)
    elif roles.window or (roles.sample_rate and not roles.signal):
        raise OptionError("--window is for waveform files; --sample-rate for those or --signal.")
    else:
        table, draft = _from_table(inputs, roles)
    with naming(inputs.path):
        kept = np.flatnonzero(labelled(draft.labels, draft.target, inputs.notes))
        draft = draft.take(kept)
        data = training_set(
            table.take(kept) if len(kept) < table.rows else table,
            draft.labels,
            regression=draft.regression,
            signal=roles.signal,
            sample_weight=draft.weights,
            groups=draft.groups,
        )
    schema = replace(data.schema, sample_rate=roles.sample_rate)
    target = replace(data.target, name=draft.target)
    grouped_by = data.grouped_by and draft.grouped_by
    return replace(data, schema=schema, target=target, grouped_by=grouped_by), draft.left_out


def _from_table(inputs: Inputs, roles: Roles) -> tuple[Table, _Draft]:
    sheet, meta = inputs.sheets([roles.target, *roles.ignore], roles.target)

    def holder(name: str) -> Sheet:
        return meta if meta and meta.has(name) else sheet

    group = roles.group or ("group" if meta and meta.has("group") else None)
    draft = _labels(holder(roles.target), roles)
    draft.groups, draft.grouped_by = holder(group).groups(group) if group else None, group
    draft.weights = holder(roles.weight).weights(roles.weight) if roles.weight else None
    taken = {sheet.find(name): "ignored" for name in roles.ignore}
    for name, role in ((group, "groups"), (roles.weight, "weights"), (roles.target, "target")):
        if name and sheet.has(name):
            taken[sheet.find(name)] = role
    draft.left_out = {sheet.source.names[j]: role for j, role in taken.items() if role != "target"}
    inputs_at = [j for j in range(sheet.block.width) if j not in taken]
    table = _features(sheet, inputs_at, roles, draft.left_out)
    inputs.hear(sheet, meta)
    return table, draft


def _features(sheet: Sheet, places: list[int], roles: Roles, left_out: dict[str, str]) -> Table:
    source, block = sheet.source, sheet.block
    text = {sheet.find(name) for name in roles.text}
    wanted = text | {sheet.find(name) for name in roles.use}
    with naming(sheet.path):
        columns: dict[str, Array] = {}
        for j, values in zip(places, source.reader.by_content(block, places, text), strict=True):
            name, is_text = source.names[j], values.dtype.kind == "O"
            if is_empty(values):
                left_out[name] = "empty"
            elif j not in wanted and is_identifier(name, values):
                left_out[name] = "identifier"
            elif roles.signal and values.dtype.kind != "f":
                raise InputError(
                    f"Under --signal every column is a sample, but {name!r} does not hold "
                    "numbers. Leave it out with --ignore."
                )
            else:
                columns[name] = one_spelling(name, values, source.notes) if is_text else values
        if not columns:
            why = "".join(f" {name!r}: {reason}." for name, reason in list(left_out.items())[:8])
            raise InputError(f"No column is left to learn from.{why}")
    arrays = list(columns.values())
    if all(values.dtype.kind == "f" for values in arrays):
        return Table(list(columns), np.array(arrays), block.height)
    declared = frozenset(j for j, values in enumerate(arrays) if values.dtype.kind == "O")
    return Table(list(columns), arrays, block.height, declared)


def _labels(sheet: Sheet, roles: Roles) -> _Draft:
    j = sheet.find_target(roles.target)
    as_text = any(sheet.has(name) and sheet.find(name) == j for name in roles.text)
    return _Draft(sheet.source.names[j], *sheet.labels(roles.target, roles.regression, as_text))


def _from_waveforms(inputs: Inputs, roles: Roles) -> tuple[Table, _Draft, float]:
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
    rate, length = common_window(found, roles.sample_rate, roles.window, inputs.channel)
    names = [f"t{j}" for j in range(length)]
    schema = Schema(
        tuple(names), np.zeros(length, np.int32), {}, np.zeros(length), True, True, rate
    )
    samples, used = zip(*windows(found, schema, inputs.channel), strict=True)
    inputs.notes.extend(_resampling_note(used, rate))
    inputs.hear(meta)
    return Table(None, np.array(samples).T, len(found)), draft, rate


def _resampling_note(used: Sequence[dict[str, Any]], rate: float) -> list[str]:
    others = [window["original_rate"] for window in used if window["original_rate"] != rate]
    rates = ", ".join(f"{other:g}" for other in sorted(set(others)))
    return [f"Resampled {len(others):,} traces from {rates} Hz to {rate:g} Hz."] * bool(others)
