"""Jinja filters that format values for the pages."""

from collections.abc import Callable
from typing import Any

from demur.app.formatting import certified, error, error_span, figure, percent, span

_REASONS = {
    "low_conf": "Members disagree",
    "ambiguous": "Too close to call",
    "unfamiliar": "Unfamiliar row",
    "ultimate": "Last resort",
}


def cell(value: Any) -> str:
    """In full, so that it reads back as the same value."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def brief(value: Any) -> str:
    if value is None:
        return "missing"
    return f"{value:.7g}" if isinstance(value, float) else cell(value)


def answer(prediction: dict[str, Any]) -> str:
    return cell(prediction["label"]) if "label" in prediction else figure(prediction["value"])


def likeliest(probabilities: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(probabilities.items(), key=lambda pair: -pair[1])


FILTERS: dict[str, Callable[..., Any]] = {
    one.__name__: one
    for one in (percent, figure, error, span, error_span, certified, cell, brief, answer, likeliest)
} | {
    "count": "{:,}".format,
    "reason": _REASONS.__getitem__,
    "moment": lambda stamp: f"{stamp[:10]} {stamp[11:16]} UTC",
}
