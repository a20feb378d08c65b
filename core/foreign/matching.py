"""Match the names that a foreign ensemble uses to the model's columns and classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from demur.core.data.cells import as_text
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.errors import MismatchError


def subset(schema: Schema, columns: Sequence[str]) -> Schema:
    """The model's schema for these columns, in this order."""
    places = []
    for column in columns:
        if (place := schema.positions.find(as_text(column))) is None:
            raise MismatchError(f"The ensemble reads the column {column!r}, which the model lacks.")
        places.append(place)
    if not places or len(set(places)) < len(places):
        raise MismatchError("`columns` must name at least one column, and each only once.")
    names = tuple(schema.names[place] for place in places)
    return replace(
        schema,
        names=names,
        kinds=schema.kinds[places],
        categories={name: schema.categories[name] for name in names if name in schema.categories},
        typical=schema.typical[places],
    )


def class_places(target: Target, labels: Sequence[Any] | None, notes: list[str]) -> tuple[int, ...]:
    """Where each of the model's classes stands among `labels`. Without labels, a note is added."""
    if labels is None:
        if not target.regression:
            notes.append(
                f"The ensemble does not name its classes, so they are taken as {target.listed}. "
                "If its order is another, add it again with `classes`."
            )
        return tuple(range(target.outputs))
    found = [target.find(label) for label in labels]
    if len(found) != len(target.classes) or set(found) != set(range(len(found))):
        raise MismatchError(
            f"The classes differ: the ensemble predicts {', '.join(map(as_text, labels[:20]))}, "
            f"and the model predicts {target.listed}. If these are codes for the same classes, "
            "give their names, in the ensemble's order, in `classes`."
        )
    return tuple(found.index(position) for position in range(len(found)))
