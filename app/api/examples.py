"""Prediction requests that work, for the OpenAPI document."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from demur.app.registry.versions import Version

_MAX_MODELS = 50  # each adds a route to the document, and /docs must stay short enough to read


class Example(NamedTuple):
    """A model's name and a row that it can read, as values by column."""

    model: str
    row: dict[str, Any]

    def as_csv(self) -> str:
        """Return the row as CSV, under a header."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self.row.keys())
        writer.writerow(self.row.values())
        return text.getvalue()

    def as_tensors(self) -> list[dict[str, Any]]:
        """Return the row as inputs of the Open Inference Protocol.

        A row of numbers alone is one matrix. Any other row has an input for each column.
        """
        values = list(self.row.values())
        if all(isinstance(value, float) for value in values):
            return [{"name": "rows", "datatype": "FP64", "shape": [1, len(values)], "data": values}]
        return [
            {
                "name": column,
                "datatype": "FP64" if isinstance(value, float) else "BYTES",
                "shape": [1, 1],
                "data": [value],
            }
            for column, value in self.row.items()
        ]


# It suits the model of `demur demo`, and is shown to callers who have no key.
DEMO = Example(
    "iris", {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
)


def examples_for(live_versions: Sequence[Version]) -> list[Example]:
    """Return a typical row for each of the first models, in the order of their names."""
    by_name = sorted(live_versions, key=lambda version: version.name)
    return [
        Example(version.name, version.model.schema.example()) for version in by_name[:_MAX_MODELS]
    ]
