"""Format numbers the same way in the terminal, the console and the report."""

from collections.abc import Callable, Mapping, Sequence

NOTHING = "\N{EN DASH}"

Show = Callable[[float | None], str]


def percent(share: float | None) -> str:
    return NOTHING if share is None or share != share else f"{share:.1%}"


def figure(number: float | None) -> str:
    """About four digits."""
    if number is None or number != number:
        return NOTHING
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e9 else f"{number:.4g}"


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
