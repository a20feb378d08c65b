"""What the training texts of a column were about, so that the guard can tell one that is not."""

from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.embeddings import Embed
from demur.core.data.kinds.free_text import Texts
from demur.core.free_text.lexicons import Lexicon
from demur.core.records import F32, Record, require


@final
@dataclass(frozen=True, eq=False)
class Cloud(Record):
    """Where the embeddings of the training texts lie."""

    centre: F32  # [width]
    # [axes, width]: the directions in which they vary most, each shortened so that taking its
    # square from a squared distance leaves a Mahalanobis distance
    axes: F32

    def distances(self, embeddings: Floats) -> Floats:
        """Return how far each of `embeddings` [texts, width] lies from the cloud, squared."""
        offsets = embeddings.astype(np.float64) - self.centre
        # Unlike BLAS, einsum sums each row in one order, whatever rows come with it.
        along_axes = np.einsum("tw,aw->ta", offsets, self.axes.astype(np.float64))
        return np.asarray(np.square(offsets).sum(axis=1) - np.square(along_axes).sum(axis=1))


def likeness(phrasings: Lexicon, texts: Texts) -> Floats:
    """Return the cosine between each text's words and those of the nearest cluster, as [texts]."""
    return np.asarray(phrasings.read(texts).max(axis=1))


@final
@dataclass(frozen=True, eq=False)
class Topic(Record):
    """Finds the texts that are off topic, by their embeddings.

    A text that is worded like many training texts is on topic without being encoded. Otherwise the
    guard would encode every text, and the cascade could spare none.
    """

    encoder: str  # the digest of one of the model's encoders
    cloud: Cloud
    most_distance: float
    phrasings: Lexicon  # its scores are the cosines to the mean TF-IDF of each of several clusters
    # A text whose `likeness` is above the first, and whose share of known words reaches the
    # second, is on topic.
    sure_likeness: float
    sure_share: float

    def check(self) -> None:
        """Refuse a topic from a file whose arrays do not fit each other."""
        centre, axes = self.cloud.centre, self.cloud.axes
        require(centre.ndim == 1 and axes.shape[1:] == centre.shape, "a topic's axes must fit")
        terms, centres = self.phrasings.terms, self.phrasings.weights
        terms.check()
        fits = centres.ndim == 2 and len(centres) == len(terms.hashes) and centres.shape[1]
        require(fits, "a topic's phrasings must fit its terms")

    def doubts(self, likenesses: Floats, known_shares: Floats) -> Flags:
        """Return a mask of the texts whose words do not vouch for their topic."""
        return np.asarray((likenesses <= self.sure_likeness) | (known_shares < self.sure_share))

    def is_off(self, texts: Texts, known_shares: Floats, embed: Embed) -> Flags:
        """Return a mask of the texts that are off topic, given their shares of known words."""
        doubtful = np.flatnonzero(self.doubts(likeness(self.phrasings, texts), known_shares))
        is_off = np.zeros(len(texts), np.bool_)
        if len(doubtful):
            embeddings = embed(self.encoder, [texts[row] for row in doubtful.tolist()])
            is_off[doubtful] = self.cloud.distances(embeddings) > self.most_distance
        return is_off
