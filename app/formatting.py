"""Format numbers the same way in the terminal, the console and the report."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

NOTHING = "\N{EN DASH}"

Show = Callable[[float | None], str]


def percent(share: float | None) -> str:
    return NOTHING if share is None or share != share else f"{share:.1%}"


def figure(number: float | None) -> str:
    """About four digits, with an exponent only where words and zeros would be worse."""
    if number is None or number != number:
        return NOTHING
    size = abs(float(f"{number:.4g}"))
    if 1e9 <= size < 1e15:
        return f"{number / 1e9:.4g} billion" if size < 1e12 else f"{number / 1e12:.4g} trillion"
    if 1e-8 <= size < 1e-4:
        return f"{Decimal(f'{number:.4g}'):f}"
    return f"{number:,.0f}" if 1000 <= size < 1e9 else f"{number:.4g}"


def error(amount: float | None, regression: bool) -> str:
    """A root mean squared error, or a share of wrong labels."""
    return figure(amount) if regression else percent(amount)


def span(ends: Sequence[float] | None, show: Show = percent) -> str:
    """A figure's range, or nothing if it has none."""
    return f"({show(ends[0])} to {show(ends[1])})" if ends else ""


def error_span(ends: Sequence[float] | None, regression: bool) -> str:
    return span(ends, figure if regression else percent)


def certified(max_error: float | None, max_miss: Mapping[str, float], confidence: float) -> str:
    claims = [f"at most {100 * max_error:g}% of accepted rows are wrong"] if max_error else []
    claims += [
        f"at most {100 * most:g}% of {key!r} rows are accepted under another label"
        for key, most in max_miss.items()
    ]
    return f"Certified at {confidence:.0%} confidence: {', and '.join(claims)}."


def change_in_full(event: Mapping[str, Any]) -> str:
    """An entry of a model's history, with its file and the alias that it moved."""
    change, file, alias = event["change"], event.get("file"), event.get("alias")
    source = f" {file}" if file and file not in change else ""
    return f"{change}{source}, and made {alias}" if alias else f"{change}{source}"
