"""Requests that work, for the OpenAPI document."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from demur.app.registry.versions import Version

_MOST_MODELS = 50


class Example(NamedTuple):
    model: str
    row: dict[str, Any]

    @property
    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.row, self.row.values()])
        return text.getvalue()

    @property
    def tensors(self) -> list[dict[str, Any]]:
        values = list(self.row.values())
        if all(isinstance(value, float) for value in values):
            return [{"name": "rows", "datatype": "FP64", "shape": [1, len(values)], "data": values}]
        return [
            {"name": name, "datatype": "FP64" if isinstance(value, float) else "BYTES"}
            | {"shape": [1, 1], "data": [value]}
            for name, value in self.row.items()
        ]


DEMO = Example(
    "iris", {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
)


def examples_for(live: Sequence[Version]) -> list[Example]:
    """A typical row of each model, by name."""
    shown = sorted(live, key=lambda version: version.name)[:_MOST_MODELS]
    return [Example(version.name, version.model.schema.example()) for version in shown]
