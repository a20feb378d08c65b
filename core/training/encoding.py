"""Embed the free text of a training set, once for all its ensembles and its guard."""

from dataclasses import replace
from os import PathLike

from joblib import Parallel, delayed

from demur.core.data.embeddings import TrainingEmbeddings
from demur.core.datasets.training_set import TrainingSet
from demur.core.encoders.encoder import Encoder
from demur.core.errors import OptionError
from demur.core.free_text.embedded import encoded_columns


def named_encoder(source: str | PathLike[str] | None) -> Encoder | None:
    """Return the encoder that a user named. Without one, the extra `text` is not needed."""
    if source is None:
        return None
    from demur.core.encoders.fetching import fetch_encoder

    return fetch_encoder(source)


def with_embeddings(data: TrainingSet, encoder: Encoder, n_jobs: int | None) -> TrainingSet:
    """Return the training set with the embeddings of its free text, and of any unlabelled rows'."""
    if not data.schema.free_text or data.schema.signal:
        raise OptionError(
            "An encoder reads a table's free text, and no column was taken for that. Name one with "
            "prose or --prose, or leave the encoder out."
        )
    all_rows = [data.rows, data.unlabelled] if data.unlabelled else [data.rows]
    texts = {
        text: None
        for rows in all_rows
        for column in encoded_columns(data)
        for text in rows.values(data.schema, column)
        if text
    }
    # The runtime releases the GIL. On a cluster too, the encoder stays in this process.
    embeddings = Parallel(n_jobs, backend="threading")(map(delayed(encoder.loaded.embed), texts))
    by_text = {
        text: embedding
        for text, embedding in zip(texts, embeddings, strict=True)
        if embedding is not None
    }
    return replace(data, embeddings=TrainingEmbeddings(encoder.digest, encoder.width, by_text))
