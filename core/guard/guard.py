"""The novelty guard: is this row like the training data at all?

CONF cannot tell, since members extrapolate alike. So the guard looks at the input alone: each
column's range, each positive column against what the others predict for it, the number of blanks,
and the distance from the cloud of training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import TEXT, Schema
from demur.core.ensembles.views import TRAITS, trace_traits
from demur.core.free_text.known_words import KnownWords
from demur.core.guard.traits import Traits
from demur.core.kernels import guard as loop
from demur.core.records import F32, F64, I32, Record, require

_NAMED = 5  # columns named for a row that is odd only as a whole
_TRIED, _COMMONEST = 16, 6  # all of a column's categories if they are so few, and else some
_NO_DETAIL = np.empty((0, 0)), np.empty(0)


@dataclass(frozen=True, eq=False)
class Guard(Record):
    """`kernels.guard` names the rows of `limits` and `scaling`."""

    limits: F64  # [4, columns]
    joint: I32  # the continuous columns, which are also judged together
    scaling: F64  # [6, joint]
    axes: F32  # [components, joint]
    most_blanks: int
    most_distance: float
    signal: bool  # if so, the columns are a trace's traits
    closed: tuple[int, ...] = ()  # text columns in which a new value is rare
    decisive: dict[str, F64] = field(
        default_factory=dict
    )  # by position: some values of a column that tells all
    known_words: tuple[KnownWords, ...] = ()
    traits: Traits | None = None  # without, `TRAITS` alone

    def check(self, schema: Schema) -> None:
        if self.traits:
            self.traits.check(schema)
        width, count = len(self._names(schema)), self.joint.size
        shapes = (self.limits.shape, self.joint.shape, self.scaling.shape, self.axes.shape[1:])
        require(shapes == ((4, width), (count,), (6, count), (count,)), "the guard must fit")
        require(((self.joint >= 0) & (self.joint < width)).all(), "the guard must read columns")
        require(0 <= self.most_blanks <= width, "the guard must allow a number of blanks")
        require(self.signal == schema.signal, "the guard must suit the schema")
        require(not (self.signal and self.stand_ins), "a signal has no stand-ins")
        texts, places = set(schema.of_kind(TEXT).tolist()), {str(j) for j in range(width)}
        require(texts.issuperset(self.closed), "only text has unknown categories")
        require(self.decisive.keys() <= places, "the guard must read columns")
        for words in self.known_words:
            words.check()
            require(words.column in texts, "only text has words")
        known = self.limits[loop.CATEGORIES]
        for j, values in self.stand_ins:
            codes = range(len(schema.categories[schema.names[j]])) if j in texts else values
            fits = values.ndim == 1 and len(values) <= _TRIED and np.isin(values, codes).all()
            require(fits and (j in texts or known[j] < 0), "the guard must try real values")

    def _names(self, schema: Schema) -> Sequence[str]:
        return self.traits.names(schema) if self.traits else TRAITS if self.signal else schema.names

    def _seen(self, cells: Floats) -> Floats:
        return (
            self.traits.of(cells) if self.traits else trace_traits(cells) if self.signal else cells
        )

    def above_noise(self, cells: Floats) -> Floats:
        """By how much each trace's envelope scores above the cut for noise."""
        assert self.traits is not None
        column = self.traits.envelope_column
        return np.asarray(self._seen(cells)[:, column] - self.limits[loop.LOW, column])

    @cached_property
    def stand_ins(self) -> list[tuple[int, Floats]]:
        """The columns in which a cell can be unknown, and what it could stand for."""
        known = self.limits[loop.CATEGORIES]
        closed = [
            (j, np.arange(known[j] if known[j] <= _TRIED else _COMMONEST)) for j in self.closed
        ]
        return closed + [(int(j), values) for j, values in self.decisive.items()]

    def knows_less_than(self, schema: Schema) -> bool:
        """Whether a cell can be unknown here without being an unseen category."""
        sizes = [len(schema.categories[schema.names[j]]) for j in self.closed]
        return bool(self.decisive or (self.limits[loop.CATEGORIES, self.closed] < sizes).any())

    def unknown(self, cells: Floats) -> Flags:
        """[rows, `stand_ins`]"""
        texts, known = cells[:, self.closed], self.limits[loop.CATEGORIES, self.closed]
        missing = np.isnan(cells[:, [*map(int, self.decisive)]])
        return np.hstack([(texts < 0) | (texts >= known), missing])

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        arrays = (self.limits, self.joint, self.scaling, self.axes)
        return (
            *(np.array(a, order="C") for a in arrays),
            self.most_blanks,
            float(self.most_distance),
        )

    def inspect(self, cells: Floats) -> Flags:
        """Which rows are unfamiliar."""
        unfamiliar = np.empty(len(cells), np.bool_)
        seen = self._seen(cells)
        loop.inspect(
            seen, *self._arguments, *loop.scratch(len(seen), self.axes), *_NO_DETAIL, unfamiliar
        )  # type: ignore[call-arg]
        return unfamiliar

    def strange_texts(self, rows: Rows) -> Flags:
        """[rows, `known_words`]. A text that an ensemble knows as a category is not strange."""
        texts = np.empty(rows.cells.shape, object) if rows.unseen is None else rows.unseen
        strange = [own.strange(texts[:, own.column].tolist()) for own in self.known_words]
        return np.transpose(strange) & ~(rows.cells[:, self._worded] >= 0)

    @property
    def _worded(self) -> list[int]:
        return [own.column for own in self.known_words]

    def measure(self, seen: Floats) -> tuple[Flags, Floats, Floats]:
        """With each joint column's surprise and each row's distance. A signal's traits go in."""
        rows = len(seen)
        result = np.empty((rows, len(self.joint))), np.empty(rows), np.empty(rows, np.bool_)
        loop.inspect(seen, *self._arguments, *loop.scratch(len(seen), self.axes), *result)  # type: ignore[call-arg]
        return result[2], result[0], result[1]

    def blame(self, schema: Schema, row: Floats) -> list[str]:
        """The columns that make an unfamiliar row so."""
        names, row = self._names(schema), self._seen(row[None])[0]
        _, (surprise,), (distance,) = self.measure(row[None])
        low, high, smallest, known = self.limits
        odd = (surprise < self.scaling[loop.BELOW]) | (surprise > self.scaling[loop.ABOVE])
        blank = np.flatnonzero(np.isnan(row) | (known >= 0) & ((row < 0) | (row >= known)))
        unknown = np.array([j for j, _ in self.stand_ins], np.int64)[self.unknown(row[None])[0]]
        suspects = (
            np.flatnonzero(loop.out_of_range(row, low, high, smallest)),
            self.joint[odd],
            self.joint[np.argsort(-np.abs(surprise))[: _NAMED * (distance > self.most_distance)]],
            blank if len(blank) > self.most_blanks else unknown,
            self._worded,
        )
        return next(
            ([*{names[int(j)]: None for j in columns}] for columns in suspects if len(columns)), []
        )
