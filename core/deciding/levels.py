"""Levels: by how much a known entity, or a later period, lies off the ensembles' answers."""

from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Floats
from demur.core.deciding.situations import Situations
from demur.core.records import F64, Record, require
from demur.core.tasks import Target

# An interval for the very next moment is as wide as one for this share of the usual horizon.
_LEAST_HORIZON = 0.1


@dataclass(frozen=True, eq=False)
class Levels(Record):
    """Offsets that are added to the trained ensembles' answers, as `Target.shifted` does it.

    A row's offset is its entity's level. A later row also gets the `recent` level, and a trend that
    begins at `slope` for each unit of time and dies away over about `reach` of them.
    """

    by_entity: F64  # [entities, outputs], in the order of `Situations.entities`; or no rows
    recent: F64  # [outputs]
    slope: F64  # [outputs]
    reach: float = 1.0
    # Intervals have their profile's width at `usual_horizon`, and grow as this power of it. A row
    # with no time is taken to lie so far ahead.
    widening: float = 0.0
    usual_horizon: float = 1.0

    @classmethod
    def none(cls, target: Target) -> "Levels":
        """Return levels that change no answer."""
        return cls(
            by_entity=np.empty((0, target.outputs)),
            recent=np.zeros(target.outputs),
            slope=np.zeros(target.outputs),
        )

    @property
    def matter(self) -> bool:
        """Whether they change any answer or interval."""
        return bool(len(self.by_entity) or self.recent.any() or self.slope.any() or self.widening)

    def check(self, situations: Situations | None, target: Target) -> None:
        """Refuse levels from a file that do not fit the model's entities and outputs."""
        require(situations is not None, "levels need situations")
        assert situations is not None
        shapes = [(count, target.outputs) for count in (0, len(situations.entities))]
        require(self.by_entity.shape in shapes, "each entity needs a level")
        require(self.recent.shape == self.slope.shape == (target.outputs,), "bad levels")
        require(min(self.reach, self.usual_horizon) > 0 and 0 <= self.widening <= 1, "bad horizon")

    def offsets(self, situations: Situations, cells: Floats) -> Floats:
        """Return each row's offset, as [rows, outputs]."""
        horizons = situations.horizons(cells, self.usual_horizon)[:, None]
        damped_horizons = -self.reach * np.expm1(-horizons / self.reach)
        offsets = (horizons > 0) * self.recent + damped_horizons * self.slope
        if len(self.by_entity):
            positions, is_known = situations.find_entities(cells)
            offsets[is_known] += self.by_entity[positions[is_known]]
        return np.asarray(offsets)

    def stretch(self, horizons: Floats) -> Floats:
        """Return the factor on the width of each row's interval, given how far ahead it lies."""
        relative = (horizons / self.usual_horizon + _LEAST_HORIZON) / (1 + _LEAST_HORIZON)
        return np.asarray(relative**self.widening)
