"""Fit a linear model to free text and to the spelling of categories, whose scores become features.

A training row is scored by the fold that left it out, or members would find its own label there.
"""

from dataclasses import replace
from operator import itemgetter

import numpy as np
from scipy import sparse

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds.free_text import WORD, Texts
from demur.core.data.schema import TEXT
from demur.core.datasets.identifiers import is_identifier
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Ramps, SoftClip
from demur.core.errors import InputError
from demur.core.free_text.lexicons import Lexicon, Terms, TermScores, with_total
from demur.core.free_text.terms import MOST_CHARACTERS, terms_of
from demur.core.kernels import words as loop
from demur.core.kernels.jit import generator_state
from demur.core.representations.base import Represented
from demur.core.representations.design import (
    FLAGGED_CATEGORIES,
    design_of,
    design_step,
    designed,
    standardise,
)

_MOST_COLUMNS = 16
_MOST_WEIGHTS, _LEAST_TERMS = 400_000, 4096  # in all columns, which bounds the file
_SPELLED_CHARACTERS = 5_000_000  # in a column; with more there are enough words to learn from
_PENALTIES = (3.0, 1.0, 0.3, 0.1), (3.0, 10.0, 30.0, 100.0)  # each is followed while it pays
_EPOCHS = 6


def with_term_scores(
    data: TrainingSet, design: Represented, units: Ints, rng: np.random.Generator
) -> Represented:
    """The design, with scores for the columns that have words. Folds keep `units` whole."""
    columns = _worded_columns(data)
    if not columns:
        return design
    room = max(_MOST_WEIGHTS // _targets(data).shape[1], _LEAST_TERMS) // len(columns)
    terms = {
        j: fit_terms(texts, data.groups, room, _spells(data, j, texts))
        for j, texts in columns.items()
    }
    blocks = [_matrix(terms[j], texts) for j, texts in columns.items()]
    count = min(int(units.max()) + 1, 8 if data.target.outputs <= 8 else 4)
    fold = (rng.permutation(int(units.max()) + 1) % count)[units]
    weights = _best_weights(data, sparse.hstack(blocks, format="csr"), fold, rng)
    lexicons, parts = [], []
    owned = np.split(weights[:-1], np.cumsum([block.shape[1] for block in blocks])[:-1])
    for j, block, own in zip(columns, blocks, owned, strict=True):
        lexicon = Lexicon(j, terms[j], own.mean(axis=1), np.empty(0, np.float32))
        known = lexicon.read([*data.schema.categories[data.schema.names[j]], None])
        lexicons.append(replace(lexicon, by_category=known.astype(np.float32)))
        parts.append(_held_out(block, own, fold))
    cells, step = np.hstack([data.cells, with_total(parts)]), design_step(design)
    entries = [*zip(step.source, step.mode, step.centre, step.scale, strict=True)]
    entries += standardise(cells, np.arange(data.cells.shape[1], cells.shape[1]))
    return designed(cells, design_of(entries), TermScores(tuple(lexicons)))


def words(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
    """The scores alone."""
    if design.view is None:
        raise InputError("The representation 'words' needs a column of free text.")
    scores = np.flatnonzero(design_step(design).source >= data.cells.shape[1])
    if not len(scores):  # no term stands in two rows
        return design.then(SoftClip())
    return design.then(Ramps.select(scores, np.ones(len(scores))))


def _worded_columns(data: TrainingSet) -> dict[int, Texts]:
    """Free text, and then the categories that are too many to have a flag each."""
    schema, found = data.schema, dict[int, Texts]()
    for j in sorted(schema.of_kind(TEXT).tolist(), key=lambda j: j not in schema.free_text_columns):
        name = schema.names[j]
        many = len(schema.categories[name]) + (data.cells[:, j] < 0).sum() > 2 * FLAGGED_CATEGORIES
        if (name in schema.free_text or many) and len(found) < _MOST_COLUMNS:
            texts = data.rows.values(schema, j)
            if name in schema.free_text or not is_identifier(name, np.array(texts, object)):
                found[j] = texts
    return found


def _spells(data: TrainingSet, j: int, texts: Texts) -> bool:
    """Not codes, whose first digits may tell no more than the order of the file."""
    present = [text for text in texts if text]
    worded = np.mean([bool(WORD.search(text)) for text in present[:500]] or 0) > 0.5
    size = sum(min(len(text), MOST_CHARACTERS) for text in present)
    return bool(worded or j in data.schema.free_text_columns) and size <= _SPELLED_CHARACTERS


def group_counts(texts: Texts, groups: Ints, spelled: bool) -> Ints:
    """For every hash, how many groups have it."""
    order = np.argsort(groups, kind="stable")
    counts, last = np.zeros(1 << loop.TERM_BITS, np.int64), np.full(1 << loop.TERM_BITS, -1)
    for rows, terms, _ in terms_of([texts[row] for row in order.tolist()], spelled):
        owners = groups[order[rows]].astype(np.int64)
        keys = np.sort((owners << loop.TERM_BITS | terms)[owners != last[terms]])
        distinct = keys[np.diff(keys, prepend=-1) != 0] & (len(counts) - 1)
        counts += np.bincount(distinct, minlength=len(counts))
        np.maximum.at(last, terms, owners)
    return counts


def fit_terms(texts: Texts, groups: Ints, most: int, spelled: bool) -> Terms:
    """The commonest terms. One that a single row or group has would only point to that."""
    counts = group_counts(texts, groups, spelled)
    shared = np.flatnonzero(counts >= 2)
    hashes = np.sort(shared[np.argsort(-counts[shared], kind="stable")[:most]])
    idf = 1 + np.log((groups.max() + 2) / (counts[hashes] + 1))
    return Terms(hashes.astype(np.int32), idf.astype(np.float32), spelled)


def _matrix(terms: Terms, texts: Texts) -> sparse.csr_array:
    rows, features, values = map(np.concatenate, zip(*terms.tf_idf(texts), strict=True))
    starts = np.searchsorted(rows, np.arange(len(texts) + 1))
    return sparse.csr_array((values, features, starts), (len(texts), len(terms.hashes)))


def _targets(data: TrainingSet) -> Floats:
    """Standardised values, or 1 for a row's class and -1 for the others. Two classes need one."""
    targets = data.target.matrix(data.y)
    return targets if data.target.regression else 2 * targets[:, targets.shape[1] == 2 :] - 1


def _best_weights(
    data: TrainingSet, x: sparse.csr_array, fold: Ints, rng: np.random.Generator
) -> Floats:
    """[features + 1, folds, scores], under the penalty whose held-out scores fit best."""
    targets, trains = _targets(data), fold[:, None] != np.arange(fold.max() + 1)

    def trial(penalty: float, gains: Floats | None = None) -> tuple[float, Floats]:
        slack = np.asarray(penalty / data.weights, np.float32)
        weights = fit_linear(x, targets, slack, trains, not data.target.regression, rng, gains)
        scores = _held_out(x, weights[:-1], fold)
        scores -= scores.mean(axis=0)  # members rescale the scores, so only their pattern counts
        return float(np.vdot(scores, targets) / (np.linalg.norm(scores) + 1e-12)), weights

    chosen = _PENALTIES[0][0]
    first = best = trial(chosen)
    for path in _PENALTIES:
        for penalty in path[1:] if best is first else ():
            if (tried := trial(penalty))[0] <= best[0]:
                break
            best, chosen = tried, penalty
    if data.target.outputs == 2 and x.nnz:
        best = max(best, trial(chosen, _naive_bayes_gains(x, data.y, trains)), key=itemgetter(0))
    return best[1]


def _naive_bayes_gains(x: sparse.csr_array, y: Ints, trains: Flags) -> Floats:
    """[features, folds]: a term that is much commoner in one class is penalised less (NB-SVM)."""
    present = (x != 0).astype(np.float32).T
    first, second = (present @ (trains & (y == c)[:, None]) + 1 for c in (0, 1))
    ratios = np.log(first / first.sum(axis=0)) - np.log(second / second.sum(axis=0))
    gains, mass = np.square(np.abs(ratios) + 1), x.power(2).sum(axis=0)
    return np.ascontiguousarray(gains / (mass @ gains / mass.sum()), np.float32)


def fit_linear(
    x: sparse.csr_array,
    targets: Floats,
    slack: Floats,
    trains: Flags,
    hinge: bool,
    rng: np.random.Generator,
    gains: Floats | None = None,
    epochs: int = _EPOCHS,
) -> Floats:
    """[features + 1, folds, scores], where each fold learns from its `trains` [rows, folds]."""
    (rows, scores), folds = targets.shape, trains.shape[1]
    lanes = np.tile(targets, folds).astype(np.float32)
    weights = np.zeros((x.shape[1] + 1, folds * scores), np.float32)
    loop.descend_dual(
        x.indptr.astype(np.int64),
        x.indices.astype(np.int32, copy=False),
        x.data,
        lanes,
        slack,
        np.repeat(trains, scores, axis=1),
        np.ones((1, folds * scores), np.float32) if gains is None else gains,
        hinge,
        epochs,
        generator_state(rng),
        np.arange(rows),
        np.zeros_like(lanes),
        np.empty(folds * scores, np.float32),
        np.empty(folds * scores, np.float32),
        weights,
    )
    return weights.reshape(-1, folds, scores)


def _held_out(x: sparse.csr_array, weights: Floats, fold: Ints) -> Floats:
    """Each row's scores by its own fold, without terms that only its own use of them kept."""
    weights = weights * (np.bincount(x.indices, minlength=x.shape[1]) > 2)[:, None, None]
    scores = np.empty((len(fold), weights.shape[2]))
    for f in range(weights.shape[1]):
        scores[fold == f] = x[fold == f] @ np.ascontiguousarray(weights[:, f])
    return scores
