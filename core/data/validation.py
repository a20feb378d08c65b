"""Checks of the settings and names that users give. Each raises an `OptionError`."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from demur.core.data.cells import as_number, quoted
from demur.core.errors import OptionError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")  # safe in a URL and as a file's name
_LARGEST_SHARE = 0.999  # a share of 1 would leave no rows


def is_auto(value: object) -> bool:
    """Return whether a setting is "auto". Unlike `==`, this is safe if the setting is an array."""
    return isinstance(value, str) and value == "auto"


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    """Return the value of the setting called `name`, which must be among `choices`."""
    if isinstance(value, np.ndarray) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def whole(name: str, value: object, most: int) -> int:
    """Return the value of the setting called `name`, which must be an integer from 1 to `most`."""
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise OptionError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    return int(value)


def in_range(what: str, value: object, low: float, high: float) -> float:
    """Return a setting as a float, which must be from `low` to `high`. `what` names the setting."""
    number = None if isinstance(value, str) else as_number(value)
    if number is None or not low <= number <= high:
        raise OptionError(f"{what} must be a number from {low:g} to {high:g}, not {value!r}.")
    return number


def share(what: str, value: object) -> float:
    """Return a setting as a float, which must be a share from 0 to just under 1."""
    return in_range(what, value, 0, _LARGEST_SHARE)


def check_options(names: Iterable[str], known: Collection[str]) -> None:
    """Refuse any option that is not `known`, so that a misspelt one is not silently ignored."""
    for name in names:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise OptionError(f"There is no option {quoted(name)} here. This takes: {takes}.")


def check_name(name: object, what: str = "a model") -> None:
    """Refuse a name that does not match `NAME`. `what` says what it was meant to name."""
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise OptionError(
            f"{quoted(name)} cannot name {what}. Use up to 64 letters, digits, '_', '.' and '-'."
        )
