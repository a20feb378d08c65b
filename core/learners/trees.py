"""Members made of trees, which see steps and interactions that small networks miss."""

from dataclasses import dataclass
from typing import NamedTuple, final

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.ensembles.predictors import Forest
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Link
from demur.core.kernels.jit import generator_state
from demur.core.kernels.tree_memory import allocate_nodes, allocate_scratch
from demur.core.kernels.trees import NEVER, Growth, Nodes, grow_forest
from demur.core.learners.base import Learner, Replica
from demur.core.tasks import Classification, Target

_LEAF_VALUES = 1 << 15  # in a tree, so that files stay small whatever the rows and classes
_LEAST_VALUES_PER_LEAF = 8  # its nodes take room too, so a leaf counts as at least so many values
_LEAST_LEAF_BUDGET = 64  # however many classes there are, a tree may have so many leaves


class _GrownForest(NamedTuple):
    """What the kernel leaves behind."""

    nodes: Nodes  # with room to spare
    node_count: int
    gains: Floats  # [features]


@final
@dataclass(frozen=True)
class Trees(Learner):
    """Fits extremely randomised trees, or with a `learning_rate`, gradient-boosted ones.

    Attributes
    ----------
    trees, depth
        How many trees a member has, and how deep each may grow.
    tries
        How many random splits are compared at each node.
    least_rows
        A node with fewer distinct rows is not split.
    learning_rate
        The share of its Newton step that a boosted tree takes. With 0, the trees are independent.
    smoothing
        An L2 penalty on the leaves' values, which shrinks those of small leaves most.
    log_link
        Whether to boost values of 0 or more by the Poisson loss.
    """

    trees: int = 10
    depth: int = 32
    tries: int = 8
    least_rows: int = 2
    learning_rate: float = 0.0
    smoothing: float = 1e-6
    log_link: bool = False

    def link(self, target: Target) -> Link:
        """Return the target's usual link, except that unboosted trees give shares of classes."""
        if not self.learning_rate and isinstance(target, Classification):
            return "proportion"
        return target.link

    @property
    def can_be_monotonic(self) -> bool:
        """True, since a split that goes the wrong way can be passed over."""
        return True

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        """Grow a forest. Under a log link, its inverse follows as a step."""
        grown = self._grow(replica.for_log_link() if self.log_link else replica, rng)
        forest = self._as_step(grown, two_classes=replica.targets.shape[1] == 2)
        return forest, *replica.last_steps(self.log_link)

    def gains(self, replica: Replica, rng: np.random.Generator) -> Floats:
        """Grow a forest, and return how much the splits on each feature lower the loss."""
        return self._grow(replica, rng).gains

    def _grow(self, replica: Replica, rng: np.random.Generator) -> _GrownForest:
        """Run the kernel on the replica's rows. Of two classes, it fits only the second."""
        rows = replica.rows
        targets = replica.targets[rows]
        if targets.shape[1] == 2:
            targets = targets[:, 1:]
        outputs = targets.shape[1]

        leaf_budget = max(_LEAST_LEAF_BUDGET, _LEAF_VALUES // max(outputs, _LEAST_VALUES_PER_LEAF))
        most_leaves = min(2**self.depth, len(rows), leaf_budget)
        least_rows = self.least_rows
        if not self.learning_rate:  # such trees grow deep, so they must spread their leaves
            least_rows = max(least_rows, len(rows) // most_leaves)
        growth = Growth(
            trees=self.trees,
            depth=self.depth,
            tries=self.tries,
            least_rows=least_rows,
            learning_rate=float(self.learning_rate),
            smoothing=float(self.smoothing),
            log_loss=isinstance(replica.target, Classification),
            log_link=self.log_link,
        )

        nodes_per_tree = 2 * most_leaves
        nodes = allocate_nodes(self.trees, nodes_per_tree, outputs)
        scratch = allocate_scratch(len(rows), replica.features.shape[1], nodes_per_tree, outputs)
        features = np.ascontiguousarray(replica.features[rows].T)
        if replica.directions is not None:
            features[np.isnan(replica.directions)] = 0  # no split can then use them
            scratch = scratch._replace(directions=replica.directions)
        node_count = grow_forest(
            features,
            np.ascontiguousarray(targets.T),
            replica.drawn_weights,
            growth,
            nodes,
            scratch,
            generator_state(rng),
        )
        return _GrownForest(nodes, node_count, scratch.gains)

    def _as_step(self, grown: _GrownForest, two_classes: bool) -> Forest:
        """Copy the used nodes into a `Forest`, giving the first of two classes its own values."""
        nodes, count = grown.nodes, grown.node_count
        threshold = nodes.threshold[:count].copy()
        child = nodes.child[:count]
        is_leaf = threshold >= NEVER
        leaves: Floats = nodes.value[:count][is_leaf]
        if two_classes:
            # Boosting gives log odds against a score of 0. Otherwise each tree has an equal part
            # of the total probability.
            first_class = 0 * leaves if self.learning_rate else np.float32(1 / self.trees) - leaves
            leaves = np.hstack([first_class, leaves])
        leaf_numbers = np.where(is_leaf, np.cumsum(is_leaf) - 1, 0)
        links = np.array([nodes.feature[:count], child, leaf_numbers], np.int32)
        return Forest(links, threshold, leaves, nodes.roots, _depth(nodes.roots, child, is_leaf))


def _depth(roots: Ints, child: Ints, is_leaf: Flags) -> int:
    """Return the number of splits on the longest path from a root to a leaf."""
    depth = 0
    level = roots
    while not is_leaf[level].all():
        left_children = child[level[~is_leaf[level]]]
        level = np.concatenate([left_children, left_children + 1])
        depth += 1
    return depth
