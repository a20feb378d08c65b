"""The parts of representations that look at labels, and so are fitted on each member's replica.

There are two: target encoding of columns with many categories, and selection of features.
"""

import numpy as np
from numpy.random import Generator

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.category import FLAGGED_CATEGORIES, UNSEEN
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.steps import Step
from demur.core.ensembles.transforms import Encodings, Ramps
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.base import Represented

_MOST_UNENCODED = FLAGGED_CATEGORIES // 4  # categories; so few are served well by their flags
_ENCODED_CLASSES = 8  # each class adds a feature for every column, so only the commonest do
_PRIOR_ROWS = 5.0  # what the overall mean counts for, so that a rare category stays near it
_FOLDS = 5  # a training row's encoding then rests on most of the other rows
_OUTCOME_SPREAD = 2  # above a standardised feature's, since means vary less than the outcomes do
_FEWEST_LISTED_ROWS = 2  # among many categories, the schema lists only those with so many rows

_SELECTED_FEATURES = 64  # the most that a member keeps
_WEIGHT_ALONE = 0.25  # of what a feature explains alone, against 1 for its gains in trees
# The trees that rank the features are few and small, since they are grown for every member.
_RANKING_TREES = 6
_RANKING_DEPTH = 8
_RANKING_LEAST_ROWS = 8
_FEATURES_PER_TRY = 3  # a node tries a third of the features, within the next two limits
_FEWEST_TRIES = 2
_MOST_TRIES = 64

# These are added to divisors that are 0 if a feature or an outcome is constant.
_LEAST_OUTCOME_SPREAD = 1e-3
_LEAST_OUTCOME_VARIANCE = 1e-9
_LEAST_FEATURE_VARIANCE = 1e-3
_LEAST_IMPORTANCE = 1e-12


def with_encodings(data: TrainingSet, source: Represented) -> Represented:
    """Have each member append target encodings to `source`, if any column has many categories."""
    return source.per_member(encode_targets) if _encoded_columns(data) else source


def _encoded_columns(data: TrainingSet) -> dict[int, int]:
    """Map the position of each column that gets target encodings to its number of categories."""
    schema = data.schema
    counts = {j: len(schema.categories[schema.names[j]]) for j in schema.text_columns}
    return {column: count for column, count in counts.items() if count > _MOST_UNENCODED}


def encode_targets(
    data: TrainingSet, replica: Replica, rng: Generator
) -> tuple[tuple[Step, ...], Floats]:
    """Append, for each column with many categories, the mean outcome of the row's category.

    Return the step that does so for new rows, and the replica's features with the means appended.
    A training row gets the means of the folds that it is not in, or it would find its own label.
    """
    weights = (replica.weights * replica.counts).astype(np.float64)
    outcomes = _outcomes_to_encode(replica.targets, weights)
    fold_of_group = rng.integers(_FOLDS, size=int(data.groups.max()) + 1)
    folds = fold_of_group[data.groups]

    columns = []
    tables = []
    features = []
    for column, category_count in _encoded_columns(data).items():
        for outcome in outcomes.T:
            table, feature = _mean_by_category(
                data.cells[:, column], category_count, outcome, weights, folds
            )
            columns.append(column)
            tables.append(table)
            features.append(feature)
    step = Encodings(
        source=np.array(columns, np.int32),
        starts=np.cumsum([0, *map(len, tables)], dtype=np.int32),
        table=np.concatenate(tables, dtype=np.float32),
    )
    return (step,), np.hstack([replica.features, np.array(features, np.float32).T])


def _outcomes_to_encode(targets: Floats, weights: Floats) -> Floats:
    """Centre and scale `targets` [rows, outputs], and return the few columns that vary most."""
    if targets.shape[1] == 2:
        targets = targets[:, 1:]  # of two classes, one says it all
    centred = targets - weights @ targets / weights.sum()
    spread = np.sqrt(weights @ np.square(centred) / weights.sum())
    scaled = _OUTCOME_SPREAD * centred / (spread + _LEAST_OUTCOME_SPREAD)
    return np.asarray(scaled[:, np.argsort(-spread)[:_ENCODED_CLASSES]])


def _mean_by_category(
    cells: Floats, category_count: int, outcome: Floats, weights: Floats, folds: Ints
) -> tuple[Floats, Floats]:
    """Return the weighted means of a centred outcome by category, shrunk towards 0.

    The first result [categories] is from all the rows. The second [rows] has each row's category's
    mean in the other folds, or 0 for a missing or unlisted category. The arrays are [rows].
    """
    is_listed = cells >= 0
    # The other rows get one further code, and no weight.
    codes = np.where(is_listed, cells, category_count).astype(np.int64)
    weights = weights * is_listed
    weight_by_fold = _sum_by_fold(weights, folds, codes, category_count + 1)
    sum_by_fold = _sum_by_fold(weights * outcome, folds, codes, category_count + 1)
    total_weight = weight_by_fold.sum(axis=0)
    total = sum_by_fold.sum(axis=0)
    means = total / (total_weight + _PRIOR_ROWS)
    means_without_fold = (total - sum_by_fold) / (total_weight - weight_by_fold + _PRIOR_ROWS)
    return means[:category_count], means_without_fold[folds, codes]


def _sum_by_fold(values: Floats, folds: Ints, codes: Ints, code_count: int) -> Floats:
    """Sum `values` [rows] over the rows of each fold and code, giving [folds, codes]."""
    sums = np.bincount(folds * code_count + codes, values, _FOLDS * code_count)
    return sums.reshape(_FOLDS, code_count).astype(np.float64)


def as_if_new(data: TrainingSet, cells: Floats) -> Floats:
    """Return the training rows' `cells` as they would be if each row had not been trained on.

    Answers out of bag must come true on new rows. Where the schema omits the categories that have
    one row, a category of two rows is listed only because of the row itself. It becomes UNSEEN.
    """
    for column in _encoded_columns(data):
        codes = data.cells[:, column]
        omits_categories = (codes < 0).any()
        if omits_categories:
            rows_by_category = np.bincount(codes[codes >= 0].astype(np.int64))
            barely_listed = np.flatnonzero(rows_by_category <= _FEWEST_LISTED_ROWS)
            cells = cells.copy()
            cells[np.isin(codes, barely_listed), column] = UNSEEN
    return cells


def select(data: TrainingSet, replica: Replica, rng: Generator) -> tuple[tuple[Step, ...], Floats]:
    """Keep the most important features, each scaled by the root of its relative importance.

    Return the step that does so, and its output for the replica's features.
    """
    importance = _importance(replica, rng)
    best = np.sort(np.argsort(-importance, kind="stable")[:_SELECTED_FEATURES])
    mean_importance = importance[best].mean() + _LEAST_IMPORTANCE
    scale = np.sqrt((importance[best] + _LEAST_IMPORTANCE) / mean_importance)
    step = Ramps.select(best, scale)
    return (step,), step.apply(replica.features)


def _importance(replica: Replica, rng: Generator) -> Floats:
    """Score each feature by what it explains alone, plus what it gains in a few randomised trees.

    The trees find features that matter only together with others. The result is [features].
    """
    alone = _squared_correlations(replica)
    tries = int(np.clip(len(alone) // _FEATURES_PER_TRY, _FEWEST_TRIES, _MOST_TRIES))
    trees = Trees(
        trees=_RANKING_TREES, depth=_RANKING_DEPTH, tries=tries, least_rows=_RANKING_LEAST_ROWS
    )
    gains = trees.gains(replica, rng)
    score_alone = _WEIGHT_ALONE * alone / (alone.sum() + _LEAST_IMPORTANCE)
    score_in_trees = gains / (gains.sum() + _LEAST_IMPORTANCE)
    return np.asarray(score_alone + score_in_trees)


def _squared_correlations(replica: Replica) -> Floats:
    """Return each feature's squared correlations with the outputs, summed, on the drawn rows."""
    x = replica.features[replica.rows]
    y = replica.targets[replica.rows]
    weights = replica.drawn_weights
    weights = weights / weights.sum()
    y = y - weights @ y
    y_spread = np.sqrt(weights @ np.square(y) + _LEAST_OUTCOME_VARIANCE)
    covariance = (y * weights[:, None]).T @ x / y_spread[:, None]  # [outputs, features]
    x_variance = np.einsum("i,ij,ij->j", weights, x, x) - np.square(weights @ x)
    x_variance = np.maximum(x_variance, 0) + _LEAST_FEATURE_VARIANCE
    return np.asarray(np.square(covariance).sum(axis=0) / x_variance)
