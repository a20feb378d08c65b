"""The parts of representations that look at labels, and so are fitted on one replica."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.rows import UNSEEN
from demur.core.data.schema import TEXT
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.steps import Step
from demur.core.ensembles.transforms import Encodings, Ramps
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.base import Represented
from demur.core.representations.design import FLAGGED_CATEGORIES

_SELECTED = 64
_PRIOR_ROWS = 5.0
_FOLDS = 5
_ENCODED_CLASSES = 8


def _many_valued(data: TrainingSet) -> list[int]:
    schema = data.schema
    sizes = {j: len(schema.categories[schema.names[j]]) for j in schema.of_kind(TEXT).tolist()}
    return [j for j, size in sizes.items() if size > FLAGGED_CATEGORIES // 4]


def with_encodings(data: TrainingSet, source: Represented) -> Represented:
    return source.per_member(encode_targets) if _many_valued(data) else source


def encode_targets(
    data: TrainingSet, replica: Replica, rng: np.random.Generator
) -> tuple[tuple[Step, ...], Floats]:
    """Append each many-valued column's mean outcome by category, shrunk towards the overall mean.

    A training row gets the means of the folds that it is not in, or it would find its own label.
    """
    weights = (replica.weights * replica.counts).astype(np.float64)
    outcomes = replica.targets[:, int(replica.targets.shape[1] == 2) :]
    outcomes = outcomes - weights @ outcomes / weights.sum()
    spread = np.sqrt(weights @ np.square(outcomes) / weights.sum())
    outcomes = (2 * outcomes / (spread + 1e-3))[:, np.argsort(-spread)[:_ENCODED_CLASSES]]
    fold = rng.integers(_FOLDS, size=int(data.groups.max()) + 1)[data.groups]
    sources, tables, columns = [], [], []
    for j in _many_valued(data):
        size = len(data.schema.categories[data.schema.names[j]])
        known = data.cells[:, j] >= 0
        codes = np.where(known, data.cells[:, j], size).astype(np.int64)
        counts = _by_fold(codes, fold, weights * known, size)
        for outcome in outcomes.T:
            sums = _by_fold(codes, fold, weights * known * outcome, size)
            others = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + _PRIOR_ROWS)
            sources.append(j)
            tables.append((sums.sum(axis=0) / (counts.sum(axis=0) + _PRIOR_ROWS))[:size])
            columns.append(others[fold, codes])
    starts = np.cumsum([0, *map(len, tables)], dtype=np.int32)
    step = Encodings(np.array(sources, np.int32), starts, np.concatenate(tables, dtype=np.float32))
    return (step,), np.hstack([replica.features, np.array(columns, np.float32).T])


def _by_fold(codes: Ints, fold: Ints, weights: Floats, size: int) -> Floats:
    totals = np.bincount(fold * (size + 1) + codes, weights, _FOLDS * (size + 1))
    return totals.reshape(_FOLDS, size + 1).astype(np.float64)


def select(
    data: TrainingSet, replica: Replica, rng: np.random.Generator
) -> tuple[tuple[Step, ...], Floats]:
    importance = _importance(replica, rng)
    best = np.sort(np.argsort(-importance, kind="stable")[:_SELECTED])
    scale = np.sqrt((importance[best] + 1e-12) / (importance[best].mean() + 1e-12))
    step = Ramps.select(best, scale)
    return (step,), step.apply(replica.features)


def _importance(replica: Replica, rng: np.random.Generator) -> Floats:
    """What each feature explains alone, plus what it explains in a few randomised trees."""
    weights, x = replica.drawn_weights, replica.features[replica.rows]
    y = replica.targets[replica.rows]
    weights = weights / weights.sum()
    y = y - weights @ y
    covariance = (y * weights[:, None]).T @ x / np.sqrt(weights @ np.square(y) + 1e-9)[:, None]
    variance = np.einsum("i,ij,ij->j", weights, x, x) - np.square(weights @ x)
    alone = np.square(covariance).sum(axis=0) / (np.maximum(variance, 0) + 1e-3)
    tries = int(np.clip(x.shape[1] // 3, 2, 64))
    together = Trees(trees=6, depth=8, tries=tries, least_rows=8).gains(replica, rng)
    return np.asarray(0.25 * alone / (alone.sum() + 1e-12) + together / (together.sum() + 1e-12))


def as_if_new(data: TrainingSet, cells: Floats) -> Floats:
    """For answers out of bag. A category of two rows is known only because of the row itself."""
    for j in _many_valued(data):
        if (codes := data.cells[:, j]).min(initial=0, where=~np.isnan(codes)) < 0:
            pairs = np.flatnonzero(np.bincount(codes[codes >= 0].astype(np.int64)) <= 2)
            cells = cells.copy()
            cells[np.isin(codes, pairs), j] = UNSEEN
    return cells
