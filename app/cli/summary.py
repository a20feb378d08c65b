"""How well a model does, in words and tables."""

import shlex
from typing import TYPE_CHECKING

from demur.app.cli.terminal import aligned, progress_bar, say
from demur.app.formatting import NOTHING, Show, certified, figure, percent, span
from demur.core.data.cells import quoted
from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import Rule
from demur.core.deciding.slices import watched_classes
from demur.core.model import Model

if TYPE_CHECKING:
    from demur.app.batch.scoring import Tally
    from demur.core.datasets.training_set import TrainingSet
    from demur.core.training.plan import Plan

_CLASSES = 30  # the most that a summary lists
_RANKS = 0.65  # an AUC that is of use
_SOURCES = {
    "out_of_bag": "rows out of bag",
    "backtest": "later rows, forecast from the earlier ones",
    "rows": "rows given to calibrate",
}


def train_with_progress(data: "TrainingSet", plan: "Plan") -> Model:
    from demur.core.training.machine import train_model

    with progress_bar() as bar:
        task = bar.add_task("Training", total=None)
        return train_model(data, plan, lambda done, of: bar.update(task, completed=done, total=of))


def print_summary(model: Model) -> None:
    """What to expect of a model on new rows."""
    if (quality := model.quality) is not None:
        source = _SOURCES[quality.source]
        say(["", f"Expected on new rows, with 95% ranges, from {quality.rows:,} {source}:"])
        say(_quality_lines(model, quality))
        say([*_cascade_lines(model, quality), *_no_better(quality)])
    say([*_certificate_lines(model.row_rule), *_group_lines(model)])


def _group_lines(model: Model) -> list[str]:
    grouped = model.per_group
    if (quality := grouped.quality) is None or not model.dependence.grouped_by:
        return []
    per = shlex.quote(model.dependence.grouped_by)
    lacking = ["", "The certificate is for rows. The groups were too few or too hard for one."]
    return [
        "",
        f"With one answer for each group (--per {per}), from {quality.rows:,} groups:",
        *_total_lines(model, quality),
        *(_certificate_lines(grouped)[:3] or lacking * bool(model.certificate)),
    ]


def tally_lines(tally: "Tally") -> list[str]:
    rejected = tally.reasons.total()
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.reasons.most_common())
    unseen = [
        f"{name!r} has a category that the model does not know in {count:,} of the rows, such as "
        + ", ".join(f"{quoted(text)} (row {row:,})" for text, row in tally.examples[name].items())
        + "."
        for name, count in tally.unknown.most_common(20)
    ]
    detail = f" ({rejected / tally.rows:.1%}: {reasons})" if rejected else ""
    return [*unseen, f"Rejected {rejected:,} of {tally.rows:,} {tally.unit}{detail}."]


def remote_lines(model: Model) -> list[str]:
    return [
        f"The remote ensemble {name!r} is asked only by the service; here it counts as rejecting."
        for name, ensemble in model.ensembles.items()
        if ensemble.kind == "remote"
    ]


def evaluation_lines(model: Model, rule: Rule, quality: Quality) -> list[str]:
    lines = [f"On {quality.rows:,} {rule.unit}s, with 95% ranges:", *_quality_lines(model, quality)]
    for column in quality.slices:
        lines += ["", *_slice_lines(quality, column, model.target.regression)]
    warnings = [f"Warning: {warning}" for warning in quality.warnings]
    return lines + _certificate_lines(rule)[:2] + ["", *warnings] * bool(warnings)


def _total_lines(model: Model, quality: Quality) -> list[str]:
    regression = model.target.regression
    error, word = (figure, "RMSE") if regression else (percent, "error")

    def line(words: str, name: str, show: Show, note: str = "") -> tuple[str, ...]:
        return words, show(getattr(quality, name)), span(quality.ranges.get(name), show), note

    reasons = ", ".join(f"{name} {percent(s)}" for name, s in quality.reasons.items() if s)
    always = "the mean" if regression else _majority(quality)
    totals = [
        line("reject rate", "reject_rate", percent, reasons),
        line(f"{word} among accepted rows", "accepted_error", error),
        line(f"{word} on all rows", "error", error),
        line(f"{word} of always answering {always}", "baseline", error),
    ]
    if regression:
        totals.append(line("inside the 90% interval", "interval_coverage", percent))
    if quality.auc is not None:
        totals.append(("AUC", f"{quality.auc:.3f}", "", ""))
    if quality.cost is not None:
        totals += [
            line("mean cost among accepted rows", "accepted_cost", figure),
            line("mean cost on all rows", "cost", figure),
            line("mean cost of the cheapest constant answer", "baseline_cost", figure),
        ]
    return aligned(totals, "<><<")


def _quality_lines(model: Model, quality: Quality) -> list[str]:
    error, word = (figure, "RMSE") if model.target.regression else (percent, "error")
    ensembles = [
        (name, error(one.error), span(one.ranges.get("error"), error), percent(one.wins))
        for name, one in quality.ensembles.items()
    ]
    lines = ["", *aligned([("ensemble", f"{word} alone", "", "rows won"), *ensembles], "<><>")]
    return [*lines, "", *_total_lines(model, quality), *_class_lines(quality), *_never(quality)]


def _slice_lines(quality: Quality, column: str, regression: bool) -> list[str]:
    show, watched = figure if regression else percent, watched_classes(quality)
    last = ["inside the interval"] if regression else [f"{key} missed" for key in watched]
    rows = [
        (
            *(
                value,
                f"{one.rows:,}",
                percent(one.reject_rate),
                span(one.ranges.get("reject_rate")),
            ),
            *(show(one.accepted_error), span(one.ranges.get("accepted_error"), show)),
            *[percent(one.interval_coverage)] * regression,
            *(f"{one.classes[key].missed:,} of {one.classes[key].rows:,}" for key in watched),
        )
        for value, one in quality.slices[column].items()
    ]
    error = "accepted RMSE" if regression else "accepted error"
    header = (column, "rows", "reject rate", "", error, "", *last)
    return aligned([header, *rows], "<>><><" + ">" * len(last))


def _no_better(quality: Quality) -> list[str]:
    name, baseline = (
        ("error", quality.baseline) if quality.cost is None else ("cost", quality.baseline_cost)
    )
    if baseline is None or name not in quality.ranges or quality.ranges[name][1] < baseline:
        return []
    always = _majority(quality) if quality.classes else "the mean"
    clearly = "not clearly" if getattr(quality, name) < 0.95 * baseline else "no"
    advice = "The columns may not tell the outcome, or the rows may be too few."
    if (quality.auc or 0) > _RANKS:
        advice = "It does tell likelier rows from others, which --max-miss or --cost can use."
    constant = f"always answering {always}" if quality.cost is None else "one constant answer"
    return ["", f"Warning: the model is {clearly} better than {constant}. {advice}"]


def _cascade_lines(model: Model, quality: Quality) -> list[str]:
    won = {
        name: quality.ensembles[name].wins
        for name in model.policy.order
        if name in model.policy.early
    }
    if not any(won.values()) or not model.work_saved:
        return []
    return [
        "",
        f"The cascade ({', '.join(won)}) answers {sum(won.values()):.0%} of the rows, and spares "
        f"about {model.work_saved:.0%} of the committee's work.",
    ]


def _certificate_lines(rule: Rule) -> list[str]:
    held = rule.certificate
    if held is None:
        return []
    seen = held.quality
    return [
        "",
        certified(held.max_error, held.max_miss, held.confidence),
        f"Of {seen.rows:,} held-out rows, {held.coverage:.1%} were accepted, and "
        f"{percent(seen.accepted_error)} of those were wrong. Always answering "
        f"{_majority(seen)} gets {percent(seen.baseline)} wrong.",
        *(_price(seen, key) for key in held.max_miss),
        *_class_lines(seen),
    ]


def _price(seen: Quality, key: str) -> str:
    alarms, others = seen.classes[key].false_alarms or 0, seen.rows - seen.classes[key].rows
    return (
        f"The target for {key!r} costs {alarms:,} false alarms: {percent(alarms / max(others, 1))} "
        f"of the other rows were accepted as {key!r}."
    )


def _class_lines(quality: Quality) -> list[str]:
    if not quality.classes:
        return []
    worst = sorted(quality.classes, key=lambda name: -quality.classes[name].missed)[:_CLASSES]
    rows = [
        (
            *(name, f"{c.rows:,}", percent(c.reject_rate), span(c.ranges.get("reject_rate"))),
            *(f"{c.missed:,}", span(c.ranges.get("miss_rate"))),
            *(f"{c.predicted:,}", NOTHING if c.false_alarms is None else f"{c.false_alarms:,}"),
            *(percent(c.precision), percent(c.recall)),
        )
        for name, c in quality.classes.items()
        if name in worst
    ]
    header = ("class", "rows", "reject rate", "", "accepted but missed", "", "given this label")
    more = len(quality.classes) - len(rows)
    return [
        "",
        *aligned([(*header, "false alarms", "precision", "recall"), *rows], "<>><><>>>>"),
        *[f"  and {more} with fewer misses"] * (more > 0),
    ]


def _never(quality: Quality) -> list[str]:
    """A low error may hide a class that is never the answer."""
    never = {name: c for name, c in quality.classes.items() if c.missed and not c.predicted}
    if not never:
        return []
    name = max(never, key=lambda name: never[name].rows)
    cost = max(round(max(c.rows for c in quality.classes.values()) / never[name].rows), 2)
    others = f" (nor {', '.join(repr(n) for n in never if n != name)})" * (len(never) > 1)
    return [
        "",
        f"No accepted row is labelled {name!r}{others}: each of its {never[name].rows:,} rows is "
        "missed or rejected.",
        f"--max-miss {shlex.quote(f'{name}=0.2')} bounds its misses, and --cost "
        f"{shlex.quote(f'{name}={cost}')} weighs them. Either catches more, for more false alarms.",
    ]


def _majority(quality: Quality) -> str:
    return repr(max(quality.classes, key=lambda name: quality.classes[name].rows))
