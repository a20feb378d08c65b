"""Give a lone regressor a variance, from a few trees that predict the size of its errors."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.trained import Trained
from demur.core.learners.trees import Trees
from demur.core.representations.tabular import scaled
from demur.core.tasks import Regression
from demur.core.training.bootstraps import draw_replicas
from demur.core.training.members import Bags
from demur.core.training.search import Recipe
from demur.core.training.trainer import train_ensembles

_MEMBERS = 30  # a bootstrap leaves a row out of about a third, so some ten judge it out of bag
_TREES_PER_MEMBER = 4  # few, since they run beside the regressor on every row
_TREE_DEPTH = 6  # lets a leaf depend on several columns, while the trees stay small
# The size of a single error is mostly noise, so a leaf has to average many.
_FEWEST_LEAF_ROWS = 20
_MOST_LEAVES = 16  # with many rows, a leaf holds at least one in so many of them


def fit_error_model(
    given: TrainingSet, columns: Collection[str], residuals: Floats
) -> tuple[Trained, Floats]:
    """Train bagged trees to predict the size of `residuals` [rows] from some `columns` of the rows.

    Return the trees, and each row's variance. That is the square of the size that is predicted for
    the row by the members that were not trained on its group.
    """
    row_count, groups = len(given), given.groups
    target, error_sizes = Regression.infer(np.abs(residuals), row_count)
    data = replace(given, target=target, y=error_sizes, timeline=None, entity_columns=())
    data = data.without([j for j, name in enumerate(data.schema.names) if name not in columns])

    leaf_rows = max(_FEWEST_LEAF_ROWS, row_count // _MOST_LEAVES)
    learner = Trees(trees=_TREES_PER_MEMBER, depth=_TREE_DEPTH, least_rows=leaf_rows)
    bags = Bags(draw_replicas(groups, _MEMBERS, np.random.default_rng(0)), groups)
    (fitted,) = train_ensembles(
        data, [Recipe(label="scaled", representation=scaled, learner=learner)], bags, seed=0
    )

    standardised_sizes = fitted.votes.mean[0].astype(np.float64)
    predicted_sizes = standardised_sizes * target.spread + target.mean
    return fitted.ensemble, np.square(predicted_sizes)
