"""What the commands say about how well a model does.

The functions whose names end in `_lines` return lines of text for `terminal.say`. A paragraph
starts with an empty line, and one that does not apply has no lines at all.
"""

import shlex
from typing import TYPE_CHECKING

from demur.app.cli.quality_tables import (
    class_table,
    constant_answer,
    ensemble_table,
    slice_table,
    totals_table,
    weighted_table,
)
from demur.app.cli.situation_output import expected_table, measured_table, note_lines, status_lines
from demur.app.cli.terminal import progress_bar, say
from demur.app.formatting import certified, error_style, percent, why_above_certified
from demur.core.data.cells import quoted
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import GROUPS, Rule
from demur.core.model import Model
from demur.core.router import rules_in_use
from demur.core.tasks import Regression, Target
from demur.core.tasks.decision import UNCERTIFIED

if TYPE_CHECKING:
    from demur.app.batch.scoring import Tally
    from demur.app.schemas.models import ModelDescription
    from demur.core.datasets.training_set import TrainingSet
    from demur.core.training.plan import Plan

_USEFUL_AUC = 0.65  # above it, a model ranks rows well enough for a dial to make use of
_NO_GAIN = 0.95  # an error of this share of the baseline's, or more, is called no better
_LISTED_COLUMNS = 20  # with unknown categories; more would bury the count of rejections
_SOURCES = {
    "out_of_bag": "rows out of bag",
    "backtest": "later rows, forecast from the earlier ones",
    "rows": "rows given to calibrate",
}


def train_with_progress(data: "TrainingSet", plan: "Plan") -> Model:
    """Train and return a model, showing a progress bar meanwhile."""
    from demur.core.training.train import train_model

    with progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        return train_model(
            data, plan, lambda done, total: bar.update(task, completed=done, total=total)
        )


def print_summary(model: Model) -> None:
    """Print what to expect of a model on new rows, and on whole groups if it was given any.

    The three figures that matter most come first, and the ensembles, which few need, come last.
    """
    rule = rules_in_use(model.rules)[0]
    say(_headline(model, rule))
    if model.predictor.situations:
        say(_situation_lines(model))
    else:
        say(rule_lines(model, rule))
    if model.dependence.grouped_by and model.per_group.quality is not None:
        say(rule_lines(model, model.per_group))
    if model.monotonic:
        say(["", *model.monotonic.sentences(model.target)])
    say(_ensemble_lines(model, rule))


def _headline(model: Model, rule: Rule) -> list[str]:
    """Say in one sentence how much a rule rejects, and its error with and without rejecting."""
    quality = rule.quality
    if quality is None:
        return []
    rows = "new rows"
    if model.predictor.situations:
        rows = f"rows with {_description(model).situations[rule.name].rows}"
    opening = f"On {rows}, expect it to reject {percent(quality.reject_rate)}"
    if quality.accepted_error is None:
        return ["", f"{opening}."]
    show = error_style(model.target.task).show
    if isinstance(model.target, Regression):
        outcome = f"have an RMSE of {show(quality.accepted_error)} on the rest"
    else:
        outcome = f"be wrong on {show(quality.accepted_error)} of the rest"
    return ["", f"{opening} and to {outcome}, against {show(quality.error)} if it answered all."]


def _ensemble_lines(model: Model, rule: Rule) -> list[str]:
    """Say what the cascade saves under a rule, and list each ensemble's figures."""
    if rule.quality is None:
        return []
    scope = f" in the situation {rule.name!r}" if model.predictor.situations else ""
    return [
        *_cascade_lines(model.under(rule.name), rule, rule.quality),
        "",
        f"The ensembles{scope}, in the order in which they are asked:",
        "",
        *ensemble_table(rule.quality, model.target, rule.unit),
    ]


def _situation_lines(model: Model) -> list[str]:
    """Describe each situation briefly, and in full the most cautious one that accepts rows."""
    description = _description(model)
    lines = [
        "",
        "A new row's own cells say which situation it is in. Expected in each, with 95% ranges:",
        "",
        *expected_table(description),
        "",
        *status_lines(description),
        *note_lines(description),
    ]
    in_use = rules_in_use(model.rules)
    lines += rule_lines(model.under(in_use[0].name), in_use[0])
    for rule in in_use[1:]:
        if rule.quality is not None:
            lines += _no_better_lines(model, rule, rule.quality)
    return lines


def _description(model: Model) -> "ModelDescription":
    """Describe a model that has no name or version, as the service would."""
    from demur.app.serving.description import describe  # `demur predict` need not load pydantic

    return describe("", 0, model)


def rule_lines(model: Model, rule: Rule) -> list[str]:
    """Describe one of a model's rules: the figures that are expected of it, and its certificate.

    The rule for groups is described briefly, since it follows the rule for rows in a summary.
    """
    brief = rule.name == GROUPS
    lines = []
    if rule.quality is not None:
        lines += ["", _heading(model, rule, rule.quality)]
        if brief:
            lines += totals_table(rule.quality, model.target, rule.unit)
        else:
            lines += _quality_lines(rule.quality, model.target, rule.unit)
            lines += _no_better_lines(model, rule, rule.quality)
    if rule.certificate is not None:
        lines += _certificate_lines(rule.certificate, rule.quality, rule.unit, brief)
    elif rule.name == GROUPS and model.certificate is not None:
        lines += ["", "The certificate is for rows. The groups were too few or too hard for one."]
    return lines


def evaluation_lines(model: Model, rule: Rule, quality: Quality) -> list[str]:
    """Describe the figures that were measured under a rule, with its claim and any warnings."""
    lines = [f"On {quality.rows:,} {rule.unit}s, with 95% ranges:"]
    lines += _quality_lines(quality, model.target, rule.unit)
    lines += ["", *ensemble_table(quality, model.target, rule.unit)]
    for column in quality.slices:
        lines += ["", *slice_table(quality, column, model.target, rule.unit)]
    if model.predictor.situations and quality.situations:
        description = _description(model)
        lines += ["", *measured_table(description, quality.situations)]
        if statuses := status_lines(description):
            lines += ["", *statuses]
    elif rule.certificate is not None:
        lines += ["", _claim(rule.certificate)]
    if quality.warnings:
        lines += ["", *(f"Warning: {warning}" for warning in quality.warnings)]
    return lines


def tally_lines(tally: "Tally") -> list[str]:
    """Say which categories and texts in a scored file were unknown, and how much was rejected.

    If the rows have situations, say how many were in each.
    """
    lines = []
    for column, count in tally.unknown.most_common(_LISTED_COLUMNS):
        examples = [f"{quoted(text)} (row {row:,})" for text, row in tally.examples[column].items()]
        lines.append(
            f"{column!r} has a category that the model does not know in {count:,} of the rows, "
            f"such as {', '.join(examples)}."
        )
    for column, faults in tally.text_faults.items():
        counts = ", ".join(f"{count:,} {fault}" for fault, count in faults.most_common())
        lines.append(f"Unfamiliar texts in {column!r}: {counts}.")
    if tally.situations:
        counts = ", ".join(f"{count:,} {name}" for name, count in tally.situations.most_common())
        lines.append(f"Situations: {counts}.")
    if tally.reasons[UNCERTIFIED]:
        lines.append(
            "No certificate covers the situation of the uncertified rows. To have them answered, "
            "certify the model on labelled rows of that situation too."
        )
    rejected = tally.reasons.total()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.reasons.most_common())
    detail = f" ({rejected / tally.rows:.1%}: {reasons})" if rejected else ""
    return [*lines, f"Rejected {rejected:,} of {tally.rows:,} {tally.unit}{detail}."]


def remote_lines(model: Model) -> list[str]:
    """Warn of each remote ensemble, which a command that runs a model file cannot ask."""
    return [
        f"The remote ensemble {name!r} is asked only by the service; here it counts as rejecting."
        for name, ensemble in model.ensembles.items()
        if ensemble.kind == "remote"
    ]


def _heading(model: Model, rule: Rule, quality: Quality) -> str:
    """Return the line that says what a rule's figures are for, and where they come from."""
    if rule.name == GROUPS:
        grouped_by = None if model.dependence.runs else model.dependence.grouped_by
        column = shlex.quote(grouped_by or "COLUMN")
        return f"With one answer for each group (--per {column}), from {quality.rows:,} groups:"
    source = _SOURCES[quality.source]
    if model.predictor.situations:
        return f"In full for the situation {rule.name!r}, from {quality.rows:,} {source}:"
    return f"In full, with 95% ranges, from {quality.rows:,} {source}:"


def _quality_lines(quality: Quality, target: Target, unit: str) -> list[str]:
    """Give the figures in full: in total, and for each class."""
    return [
        "",
        *totals_table(quality, target, unit),
        *weighted_table(quality, target),
        *class_table(quality, unit),
        *_never_answered_lines(quality, unit),
    ]


def _never_answered_lines(quality: Quality, unit: str) -> list[str]:
    """Point out classes that are never the answer, which a low error can hide, with advice."""
    classes = quality.classes
    labels = [label for label in classes if classes[label].missed and not classes[label].predicted]
    if not labels:
        return []
    largest = max(labels, key=lambda label: classes[label].rows)
    others = [repr(label) for label in labels if label != largest]
    aside = f" (nor {', '.join(others)})" if others else ""
    # The suggested cost makes the class weigh as much as the commonest one, and is at least 2.
    commonest_rows = max(figures.rows for figures in classes.values())
    cost = max(round(commonest_rows / classes[largest].rows), 2)
    return [
        "",
        f"No accepted {unit} is labelled {largest!r}{aside}: each of its "
        f"{classes[largest].rows:,} {unit}s is missed or rejected.",
        f"--max-miss {shlex.quote(f'{largest}=0.2')} bounds its misses, and --cost "
        f"{shlex.quote(f'{largest}={cost}')} weighs them. Either catches more, for more false "
        "alarms.",
    ]


def _cascade_lines(model: Model, rule: Rule, quality: Quality) -> list[str]:
    """Say how many rows the cheap ensembles answer ahead of the committee, if that saves work."""
    stages = [name for name in rule.policy.order if name in rule.policy.early]
    share_answered = sum(quality.ensembles[name].wins for name in stages)
    if not share_answered or not model.work_saved:
        return []
    return [
        "",
        f"The cascade ({', '.join(stages)}) answers {share_answered:.0%} of the rows, and spares "
        f"about {model.work_saved:.0%} of the committee's work.",
    ]


def _no_better_lines(model: Model, rule: Rule, quality: Quality) -> list[str]:
    """Warn if the range of the error, or of the cost if any, reaches a constant answer's."""
    if quality.cost is None:
        measure, baseline = "error", quality.baseline
        rival = f"always answering {constant_answer(quality)}"
    else:
        measure, baseline = "cost", quality.baseline_cost
        rival = "one constant answer"
    if baseline is None or measure not in quality.ranges:
        return []
    _, upper_end = quality.ranges[measure]
    if upper_end < baseline:
        return []
    degree = "not clearly" if getattr(quality, measure) < _NO_GAIN * baseline else "no"
    if quality.auc is not None and quality.auc > _USEFUL_AUC:
        advice = "It does tell likelier rows from others, which --max-miss or --cost can use."
    else:
        advice = "The columns may not tell the outcome, or the rows may be too few."
    scope = f"in the situation {rule.name!r}, " if model.predictor.situations else ""
    return ["", f"Warning: {scope}the model is {degree} better than {rival}. {advice}"]


def _claim(certificate: Certificate) -> str:
    """Return the sentence that says what is certified."""
    return certified(certificate.max_error, certificate.max_miss, certificate.confidence)


def _certificate_lines(
    certificate: Certificate, expected: Quality | None, unit: str, brief: bool
) -> list[str]:
    """State a certificate and how the held-out rows or groups fared: by class, unless `brief`.

    If a higher error is `expected` than the certificate allows, say why.
    """
    held_out = certificate.quality
    lines = [
        "",
        _claim(certificate),
        f"Of {held_out.rows:,} held-out {unit}s, {certificate.coverage:.1%} were accepted, and "
        f"{percent(held_out.accepted_error)} of those were wrong. Always answering "
        f"{constant_answer(held_out)} gets {percent(held_out.baseline)} wrong.",
    ]
    if expected is not None:
        lines += why_above_certified(
            expected.accepted_error, expected.source, certificate.max_error
        )
    if not brief:
        lines += [_false_alarms(held_out, label) for label in certificate.max_miss]
        lines += class_table(held_out, unit)
    return lines


def _false_alarms(held_out: Quality, label: str) -> str:
    """Return the sentence that gives the price, in false alarms, of limiting a class's misses."""
    alarms = held_out.classes[label].false_alarms or 0
    other_rows = held_out.rows - held_out.classes[label].rows
    return (
        f"The target for {label!r} costs {alarms:,} false alarms: "
        f"{percent(alarms / max(other_rows, 1))} of the other rows were accepted as {label!r}."
    )
