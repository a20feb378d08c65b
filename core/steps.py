"""Steps: the fitted transforms and learners that ensembles are chains of.

A step is plain arrays. Kernels check no bounds, so `check` must prove that a step from a file
cannot read outside them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, final

import numpy as np

from demur.core.arrays import Array, Floats, Ints, aligned
from demur.core.kernels import program
from demur.core.kernels.network import ACTIVATIONS, count_weights
from demur.core.kernels.recurrent import history_space
from demur.core.kernels.steps import CYCLE
from demur.core.kernels.trees import NEVER
from demur.core.records import F32, F64, I32, Record, require

MAX_WIDTH = 1 << 17
MAX_DEPTH = 64


class Packed(NamedTuple):
    """A step as `kernels.program.apply_step` reads it."""

    code: int
    floats: Sequence[Array] = ()
    ints: Sequence[Array] = ()
    doubles: Sequence[Array] = ()
    numbers: Sequence[int] = ()
    spare: int = 0  # float32 scratch values per row
    places: int = 0  # int32 scratch values


def _within(indices: Array, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all())


class Step(Record, ABC):
    @abstractmethod
    def check(self, inputs: int, columns: int) -> None:
        """Refuse arrays that do not suit `inputs` features made from `columns` cells."""

    @abstractmethod
    def width(self, inputs: int) -> int: ...

    @abstractmethod
    def pack(self) -> Packed: ...

    def apply(self, x: Floats, cells: Floats | None = None) -> Floats:
        """This step alone, as training needs it."""
        packed = self.pack()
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
        spare, places = aligned(packed.spare * program.TILE), np.empty(packed.places, np.int32)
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


def check_steps(steps: Sequence[Step], inputs: int, columns: int) -> int:
    """Returns the width that the chain ends with."""
    for step in steps:
        step.check(inputs, columns)
        inputs = step.width(inputs)
        require(0 < inputs <= MAX_WIDTH, f"a step must have 1 to {MAX_WIDTH} outputs")
    return inputs


@final
@dataclass(frozen=True, eq=False)
class Design(Step):
    """Cells to features: a scaled number, a gap flag, a category flag or a date's phase."""

    source: I32
    mode: I32
    centre: F64
    scale: F64

    def check(self, inputs: int, columns: int) -> None:
        shapes = {a.shape for a in (self.source, self.mode, self.centre, self.scale)}
        require(shapes == {(self.source.size,)}, "a design's arrays must be equally long")
        require(_within(self.source, columns), "a design must read the schema's columns")
        require(_within(self.mode, CYCLE + 1), "a design's modes must be known")

    def width(self, inputs: int) -> int:
        return len(self.source)

    def pack(self) -> Packed:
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
        inside = _within(self.source, columns) and _within(self.starts, self.table.size + 1)
        require(inside, "encodings must stay inside their table")

    def width(self, inputs: int) -> int:
        return inputs + len(self.source)

    def pack(self) -> Packed:
        ints = (self.source, self.starts)
        return Packed(program.ENCODINGS, (self.table,), ints, numbers=(len(self.table),))


@final
@dataclass(frozen=True, eq=False)
class SoftClip(Step):
    """x / sqrt(1 + (x / 3)^2): nearly x near zero, and never beyond 3."""

    def check(self, inputs: int, columns: int) -> None:
        require(inputs > 0, "a clip needs features")

    def width(self, inputs: int) -> int:
        return inputs

    def pack(self) -> Packed:
        return Packed(program.SOFT_CLIP)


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

    def pack(self) -> Packed:
        return Packed(program.CURVES, (self.knots, self.values), numbers=self.knots.shape[1:])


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
        require(fits and _within(self.source, inputs), "ramps must read existing features")

    def width(self, inputs: int) -> int:
        return len(self.source)

    def pack(self) -> Packed:
        return Packed(program.RAMPS, (self.shape,), (self.source,))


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

    def pack(self) -> Packed:
        return Packed(program.AFFINE, (self.weights, self.bias))


@final
@dataclass(frozen=True, eq=False)
class Similarities(Step):
    """exp(-sharpness * d) to each of `landmarks` [count, inputs]; d is squared if `gaussian`."""

    landmarks: F32
    sharpness: float
    form: Literal["gaussian", "laplace"]

    def check(self, inputs: int, columns: int) -> None:
        fits = self.landmarks.shape[1:] == (inputs,) and 0 < self.sharpness < 1e30
        require(fits, "landmarks must match their input, with a positive sharpness")

    def width(self, inputs: int) -> int:
        return len(self.landmarks)

    def pack(self) -> Packed:
        norms = np.square(self.landmarks).sum(axis=1)
        floats = (-2 * self.landmarks.T, norms, np.array([self.sharpness], np.float32))
        return Packed(program.SIMILARITIES, floats, numbers=(self.form == "laplace",))


@final
@dataclass(frozen=True, eq=False)
class Network(Step):
    """Laid out as `kernels.network` describes. Without hidden layers it is a linear model."""

    sizes: I32
    activation: Literal["relu", "tanh", "logistic"]
    weights: F32

    def check(self, inputs: int, columns: int) -> None:
        sizes = self.sizes
        layered = sizes.ndim == 1 and 2 <= sizes.size <= 16 and _within(sizes - 1, MAX_WIDTH)
        require(layered and sizes[0] == inputs, "a network's layers must match its input")
        require(self.weights.shape == (count_weights(sizes),), "a network needs all its weights")

    def width(self, inputs: int) -> int:
        return int(self.sizes[-1])

    def pack(self) -> Packed:
        numbers = (len(self.sizes), ACTIVATIONS.index(self.activation), len(self.weights))
        spare = int(self.sizes[1:-1].sum())
        return Packed(program.NETWORK, (self.weights,), (self.sizes,), (), numbers, spare)


@final
@dataclass(frozen=True, eq=False)
class Recurrent(Step):
    """`network` slid along `lags` features, as `kernels.recurrent` describes."""

    network: Network
    lags: int

    def check(self, inputs: int, columns: int) -> None:
        sizes = self.network.sizes
        require(sizes.shape == (3,), "a recurrent network has one hidden layer")
        self.network.check(int(sizes[0]), columns)
        fits = 0 < sizes[0] - sizes[1] <= self.lags == inputs
        require(fits, "a recurrent network's window must lie within its lags")

    def width(self, inputs: int) -> int:
        return self.network.width(inputs)

    def pack(self) -> Packed:
        spare = history_space(self.network.sizes, self.lags)
        return self.network.pack()._replace(code=program.RECURRENT, spare=spare)


@final
@dataclass(frozen=True, eq=False)
class Forest(Step):
    """The sum of trees. `links` is [3, nodes]: the feature, the left child, the row in `leaves`."""

    links: I32
    threshold: F32
    leaves: F32
    roots: I32
    depth: int

    def check(self, inputs: int, columns: int) -> None:
        nodes = self.threshold.size
        flat = self.threshold.ndim == self.roots.ndim == 1 and self.leaves.ndim == 2
        require(flat and self.links.shape == (3, nodes), "a forest's arrays must line up")
        feature, child, leaf = self.links
        # The last node has no right sibling to step to, even for an infinite feature.
        inside = _within(child, nodes) and _within(self.roots, nodes)
        require(inside and _within(feature, inputs), "a tree must stay among its nodes")
        require(_within(leaf, len(self.leaves)), "a tree must end in its leaves")
        closed = bool((self.threshold[child == nodes - 1] >= NEVER).all())
        require(closed and 0 <= self.depth <= MAX_DEPTH, "a tree must end")

    def width(self, inputs: int) -> int:
        return int(self.leaves.shape[1])

    def pack(self) -> Packed:
        threshold = np.where(self.threshold >= NEVER, np.float32(np.inf), self.threshold)
        numbers = (len(threshold), len(self.roots), len(self.leaves), self.depth)
        floats, ints = (threshold, self.leaves), (self.links, self.roots)
        return Packed(program.FOREST, floats, ints, (), numbers, places=len(self.roots))
