"""A whole table in memory, whose columns can be read as labels, groups, weights or inputs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from demur.app.tables.grid import Block, ReadRequest
from demur.app.tables.labels import is_quantity, typed_classes
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import Source, errors_prefixed, open_table, open_upload
from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import Vocabulary, as_number, fold
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.datasets.spellings import one_spelling
from demur.core.errors import InputError
from demur.core.tasks import Classification, Regression, Target

_WORDS_FOR_TOTAL = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}
_LEADING_CELLS = 3  # a row of totals has its word among its first few filled cells
_FEWEST_ROWS_WITH_TOTAL = 3  # a total sums at least two rows
_TOTAL_TOLERANCE = 1e-3  # relative, since the cells of a file may be rounded
_CHECKED_NAMES = 50  # bounds the time that the header of a wide table takes
_LEAST_RECURRING = 0.75  # of a header's words; if so many recur below, it is a row like the others


class Labels(NamedTuple):
    """A column of labels, with None or NaN where a row has none, and the task that they are for."""

    values: Array
    task: type[Target]


@dataclass(frozen=True)
class Sheet:
    """All the rows of a table. Its methods match a column's name despite case and padding."""

    path: str | os.PathLike[str]  # what errors call the table
    source: Source
    block: Block

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], options: ReadOptions, expected: Sequence[str]
    ) -> "Sheet":
        """Read a file. The `expected` names of columns help to find its header."""
        with open_table(path, ReadRequest(options, expected)) as source:
            return cls._of_block(path, source, source.whole())

    @classmethod
    def of_upload(
        cls, name: str, data: bytes, expected: Sequence[str], most: int, query: Mapping[str, str]
    ) -> "Sheet":
        """Read an uploaded table of at most `most` rows, with the options in a URL's `query`."""
        with errors_prefixed(name):
            source = open_upload(data, expected, most, query)
            return cls._of_block(name, source, source.whole(most))

    @classmethod
    def _of_block(cls, path: str | os.PathLike[str], source: Source, block: Block) -> "Sheet":
        """Make a sheet of a source's rows, without any last row of totals."""
        if not block.height:
            raise InputError("There is a header but no rows.")
        if _ends_in_total(source, block):
            source.notes.append("The last row is a total of the others, and was left out.")
            block = block.rows(0, block.height - 1)
        return cls(path, source, block)

    def has(self, name: str) -> bool:
        """Say whether there is a column of this name."""
        return Vocabulary(self.source.names).find(name) is not None

    def find(self, name: str) -> int:
        """Return a column's position, or raise an error that names the file."""
        with errors_prefixed(self.path):
            return self.source.find(name)

    def exact_name(self, name: str) -> str:
        """Return a column's name as the header spells it."""
        return self.source.names[self.find(name)]

    def exact_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the names of several columns as the header spells them."""
        return tuple(self.exact_name(name) for name in names)

    def find_target(self, name: str) -> int:
        """Return the position of the labels, after checking that the table has a real header."""
        try:
            position = self.find(name)
        except InputError as error:
            advice = f"Name the column of labels with --target. {self.source.header_advice()}"
            raise InputError(f"{error} {advice}") from None
        if self.source.reader.options.header_row is None and self._header_is_data():
            raise InputError(
                f"{self.path}: The first row reads like the others, and not like column names. "
                f"{self.source.header_advice()} If these are the names, pass --header-row 1."
            )
        return position

    def _header_is_data(self) -> bool:
        """Say whether most of the header's words recur in their own columns."""
        names = self.source.names
        word_columns = [j for j, name in enumerate(names) if as_number(name) is None]
        checked = word_columns[:_CHECKED_NAMES]
        recurring = sum(names[j] in self.block.text(j).str.strip_chars() for j in checked)
        # In a header of words alone, a single one may recur, as in a column called spam.
        fewest = 2 if len(word_columns) == len(names) else 1
        return recurring >= max(len(checked) * _LEAST_RECURRING, fewest)

    def values(self, name: str) -> Array:
        """Return a column in the type that its cells show. A word among numbers is an error."""
        position = self.find(name)
        with errors_prefixed(self.path):
            return self.source.reader.by_content(self.block, [position], (), keep_words=False)[0]

    def text(self, name: str, missing_words: bool = True) -> Array:
        """Return a column as text, with None for an empty cell and, if `missing_words`, for NA."""
        return self.source.reader.tidy_text(self.block, self.find(name), missing_words)

    def numbers(self, name: str) -> Floats:
        """Return a column of numbers, or of durations in seconds, with NaN for a missing one."""
        position = self.find(name)
        with errors_prefixed(self.path):
            return self.source.reader.as_amounts(self.block, position)

    def groups(self, name: str) -> Array:
        """Return each row's group as text. Every row must have one."""
        groups = self.text(name, missing_words=False)
        is_missing = np.array([group is None for group in groups])
        self._refuse_any(name, is_missing, "a group, if need be its own")
        return groups

    def weights(self, name: str) -> Floats:
        """Return each row's weight. Every row must have one, of 0 or more."""
        weights = self.numbers(name)
        self._refuse_any(name, ~(weights >= 0), "a weight of 0 or more")
        return weights

    def labels(self, name: str, task: type[Target] | None, as_text: bool) -> Labels:
        """Return the labels to train on. With no `task`, they show which it is.

        With `as_text`, classes stay as they are written, and NA is a class like any other.
        """
        if task is None and not as_text and self.source.declares_amounts(self.find(name)):
            task = Regression
        if task is Regression:
            return Labels(self.numbers(name), Regression)
        if task is None and not as_text:
            values = self.values(name)
            if values.dtype.kind == "m":
                values = self.numbers(name)
            if values.dtype.kind == "f" and is_quantity(values):
                return Labels(values, Regression)
        texts = one_spelling(name, self.text(name, missing_words=not as_text), self.source.notes)
        return Labels(texts if as_text else typed_classes(texts), Classification)

    def labelled(
        self, schema: Schema, target: Target, column: str | None = None
    ) -> tuple[Table, Array | None]:
        """Return the inputs that a model reads, and the labels, or None if there are none.

        The labels are in `column`, which must then exist, or else under their name in training.
        """
        name = column or target.column
        position = self.find(name) if column or self.has(name) else None
        if position is not None and self.source.names[position] in schema.names:
            if column:
                raise InputError(
                    f"{self.path}: {name!r} is one of the model's inputs, not its labels."
                )
            position = None
        with errors_prefixed(self.path):
            table = self.source.inputs(self.block, schema, position)
        if position is None:
            return table, None
        if not column and not any(self.text(name, missing_words=False)):
            return table, None
        return table, self.labels_for(name, target)

    def labels_for(self, name: str, target: Target) -> Array:
        """Return the labels as a model's target takes them. NA is missing unless it is a class."""
        if isinstance(target, Regression):
            return self.numbers(name)
        written = self.text(name, missing_words=False)
        labels = self.text(name)
        for row in np.flatnonzero(written != labels).tolist():
            labels[row] = written[row] if target.find(written[row]) is not None else None
        return labels

    def _refuse_any(self, name: str, is_bad: Flags, needed: str) -> None:
        """Raise an error at the first bad row of a column, which asks for what is `needed`."""
        if is_bad.any():
            row = is_bad.argmax() + 1
            raise InputError(f"{self.path}: Row {row}, column {name!r}: give {needed}.")


def _ends_in_total(source: Source, block: Block) -> bool:
    """Say whether the last row has a word like "total", and a cell that sums its column."""
    if block.height < _FEWEST_ROWS_WITH_TOTAL:
        return False
    last_row = block.cells.gather_every(block.height, block.height - 1)
    typed_numbers = {j for j, numbers in block.stored.items() if numbers[-1] is not None}
    filled = (cell or "" for j, cell in enumerate(last_row) if cell or j in typed_numbers)
    leading_words = {fold(cell).rstrip(":") for cell in islice(filled, _LEADING_CELLS)}
    if not leading_words & _WORDS_FOR_TOTAL:
        return False
    # A copy of the reader, since reading settles its decimal mark.
    values = copy(source.reader.numbers).read(block, range(block.width), words=True).values
    sums = np.nansum(values[:, :-1], axis=1)
    return bool((np.isclose(sums, values[:, -1], rtol=_TOTAL_TOLERANCE) & (sums != 0)).any())
