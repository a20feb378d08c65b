"""The steps that turn features into a member's scores: networks and forests.

`Step` explains the methods that they share.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.steps import MAX_WIDTH, SCALAR_COST, Packed, Step, within
from demur.core.ensembles.transforms import Affine
from demur.core.kernels import forests, program
from demur.core.kernels.chunk_scan import TILE
from demur.core.kernels.network import ACTIVATIONS, count_weights
from demur.core.kernels.recurrent import history_space
from demur.core.kernels.trees import NEVER
from demur.core.records import F32, I32, require

_MAX_LAYERS = 16  # with the input; this bounds the work that a file can ask for
_MAX_DEPTH = 64  # a walk takes `depth` steps whatever the tree, so this bounds its work too

# Costs are estimates for one row, in vectorised multiply-adds.
_WEIGHT_COST = 0.8  # for one of a network's weights
_NETWORK_OUTPUT_COST = 3 * SCALAR_COST  # for one of its scores, which are handled one by one
_WALK_COST = 60  # for going down one level of a tree, or reading one value of a leaf
_TEST_COST = 1.6  # for testing one node in a scan
_EXIT_COST = 3  # for looking up one value at the exit of a chunk
_LOOK_UPS_TO_LEAVE_CHUNK = 2  # what finding the exit and the next chunk adds to those look-ups
_TESTS_PER_CHUNK = 12  # chunks are seldom full
_TESTS_PER_ROW_AND_TREE = 8  # a scan skips the chunks of a large tree that no row reaches


@final
@dataclass(frozen=True, eq=False)
class Network(Step):
    """A feed-forward network. Without hidden layers it is a linear model.

    `weights` is flat. It holds each hidden layer as [inputs, units] and then its biases, and last
    the output layer as [outputs, inputs] and then its biases.
    """

    sizes: I32  # the width of each layer, from the input to the output
    activation: Literal["relu", "tanh", "logistic"]  # of the hidden layers
    weights: F32

    @classmethod
    def linear(cls, coefficients: Floats, bias: Floats) -> "Network":
        """Make a linear model from its coefficients [inputs, outputs] and its bias [outputs]."""
        weights = np.concatenate([coefficients.T.ravel(), bias], dtype=np.float32)
        return cls(sizes=np.array(coefficients.shape, np.int32), activation="relu", weights=weights)

    @property
    def is_linear(self) -> bool:
        """Whether the network has no hidden layer."""
        return len(self.sizes) == 2

    def check(self, inputs: int, columns: int) -> None:
        """Refuse layers that are too many, too wide or unsuited to the input or the weights."""
        sizes = self.sizes
        has_layers = sizes.ndim == 1 and 2 <= sizes.size <= _MAX_LAYERS
        fits_input = has_layers and within(sizes - 1, MAX_WIDTH) and sizes[0] == inputs
        require(fits_input, "a network's layers must match its input")
        require(self.weights.shape == (count_weights(sizes),), "a network needs all its weights")

    def width(self, inputs: int) -> int:
        """Return the width of the output layer."""
        return int(self.sizes[-1])

    def pack(self, inputs: int) -> Packed:
        """Lay the network out as an instruction for the scoring kernel.

        `code` selects the forward pass. `floats` has the weights, and `ints` the width of each
        layer. `numbers` has the count of layers, the activation's number and the count of weights.
        `spare` asks for one scratch value for each hidden unit and row.
        """
        return Packed(
            code=program.NETWORK,
            floats=(self.weights,),
            ints=(self.sizes,),
            numbers=(len(self.sizes), ACTIVATIONS.index(self.activation), len(self.weights)),
            spare=int(self.sizes[1:-1].sum()),
        )

    def cost(self, inputs: int) -> float:
        """Count the work for each weight and for each output."""
        return _WEIGHT_COST * self.weights.size + _NETWORK_OUTPUT_COST * self.width(inputs)


def fold_projection(projection: Affine, models: Sequence[Network]) -> list[Network]:
    """For each linear model, return one that does the work of `projection` and then its own."""
    outputs = int(models[0].sizes[-1])
    # All the models' coefficients side by side, as [projected features, models x outputs].
    stacked = np.vstack([model.weights[:-outputs].reshape(outputs, -1) for model in models]).T
    coefficients = np.split(projection.weights @ stacked, len(models), axis=1)
    added_biases = (projection.bias @ stacked).reshape(-1, outputs)
    return [
        Network.linear(coefficients[k], added_biases[k] + model.weights[-outputs:])
        for k, model in enumerate(models)
    ]


@final
@dataclass(frozen=True, eq=False)
class Recurrent(Step):
    """A simple-recurrent (Elman) network over a row whose features are the `lags` of a series.

    A window slides along the row, oldest lag first. At each place, the hidden layer reads the
    window and its own last activity. So `network.sizes` is [window + units, units, outputs].
    """

    network: Network
    lags: int

    def check(self, inputs: int, columns: int) -> None:
        """Refuse a network that has not one hidden layer, or reads more lags than a row has."""
        sizes = self.network.sizes
        require(sizes.shape == (3,), "a recurrent network has one hidden layer")
        self.network.check(int(sizes[0]), columns)
        window = sizes[0] - sizes[1]
        fits_row = self.lags == inputs and 0 < window <= self.lags
        require(fits_row, "a recurrent network's window must lie within its lags")

    def width(self, inputs: int) -> int:
        """Return the width of the network's output layer."""
        return self.network.width(inputs)

    def pack(self, inputs: int) -> Packed:
        """Lay the recurrent network out as an instruction for the scoring kernel.

        The weights, layer widths and counts are laid out as for a feed-forward network. Only two
        parts differ: `code` selects the pass that steps along the lags, and `spare` asks for
        scratch space for what the hidden layer reads at every step.
        """
        spare = history_space(self.network.sizes, self.lags)
        return self.network.pack(inputs)._replace(code=program.RECURRENT, spare=spare)

    def cost(self, inputs: int) -> float:
        """Count one pass through the network for each lag."""
        return self.lags * self.network.cost(inputs)


class _ScanTables(NamedTuple):
    """A forest cut into chunks, as `kernels.forests.scan` reads it. A chunk is a small subtree."""

    chunks: Ints  # [chunks, 4]; empty if the forest cannot be scanned
    tests: Ints  # [tested nodes, 3]
    # These two end in `forests.EXITS` spare entries, since a scan reads that many at once.
    next_chunk: Ints  # for each exit of a chunk, the chunk that it leads to, or -1
    exit_leaf: Ints  # for each exit of a chunk, its row in the forest's `leaves`, or -1


@final
@dataclass(frozen=True, eq=False)
class Forest(Step):
    """The sum of some decision trees, whose nodes are stored in the same arrays.

    A node sends a row to its left child if the feature is at most the threshold, and else to the
    node after that child. A leaf is its own child, with the threshold NEVER.

    The kernel has two ways to sum the trees, which agree to the bit. It *walks* each row down each
    tree, or it *scans* the nodes, testing each against a whole tile of rows at once.
    """

    links: I32  # [3, nodes]: each node's feature, its left child, and its row in `leaves`
    threshold: F32  # [nodes]
    leaves: F32  # [leaves, outputs]
    roots: I32  # [trees]
    depth: int  # of the deepest tree

    def check(self, inputs: int, columns: int) -> None:
        """Refuse a forest in which a walk could leave the nodes, the features or the leaves."""
        nodes = self.threshold.size
        has_axes = self.threshold.ndim == self.roots.ndim == 1 and self.leaves.ndim == 2
        require(has_axes and self.links.shape == (3, nodes), "a forest's arrays must line up")
        feature, child, leaf = self.links
        among_nodes = within(child, nodes) and within(self.roots, nodes)
        require(among_nodes and within(feature, inputs), "a tree must stay among its nodes")
        require(within(leaf, len(self.leaves)), "a tree must end in its leaves")
        # No node follows the last one, so a node whose left child that is must never go right.
        stops_at_last_node = bool((self.threshold[child == nodes - 1] >= NEVER).all())
        require(stops_at_last_node and 0 <= self.depth <= _MAX_DEPTH, "a tree must end")

    def width(self, inputs: int) -> int:
        """Return the number of values in a leaf."""
        return int(self.leaves.shape[1])

    def pack(self, inputs: int) -> Packed:
        """Lay the forest out as an instruction for the scoring kernel.

        `code` selects the sum of trees. The kernel either walks each row down each tree, or scans:
        it tests every node against a tile of up to 64 rows at once. For that the trees are cut into
        small subtrees, the chunks, whose ends are called exits.

        `floats` and `ints` have the arrays for the walk and then those for the scan, whose `counts`
        begin with the fewest rows that are worth a scan. `numbers` has the counts of nodes, trees
        and leaves, and the depth. `spare` and `places` ask for float and integer scratch space.
        """
        # A file can hold no infinity, but even an infinite feature must stay at its leaf.
        threshold = np.where(self.threshold >= NEVER, np.float32(np.inf), self.threshold)
        scan = self._scan_tables(threshold)
        # An exit to another chunk has the leaf -1, which picks the appended row of zeros.
        leaves_and_zeros = np.vstack([self.leaves, np.zeros_like(self.leaves[:1])])
        exit_values = leaves_and_zeros[scan.exit_leaf].T

        more_than_a_tile = TILE + 1
        fewest_scanned = self._fewest_rows_worth_a_scan() if len(scan.chunks) else more_than_a_tile
        exits = len(scan.exit_leaf) - forests.EXITS
        counts = np.array([fewest_scanned, len(scan.chunks), len(scan.tests), exits])
        return Packed(
            code=program.FOREST,
            floats=(threshold, self.leaves, exit_values),
            ints=(self.links, self.roots, counts, scan.chunks, scan.tests, scan.next_chunk),
            numbers=(len(threshold), len(self.roots), len(self.leaves), self.depth),
            spare=inputs + self.width(inputs),  # a scan's transposed features, and its sums
            places=max(len(self.roots), TILE),  # a walk's node by tree, or a scan's chunk by row
        )

    def cost(self, inputs: int) -> float:
        """Count a scan of all the nodes that are no leaves, which are about half of them."""
        return self._scan_cost(len(self.threshold) / 2) + SCALAR_COST * self.width(inputs)

    def _scan_cost(self, tests: float) -> float:
        """Estimate the cost for each row of testing so many nodes against a full batch of rows."""
        outputs = int(self.leaves.shape[1])
        chunks = max(len(self.roots), tests / _TESTS_PER_CHUNK)
        return _TEST_COST * tests + _EXIT_COST * (outputs + _LOOK_UPS_TO_LEAVE_CHUNK) * chunks

    def _fewest_rows_worth_a_scan(self) -> int:
        """Return the number of rows from which a scan should be faster than a walk.

        A scan tests every node against TILE rows at once, and takes as long for one row as for all
        of them. A walk follows each row down each tree, and is paid row by row.
        """
        trees = len(self.roots)
        tests = min(len(self.threshold) / 2, trees * _TESTS_PER_ROW_AND_TREE * TILE)
        walk_cost = float(_WALK_COST * trees * (self.depth + self.leaves.shape[1]))
        return math.ceil(TILE * self._scan_cost(tests) / max(walk_cost, 1))

    def _scan_tables(self, threshold: Floats) -> _ScanTables:
        """Cut the trees into small subtrees, so that the kernel can test many rows at once.

        Such a subtree is a chunk, and each of its ends is an exit. `threshold` [nodes] must be
        infinite at the leaves.
        """
        nodes = len(threshold)
        chunks = np.empty((nodes, 4), np.int32)
        tests = np.empty((nodes, 3), np.int32)
        exits = np.full((2, 2 * nodes + forests.EXITS), -1, np.int32)
        work = np.zeros((4, nodes), np.int32)
        # Arrays from a file can be read-only, for which numba would compile the kernel again.
        links, roots = self.links.copy(), self.roots.copy()
        chunk_count, test_count, exit_count = forests.cut_into_chunks(
            links, threshold, roots, self.depth, work, chunks, tests, exits
        )
        next_chunk, exit_leaf = exits[:, : exit_count + forests.EXITS]
        return _ScanTables(chunks[:chunk_count], tests[:test_count], next_chunk, exit_leaf)
