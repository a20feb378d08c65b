"""The ensembles of the default model, for tables, for long tables and for signals.

An ensemble's position seeds its members, so the order of the recipes is part of the model.
"""

from dataclasses import replace

import numpy as np

from demur.core.datasets.training_set import TrainingSet
from demur.core.learners.networks import Networks
from demur.core.learners.ridge import Ridge
from demur.core.learners.trees import Trees
from demur.core.representations.base import Represented
from demur.core.representations.projections import nystroem, row_span, similarities
from demur.core.training import solvers
from demur.core.training.representations import REPRESENTATIONS
from demur.core.training.search import Recipe
from demur.core.training.shape import Shape
from demur.core.training.solvers import Tuning, log_link_stages
from demur.core.training.stages import Stage, stage

_MANY_CLASSES = 100  # beyond, no trees: each leaf holds a value for each class, and few rows of any
_FAVOURED = 2.0  # the prior of trees and of free text's scores, which are seldom a bad choice


def default_recipes(data: TrainingSet) -> dict[str, Recipe]:
    """Return the recipe of each ensemble that the default model trains on these rows, by name."""
    shape = Shape.of(data)
    if data.schema.signal:
        return _for_signals(shape)
    recipes = _for_long_tables(shape) if shape.is_long else _for_tables(shape)
    if shape.outputs > _MANY_CLASSES:
        del recipes["boosted"], recipes["trees"]
    if data.schema.free_text:
        recipes["words"] = _recipe("words", solvers.ridge(shape), prior=_FAVOURED)
    if data.embeddings:
        recipes |= _for_embeddings(shape)
    return recipes


def _recipe(representation: str, tuning: Tuning, prior: float = 1.0) -> Recipe:
    """Return the recipe that trains a learner on the representation of that name."""
    represent = REPRESENTATIONS[representation]
    return Recipe(
        label=representation,
        representation=represent,
        learner=tuning.learner,
        stages=tuning.stages,
        prior=prior,
    )


def _reserve(representation: str, tuning: Tuning) -> Recipe:
    """Return a recipe that is trained only where the first ensembles leave much to gain."""
    return replace(_recipe(representation, tuning), is_reserve=True)


def _boosted_representation(shape: Shape) -> str:
    """Name the features for boosting. Random cuts would seldom find the good ones among many."""
    return "selected" if shape.is_wide else "scaled"


_TWO_LAYERS = (64, 32)  # one ensemble of networks is deeper, to differ from the others
# Gaussian similarities are smooth already, so they start with a lighter penalty.
_GAUSSIAN_RIDGE = Tuning(Ridge(weight_decay=0.03), [stage("weight_decay", 0.5, 0.001)])


def _for_tables(shape: Shape) -> dict[str, Recipe]:
    """Return networks, trees and kernel ridge regressions, each with a full search."""
    networks = solvers.adam(shape)
    deep_networks = solvers.adam(shape, _TWO_LAYERS)
    ridge = solvers.ridge(shape)
    recipes = {
        "sphered": _recipe("sphered", networks),
        "selected": _recipe("selected", networks),
        "trees": _recipe("scaled", solvers.forest(shape), _FAVOURED),
        "boosted": _recipe(_boosted_representation(shape), solvers.boosting(shape), _FAVOURED),
    }
    if shape.is_wide:
        recipes["components"] = _reserve("components", deep_networks)
        recipes["linear"] = _recipe("standard", ridge)
    else:
        recipes["standard"] = _reserve("standard", deep_networks)
        recipes["ranks"] = _reserve("ranks", networks)
        recipes["bins"] = _reserve("bins", networks)
    recipes["laplace"] = _reserve("laplace", ridge)
    recipes["manhattan"] = _reserve("manhattan", ridge)
    recipes["gaussian"] = _reserve("gaussian", _GAUSSIAN_RIDGE)
    return recipes


# Many rows need no noise and little decay. The one alternative has more, and trains half as long.
_LONG_NETWORKS = Networks(weight_decay=0.01, column_decay=0.005, learning_rate=0.02)
_LONG_REGULARISED = {"noise": 0.15, "weight_decay": 0.1, "column_decay": 0.02}
# The selected features are few and can afford two layers. Bins multiply a network's inputs.
_LONG_LAYERS = {"sphered": (64,), "selected": (96, 48), "bins": (48,)}
_LONG_MOST_EPOCHS = 40  # bounds the time on the shorter of the long tables
_LONG_MOST_STEPS = 12_000  # bounds it on the longest
_LONG_BATCH = 128  # a large batch is cheaper for each row
_VERY_MANY_ROWS = 40_000  # from here the batch doubles, so that those steps still cover the rows

# A forest's trees are large here, so each member has few.
_LONG_FOREST = Trees(trees=6, depth=32)
# Many rows support more and deeper boosted trees. The search tries shallow ones and deep ones.
_LONG_BOOSTING = Trees(trees=160, depth=6, learning_rate=0.2, smoothing=4.0)
_LONG_SHALLOW = {"trees": 120, "depth": 3, "learning_rate": 0.15}
_LONG_DEEP = {"trees": 80, "depth": 10}
_LONG_TRIES = (3, 24)  # a split needs a choice, and each try takes time
_MOST_LEAVES = 700  # leaves grow with the rows, which bounds a tree's size


def _for_long_tables(shape: Shape) -> dict[str, Recipe]:
    """Return fewer ensembles than for other tables, with a shorter search."""
    tries = int(np.clip(shape.features / solvers.FEATURES_PER_TRY, *_LONG_TRIES))
    leaf_rows = shape.rows // _MOST_LEAVES
    # A forest cannot mend a poor split in a later tree, so it tries more of them.
    forest = Tuning(replace(_LONG_FOREST, tries=2 * tries, least_rows=leaf_rows))
    # Boosting fits noise more readily than a forest, and deep trees most, so leaves are larger.
    depth_stage = Stage([[_LONG_SHALLOW], [{**_LONG_DEEP, "least_rows": 4 * leaf_rows}]])
    boosting = Tuning(
        replace(_LONG_BOOSTING, tries=tries, least_rows=2 * leaf_rows),
        [depth_stage, *log_link_stages(shape)],
    )
    recipes = {
        "sphered": _networks_for_many_rows("sphered", shape),
        "selected": _networks_for_many_rows("selected", shape),
        "trees": _recipe("scaled", forest),
        "boosted": _recipe(_boosted_representation(shape), boosting, _FAVOURED),
    }
    if shape.is_wide:
        recipes["linear"] = _recipe("standard", solvers.ridge(shape))
    else:
        recipes["bins"] = _networks_for_many_rows("bins", shape)
    return recipes


def _networks_for_many_rows(representation: str, shape: Shape) -> Recipe:
    """Return networks for a long table, which try one more strongly regularised alternative."""
    batch_size = _LONG_BATCH if shape.rows < _VERY_MANY_ROWS else 2 * _LONG_BATCH
    epochs = round(min(_LONG_MOST_EPOCHS, _LONG_MOST_STEPS * batch_size / shape.rows), 1)
    hidden = _LONG_LAYERS[representation]
    learner = replace(_LONG_NETWORKS, hidden=hidden, epochs=epochs, batch_size=batch_size)
    regularised = {**_LONG_REGULARISED, "epochs": epochs / 2}
    return _recipe(
        representation, Tuning(learner, [Stage([[regularised]]), *log_link_stages(shape)])
    )


def monotonic_recipes(data: TrainingSet) -> dict[str, Recipe]:
    """Return those of a table's default recipes that can be monotonic, and some in place of others.

    Principal components and kernels cannot. The smooth ensembles are instead a linear model, a sum
    of one curve for each column, and networks on unclipped features, which follow a long tail.
    """
    shape, free = Shape.of(data), default_recipes(data)
    kept = ("selected", "trees", "boosted", "standard", "ranks", "bins", "encoder_joint")
    recipes = {name: _with_second_layer(free[name]) for name in kept if name in free}
    linear = solvers.adam(shape, hidden=())
    recipes["linear"] = _recipe("standard", linear)
    if not shape.is_wide:
        recipes["additive"] = _recipe("bins", linear)
        recipes["scaled"] = _recipe("scaled", solvers.adam(shape))
    return recipes


def _with_second_layer(recipe: Recipe) -> Recipe:
    """Deepen a recipe's networks of one hidden layer, in which no monotonic effect is S-shaped."""
    learner = recipe.learner
    if not isinstance(learner, Networks) or len(learner.hidden) != 1:
        return recipe
    (width,) = learner.hidden
    return replace(recipe, learner=replace(learner, hidden=(width, width // 2)))


def _for_embeddings(shape: Shape) -> dict[str, Recipe]:
    """Return the ensembles that read an encoder's embeddings, alone or beside all the rest."""
    networks, ridge = solvers.adam_for_embeddings(shape), solvers.ridge_for_embeddings(shape)
    return {
        "encoder": _recipe("encoder", networks, _FAVOURED),
        "encoder_kernel": _recipe("encoder_kernel", ridge, _FAVOURED),
        "encoder_joint": _recipe("encoder_joint", networks, _FAVOURED),
    }


# Signals often have too few rows to judge a search by, so only the ridge regressions have one.
_SIGNAL_RIDGE = Tuning(Ridge(weight_decay=0.03), [stage("weight_decay", 0.001, 1.0)])
_SIGNAL_BOOSTING = Tuning(
    Trees(trees=100, depth=4, tries=16, least_rows=8, learning_rate=0.12, smoothing=2.0)
)
_SIGNAL_FOREST = Tuning(Trees(trees=6, tries=32))
_SIGNAL_NOISE = 0.3  # more than for a table, since a signal has many similar features
_SIGNAL_COLUMN_DECAY = 0.08  # likewise
_KERNELS_PRIOR = 16.0  # usually the strongest view, to which a noisy blend of few rows would lose


def _for_signals(shape: Shape) -> dict[str, Recipe]:
    """Return mostly ridge regressions, which need little search and cope with few rows."""
    recipes = {
        "kernels": _linear("kernels", _KERNELS_PRIOR),
        "linear": _linear("trace"),
        "trace": _kernel_ridge("trace", shape),
        "similar_sonograms": _kernel_ridge("sonograms", shape),
        "sonograms": _signal_networks(shape),
    }
    is_regression = shape.outputs == 1
    if is_regression:
        recipes["boosted"] = _recipe("sonograms", _SIGNAL_BOOSTING, _FAVOURED)
    else:
        recipes["intervals"] = _recipe("intervals", _SIGNAL_FOREST, _FAVOURED)
    return recipes


def _signal_networks(shape: Shape) -> Recipe:
    """Return networks on sonograms. For either task, they train as long as a classifier's would."""
    learner = solvers.adam(replace(shape, outputs=2)).learner
    assert isinstance(learner, Networks)
    learner = replace(learner, noise=_SIGNAL_NOISE, column_decay=_SIGNAL_COLUMN_DECAY)
    return _recipe("sonograms", Tuning(learner))


def _linear(representation: str, prior: float = 1.0) -> Recipe:
    """Return a ridge regression on a wide representation, solved within the span of its rows."""

    def represent(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
        return row_span(REPRESENTATIONS[representation](data, design, rng))

    return replace(_recipe(representation, _SIGNAL_RIDGE, prior), representation=represent)


def _kernel_ridge(representation: str, shape: Shape) -> Recipe:
    """Return a ridge regression on the rows' Laplace similarities in a representation."""

    def represent(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
        source = REPRESENTATIONS[representation](data, design, rng)
        return nystroem(similarities(data, source, rng, "laplace", 1.0))

    return replace(_recipe(representation, solvers.ridge(shape)), representation=represent)
