"""Make sure that rows which set or certify a rule are like the new rows that it will meet."""

from collections.abc import Sequence

import numpy as np

from demur.core.calibration.memorising import seems_trained_on, too_good
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.answers import Answers
from demur.core.deciding.rule import Rule
from demur.core.errors import InputError
from demur.core.predictor import Predictor
from demur.core.ranges import share_range
from demur.core.tasks import Classification

_MOST_KNOWN = 0.9  # if more of the rows are known, the rest is no sample of anything
_LEAST_LATER = 0.5  # if fewer of the rows are later than training, the file is of another period
_MUCH_EASIER = 0.75  # of the expected error; a smaller gap may be the members that out of bag lacks
_SAY_SO = "If new rows will be just like these, say so with independent=True, or --independent."


def fresh_part(predictor: Predictor, labelled: LabelledRows) -> LabelledRows | None:
    """Return the rows that the model was not trained on, or None if too few can be trusted.

    There are two checks. First, single rows that are known to be stale are left out: those whose
    group was trained on, and, if the training rows had copies among them, further copies of those.
    If that is nearly all the rows, the result is None.

    Then the rest are tested as a whole. One new row may equal a training row by chance, so a match
    alone condemns no row. `share_trained_on` is 0 unless more rows match than chance explains. If
    more do, the result is None, since nothing tells which of the matches are innocent.
    """
    known = predictor.known_rows(labelled)
    if known.mean() > _MOST_KNOWN:
        return None
    if known.any():
        labelled = labelled.take(~known)
    return None if predictor.share_trained_on(labelled.rows) else labelled


def certifying_rows(predictor: Predictor, labelled: LabelledRows | None) -> LabelledRows:
    """Return those of a user's rows that are fresh and late enough to certify, or refuse them."""
    if labelled is None or labelled.y is None:
        raise InputError("A certificate needs fresh labelled rows to test it on.")
    grouped_by = predictor.dependence.grouped_by
    if grouped_by and labelled.groups is None and not labelled.independent:
        raise InputError(
            f"The model's training rows came in groups, by {grouped_by!r}, and rows of one group "
            "are no independent evidence. Give each row's group (that column, groups, or "
            "--group), if need be its own."
        )
    fresh = None
    if predictor.situations is not None:  # earlier rows can then certify a rule of their own
        fresh = fresh_part(predictor, labelled)
    if fresh is None:  # trained rows among the earlier ones say nothing against the later ones
        fresh = fresh_part(predictor, _after_training(predictor, labelled))
    if fresh is None:
        raise InputError(
            "Many of these rows, or their groups, were trained on, so they cannot certify "
            "anything. Give rows that no ensemble has seen. If only the groups' names are the "
            "same, say so with fresh=True, or --fresh."
        )
    return fresh


def _after_training(predictor: Predictor, labelled: LabelledRows) -> LabelledRows:
    """Return the rows from the end of training on, if the model has a time. Refuse too few."""
    dependence, schema = predictor.dependence, predictor.schema
    if dependence.time is None or dependence.until is None or labelled.independent:
        return labelled
    later = labelled.rows.cells[:, schema.names.index(dependence.time)] >= dependence.until
    if later.mean() < _LEAST_LATER:
        raise InputError(
            f"The model is for the period after {dependence.last_time(schema)}, and by "
            f"{dependence.time!r} most of these rows are earlier. Give later ones. {_SAY_SO}"
        )
    return labelled.take(later)


def check_like_new_rows(
    predictor: Predictor, rule: Rule, labelled: LabelledRows, answers: Answers
) -> None:
    """Refuse certifying rows on which the ensembles do better than they could on new ones."""
    order = rule.policy.order
    check_not_memorised(predictor, order, labelled, answers)
    _check_not_too_good(predictor, order, labelled, answers)
    _check_not_easier(predictor, rule, labelled, answers)


def check_not_memorised(
    predictor: Predictor, order: Sequence[str], labelled: LabelledRows, answers: Answers
) -> None:
    """Refuse rows that a foreign classifier's answers show it to have been trained on.

    Nothing records what such an ensemble was trained on, so only its answers can tell.
    """
    if labelled.y is None or labelled.fresh or not isinstance(predictor.target, Classification):
        return
    for rank, name in enumerate(order):
        if predictor.ensembles[name].foreign and seems_trained_on(
            predictor.schema, labelled.rows.cells, labelled.y, answers.means[:, rank]
        ):
            raise _trained_on_error(name)


def _check_not_too_good(
    predictor: Predictor, order: Sequence[str], labelled: LabelledRows, answers: Answers
) -> None:
    """Refuse rows on which a foreign classifier beats demur's best ensemble implausibly."""
    foreign = np.array([predictor.ensembles[name].foreign for name in order])
    if labelled.y is None or labelled.fresh or foreign.all():
        return
    wrong = answers.means[:, ~foreign].argmax(axis=2) != labelled.y[:, None]
    best_is_wrong = wrong[:, wrong.sum(axis=0).argmin()]
    for rank in np.flatnonzero(foreign).tolist():
        if too_good(answers.means[:, rank], labelled.y, best_is_wrong):
            raise _trained_on_error(order[rank])


def _trained_on_error(name: str) -> InputError:
    """Return the error for a foreign ensemble that seems to know the rows already."""
    return InputError(
        f"The ensemble {name!r} seems to have been trained on these rows: it is right "
        "more often than is likely on new ones. Give rows that it has never seen. If "
        "these are such, say so with fresh=True, or --fresh."
    )


def _check_not_easier(
    predictor: Predictor, rule: Rule, labelled: LabelledRows, answers: Answers
) -> None:
    """Refuse rows on which a model of tied rows errs far less often than it did out of bag.

    Near copies of training rows match no fingerprint, and give themselves away only so.
    """
    stored, order = rule.out_of_bag, rule.policy.order
    is_tied = predictor.dependence.copies or predictor.dependence.grouped_by
    if labelled.independent or labelled.fresh or stored is None or not is_tied:
        return
    name = next((name for name in (rule.policy.leader, *order) if name in stored.names), None)
    if name is None:
        return
    wrong_before = stored.answers([name]).means[:, 0].argmax(axis=1) != stored.y
    wrong_here = answers.means[:, order.index(name)].argmax(axis=1) != labelled.y
    range_before = share_range(wrong_before, stored.clusters)
    range_here = share_range(wrong_here, labelled.clusters)
    ranges_are_apart = range_here and range_before and range_here[1] < range_before[0]
    if ranges_are_apart and wrong_here.mean() < _MUCH_EASIER * wrong_before.mean():
        raise InputError(
            f"The model errs on {wrong_here.mean():.1%} of these rows, and on "
            f"{wrong_before.mean():.1%} of new ones, so they seem to be near copies of its "
            f"training rows. Give rows of new groups. {_SAY_SO}"
        )
