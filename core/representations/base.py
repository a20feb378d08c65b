"""What a representation is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.program import Source
from demur.core.ensembles.steps import Step, apply_steps
from demur.core.ensembles.views import View
from demur.core.learners.base import Replica

# Whatever looks at labels is fitted anew on each replica, or out-of-bag figures would flatter it.
Supervised = Callable[[TrainingSet, Replica, np.random.Generator], tuple[tuple[Step, ...], Floats]]


@dataclass(frozen=True)
class Represented:
    """The training rows after `view` and `steps`."""

    cells: Floats  # what the steps read: the view's output, if there is a view
    features: Floats
    steps: tuple[Step, ...]
    view: View | None = None
    supervised: tuple[Supervised, ...] = ()

    def then(self, step: Step) -> "Represented":
        features = step.apply(self.features, self.cells)
        return replace(self, features=features, steps=(*self.steps, step))

    def per_member(self, fit: Supervised) -> "Represented":
        return replace(self, supervised=(*self.supervised, fit))

    def of_other_rows(self, schema: Schema, rows: Rows | None) -> tuple[Floats, Floats] | None:
        """Their `cells` and `features`."""
        if rows is None:
            return None
        seen = np.ascontiguousarray(Source(schema, schema, self.view).read(rows), np.float64)
        return seen, apply_steps(self.steps, seen)


Representation = Callable[[TrainingSet, Represented, np.random.Generator], Represented]
