"""A whole table in memory, whose columns can be read as labels, groups, weights or inputs."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import islice

import numpy as np

from demur.app.tables.grid import Block, Request
from demur.app.tables.labels import is_quantity, one_spelling, typed_classes
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.reading import Source, errors_prefixed, open_table, open_upload
from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import Vocabulary, as_number, fold
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.errors import InputError
from demur.core.tasks import Target

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}


@dataclass(frozen=True)
class Sheet:
    path: str | os.PathLike[str]
    source: Source
    block: Block

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], options: ReadOptions, expected: Sequence[str]
    ) -> "Sheet":
        with open_table(path, Request(options, expected)) as source:
            return cls._of(path, source, source.whole())

    @classmethod
    def of_upload(
        cls, name: str, data: bytes, expected: Sequence[str], most: int, query: Mapping[str, str]
    ) -> "Sheet":
        with errors_prefixed(name):
            source = open_upload(data, expected, most, query)
            return cls._of(name, source, source.whole(most))

    @classmethod
    def _of(cls, path: str | os.PathLike[str], source: Source, block: Block) -> "Sheet":
        if not block.height:
            raise InputError("There is a header but no rows.")
        if _ends_in_total(source, block):
            source.notes.append("The last row is a total of the others, and was left out.")
            block = block.rows(0, block.height - 1)
        return cls(path, source, block)

    def has(self, name: str) -> bool:
        return Vocabulary(self.source.names).find(name) is not None

    def find(self, name: str) -> int:
        with errors_prefixed(self.path):
            return self.source.find(name)

    def find_target(self, name: str) -> int:
        try:
            j = self.find(name)
        except InputError as error:
            advice = f"Name the column of labels with --target. {self.source.header_advice()}"
            raise InputError(f"{error} {advice}") from None
        if self.source.reader.options.header_row is None and self._header_is_data():
            raise InputError(
                f"{self.path}: The first row reads like the others, and not like column names. "
                f"{self.source.header_advice()} If these are the names, pass --header-row 1."
            )
        return j

    def _header_is_data(self) -> bool:
        """Whether its words recur in their own columns. One alone may, as in a column of spam."""
        names = self.source.names
        words = [j for j, name in enumerate(names) if as_number(name) is None]
        recurring = sum(names[j] in self.block.text(j).str.strip_chars() for j in words[:50])
        return recurring >= max(min(len(words), 50) * 0.75, 1 if len(words) < len(names) else 2)

    def text(self, name: str, missing_words: bool = True) -> Array:
        return self.source.reader.tidy_text(self.block, self.find(name), missing_words)

    def numbers(self, name: str) -> Floats:
        j = self.find(name)
        with errors_prefixed(self.path):
            return self.source.reader.as_amounts(self.block, j)

    def groups(self, name: str) -> Array:
        groups = self.text(name, missing_words=False)
        self._refuse(name, np.array([g is None for g in groups]), "a group, if need be its own")
        return groups

    def weights(self, name: str) -> Floats:
        weights = self.numbers(name)
        self._refuse(name, ~(weights >= 0), "a weight of 0 or more")
        return weights

    def labels(self, name: str, regression: bool | None, as_text: bool) -> tuple[Array, bool]:
        """The labels, with None or NaN where a row has none, and whether they are amounts."""
        j = self.find(name)
        if regression:
            return self.numbers(name), True
        if regression is None and not as_text:
            with errors_prefixed(self.path):
                (values,) = self.source.reader.by_content(self.block, [j], ())
            if values.dtype.kind == "f" and is_quantity(values):
                return values, True
            if values.dtype.kind == "m" and is_quantity(seconds := self.numbers(name)):
                return seconds, True
        texts = one_spelling(name, self.text(name, not as_text), self.source.notes)
        return texts if as_text else typed_classes(texts), False

    def labelled(
        self, schema: Schema, target: Target, column: str | None = None
    ) -> tuple[Table, Array | None]:
        """What a model reads, and any labels: those in `column`, or else named as in training."""
        name = column or target.column
        at = self.find(name) if column else Vocabulary(self.source.names).find(name)
        if at is not None and self.source.names[at] in schema.names:
            if column:
                raise InputError(
                    f"{self.path}: {name!r} is one of the model's inputs, not its labels."
                )
            at = None
        with errors_prefixed(self.path):
            table = self.source.inputs(self.block, schema, at)
        unlabelled = at is None or (not column and not any(self.text(name, missing_words=False)))
        return table, None if unlabelled else self.labels_for(name, target)

    def labels_for(self, name: str, target: Target) -> Array:
        """The labels as a model's target takes them. NA is missing unless it is a class."""
        if target.regression:
            return self.numbers(name)
        written, labels = self.text(name, False), self.text(name)
        for row in np.flatnonzero(written != labels).tolist():
            labels[row] = written[row] if target.find(written[row]) is not None else None
        return labels

    def _refuse(self, name: str, bad: Flags, needed: str) -> None:
        if bad.any():
            row = bad.argmax() + 1
            raise InputError(f"{self.path}: Row {row}, column {name!r}: give {needed}.")


def _ends_in_total(source: Source, block: Block) -> bool:
    """Whether the last row has a word like "total", and a cell that sums its column."""
    last = block.cells.gather_every(block.height, block.height - 1)
    stored = {j for j, numbers in block.stored.items() if numbers[-1] is not None}
    filled = (j for j, cell in enumerate(last) if cell or j in stored)
    words = [last[j] or "" for j in islice(filled, 3)]
    if block.height < 3 or not any(fold(cell).rstrip(":") in _TOTALS for cell in words):
        return False
    values = copy(source.reader.numbers).read(block, range(block.width), words=True).values
    sums = np.nansum(values[:, :-1], axis=1)
    return bool((np.isclose(sums, values[:, -1], rtol=1e-3) & (sums != 0)).any())
