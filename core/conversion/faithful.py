"""Find an export of an estimator that gives the estimator's own answers.

Which precision, layout of inputs and spelling of a missing text suit an estimator cannot be told
beforehand. So each is tried in turn, and compared with the estimator on the user's rows and probes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.conversion.column_uses import ColumnUse
from demur.core.conversion.exporting import PRECISIONS, GraphInput, export
from demur.core.conversion.imputers import MISSING
from demur.core.conversion.members import Members
from demur.core.conversion.original import Original
from demur.core.conversion.probes import Probes
from demur.core.data.cells import quoted
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.datasets.typed_values import column_names
from demur.core.ensembles.base import score_alone
from demur.core.ensembles.foreign import select_columns
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.ensembles.onnx.importing import import_graphs
from demur.core.errors import MismatchError, OptionError

# To scikit-learn's encoders and imputers, None is another value than NaN.
_MISSING_TEXTS = (MISSING, "None")
_LISTED_CAUSES = 3  # more would drown the message that lists them
_CAUSE_CHARACTERS = 240  # skl2onnx's messages can run to many lines


class Difference(NamedTuple):
    """How a conversion's answers differ from the estimator's. The nearest miss sorts first."""

    on_sample: bool  # whether it shows on the user's own rows, and not only on probes
    largest: float
    message: str


@dataclass(frozen=True)
class Comparison:
    """The answers that a conversion has to give, to the user's rows and to the probes."""

    rows: Rows
    expected: Floats  # [rows, outputs]
    probes: list[Probes]
    uses: Mapping[str, ColumnUse]  # by the column's name
    step_names: list[str]  # the classes of the estimator's steps
    tolerance: float
    spread: float  # of the target, which is the unit of the tolerance

    def difference(self, answer: Callable[[Rows], Floats]) -> Difference | None:
        """Say how a function's answers [rows, outputs] differ, or return None if they do not."""
        deviations = self._deviations(answer(self.rows), self.expected)
        if (deviations > self.tolerance).any():
            message = (
                f"Converted to ONNX, the estimator answers {(deviations > self.tolerance).sum()} "
                f"of {len(deviations)} rows differently, row {deviations.argmax() + 1} by "
                f"{deviations.max():.3g}. A step may convert wrongly, or treat gaps otherwise: it "
                f"has {', '.join(self.step_names)}. If it is only rounding at a tree's cuts, raise "
                "tolerance."
            )
            return Difference(True, deviations.max(), message)
        for probes in self.probes:
            deviations = self._deviations(answer(probes.rows), probes.expected)
            if (deviations > self.tolerance).any():
                column, value = probes.changes[deviations.argmax()]
                message = self._probe_message(column, value, deviations.max())
                return Difference(False, deviations.max(), message)
        return None

    def _deviations(self, answers: Floats, expected: Floats) -> Floats:
        """Return how far each row's answer is from the expected one, or infinity if it has none."""
        deviations = np.abs(answers - expected).max(axis=1) / self.spread
        return np.asarray(np.where(np.isnan(deviations), np.inf, deviations))

    def _probe_message(self, column: str, value: Any, deviation: float) -> str:
        """Name the column and the value of a probe that was answered otherwise, and its readers."""
        cell = "missing" if value is None or value != value else quoted(value)
        outcome = "gives no answer" if np.isinf(deviation) else f"differs by {deviation:.3g}"
        steps = dict.fromkeys(map(_step_name, self.uses[column].readers))
        return (
            f"Converted to ONNX, the estimator answers your rows as it did, but where {column!r} "
            f"is {cell} it {outcome}. That column is read by {' and '.join(steps)}."
        )


def _step_name(step: Any) -> str:
    """Return a step as the user would write it, or for one of demur's own what it stands for."""
    if type(step).__module__.startswith("demur."):
        return "the trees"
    return " ".join(repr(step).split())[:_CAUSE_CHARACTERS]


def trial_conversions(
    original: Original,
    members: Members,
    table: Table,
    uses: Mapping[int, ColumnUse],
    schema: Schema,
) -> Iterator[Onnx | Exception]:
    """Export the estimator in one way after another, and yield each ensemble or else its error.

    `table` is the user's rows, `uses` has those of its columns that the estimator reads, and
    `schema` describes the model's columns.
    """
    names = column_names(table)
    read_names = [names[j] for j in uses]
    lower_cased = tuple(names[j] for j, use in uses.items() if use.is_lower_cased)
    # The categories are spelled as the estimator knows them already.
    own_schema = select_columns(schema.of_inputs, read_names)
    layouts = _input_layouts(original, table, uses, schema)
    for precision in PRECISIONS:
        for inputs in layouts:
            try:
                files = [export(chain, inputs, precision) for chain in members.chains]
                ensemble, _ = import_graphs(
                    files, schema, original.target, read_names, original.labels
                )
            except Exception as error:  # skl2onnx raises every kind
                yield error
                continue
            for missing in _MISSING_TEXTS if own_schema.categories else (MISSING,):
                graphs = tuple(
                    replace(graph, missing=missing, lower_cased=lower_cased)
                    for graph in ensemble.graphs
                )
                yield replace(ensemble, schema=own_schema, graphs=graphs, weights=members.weights)


def _input_layouts(
    original: Original, table: Table, uses: Mapping[int, ColumnUse], schema: Schema
) -> list[list[GraphInput]]:
    """Return the ways in which a graph could take the estimator's columns, in the order to try.

    Numbers can go in as one matrix. An input for each column is needed if any column is text or
    unread, or if a `ColumnTransformer` picks columns by name.
    """
    by_column = []
    for j, (name, values) in enumerate(zip(column_names(table), table.columns, strict=True)):
        if j not in original.further_columns:
            # Categories that came as numbers or booleans reached the estimator as numbers.
            is_text = name in schema.categories and values.dtype.kind not in "fiub"
            by_column.append(GraphInput(name, width=1, is_text=is_text, is_read=j in uses))
    if any(graph_input.is_text or not graph_input.is_read for graph_input in by_column):
        return [by_column]
    one_matrix = [GraphInput("X", width=len(by_column), is_text=False)]
    return [one_matrix, by_column]


def first_faithful(
    conversions: Iterable[Onnx | Exception], comparison: Comparison, schema: Schema
) -> Onnx:
    """Return the first conversion that answers as the estimator does, to rows in this schema.

    Raise an `OptionError` if no conversion runs, and a `MismatchError` if those that run differ.
    """
    failures: list[Exception] = []
    differences: list[Difference] = []
    for ensemble in conversions:
        if isinstance(ensemble, Exception):
            failures.append(ensemble)
            continue
        try:
            score = score_alone(ensemble, schema)
            difference = comparison.difference(lambda rows, score=score: score(rows)[0])  # type: ignore[misc]
        except ValueError as error:
            failures.append(error)
            continue
        if difference is None:
            return ensemble
        differences.append(difference)
    if not differences:
        causes = _list_causes(failures)
        raise OptionError(f"The estimator cannot be converted to ONNX: {causes}") from failures[0]
    raise MismatchError(min(differences).message)


def _list_causes(failures: list[Exception]) -> str:
    """Return the first few distinct messages among the errors, shortened and on one line.

    Several are shown, since it cannot be told which attempt was the one that suited the estimator.
    """
    messages = [" ".join(str(failure).split())[:_CAUSE_CHARACTERS] for failure in failures]
    distinct_messages = list(dict.fromkeys(messages))
    return " / ".join(distinct_messages[:_LISTED_CAUSES])
