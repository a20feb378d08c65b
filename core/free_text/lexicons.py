"""The view that reads words: a linear model's scores for free text and many-valued columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.ensembles.steps import within
from demur.core.ensembles.views import TextOf, View
from demur.core.free_text.terms import terms_of
from demur.core.kernels.words import HASH_BITS, LETTERS, PAIR, TERM_BITS, WHOLE, WORD, add_scores
from demur.core.records import F32, I32, Record, require

# Each family of a text's terms is scaled by itself, or the many runs of letters would drown words.
_FAMILY_OF_KIND = np.array([{WHOLE: 0, WORD: 1, PAIR: 1, LETTERS: 2}[kind] for kind in range(4)])
_FAMILY_COUNT = 3


@final
@dataclass(frozen=True, eq=False)
class Terms(Record):
    """The vocabulary of a column: the hashed terms that its texts are known to have."""

    hashes: I32  # [terms]
    idf: F32  # [terms]: the inverse document frequency of each
    spelled: bool  # whether runs of letters count, beside words and pairs of words

    def check(self) -> None:
        """Refuse terms from a file unless each is a valid hash with a positive weight."""
        fits = self.hashes.ndim == 1 and self.idf.shape == self.hashes.shape
        require(fits and within(self.hashes, 1 << TERM_BITS), "terms must be hashes")
        require((self.idf > 0).all(), "terms need positive weights")

    @cached_property
    def _positions(self) -> Ints:
        """The position in `hashes` of every possible term, or -1 for one that is not there."""
        positions = np.full(1 << TERM_BITS, -1, np.int32)
        positions[self.hashes] = np.arange(len(self.hashes))
        return positions

    def tf_idf(self, texts: Texts) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the entries of the TF-IDF matrix [texts, terms], for a few texts at a time.

        Each batch has the entries' rows, columns and values. A text's words and pairs together
        have a Euclidean length of 1, and so have its runs of letters.
        """
        for rows, terms, counts in terms_of(texts, self.spelled):
            columns = self._positions[terms]
            is_known = columns >= 0
            rows, columns = rows[is_known], columns[is_known]
            values = (1 + np.log(counts[is_known])) * self.idf[columns]
            families = _FAMILY_OF_KIND[terms[is_known] >> HASH_BITS]
            row_families = _FAMILY_COUNT * (rows - rows[:1]) + families
            values /= np.sqrt(np.bincount(row_families, np.square(values)))[row_families]
            yield rows, columns, values.astype(np.float32)


@final
@dataclass(frozen=True, eq=False)
class Lexicon(Record):
    """The part of the linear model that reads one column."""

    column: int
    terms: Terms
    weights: F32  # [terms, scores]
    # [categories + 1, scores]: the scores of each category, so that it need not be read for every
    # row, and then those of a missing value
    by_category: F32

    def read(self, texts: Texts) -> Floats:
        """Return the scores [texts, scores] that the texts' terms add up to."""
        scores = np.zeros((len(texts), self.weights.shape[1]))
        for rows, columns, values in self.terms.tf_idf(texts):
            add_scores(rows, columns, values, self.weights, scores)
        return scores

    def scores(self, cells: Floats, text_of: TextOf) -> Floats:
        """Return the scores [rows, scores] of the column's cells [rows].

        Known categories and missing values are looked up. Any other cell's text is read.
        """
        missing_entry = len(self.by_category) - 1
        is_category = (cells >= 0) & (cells < missing_entry)
        entries = np.where(is_category, cells, missing_entry).astype(np.int64)
        scores = self.by_category[entries].astype(np.float64)
        to_read = np.flatnonzero(~is_category & ~np.isnan(cells))
        if len(to_read):
            scores[to_read] = self.read(text_of(self.column, to_read))
        return scores


def with_total(column_scores: list[Floats]) -> Floats:
    """Return the sum of the columns' scores, each of which is [rows, scores].

    If there are several columns with a single score each, those scores follow the sum.
    """
    total = sum(column_scores[1:], column_scores[0])
    if len(column_scores) > 1 and total.shape[1] == 1:
        return np.hstack([total, *column_scores])
    return total


@final
@dataclass(frozen=True, eq=False)
class TermScores(View):
    """A view that appends the lexicons' scores to a row's cells."""

    appends_scores_of_text: ClassVar[bool] = True

    lexicons: tuple[Lexicon, ...]

    def check(self, columns: int) -> None:
        """Refuse lexicons that differ in their number of scores, or that do not fit a column."""
        widths = {lexicon.weights.shape[1:] for lexicon in self.lexicons}
        widths |= {lexicon.by_category.shape[1:] for lexicon in self.lexicons}
        require(len(widths) == 1 and len(widths.pop()) == 1, "lexicons must score alike")
        for lexicon in self.lexicons:
            lexicon.terms.check()
            fits = len(lexicon.weights) == len(lexicon.terms.hashes) and len(lexicon.by_category)
            require(fits and 0 <= lexicon.column < columns, "a lexicon must fit its column")

    def cost(self, columns: int) -> float:
        """Return 0, since a row's words are read once for all the ensembles."""
        return 0.0

    def apply(self, cells: Floats) -> Floats:
        """Do as `read` does, with every text that is not a known category taken as empty."""
        return self.read(cells, lambda _, rows: [None] * len(rows))

    def read(self, cells: Floats, text_of: TextOf) -> Floats:
        """Return the cells [rows, columns], followed by their scores as `with_total` joins them."""
        scores = [lexicon.scores(cells[:, lexicon.column], text_of) for lexicon in self.lexicons]
        return np.hstack([cells, with_total(scores)])
