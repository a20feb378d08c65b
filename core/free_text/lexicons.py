"""The view that reads words: a linear model's scores for free text and many-valued columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds.free_text import Texts
from demur.core.ensembles.steps import within
from demur.core.ensembles.views import TextOf, View
from demur.core.free_text.terms import terms_of
from demur.core.kernels.words import HASH_BITS, LETTERS, PAIR, TERM_BITS, WHOLE, WORD, add_scores
from demur.core.records import F32, I32, Record, require

_FAMILIES = np.array([{WHOLE: 0, WORD: 1, PAIR: 1, LETTERS: 2}[kind] for kind in range(4)])


@final
@dataclass(frozen=True, eq=False)
class Terms(Record):
    """The hashed terms that a column's texts are known to have."""

    hashes: I32
    idf: F32
    spelled: bool  # whether runs of letters count, beside words and pairs of words

    def check(self) -> None:
        fits = self.hashes.ndim == 1 and self.idf.shape == self.hashes.shape
        require(fits and within(self.hashes, 1 << TERM_BITS), "terms must be hashes")
        require((self.idf > 0).all(), "terms need positive weights")

    @cached_property
    def _places(self) -> Ints:
        places = np.full(1 << TERM_BITS, -1, np.int32)
        places[self.hashes] = np.arange(len(self.hashes))
        return places

    def tf_idf(self, texts: Texts) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Rows, features and values. A text's words have length 1, and so have its letters."""
        for rows, terms, counts in terms_of(texts, self.spelled):
            known = (features := self._places[terms]) >= 0
            rows, features = rows[known], features[known]
            values = (1 + np.log(counts[known])) * self.idf[features]
            parts = 3 * (rows - rows[:1]) + _FAMILIES[terms[known] >> HASH_BITS]
            values /= np.sqrt(np.bincount(parts, np.square(values)))[parts]
            yield rows, features, values.astype(np.float32)


@final
@dataclass(frozen=True, eq=False)
class Lexicon(Record):
    """What one column adds to the scores."""

    column: int
    terms: Terms
    weights: F32  # [terms, scores]
    by_category: F32  # [categories + 1, scores], so that known ones need no reading; then a gap

    def read(self, texts: Texts) -> Floats:
        scores = np.zeros((len(texts), self.weights.shape[1]))
        for part in self.terms.tf_idf(texts):
            add_scores(*part, self.weights, scores)
        return scores

    def scores(self, codes: Floats, text_of: TextOf) -> Floats:
        last = len(self.by_category) - 1
        known = (codes >= 0) & (codes < last)
        scores = self.by_category[np.where(known, codes, last).astype(np.int64)].astype(np.float64)
        if len(rest := np.flatnonzero(~known & ~np.isnan(codes))):
            scores[rest] = self.read(text_of(self.column, rest))
        return scores


def with_total(parts: list[Floats]) -> Floats:
    """The columns' scores summed, and each one's own too where that is a single number."""
    apart = parts if len(parts) > 1 and parts[0].shape[1] == 1 else []
    return np.hstack([sum(parts[1:], parts[0]), *apart])


@final
@dataclass(frozen=True, eq=False)
class TermScores(View):
    """The cells, and then the scores."""

    lexicons: tuple[Lexicon, ...]

    def check(self, samples: int) -> None:
        widths = {one.weights.shape[1:] for one in self.lexicons}
        widths |= {one.by_category.shape[1:] for one in self.lexicons}
        require(len(widths) == 1 and len(widths.pop()) == 1, "lexicons must score alike")
        for one in self.lexicons:
            one.terms.check()
            fits = len(one.weights) == len(one.terms.hashes) and len(one.by_category)
            require(fits and 0 <= one.column < samples, "a lexicon must fit its column")

    def cost(self, samples: int) -> float:
        """None of an ensemble's own: a row's words are read once, for all."""
        return 0.0

    def apply(self, traces: Floats) -> Floats:
        return self.read(traces, lambda _, rows: [None] * len(rows))

    def read(self, cells: Floats, text_of: TextOf) -> Floats:
        parts = [one.scores(cells[:, one.column], text_of) for one in self.lexicons]
        return np.hstack([cells, with_total(parts)])
