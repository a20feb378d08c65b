"""The columns that a model reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.cells import Vocabulary, as_number
from demur.core.data.kinds import (
    CATEGORY,
    COLUMN_KINDS,
    FREE_TEXT,
    IDENTIFIER,
    NUMBER,
    ColumnKind,
    kind_with_code,
)
from demur.core.data.rare_categories import is_among
from demur.core.data.words import word_in
from demur.core.errors import MismatchError
from demur.core.records import F64, I32, Record, require

MAX_COLUMNS = 100_000  # bounds the memory that a table, a request or a model file can ask for
_FARTHEST_DATE = 1e7  # days from 1970, some 27,000 years; it can still be written as a date


@dataclass(frozen=True, eq=False)
class Schema(Record):
    """The names and kinds of a model's columns, in training order.

    The model holds each value as one float, called a cell. The column's kind says what the float
    means: a number, a category's position, days since 1970, or seconds.

    All the columns are inputs but the identifiers. Those only tell whether the model has met a
    row's entity, and a row may lack them.

    In a signal, the columns are the samples of one channel after another, which together are the
    trace. Any ordinary columns follow the trace.

    Attributes
    ----------
    names : tuple of str
        The names of the columns.
    kinds : ndarray of shape (columns,)
        The stored code of each column's kind. `column_kinds` has the kinds themselves.
    categories : dict
        The categories of each text column, by its name, commonest first.
    typical : ndarray of shape (columns,)
        The median or the mode of each column, as a cell.
    named : bool
        False if the training rows had no column names, so that columns are matched by position.
    signal : bool
        Whether each row is a trace.
    sample_rate : float or None
        The samples a second in a trace, if that is known.
    unused : dict
        The training columns that are no inputs, and their positions. Rows may still have them.
    free_text : tuple of str
        The names of the text columns that hold free text.
    channels : tuple of str
        The names of a signal's channels. It is empty for a single channel with no name.
    extras : int
        The number of ordinary columns that follow a signal's trace.
    stems : dict
        For an identifier of which only some parts name the entity, the positions of those parts.
    words : dict
        For a column of numbers, dates or times, the words that stood among them in training.
    gap_codes : dict
        For a column of numbers, those that stand for a missing value, such as -9999.
    flags : tuple of str
        The names of the columns of numbers that held only 0 and 1, and so take false and true.
    rare_categories : dict
        For a column of categories, the hashes of those that training saw but that are not listed.
    entity : str or None
        The column of categories that names a row's entity, in which a new one is ordinary.
    """

    names: tuple[str, ...]
    kinds: I32
    categories: dict[str, tuple[str, ...]]
    typical: F64
    named: bool
    signal: bool = False
    sample_rate: float | None = None
    unused: dict[str, int] = field(default_factory=dict)
    free_text: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    extras: int = 0
    stems: dict[str, tuple[int, ...]] = field(default_factory=dict)
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    gap_codes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    rare_categories: dict[str, I32] = field(default_factory=dict)
    entity: str | None = None

    def check(self) -> None:
        """Refuse a schema from a file if its fields contradict each other."""
        count = len(self.names)
        require(0 < count == len(set(self.names)) <= MAX_COLUMNS, "columns need distinct names")
        require(self.kinds.shape == self.typical.shape == (count,), "each column needs a type")
        known_codes = [kind.code for kind in COLUMN_KINDS]
        require(np.isin(self.kinds, known_codes).all(), "column types must be known")
        text_names = {self.names[j] for j in self.text_columns}
        require(
            self.categories.keys() == text_names, "text columns, and no others, have categories"
        )
        require(self.is_text[self.free_text_columns].all(), "only text is free text")
        require(self.input_columns, "some column must be an input")
        require(self.stems.keys() <= set(self.identifier_names), "only an identifier has a stem")
        quantity_names = set(self.input_names) - text_names
        require(self.words.keys() <= quantity_names, "only quantities have words among them")
        number_names = {self.names[j] for j in self.columns_of(NUMBER)}
        require(number_names >= {*self.gap_codes, *self.flags}, "only numbers are codes or flags")
        are_lists = all(hashes.ndim == 1 for hashes in self.rare_categories.values())
        require(are_lists, "rare categories must be a list")
        dates = self.typical[self.mask(lambda kind: kind.is_timestamp)]
        require((np.abs(dates) < _FARTHEST_DATE).all(), "dates must be real")
        require(self.signal or not (self.channels or self.extras), "only a signal has channels")
        if self.signal:
            divides = 0 <= self.extras < count and self.trace_width % self.channel_count == 0
            require(divides, "channels must be equally long")
            trace_codes = self.kinds[: self.trace_width]
            require((trace_codes == NUMBER.code).all(), "a signal is all numbers")
        require(self.sample_rate is None or self.sample_rate > 0, "a sample rate is positive")
        valid_places = set(self.unused.values()) & set(range(self.full_width))
        require(len(valid_places) == len(self.unused), "bad unused columns")

    # The kinds of the columns

    @cached_property
    def column_kinds(self) -> tuple[ColumnKind, ...]:
        """The kind of each column."""
        codes = self.kinds.tolist()
        kinds_by_code = {code: kind_with_code(code) for code in set(codes)}
        kinds = [kinds_by_code[code] for code in codes]
        for j in self.free_text_columns:
            kinds[j] = FREE_TEXT
        return tuple(kinds)

    def mask(self, test: Callable[[ColumnKind], bool]) -> Flags:
        """Return a new mask [columns] of the columns whose kind passes `test`."""
        passing = {kind for kind in COLUMN_KINDS if test(kind)}
        return np.fromiter(map(passing.__contains__, self.column_kinds), np.bool_, len(self.names))

    def columns_of(self, kind: ColumnKind) -> list[int]:
        """Return the positions of the columns of one kind. Free text is not a `CATEGORY`."""
        return [j for j, column_kind in enumerate(self.column_kinds) if column_kind is kind]

    @property
    def is_text(self) -> Flags:
        """A new mask [columns] of the columns that hold categories or free text."""
        return np.asarray(self.kinds == CATEGORY.code)

    @property
    def text_columns(self) -> list[int]:
        """The positions of the columns that hold categories or free text."""
        return np.flatnonzero(self.is_text).tolist()

    @cached_property
    def free_text_columns(self) -> list[int]:
        """The positions of the columns that hold free text."""
        return [j for j, name in enumerate(self.names) if name in self.free_text]

    @cached_property
    def identifier_columns(self) -> list[int]:
        """The positions of the identifiers."""
        return np.flatnonzero(self.kinds == IDENTIFIER.code).tolist()

    @cached_property
    def identifier_names(self) -> tuple[str, ...]:
        """The names of the identifiers."""
        return tuple(self.names[j] for j in self.identifier_columns)

    @cached_property
    def input_columns(self) -> list[int]:
        """The positions of the inputs, which are all the columns but the identifiers."""
        return np.flatnonzero(self.kinds != IDENTIFIER.code).tolist()

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The names of the inputs, which every row must have."""
        return tuple(self.names[j] for j in self.input_columns)

    @cached_property
    def all_numbers(self) -> bool:
        """Whether every column is of the kind `NUMBER`."""
        return bool((self.kinds == NUMBER.code).all())

    @cached_property
    def needs_parsing(self) -> bool:
        """Whether any column's values arrive as strings that must be parsed, as dates do."""
        kinds = {self.column_kinds[j] for j in self.input_columns}
        return not all(kind.is_text or kind.is_plain_number for kind in kinds)

    @cached_property
    def flag_columns(self) -> frozenset[int]:
        """The positions of the columns that take false and true for 0 and 1."""
        return frozenset(self.positions.exact[name] for name in self.flags)

    @cached_property
    def gap_code_places(self) -> tuple[Ints, Floats]:
        """Two arrays with an entry for each gap code: the position of its column, and the code."""
        columns = [self.positions.exact[name] for name in self.gap_codes]
        codes = list(self.gap_codes.values())
        return np.repeat(columns, list(map(len, codes))), np.concatenate(codes)

    def is_news(self, column: int, category: str) -> bool:
        """Say whether an unlisted category is worth reporting: it is no rare one and no entity."""
        name = self.names[column]
        if name in self.rare_categories and is_among(category, self.rare_categories[name]):
            return False
        return name != self.entity

    # The layout of a signal

    @property
    def trace_width(self) -> int:
        """The number of samples in all the channels together."""
        return len(self.names) - self.extras

    @property
    def channel_count(self) -> int:
        """The number of channels, counting one that has no name."""
        return len(self.channels) or 1

    @property
    def samples(self) -> int:
        """The number of samples in each channel."""
        return self.trace_width // self.channel_count

    @cached_property
    def beside_trace(self) -> "Schema":
        """The schema of the ordinary columns that follow a signal's trace."""
        first = self.trace_width
        return Schema(
            names=self.names[first:],
            kinds=self.kinds[first:],
            categories=self.categories,
            typical=self.typical[first:],
            named=True,
            free_text=self.free_text,
            stems=self.stems,
            words=self.words,
            flags=self.flags,
        )

    # Finding the columns in a user's rows

    @property
    def full_width(self) -> int:
        """The number of columns that the training rows had, including the unused ones."""
        return len(self.names) + len(self.unused)

    @property
    def training_names(self) -> list[str]:
        """The names of all those columns, in the order that they had."""
        names = list(self.names)
        for name, place in sorted(self.unused.items(), key=lambda item: item[1]):
            names.insert(place, name)
        return names

    def places(self, width: int) -> list[int | None] | None:
        """Return where the columns stand in a row of `width` values that are in training order.

        The row may have all the unused columns or none of them. It may also have the inputs alone,
        and then an identifier's place is None. Any other width gives None.
        """
        if width == len(self.names):
            return list(range(width))
        if width == len(self.input_columns):
            place_of = {column: place for place, column in enumerate(self.input_columns)}
            return [place_of.get(column) for column in range(len(self.names))]
        return list(self._training_places) if width == self.full_width else None

    @cached_property
    def _training_places(self) -> list[int]:
        """The position that each column had in the training rows."""
        unused_places = set(self.unused.values())
        return [j for j in range(self.full_width) if j not in unused_places]

    @cached_property
    def positions(self) -> Vocabulary:
        """The names of the columns, for finding a column's position."""
        return Vocabulary(self.names)

    @cached_property
    def vocabularies(self) -> dict[int, Vocabulary]:
        """The categories of each text column, by the column's position."""
        return {j: Vocabulary(self.categories[self.names[j]]) for j in self.text_columns}

    @cached_property
    def word_vocabularies(self) -> dict[int, Vocabulary]:
        """The words of each column that has some among its values, by the column's position."""
        return {self.positions.exact[name]: Vocabulary(words) for name, words in self.words.items()}

    @cached_property
    def pick(self) -> Callable[[Any], Any]:
        """A function that takes a row as a dict, and returns a tuple of its values in order."""
        if len(self.names) > 1:
            return itemgetter(*self.names)
        return lambda row: (row[self.names[0]],)

    @cached_property
    def has_numeric_names(self) -> bool:
        """Whether any column has a name such as "0", which could be mistaken for a position."""
        return any(as_number(name) is not None for name in self.names)

    # Writing cells out

    def value(self, column: int, cell: float) -> Any:
        """Return a cell of the column at this position as a user would send it in JSON."""
        if np.isnan(cell):
            words = self.words.get(self.names[column])
            return word_in(cell, words) if words else None
        return self.column_kinds[column].decode(cell, self.categories.get(self.names[column], ()))

    def example(self) -> dict[str, Any]:
        """Return a row of typical values, by the name of each input."""
        return {self.names[j]: self.value(j, self.typical[j]) for j in self.input_columns}

    # Other schemas

    @cached_property
    def of_inputs(self) -> "Schema":
        """The schema in which the identifiers are unused, as they are to every ensemble."""
        return self.without(self.identifier_columns) if self.identifier_columns else self

    def without(self, columns: list[int]) -> "Schema":
        """Return a copy in which the columns at these positions are unused."""
        remaining = np.delete(np.arange(len(self.names)), columns)
        names = tuple(self.names[j] for j in remaining)
        return replace(
            self,
            names=names,
            kinds=self.kinds[remaining],
            categories={name: self.categories[name] for name in names if name in self.categories},
            typical=self.typical[remaining],
            extras=int(np.count_nonzero(remaining >= self.trace_width)),
            free_text=tuple(name for name in self.free_text if name in names),
            unused=self.unused | {self.names[j]: self._training_places[j] for j in columns},
            stems={name: tokens for name, tokens in self.stems.items() if name in names},
            words={name: words for name, words in self.words.items() if name in names},
            gap_codes={name: self.gap_codes[name] for name in names if name in self.gap_codes},
            flags=tuple(self.names[j] for j in remaining if j in self.flag_columns),
            rare_categories={
                name: hashes for name, hashes in self.rare_categories.items() if name in names
            },
        )

    def locate(self, other: "Schema") -> Ints:
        """Return the position in this schema, a model's, of each column of an ensemble's schema.

        Raises a `MismatchError` if the model's rows cannot feed the ensemble.
        """
        if self.channels and other.channels and not set(other.channels) <= set(self.channels):
            raise MismatchError(
                f"The ensemble reads the channels {', '.join(other.channels)}, and the model "
                f"{', '.join(self.channels)}."
            )
        if not (self.named and other.named) and len(self.input_columns) == len(other.names):
            positions: list[int | None] = list(self.input_columns)
        else:
            positions = [self.positions.find(name) for name in other.names]
        for name, kind, position in zip(other.names, other.column_kinds, positions, strict=True):
            if position is None:
                raise MismatchError(
                    f"The ensemble reads the column {name!r}, which the model lacks. "
                    "It may use any subset of the model's columns, under the same names."
                )
            if self.column_kinds[position].code != kind.code:
                raise MismatchError(
                    f"The ensemble reads {name!r} as {kind.name}, "
                    f"but the model reads it as {self.column_kinds[position].name}."
                )
        if self.sample_rate and other.sample_rate and self.sample_rate != other.sample_rate:
            raise MismatchError(
                f"The ensemble was trained at {other.sample_rate:g} Hz, "
                f"and the model at {self.sample_rate:g} Hz."
            )
        return np.array(positions, np.int64)

    def widened(self, other: "Schema") -> "Schema":
        """Return a copy that also lists the categories and words that only an ensemble has.

        They are appended, so that every existing cell keeps its meaning.
        """
        categories = dict(self.categories)
        words = dict(self.words)
        for name, position in zip(other.names, self.locate(other), strict=True):
            if name in other.words:
                listed = words.get(self.names[position], ())
                vocabulary = Vocabulary(listed)
                unlisted = [word for word in other.words[name] if vocabulary.find(word) is None]
                words[self.names[position]] = (*listed, *unlisted)
            if name in other.categories:
                vocabulary = self.vocabularies[int(position)]
                categories[self.names[position]] += tuple(
                    category
                    for category in other.categories[name]
                    if vocabulary.find(category) is None
                )
        return replace(self, categories=categories, words=words)
