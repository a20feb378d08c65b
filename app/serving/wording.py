"""Put the monitor's and a comparison's figures into words, for the terminal and the console."""

from collections.abc import Iterator
from typing import NamedTuple

from demur.app.formatting import Show, error_style, figure, percent
from demur.app.schemas.base import TaskName
from demur.app.schemas.decisions import RecordedOutcomes
from demur.app.schemas.monitor import (
    Comparison,
    Estimate,
    JudgedEstimate,
    PairedFigure,
    RuleReport,
    Status,
)

_AGREEMENTS = {
    "agree": "both answer alike",
    "disagree": "both answer, and disagree",
    "only_first_rejects": "only {first} rejects",
    "only_second_rejects": "only {second} rejects",
    "both_reject": "both reject",
}


class MonitoredFigure(NamedTuple):
    """One line of the monitor's table."""

    words: str
    observed: Estimate
    promised: float | None
    status: Status | None  # None if the figure is not tested
    show: Show  # writes its numbers
    limit: float | None = None  # what it is tested against


class ComparedFigure(NamedTuple):
    """One line of the table that says which of two versions is better."""

    words: str
    paired: PairedFigure
    show: Show  # writes its numbers


def monitored_figures(rule: RuleReport, task: TaskName, unit: str) -> Iterator[MonitoredFigure]:
    """Yield the lines of one rule's table. Figures with nothing to show are left out.

    `unit` is what the rule decides on, a "row" or a "group".
    """
    error = error_style(task)
    yield _judged(f"{error.name} among accepted {unit}s", rule.accepted_error, error.show)
    if rule.audits.rows:
        yield _judged(f"{error.name} among audited {unit}s", rule.audits, error.show)
    for label, misses in rule.misses.items():
        if misses.rows or misses.promised:
            yield _judged(f"{label!r} {unit}s missed", misses, percent)
    if rule.interval_coverage is not None:
        yield _judged("outcomes inside their interval", rule.interval_coverage, percent)
    yield MonitoredFigure("reject rate", rule.reject_rate, rule.reject_rate.expected, None, percent)


def _judged(words: str, estimate: JudgedEstimate, show: Show) -> MonitoredFigure:
    """Return the line of a figure that is tested against a promise."""
    return MonitoredFigure(
        words, estimate, estimate.promised, estimate.status, show, estimate.limit
    )


def outcome_summary(counts: RecordedOutcomes) -> str:
    """Say in a sentence how many of an upload's outcomes had each effect."""
    effects = {
        "recorded": counts.recorded,
        "corrected": counts.corrected,
        "known already": counts.unchanged,
        "repeated in the file": counts.repeated,
        "without a label": counts.without_label,
        "for no decision that is held": counts.unknown,
        "with an ambiguous key": counts.ambiguous,
    }
    summary = ", ".join(f"{count:,} {words}" for words, count in effects.items() if count)
    return f"Outcomes: {summary}."


def agreements(comparison: Comparison) -> list[tuple[str, int]]:
    """Return each way in which two versions can agree or differ, in words, with its rows."""
    names = {"first": comparison.first.model, "second": comparison.second.model}
    return [(_AGREEMENTS[kind].format(**names), rows) for kind, rows in comparison.counts.items()]


def paired_figures(comparison: Comparison) -> Iterator[ComparedFigure]:
    """Yield a line for each figure on which two versions were compared. That takes labels."""
    assert comparison.paired is not None
    error = error_style(comparison.task)
    coverage = percent(comparison.paired.coverage)
    for paired in comparison.paired.figures:
        if paired.figure == "error_at_equal_coverage":
            yield ComparedFigure(f"{error.name} if both answer {coverage}", paired, error.show)
        elif paired.figure == "cost_at_equal_coverage":
            yield ComparedFigure(f"cost of a row if both answer {coverage}", paired, figure)
        elif paired.figure == "miss_rate":
            yield ComparedFigure(f"{paired.label!r} rows missed", paired, percent)
        else:
            yield ComparedFigure("reject rate", paired, percent)


def comparison_verdict(comparison: Comparison) -> str:
    """Say in a sentence which of two versions is better on the labelled rows, if either is."""
    assert comparison.paired is not None
    better = comparison.paired.better
    if better is None:
        return "These rows show no difference beyond noise."
    if better == "trade_off":
        return "Neither is better in all respects: each wins some figure by more than noise."
    winner = comparison.first if better == "first" else comparison.second
    return f"{winner.model} is better, by more than noise."
