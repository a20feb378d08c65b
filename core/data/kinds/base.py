"""What every kind of column offers, and what the kinds that lie on a scale have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.cells import Vocabulary, as_number, as_text, is_missing, quoted
from demur.core.data.table import factorise
from demur.core.data.words import cell_of_word
from demur.core.errors import InputError
from demur.core.kernels import steps


class Feature(NamedTuple):
    """One column of the design matrix, as a rule for computing it from a cell."""

    column: int  # the position of the cell in the schema
    mode: int  # the formula, which is one of those in `kernels.steps.design`
    centre: float
    scale: float


class TrainingColumn(NamedTuple):
    """An encoded column of the training rows, from which a kind chooses its features."""

    position: int
    cells: Floats  # [rows], with NaN for a missing value
    categories: tuple[str, ...]  # empty unless the column holds categories
    is_time: bool  # whether this is the column that orders the rows in time


class EncodedColumn(NamedTuple):
    """The result of encoding one column of a table."""

    cells: Array  # [rows] of numbers, with NaN for a missing value
    # [rows]: the text of each cell that is no known category, and None elsewhere
    unseen: Array | None = None


class ColumnKind(ABC):
    """A kind of column. The model holds each cell as one float, whose meaning the kind defines.

    Each kind has a single instance, so kinds are compared with `is`.

    Attributes
    ----------
    code : int
        The number that stands for the kind in model files. It must never change.
    name : str
        The column's `type` in the API, which error messages use too.
    is_text : bool
        Whether a cell only stands for a text, so that its size and order mean nothing.
    is_plain_number : bool
        Whether a cell travels as a plain number in JSON and in tensors. Others travel as strings.
    is_timestamp : bool
        Whether a cell is a point in history, so that the column can order the rows in time.
    has_range : bool
        Whether the guard may call a value unfamiliar for lying far from the training values.
    moves_with_time : bool
        Whether the values are bound to change as time passes. If the table has a time column,
        such a column is not watched for drift.
    """

    code: ClassVar[int]
    name: ClassVar[str]
    is_text: ClassVar[bool] = False
    is_plain_number: ClassVar[bool] = False
    is_timestamp: ClassVar[bool] = False
    has_range: ClassVar[bool] = False
    moves_with_time: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"<column kind: {self.label}>"

    @property
    def label(self) -> str:
        """What a summary for people calls the kind."""
        return self.name

    @abstractmethod
    def encode(
        self, values: Array, name: str, categories: Vocabulary, first_row: int
    ) -> EncodedColumn:
        """Turn the values [rows] of the column called `name` into cells.

        `categories` are those that the schema lists for the column, or for a quantity the words
        among its values. An error names the row at fault, counting from `first_row`.
        """

    @abstractmethod
    def decode(self, cell: float, categories: Sequence[str]) -> Any:
        """Return a cell, which is not NaN, as the value that a user would send in JSON."""

    def show(self, cell: float) -> str:
        """Return a cell as a short text for people, such as one end of the column's range."""
        return f"{cell:.7g}"

    def features(self, column: TrainingColumn) -> list[Feature]:
        """Return the features that are special to this kind.

        The design matrix adds the common ones: a flag for missing values, and the standardised
        cell unless the column is text.
        """
        return []


class QuantityKind(ColumnKind):
    """A kind whose values lie on a scale, and are recognised by parsing them one at a time.

    A subclass sets `code`, `name`, `plural` and `expected`, and defines `parse` and `write`.

    Attributes
    ----------
    plural : str
        What an error calls several values, as in "'abc' stands among numbers".
    expected : str
        What an error asks for, as in "'abc' is not a number".
    dtype_kinds : str
        The letters (`dtype.kind`) of the NumPy arrays that are of this kind whatever they hold.
    """

    plural: ClassVar[str]
    expected: ClassVar[str]
    dtype_kinds: ClassVar[str] = ""
    has_range: ClassVar[bool] = True

    @abstractmethod
    def parse(self, value: object) -> float | None:
        """Return the cell for a value that is plainly of this kind, and None for any other."""

    @abstractmethod
    def write(self, cell: float) -> Any:
        """Return a cell as a JSON value, which `read` turns into the same cell again."""

    def read(self, value: object) -> float | None:
        """Return the cell for a value in a column that is known to be of this kind, or None.

        This accepts more than `parse`. The number 90 does not show that its column holds
        durations, but in a column of durations it is 90 seconds.
        """
        cell = self.parse(value)
        if cell is None and self.is_plain_number:
            return as_number(value)
        return cell

    def read_array(self, values: Array) -> Array | None:
        """Return the cells of a typed array all at once, or None if each value must be read."""
        if self.is_plain_number and values.dtype.kind in "fiub":
            return values
        return None

    def resembles(self, text: str) -> bool:
        """Return whether a text suggests that its column may be of this kind."""
        return self.parse(text) is not None

    def is_miswritten(self, text: str) -> bool:
        """Return whether a text that `parse` refuses was plainly meant as a value of this kind.

        Training refuses such a text, and keeps any other as a word.
        """
        return self.read(text) is not None

    def describe_unclear(self, distinct_values: Collection[object]) -> str | None:
        """Say what to mend, if values that no kind can parse were surely meant to be of this kind.

        The text is part of an error message, and has no full stop. None means no such claim.
        """
        return None

    def encode(
        self, values: Array, name: str, categories: Vocabulary, first_row: int
    ) -> EncodedColumn:
        """Read each distinct value once, and refuse the first that is no such value or word."""
        cells = self.read_array(values)
        if cells is not None:
            return EncodedColumn(cells)
        # `tolist` would turn NumPy's finer times into counts of their own unit.
        items = list(values) if values.dtype.kind in "Mm" else values.tolist()
        distinct, places = factorise(items, name, first_row)
        distinct_cells = [self._cell_of(value, categories) for value in distinct]
        if None in distinct_cells:
            unreadable = distinct_cells.index(None)
            raise InputError(
                f"Row {first_row + np.argmax(places == unreadable)}, column {name!r}: "
                f"{quoted(distinct[unreadable])} is not {self.expected}. "
                "Correct it, or leave it empty."
            )
        return EncodedColumn(np.array(distinct_cells)[places])

    def _cell_of(self, value: object, words: Vocabulary) -> float | None:
        """Return the cell for a missing value, one of this kind or one of `words`, or None."""
        if is_missing(value):
            return np.nan
        cell = self.read(value)
        if cell is None and words.exact and words.find(as_text(value)) is not None:
            return cell_of_word(as_text(value))
        return cell

    def decode(self, cell: float, categories: Sequence[str]) -> Any:
        """Return the cell as `write` does. A quantity has no categories."""
        return self.write(cell)


def phase_features(position: int, period: float) -> list[Feature]:
    """Return two sine waves a quarter of `period` apart, which place a cell within its cycle."""
    frequency = 2 * np.pi / period
    return [
        Feature(column=position, mode=steps.CYCLE, centre=start, scale=frequency)
        for start in (0.0, period / 4)
    ]
