"""Columns in their own units, for noise that is meant in those units."""

import numpy as np

from demur.core.data.training_set import TrainingSet
from demur.core.ensembles.transforms import Ramps
from demur.core.errors import InputError
from demur.core.kernels.steps import NUMBER
from demur.core.representations.base import Represented
from demur.core.representations.design import design_step

_LARGEST = 1e9  # keeps float32 gradients finite


def raw(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
    """Undoes the design's scaling, so that a gap still stands for the column's mean."""
    step = design_step(design)
    number = (step.mode == NUMBER) & (step.scale > 0)
    scale, shift = 1 / np.where(number, step.scale, 1), np.where(number, step.centre, 0)
    limit = np.full_like(scale, _LARGEST)
    if len(large := step.source[np.abs(shift) + 10 * scale > _LARGEST]):
        raise InputError(
            f"The column {data.schema.names[large[0]]!r} is too large to train on in its own "
            'units. Rescale it, or use representation="scaled".'
        )
    shape = np.array([scale, shift, -limit, limit], np.float32)
    return design.then(Ramps(np.arange(len(scale), dtype=np.int32), shape))
