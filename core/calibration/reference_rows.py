"""What a change rests on: the answers on reference rows, and the quality that they promise."""

import math
from dataclasses import replace

import numpy as np

from demur.core.calibration.memorising import seems_trained_on, too_good
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.decision import Answers
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Source
from demur.core.deciding.reference import Reference, reference_size
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError, OptionError
from demur.core.predictor import M, Predictor

_MOSTLY = 0.9


def fresh_part(model: Predictor, given: LabelledRows) -> LabelledRows | None:
    """Without the rows that an ensemble is known to have seen. None if it has seen many others."""
    known = model.known_rows(given)
    if known.mean() > _MOSTLY:
        return None
    given = given.take(~known) if known.any() else given
    return None if model.share_trained_on(given.rows) else given


def check_not_memorised(
    model: Predictor, given: LabelledRows, answers: Answers, strict: bool
) -> None:
    """Nothing records what a foreign ensemble was trained on, so its answers have to tell."""
    y, order = given.y, model.policy.order
    if y is None or given.fresh or model.target.regression:
        return
    foreign = np.array([model.ensembles[name].foreign for name in order])
    ours = (answers.means[:, ~foreign].argmax(axis=2) != y[:, None]).T
    for k in np.flatnonzero(foreign):
        means = answers.means[:, k]
        suspect = strict and len(ours) and too_good(means, y, ours[ours.sum(axis=1).argmin()])
        if suspect or seems_trained_on(model.schema, given.rows.cells, y, means):
            raise InputError(
                f"The ensemble {order[k]!r} seems to have been trained on these rows: it is right "
                "more often than is likely on new ones. Give rows that it has never seen. If "
                "these are such, say so with fresh=True, or --fresh."
            )


def check_enough(model: Predictor, reference: Reference | None, *rates: float) -> None:
    """Given rows too few to hold one rejected row would set no threshold, and so reject nothing."""
    if reference is None or reference is model.out_of_bag:
        return
    rows, rate = len(reference.means), min(filter(None, rates), default=1)
    if rows < (needed := math.ceil(1 / rate - 1e-9)):
        raise InputError(
            f"{rows:,} row(s) cannot set a reject rate of {rate:g}. Give at least {needed:,}, "
            "and many more for the rate to hold on others."
        )


def answers_on(model: Predictor, given: LabelledRows, ask: AskRemote | None) -> Reference:
    """Every ensemble's answers on a sample of the rows."""
    kept = np.random.default_rng(0).permutation(len(given))[: reference_size(model.target)]
    given = given.take(np.sort(kept))
    answers = model.scorer.from_all(given.rows, ask)
    for name, silent in zip(model.policy.order, np.isnan(answers.variance).T, strict=True):
        if silent.all():
            raise InputError(f"The ensemble {name!r} answered none of the rows. Is it reachable?")
    check_not_memorised(model, given, answers, strict=False)
    return Reference.of(model.policy.order, answers, given.y, given.clusters)


def apply_policy(model: M, policy: Policy, reference: Reference | None) -> M:
    """The model under `policy`. Any change voids the certificate."""
    policy.check(model.ensembles, model.target)
    model = replace(model, policy=policy, certificate=None, quality=None)
    if reference is None:
        return model
    source: Source = "rows"
    if reference is model.out_of_bag:
        source = "backtest" if reference.backtest else "out_of_bag"
    answers = reference.answers(policy.order)
    quality = model.measure(answers, reference.outcomes, source, reference.clusters)
    return replace(model, quality=quality)


def threshold_search(model: Predictor, reference: Reference | None) -> ThresholdSearch:
    if reference is None:
        raise OptionError(
            "This needs rows: the model holds no answers of all its ensembles on common rows, "
            "as after an addition without rows. Calibrate it on rows like those it will see."
        )
    return ThresholdSearch(model.policy, model.target, reference)
