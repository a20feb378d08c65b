"""Find an export of an estimator that gives the estimator's own answers.

Which precision and which layout of inputs suit an estimator cannot be told beforehand. So each is
tried in turn, and the result is compared with the estimator on the user's rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.ensembles.base import score_alone
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.errors import MismatchError, MissingExtraError, OptionError
from demur.core.tasks import Target

try:
    import skl2onnx  # noqa: F401  # the modules below need it
except ImportError as error:
    raise MissingExtraError("from_sklearn", "onnx") from error

from demur.core.conversion.exporting import PRECISIONS, GraphInput, export
from demur.core.conversion.imputers import MISSING
from demur.core.conversion.members import members_of
from demur.core.ensembles.onnx.importing import import_graphs

_LISTED_CAUSES = 3  # more would drown the message that lists them
_CAUSE_CHARACTERS = 240  # skl2onnx's messages can run to many lines


class Conversion(NamedTuple):
    """A converted estimator, with its answers for the rows on which it was checked."""

    ensemble: Onnx
    means: Floats  # [rows, outputs]
    variance: Floats  # [rows]


def trial_conversions(
    estimator: Any, X: Any, table: Table, schema: Schema, target: Target, labels: list[Any] | None
) -> Iterator[Onnx | Exception]:
    """Export the estimator in one way after another, and yield each ensemble or else its error.

    `X` is rows as the estimator takes them, `table` is the same rows by column, and `schema`
    describes those columns. `labels` are the classes in the estimator's order, or None.
    """
    chains, weights = members_of(estimator, X)
    layouts = _input_layouts(table, schema)
    for precision in PRECISIONS:
        for inputs in layouts:
            try:
                files = [export(chain, inputs, precision) for chain in chains]
                ensemble, _ = import_graphs(files, schema, target, schema.names, labels)
            except Exception as error:  # skl2onnx raises every kind
                yield error
            else:
                graphs = tuple(replace(graph, missing=MISSING) for graph in ensemble.graphs)
                yield replace(ensemble, graphs=graphs, weights=weights)


def _input_layouts(table: Table, schema: Schema) -> list[list[GraphInput]]:
    """Return the ways in which a graph could take the table's columns, in the order to try them.

    Numbers can go in as one matrix. An input for each column is needed if any column is text, or
    if a `ColumnTransformer` picks columns by name.
    """
    by_column = []
    for name, kind, values in zip(schema.names, schema.column_kinds, table.columns, strict=True):
        # Categories that came as numbers or booleans reached the estimator as numbers.
        is_text = kind.is_text and values.dtype.kind not in "fiub"
        by_column.append(GraphInput(name, width=1, is_text=is_text))
    if any(graph_input.is_text for graph_input in by_column):
        return [by_column]
    one_matrix = [GraphInput("X", width=len(by_column), is_text=False)]
    return [one_matrix, by_column]


def first_faithful(
    conversions: Iterable[Onnx | Exception], rows: Rows, expected: Floats, tolerance: float
) -> Conversion:
    """Return the first conversion whose means for `rows` are within `tolerance` of `expected`.

    `expected` is [rows, outputs], and values are compared in units of the target's spread. Raise an
    `OptionError` if no conversion runs, and a `MismatchError` if those that run answer differently.
    """
    failures: list[Exception] = []
    all_deviations: list[Floats] = []
    for ensemble in conversions:
        if isinstance(ensemble, Exception):
            failures.append(ensemble)
            continue
        try:
            means, variance = score_alone(ensemble, ensemble.schema)(rows)
        except ValueError as error:
            failures.append(error)
            continue
        deviations = np.abs(means - expected).max(axis=1) / ensemble.target.spread
        if (deviations <= tolerance).all():
            return Conversion(ensemble, means, variance)
        all_deviations.append(np.nan_to_num(deviations, nan=np.inf))
    if not all_deviations:
        causes = _list_causes(failures)
        raise OptionError(f"The estimator cannot be converted to ONNX: {causes}") from failures[0]
    closest = min(all_deviations, key=np.max)
    raise MismatchError(
        f"Converted to ONNX, the estimator answers {(closest > tolerance).sum()} of {len(closest)} "
        f"rows differently, row {closest.argmax() + 1} by {closest.max():.3g}. A step may convert "
        "wrongly, or treat gaps otherwise. If it is only rounding at a tree's cuts, raise "
        "tolerance."
    )


def _list_causes(failures: list[Exception]) -> str:
    """Return the first few distinct messages among the errors, shortened and on one line.

    Several are shown, since it cannot be told which attempt was the one that suited the estimator.
    """
    messages = [" ".join(str(failure).split())[:_CAUSE_CHARACTERS] for failure in failures]
    distinct_messages = list(dict.fromkeys(messages))
    return " / ".join(distinct_messages[:_LISTED_CAUSES])
