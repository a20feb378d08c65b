"""The monitor's and a comparison's figures in words, alike in the terminal and the console."""

from collections.abc import Iterator
from typing import Any

from demur.app.formatting import Show, figure, percent

Json = dict[str, Any]

_AGREEMENTS = {
    "agree": "both answer alike",
    "disagree": "both answer, and disagree",
    "only_first_rejects": "only {first} rejects",
    "only_second_rejects": "only {second} rejects",
    "both_reject": "both reject",
}


def _error(reply: Json) -> tuple[str, Show]:
    return ("RMSE", figure) if reply["task"] == "regression" else ("error", percent)


def _names(comparison: Json) -> dict[str, str]:
    return {side: comparison[side]["model"] for side in ("first", "second")}


def monitored_figures(report: Json) -> Iterator[tuple[str, Json, Show]]:
    """Each one's name, its part of the report, and how to write its numbers."""
    error, show = _error(report)
    yield f"{error} among accepted rows", report["accepted_error"], show
    if report["audits"]["rows"]:
        yield f"{error} among audited rows", report["audits"], show
    for key, own in report["misses"].items():
        if own["rows"] or own["promised"]:
            yield f"{key!r} rows missed", own, percent
    if report["interval_coverage"]:
        yield "outcomes inside their interval", report["interval_coverage"], percent
    yield "reject rate", report["reject_rate"], percent


def agreements(comparison: Json) -> list[tuple[str, int]]:
    names = _names(comparison)
    return [(_AGREEMENTS[kind].format(**names), n) for kind, n in comparison["counts"].items()]


def paired_figures(comparison: Json) -> Iterator[tuple[str, Json, Show]]:
    (error, show), coverage = _error(comparison), percent(comparison["paired"]["coverage"])
    for one in comparison["paired"]["figures"]:
        words, own = {
            "error_at_equal_coverage": (f"{error} if both answer {coverage}", show),
            "cost_at_equal_coverage": (f"cost of a row if both answer {coverage}", figure),
            "miss_rate": (f"{one['class']!r} rows missed", percent),
            "reject_rate": ("reject rate", percent),
        }[one["figure"]]
        yield words, one, own


def comparison_verdict(comparison: Json) -> str:
    better = comparison["paired"]["better"]
    if better is None:
        return "These rows show no difference beyond noise."
    if better == "trade_off":
        return "Neither is better in all respects: each wins some figure by more than noise."
    return f"{_names(comparison)[better]} is better, by more than noise."
