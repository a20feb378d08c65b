"""Jinja filters that format values for the pages."""

import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from demur.app import formatting
from demur.app.console.signals import draw_signal
from demur.app.schemas.predictions import Prediction
from demur.app.schemas.quality import Certificate
from demur.app.schemas.versions import Event
from demur.core.data.cells import as_number
from demur.core.tasks import Target

_NAMED_CLASSES = 9  # more would not read as a phrase
_REASONS = {
    "low_conf": "Members disagree",
    "ambiguous": "Too close to call",
    "unfamiliar": "Unfamiliar row",
    "uncertified": "Uncertified situation",
    "ultimate": "Last resort",
}
_TEXT_FAULTS = {  # each goes on from the name of a column of free text
    "empty": "is empty",
    "unknown_words": "has too few words that the model knows",
    "off_topic": "is off topic",
}


def cell(value: Any) -> str:
    """Write a row's value in full, so that it reads back as the same. A missing one is empty."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)


def brief(value: Any) -> str:
    """Write a row's value for a glance: a float gets seven digits, or is written whole if large."""
    if value is None:
        return "missing"
    if not isinstance(value, float):
        return cell(value)
    return f"{value:,.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.7g}"


def answer(prediction: Prediction) -> str:
    """Write a prediction's label, or its value."""
    if prediction.label is None:
        return formatting.figure(prediction.value)
    return cell(prediction.label)


def likeliest(probabilities: Mapping[str, float | None]) -> list[tuple[str, float | None]]:
    """Return each class with its probability, the likeliest first."""
    return sorted(probabilities.items(), key=lambda pair: -(pair[1] or 0))


def certified(certificate: Certificate) -> str:
    """Return the sentence that states a certificate's claims."""
    return formatting.certified(certificate.max_error, certificate.max_miss, certificate.confidence)


def change(event: Event, with_alias: bool = True) -> str:
    """Describe an event of a model's history, and by default any alias that it moved.

    The history spells settings as the API does, so `reject_rate=0.2` becomes "reject rate 20%".
    """
    text = event.change
    if text.startswith(("calibrated: ", "policy: ")):
        text = re.sub(r"\b(reject_rate|max_error)=([0-9.e-]+)", _setting_in_percent, text)
        text = re.sub(r"(\w+)=", lambda setting: f"{setting[1].replace('_', ' ')} ", text)
        text = re.sub(r"'([^']*)':?", r"“\1”", text)
        text = text.translate(str.maketrans("{}[]", "()()"))
    alias = event.alias if with_alias else None
    return formatting.change_in_full({"change": text, "file": event.file, "alias": alias})


def _setting_in_percent(setting: re.Match[str]) -> str:
    """Rewrite a matched name and share, such as `max_error=0.05`, as `max_error=5%`."""
    name, share = setting.groups()
    return f"{name}={100 * float(share):g}%"


def shortcuts(classes: Sequence[Any]) -> Sequence[str]:
    """Return the key that chooses each class, by the class's position.

    Classes with one-character names get those. Other classes that look like numbers get letters,
    since the key 1 must never choose a class called 0. All others get digits.
    """
    names = [cell(label).lower() for label in classes]
    if len(set(names)) == len(names) and all(re.fullmatch("[0-9a-z]", name) for name in names):
        return names
    if any(as_number(name) is not None for name in names):
        return ascii_lowercase
    return "123456789"


def predicts(target: Target) -> str:
    """Say what a model predicts: a number, its few classes, or how many it has."""
    if len(target.classes) > _NAMED_CLASSES:
        return f"one of {len(target.classes):,} classes"
    return target.listed


def moment(stamp: str) -> str:
    """Write an ISO 8601 time in UTC to the minute."""
    return f"{stamp[:10]} {stamp[11:16]} UTC"


def upper_first(text: str) -> str:
    """Capitalise the first letter. Unlike Jinja's `capitalize`, it leaves "RMSE" as it is."""
    return text[:1].upper() + text[1:]


FILTERS: dict[str, Callable[..., Any]] = {
    "answer": answer,
    "brief": brief,
    "cell": cell,
    "certified": certified,
    "change": change,
    "count": "{:,}".format,
    "counted": formatting.counted,
    "draw_signal": draw_signal,
    "error_style": formatting.error_style,
    "figure": formatting.figure,
    "likeliest": likeliest,
    "moment": moment,
    "percent": formatting.percent,
    "predicts": predicts,
    "reason": lambda reason: _REASONS[reason],
    "shortcuts": shortcuts,
    "span": formatting.span,
    "text_fault": lambda fault: _TEXT_FAULTS[fault],
    "upper_first": upper_first,
}
