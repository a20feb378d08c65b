"""The novelty guard: is this row like the training data at all?

CONF cannot tell, since members extrapolate alike. So the guard looks at the input alone: each
column's range, the number of blanks, and the distance from the cloud of training rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.schema import Schema
from demur.core.kernels import guard as loop
from demur.core.records import F32, F64, I32, Record, require
from demur.core.representations.views import TRAITS, trace_traits

_NAMED = 5  # columns named for a row that is odd only as a whole


@dataclass(frozen=True, eq=False)
class Guard(Record):
    limits: F64  # [4, columns]: low, high, smallest positive value, categories (-1 if not text)
    joint: I32
    scaling: F64  # [2, joint]: centre, 1 / spread
    axes: F32  # [components, joint]
    most_blanks: int
    most_distance: float
    signal: bool  # if so, the columns are a trace's traits

    def check(self, schema: Schema) -> None:
        width, count = len(TRAITS if self.signal else schema.names), self.joint.size
        shapes = (self.limits.shape, self.joint.shape, self.scaling.shape, self.axes.shape[1:])
        require(shapes == ((4, width), (count,), (2, count), (count,)), "the guard must fit")
        require(((self.joint >= 0) & (self.joint < width)).all(), "the guard must read columns")
        require(0 <= self.most_blanks <= width, "the guard must allow a number of blanks")

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        arrays = (
            np.array(a, order="C") for a in (self.limits, self.joint, self.scaling, self.axes)
        )
        return (*arrays, self.most_blanks, float(self.most_distance))

    def inspect(self, cells: Floats) -> tuple[Flags, Floats]:
        """Which rows are unfamiliar, and the measures behind that."""
        unfamiliar, measures = np.empty(len(cells), np.bool_), np.empty((len(cells), 4))
        seen = trace_traits(cells) if self.signal else cells
        loop.inspect(seen, *self._arguments, measures, unfamiliar)  # type: ignore[call-arg]
        return unfamiliar, measures

    def blame(self, schema: Schema, row: Floats) -> list[str]:
        """The columns that make an unfamiliar row so."""
        measures = self.inspect(row[None])[1][0]
        names, row = (TRAITS, trace_traits(row[None])[0]) if self.signal else (schema.names, row)
        low, high, smallest, known = self.limits
        if measures[loop.FAR]:
            columns = np.flatnonzero(loop.out_of_range(row, low, high, smallest))
        elif measures[loop.DISTANCE] > self.most_distance:
            centre, scale = self.scaling
            z = np.clip((row[self.joint] - centre) * scale, -loop.CLIP, loop.CLIP)
            columns = self.joint[np.argsort(-z * (z - self.axes.T @ (self.axes @ z)))[:_NAMED]]
        else:
            columns = np.flatnonzero(np.isnan(row) | (known >= 0) & ((row < 0) | (row >= known)))
        return [names[j] for j in columns]
