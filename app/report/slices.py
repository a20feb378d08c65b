"""The slices of a model card, for which the user has named no columns."""

from typing import Any

from demur.core.analysis.columns import Influence
from demur.core.data.rows import Rows
from demur.core.deciding.cases import Cases
from demur.core.deciding.quality import Quality, Source
from demur.core.deciding.slices import slices_of
from demur.core.model import Model

_SLICED_COLUMNS = 3  # each takes a table


def default_slices(model: Model, rows: Rows, influences: list[Influence]) -> dict[str, list[Any]]:
    """Return the values of the few columns that matter most, but for free text and traces."""
    schema = model.schema
    first_ordinary = schema.trace_width if schema.signal else 0
    positions = [schema.positions.exact[influence.columns[0]] for influence in influences]
    ordinary = [j for j in positions if j >= first_ordinary and j not in schema.free_text_columns]
    return {schema.names[j]: rows.values(schema, j) for j in ordinary[:_SLICED_COLUMNS]}


def measure_slices(
    model: Model, cases: Cases, columns: dict[str, list[Any]], source: Source
) -> dict[str, dict[str, Quality]]:
    """Return the figures of stored answers, for each slice of each column's values."""
    return {
        column: {
            name: model.predictor.measure(model.row_rule, cases.take(in_slice), source)
            for name, in_slice in slices_of(values).items()
        }
        for column, values in columns.items()
    }
