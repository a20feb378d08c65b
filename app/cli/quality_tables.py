"""The figures of a `Quality` as tables for the terminal. Each function returns a list of lines.

`unit` is what the figures count, a "row" or a "group".
"""

from demur.app.cli.terminal import aligned
from demur.app.formatting import NOTHING, Show, error_style, figure, percent, span
from demur.core.deciding.quality import Quality
from demur.core.deciding.slices import watched_classes
from demur.core.tasks import Regression, Target

_LISTED_CLASSES = 20  # a longer table would push the other figures off the screen
_WORST_CLASSES = 10  # of more classes than that, so many are listed


def ensemble_table(quality: Quality, target: Target, unit: str) -> list[str]:
    """List each ensemble's error when it answers alone, and the share of rows that it wins."""
    error = error_style(target.task)
    rows = [("ensemble", f"{error.name} alone", "", f"{unit}s won")]
    for name, ensemble in quality.ensembles.items():
        error_range = error.span(ensemble.ranges.get("error"))
        rows.append((name, error.show(ensemble.error), error_range, percent(ensemble.wins)))
    return aligned(rows, "<><>")


def totals_table(quality: Quality, target: Target, unit: str) -> list[str]:
    """List the reject rate, the errors and any costs, with those of a constant answer."""
    error = error_style(target.task)

    def row(caption: str, attribute: str, show: Show, note: str = "") -> tuple[str, ...]:
        """Return the cells for one attribute of `quality`: caption, value, range and note."""
        value_range = span(quality.ranges.get(attribute), show)
        return caption, show(getattr(quality, attribute)), value_range, note

    reasons = [f"{reason} {percent(share)}" for reason, share in quality.reasons.items() if share]
    rows = [
        row("reject rate", "reject_rate", percent, ", ".join(reasons)),
        row(f"{error.name} among accepted {unit}s", "accepted_error", error.show),
        row(f"{error.name} on all {unit}s", "error", error.show),
        row(f"{error.name} of always answering {constant_answer(quality)}", "baseline", error.show),
    ]
    if isinstance(target, Regression):
        rows.append(row("inside the 90% interval", "interval_coverage", percent))
    if quality.auc is not None:
        rows.append(("AUC", f"{quality.auc:.3f}", "", ""))
    if quality.cost is not None:
        rows += [
            row(f"mean cost among accepted {unit}s", "accepted_cost", figure),
            row(f"mean cost on all {unit}s", "cost", figure),
            row("mean cost of the cheapest constant answer", "baseline_cost", figure),
        ]
    return aligned(rows, "<><<")


def weighted_table(quality: Quality, target: Target) -> list[str]:
    """Set the weighted figures beside the plain ones, after an empty line, if there are any."""
    weighted = quality.weighted
    if weighted is None:
        return []
    error = error_style(target.task)
    rows = [["", "each row once", "", "by weight", ""]]
    for caption, attribute, show in (
        ("reject rate", "reject_rate", percent),
        (f"{error.name} among accepted rows", "accepted_error", error.show),
        (f"{error.name} on all rows", "error", error.show),
    ):
        rows.append([caption])
        for figures in (quality, weighted):
            rows[-1] += show(getattr(figures, attribute)), span(figures.ranges.get(attribute), show)
    return [
        "",
        *aligned(rows, "<><><"),
        "",
        "The dials, any certificate and all other figures count each row once. By weight, the "
        f"{quality.rows:,} rows tell as much as {weighted.effective_rows:,.0f} equal ones.",
    ]


def class_table(quality: Quality, unit: str) -> list[str]:
    """List each class's figures after an empty line, or of many classes those most missed.

    A regression has no classes, and gets no lines.
    """
    classes = quality.classes
    if not classes:
        return []
    listed = list(classes)
    if len(classes) > _LISTED_CLASSES:
        listed = sorted(classes, key=lambda label: -classes[label].missed)[:_WORST_CLASSES]
    header = ["class", f"{unit}s", "reject rate", "", "accepted but missed", "", "given this label"]
    rows = [[*header, "false alarms", "precision", "recall"]]
    for label in listed:
        figures = classes[label]
        rows.append(
            [
                label,
                f"{figures.rows:,}",
                percent(figures.reject_rate),
                span(figures.ranges.get("reject_rate")),
                f"{figures.missed:,}",
                span(figures.ranges.get("miss_rate")),
                f"{figures.predicted:,}",
                NOTHING if figures.false_alarms is None else f"{figures.false_alarms:,}",
                percent(figures.precision),
                percent(figures.recall),
            ]
        )
    lines = ["", *aligned(rows, "<>><><>>>>")]
    if len(classes) > len(listed):
        lines.append(f"  and {len(classes) - len(listed)} with no more misses")
    return lines


def slice_table(quality: Quality, column: str, target: Target, unit: str) -> list[str]:
    """List the figures for each value of a column that the rows were sliced by.

    A regression's table ends with its intervals' coverage, and a classification's with the misses
    of the classes that are worth watching.
    """
    error = error_style(target.task)
    has_intervals = isinstance(target, Regression)
    watched_labels = watched_classes(quality)
    if has_intervals:
        task_header = ["inside the interval"]
    else:
        task_header = [f"{label} missed" for label in watched_labels]
    rows = [[column, f"{unit}s", "reject rate", "", f"accepted {error.name}", "", *task_header]]
    for value, figures in quality.slices[column].items():
        cells = [
            value,
            f"{figures.rows:,}",
            percent(figures.reject_rate),
            span(figures.ranges.get("reject_rate")),
            error.show(figures.accepted_error),
            error.span(figures.ranges.get("accepted_error")),
        ]
        if has_intervals:
            cells.append(percent(figures.interval_coverage))
        for label in watched_labels:
            cells.append(f"{figures.classes[label].missed:,} of {figures.classes[label].rows:,}")
        rows.append(cells)
    return aligned(rows, "<>><><" + ">" * len(task_header))


def constant_answer(quality: Quality) -> str:
    """Name the answer behind the baseline: the commonest class, in quotes, or a mean.

    A forecast is set against the mean of the rows before it, since no other could have been known.
    """
    if quality.classes:
        return repr(max(quality.classes, key=lambda label: quality.classes[label].rows))
    return "the earlier rows' mean" if quality.source == "backtest" else "the mean"
