"""Tell from a row's own cells which situation it is in."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds.category import UNSEEN
from demur.core.data.schema import Schema
from demur.core.records import I64, Record, require

Situation = Literal["new", "later", "known"]
# The most cautious comes first. Arrays of situations hold positions in this tuple.
SITUATIONS: tuple[Situation, ...] = ("new", "later", "known")
NEW, LATER, KNOWN = range(len(SITUATIONS))

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the usual multiplier for mixing a hash


@dataclass(frozen=True, eq=False)
class Situations(Record):
    """The entities and the period that a model was trained on.

    A row is `new` if its entity is unseen or missing. Otherwise it is `later` if it lies after the
    training period or has no time, and `known` if it lies within it.
    """

    entity_columns: tuple[int, ...]  # whose cells together name an entity; empty if there is none
    entities: I64  # the sorted keys of those that were trained on
    time_column: int | None
    until: float  # the last time that was trained on, as a cell

    @classmethod
    def learn(
        cls, schema: Schema, cells: Floats, entity_columns: tuple[int, ...], time_column: int | None
    ) -> "Situations":
        """Note the entities and the last time among the training rows' cells."""
        entities = np.empty(0, np.int64)
        if entity_columns:
            key_cells = cells[:, entity_columns]
            # All the categories that the schema does not list have one cell, so it names nobody.
            unlisted = (key_cells == UNSEEN) & schema.is_text[list(entity_columns)]
            named = ~unlisted.any(axis=1) & ~np.isnan(key_cells).all(axis=1)
            entities = np.unique(entity_keys(key_cells[named]))
        until = 0.0 if time_column is None else float(np.nanmax(cells[:, time_column]))
        return cls(entity_columns, entities, time_column, until)

    def check(self, schema: Schema) -> None:
        """Refuse a record from a file that reads columns which the schema lacks."""
        columns = [*self.entity_columns, *([] if self.time_column is None else [self.time_column])]
        require(set(columns) <= set(range(len(schema.names))), "situations must read columns")
        require(self.entities.ndim == 1, "entities must be listed")

    def of(self, cells: Floats) -> Ints:
        """Return each row's situation, as a position in SITUATIONS."""
        situations = np.full(len(cells), KNOWN)
        if self.time_column is not None:
            situations[~(cells[:, self.time_column] <= self.until)] = LATER
        if self.entity_columns:
            _, is_known = self.find_entities(cells)
            situations[~is_known] = NEW
        return situations

    def find_entities(self, cells: Floats) -> tuple[Ints, Flags]:
        """Return the position of each row's entity in `entities`, and whether it is there."""
        if not len(self.entities):
            return np.zeros(len(cells), np.int64), np.zeros(len(cells), np.bool_)
        keys = entity_keys(cells[:, self.entity_columns])
        positions = np.minimum(self.entities.searchsorted(keys), len(self.entities) - 1)
        return positions, self.entities[positions] == keys

    def horizons(self, cells: Floats, if_missing: float = 0.0) -> Floats:
        """Return how far each row lies after the training period, or 0 if it does not.

        A row with no time gets `if_missing`.
        """
        if self.time_column is None:
            return np.zeros(len(cells))
        times = cells[:, self.time_column]
        return np.where(np.isnan(times), if_missing, np.maximum(times - self.until, 0.0))


def entity_keys(key_cells: Floats) -> Ints:
    """Return a hash of each row's cells. Those that agree to float32's digits get the same one.

    So a measurement that names an entity is still found after a client has rounded it. Whole
    numbers are names, and keep all their digits.
    """
    rounded = key_cells.clip(-1e38, 1e38).astype(np.float32)
    values = np.where(key_cells % 1 == 0, key_cells, rounded)
    words = (np.where(np.isnan(values), np.inf, values) + 0.0).view(np.uint64)
    keys = np.zeros(len(words), np.uint64)
    for column in words.T:
        keys = (keys ^ column ^ (column >> np.uint64(32))) * _GOLDEN_RATIO
        keys ^= keys >> np.uint64(29)
    return keys.view(np.int64)
