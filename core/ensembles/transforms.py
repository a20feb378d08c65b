"""The steps that representations are made of."""

from dataclasses import dataclass
from typing import Literal, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import SCALAR, Packed, Step, within
from demur.core.kernels import program
from demur.core.kernels.steps import UNTIL
from demur.core.kernels.trees import NEVER
from demur.core.records import F32, F64, I32, require


@final
@dataclass(frozen=True, eq=False)
class Design(Step):
    """Cells to features: a scaled number, a flag, a date's phase, or a time up to an end."""

    source: I32
    mode: I32
    centre: F64
    scale: F64

    def check(self, inputs: int, columns: int) -> None:
        shapes = {a.shape for a in (self.source, self.mode, self.centre, self.scale)}
        require(shapes == {(self.source.size,)}, "a design's arrays must be equally long")
        require(within(self.source, columns), "a design must read the schema's columns")
        require(within(self.mode, UNTIL + 1), "a design's modes must be known")

    def width(self, inputs: int) -> int:
        return len(self.source)

    def pack(self, inputs: int) -> Packed:
        ints, doubles = (self.source, self.mode), (self.centre, self.scale)
        return Packed(program.DESIGN, ints=ints, doubles=doubles)


@final
@dataclass(frozen=True, eq=False)
class Encodings(Step):
    """Appends, for each `source` column, the entry of `table` at `starts` + the category's code."""

    source: I32
    starts: I32
    table: F32

    def check(self, inputs: int, columns: int) -> None:
        flat = self.source.ndim == self.table.ndim == 1
        require(flat and self.starts.shape == (self.source.size + 1,), "encodings must line up")
        inside = within(self.source, columns) and within(self.starts, self.table.size + 1)
        require(inside, "encodings must stay inside their table")

    def width(self, inputs: int) -> int:
        return inputs + len(self.source)

    def pack(self, inputs: int) -> Packed:
        ints = (self.source, self.starts)
        return Packed(
            program.ENCODINGS, (self.table,), ints, numbers=(len(self.table),), appends=True
        )

    def cost(self, inputs: int) -> float:
        return 3 * SCALAR * len(self.source)


@final
@dataclass(frozen=True, eq=False)
class SoftClip(Step):
    """x / sqrt(1 + (x / 3)^2): nearly x near zero, and never beyond 3."""

    def check(self, inputs: int, columns: int) -> None:
        require(inputs > 0, "a clip needs features")

    def width(self, inputs: int) -> int:
        return inputs

    def pack(self, inputs: int) -> Packed:
        return Packed(program.SOFT_CLIP)

    def cost(self, inputs: int) -> float:
        return 8 * inputs


@final
@dataclass(frozen=True, eq=False)
class Curves(Step):
    """A piecewise-linear function of each feature, flat beyond its ends: [inputs, knots]."""

    knots: F32
    values: F32

    def check(self, inputs: int, columns: int) -> None:
        shape = self.knots.shape
        fits = shape == self.values.shape and len(shape) == 2 and shape[0] == inputs
        require(fits and shape[1] >= 2, "curves need two or more knots for each feature")

    def width(self, inputs: int) -> int:
        return inputs

    def pack(self, inputs: int) -> Packed:
        return Packed(
            program.CURVES, (self.knots, self.values), numbers=self.knots.shape[1:], spare=5
        )

    def cost(self, inputs: int) -> float:
        return 3 * SCALAR * inputs


@final
@dataclass(frozen=True, eq=False)
class Ramps(Step):
    """clip(x[source] * scale + shift, low, high), with those four as the rows of `shape`."""

    source: I32
    shape: F32

    @classmethod
    def select(cls, source: Ints, scale: Floats) -> "Ramps":
        zero = np.zeros_like(scale)
        shape = np.array([scale, zero, zero - NEVER, zero + NEVER], np.float32)
        return cls(source.astype(np.int32), shape)

    def check(self, inputs: int, columns: int) -> None:
        fits = self.source.ndim == 1 and self.shape.shape == (4, self.source.size)
        require(fits and within(self.source, inputs), "ramps must read existing features")

    def width(self, inputs: int) -> int:
        return len(self.source)

    def pack(self, inputs: int) -> Packed:
        in_order = np.array_equal(self.source, range(len(self.source)))
        return Packed(program.RAMPS, (self.shape,), (self.source,), numbers=(in_order,))


@final
@dataclass(frozen=True, eq=False)
class Affine(Step):
    """x @ weights + bias."""

    weights: F32
    bias: F32

    def check(self, inputs: int, columns: int) -> None:
        fits = self.bias.ndim == 1 and self.weights.shape == (inputs, self.bias.size)
        require(fits, "a projection must match its input")

    def width(self, inputs: int) -> int:
        return len(self.bias)

    def pack(self, inputs: int) -> Packed:
        return Packed(program.AFFINE, (self.weights, self.bias))

    def cost(self, inputs: int) -> float:
        return self.weights.size


@final
@dataclass(frozen=True, eq=False)
class Similarities(Step):
    """exp(-gamma * d) to each of `landmarks` [count, inputs]; d is squared if `gaussian`."""

    landmarks: F32
    gamma: float
    form: Literal["gaussian", "laplace"]

    def check(self, inputs: int, columns: int) -> None:
        fits = self.landmarks.shape[1:] == (inputs,) and 0 < self.gamma < 1e30
        require(fits, "landmarks must match their input, with a positive gamma")

    def width(self, inputs: int) -> int:
        return len(self.landmarks)

    def pack(self, inputs: int) -> Packed:
        norms = np.square(self.landmarks).sum(axis=1)
        floats = (-2 * self.landmarks.T, norms, np.array([self.gamma], np.float32))
        return Packed(program.SIMILARITIES, floats, numbers=(self.form == "laplace",))

    def cost(self, inputs: int) -> float:
        return (inputs + 50) * len(self.landmarks)


@final
@dataclass(frozen=True, eq=False)
class Exponential(Step):
    """scale * (exp(min(x, cap)) - 1): the inverse of a log link."""

    scale: float
    cap: float

    def check(self, inputs: int, columns: int) -> None:
        require(inputs > 0 and 0 < self.scale < 1e6 and self.cap < 40, "bad exponential")

    def width(self, inputs: int) -> int:
        return inputs

    def pack(self, inputs: int) -> Packed:
        return Packed(program.EXPONENTIAL, (np.array([self.scale, self.cap], np.float32),))

    def cost(self, inputs: int) -> float:
        return 20 * inputs
