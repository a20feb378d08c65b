"""A lone regressor has no members to disagree, so a few trees learn where it errs."""

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.schema import Schema
from demur.core.data.target import infer_target
from demur.core.data.training_set import TrainingSet
from demur.core.ensembles.kinds import Trained
from demur.core.learners.trees import Trees
from demur.core.representations.tabular import scaled
from demur.core.training.bootstraps import draw_replicas
from demur.core.training.members import Bags
from demur.core.training.search import Recipe, train_ensembles

_MEMBERS = 30


def fit_error_model(schema: Schema, cells: Floats, residuals: Floats) -> tuple[Trained, Floats]:
    """The trees, and the variance that they give each row out of bag."""
    rows, every = len(cells), np.arange(len(cells))
    target, sizes = infer_target(np.abs(residuals), rows, regression=True)
    data = TrainingSet(schema, target, cells, sizes, np.ones(rows, np.float32), every)
    learner = Trees(trees=4, depth=6, least_rows=max(20, rows // 16))
    bags = Bags(draw_replicas(every, _MEMBERS, np.random.default_rng(0)), every)
    (fitted,) = train_ensembles(data, [Recipe("scaled", scaled, learner)], bags, seed=0)
    size = fitted.votes.mean[0].astype(np.float64) * target.spread + target.mean
    return fitted.ensemble, np.square(size)
