"""What a model card says about each column: its role, its values, its importance and its effect."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from demur.app.formatting import counted, error_style
from demur.core.analysis.columns import Influence
from demur.core.analysis.effects import Effect, effect_of
from demur.core.arrays import Floats
from demur.core.data.kinds import FREE_TEXT, IDENTIFIER
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.words import are_gaps
from demur.core.datasets.roles import Role
from demur.core.model import Model

MOST_LISTED = 60  # columns of each role; a wider table would fill many pages


class ColumnLine(NamedTuple):
    """A line in the table of columns."""

    name: str
    role: str
    kind: str = ""
    values: str = ""
    importance: float | None = None  # None if it is no input


class Point(NamedTuple):
    """One value of a column, and the mean answer there. Positions run from 0 to 1."""

    value: str
    answer: str
    across: float  # where the value lies among the column's
    up: float  # where the answer lies on the scale that all the effects share


class EffectChart(NamedTuple):
    """The effect of one column, ready to draw."""

    name: str
    is_text: bool
    of_class: str | None  # whose probability is drawn, if the columns differ in that
    points: list[Point]
    lowest: str  # of its own answers
    highest: str


class EffectCharts(NamedTuple):
    """The effects of some columns, and the ends of the scale that they share."""

    charts: list[EffectChart]
    bottom: str
    top: str


def column_lines(
    model: Model, rows: Rows, influences: list[Influence], left_out: Mapping[str, Role]
) -> list[ColumnLine]:
    """Return a line for each input that has an influence, and then for the other columns.

    `left_out` says why training did not use a column, where that is known.
    """
    schema = model.schema
    lines = []
    for influence in influences:
        first, *others = influence.columns
        if others or (schema.signal and schema.positions.exact[first] < schema.trace_width):
            name = f"{first} to {others[-1]}" if others else first
            lines.append(ColumnLine(name, "input", "signal", importance=influence.shift))
        else:
            line = _line_of(model, rows, schema.positions.exact[first])
            lines.append(line._replace(importance=influence.shift))
    unlisted = len(schema.input_names) - sum(len(influence.columns) for influence in influences)
    if unlisted:
        lines.append(ColumnLine(f"{unlisted:,} more", "inputs that matter less"))
    lines += [_line_of(model, rows, column) for column in schema.identifier_columns]

    unread = list(dict.fromkeys([*left_out, *schema.unused]))
    for name in unread[:MOST_LISTED]:
        reason = f": it {left_out[name].reason}" if name in left_out else ""
        lines.append(ColumnLine(name, f"left out{reason}"))
    if unread[MOST_LISTED:]:
        lines.append(ColumnLine(f"{len(unread) - MOST_LISTED:,} more", "left out"))
    return lines


def _line_of(model: Model, rows: Rows, column: int) -> ColumnLine:
    """Describe one of the model's columns, but for its importance."""
    name, kind = model.schema.names[column], model.schema.column_kinds[column]
    situations = model.predictor.situations
    roles = [] if kind is IDENTIFIER else ["input"]
    if name == model.dependence.time:
        roles.append("the time")
    if situations and column in situations.entity_columns:
        roles.append("tells who is known")
    if model.monotonic and name in model.monotonic.effects:
        roles.append("monotonic")
    values = _values(model.schema, column, rows.cells[:, column])
    return ColumnLine(name, "; ".join(roles), kind.label, values)


def _values(schema: Schema, column: int, cells: Floats) -> str:
    """Sum up a column's cells [rows] by their range or their number, and the share missing."""
    kind = schema.column_kinds[column]
    present = cells[~np.isnan(cells)]
    facts = []
    if kind is IDENTIFIER or kind is FREE_TEXT:
        facts.append(f"{len(np.unique(present)):,} different")
    elif kind.is_text:
        facts.append(counted(len(schema.categories[schema.names[column]]), "known value"))
    elif len(present):
        facts.append(f"{kind.show(present.min())} to {kind.show(present.max())}")
    if gaps := int(are_gaps(cells).sum()):
        facts.append(f"{gaps:,} missing")
    return "; ".join(facts)


def effect_charts(
    model: Model, rows: Rows, influences: list[Influence], of_class: int | None
) -> EffectCharts:
    """Return the effect of each column that has an influence or is monotonic, on one scale.

    It is on the value, or on the probability of the class at the position `of_class`. Without one,
    each column is drawn for the class that it moves most. Free text and traces have no such effect.
    """
    schema = model.schema
    names = [influence.columns[0] for influence in influences]
    names += model.monotonic.effects if model.monotonic else ()
    effects: dict[int, tuple[Effect, int]] = {}
    for column in (schema.positions.exact[name] for name in dict.fromkeys(names)):
        is_sample = schema.signal and column < schema.trace_width
        if not is_sample and column not in schema.free_text_columns:
            effect = effect_of(model, rows, column)
            if len(effect.cells) > 1:
                moved_most = int(np.ptp(effect.means, axis=0).argmax())
                effects[column] = (effect, moved_most if of_class is None else of_class)
    if not effects:
        return EffectCharts([], "", "")

    answers = np.concatenate([effect.means[:, output] for effect, output in effects.values()])
    bottom = 0.0 if model.target.classes else float(answers.min())
    top = float(answers.max())
    show = error_style(model.target.task).show
    charts = []
    for column, (effect, output) in effects.items():
        kind = schema.column_kinds[column]
        means = effect.means[:, output]
        across = (effect.cells - effect.cells.min()) / np.ptp(effect.cells)
        up = (means - bottom) / (top - bottom or 1)
        points = [
            Point(schema.value(column, cell) if kind.is_text else kind.show(cell), show(mean), x, y)
            for cell, mean, x, y in zip(effect.cells, means, across, up, strict=True)
        ]
        label = model.target.keys[output] if model.target.outputs > 2 else None
        charts.append(
            EffectChart(
                schema.names[column],
                kind.is_text,
                label,
                points,
                show(means.min()),
                show(means.max()),
            )
        )
    return EffectCharts(charts, show(bottom), show(top))
