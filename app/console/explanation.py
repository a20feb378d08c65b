"""One row's decision, with the reasons for it in words."""

from typing import NamedTuple

import numpy as np

from demur.app.formatting import figure, percent
from demur.app.schemas.predictions import Prediction, Vote, Weight
from demur.app.serving import prediction_json
from demur.app.serving.scored import Scored
from demur.core.attribution.weighing import MOST_SHOWN
from demur.core.data.rows import Rows
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.ensembles.base import AskRemote
from demur.core.model import Model
from demur.core.tasks.decision import UNCERTIFIED

_NAMED_COLUMNS = 8  # of an unfamiliar row; more would not read as a sentence
_WHY_ACCEPTED = {
    "cra": "The ensemble “{winner}” answered: it is the first in rank order to accept the row.",
    "wta": "The ensemble “{winner}” answered: of those that accept the row, its CONF is the "
    "highest for its own range.",
    "weighted": "The answer is a blend of the ensembles that accept the row.",
}


class Ballot(NamedTuple):
    """An ensemble's vote, and what came of it."""

    vote: Vote
    closed: bool  # its threshold is one that no row can reach
    won: bool  # it gave the answer, or a part of a blend
    outcome: str  # in a few words


class Explanation(NamedTuple):
    """All that a page shows of one row's decision."""

    prediction: Prediction
    why: str | None  # None if the decision could not be made again
    ballots: list[Ballot]  # in rank order
    weights: list[Weight]  # what weighed most, the strongest first
    remote: bool  # a remote ensemble answered, so that there are no weights


def explain_row(model: Model, row: Rows, ask: AskRemote | None) -> Explanation:
    """Decide one row and explain it as the API does, with sentences added. Nothing is recorded."""
    answers, decision = model.decide_answers(model.answers(row, ask))
    (rule_name,) = decision.rule_names()
    policy = model.rules[rule_name].policy
    scored = Scored.alone(row, answers, decision)
    items = prediction_json.predictions(model, decision, scored.span)
    prediction_json.add_unknown_categories(model, row, items)
    prediction_json.explain(model, row, scored, items)
    prediction = Prediction.model_validate(items[0])
    votes = prediction.ensembles or []

    ballots = []
    for vote, share in zip(votes, decision.shares[0].tolist(), strict=True):
        won = not prediction.rejected and (share > 0 or vote.name == prediction.winner)
        if not won:
            outcome = _why_passed_over(policy, vote, remotes_asked=ask is not None)
        elif 0 < share < 1:
            outcome = f"{share:.0%} of the blend"
        else:
            outcome = "Answered"
        ballots.append(Ballot(vote, vote.threshold >= CLOSED, won, outcome))

    if prediction.rejected:
        why = _why_rejected(model, rule_name, prediction, votes[policy.order.index(policy.leader)])
    else:
        why = _why_accepted(policy, prediction)
    (entries,) = model.explain_decision(row, decision, np.array([0]), MOST_SHOWN)
    weights = [Weight(**entry) for entry in entries]
    winner = model.ensembles.get(prediction.winner)  # a blend is no ensemble
    return Explanation(prediction, why, ballots, weights, winner is not None and winner.remote)


def explain_again(model: Model, row: Rows, stored: Prediction) -> Explanation:
    """Explain a row that was rejected with the prediction `stored`, without asking any remote.

    If the local ensembles alone decide otherwise, only their votes are added to `stored`.
    """
    explanation = explain_row(model, row, None)
    if not model.scorer.remote:
        return explanation
    ballots = []
    for ballot in explanation.ballots:
        outcome = ballot.outcome if ballot.vote.status == "answered" else "Not asked again"
        ballots.append(ballot._replace(won=False, outcome=outcome))
    local = explanation.prediction
    if (local.winner, local.label, local.reason) != (stored.winner, stored.label, stored.reason):
        return Explanation(stored, why=None, ballots=ballots, weights=[], remote=True)
    merged = Prediction.model_validate(local.to_json() | stored.to_json())
    return explanation._replace(prediction=merged, ballots=ballots)


def _why_passed_over(policy: Policy, vote: Vote, remotes_asked: bool) -> str:
    """Say in a few words why an ensemble did not give the answer."""
    if vote.status != "answered":
        return "No reply" if remotes_asked and vote.status == "failed" else "Not asked"
    if vote.accepted:
        return "Would accept"
    if vote.threshold >= CLOSED:
        return "Takes no rows"
    if vote.conf is None:
        return "Declined"
    if vote.name in policy.early:
        return "Passed it on"
    return "Under the floor" if vote.conf >= vote.threshold else "CONF too low"


def _why_accepted(policy: Policy, prediction: Prediction) -> str:
    """Say in a sentence which ensemble answered an accepted row, and why that one."""
    winner = prediction.winner
    if prediction.reason == "ultimate":
        return f"No ensemble accepts the row, so the ultimate one, “{winner}”, answered."
    if winner in policy.early and policy.strategy == "cra":
        return f"The ensemble “{winner}” answered: it is sure enough to spare the committee."
    return _WHY_ACCEPTED[policy.strategy].format(winner=winner)


def _why_rejected(model: Model, rule_name: str, prediction: Prediction, leader: Vote) -> str:
    """Say why a rule rejected a row: for its situation, by the guard, or as the leader saw it."""
    policy = model.rules[rule_name].policy
    if prediction.reason == UNCERTIFIED:
        return (
            "The model is certified, but not for rows in this situation, so it rejects them "
            "whatever the ensembles say."
        )
    if prediction.reason == "unfamiliar":
        why = "The row is unlike the training data, whatever the ensembles say."
        if prediction.unfamiliar_columns:
            columns = ", ".join(prediction.unfamiliar_columns[:_NAMED_COLUMNS])
            why += f" What stands out: {columns}."
        return why
    if leader.status != "answered":
        return f"No ensemble accepts the row, and “{leader.name}” gave no answer."
    opening = f"No ensemble accepts the row. The members of “{leader.name}”"
    if prediction.reason == "low_conf":
        return (
            f"{opening} disagree: its CONF of {figure(leader.conf)} is under its threshold of "
            f"{figure(leader.threshold)}."
        )
    assert leader.probabilities is not None  # only classes can be too close to call
    costs = model.decider(rule_name).costs
    weighted = np.array(list(leader.probabilities.values()), np.float64) * costs
    measure = "top probability"
    if policy.costs or policy.class_weights:
        measure += ", weighted by cost,"
    return (
        f"{opening} agree, but its {measure} is {percent(weighted.max() / weighted.sum())}, "
        f"under the floor of {percent(policy.floor)}."
    )
