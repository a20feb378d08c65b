"""Give a converted estimator a rule for each situation, set on the rows that came with it.

What the estimator was trained on is unknown, so the given rows stand in for that. Their entities
are the known ones, and a row after their period is a later one.
"""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.conversion.probes import UNKNOWN_CATEGORY
from demur.core.data.kinds.category import UNSEEN
from demur.core.data.rows import Rows
from demur.core.datasets.identifiers import names_an_entity
from demur.core.datasets.timeline import BACKTESTED, latest
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.intervals import symmetric
from demur.core.deciding.policy import Policy
from demur.core.deciding.profiles import profile_in
from demur.core.deciding.reference import Reference, reference_sample
from demur.core.deciding.rule import Rule
from demur.core.deciding.situations import NEW, Situation
from demur.core.predictor import Predictor
from demur.core.training.situations import least_cautious_first
from demur.core.training.splits import clusters_of

_FEWEST_ROWS = 30  # a situation with fewer rows to judge it on falls back on a more cautious one
_FEWEST_LATEST_ROWS = 200  # fewer would set a threshold worse than rows of the whole period do


def first_rules(
    predictor: Predictor,
    data: TrainingSet,
    outcomes: Array | None,
    unfamiliar: Flags,
    variance: Floats | None,
) -> list[Rule]:
    """Return a rule for each situation, with the answers that are to set it but no threshold yet.

    `unfamiliar` marks the rows that the guard would reject had it not seen them. `variance` is what
    an error model would say of each row had it not been fitted to it, or None without one.
    """
    (name,) = predictor.ensembles
    situations = list(least_cautious_first(data, predictor.situations))
    rules = []
    for situation in situations:
        rule = Rule(situation, Policy(order=(name,), thresholds={name: 0.0}))
        positions = _rows_standing_for(situation, predictor, data)
        if len(positions) < _FEWEST_ROWS and situation != situations[-1]:
            continue
        positions = positions[reference_sample(len(positions), predictor.target)]
        rows = data.rows[positions]
        labels = None if outcomes is None else outcomes[positions]
        scorer = predictor.scorer(rule)
        answers = scorer.local(rows)
        notes = _notes(situation, data)
        if situation == "new" and (strangers := _as_strangers(rows, data)):
            answers_to_strangers = scorer.local(strangers)
            if np.isnan(answers_to_strangers.variance).all():
                labels = None
                notes = (f"The estimator refuses a new {data.dependence.grouped_by!r}.",)
            else:
                answers = answers_to_strangers
        if situation == situations[-1]:  # the guard's folds were cut for the most cautious one
            answers = answers._replace(unfamiliar=answers.unfamiliar | unfamiliar[positions])
        if variance is not None:
            has_answer = ~np.isnan(answers.variance)
            answers = answers._replace(
                variance=np.where(has_answer, variance[positions, None], np.nan)
            )
        reference = Reference.of([name], answers, labels, clusters_of(data, positions))
        rule = replace(rule, sample=reference, notes=notes)
        if situation != "known" and labels is not None:  # its intervals are its own
            profile = profile_in(reference, name, predictor.target)
            if data.timeline:  # the next period's errors may lean the other way
                profile = symmetric(profile)
            rule = replace(rule, profiles={name: profile})
        rules.append(rule)
    return rules


def _rows_standing_for(situation: Situation, predictor: Predictor, data: TrainingSet) -> Ints:
    """Return the positions of the given rows that are most like a situation's new rows."""
    chosen = np.ones(len(data), np.bool_)
    if situation != "new":  # an entity that the estimator has no category for is not a known one
        chosen = predictor.situations_of(data.cells) != NEW
    if situation != "known" and data.times is not None:
        recent = chosen & latest(data.times, BACKTESTED)
        if recent.sum() >= _FEWEST_LATEST_ROWS:
            chosen = recent
    return np.flatnonzero(chosen)


def _as_strangers(rows: Rows, data: TrainingSet) -> Rows | None:
    """Return the rows as if their entities were new, or None if the estimator reads no such name.

    A category becomes one that it does not know, and a number that of another entity.
    """
    schema = data.schema
    if len(data.entity_columns) != 1 or data.entity_columns[0] in schema.identifier_columns:
        return None
    (column,) = data.entity_columns
    strangers = rows[np.arange(len(rows))]
    if schema.is_text[column]:
        if strangers.unseen is None:
            strangers.unseen = np.empty(rows.cells.shape, object)
        strangers.cells[:, column] = UNSEEN
        strangers.unseen[:, column] = UNKNOWN_CATEGORY
    elif names_an_entity(schema.names[column]) or not data.dependence.found:
        numbers, places = np.unique(rows.cells[:, column], return_inverse=True)
        strangers.cells[:, column] = np.random.default_rng(0).permutation(numbers)[places]
    else:  # a measurement describes the entity, and a new one has its own
        return None
    return strangers


def _notes(situation: Situation, data: TrainingSet) -> tuple[str, ...]:
    """Say what a situation's figures take for granted about the estimator's training rows."""
    conditions = []
    if situation == "new":
        conditions.append(f"on another {data.dependence.grouped_by!r}")
    if situation != "known" and data.dependence.time:
        conditions.append("on an earlier period")
    if not conditions:
        return ()
    trained = " and ".join(conditions)
    return (f"Its figures hold if the estimator was trained {trained} than the given rows.",)
