"""The view that reads free text through a sentence encoder."""

from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.embeddings import Embed
from demur.core.ensembles.steps import MAX_WIDTH
from demur.core.ensembles.views import TextOf, View
from demur.core.records import require

MOST_ENCODED_COLUMNS = 8  # bounds the work for a row


@final
@dataclass(frozen=True, eq=False)
class Embeddings(View):
    """A view that appends the embeddings of some columns to a row's cells.

    The encoder is stored in the model, not here, so a `Source` brings the means to run it.
    """

    appends_scores_of_text: ClassVar[bool] = True

    encoder: str  # the digest of one of the model's encoders
    dimensions: int  # of each embedding
    columns: tuple[int, ...]
    words: View | None  # a view that is applied first, and appends the scores of the words

    def check(self, columns: int) -> None:
        """Refuse a view that reads too many columns, or one that the rows lack."""
        require(0 < len(self.columns) <= MOST_ENCODED_COLUMNS, "too many columns are encoded")
        require(set(self.columns) <= set(range(columns)), "an encoder must read columns")
        require(0 < self.dimensions <= MAX_WIDTH, "embeddings must have values")
        if self.words:
            reads_words = self.words.appends_scores_of_text and not isinstance(
                self.words, Embeddings
            )
            require(reads_words, "only the scores of words may go before embeddings")
            self.words.check(columns)

    def cost(self, columns: int) -> float:
        """Return 0, since a text is encoded once for all the ensembles."""
        return 0.0

    def apply(self, cells: Floats) -> Floats:
        """Do as `read_embedded` does, with every text taken as empty."""
        no_embeddings = np.full((len(cells), len(self.columns) * self.dimensions), np.nan)
        return np.hstack([self.words.apply(cells) if self.words else cells, no_embeddings])

    def read_embedded(self, cells: Floats, text_of: TextOf, embed: Embed) -> Floats:
        """Return the cells [rows, columns], any scores of their words, and their embeddings."""
        rows = np.arange(len(cells))
        embeddings = [embed(self.encoder, text_of(column, rows)) for column in self.columns]
        return np.hstack([self.words.read(cells, text_of) if self.words else cells, *embeddings])
