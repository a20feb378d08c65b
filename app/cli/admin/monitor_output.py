"""Print the monitor's report, and what became of some outcomes."""

from demur.app.cli.terminal import say, table
from demur.app.formatting import Show, error_style, percent, span
from demur.app.schemas.decisions import OutcomeUploads, RecordedOutcomes
from demur.app.schemas.monitor import Estimate, JudgedEstimate, MonitorReport, RuleReport
from demur.app.serving.wording import monitored_figures, outcome_summary
from demur.core.deciding.rule import GROUPS

_SHOWN = 10  # unknown ids or drifted columns; --json has the rest


def print_outcomes(counts: RecordedOutcomes) -> None:
    """Print how many outcomes had each effect, and the first that were unknown or ambiguous."""
    say([outcome_summary(counts)])
    say(f"  unknown: {unknown_id}" for unknown_id in counts.unknown_ids[:_SHOWN])
    say(f"  ambiguous: {key}" for key in counts.ambiguous_keys[:_SHOWN])
    if counts.ambiguous:
        advice = (
            "Each of those keys names several cases, so its outcome was not stored. Say which with "
            "--caller, --version, --unit, --decided-after or --decided-before, or send decision_id."
        )
        say([advice])
    if counts.upload_id:
        say([f"To take them back: demur outcomes {counts.model} --withdraw {counts.upload_id}"])


def print_uploads(listing: OutcomeUploads) -> None:
    """Print a table of the uploads that gave a model outcomes."""
    if not listing.uploads:
        say([f"{listing.model} holds no uploads of outcomes."])
        return
    rows = [
        (
            upload.upload_id,
            upload.sent_at,
            upload.sender,
            upload.file or "",
            f"{upload.outcomes:,}",
            upload.withdrawn_by or "",
        )
        for upload in listing.uploads
    ]
    table(("upload", "sent", "by", "file", "outcomes", "withdrawn by"), rows)


def print_report(report: MonitorReport) -> None:
    """Print a version's status, the figures of each rule that has made decisions, and its drift."""
    say([f"{report.model}@{report.version}: {report.status}", *report.notes])
    for rule_name, rule in report.rules.items():
        if rule_name == report.rule or rule.reject_rate.rows:
            say([""])
            _print_rule(rule_name, rule, report)
    _print_drift(report)


def _heading(rule_name: str, report: MonitorReport) -> str:
    """Say which decisions a rule's table is about. A version's only rule for rows needs nothing."""
    if rule_name == GROUPS:
        return "for groups"
    return f"for {rule_name} rows" if len(report.rules.keys() - {GROUPS}) > 1 else ""


def _print_rule(name: str, rule: RuleReport, report: MonitorReport) -> None:
    """Print a table of one rule's figures beside their promises, and its share of outcomes."""
    unit = "group" if name == GROUPS else "row"
    rows = []
    for figure in monitored_figures(rule, report.task, unit):
        observed, show = figure.observed, figure.show
        estimate = _with_range(observed, show)
        recent = observed.recent if isinstance(observed, JudgedEstimate) else None
        lately = show(recent.estimate) if recent else ""
        promise = (show(figure.promised), show(figure.limit))
        rows.append((figure.words, lately, estimate, *promise, f"{observed.rows:,}", figure.status))
    columns = ("lately", "found (95% range)", "promised", "limit", f"{unit}s", "status")
    table((_heading(name, report), *columns), rows)
    counts = rule.decisions
    if counts.logged:
        say(["", f"{percent(counts.share)} of {counts.logged:,} decisions have an outcome."])
    if rule.slices:
        say([""])
        _print_slices(rule, report, unit)


def _with_range(observed: Estimate, show: Show) -> str:
    """Write an observed figure, and its range if it has one."""
    ends = span((observed.lower, observed.upper), show) if observed.rows else ""
    return f"{show(observed.estimate)} {ends}"


def _print_slices(rule: RuleReport, report: MonitorReport, unit: str) -> None:
    """Print a table of one rule's latest figures for each value of the report's column."""
    error = error_style(report.task)
    rows = [
        (
            value,
            f"{figures.reject_rate.rows:,}",
            percent(figures.reject_rate.estimate),
            f"{figures.with_outcome:,}",
            _with_range(figures.accepted_error, error.show),
        )
        for value, figures in rule.slices.items()
    ]
    accepted_error = f"accepted {error.name} (95% range)"
    table((report.by or "", f"{unit}s", "rejected", "outcomes", accepted_error), rows)


def _print_drift(report: MonitorReport) -> None:
    """Print how many columns have drifted, and a table of those that have drifted most."""
    window = report.drift_window
    drifted = [column for column in report.drift if column.drifted]
    how_many = f"{len(drifted)} of {len(report.drift):,} columns" if drifted else "none"
    say([window.note or f"Drift in the latest {window.rows:,} rows: {how_many}."])
    if drifted:
        rows = [
            (column.column, f"{column.distance:.2f}", column.shift, percent(column.missing))
            for column in drifted[:_SHOWN]
        ]
        table(("column", "distance", "values are", "missing"), rows)
