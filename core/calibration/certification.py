"""Choose the most permissive policy that the given rows certify."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from demur.core.arrays import Array
from demur.core.calibration.candidates import candidates
from demur.core.calibration.per_group import (
    as_groups,
    for_groups,
    groups_to_pool,
    keeping,
    pooled_for,
    uncascaded,
)
from demur.core.calibration.reference_rows import (
    answers_on,
    apply_policy,
    check_not_memorised,
    fresh_part,
)
from demur.core.data.groups import hold_out, own_groups
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding import certificate
from demur.core.deciding.certificate import Certificate, Count, Counts, Limits
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.errors import CertificateError, InputError, OptionError
from demur.core.predictor import M, Predictor
from demur.core.ranges import share_range

_ABSENT = 0.05  # a class is lacking if a fair sample would go without it less often than this
_SAY_SO = "If new rows will be just like these, say so with independent=True, or --independent."


def certify(
    model: M,
    given: LabelledRows | None,
    limits: Limits,
    budget: float | None,
    per_group: bool = False,
) -> M:
    """On rows from a user, which must first prove to be like new ones."""
    if model.policy.ultimate or any(e.remote for e in model.ensembles.values()):
        raise OptionError("Nothing can be certified with an ultimate or a remote ensemble.")
    if given is None or given.y is None:
        raise InputError("A certificate needs fresh labelled rows to test it on.")
    grouped_by = model.dependence.grouped_by
    if grouped_by and given.groups is None and not given.independent:
        raise InputError(
            f"The model's training rows came in groups, by {grouped_by!r}, and rows of one group "
            "are no independent evidence. Give each row's group (that column, groups, or "
            "--group), if need be its own."
        )
    fresh = fresh_part(model, _after_training(model, given))
    if fresh is None:
        raise InputError(
            "Many of these rows, or their groups, were trained on, so they cannot certify "
            "anything. Give rows that no ensemble has seen. If only the groups' names are the "
            "same, say so with fresh=True, or --fresh."
        )
    given = fresh
    answers = model.scorer.local(given.rows, -1)
    check_not_memorised(model, given, answers, strict=True)
    _check_not_easier(model, given, answers)
    if per_group:
        return _certify_groups(model, given, answers, limits, budget)
    return certify_held_out(model, given, answers, limits, budget)


def certify_held_out(
    model: M, given: LabelledRows, answers: Answers, limits: Limits, budget: float | None
) -> M:
    """Its rows, and its groups too where they are enough for that."""

    def reference_of(spent: Array) -> Reference:
        return answers_on(model, replace(given.take(spent), fresh=True), None)

    model = _certify(model, given, answers, limits, budget, reference_of)
    if given.clusters.groups is not None and model.out_of_bag:
        with suppress(CertificateError, InputError):
            return _certify_groups(model, given, answers, limits, budget)
    return model


def _certify_groups(
    model: M, given: LabelledRows, answers: Answers, limits: Limits, budget: float | None
) -> M:
    groups = groups_to_pool(model, given)
    grouped, answers = (
        for_groups(replace(model, group_policy=None)),
        pooled_for(model, answers, groups)[0],
    )
    given = as_groups(model, given, groups)
    if model.reference is not model.out_of_bag:  # or the same rows may both choose and test
        grouped = uncascaded(model)

    def reference_of(spent: Array) -> Reference:
        return Reference.of(grouped.policy.order, answers.take(spent), given.take(spent).y)

    return keeping(model, _certify(grouped, given, answers, limits, budget, reference_of))


def _certify(
    model: M,
    given: LabelledRows,
    answers: Answers,
    limits: Limits,
    budget: float | None,
    reference_of: Callable[[Array], Reference],
) -> M:
    reference = model.reference
    # The sequence of policies must be frozen before the certifying rows are looked at. Stored
    # answers on rows given earlier will not do, for these may be the same rows again.
    if reference is not None and reference is model.out_of_bag:
        certified = _learn_then_test(model, reference, given, answers, limits, budget)
        if not _over_budget(certified, budget):
            return certified
    spent = hold_out(_groups(given), 1 / 3, np.random.default_rng(0))
    if spent.all() or not spent.any():
        raise InputError("There are too few rows, or groups, to certify anything on.")
    reference = reference_of(spent)
    model = replace(model, sample=reference)
    return _learn_then_test(
        model, reference, given.take(~spent), answers.take(~spent), limits, budget
    )


def _groups(given: LabelledRows) -> Array:
    return own_groups(len(given)) if given.clusters.groups is None else given.clusters.groups


def _over_budget(model: Predictor, budget: float | None) -> bool:
    """Whether the certifying rows are so unlike the reference that far more were referred."""
    assert model.certificate is not None
    return budget is not None and model.certificate.quality.ranges["reject_rate"][0] > budget


def _after_training(model: Predictor, given: LabelledRows) -> LabelledRows:
    dependence = model.dependence
    if dependence.time is None or dependence.until is None or given.independent:
        return given
    later = given.rows.cells[:, model.schema.names.index(dependence.time)] >= dependence.until
    if later.mean() < 0.5:
        raise InputError(
            f"The model is for the period after {dependence.last_time(model.schema)}, and by "
            f"{dependence.time!r} most of these rows are earlier. Give later ones. {_SAY_SO}"
        )
    return given.take(later)


def _check_not_easier(model: Predictor, given: LabelledRows, answers: Answers) -> None:
    """Near copies of training rows match no fingerprint, but the model errs too seldom on them."""
    stored, dependence = model.out_of_bag, model.dependence
    tied = dependence.copies or dependence.grouped_by
    if given.independent or given.fresh or stored is None or not tied:
        return
    for name in [n for n in (model.policy.leader, *model.policy.order) if n in stored.names][:1]:
        expected = stored.answers([name]).means[:, 0].argmax(axis=1) != stored.y
        found = answers.means[:, model.policy.order.index(name)].argmax(axis=1) != given.y
        ours, theirs = share_range(found, given.clusters), share_range(expected, stored.clusters)
        if ours and theirs and ours[1] < theirs[0] and found.mean() < 0.75 * expected.mean():
            raise InputError(
                f"The model errs on {found.mean():.1%} of these rows, and on {expected.mean():.1%} "
                "of new ones, so they seem to be near copies of its training rows. Give rows of "
                f"new groups. {_SAY_SO}"
            )


def _learn_then_test(
    model: M,
    reference: Reference,
    given: LabelledRows,
    answers: Answers,
    limits: Limits,
    budget: float | None,
) -> M:
    y, target, rows = given.y, model.target, int(_groups(given).max()) + 1
    assert y is not None
    _check_classes(model, reference, y, rows)
    tried = candidates(model, reference, limits, budget)
    decisions = (Rule(one.policy, model.ensembles, target)(answers) for one in tried)
    counts = [limits.counts(target, decision, y, given.clusters) for decision in decisions]
    expected, scale = [one.expected for one in tried], len(y) / len(reference.y)
    if model.dependence.time and not given.independent:  # one calm period proves too little
        counts = [
            [*map(_worse, *pair, limits.values)] for pair in zip(counts, expected, strict=True)
        ]
    step = _attempt(expected, scale, counts, limits.values)
    if step is None:
        raise _failure(limits, budget, rows, expected, scale, counts)
    model = apply_policy(
        replace(model, reject_rate=tried[step].rate), tried[step].policy, reference
    )
    seen = model.measure(answers, y, clusters=given.clusters)
    _check_it_says_something(limits, seen)
    held = Certificate(
        limits.max_error,
        certificate.CONFIDENCE,
        rows,
        1 - seen.reject_rate,
        seen,
        max_miss=limits.max_miss,
    )
    return replace(model, certificate=held)


def _worse(fresh: Count, earlier: Count, limit: float) -> Count:
    return earlier if earlier.errors > limit * earlier.rows else fresh


def _attempt(expected: Counts, scale: float, counts: Counts, limits: list[float]) -> int | None:
    return certificate.walk(counts, certificate.choose_start(expected, scale, limits), limits)


def _failure(
    limits: Limits, budget: float | None, rows: int, expected: Counts, scale: float, counts: Counts
) -> CertificateError:
    """With the least that the limits would have to be loosened to."""
    tightest = min(limits.values)
    looser = (step / 200 for step in range(int(200 * tightest) + 1, 200))
    raised = ([max(limit, floor) for limit in limits.values] for floor in looser)
    passing = (one for one in raised if _attempt(expected, scale, counts, one) is not None)
    possible = " and ".join(f"{limit:g}" for limit in next(passing, ())) or "nothing"
    asked = [f"missing {most:g} of {key!r}" for key, most in limits.max_miss.items()]
    asked += [f"an error of {limits.max_error:g}"] if limits.max_error else []
    within = "" if budget is None else f" with at most {budget:g} referred"
    place = limits.values.index(tightest)
    among = "accepted rows without an error"
    if place < len(limits.max_miss):
        key, have = list(limits.max_miss)[place], counts[0][place].rows
        among = f"independent rows of {key!r} without a miss, and these count as {have:,.0f}"
    what = " and ".join(asked)
    return CertificateError(
        f"{what[0].upper()}{what[1:]}{within} cannot be certified on these {rows:,} rows or "
        f"groups, which certify {possible} at best. Ask for that, or give more labelled rows: "
        f"{tightest:g} takes at least {certificate.rows_needed(tightest):,} {among}."
    )


def _check_classes(model: Predictor, reference: Reference, y: Array, rows: int) -> None:
    outputs, trained = model.target.outputs, model.out_of_bag or reference
    shares = np.bincount(trained.y.astype(np.int64), minlength=outputs) / len(trained.y)
    absent = np.bincount(y, minlength=outputs) == 0
    lacking = absent & ((1 - shares) ** rows < _ABSENT / max(outputs - 1, 1))
    if absent.sum() == outputs - 1:
        lacking = absent
    if lacking.any():
        key = model.target.keys[int(np.argmax(lacking * (1 + shares)))]
        raise CertificateError(
            f"None of these {len(y):,} rows is {key!r}, so a certificate would say nothing of "
            "that class. Give a larger random sample of all rows. To bound a rare class's "
            f"misses, use max_miss, or --max-miss {key}=0.2."
        )


def _check_it_says_something(limits: Limits, seen: Quality) -> None:
    if limits.max_error is None or limits.max_miss or seen.baseline is None:
        return
    never = [key for key, one in seen.classes.items() if one.rows and not one.predicted]
    if never and seen.baseline <= limits.max_error:
        key = max(never, key=lambda key: seen.classes[key].rows)
        raise CertificateError(
            f"An error of {limits.max_error:g} would say nothing here: the model never answers "
            f"{key!r}, and always answering the majority errs on only {seen.baseline:.1%}. To "
            f"bound that class's misses, use max_miss, or --max-miss {key}=0.2."
        )
