"""The novelty guard: is this row like the training data at all?

CONF cannot tell, since members extrapolate alike. So the guard looks at the input alone: each
column's range, each positive column against what the others predict for it, the number of blanks,
and the distance from the cloud of training rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.schema import Schema
from demur.core.ensembles.views import TRAITS, trace_traits
from demur.core.kernels import guard as loop
from demur.core.records import F32, F64, I32, Record, require

_NAMED = 5  # columns named for a row that is odd only as a whole
_NO_DETAIL = np.empty((0, 0)), np.empty(0)
_out_of_range = loop.out_of_range.py_func  # type: ignore[attr-defined]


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

    def check(self, schema: Schema) -> None:
        width, count = len(TRAITS if self.signal else schema.names), self.joint.size
        shapes = (self.limits.shape, self.joint.shape, self.scaling.shape, self.axes.shape[1:])
        require(shapes == ((4, width), (count,), (6, count), (count,)), "the guard must fit")
        require(((self.joint >= 0) & (self.joint < width)).all(), "the guard must read columns")
        require(0 <= self.most_blanks <= width, "the guard must allow a number of blanks")
        require(self.signal == schema.signal, "the guard must suit the schema")

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        arrays = (self.limits, self.joint, self.scaling, self.axes)
        return (
            *(np.array(a, order="C") for a in arrays),
            self.most_blanks,
            float(self.most_distance),
        )

    def _work(self) -> Floats:
        return np.empty(3 * len(self.joint), np.float32)

    def inspect(self, cells: Floats) -> Flags:
        """Which rows are unfamiliar."""
        unfamiliar = np.empty(len(cells), np.bool_)
        seen = trace_traits(cells) if self.signal else cells
        loop.inspect(seen, *self._arguments, self._work(), *_NO_DETAIL, unfamiliar)  # type: ignore[call-arg]
        return unfamiliar

    def measure(self, seen: Floats) -> tuple[Flags, Floats, Floats]:
        """With each joint column's surprise and each row's distance. A signal's traits go in."""
        rows = len(seen)
        result = np.empty((rows, len(self.joint))), np.empty(rows), np.empty(rows, np.bool_)
        loop.inspect(seen, *self._arguments, self._work(), *result)  # type: ignore[call-arg]
        return result[2], result[0], result[1]

    def blame(self, schema: Schema, row: Floats) -> list[str]:
        """The columns that make an unfamiliar row so."""
        names, row = (TRAITS, trace_traits(row[None])[0]) if self.signal else (schema.names, row)
        _, (surprise,), (distance,) = self.measure(row[None])
        low, high, smallest, known = self.limits
        odd = (surprise < self.scaling[loop.BELOW]) | (surprise > self.scaling[loop.ABOVE])
        suspects = (
            np.flatnonzero(_out_of_range(row, low, high, smallest)),
            self.joint[odd],
            self.joint[np.argsort(-np.abs(surprise))[: _NAMED * (distance > self.most_distance)]],
            np.flatnonzero(np.isnan(row) | (known >= 0) & ((row < 0) | (row >= known))),
        )
        return next(([names[j] for j in columns] for columns in suspects if len(columns)), [])
