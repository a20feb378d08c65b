"""What a change rests on: the answers on reference rows, and the quality that they promise."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Source
from demur.core.deciding.reference import Reference, reference_size
from demur.core.deciding.thresholds import Dial
from demur.core.errors import InputError, OptionError
from demur.core.model import Model
from demur.core.scorer import AskRemote


def read_rows(model: Model, X: Any, y: Any) -> tuple[Rows | None, Array | None]:
    if X is None:
        if y is not None:
            raise InputError("There are labels but no rows. Give both.")
        return None, None
    rows = encode(model.schema, X)
    if not len(rows):
        raise InputError("There are no rows. Give some, or leave them out.")
    return rows, None if y is None else model.target.encode(y, len(rows))


def check_enough(model: Model, reference: Reference | None, *rates: float) -> None:
    """Given rows too few to hold one rejected row would set no threshold, and so reject nothing."""
    if reference is None or reference is model.out_of_bag:
        return
    rows, rate = len(reference.means), min(filter(None, rates), default=1)
    if rows < (needed := math.ceil(1 / rate - 1e-9)):
        raise InputError(
            f"{rows:,} row(s) cannot set a reject rate of {rate:g}. Give at least {needed:,}, "
            "and many more for the rate to hold on others."
        )


def answers_on(model: Model, rows: Rows, y: Array | None, ask: AskRemote | None) -> Reference:
    """Every ensemble's answers on a sample of `rows`. Labels of training rows prove nothing."""
    y = None if model.was_trained_on(rows) else y
    kept = np.sort(np.random.default_rng(0).permutation(len(rows))[: reference_size(model.target)])
    answers = model.scorer.from_all(rows[kept], ask)
    for name, silent in zip(model.policy.order, np.isnan(answers.variance).T, strict=True):
        if silent.all():
            raise InputError(f"The ensemble {name!r} answered none of the rows. Is it reachable?")
    return Reference.of(model.policy.order, answers, None if y is None else y[kept])


def settle(model: Model, policy: Policy, reference: Reference | None) -> Model:
    """The model under `policy`. Any change voids the certificate."""
    policy.check(model.ensembles, model.target)
    model = replace(model, policy=policy, certificate=None, quality=None)
    if reference is None:
        return model
    source: Source = "out_of_bag" if reference is model.out_of_bag else "rows"
    quality = model.measure(reference.answers(policy.order), reference.outcomes, source)
    return replace(model, quality=quality)


def dial_of(model: Model, reference: Reference | None) -> Dial:
    if reference is None:
        raise OptionError(
            "This needs rows: the model holds no answers of all its ensembles on common rows, "
            "as after an addition without rows. Calibrate it on rows like those it will see."
        )
    order = model.policy.order
    return Dial(model.policy, model.target, reference.answers(order), reference.outcomes)
