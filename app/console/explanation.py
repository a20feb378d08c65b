"""One row's decision, with the reasons for it in words."""

from typing import Any

import numpy as np

from demur.app.formatting import figure, percent
from demur.app.serving import prediction_json
from demur.app.serving.scored import Scored
from demur.core.data.rows import Rows
from demur.core.deciding.policy import CLOSED
from demur.core.ensembles.base import AskRemote
from demur.core.model import Model

_PICKED = {
    "cra": "{} answered: it is the first in rank order to accept the row.",
    "wta": "{} answered: of those that accept the row, its CONF is the highest for its own range.",
    "weighted": "The answer is a blend of the ensembles that accept the row.",
}


def explain_row(model: Model, row: Rows, ask: AskRemote | None) -> dict[str, Any]:
    """The API's explanation, with sentences added. The row is neither counted nor queued."""
    answers, whole = model.answers(row, ask), slice(0, 1)
    scored = Scored(row, answers, model.decider()(answers), whole, [], [])
    (item,) = items = prediction_json.predictions(model, scored.decision, whole)
    prediction_json.add_unknown_categories(model, row, items)
    prediction_json.explain(model, row, scored, items)
    for vote, share in zip(item["ensembles"], scored.decision.shares[0], strict=True):
        vote["closed"] = vote["threshold"] >= CLOSED
        vote["won"] = not item["rejected"] and (share > 0 or vote["name"] == item["winner"])
        vote["outcome"] = _outcome(vote, share, ask is not None, vote["name"] in model.policy.early)
    columns = prediction_json.weights(model, row, scored.decision, 0)
    remote = item["winner"] in model.ensembles and model.ensembles[item["winner"]].remote
    return item | {"why": _why(model, item), "columns": columns, "remote": remote}


def explain_again(model: Model, row: Rows, stored: dict[str, Any]) -> dict[str, Any]:
    """For a row that was rejected with the prediction `stored`. No remote is asked again."""
    found = explain_row(model, row, None)
    if not model.scorer.remote:
        return found
    for vote in found["ensembles"]:
        vote["won"] = False
        if vote["status"] != "answered":
            vote["outcome"] = "Not asked again"
    same = all(found.get(field) == stored.get(field) for field in ("winner", "label", "reason"))
    if same:
        return found | stored
    return stored | {"ensembles": found["ensembles"], "columns": [], "remote": True}


def _outcome(vote: dict[str, Any], share: float, asking: bool, early: bool) -> str:
    if vote["won"]:
        return f"{share:.0%} of the blend" if 0 < share < 1 else "Answered"
    if vote["status"] != "answered":
        return "No reply" if asking and vote["status"] == "failed" else "Not asked"
    if vote["accepted"]:
        return "Would accept"
    if vote["closed"]:
        return "Takes no rows"
    if vote["conf"] != vote["conf"]:
        return "Declined"
    if early:
        return "Passed it on"
    return "Under the floor" if vote["conf"] >= vote["threshold"] else "CONF too low"


def _why(model: Model, item: dict[str, Any]) -> str:
    first, reason = item["ensembles"][model.policy.order.index(model.policy.leader)], item["reason"]
    if reason is None and item["winner"] in model.policy.early and model.policy.strategy == "cra":
        return (
            f"The ensemble “{item['winner']}” answered: it is sure enough to spare the committee."
        )
    if reason is None:
        return _PICKED[model.policy.strategy].format(f"The ensemble “{item['winner']}”")
    if reason == "ultimate":
        return f"No ensemble accepts the row, so the ultimate one, “{item['winner']}”, answered."
    if reason == "unfamiliar":
        columns = ", ".join(item.get("unfamiliar_columns", ())[:8])
        return "The row is unlike the training data, whatever the ensembles say." + (
            f" What stands out: {columns}." if columns else ""
        )
    if first["status"] != "answered":
        return f"No ensemble accepts the row, and “{first['name']}” gave no answer."
    opening = f"No ensemble accepts the row. The members of “{first['name']}”"
    if reason == "low_conf":
        return (
            f"{opening} disagree: its CONF of {figure(first['conf'])} is under its threshold of "
            f"{figure(first['threshold'])}."
        )
    weighted = np.array(list(first["probabilities"].values())) * model.decider().costs
    top = (
        "top probability, weighted by cost,"
        if model.policy.costs or model.policy.class_weights
        else "top probability"
    )
    return (
        f"{opening} agree, but its {top} is {percent(weighted.max() / weighted.sum())}, "
        f"under the floor of {percent(model.policy.floor)}."
    )
