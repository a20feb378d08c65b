"""Rows as the model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.kinds.category import UNSEEN as UNSEEN
from demur.core.data.schema import Schema


@dataclass(slots=True)
class Rows:
    cells: Floats  # float64 [rows, columns]; NaN is a gap
    unseen: Array | None = None  # the text behind each UNSEEN cell, and each cell of free text

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, which: slice | Array) -> "Rows":
        return Rows(self.cells[which], None if self.unseen is None else self.unseen[which])

    def blocks(self, size: int) -> list["Rows"]:
        return [self[at : at + size] for at in range(0, len(self), size)]

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        cells = np.concatenate([part.cells for part in parts])
        if all(part.unseen is None for part in parts):
            return Rows(cells)
        texts = [np.empty(p.cells.shape, object) if p.unseen is None else p.unseen for p in parts]
        return Rows(cells, np.concatenate(texts))

    def values(self, schema: Schema, column: int) -> list[Any]:
        """One column as it was sent."""
        values = [schema.value(column, value) for value in self.cells[:, column]]
        if self.unseen is None:
            return values
        return [text or value for text, value in zip(self.unseen[:, column], values, strict=True)]

    def records(self, schema: Schema) -> list[dict[str, Any]]:
        columns = [self.values(schema, j) for j in range(len(schema.names))]
        return [dict(zip(schema.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def unknown_categories(self, schema: Schema) -> dict[int, dict[str, str]]:
        """By row, for those that have any: the columns and their texts."""
        found: dict[int, dict[str, str]] = {}
        if self.unseen is not None:
            for row, j in np.argwhere(self.cells == UNSEEN).tolist():
                if self.unseen[row, j] is None:  # a number that happens to be -1
                    continue
                found.setdefault(row, {})[schema.names[j]] = self.unseen[row, j]
        return found


class Translation:
    """From cells in a model's schema to cells in one of its ensembles' own."""

    def __init__(self, schema: Schema, own: Schema) -> None:
        columns = schema.locate(own)
        self._columns = None if np.array_equal(columns, range(len(schema.names))) else columns
        self._codes: dict[int, Floats] = {}
        for j, vocabulary in own.vocabularies.items():
            ours = schema.categories[schema.names[columns[j]]]
            if ours != own.categories[own.names[j]]:
                found = [vocabulary.find(category) for category in ours]
                self._codes[j] = np.array([UNSEEN if c is None else c for c in [*found, None]])
        self.unchanged = self._columns is None and not self._codes

    def __call__(self, cells: Floats) -> Floats:
        if self._columns is not None:
            cells = cells[:, self._columns]
        elif self._codes:
            cells = cells.copy()
        for j, codes in self._codes.items():
            present = ~np.isnan(cells[:, j])
            cells[present, j] = codes[cells[present, j].clip(UNSEEN).astype(np.int64)]
        return cells
