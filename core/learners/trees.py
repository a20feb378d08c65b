"""Members made of trees, which see steps and interactions that small networks miss."""

from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.predictors import Forest
from demur.core.ensembles.steps import Step
from demur.core.ensembles.trained import Link
from demur.core.kernels.jit import generator_state
from demur.core.kernels.trees import NEVER, Growth, Nodes, Scratch, grow_forest
from demur.core.learners.base import Learner, Replica
from demur.core.tasks import Classification, Target

_LEAF_VALUES = 1 << 15  # per tree, so that files stay small whatever the rows and classes


@final
@dataclass(frozen=True)
class Trees(Learner):
    """Extremely randomised trees, or with a `learning_rate`, gradient-boosted ones."""

    trees: int = 10
    depth: int = 32
    tries: int = 8
    least_rows: int = 2
    learning_rate: float = 0.0
    smoothing: float = 1e-6
    log_link: bool = False  # for boosting values of 0 or more, by the Poisson loss

    def link(self, target: Target) -> Link:
        if not self.learning_rate and isinstance(target, Classification):
            return "proportion"
        return target.link

    def fit(self, replica: Replica, rng: np.random.Generator) -> tuple[Step, ...]:
        nodes, used, _ = self._grow(replica.over_mean() if self.log_link else replica, rng)
        forest = self._pack(nodes, used, pair=replica.targets.shape[1] == 2)
        return (forest, replica.exponential()) if self.log_link else (forest,)

    def gains(self, replica: Replica, rng: np.random.Generator) -> Floats:
        """How much the splits on each feature reduce the loss."""
        return self._grow(replica, rng)[2]

    def _grow(self, replica: Replica, rng: np.random.Generator) -> tuple[Nodes, int, Floats]:
        rows, targets = replica.rows, replica.targets
        targets = np.ascontiguousarray(targets[rows, int(targets.shape[1] == 2) :].T)
        outputs = len(targets)
        leaves = min(2**self.depth, len(rows), max(64, _LEAF_VALUES // max(outputs, 8)))
        growth = Growth(
            self.trees,
            self.depth,
            self.tries,
            max(self.least_rows, len(rows) // leaves if not self.learning_rate else 0),
            float(self.learning_rate),
            float(self.smoothing),
            isinstance(replica.target, Classification),
            self.log_link,
        )
        x = np.ascontiguousarray(replica.features[rows].T)
        nodes, scratch = _space(self.trees, 2 * leaves, outputs, *x.shape)
        weights = replica.drawn_weights
        used = grow_forest(x, targets, weights, growth, nodes, scratch, generator_state(rng))
        return nodes, used, scratch.gains

    def _pack(self, nodes: Nodes, used: int, pair: bool) -> Forest:
        threshold, child = nodes.threshold[:used].copy(), nodes.child[:used]
        is_leaf = threshold >= NEVER
        values: Floats = nodes.value[:used][is_leaf]
        if pair:
            other = 0 * values if self.learning_rate else np.float32(1 / self.trees) - values
            values = np.hstack([other, values])
        links = np.array([nodes.feature[:used], child, np.cumsum(is_leaf) * is_leaf - is_leaf])
        depth, level = 0, nodes.roots
        while len(level := child[level[~is_leaf[level]]]):
            depth, level = depth + 1, np.concatenate([level, level + 1])
        return Forest(links.astype(np.int32), threshold, values, nodes.roots, depth)


def _space(count: int, size: int, outputs: int, features: int, rows: int) -> tuple[Nodes, Scratch]:
    nodes = Nodes(
        feature=np.empty(count * size, np.int32),
        threshold=np.empty(count * size, np.float32),
        child=np.empty(count * size, np.int32),
        value=np.empty((count * size, outputs), np.float32),
        roots=np.empty(count, np.int32),
    )
    scratch = Scratch(
        order=np.empty(rows, np.int32),
        sums=np.empty((outputs + 1, rows), np.float32),
        totals=np.empty(outputs + 1, np.float32),
        side=np.empty(rows, np.float32),
        scores=np.zeros((outputs, rows), np.float32),
        spans=np.empty((size, 3), np.int64),
        gains=np.zeros(features),
        useful=np.zeros(4096, np.int64),
    )
    return nodes, scratch
