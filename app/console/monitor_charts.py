"""Choose the figures that the Monitor page draws over time."""

from demur.app.console.drawing import Timeline, timeline
from demur.app.console.template_filters import upper_first
from demur.app.formatting import ErrorStyle, Show, figure, percent
from demur.app.schemas.monitor import Estimate, JudgedEstimate, RuleReport

_MOST_CLASS_CHARTS = 4  # a chart for each of many classes would bury the other figures


def rule_charts(report: RuleReport, unit: str, error: ErrorStyle) -> list[Timeline]:
    """Return a chart for each of a rule's figures that is known for some period.

    `unit` is what the rule decides on, a "row" or a "group".
    """
    periods = report.history
    times = [period.start for period in periods]
    charts = []

    def add(title: str, estimates: list[Estimate], promised: float | None, show: Show) -> None:
        """Add the chart of one estimate for each period, unless it would be empty."""
        chart = timeline(upper_first(title), times, estimates, promised, show)
        if chart.points:
            charts.append(chart)

    errors = [period.accepted_error for period in periods]
    add(f"{error.name} among accepted {unit}s", errors, report.accepted_error.promised, error.show)
    rates = [period.reject_rate for period in periods]
    add("reject rate", rates, report.reject_rate.expected, percent)
    audits = [period.audits for period in periods]
    add(f"{error.name} among audited {unit}s", audits, report.audits.promised, error.show)
    for label in notable_classes(report.misses)[:_MOST_CLASS_CHARTS]:
        misses = [period.misses[label] for period in periods]
        add(f"“{label}” {unit}s missed", misses, report.misses[label].promised, percent)
    if report.interval_coverage is not None:
        coverages = [period.interval_coverage for period in periods if period.interval_coverage]
        add("outcomes inside their interval", coverages, report.interval_coverage.promised, percent)
    return charts


def drift_chart(report: RuleReport) -> Timeline:
    """Return the chart of how many columns had drifted in each period. It has no ranges."""
    times = [period.start for period in report.history]
    counts = [period.drifted_columns for period in report.history]
    estimates = [Estimate(estimate=count, lower=count, upper=count, rows=0) for count in counts]
    return timeline("Columns drifted, on average", times, estimates, None, figure)


def notable_classes(misses: dict[str, JudgedEstimate]) -> list[str]:
    """Return the classes in order of interest: the certified ones, then the most often missed."""
    return sorted(
        misses, key=lambda label: (not misses[label].promised, -(misses[label].estimate or 0))
    )
