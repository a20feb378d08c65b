"""What ONNX and remote ensembles share: their names matched to ours, and their votes summed up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.cells import as_text
from demur.core.data.schema import Schema
from demur.core.errors import MismatchError
from demur.core.kernels.decision import lone_spread, variance_of
from demur.core.tasks import Target

_SLACK = 1e-3  # float32 sums, and servers that round what they print


def are_probabilities(votes: Floats) -> Flags:
    """For each row of [rows, members, classes]."""
    whole = np.abs(votes.sum(axis=2) - 1) <= _SLACK
    return np.asarray((whole & (votes.min(axis=2) >= -_SLACK)).all(axis=1))


def moments(votes: Floats, weights: Sequence[float] = ()) -> tuple[Floats, Floats]:
    """From [rows, members, outputs]. A row with an unsound vote is NaN, which never accepts."""
    _, members, outputs = votes.shape
    sound: Flags = np.asarray((np.abs(votes) < 1e100).all(axis=(1, 2)))
    with np.errstate(invalid="ignore", over="ignore"):
        sound = are_probabilities(votes) if outputs > 1 else sound
    votes = np.where(sound[:, None, None], votes, np.nan)
    if outputs > 1:
        votes = votes.clip(0)
        votes /= votes.sum(axis=2, keepdims=True)
    shares = np.array(weights or [1] * members, np.float64)[:, None]
    shares /= shares.sum()
    means = (votes * shares).sum(axis=1)
    if members == 1:
        spread = lone_spread(means, outputs)
    else:  # with equal shares, the divisor makes this ddof 1
        squares = (np.square(votes - means[:, None]) * shares).sum(axis=1)
        spread = squares / max(1 - np.square(shares).sum(), 1e-12)
    return means, variance_of(spread.sum(axis=1), outputs)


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
