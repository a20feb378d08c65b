"""What ONNX and remote ensembles share, since both were trained outside demur.

Their columns and classes have to be matched to the model's, and the votes of their members have to
be checked and summed up as a mean and a variance.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.data.cells import as_text
from demur.core.data.schema import Schema
from demur.core.errors import MismatchError
from demur.core.kernels.decision import lone_spread, variance_of
from demur.core.tasks import Classification, Target

_PROBABILITY_SLACK = 1e-3  # allows for float32 sums, and for servers that round what they print
_LARGEST_VOTE = 1e100  # its square still fits a float
_LEAST_DIVISOR = 1e-12  # avoids a division by zero when one member has nearly all the weight
_LISTED_CLASSES = 20  # more would drown the message that lists them


def are_probabilities(votes: Floats) -> Flags:
    """Say for each row of `votes` [rows, members, classes] whether all its votes are probabilities.

    They are if none is negative and each member's sum to 1, give or take rounding.
    """
    sum_to_one = np.abs(votes.sum(axis=2) - 1) <= _PROBABILITY_SLACK
    not_negative = votes.min(axis=2) >= -_PROBABILITY_SLACK
    return np.asarray((sum_to_one & not_negative).all(axis=1))


def mean_and_variance(votes: Floats, weights: Sequence[float] = ()) -> tuple[Floats, Floats]:
    """Sum up `votes` [rows, members, outputs] as means [rows, outputs] and variances [rows].

    `weights` has one number for each member, or is empty if they count equally. A row with a vote
    that is no probability, or no finite value, gets NaN, which is never accepted.
    """
    _, members, outputs = votes.shape
    has_classes = outputs > 1
    if has_classes:
        with np.errstate(invalid="ignore", over="ignore"):
            valid = are_probabilities(votes)
    else:
        valid = np.asarray((np.abs(votes) < _LARGEST_VOTE).all(axis=(1, 2)))
    votes = np.where(valid[:, None, None], votes, np.nan)
    if has_classes:  # take out the rounding that was allowed
        votes = votes.clip(0)
        votes /= votes.sum(axis=2, keepdims=True)

    shares = np.array(weights or [1] * members, np.float64)[:, None]
    shares /= shares.sum()
    means = (votes * shares).sum(axis=1)
    if members == 1:
        spread = lone_spread(means, outputs)
    else:  # with equal shares, the divisor makes this the sample variance (ddof 1)
        squared_deviations = (np.square(votes - means[:, None]) * shares).sum(axis=1)
        spread = squared_deviations / max(1 - np.square(shares).sum(), _LEAST_DIVISOR)
    return means, variance_of(spread.sum(axis=1), outputs)


def select_columns(schema: Schema, columns: Sequence[str]) -> Schema:
    """Return the part of a model's schema that describes these columns, in this order."""
    positions = []
    for column in columns:
        position = schema.positions.find(as_text(column))
        if position is None:
            raise MismatchError(f"The ensemble reads the column {column!r}, which the model lacks.")
        if position in schema.identifier_columns:
            raise MismatchError(f"{column!r} only identifies a row, so no ensemble may read it.")
        positions.append(position)
    if not positions or len(set(positions)) < len(positions):
        raise MismatchError("`columns` must name at least one column, and each only once.")
    names = tuple(schema.names[position] for position in positions)
    # The positions of the unused columns only make sense among all the others.
    unused = schema.of_inputs.unused if len(names) == len(schema.input_names) else {}
    return replace(
        schema,
        names=names,
        kinds=schema.kinds[positions],
        categories={name: schema.categories[name] for name in names if name in schema.categories},
        typical=schema.typical[positions],
        unused=unused,
        stems={},
        words={name: schema.words[name] for name in names if name in schema.words},
        gap_codes={name: schema.gap_codes[name] for name in names if name in schema.gap_codes},
        flags=tuple(name for name in schema.flags if name in names),
        rare_categories={
            name: hashes for name, hashes in schema.rare_categories.items() if name in names
        },
    )


def class_positions(
    target: Target, labels: Sequence[Any] | None, notes: list[str]
) -> tuple[int, ...]:
    """Return the position of each of the model's classes among an ensemble's `labels`.

    If the ensemble names no labels, the model's order is assumed, and a sentence that tells the
    user so is appended to `notes`. A regression has one output, at position 0.
    """
    if labels is None:
        if isinstance(target, Classification):
            notes.append(
                f"The ensemble does not name its classes, so they are taken as {target.listed}. "
                "If its order is another, add it again with `classes`."
            )
        return tuple(range(target.outputs))
    model_positions = [target.find(label) for label in labels]
    class_count = len(target.classes)
    if len(labels) != class_count or set(model_positions) != set(range(class_count)):
        listed = ", ".join(map(as_text, labels[:_LISTED_CLASSES]))
        raise MismatchError(
            f"The classes differ: the ensemble predicts {listed}, "
            f"and the model predicts {target.listed}. If these are codes for the same classes, "
            "give their names, in the ensemble's order, in `classes`."
        )
    return tuple(model_positions.index(position) for position in range(class_count))
