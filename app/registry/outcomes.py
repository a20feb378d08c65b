"""Join true outcomes, and the verdicts of audits, to their logged decisions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.errors import ConflictError
from demur.app.registry import decision_logs, decisions, logged_versions, tables
from demur.app.registry.bulk import select_many, taking_turns
from demur.app.registry.database import Database
from demur.app.registry.decisions import DecisionId
from demur.app.registry.outcome_counts import DecisionColumns, Recount
from demur.core.data import cells
from demur.core.errors import InputError
from demur.core.tasks import Regression
from demur.core.tasks.target import Label, Target

_CHUNK = 500  # outcomes in one transaction, so that other writers do not wait long
_LISTED_UNKNOWN = 100  # enough ids to find the cause, in a reply that stays short
_LARGEST_VALUE = 1e100  # its square is still far from overflowing

_DECISION = tables.decisions.c

Effect = Literal["recorded", "corrected", "unchanged"]  # what a label did to its decision
LabelColumn = Literal["outcome", "verdict"]


class Outcome(NamedTuple):
    """A true label as a caller sent it, for the decision with this id, or else with this key."""

    decision_id: str | None
    key: str | None
    label: Label | None  # None is passed over


def encode_label(label: Label, target: Target) -> float:
    """Return a label as it is stored: the value, or the position of its class."""
    if isinstance(target, Regression):
        number = cells.as_number(label)
        if number is None or not abs(number) < _LARGEST_VALUE:
            raise InputError(f"The label must be a number, not {cells.quoted(label)}.")
        return number
    position = target.find(label)
    if position is None:
        raise InputError(f"The label must be one of {target.listed}, not {cells.quoted(label)}.")
    return position


def targets_of(connection: sa.Connection, model: str) -> dict[int, Target]:
    """Return the target of each version that has logged decisions, oldest first, or refuse."""
    versions = logged_versions.of_model(connection, model)
    if not versions:
        raise ConflictError(
            f"{model!r} has logged no decisions to give outcomes to. A prediction is logged after "
            f"`demur log on {model}`."
        )
    return {number: version.metadata.target for number, version in versions.items()}


def record(database: Database, model: str, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Store outcomes with their decisions, and return how many had each effect.

    One bad label refuses them all. Of two outcomes for one decision, the later counts, and the
    earlier is `repeated`. An outcome whose decision is not in the log is `unknown`.
    """
    with database.reading() as connection:
        targets = targets_of(connection, model)
    ids = _decision_ids(database, model, outcomes)
    effects = _store_in_chunks(database, model, _encode_labels(outcomes, ids, targets))
    without_label = sum(outcome.label is None for outcome in outcomes)
    unknown = [
        outcome.decision_id or outcome.key
        for outcome, decision_id in zip(outcomes, ids, strict=True)
        if outcome.label is not None and decision_id not in effects
    ]
    counts = Counter(effects.values())
    return {
        "model": model,
        "recorded": counts["recorded"],
        "corrected": counts["corrected"],
        "unchanged": counts["unchanged"],
        "repeated": len(outcomes) - without_label - len(unknown) - len(effects),
        "without_label": without_label,
        "unknown": len(unknown),
        "unknown_ids": unknown[:_LISTED_UNKNOWN],
    }


def _decision_ids(
    database: Database, model: str, outcomes: Sequence[Outcome]
) -> list[DecisionId | None]:
    """Return the id that each outcome names, or None for a malformed id or an unknown key."""
    keys = [
        outcome.key
        for outcome in outcomes
        if outcome.key and not outcome.decision_id and outcome.label is not None
    ]
    by_key = _latest_by_key(database, model, keys)
    return [
        DecisionId.parse(decision_id) if decision_id else by_key.get(key or "")
        for decision_id, key, _ in outcomes
    ]


def _latest_by_key(database: Database, model: str, keys: list[str]) -> dict[str, DecisionId]:
    """Return the id of the latest decision for each of these keys that the log has.

    A row that was sent twice has one outcome, which must not count twice.
    """
    query = sa.select(
        _DECISION.at, _DECISION.number, _DECISION.version, _DECISION.token, _DECISION.key
    ).where(_DECISION.model == model)
    distinct = list(dict.fromkeys(keys))
    latest = {}
    for start in range(0, len(distinct), _CHUNK):
        with database.reading() as connection:
            rows = select_many(connection, query, _DECISION.key, distinct[start : start + _CHUNK])
        for _, number, version, token, key in sorted(map(tuple, rows)):  # oldest first
            latest[key] = DecisionId(token, version, number)
    return latest


def _encode_labels(
    outcomes: Sequence[Outcome], ids: Sequence[DecisionId | None], targets: Mapping[int, Target]
) -> dict[int, dict[DecisionId, float]]:
    """Return the labels as they are stored, by version and then by id, or name a bad one.

    `ids` has each outcome's decision, and `targets` has each logged version's target.
    """
    labels: dict[int, dict[DecisionId, float]] = defaultdict(dict)
    for row, (outcome, decision_id) in enumerate(zip(outcomes, ids, strict=True), 1):
        if outcome.label is None or decision_id is None or decision_id.version not in targets:
            continue
        try:
            label = encode_label(outcome.label, targets[decision_id.version])
        except InputError as error:
            raise InputError(f"Outcome {row}: {error} None was recorded.") from None
        labels[decision_id.version][decision_id] = label
    return labels


def _store_in_chunks(
    database: Database, model: str, labels_by_version: Mapping[int, Mapping[DecisionId, float]]
) -> dict[DecisionId, Effect]:
    """Store encoded outcomes, in short transactions. Return the effect on each decision found."""
    effects = {}
    for version, labels in labels_by_version.items():
        ids = sorted(labels, key=lambda decision_id: decision_id.number)
        for start in range(0, len(ids), _CHUNK):
            chunk = {
                decision_id: labels[decision_id] for decision_id in ids[start : start + _CHUNK]
            }
            with taking_turns(database) as connection:
                effects.update(apply(connection, model, version, "outcome", chunk))
    return effects


def apply(
    connection: sa.Connection,
    model: str,
    version: int,
    column: LabelColumn,
    labels: Mapping[DecisionId, float],
) -> dict[DecisionId, Effect]:
    """Store encoded labels in `column` of a version's decisions, and update the monitor's counts.

    Return the effect on each decision that the log holds. Other labels are passed over.
    """
    entry = logged_versions.find(connection, model, version, lock=True)
    if entry is None:
        return {}
    effects: dict[DecisionId, Effect] = {}
    changes_by_rule: dict[str, list[tuple[sa.Row[Any], float]]] = defaultdict(list)
    for decision_id, row in _read_decisions(connection, model, version, labels).items():
        label = float(labels[decision_id])
        effects[decision_id] = _effect(getattr(row, column), label)
        if effects[decision_id] != "unchanged":
            changes_by_rule[row.rule].append((row, label))
    for rule_name, changes in sorted(changes_by_rule.items()):
        numbered_labels = [(row.number, label) for row, label in changes]
        decisions.update_each(connection, model, version, [column], numbered_labels)
        before = _as_columns([row for row, _ in changes])
        after = before._replace(**{column: np.array([label for _, label in changes])})
        recount = Recount(entry.metadata, rule_name, entry.rules[rule_name])
        recount.replace(before, after)
        recount.store(connection, model, version)
    return effects


def _read_decisions(
    connection: sa.Connection, model: str, version: int, ids: Collection[DecisionId]
) -> dict[DecisionId, sa.Row[Any]]:
    """Return those of a version's decisions that have these ids and have not expired.

    Each row has the fields of `DecisionColumns`, and then the token and the rule.
    """
    columns = [_DECISION[name] for name in (*DecisionColumns._fields, "token", "rule")]
    cutoff = decision_logs.settings_of(connection, model).cutoff
    query = sa.select(*columns).where(
        _DECISION.model == model, _DECISION.version == version, _DECISION.at > cutoff
    )
    numbers = [decision_id.number for decision_id in ids]
    rows = select_many(connection, query, _DECISION.number, numbers)
    by_id = {DecisionId(row.token, version, row.number): row for row in rows}
    return {decision_id: row for decision_id, row in by_id.items() if decision_id in ids}


def _as_columns(rows: Sequence[sa.Row[Any]]) -> DecisionColumns:
    """Turn rows from `_read_decisions` into arrays, in which NULL is NaN."""
    width = len(DecisionColumns._fields)
    return DecisionColumns(*np.array([row[:width] for row in rows], np.float64).T)


def _effect(stored: float | None, label: float) -> Effect:
    """Say what storing a label does to a decision that has the label `stored`, or none yet."""
    if stored is None:
        return "recorded"
    return "unchanged" if stored == label else "corrected"
