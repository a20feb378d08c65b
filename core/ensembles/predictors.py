"""The steps that end in a member's scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import MAX_WIDTH, SCALAR, Packed, Step, within
from demur.core.ensembles.transforms import Affine
from demur.core.kernels import forests, program
from demur.core.kernels.forests import TILE
from demur.core.kernels.network import ACTIVATIONS, count_weights
from demur.core.kernels.recurrent import history_space
from demur.core.kernels.trees import NEVER
from demur.core.records import F32, I32, require

MAX_DEPTH = 64
_STEP, _TEST, _LOOK_UP = 60, 1.6, 3  # a row's cost for a level walked, a node scanned, an exit read


@final
@dataclass(frozen=True, eq=False)
class Network(Step):
    """Laid out as `kernels.network` describes. Without hidden layers it is a linear model."""

    sizes: I32
    activation: Literal["relu", "tanh", "logistic"]
    weights: F32

    @classmethod
    def linear(cls, coefficients: Floats, bias: Floats) -> "Network":
        """From coefficients [inputs, outputs]."""
        flat = np.concatenate([coefficients.T.ravel(), bias], dtype=np.float32)
        return cls(np.array(coefficients.shape, np.int32), "relu", flat)

    @staticmethod
    def after(first: Affine, linear: Sequence["Network"]) -> list["Network"]:
        """For each linear model, one that also does the projection's work."""
        outputs = int(linear[0].sizes[-1])
        own = np.vstack([one.weights[:-outputs].reshape(outputs, -1) for one in linear]).T
        weights, biases = first.weights @ own, (first.bias @ own).reshape(-1, outputs)
        parts = zip(np.split(weights, len(linear), axis=1), biases, linear, strict=True)
        return [Network.linear(w, bias + one.weights[-outputs:]) for w, bias, one in parts]

    def check(self, inputs: int, columns: int) -> None:
        sizes = self.sizes
        layered = sizes.ndim == 1 and 2 <= sizes.size <= 16 and within(sizes - 1, MAX_WIDTH)
        require(layered and sizes[0] == inputs, "a network's layers must match its input")
        require(self.weights.shape == (count_weights(sizes),), "a network needs all its weights")

    def width(self, inputs: int) -> int:
        return int(self.sizes[-1])

    def pack(self, inputs: int) -> Packed:
        numbers = (len(self.sizes), ACTIVATIONS.index(self.activation), len(self.weights))
        spare = int(self.sizes[1:-1].sum())
        return Packed(program.NETWORK, (self.weights,), (self.sizes,), (), numbers, spare)

    def cost(self, inputs: int) -> float:
        return 0.8 * self.weights.size + 3 * SCALAR * self.width(inputs)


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

    def pack(self, inputs: int) -> Packed:
        spare = history_space(self.network.sizes, self.lags)
        return self.network.pack(inputs)._replace(code=program.RECURRENT, spare=spare)

    def cost(self, inputs: int) -> float:
        return self.lags * self.network.cost(inputs)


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
        inside = within(child, nodes) and within(self.roots, nodes)
        require(inside and within(feature, inputs), "a tree must stay among its nodes")
        require(within(leaf, len(self.leaves)), "a tree must end in its leaves")
        closed = bool((self.threshold[child == nodes - 1] >= NEVER).all())
        require(closed and 0 <= self.depth <= MAX_DEPTH, "a tree must end")

    def width(self, inputs: int) -> int:
        return int(self.leaves.shape[1])

    def pack(self, inputs: int) -> Packed:
        threshold = np.where(self.threshold >= NEVER, np.float32(np.inf), self.threshold)
        numbers = (len(threshold), len(self.roots), len(self.leaves), self.depth)
        chunks, tests, (onward, leaf) = self._chunks(threshold)
        values = np.vstack([self.leaves, np.zeros_like(self.leaves[:1])])[leaf].T
        # A scan takes as long for one row as for a tile, and a walk is paid row by row.
        reached = min(len(threshold) / 2, len(self.roots) * 8 * TILE)  # of large trees, not all
        least = math.ceil(TILE * self._scanning(reached) / max(self._walking, 1))
        sizes = [least if len(chunks) else TILE + 1, len(chunks), len(tests)]
        sizes.append(len(leaf) - forests.EXITS)
        floats = (threshold, self.leaves, values)
        ints = (self.links, self.roots, np.array(sizes), chunks, tests, onward)
        spare, places = inputs + self.width(inputs), max(len(self.roots), TILE)
        return Packed(program.FOREST, floats, ints, (), numbers, spare, places)

    def cost(self, inputs: int) -> float:
        return self._scanning(len(self.threshold) / 2) + SCALAR * self.width(inputs)

    @property
    def _walking(self) -> float:
        return float(_STEP * len(self.roots) * (self.depth + self.leaves.shape[1]))

    def _scanning(self, tested: float) -> float:
        trees, outputs = len(self.roots), int(self.leaves.shape[1])
        return _TEST * tested + _LOOK_UP * (outputs + 2) * max(trees, tested / 12)

    def _chunks(self, threshold: Floats) -> tuple[Ints, Ints, Ints]:
        nodes = len(threshold)
        chunks, tests = np.empty((nodes, 4), np.int32), np.empty((nodes, 3), np.int32)
        exits = np.full((2, 2 * nodes + forests.EXITS), -1, np.int32)
        links, roots, work = self.links.copy(), self.roots.copy(), np.zeros((4, nodes), np.int32)
        made = forests.cut_into_chunks(
            links, threshold, roots, self.depth, work, chunks, tests, exits
        )
        return chunks[: made[0]], tests[: made[1]], exits[:, : made[2] + forests.EXITS]
