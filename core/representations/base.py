"""What a representation is, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.embeddings import Embed
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.program import Source
from demur.core.ensembles.steps import Step, apply_steps
from demur.core.ensembles.views import View
from demur.core.learners.base import Replica

# A part of a representation that looks at the labels. It is fitted anew on each member's replica,
# since out-of-bag figures would otherwise flatter it. It returns its steps, and the features
# [rows, outputs] that the member is to be trained on.
Supervised = Callable[[TrainingSet, Replica, np.random.Generator], tuple[tuple[Step, ...], Floats]]


@dataclass(frozen=True)
class Represented:
    """The training rows in some representation, with the view and the steps that lead to it."""

    cells: Floats  # float64 [rows, columns] that the steps read; the view's output, if there is one
    features: Floats  # float32 [rows, features]: the output of the last step
    steps: tuple[Step, ...]
    view: View | None = None
    supervised: tuple[Supervised, ...] = ()  # still to be fitted, for each member, after `steps`
    # Under monotonic effects, that of each of the schema's columns, as in `ensembles.directions`.
    column_directions: Floats | None = None
    embed: Embed | None = None  # gives the embeddings of further rows, if the view needs those

    def then(self, step: Step) -> "Represented":
        """Return a copy with one more step, which has been applied to the features."""
        features = step.apply(self.features, self.cells)
        return replace(self, features=features, steps=(*self.steps, step))

    def per_member(self, fit: Supervised) -> "Represented":
        """Return a copy with one more part that each member is to fit on its own replica."""
        return replace(self, supervised=(*self.supervised, fit))

    def of_other_rows(self, schema: Schema, rows: Rows | None) -> tuple[Floats, Floats] | None:
        """Return the `cells` and the `features` of further rows, or None if `rows` is None."""
        if rows is None:
            return None
        cells = Source(schema, schema, self.view).read(rows, self.embed)
        cells = np.ascontiguousarray(cells, np.float64)
        return cells, apply_steps(self.steps, cells)


# Takes the training set, its design matrix (see `design.fit_design`) and a source of randomness.
Representation = Callable[[TrainingSet, Represented, np.random.Generator], Represented]
