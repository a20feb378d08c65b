"""A table as plain numbers, in which the ties between rows are looked for."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds.category import UNSEEN
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.identifiers import (
    is_identifier,
    is_named_like_identifier,
    names_an_entity,
)

_FIRST_ROWS = 32  # whole numbers in these rows make a column worth a closer look
_MOST_SUSPECTS = 256  # bounds the time that a very wide table takes


class CodedTable(NamedTuple):
    """The cells [rows, columns] of a table, with a code for each text and NaN where missing."""

    names: tuple[str, ...]
    cells: Floats
    is_text: Flags

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> "CodedTable":
        """Code every text in alphabetical order, also those too rare to be in the schema."""
        cells = rows.cells.copy() if schema.text_columns else rows.cells
        for column in schema.text_columns:
            texts = list(schema.categories[schema.names[column]])
            codes = cells[:, column]
            is_rare = codes <= UNSEEN
            if rows.unseen is not None and is_rare.any():
                rare_texts, places = np.unique(rows.unseen[is_rare, column], return_inverse=True)
                codes[is_rare] = len(texts) + places
                texts += rare_texts.tolist()
            alphabetical_ranks = np.argsort(np.argsort(np.array(texts, object)))
            present = ~np.isnan(codes)
            codes[present] = alphabetical_ranks[codes[present].astype(int)]
        return cls(schema.names, cells, schema.is_text)

    @classmethod
    def as_encoded(cls, schema: Schema, cells: Floats) -> "CodedTable":
        """Take cells with the codes that the schema gave them."""
        return cls(schema.names, cells, schema.is_text)

    def codes(self, column: int) -> Ints:
        """Number a column's values from 0 in sorted order. Each missing one gets its own code."""
        return np.unique(self.cells[:, column], return_inverse=True, equal_nan=False)[1]

    def present_values(self, column: int) -> Floats:
        """Return a column's cells without the missing ones."""
        values = self.cells[:, column]
        return np.asarray(values[~np.isnan(values)])

    def has_identifier_name(self, column: int) -> bool:
        """Say whether a column is named like an identifier or an entity."""
        name = self.names[column]
        return is_named_like_identifier(name) or names_an_entity(name)

    def describing_columns(self) -> list[int]:
        """Return the columns other than row numbers and the like, in which even copies differ."""
        starts_whole = (self.cells[:_FIRST_ROWS] % 1 == 0).all(axis=0)
        identifiers = set()
        for column in np.flatnonzero(self.is_text | starts_whole)[:_MOST_SUSPECTS].tolist():
            values = self.cells[:, column]
            if self.is_text[column]:
                values = values.astype(object)
            if is_identifier(self.names[column], values):
                identifiers.add(column)
        return [column for column in range(len(self.names)) if column not in identifiers]
