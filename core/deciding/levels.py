"""Levels: by how much a known entity, or a later period, lies off the ensembles' answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.deciding.situations import Situations
from demur.core.records import F64, Record, require
from demur.core.tasks import Target

# An interval for the very next moment is as wide as one for this share of the usual horizon.
_LEAST_HORIZON = 0.1


class Shifts(NamedTuple):
    """How the ensembles' answers to some rows are changed: scaled by a factor, and then offset."""

    offsets: Floats  # [rows, outputs]
    factors: Floats  # [rows, 1]; below 1 where an entity's own past takes a share of the answer

    @classmethod
    def of(cls, offsets: Floats) -> "Shifts":
        """Return shifts that only add these offsets."""
        return cls(offsets, np.ones((len(offsets), 1)))

    @classmethod
    def join(cls, parts: list["Shifts"]) -> "Shifts":
        """Return the shifts of several sets of rows, one set after another."""
        offsets = np.concatenate([part.offsets for part in parts])
        return cls(offsets, np.concatenate([part.factors for part in parts]))

    def take(self, rows: Array) -> "Shifts":
        """Return the shifts of some of the rows."""
        return Shifts(self.offsets[rows], self.factors[rows])

    def apply(self, target: Target, means: Floats) -> Floats:
        """Return the changed `means`, which are [rows, outputs] or [rows, ensembles, outputs]."""
        if means.ndim == 2:
            return target.shifted(means * self.factors, self.offsets)
        return target.shifted(means * self.factors[:, None], self.offsets[:, None])


@dataclass(frozen=True, eq=False)
class Levels(Record):
    """Offsets that are added to the trained ensembles' answers, as `Target.shifted` does it.

    A row's offset is its entity's level. A later row also gets the `recent` level, and a trend that
    begins at `slope` for each unit of time and dies away over about `reach` of them. For a known
    entity, the share `persistence` of the forecast is that entity's own `recent_means`.
    """

    by_entity: F64  # [entities, outputs], in the order of `Situations.entities`; or no rows
    recent: F64  # [outputs]
    slope: F64  # [outputs]
    reach: float = 1.0
    # Intervals have their profile's width at `usual_horizon`, and grow as this power of it. A row
    # with no time is taken to lie so far ahead.
    widening: float = 0.0
    usual_horizon: float = 1.0
    persistence: float = 0.0
    recent_means: F64 | None = None  # [entities, 1], of the outcomes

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
        for_entities = len(self.by_entity) or self.persistence
        return bool(for_entities or self.recent.any() or self.slope.any() or self.widening)

    def check(self, situations: Situations | None, target: Target) -> None:
        """Refuse levels from a file that do not fit the model's entities and outputs."""
        require(situations is not None, "levels need situations")
        assert situations is not None
        shapes = [(count, target.outputs) for count in (0, len(situations.entities))]
        require(self.by_entity.shape in shapes, "each entity needs a level")
        require(self.recent.shape == self.slope.shape == (target.outputs,), "bad levels")
        require(min(self.reach, self.usual_horizon) > 0 and 0 <= self.widening <= 1, "bad horizon")
        require(0 <= self.persistence <= 1, "bad persistence")
        if self.recent_means is not None:
            fits = self.recent_means.shape == shapes[1] and target.task == "regression"
            require(fits, "each entity needs a recent mean")

    def shifts(self, situations: Situations, cells: Floats) -> Shifts:
        """Return how the answers to these rows are changed."""
        horizons = situations.horizons(cells, self.usual_horizon)[:, None]
        damped_horizons = -self.reach * np.expm1(-horizons / self.reach)
        trend = damped_horizons * self.slope
        shifts = Shifts.of(np.where(horizons > 0, self.recent, 0.0))
        if len(self.by_entity) or self.recent_means is not None:
            positions, is_known = situations.find_entities(cells)
            known, entities = np.flatnonzero(is_known), positions[is_known]
            if len(self.by_entity):
                shifts.offsets[known] += self.by_entity[entities]
            if self.recent_means is not None:
                shifts.factors[known] = 1 - self.persistence
                shifts.offsets[known] *= 1 - self.persistence
                shifts.offsets[known] += self.persistence * self.recent_means[entities]
        return shifts._replace(offsets=shifts.offsets + trend)

    def stretch(self, horizons: Floats) -> Floats:
        """Return the factor on the width of each row's interval, given how far ahead it lies."""
        relative = (horizons / self.usual_horizon + _LEAST_HORIZON) / (1 + _LEAST_HORIZON)
        return np.asarray(relative**self.widening)
