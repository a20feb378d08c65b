"""What a representation is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.training_set import TrainingSet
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
    landmarks: Ints | None = None

    def then(self, step: Step) -> "Represented":
        features = step.apply(self.features, self.cells)
        return replace(self, features=features, steps=(*self.steps, step), landmarks=None)

    def per_member(self, fit: Supervised) -> "Represented":
        return replace(self, supervised=(*self.supervised, fit))

    def of_other_rows(self, cells: Floats | None) -> tuple[Floats, Floats] | None:
        """Their `cells` and `features`."""
        if cells is None:
            return None
        seen = cells if self.view is None else self.view.apply(cells)
        seen = np.ascontiguousarray(seen, np.float64)
        return seen, apply_steps(self.steps, seen)


Representation = Callable[[TrainingSet, Represented, np.random.Generator], Represented]
