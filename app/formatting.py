"""Format numbers the same way in the terminal, the console and the report."""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

NOTHING = "\N{EN DASH}"  # stands in for a figure that is not known

Show = Callable[[float | None], str]  # writes a number, as `percent` and `figure` do


def percent(share: float | None) -> str:
    """Write a share as a percentage with one decimal, or as a dash if it is None or NaN."""
    if share is None or math.isnan(share):
        return NOTHING
    return f"{share:.1%}"


def figure(number: float | None) -> str:
    """Write a number with about four digits, or as a dash if it is None or NaN.

    An exponent is used only where words or zeros would be harder to read.
    """
    if number is None or math.isnan(number):
        return NOTHING
    rounded = f"{number:.4g}"
    size = abs(float(rounded))
    if 1e12 <= size < 1e15:
        return f"{number / 1e12:.4g} trillion"
    if 1e9 <= size < 1e12:
        return f"{number / 1e9:.4g} billion"
    if 1000 <= size < 1e9:
        return f"{number:,.0f}"
    if 1e-8 <= size < 1e-4:
        return f"{Decimal(rounded):f}"
    return rounded


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def span(ends: Sequence[float | None] | None, show: Show = percent) -> str:
    """Write a figure's range as "(low to high)", or return "" if it has none."""
    return f"({show(ends[0])} to {show(ends[1])})" if ends else ""


class ErrorStyle(NamedTuple):
    """How the errors of one task are named and written."""

    name: str  # as in "RMSE on all rows"
    show: Show

    def span(self, ends: Sequence[float | None] | None) -> str:
        """Write the range of an error, or return "" if it has none."""
        return span(ends, self.show)


_ERROR_STYLES = {
    "classification": ErrorStyle("error", percent),
    "regression": ErrorStyle("RMSE", figure),
}


def error_style(task: str) -> ErrorStyle:
    """Return how to write the errors of a task, which is named as in `Target.task` and replies."""
    return _ERROR_STYLES[task]


def certified(max_error: float | None, max_miss: Mapping[str, float], confidence: float) -> str:
    """Return the sentence that states a certificate's claims. `max_miss` has a limit by class."""
    claims = []
    if max_error:
        claims.append(f"at most {100 * max_error:g}% of accepted rows are wrong")
    for label, limit in max_miss.items():
        claims.append(
            f"at most {100 * limit:g}% of {label!r} rows are accepted under another label"
        )
    return f"Certified at {confidence:.0%} confidence: {', and '.join(claims)}."


_ESTIMATED_FROM = {
    "out_of_bag": "training rows, each answered by only the members that left it out",
    "backtest": "forecasts by models that had seen only earlier rows",
    "rows": "the rows that set the thresholds",
}


def why_above_certified(
    expected_error: float | None, source: str, max_error: float | None
) -> list[str]:
    """Explain an expected error that is above the certified limit. Otherwise return no sentences.

    `source` says where the expected error comes from, as in `Quality.source`.
    """
    if expected_error is None or max_error is None or not expected_error > max_error:
        return []
    return [
        f"The expected error, {percent(expected_error)}, is above the certified one because it "
        f"comes from other rows: {_ESTIMATED_FROM[source]}.",
        "The certificate tested the finished model on fresh rows, which went better.",
        "That may partly be luck, so check it against the first outcomes.",
    ]


def change_in_full(event: Mapping[str, Any]) -> str:
    """Describe an entry of a model's history, with its file and the alias that it moved."""
    text: str = event["change"]
    file = event.get("file")
    if file and file not in text:
        text += f" {file}"
    if alias := event.get("alias"):
        text += f", and made {alias}"
    return text
