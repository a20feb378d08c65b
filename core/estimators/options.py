"""Checks of the estimators' settings."""

from typing import Any

import numpy as np

from demur.core.errors import OptionError


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if isinstance(value, np.ndarray) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def whole(name: str, value: object, most: int) -> int:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise OptionError(f"{name} must be a whole number from 1 to {most}, not {value!r}.")
    return int(value)
