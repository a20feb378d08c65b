"""Figures as people read them, alike in the terminal, the console and the report."""

NOTHING = "\N{EN DASH}"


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
