"""Give texts their embeddings, encoding each text once however many ensembles read it."""

from collections.abc import Mapping

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.kinds.free_text import Texts
from demur.core.encoders.encoder import Encoder


class Embedder:
    """An `Embed` that runs a model's encoders. It keeps every result, so it is for one batch."""

    def __init__(self, encoders: Mapping[str, Encoder]) -> None:
        """Take the encoders by their digests."""
        self._encoders = encoders
        self._embeddings: dict[tuple[str, str], Floats | None] = {}

    def __call__(self, digest: str, texts: Texts) -> Floats:
        """Return the embeddings [texts, width] by that encoder. An empty text's is NaN."""
        encoder = self._encoders[digest]
        embeddings = np.full((len(texts), encoder.width), np.nan, np.float32)
        for row, text in enumerate(texts):
            if not text:
                continue
            if (digest, text) not in self._embeddings:
                self._embeddings[digest, text] = encoder.loaded.embed(text)
            if (embedding := self._embeddings[digest, text]) is not None:
                embeddings[row] = embedding
        return embeddings
