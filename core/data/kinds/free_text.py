"""Columns of free text, and how to tell them from categories and identifiers.

Their features are learned from the outcomes, in `demur.core.free_text`.
"""

import re
import zlib
from collections.abc import Sequence
from typing import Any, final

import numpy as np

from demur.core.data.kinds.category import UNSEEN, TextKind

Texts = Sequence[str | None]

# A run of letters that is no part of a code, or one sign of a script that parts no words.
WORD = re.compile(r"[\u0e00-\u0eff\u2e80-\U0010ffff]|(?<![\w@/])[^\W\d_]+(?![\w@])")
# The names of columns that hold several words and yet only identify someone.
_PERSONAL_COLUMN = re.compile(
    r"((full|first|last|sur|nick|user|customer|client|patient|passenger|employee|contact|"
    r"applicant|student|person)[_ .-]?)?name|.*(address|e-?mail|phone|url|agent)",
    re.IGNORECASE,
)

_FEWEST_DISTINCT_TEXTS = 20  # fewer serve well as categories
_PROBED_TEXTS = 500  # enough for a mean number of words
_SENTENCE_WORDS = 10  # texts of this mean length are sentences, even if they are often copied
_MOST_COPIES_OF_SENTENCES = 20  # on average; sentences that recur more often are stock answers
_MOST_COPIES_OF_PHRASES = 2  # on average; short texts that recur more often are categories
_PHRASE_WORDS = 1.8  # on average; single words are categories or codes
_TITLE_WORDS = 3.5  # on average; shorter texts in title case are names of people or places
_TITLE_CASE_SHARE = 0.9  # of the texts, above which a column counts as being in title case


@final
class FreeText(TextKind):
    """Words that someone wrote. The cell is a hash, and the text itself travels beside it."""

    @property
    def label(self) -> str:
        """What a summary calls the kind. The API calls it "text", and marks it as `prose`."""
        return "free text"

    def cell_of_unlisted(self, text: str) -> float:
        """Return a hash below `UNSEEN`. Equal texts get equal cells, so copies can be found."""
        return UNSEEN - 1 - zlib.crc32(text.strip().encode(errors="replace"))


FREE_TEXT = FreeText()


def is_free_text(name: str, values: Sequence[Any]) -> bool:
    """Return whether a column's texts seldom repeat and hold several words.

    Names and addresses do both, but are not free text. They are told by their capitals, or by
    the column's `name`.
    """
    texts = [value for value in values if isinstance(value, str) and value.strip()]
    distinct = list(dict.fromkeys(texts))
    if len(distinct) < _FEWEST_DISTINCT_TEXTS:
        return False
    probed = distinct[:_PROBED_TEXTS]
    mean_words = np.mean([len(WORD.findall(text)) for text in probed])
    if mean_words >= _SENTENCE_WORDS:
        return len(distinct) > len(texts) / _MOST_COPIES_OF_SENTENCES
    in_title_case = np.mean([text.istitle() for text in probed]) > _TITLE_CASE_SHARE
    fewest_words = _TITLE_WORDS if in_title_case else _PHRASE_WORDS
    if mean_words < fewest_words or len(distinct) <= len(texts) / _MOST_COPIES_OF_PHRASES:
        return False
    return not _PERSONAL_COLUMN.fullmatch(name.strip())
