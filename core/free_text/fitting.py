"""Fit a linear model to free text and to the spelling of categories, whose scores become features.

A training row is scored by the fold that left it out, or members would find its own label there.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds import CATEGORY
from demur.core.data.kinds.category import FLAGGED_CATEGORIES
from demur.core.data.kinds.free_text import WORD, Texts
from demur.core.data.schema import Schema
from demur.core.datasets.identifiers import is_identifier
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Ramps, SoftClip
from demur.core.errors import InputError
from demur.core.free_text.lexicons import Lexicon, Terms, TermScores, with_total
from demur.core.free_text.linear import best_weights, held_out_scores, score_targets
from demur.core.free_text.terms import FEWEST_GROUPS, MOST_CHARACTERS, group_counts
from demur.core.representations.base import Represented
from demur.core.representations.design import design_of, design_step, designed, standardise

_MOST_COLUMNS = 16  # bounds the work for a row
_MOST_WEIGHTS = 400_000  # in all the columns together, which bounds the model file
_FEWEST_TERMS = 4096  # in all the columns together, however many classes each needs a weight for
_MANY_CATEGORIES = 2 * FLAGGED_CATEGORIES  # with more, most categories have no flag of their own
_MOST_SPELLED_CHARACTERS = 5_000_000  # in a column; with more there are enough words to learn from
_SAMPLED_TEXTS = 500  # enough to tell words from codes
# Time grows with folds times classes times rows, so many classes get fewer folds. Not so with few
# rows, since a fold then needs nearly all of each class's texts.
_FOLDS = 8
_FOLDS_FOR_MANY_CLASSES = 4
_MANY_CLASSES = 8
_FEW_SCORES = 400_000  # rows times classes


class _TextColumn(NamedTuple):
    """A column of the training rows, as the linear model reads it."""

    position: int
    terms: Terms
    tf_idf: sparse.csr_array  # [rows, terms]


def with_term_scores(
    data: TrainingSet, design: Represented, units: Ints, rng: np.random.Generator
) -> Represented:
    """Return the design with further features: the scores of the columns that have words.

    Rows with the same number in `units` [rows] stay in one fold.
    """
    columns = _read_columns(data)
    if not columns:
        return design
    fold_of_row = _draw_folds(units, data.target.outputs, rng)
    tf_idf = sparse.hstack([column.tf_idf for column in columns], format="csr")
    weights = best_weights(data, tf_idf, fold_of_row, rng)

    ends = np.cumsum([len(column.terms.hashes) for column in columns])
    lexicons = []
    scores = []
    for column, column_weights in zip(columns, np.split(weights, ends[:-1]), strict=True):
        lexicons.append(_lexicon(data.schema, column, column_weights))
        scores.append(held_out_scores(column.tf_idf, column_weights, fold_of_row))

    cells = np.hstack([data.cells, with_total(scores)])
    step = design_step(design)
    features = [*zip(step.source, step.mode, step.centre, step.scale, strict=True)]
    features += standardise(cells, np.arange(data.cells.shape[1], cells.shape[1]))
    return designed(cells, design_of(features), TermScores(tuple(lexicons)))


def words(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
    """Return the representation "words": only those features that `with_term_scores` added."""
    if design.view is None:
        raise InputError("The representation 'words' needs a column of free text.")
    scores = np.flatnonzero(design_step(design).source >= data.cells.shape[1])
    if not len(scores):  # no term stands in two rows
        return design.then(SoftClip())
    return design.then(Ramps.select(scores, np.ones(len(scores))))


def _read_columns(data: TrainingSet) -> list[_TextColumn]:
    """Return each column whose words are worth reading, with its vocabulary and its TF-IDF."""
    texts_by_position = _texts_to_read(data)
    if not texts_by_position:
        return []
    score_count = score_targets(data.target, data.y).shape[1]
    most_terms = max(_MOST_WEIGHTS // score_count, _FEWEST_TERMS) // len(texts_by_position)
    columns = []
    for position, texts in texts_by_position.items():
        spelled = _is_worth_spelling(texts, position in data.schema.free_text_columns)
        terms = fit_terms(texts, data.groups, most_terms, spelled)
        columns.append(_TextColumn(position, terms, tf_idf_matrix(terms, texts)))
    return columns


def _texts_to_read(data: TrainingSet) -> dict[int, Texts]:
    """Return the texts of some columns, by position: free text, then those of many categories.

    Identifiers are left out, since their spelling says nothing about a new row.
    """
    schema = data.schema
    free_text_columns = schema.free_text_columns[:_MOST_COLUMNS]
    texts_by_position: dict[int, Texts] = {
        j: data.rows.values(schema, j) for j in free_text_columns
    }
    for position in schema.columns_of(CATEGORY):
        name = schema.names[position]
        unlisted_rows = (data.cells[:, position] < 0).sum()
        has_many = len(schema.categories[name]) + unlisted_rows > _MANY_CATEGORIES
        if has_many and len(texts_by_position) < _MOST_COLUMNS:
            texts = data.rows.values(schema, position)
            if not is_identifier(name, np.array(texts, object)):
                texts_by_position[position] = texts
    return texts_by_position


def _is_worth_spelling(texts: Texts, is_free_text: bool) -> bool:
    """Say whether runs of letters should count among a column's terms.

    They do not in codes, whose first digits may tell no more than the order of the file.
    """
    present = [text for text in texts if text]
    if sum(min(len(text), MOST_CHARACTERS) for text in present) > _MOST_SPELLED_CHARACTERS:
        return False
    sample = present[:_SAMPLED_TEXTS]
    with_words = [text for text in sample if WORD.search(text)]
    return is_free_text or len(with_words) > len(sample) / 2


def fit_terms(texts: Texts, groups: Ints, most_terms: int, spelled: bool) -> Terms:
    """Return a vocabulary of the terms that the most `groups` [texts] have."""
    counts = group_counts(texts, groups, spelled)
    candidates = np.flatnonzero(counts >= FEWEST_GROUPS)
    hashes = np.sort(candidates[np.argsort(-counts[candidates], kind="stable")[:most_terms]])
    group_count = groups.max() + 1
    idf = 1 + np.log((group_count + 1) / (counts[hashes] + 1))  # smoothed, as in scikit-learn
    return Terms(hashes.astype(np.int32), idf.astype(np.float32), spelled)


def tf_idf_matrix(terms: Terms, texts: Texts) -> sparse.csr_array:
    """Return the TF-IDF of all the texts, as [texts, terms]."""
    rows, columns, values = map(np.concatenate, zip(*terms.tf_idf(texts), strict=True))
    row_starts = np.searchsorted(rows, np.arange(len(texts) + 1))
    return sparse.csr_array((values, columns, row_starts), (len(texts), len(terms.hashes)))


def _draw_folds(units: Ints, outputs: int, rng: np.random.Generator) -> Ints:
    """Deal the units out to folds at random, and return each row's fold."""
    unit_count = int(units.max()) + 1
    is_costly = outputs > _MANY_CLASSES and outputs * len(units) > _FEW_SCORES
    most_folds = _FOLDS_FOR_MANY_CLASSES if is_costly else _FOLDS
    fold_of_unit = rng.permutation(unit_count) % min(unit_count, most_folds)
    return np.asarray(fold_of_unit[units])


def _lexicon(schema: Schema, column: _TextColumn, weights: Floats) -> Lexicon:
    """Return a column's lexicon, with the mean of the folds' weights [terms, folds, scores]."""
    lexicon = Lexicon(column.position, column.terms, weights.mean(axis=1), np.empty(0, np.float32))
    categories_then_missing = [*schema.categories[schema.names[column.position]], None]
    return replace(lexicon, by_category=lexicon.read(categories_then_missing).astype(np.float32))
