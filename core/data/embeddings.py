"""Embeddings of free text: the vectors that a sentence encoder gives it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.kinds.free_text import Texts

# Takes the digest of an encoder and some texts. It returns their embeddings [texts, width], with
# NaN for an empty text.
Embed = Callable[[str, Texts], Floats]


@dataclass(frozen=True)
class TrainingEmbeddings:
    """The embedding of each text in a training set. They are computed once, before any fitting."""

    encoder: str  # its digest
    width: int
    by_text: Mapping[str | None, Floats]  # empty texts are left out

    def embed(self, digest: str, texts: Texts) -> Floats:
        """Act as an `Embed` for texts of the training set."""
        assert digest == self.encoder
        empty = np.full(self.width, np.nan, np.float32)
        embeddings = [self.by_text.get(text, empty) for text in texts]
        return np.array(embeddings, np.float32).reshape(len(texts), self.width)
