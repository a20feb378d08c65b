"""How a version is named.

A *reference* is a model's name with an optional *selector*, which is an alias or a version's
number: credit, credit@staging or credit@3.
"""

import re

from demur.app.errors import NotFoundError
from demur.core.errors import OptionError

LIVE = "live"  # the alias that answers when a reference has no selector
SHADOW = "shadow"  # the alias of the version that is compared with the live one on its traffic
_MAX_FILE_NAME = 200  # characters, which keeps the history readable
_ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_VERSION = re.compile(r"[0-9]{1,9}")


def split_reference(reference: str) -> tuple[str, str]:
    """Return the model's name and the selector, which is `LIVE` if the reference has none."""
    name, at_sign, selector = reference.partition("@")
    return name, selector if at_sign else LIVE


def version_number(selector: str) -> int | None:
    """Return a selector as a version's number, or None if it can only be an alias."""
    return int(selector) if _VERSION.fullmatch(selector) else None


def check_alias(alias: str) -> None:
    """Raise an `OptionError` unless this text can be an alias."""
    if not _ALIAS.fullmatch(alias):
        raise OptionError(
            f"{alias[:80]!r} cannot be an alias. Use a letter, then letters, digits, '_' and '-'."
        )


def file_name(name: str | None) -> str | None:
    """Return an uploaded file's name as the history keeps it, or None if nothing is left.

    It is shortened, and loses the characters that would upset a terminal or PostgreSQL.
    """
    printable = "".join(filter(str.isprintable, name or ""))
    return printable[-_MAX_FILE_NAME:] or None


def missing(name: str, selector: str) -> NotFoundError:
    """Return the error to raise when a model has no such alias or version."""
    if "@" in name + selector:
        return NotFoundError(
            "Give the model's name alone here, without @. A change starts from another version by "
            "its base (--base, or ?base=)."
        )
    kind = "alias" if version_number(selector) is None else "version"
    return NotFoundError(
        f"There is no model {name[:80]!r} with the {kind} {selector[:80]!r}. "
        "demur models, or GET /v1/models, lists them."
    )
