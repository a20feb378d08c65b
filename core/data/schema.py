"""The columns that a model reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.cells import Vocabulary, as_number, date_text
from demur.core.data.times import clock_text
from demur.core.errors import MismatchError
from demur.core.records import F64, I32, Record, require

NUMBER, TEXT, DATE, DURATION, CLOCK = range(5)
KINDS = ("number", "text", "date", "duration", "time of day")
AMOUNTS = (NUMBER, DURATION)  # the kinds whose cells may be sent as plain numbers
MAX_COLUMNS = 100_000


@dataclass(frozen=True, eq=False)
class Schema(Record):
    """A cell is a float: the number, the category's position, days since 1970, or seconds."""

    names: tuple[str, ...]
    kinds: I32
    categories: dict[str, tuple[str, ...]]
    typical: F64  # medians and modes, as cells
    named: bool  # False if training had no names, so that columns go by position
    signal: bool = False
    sample_rate: float | None = None
    # Training columns that are no inputs, and where they stood. Rows may still have them.
    unused: dict[str, int] = field(default_factory=dict)
    # The text columns that hold free text. Their cells are hashes, below 0.
    free_text: tuple[str, ...] = ()
    # A signal's columns are the samples of one channel after another, and then `extras` others.
    channels: tuple[str, ...] = ()  # empty for one with no name
    extras: int = 0

    def check(self) -> None:
        count = len(self.names)
        require(0 < count == len(set(self.names)) <= MAX_COLUMNS, "columns need distinct names")
        require(self.kinds.shape == self.typical.shape == (count,), "each column needs a type")
        require(np.isin(self.kinds, range(len(KINDS))).all(), "column types must be known")
        texts = {self.names[j] for j in self.of_kind(TEXT)}
        require(self.categories.keys() == texts, "text columns, and no others, have categories")
        require((self.kinds[self.free_text_columns] == TEXT).all(), "only text is free text")
        require((np.abs(self.typical[self.kinds == DATE]) < 1e7).all(), "dates must be real")
        require(self.signal or not (self.channels or self.extras), "only a signal has channels")
        if self.signal:
            whole = 0 <= self.extras < count and not self.trace_width % self.channel_count
            require(whole, "channels must be equally long")
            require((self.kinds[: self.trace_width] == NUMBER).all(), "a signal is all numbers")
        require(self.sample_rate is None or self.sample_rate > 0, "a sample rate is positive")
        places = sorted(self.unused.values())
        require(len({*places} & {*range(self.full_width)}) == len(places), "bad unused columns")

    @property
    def trace_width(self) -> int:
        return len(self.names) - self.extras

    @property
    def channel_count(self) -> int:
        return len(self.channels) or 1

    @property
    def samples(self) -> int:
        """Of each channel."""
        return self.trace_width // self.channel_count

    @cached_property
    def beside_trace(self) -> "Schema":
        """A signal's extra columns, as a table's."""
        first = self.trace_width
        own = (self.names[first:], self.kinds[first:], self.categories, self.typical[first:])
        return Schema(*own, named=True, free_text=self.free_text)

    @property
    def full_width(self) -> int:
        return len(self.names) + len(self.unused)

    def places(self, width: int) -> list[int] | None:
        """Where the columns stand in a row of so many values in training order, if it fits."""
        if width == len(self.names):
            return list(range(width))
        fits, unused = width == self.full_width, set(self.unused.values())
        return [j for j in range(width) if j not in unused] if fits else None

    def without(self, columns: list[int]) -> "Schema":
        kept = np.delete(np.arange(len(self.names)), columns)
        stood, names = self.places(self.full_width) or [], tuple(self.names[j] for j in kept)
        return replace(
            self,
            names=names,
            kinds=self.kinds[kept],
            categories={name: self.categories[name] for name in names if name in self.categories},
            typical=self.typical[kept],
            extras=int(np.count_nonzero(kept >= self.trace_width)),
            free_text=tuple(name for name in self.free_text if name in names),
            unused=self.unused | {self.names[j]: stood[j] for j in columns},
        )

    def of_kind(self, kind: int) -> Ints:
        return np.flatnonzero(self.kinds == kind)

    @cached_property
    def free_text_columns(self) -> list[int]:
        return [j for j, name in enumerate(self.names) if name in self.free_text]

    @cached_property
    def positions(self) -> Vocabulary:
        return Vocabulary(self.names)

    @cached_property
    def vocabularies(self) -> dict[int, Vocabulary]:
        return {int(j): Vocabulary(self.categories[self.names[j]]) for j in self.of_kind(TEXT)}

    @cached_property
    def pick(self) -> Callable[[Any], Any]:
        """Takes an object's values in column order."""
        return itemgetter(*self.names) if self.names[1:] else lambda row: (row[self.names[0]],)

    @cached_property
    def all_numbers(self) -> bool:
        return bool((self.kinds == NUMBER).all())

    @cached_property
    def has_times(self) -> bool:
        return bool(np.isin(self.kinds, (DATE, CLOCK)).any())

    @cached_property
    def has_numeric_names(self) -> bool:
        return any(as_number(name) is not None for name in self.names)

    def value(self, column: int, cell: float) -> Any:
        """A cell as a user would write it."""
        if np.isnan(cell):
            return None
        if self.kinds[column] in AMOUNTS:
            return float(cell)
        if self.kinds[column] == CLOCK:
            return clock_text(cell)
        if self.kinds[column] == DATE:
            return date_text(cell)
        categories = self.categories[self.names[column]]
        return categories[int(cell)] if 0 <= cell < len(categories) else None

    def example(self) -> dict[str, Any]:
        return {name: self.value(j, self.typical[j]) for j, name in enumerate(self.names)}

    def locate(self, other: "Schema") -> Ints:
        """Where each of a newcomer's columns stands among ours."""
        if self.channels and other.channels and not set(other.channels) <= set(self.channels):
            raise MismatchError(
                f"The ensemble reads the channels {', '.join(other.channels)}, and the model "
                f"{', '.join(self.channels)}."
            )
        if not (self.named and other.named) and len(self.names) == len(other.names):
            found: list[int | None] = list(range(len(self.names)))
        else:
            found = [self.positions.find(name) for name in other.names]
        for name, kind, position in zip(other.names, other.kinds, found, strict=True):
            if position is None:
                raise MismatchError(
                    f"The ensemble reads the column {name!r}, which the model lacks. "
                    "It may use any subset of the model's columns, under the same names."
                )
            if self.kinds[position] != kind:
                raise MismatchError(
                    f"The ensemble reads {name!r} as {KINDS[kind]}, "
                    f"but the model reads it as {KINDS[self.kinds[position]]}."
                )
        if self.sample_rate and other.sample_rate and self.sample_rate != other.sample_rate:
            raise MismatchError(
                f"The ensemble was trained at {other.sample_rate:g} Hz, "
                f"and the model at {self.sample_rate:g} Hz."
            )
        return np.array(found, np.int64)

    def widened(self, other: "Schema") -> "Schema":
        """With a newcomer's further categories appended, which leaves existing cells alone."""
        categories = dict(self.categories)
        for name, position in zip(other.names, self.locate(other), strict=True):
            if name in other.categories:
                known = self.vocabularies[int(position)]
                added = tuple(c for c in other.categories[name] if known.find(c) is None)
                categories[self.names[position]] += added
        return replace(self, categories=categories)
