"""Rows as the model reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.kinds.category import UNSEEN
from demur.core.data.schema import Schema


@dataclass(slots=True)
class Rows:
    """Encoded rows. A `Schema` says what their cells mean.

    Attributes
    ----------
    cells : ndarray of shape (rows, columns)
        One float64 for each value, with NaN where it is missing.
    unseen : ndarray of shape (rows, columns), or None
        The text of each unknown category, cell of free text and identifier, and None elsewhere.
        The array itself is None if the rows have no such text.
    """

    cells: Floats
    unseen: Array | None = None

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, selection: slice | Array) -> "Rows":
        """Return the rows that a slice, a mask or an array of positions selects."""
        return Rows(self.cells[selection], None if self.unseen is None else self.unseen[selection])

    def blocks(self, size: int) -> list["Rows"]:
        """Split the rows, in order, into batches of at most `size`."""
        return [self[start : start + size] for start in range(0, len(self), size)]

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        """Return the rows of all the parts, one part after another."""
        if len(parts) == 1:
            return parts[0]
        cells = np.concatenate([part.cells for part in parts])
        if all(part.unseen is None for part in parts):
            return Rows(cells)
        texts = [
            np.empty(part.cells.shape, object) if part.unseen is None else part.unseen
            for part in parts
        ]
        return Rows(cells, np.concatenate(texts))

    def values(self, schema: Schema, column: int) -> list[Any]:
        """Return the column at this position as a user would send it in JSON."""
        values = [schema.value(column, cell) for cell in self.cells[:, column]]
        if self.unseen is None:
            return values
        return [text or value for text, value in zip(self.unseen[:, column], values, strict=True)]

    def records(self, schema: Schema) -> list[dict[str, Any]]:
        """Return the rows as a user would send them in JSON, with a dict for each."""
        columns = [self.values(schema, j) for j in range(len(schema.names))]
        return [dict(zip(schema.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def has_unlisted_text(self, schema: Schema) -> bool:
        """Return whether any row may have an unknown category or free text.

        Identifiers do not count, since nothing reads their text.
        """
        if self.unseen is None:
            return False
        if not schema.identifier_columns:
            return True
        return bool((self.cells[:, list(schema.vocabularies)] < 0).any())

    def unknown_categories(self, schema: Schema) -> dict[int, dict[str, str]]:
        """Map the position of each row that has unknown categories to their texts, by column."""
        by_row: dict[int, dict[str, str]] = {}
        if self.unseen is None:
            return by_row
        for row, j in np.argwhere(self.cells == UNSEEN).tolist():
            text = self.unseen[row, j]
            # Without a text, the cell is a number that happens to equal UNSEEN.
            if text is not None and schema.is_news(j, text):
                by_row.setdefault(row, {})[schema.names[j]] = text
        return by_row


class Translation:
    """Converts cells from a model's schema to that of one of its ensembles.

    An ensemble that was trained apart may read fewer columns, in another order, and may number the
    categories differently. `unchanged` is true if it does none of these.
    """

    def __init__(self, schema: Schema, ensemble_schema: Schema) -> None:
        columns = schema.locate(ensemble_schema)
        self._columns = None if np.array_equal(columns, range(len(schema.names))) else columns
        # By the ensemble's column: its cell for each of the model's categories. One more entry
        # follows, which the model's UNSEEN finds, since that is the index -1.
        self._codes: dict[int, Floats] = {}
        for j, vocabulary in ensemble_schema.vocabularies.items():
            model_categories = schema.categories[schema.names[columns[j]]]
            if model_categories != ensemble_schema.categories[ensemble_schema.names[j]]:
                positions = [vocabulary.find(category) for category in model_categories]
                codes = [UNSEEN if position is None else position for position in positions]
                self._codes[j] = np.array([*codes, UNSEEN])
        self.unchanged = self._columns is None and not self._codes

    def __call__(self, cells: Floats) -> Floats:
        """Return the ensemble's cells [rows, its columns]. The model's are left as they are."""
        if self._columns is not None:
            cells = cells[:, self._columns]
        elif self._codes:
            cells = cells.copy()
        for j, codes in self._codes.items():
            present = ~np.isnan(cells[:, j])
            cells[present, j] = codes[cells[present, j].clip(UNSEEN).astype(np.int64)]
        return cells
