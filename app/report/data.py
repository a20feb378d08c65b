"""What a model card says about the rows that it was made from."""

import numpy as np

from demur.app.formatting import figure, percent
from demur.core.arrays import Array
from demur.core.data.rows import Rows
from demur.core.model import Model
from demur.core.tasks import Classification, Target

_LISTED_CLASSES = 8  # more would not fit a line or two
_LISTED_DATES = 3  # columns, which are enough to show a period


def outcome_sentence(target: Target, outcomes: Array) -> str:
    """Say how the rows' outcomes are spread: by the commonest classes, or by their range."""
    if not isinstance(target, Classification):
        ends = f"{figure(outcomes.min())} to {figure(outcomes.max())}"
        return f"From {ends}, with a mean of {figure(outcomes.mean())}."
    counts = np.bincount(outcomes.astype(np.int64), minlength=target.outputs)
    shares = [
        f"“{target.keys[position]}” {percent(counts[position] / len(outcomes))}"
        for position in np.argsort(-counts, kind="stable")[:_LISTED_CLASSES]
    ]
    others = target.outputs - len(shares)
    return ", ".join(shares) + (f", and {others:,} rarer classes." if others else ".")


def period_sentences(model: Model, rows: Rows) -> list[str]:
    """Say which period the rows cover, by the model's time or else by its columns of dates."""
    schema, time = model.schema, model.dependence.time
    if time is None:
        columns = np.flatnonzero(schema.mask(lambda kind: kind.is_timestamp)).tolist()
    else:
        columns = [schema.positions.exact[time]]
    sentences = []
    for column in columns[:_LISTED_DATES]:
        times = rows.cells[~np.isnan(rows.cells[:, column]), column]
        if len(times):
            show = schema.column_kinds[column].show
            sentences.append(
                f"{schema.names[column]!r} runs from {show(times.min())} to {show(times.max())}."
            )
    if time is not None:
        sentences.append(f"The model's own rows end at {model.dependence.last_time(schema)}.")
    return sentences or ["Unknown, since the model reads no time or date in these rows."]


def rarer_class(target: Target, outcomes: Array) -> int | None:
    """Return the position of the rarer of two classes, or None for any other target."""
    if target.outputs != 2:
        return None
    return int(outcomes.mean() <= 0.5)
