"""Decisions as the JSON of the API. `demur.app.schemas.predictions` declares what is written here.

It is written by hand, because validating a prediction would cost more than making it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demur.app.serving.scored import Scored
from demur.core.arrays import Array, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers, confidence
from demur.core.deciding.rule import GROUPS, Rule
from demur.core.model import Model
from demur.core.tasks import Regression, Target
from demur.core.tasks.decision import Decision

Json = dict[str, Any]


def predictions(model: Model, decision: Decision, span: slice | Ints) -> list[Json]:
    """Return a JSON object for each of the decision's rows, or groups, that `span` selects."""
    items = _RENDERERS[model.target.task](model.target, decision, span)
    if decision.situation is not None:
        for item, situation in zip(items, decision.situation[span].tolist(), strict=True):
            item["situation"] = situation
    if decision.unfamiliar_texts:
        for item, position in zip(items, np.arange(len(decision))[span].tolist(), strict=True):
            if position in decision.unfamiliar_texts:
                item["unfamiliar_texts"] = decision.unfamiliar_texts[position]
    if decision.rule == GROUPS:
        positions = np.arange(len(decision))[span].tolist()
        for item, position in zip(items, positions, strict=True):
            item["group"] = decision.group[position]
            item["rows"] = int(decision.rows[position])
            item["left_out"] = decision.left_out.get(position, [])
    return items


# Each of the next two writes its objects out whole, which is faster than merging them from parts.
def _label_predictions(target: Target, decision: Decision, span: slice | Ints) -> list[Json]:
    """Return the predictions of a classification, for the rows that `span` selects."""
    rows = _by_row(decision, span, decision.label, decision.probabilities)
    return [
        {
            "label": label,
            "probabilities": dict(zip(target.keys, probabilities, strict=True)),
            "variance": variance,
            "conf": conf,
            "winner": winner,
            "rejected": rejected,
            "reason": reason,
        }
        for label, probabilities, variance, conf, winner, rejected, reason in rows
    ]


def _value_predictions(target: Target, decision: Decision, span: slice | Ints) -> list[Json]:
    """Return the predictions of a regression, for the rows that `span` selects."""
    rows = _by_row(decision, span, decision.value, decision.lower, decision.upper)
    return [
        {
            "value": value,
            "lower": lower,
            "upper": upper,
            "variance": variance,
            "conf": conf,
            "winner": winner,
            "rejected": rejected,
            "reason": reason,
        }
        for value, lower, upper, variance, conf, winner, rejected, reason in rows
    ]


_RENDERERS = {"classification": _label_predictions, "regression": _value_predictions}


def _by_row(decision: Decision, span: slice | Ints, *answer_fields: Array) -> Iterator[Any]:
    """Yield each selected row's `answer_fields`, variance, CONF, winner, rejection and reason."""
    fields = (
        *answer_fields,
        decision.variance,
        decision.conf,
        decision.winner,
        decision.rejected,
        decision.reason,
    )
    return zip(*[field[span].tolist() for field in fields], strict=True)


def add_unknown_categories(model: Model, rows: Rows, items: list[Json]) -> None:
    """Add any categories that the model does not know to `items`, the predictions for `rows`."""
    for row, cells in rows.unknown_categories(model.schema).items():
        items[row]["unknown_categories"] = cells


def add_unfamiliar_columns(model: Model, cells: Floats, item: Json) -> None:
    """If a row with these cells was rejected as unfamiliar, add the columns to blame to `item`."""
    if item["reason"] == "unfamiliar" and model.guard:
        faulty_texts = list(item.get("unfamiliar_texts", ()))
        item["unfamiliar_columns"] = model.guard.blame(model.schema, cells, faulty_texts)


def explain(model: Model, rows: Rows, scored: Scored, items: list[Json]) -> None:
    """Add each ensemble's answer to `items`, which are the predictions for `rows`.

    The thresholds are those of the rule that decided the row.
    """
    rule_names = scored.rule_names()
    limits = {name: _limits(model.rule_named(name), model.target) for name in set(rule_names)}
    answers = scored.answers.take(scored.span)
    # Each of these lists is indexed by the row, and then by the ensemble's rank.
    means = answers.means.tolist()
    variances = answers.variance.tolist()
    confs = confidence(answers.variance, model.target).tolist()
    accepted = scored.decision.accepted_by[scored.span].tolist()
    statuses = _statuses(answers).tolist()
    for row, item in enumerate(items):
        item["ensembles"] = [
            {
                "name": name,
                **_answer_of_ensemble(model.target, means[row][rank], statuses[row][rank]),
                "variance": variances[row][rank],
                "conf": confs[row][rank],
                **ensemble_limits,
                "accepted": accepted[row][rank],
                "status": statuses[row][rank],
            }
            for rank, (name, ensemble_limits) in enumerate(limits[rule_names[row]].items())
        ]
        add_unfamiliar_columns(model, rows.cells[row], item)


def _limits(rule: Rule, target: Target) -> dict[str, Json]:
    """Return the CONF and the top probability that each ensemble needs, by name in rank order."""
    limits = {}
    for name in rule.policy.order:
        threshold, floor = rule.policy.limits(name, target)
        limits[name] = {"threshold": threshold, "floor": floor}
    return limits


def _statuses(answers: Answers) -> Array:
    """Say, as [rows, ensembles], whether each "answered", "failed" or was "not_asked"."""
    statuses = np.where(np.isnan(answers.means[..., 0]), "failed", "answered")
    if answers.asked is None:
        return statuses
    return np.where(answers.asked, statuses, "not_asked")


def _answer_of_ensemble(target: Target, means: list[float], status: str) -> Json:
    """Return one ensemble's value or probabilities for a row, which are null unless it answered."""
    answered = status == "answered"
    if isinstance(target, Regression):
        return {"value": means[0] if answered else None}
    return {"probabilities": dict(zip(target.keys, means, strict=True)) if answered else None}
