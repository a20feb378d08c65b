"""How well a model does, in words and tables."""

import shlex
from typing import TYPE_CHECKING

from demur.app.cli.terminal import aligned, progress_bar, say
from demur.app.figures import figure, percent
from demur.core.data.cells import quoted
from demur.core.deciding.quality import Quality
from demur.core.model import Model

if TYPE_CHECKING:
    from demur.app.batch.scoring import Tally
    from demur.core.data.training_set import TrainingSet
    from demur.core.training.plan import Plan

_CLASSES = 30  # the most that a summary lists


def train_with_progress(data: "TrainingSet", plan: "Plan") -> Model:
    from demur.core.training.machine import train_model

    with progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        return train_model(data, plan, lambda done, of: bar.update(task, completed=done, total=of))


def print_summary(model: Model) -> None:
    """What to expect of a model on new rows."""
    if model.quality is not None:
        source = "out of bag" if model.quality.source == "out_of_bag" else "given to calibrate"
        say(["", f"Expected on new rows, from {model.quality.rows:,} rows {source}:"])
        say(_quality_lines(model, model.quality))
    say(_certificate_lines(model))


def tally_lines(tally: "Tally") -> list[str]:
    rejected = tally.reasons.total()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.reasons.most_common())
    unseen = [
        f"{name!r} has a category that the model does not know in {count:,} of the rows, "
        f"such as {quoted(tally.examples[name])}."
        for name, count in tally.unseen.most_common(5)
    ]
    detail = f" ({rejected / tally.rows:.1%}: {reasons})" if rejected else ""
    return [*unseen, f"Rejected {rejected:,} of {tally.rows:,} rows{detail}."]


def remote_lines(model: Model) -> list[str]:
    return [
        f"The remote ensemble {name!r} is asked only by the service; here it counts as rejecting."
        for name, ensemble in model.ensembles.items()
        if ensemble.kind == "remote"
    ]


def evaluation_lines(model: Model, quality: Quality, trained_on: bool) -> list[str]:
    warning = "Warning: the model was trained on many of these rows, so these figures flatter it."
    lines = [*[warning] * trained_on, f"On {quality.rows:,} rows:", *_quality_lines(model, quality)]
    return lines + _certificate_lines(model)[:2]


def _quality_lines(model: Model, quality: Quality) -> list[str]:
    regression = model.target.regression
    error, word = (figure, "RMSE") if regression else (percent, "error")
    ensembles = [(n, error(e.error), percent(e.wins)) for n, e in quality.ensembles.items()]
    reasons = ", ".join(f"{name} {percent(s)}" for name, s in quality.reasons.items() if s)
    always = "the mean" if regression else _majority(quality)
    totals = [
        ("rejected", percent(quality.reject_rate), reasons),
        (f"{word} among accepted rows", error(quality.accepted_error), ""),
        (f"{word} if none were rejected", error(quality.error), ""),
        (f"{word} of always answering {always}", error(quality.baseline), ""),
    ]
    if regression:
        totals.append(("inside the 90% interval", percent(quality.interval_coverage), ""))
    lines = ["", *aligned([("ensemble", f"{word} alone", "rows won"), *ensembles], "<>>")]
    return [*lines, "", *aligned(totals, "<><"), *_class_lines(quality), *_never(model, quality)]


def _certificate_lines(model: Model) -> list[str]:
    held = model.certificate
    if held is None:
        return []
    return [
        "",
        f"Certified at {held.confidence:.0%} confidence: at most {100 * held.max_error:g}% of "
        "accepted rows are wrong.",
        f"Of {held.rows:,} held-out rows, {held.coverage:.1%} were accepted, and "
        f"{percent(held.quality.accepted_error)} of those were wrong. Always answering "
        f"{_majority(held.quality)} gets {percent(held.quality.baseline)} wrong.",
        *_class_lines(held.quality),
    ]


def _class_lines(quality: Quality) -> list[str]:
    if not quality.classes:
        return []
    worst = sorted(quality.classes, key=lambda name: -quality.classes[name].missed)[:_CLASSES]
    rows = [
        (name, f"{c.rows:,}", percent(c.reject_rate), f"{c.missed:,}", f"{c.predicted:,}")
        for name, c in quality.classes.items()
        if name in worst
    ]
    header = ("class", "rows", "rejected", "accepted but missed", "given this label")
    more = len(quality.classes) - len(rows)
    return [
        "",
        *aligned([header, *rows], "<>>>>"),
        *[f"  and {more} with fewer misses"] * (more > 0),
    ]


def _never(model: Model, quality: Quality) -> list[str]:
    """A low error may hide a class that is never the answer."""
    never = {name: c for name, c in quality.classes.items() if c.rows and not c.predicted}
    if not never:
        return []
    name = max(never, key=lambda name: never[name].rows)
    balance = max(c.rows for c in quality.classes.values()) / never[name].rows
    cost = round(max(balance, 2 * model.policy.costs.get(name, 1)))
    others = f" (nor {', '.join(repr(n) for n in never if n != name)})" * (len(never) > 1)
    return [
        "",
        f"No accepted row is labelled {name!r}{others}: each of its {never[name].rows:,} rows is "
        "missed or rejected.",
        f"Training with --cost {shlex.quote(f'{name}={cost}')} counts a miss of it {cost} times as "
        "much, so that more of them are caught, for more false alarms.",
    ]


def _majority(quality: Quality) -> str:
    return repr(max(quality.classes, key=lambda name: quality.classes[name].rows))
