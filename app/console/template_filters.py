"""Jinja filters that format values for the pages."""

import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from demur.app.console.signals import signal
from demur.app.formatting import certified, change_in_full, error, error_span, figure, percent, span
from demur.core.data.cells import as_number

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
    if not isinstance(value, float):
        return cell(value)
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.7g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def change(event: Mapping[str, Any]) -> str:
    """The history has a change's settings as the API spells them."""
    text = event["change"]
    if text.startswith(("calibrated: ", "policy: ")):
        text = re.sub(r"\b(reject_rate|max_error)=([0-9.e-]+)", _as_percent, text)
        text = re.sub(r"(\w+)=", lambda found: f"{found[1].replace('_', ' ')} ", text)
        text = re.sub(r"'([^']*)':?", r"“\1”", text).translate(str.maketrans("{}[]", "()()"))
    return change_in_full({**event, "change": text})


def _as_percent(found: re.Match[str]) -> str:
    return f"{found[1]}={100 * float(found[2]):g}%"


def shortcuts(classes: Sequence[Any]) -> Sequence[str]:
    """A key for each class. The key 1 must never choose a class called 0."""
    names = [cell(label).lower() for label in classes]
    if len(set(names)) == len(names) and all(re.fullmatch("[0-9a-z]", name) for name in names):
        return names
    return "123456789" if all(as_number(name) is None for name in names) else ascii_lowercase


def answer(prediction: dict[str, Any]) -> str:
    return cell(prediction["label"]) if "label" in prediction else figure(prediction["value"])


def likeliest(probabilities: dict[str, float]) -> list[tuple[str, float]]:
    return sorted(probabilities.items(), key=lambda pair: -pair[1])


FILTERS: dict[str, Callable[..., Any]] = {
    one.__name__: one
    for one in (percent, figure, error, span, error_span, certified, cell, brief, answer, likeliest)
} | {
    "counted": counted,
    "change": change,
    "shortcuts": shortcuts,
    "signal": signal,
    "count": "{:,}".format,
    "reason": _REASONS.__getitem__,
    "moment": lambda stamp: f"{stamp[:10]} {stamp[11:16]} UTC",
}
