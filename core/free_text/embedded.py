"""The representations of free text that a sentence encoder gives."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from demur.core.data.kinds import Feature
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.embeddings import MOST_ENCODED_COLUMNS, Embeddings
from demur.core.ensembles.transforms import SoftClip
from demur.core.errors import OptionError
from demur.core.kernels.steps import NUMBER
from demur.core.representations.base import Representation, Represented
from demur.core.representations.design import design_of, design_step, designed
from demur.core.representations.projections import nystroem, similarities

_LEAST_SPREAD = 1e-6  # so that embeddings which are all alike can be scaled
_REACH = 1.2  # of the Gaussian kernel, in typical distances between two texts
# Telling many classes apart takes many landmarks, and serving pays for each.
_LANDMARKS_PER_OUTPUT = 20
_LANDMARKS = (512, 1536)


def encoded_columns(data: TrainingSet) -> tuple[int, ...]:
    """Return the positions of the columns of free text that an encoder reads."""
    return tuple(data.schema.free_text_columns[:MOST_ENCODED_COLUMNS])


def encoder(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the embeddings of the free text, and nothing else."""
    return _with_embeddings(data, replace(design, cells=data.cells, view=None), features=[])


def encoder_joint(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the embeddings beside the design, which has the other columns and the words' scores."""
    step = design_step(design)
    features = list(map(Feature, step.source, step.mode, step.centre, step.scale))
    return _with_embeddings(data, design, features).then(SoftClip())


def encoder_kernel(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the features of a Gaussian kernel on the embeddings, for kernel ridge regression."""
    landmarks = int(np.clip(_LANDMARKS_PER_OUTPUT * data.target.outputs, *_LANDMARKS))
    embeddings = encoder(data, design, rng)
    return nystroem(similarities(data, embeddings, rng, "gaussian", _REACH, landmarks))


ENCODED: dict[str, Representation] = {
    "encoder": encoder,
    "encoder_kernel": encoder_kernel,
    "encoder_joint": encoder_joint,
}


def _with_embeddings(
    data: TrainingSet, design: Represented, features: list[Feature]
) -> Represented:
    """Return the representation with these `features` of the design's cells, then the embeddings.

    An embedding's values are centred and share one scale, which keeps the encoder's distances.
    """
    if data.embeddings is None:
        raise OptionError("The representations of an encoder need one: give encoder or --encoder.")
    digest, width = data.embeddings.encoder, data.embeddings.width
    blocks = [design.cells]
    for column in encoded_columns(data):
        embeddings = data.embeddings.embed(digest, data.rows.values(data.schema, column))
        present = embeddings[~np.isnan(embeddings[:, 0])]
        if not len(present):
            present = np.zeros((1, width))
        scale = 1 / max(float(present.var(axis=0).mean()) ** 0.5, _LEAST_SPREAD)
        first = sum(block.shape[1] for block in blocks)
        features = features + [
            Feature(column=first + k, mode=NUMBER, centre=centre, scale=scale)
            for k, centre in enumerate(present.mean(axis=0).tolist())
        ]
        blocks.append(embeddings)
    view = Embeddings(digest, width, encoded_columns(data), design.view)
    represented = designed(np.hstack(blocks), design_of(features), view)
    return replace(
        represented, embed=data.embeddings.embed, column_directions=design.column_directions
    )
