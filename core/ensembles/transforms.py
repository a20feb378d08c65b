"""The steps that make features, from cells or from other features.

`Step` explains the methods that they share. Their loops are in `kernels.steps`.
"""

from dataclasses import dataclass
from typing import Literal, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import SCALAR_COST, Packed, Step, within
from demur.core.kernels import program
from demur.core.kernels.steps import WORD
from demur.core.kernels.trees import NEVER
from demur.core.records import F32, F64, I32, require

# Costs are estimates, in vectorised multiply-adds.
_LOOK_UP_COST = 3 * SCALAR_COST  # for one value: a table is not read in vectors
_SOFT_CLIP_COST = 8  # for one value: a square root and a division
_SIMILARITY_COST = 50  # for one landmark, after the product: a root and an exponential
_EXPONENTIAL_COST = 20  # for one value

_CURVES_SCRATCH = 5  # values for each row, in which `kernels.steps.curves` works
_LARGEST_GAMMA = 1e30  # a gamma must fit float32
_LARGEST_EXPONENTIAL_SCALE = 1e6  # with the cap below, this keeps the result finite in float32
_LARGEST_EXPONENT = 40


@final
@dataclass(frozen=True, eq=False)
class Design(Step):
    """The first step of an ensemble, which turns cells into features.

    Feature j is made from the cell in column `source[j]`, as `mode[j]` says:

    - NUMBER: (cell - centre) * scale.
    - MISSING: 1 if the cell is missing, and else 0.
    - EQUALS: scale if the cell equals centre, which is a category's code, and else 0.
    - CYCLE: sin((cell - centre) * scale), the phase of a date or a time of day.
    - UNTIL: as NUMBER for cells below centre, and 0 for the rest.
    - WORD: scale if the cell holds the word whose code is centre, and else 0.

    In every mode but MISSING, a missing cell gives 0. In every mode but WORD, a word among numbers
    counts as missing. All four arrays have the shape [features].
    """

    source: I32
    mode: I32
    centre: F64
    scale: F64

    def check(self, inputs: int, columns: int) -> None:
        """Refuse arrays of unequal lengths, and unknown columns or modes."""
        shapes = {array.shape for array in (self.source, self.mode, self.centre, self.scale)}
        require(shapes == {(self.source.size,)}, "a design's arrays must be equally long")
        require(within(self.source, columns), "a design must read the schema's columns")
        require(within(self.mode, WORD + 1), "a design's modes must be known")

    def width(self, inputs: int) -> int:
        """Return the number of features, which is one for each entry of `source`."""
        return len(self.source)

    def pack(self, inputs: int) -> Packed:
        """Lay the design out as an instruction for the scoring kernel.

        `code` selects the loop that turns cells into features. `ints` has the column and the mode
        of each feature. `doubles` has their centres and scales, which are float64 like the cells.
        """
        return Packed(
            code=program.DESIGN, ints=(self.source, self.mode), doubles=(self.centre, self.scale)
        )


@final
@dataclass(frozen=True, eq=False)
class Encodings(Step):
    """Appends to its input some numbers that are looked up by category, such as mean outcomes.

    Added feature j is `table[starts[j] + code]`, where code is the cell in column `source[j]`. It
    is 0 for a missing or unknown category.
    """

    source: I32  # [added features]
    starts: I32  # [added features + 1]; the last is the end of the table
    table: F32

    def check(self, inputs: int, columns: int) -> None:
        """Refuse encodings that would read outside the row or the table."""
        is_flat = self.source.ndim == self.table.ndim == 1
        require(is_flat and self.starts.shape == (self.source.size + 1,), "encodings must line up")
        in_bounds = within(self.source, columns) and within(self.starts, self.table.size + 1)
        require(in_bounds, "encodings must stay inside their table")

    def width(self, inputs: int) -> int:
        """Count the inputs and the added features."""
        return inputs + len(self.source)

    def pack(self, inputs: int) -> Packed:
        """Lay the encodings out as an instruction for the scoring kernel.

        `code` selects the look-up by category. `floats` has the table of values, and `numbers` its
        length. `ints` has each added feature's column, and where its values start in the table.
        `appends` says that the output begins with a copy of the input.
        """
        return Packed(
            code=program.ENCODINGS,
            floats=(self.table,),
            ints=(self.source, self.starts),
            numbers=(len(self.table),),
            appends=True,
        )

    def cost(self, inputs: int) -> float:
        """Count one look-up for each added feature."""
        return _LOOK_UP_COST * len(self.source)


@final
@dataclass(frozen=True, eq=False)
class SoftClip(Step):
    """Tames outliers by x / sqrt(1 + (x / 3)^2), which is nearly x near 0 and never beyond 3."""

    def check(self, inputs: int, columns: int) -> None:
        """Refuse to be the first step, which has no features to clip."""
        require(inputs > 0, "a clip needs features")

    def width(self, inputs: int) -> int:
        """Keep the number of features."""
        return inputs

    def pack(self, inputs: int) -> Packed:
        """Lay the clip out as an instruction for the scoring kernel.

        It is only the `code` that selects the clipping loop, since a clip has nothing fitted.
        """
        return Packed(code=program.SOFT_CLIP)

    def cost(self, inputs: int) -> float:
        """Count one clip for each feature."""
        return _SOFT_CLIP_COST * inputs


@final
@dataclass(frozen=True, eq=False)
class Curves(Step):
    """Passes each feature through a piecewise-linear function that is flat beyond its ends."""

    knots: F32  # [inputs, knots], rising along each row
    values: F32  # [inputs, knots]: the function's value at each knot

    def check(self, inputs: int, columns: int) -> None:
        """Refuse curves that lack a feature, or that have fewer than two knots."""
        shape = self.knots.shape
        has_shape = shape == self.values.shape and len(shape) == 2 and shape[0] == inputs
        require(has_shape and shape[1] >= 2, "curves need two or more knots for each feature")

    def width(self, inputs: int) -> int:
        """Keep the number of features."""
        return inputs

    def pack(self, inputs: int) -> Packed:
        """Lay the curves out as an instruction for the scoring kernel.

        `code` selects the interpolation. `floats` has the knots and then the values at them, and
        `numbers` the count of knots in a curve. `spare` asks for scratch values for each row.
        """
        return Packed(
            code=program.CURVES,
            floats=(self.knots, self.values),
            numbers=(self.knots.shape[1],),
            spare=_CURVES_SCRATCH,
        )

    def cost(self, inputs: int) -> float:
        """Count one look-up for each feature."""
        return _LOOK_UP_COST * inputs


@final
@dataclass(frozen=True, eq=False)
class Ramps(Step):
    """Picks, scales and clips features: output j is clip(x[source[j]] * scale + shift, low, high).

    A feature can be picked many times, or not at all.
    """

    source: I32  # [outputs]
    shape: F32  # [4, outputs]: scale, shift, low and high

    @classmethod
    def of(cls, source: Ints, scale: Floats, shift: Floats, low: Floats, high: Floats) -> "Ramps":
        """Make ramps from five arrays, each of the shape [outputs]."""
        return cls(source.astype(np.int32), np.array([scale, shift, low, high], np.float32))

    @classmethod
    def select(cls, source: Ints, scale: Floats) -> "Ramps":
        """Make ramps that only pick the features at `source` and multiply them by `scale`."""
        zero = np.zeros_like(scale)
        return cls.of(source, scale, shift=zero, low=zero - NEVER, high=zero + NEVER)

    def check(self, inputs: int, columns: int) -> None:
        """Refuse ramps whose arrays differ in length, or that read a feature that is not there."""
        has_shape = self.source.ndim == 1 and self.shape.shape == (4, self.source.size)
        require(has_shape and within(self.source, inputs), "ramps must read existing features")

    def width(self, inputs: int) -> int:
        """Return the number of ramps."""
        return len(self.source)

    def pack(self, inputs: int) -> Packed:
        """Lay the ramps out as an instruction for the scoring kernel.

        `code` selects the loop that picks, scales and clips. `floats` has each output's scale,
        shift and limits, and `ints` the feature that it reads. `numbers` says whether every output
        j reads feature j, in which case the kernel takes a faster loop.
        """
        in_order = np.array_equal(self.source, range(len(self.source)))
        return Packed(
            code=program.RAMPS, floats=(self.shape,), ints=(self.source,), numbers=(in_order,)
        )


@final
@dataclass(frozen=True, eq=False)
class Affine(Step):
    """A linear projection: x @ weights + bias."""

    weights: F32  # [inputs, outputs]
    bias: F32  # [outputs]

    def check(self, inputs: int, columns: int) -> None:
        """Refuse weights whose shape does not match the inputs and the bias."""
        has_shape = self.bias.ndim == 1 and self.weights.shape == (inputs, self.bias.size)
        require(has_shape, "a projection must match its input")

    def width(self, inputs: int) -> int:
        """Return the number of directions that are projected on."""
        return len(self.bias)

    def pack(self, inputs: int) -> Packed:
        """Lay the projection out as an instruction for the scoring kernel.

        `code` selects the matrix product, and `floats` has its weights and then its bias.
        """
        return Packed(code=program.AFFINE, floats=(self.weights, self.bias))

    def cost(self, inputs: int) -> float:
        """Count one multiply-add for each weight."""
        return self.weights.size


@final
@dataclass(frozen=True, eq=False)
class Similarities(Step):
    """A row's similarity to each of some fixed points, the landmarks.

    At the Euclidean distance d, the "laplace" similarity is exp(-gamma * d), and the "gaussian" one
    is exp(-gamma * d^2).
    """

    landmarks: F32  # [landmarks, inputs]
    gamma: float
    form: Literal["gaussian", "laplace"]

    def check(self, inputs: int, columns: int) -> None:
        """Refuse landmarks of another width than the input, and a gamma that is out of range."""
        is_valid = self.landmarks.shape[1:] == (inputs,) and 0 < self.gamma < _LARGEST_GAMMA
        require(is_valid, "landmarks must match their input, with a positive gamma")

    def width(self, inputs: int) -> int:
        """Return the number of landmarks."""
        return len(self.landmarks)

    def pack(self, inputs: int) -> Packed:
        """Lay the landmarks out as an instruction for the scoring kernel.

        `code` selects a matrix product that is followed by an exponential. `floats` has the
        product's weights and bias, and then gamma. `numbers` says whether the form is "laplace".

        The squared distance is |x|^2 - 2 x.landmark + |landmark|^2. The product gives the last two
        terms, and the kernel adds the first.
        """
        weights = -2 * self.landmarks.T
        bias = np.square(self.landmarks).sum(axis=1)
        gamma = np.array([self.gamma], np.float32)
        is_laplace = self.form == "laplace"
        return Packed(
            code=program.SIMILARITIES, floats=(weights, bias, gamma), numbers=(is_laplace,)
        )

    def cost(self, inputs: int) -> float:
        """Count a dot product and an exponential for each landmark."""
        return (inputs + _SIMILARITY_COST) * len(self.landmarks)


@final
@dataclass(frozen=True, eq=False)
class Exponential(Step):
    """Undoes a log link, by scale * (exp(min(x, cap)) - 1)."""

    scale: float
    cap: float

    def check(self, inputs: int, columns: int) -> None:
        """Refuse to be the first step, and refuse a scale or a cap that could overflow."""
        stays_finite = 0 < self.scale < _LARGEST_EXPONENTIAL_SCALE and self.cap < _LARGEST_EXPONENT
        require(inputs > 0 and stays_finite, "bad exponential")

    def width(self, inputs: int) -> int:
        """Keep the number of features."""
        return inputs

    def pack(self, inputs: int) -> Packed:
        """Lay the exponential out as an instruction for the scoring kernel.

        `code` selects the loop that undoes a log link, and `floats` has the scale and then the cap.
        """
        scale_and_cap = np.array([self.scale, self.cap], np.float32)
        return Packed(code=program.EXPONENTIAL, floats=(scale_and_cap,))

    def cost(self, inputs: int) -> float:
        """Count one exponential for each feature."""
        return _EXPONENTIAL_COST * inputs
