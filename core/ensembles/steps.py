"""Steps: the fitted transforms and predictors that an ensemble is a chain of.

A step holds plain arrays, and a kernel does its work. Kernels check no bounds, so a step's `check`
must prove that a step from a file cannot read outside its arrays.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from demur.core.arrays import Array, Floats, aligned
from demur.core.kernels import program
from demur.core.kernels.chunk_scan import TILE
from demur.core.records import Record, require

MAX_WIDTH = 1 << 17  # features of one step or view; it bounds the memory that a file can ask for
SCALAR_COST = 60  # the time to handle one value by itself, in vectorised multiply-adds
INSTRUCTION_LENGTH = program.D + 1  # D is an instruction's last field


class Packed(NamedTuple):
    """A step as an instruction for the scoring kernel, `kernels.program.apply_step`.

    The arrays of each type are flattened and laid end to end, in the order given here.
    """

    code: int  # the operation, such as `program.AFFINE`
    floats: Sequence[Array] = ()  # read as float32
    ints: Sequence[Array] = ()  # read as int32
    doubles: Sequence[Array] = ()  # read as float64
    numbers: Sequence[int] = ()  # up to four arguments: the instruction's fields A to D
    spare: int = 0  # how many float32 scratch values the kernel needs for each row
    places: int = 0  # how many int32 scratch values it needs in all
    appends: bool = False  # whether the first outputs are a copy of the inputs


class Step(Record, ABC):
    """A fitted function from features [rows, inputs] to features [rows, outputs].

    A step may also read the rows' cells. The first step of an ensemble reads only those, and has
    0 inputs.
    """

    @abstractmethod
    def check(self, inputs: int, columns: int) -> None:
        """Refuse a step whose arrays do not suit rows of `inputs` features and `columns` cells."""

    @abstractmethod
    def width(self, inputs: int) -> int:
        """Return the number of features that the step makes from `inputs` features."""

    @abstractmethod
    def pack(self, inputs: int) -> Packed:
        """Lay the step out as an instruction for the scoring kernel, for rows of `inputs` features.

        The kernel is compiled and cannot read Python objects. So the result has a code that selects
        the operation, the step's fitted arrays by their type, up to four whole-number arguments,
        and the scratch space that the operation needs.
        """

    def cost(self, inputs: int) -> float:
        """Estimate how long a row takes, in the time of one vectorised multiply-add."""
        return SCALAR_COST * self.width(inputs)

    def apply(self, x: Floats, cells: Floats | None = None) -> Floats:
        """Run this step alone on float32 `x` [rows, inputs], and return float32 [rows, outputs].

        A step that reads cells also needs `cells`, float64 [rows, columns]. This is for training.
        A model that serves runs all its steps as one `Program`.
        """
        rows, inputs = x.shape
        outputs = self.width(inputs)
        packed = self.pack(inputs)
        if cells is None:
            cells = np.empty((rows, 0))

        instruction = np.zeros(INSTRUCTION_LENGTH, np.int64)
        instruction[program.CODE] = packed.code
        instruction[program.INPUTS] = inputs
        instruction[program.OUTPUTS] = outputs
        instruction[program.A : program.A + len(packed.numbers)] = packed.numbers
        pools = program.Pools(
            end_to_end(packed.floats, np.float32),
            end_to_end(packed.ints, np.int32),
            end_to_end(packed.doubles, np.float64),
        )
        spare = aligned(packed.spare * TILE)
        places = np.empty(packed.places, np.int32)
        out = aligned(rows * outputs).reshape(rows, outputs)
        program.run_step(instruction, pools, cells, np.ascontiguousarray(x), spare, places, out)
        return out


@final
@dataclass(frozen=True, eq=False)
class Member(Record):
    """What was fitted on one bootstrap replica of the training rows.

    The ensemble's shared features pass through `steps`, and the result through each chain in
    `restarts`. The member's vote is the mean of its restarts' votes.
    """

    steps: tuple[Step, ...]
    restarts: tuple[tuple[Step, ...], ...]


def apply_steps(steps: Sequence[Step], cells: Floats, x: Floats | None = None) -> Floats:
    """Run a chain of steps on `cells` [rows, columns], and return the last step's features.

    `x` [rows, inputs] is the input of the first step, for a chain that does not start from cells.
    """
    if x is None:
        x = np.empty((len(cells), 0), np.float32)
    for step in steps:
        x = step.apply(x, cells)
    return x


def cost_and_width(steps: Sequence[Step], inputs: int) -> tuple[float, int]:
    """Return the summed cost of a chain of steps, and the number of features that it ends with."""
    cost = 0.0
    width = inputs
    for step in steps:
        cost += step.cost(width)
        width = step.width(width)
    return cost, width


def check_steps(steps: Sequence[Step], inputs: int, columns: int) -> int:
    """Check each step against the one before it, and return the width that the chain ends with."""
    width = inputs
    for step in steps:
        step.check(width, columns)
        width = step.width(width)
        require(0 < width <= MAX_WIDTH, f"a step must have 1 to {MAX_WIDTH} outputs")
    return width


def within(indices: Array, size: int) -> bool:
    """Say whether all the indices are from 0 to `size` - 1."""
    return bool(((indices >= 0) & (indices < size)).all())


def end_to_end(arrays: Sequence[Array], dtype: type[np.generic]) -> Array:
    """Return the values of all the arrays in one flat array of `dtype`.

    A float32 result starts on a cache line, because the kernels read it in whole vectors.
    """
    flat = [np.empty(0, dtype), *(array.ravel() for array in arrays)]
    size = sum(map(len, flat))
    out = aligned(size) if dtype is np.float32 else np.empty(size, dtype)
    return np.concatenate(flat, out=out)
