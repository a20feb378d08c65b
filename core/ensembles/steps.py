"""Steps: the fitted transforms and learners that ensembles are chains of.

A step is plain arrays. Kernels check no bounds, so `check` must prove that a step from a file
cannot read outside them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from demur.core.arrays import Array, Floats, aligned
from demur.core.kernels import program
from demur.core.kernels.forests import TILE
from demur.core.records import Record, require

MAX_WIDTH = 1 << 17
SCALAR = 60  # the cost of handling one value by itself


class Packed(NamedTuple):
    """A step as `kernels.program.apply_step` reads it."""

    code: int
    floats: Sequence[Array] = ()
    ints: Sequence[Array] = ()
    doubles: Sequence[Array] = ()
    numbers: Sequence[int] = ()
    spare: int = 0  # float32 scratch values per row
    places: int = 0  # int32 scratch values
    appends: bool = False  # whether its first outputs are its inputs


def within(indices: Array, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all())


class Step(Record, ABC):
    @abstractmethod
    def check(self, inputs: int, columns: int) -> None:
        """Refuse arrays that do not suit `inputs` features made from `columns` cells."""

    @abstractmethod
    def width(self, inputs: int) -> int: ...

    @abstractmethod
    def pack(self, inputs: int) -> Packed: ...

    def cost(self, inputs: int) -> float:
        """About how long a row takes, in the time of one vectorised multiply-add."""
        return SCALAR * self.width(inputs)

    def apply(self, x: Floats, cells: Floats | None = None) -> Floats:
        """This step alone, as training needs it."""
        packed = self.pack(x.shape[1])
        op = np.zeros(program.D + 1, np.int64)
        op[[program.CODE, program.INPUTS]] = packed.code, x.shape[1]
        op[program.OUTPUTS] = outputs = self.width(x.shape[1])
        op[program.A : program.A + len(packed.numbers)] = packed.numbers
        pools = program.Pools(
            pool(packed.floats, np.float32),
            pool(packed.ints, np.int32),
            pool(packed.doubles, np.float64),
        )
        out = aligned(len(x) * outputs).reshape(len(x), outputs)
        cells = np.empty((len(x), 0)) if cells is None else cells
        spare, places = aligned(packed.spare * TILE), np.empty(packed.places, np.int32)
        program.run_step(op, pools, cells, np.ascontiguousarray(x), spare, places, out)
        return out


def pool(arrays: Sequence[Array], dtype: type[np.generic]) -> Array:
    flat = [np.empty(0, dtype), *(array.ravel() for array in arrays)]
    size = sum(map(len, flat))
    return np.concatenate(flat, out=aligned(size) if dtype is np.float32 else np.empty(size, dtype))


def apply_steps(steps: Sequence[Step], cells: Floats, x: Floats | None = None) -> Floats:
    x = np.empty((len(cells), 0), np.float32) if x is None else x
    for step in steps:
        x = step.apply(x, cells)
    return x


def cost_of(steps: Sequence[Step], inputs: int) -> tuple[float, int]:
    """And the width that the chain ends with."""
    total = 0.0
    for step in steps:
        total, inputs = total + step.cost(inputs), step.width(inputs)
    return total, inputs


def check_steps(steps: Sequence[Step], inputs: int, columns: int) -> int:
    """Returns the width that the chain ends with."""
    for step in steps:
        step.check(inputs, columns)
        inputs = step.width(inputs)
        require(0 < inputs <= MAX_WIDTH, f"a step must have 1 to {MAX_WIDTH} outputs")
    return inputs


@final
@dataclass(frozen=True, eq=False)
class Member(Record):
    """What was fitted on one replica: its own steps, then one chain for each restart."""

    steps: tuple[Step, ...]
    restarts: tuple[tuple[Step, ...], ...]
