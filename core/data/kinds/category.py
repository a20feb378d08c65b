"""Columns of categories, and the encoding that they share with free text."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Any, final

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.cells import Vocabulary, as_text, is_missing
from demur.core.data.kinds.base import ColumnKind, EncodedColumn, Feature, TrainingColumn
from demur.core.data.table import factorise
from demur.core.errors import InputError
from demur.core.kernels import steps

UNSEEN = -1.0  # the cell of a category that the schema does not list

_MOST_KEPT_WHOLE = 32  # among more categories than this, those that occur once are not listed
_MOST_LISTED = 20_000  # bounds the size of a schema
FLAGGED_CATEGORIES = 48  # the most flags for one column, which bounds the design's width
_ROWS_PER_FLAGGED_ROW = 150  # among many categories, a rarer one is not worth a feature
_FLAG_HEIGHT = 2**0.5  # puts two categories as far apart as the values of a standardised coin toss


class TextKind(ColumnKind):
    """A kind whose values are texts. A text that the schema lists is encoded as its position.

    Model files and the API know categories and free text alike as "text". A schema tells them
    apart by listing the names of its columns of free text.
    """

    code = 1
    name = "text"
    is_text = True

    @abstractmethod
    def cell_of_unlisted(self, text: str) -> float:
        """Return the cell, which is negative, for a text that the schema does not list."""

    def encode(
        self, values: Array, name: str, categories: Vocabulary, first_row: int
    ) -> EncodedColumn:
        """Look each value up among `categories`, and keep the texts of those that are not there."""
        items = values.tolist()
        # Most values are spelled exactly as in training, and only the rest need a closer look.
        cells = _exact_positions(items, categories)
        other_rows = np.flatnonzero(cells < 0)
        if not len(other_rows):
            return EncodedColumn(cells)
        try:
            other_items = [items[row] for row in other_rows.tolist()]
            distinct, places = factorise(other_items, name, first_row)
        except InputError:
            factorise(items, name, first_row)  # raises the same error, with the row's true number
            raise
        distinct_cells = np.full(len(distinct), np.nan)
        unlisted_texts = np.empty(len(distinct), object)
        for place, value in enumerate(distinct):
            if is_missing(value):
                continue
            text = as_text(value)
            position = categories.find(text) if categories.exact else None
            if position is None:
                distinct_cells[place] = self.cell_of_unlisted(text)
                unlisted_texts[place] = text
            else:
                distinct_cells[place] = position
        cells[other_rows] = distinct_cells[places]
        if not (distinct_cells < 0).any():
            return EncodedColumn(cells)
        unseen = np.empty(len(cells), object)
        unseen[other_rows] = unlisted_texts[places]
        return EncodedColumn(cells, unseen)

    def decode(self, cell: float, categories: Sequence[str]) -> str | None:
        """Return the category at a position, or None, since any other text cannot be recovered."""
        return categories[int(cell)] if 0 <= cell < len(categories) else None


@final
class Category(TextKind):
    """One of a list of names. The cell is its position in the list, commonest first."""

    def cell_of_unlisted(self, text: str) -> float:
        """Return `UNSEEN`, which all unknown categories share."""
        return UNSEEN

    def features(self, column: TrainingColumn) -> list[Feature]:
        """Return a flag for each of the commonest categories."""
        count = count_flags(column.cells, len(column.categories))
        return [
            Feature(
                column=column.position, mode=steps.EQUALS, centre=float(code), scale=_FLAG_HEIGHT
            )
            for code in range(count)
        ]


CATEGORY = Category()


def list_categories(distinct_values: Sequence[Any], counts: Ints) -> tuple[str, ...]:
    """Return the categories for a schema, commonest first, given how often each value occurs."""
    rows_by_text: Counter[str] = Counter()
    for value, count in zip(distinct_values, counts, strict=True):
        rows_by_text[as_text(value).strip()] += int(count)
    ranked = sorted(rows_by_text, key=lambda text: (-rows_by_text[text], text))
    if len(ranked) > _MOST_KEPT_WHOLE:
        ranked = [text for text in ranked[:_MOST_LISTED] if rows_by_text[text] > 1]
    return tuple(ranked)


def count_flags(cells: Floats, category_count: int) -> int:
    """Return how many of a column's commonest categories get a flag, given its cells [rows].

    Where the categories are many, the rare ones are left to the features that are made from their
    mean outcome and their spelling.
    """
    if category_count <= 2 * FLAGGED_CATEGORIES:
        return min(category_count, FLAGGED_CATEGORIES)
    rows_by_category = np.bincount(cells[cells >= 0].astype(np.int64))
    common = int((rows_by_category > len(cells) / _ROWS_PER_FLAGGED_ROW).sum())
    return min(common, FLAGGED_CATEGORIES)


def _exact_positions(items: list[Any], categories: Vocabulary) -> Floats:
    """Return the position of each item that is spelled just as a category is, and -1 elsewhere."""
    try:
        positions = map(categories.exact.get, items, repeat(-1))
        return np.fromiter(positions, np.int64, len(items)).astype(np.float64)
    except TypeError:  # an item such as a list, which `factorise` will report
        return np.full(len(items), -1.0)
