"""The solvers: for each, a learner's first settings and the changes that the search tries.

`SOLVERS`, at the end, is the one list of them. A search starts from a moderate setting and mostly
tries one on either side of it, so the exact values below matter less than their span.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.learners.base import Learner
from demur.core.learners.networks import Networks
from demur.core.learners.ridge import Ridge
from demur.core.learners.trees import Trees
from demur.core.training.shape import FEW_ROWS, Shape
from demur.core.training.stages import Change, Stage, ladder, stage


class Tuning(NamedTuple):
    """A learner with the settings that a search starts from, and the stages of that search."""

    learner: Learner
    stages: Sequence[Stage] = ()


def log_link_stages(shape: Shape) -> list[Stage]:
    """Return a stage that tries a log link if the target is skewed, and otherwise no stage."""
    if shape.skewed:
        return [stage("log_link", True)]
    return []


# Networks trained by Adam start with moderate noise and decay, and try both less and more.
_ADAM = Networks(noise=0.2, weight_decay=0.1, column_decay=0.02, learning_rate=0.02)
_ADAM_NOISE_STAGE = Stage(
    [[{"noise": 0.0, "weight_decay": 0.01}], [{"noise": 0.6, "weight_decay": 0.3}]]
)
_ADAM_COLUMN_DECAY_STAGE = stage("column_decay", 0.0, 0.1)
_USUAL_EPOCHS = 25  # wherever that makes a number of steps between the next two
_FEWEST_STEPS = 250  # in fewer, a network cannot learn
_MOST_STEPS = 3000  # more are seldom needed, and the search can still choose them
_EPOCHS_FACTOR = 3  # the search starts this much shorter, and may end this much longer
_GAIN_FOR_MORE_EPOCHS = 0.01  # of the loss; less does not pay for three times the training
# Pairs of a number of rows and the batch size below it. Small batches give few rows enough steps.
_BATCH_SIZES = ((1000, 32), (10_000, 64))
_LARGEST_BATCH = 128  # for more rows, since a large batch is cheaper for each row


def adam(shape: Shape, hidden: tuple[int, ...] = _ADAM.hidden) -> Tuning:
    """Return networks trained by Adam, which choose their noise, decay and training length."""
    batch_size = next((size for rows, size in _BATCH_SIZES if shape.rows < rows), _LARGEST_BATCH)
    usual_steps = _USUAL_EPOCHS * shape.rows / batch_size
    steps = np.clip(usual_steps, _FEWEST_STEPS, _MOST_STEPS) * shape.effort
    epochs = round(float(steps * batch_size / shape.rows), 1)
    shorter = round(epochs / _EPOCHS_FACTOR, 1)
    longer = round(epochs * _EPOCHS_FACTOR, 1)
    stages = [
        _ADAM_NOISE_STAGE,
        *log_link_stages(shape),
        _ADAM_COLUMN_DECAY_STAGE,
        Stage([ladder("epochs", epochs, longer)], _GAIN_FOR_MORE_EPOCHS),
    ]
    return Tuning(replace(_ADAM, hidden=hidden, epochs=shorter, batch_size=batch_size), stages)


# Noise makes BFGS train on several copies of the rows, so it starts without and tries it last.
_BFGS = Networks(noise=0.0, weight_decay=0.1, epochs=100.0, solver="bfgs")
_BFGS_STAGES = (
    Stage([ladder("weight_decay", 1.0, 5.0), ladder("weight_decay", 0.003)]),
    stage("noise", 0.2),
)


def bfgs(shape: Shape) -> Tuning:
    """Return networks trained by BFGS, which choose their decay and noise, at any shape."""
    return Tuning(_BFGS, _BFGS_STAGES)


# The penalty is relative to the features' scale, so the same values suit any table.
_RIDGE = Ridge(weight_decay=0.1)
_RIDGE_STAGES = (Stage([ladder("weight_decay", 1.0, 8.0), ladder("weight_decay", 0.005)]),)


def ridge(shape: Shape) -> Tuning:
    """Return ridge regressions, which choose their penalty, at any shape."""
    return Tuning(_RIDGE, _RIDGE_STAGES)


_TREES_FOR_FEW_ROWS = 36  # in each member; small trees are cheap, and more give a smoother answer
_TREES = 12  # in each member otherwise, since the members are averaged too
_TRIES_PER_ROOT = 1.5  # a split tries somewhat more than the customary root of the features
_FOREST_TRIES = (2, 96)  # a split needs a choice, and each try takes time
_MOST_GREEDY_TRIES = 64  # the search also tries as many as there are features, up to this
# The fewest rows in a node that splits. Larger leaves average out noisy labels, and cost less.
_FEW_NODE_ROWS, _USUAL_NODE_ROWS, _MANY_NODE_ROWS = 2, 10, 40


def forest(shape: Shape) -> Tuning:
    """Return extremely randomised trees, which choose their leaves' size and their greed."""
    trees = _TREES_FOR_FEW_ROWS if shape.rows <= FEW_ROWS else _TREES
    tries = int(np.clip(_TRIES_PER_ROOT * shape.features**0.5, *_FOREST_TRIES))
    greedy_tries = int(np.clip(shape.features, tries, _MOST_GREEDY_TRIES))
    finer = [{"least_rows": _FEW_NODE_ROWS}, {"tries": greedy_tries}]
    changes = Stage([ladder("least_rows", _MANY_NODE_ROWS), finer])
    return Tuning(Trees(trees=trees, tries=tries, least_rows=_USUAL_NODE_ROWS), [changes])


# Boosting starts at a middle depth and rate. Shallower trees learn less each, so there are more.
_BOOSTING = Trees(trees=80, depth=4, least_rows=8, learning_rate=0.2, smoothing=1.0)
_TREES_BY_DEPTH = {2: 120, 7: 60}
_SLOW_RATE, _FAST_RATE = 0.08, 0.4
FEATURES_PER_TRY = 3  # a split tries a third of the features, so that the members differ
_BOOSTING_TRIES = (3, 32)  # a split needs a choice, and each try takes time


def boosting(shape: Shape) -> Tuning:
    """Return gradient-boosted trees, which choose their depth and learning rate."""
    tries = int(np.clip(shape.features / FEATURES_PER_TRY, *_BOOSTING_TRIES))
    depths = [[{"depth": depth, "trees": trees}] for depth, trees in _TREES_BY_DEPTH.items()]
    # Noisy labels want less fitting. Exact values want more, and first by further trees.
    more: list[Change] = [{"learning_rate": _FAST_RATE}]
    if shape.effort > 1:
        more.insert(0, {"trees": _BOOSTING.trees * shape.effort})
    amount = Stage([ladder("learning_rate", _SLOW_RATE), more])
    stages = [*log_link_stages(shape), Stage(depths), amount]
    return Tuning(replace(_BOOSTING, tries=tries), stages)


# No value of an embedding matters by itself, so networks on one take much noise and fade out none.
# Strong decay also keeps them unsure of texts from classes that they never met.
_EMBEDDING_NETWORKS = Networks(noise=0.8, weight_decay=1.0, learning_rate=0.01)
_EMBEDDING_NOISE_STAGE = Stage([[{"weight_decay": 0.2}], [{"noise": 1.5, "weight_decay": 3.0}]])
_EMBEDDING_PENALTY_STAGE = Stage([ladder("weight_decay", 0.15, 1.0), ladder("weight_decay", 0.005)])
_EMBEDDING_RIDGE = Tuning(Ridge(weight_decay=0.02), [_EMBEDDING_PENALTY_STAGE])
_UNITS_PER_OUTPUT = 2  # a hidden layer must be wider than the classes are many
_EMBEDDING_UNITS = (32, 128)


def adam_for_embeddings(shape: Shape) -> Tuning:
    """Return networks that suit an encoder's embeddings, and choose their noise and decay."""
    units = int(np.clip(_UNITS_PER_OUTPUT * shape.outputs, *_EMBEDDING_UNITS))
    first = adam(shape).learner
    assert isinstance(first, Networks)
    epochs = round(first.epochs * _EPOCHS_FACTOR, 1)  # under so much noise, the shortest is too few
    learner = replace(
        _EMBEDDING_NETWORKS, hidden=(units,), epochs=epochs, batch_size=first.batch_size
    )
    return Tuning(learner, [_EMBEDDING_NOISE_STAGE])


def ridge_for_embeddings(shape: Shape) -> Tuning:
    """Return ridge regressions that suit embeddings, whose many classes need a light penalty."""
    return _EMBEDDING_RIDGE


class Solver(NamedTuple):
    """A way to train an ensemble's members, which the setting `solver` names.

    Any setting of the estimator that is also a field of the learner is passed on to it.
    """

    tuning: Callable[[Shape], Tuning]
    ignores: tuple[str, ...]  # the estimator's settings that have no effect, and so are refused
    is_network: bool = False  # whether it can take a `penalty` and `recurrent_steps`
    tuning_for_embeddings: Callable[[Shape], Tuning] | None = None  # if it differs from `tuning`


_NETWORK_SETTINGS = ("hidden", "activation", "loss", "noise", "epochs", "initial_range")
_ADAM_SETTINGS = ("column_decay", "batch_size", "learning_rate")

SOLVERS: dict[str, Solver] = {
    "adam": Solver(adam, ignores=(), is_network=True, tuning_for_embeddings=adam_for_embeddings),
    "bfgs": Solver(bfgs, ignores=_ADAM_SETTINGS, is_network=True),
    "ridge": Solver(
        ridge,
        ignores=(*_NETWORK_SETTINGS, *_ADAM_SETTINGS),
        tuning_for_embeddings=ridge_for_embeddings,
    ),
    "trees": Solver(forest, ignores=(*_NETWORK_SETTINGS, *_ADAM_SETTINGS, "weight_decay")),
    "boosting": Solver(
        boosting, ignores=(*_NETWORK_SETTINGS, "column_decay", "batch_size", "weight_decay")
    ),
}
