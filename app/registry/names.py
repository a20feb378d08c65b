"""How a version is named: credit, credit@staging or credit@3."""

import re

from demur.app.errors import NotFoundError
from demur.core.errors import OptionError

LIVE, SHADOW = "live", "shadow"
_ALIAS = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_VERSION = re.compile(r"[0-9]{1,9}")


def split_reference(reference: str) -> tuple[str, str]:
    """The name, and the selector: an alias or a version's number."""
    name, marked, selector = reference.partition("@")
    return name, selector if marked else LIVE


def version_number(selector: str) -> int | None:
    """None if `selector` is not a number, and so can only be an alias."""
    return int(selector) if _VERSION.fullmatch(selector) else None


def check_alias(alias: str) -> None:
    if not _ALIAS.fullmatch(alias):
        raise OptionError(
            f"{alias[:80]!r} cannot be an alias. Use a letter, then letters, digits, '_' and '-'."
        )


def file_name(given: str | None) -> str | None:
    """As the history keeps it: short, and with nothing that a terminal or PostgreSQL chokes on."""
    return "".join(filter(str.isprintable, given or ""))[-200:] or None


def missing(name: str, selector: str) -> NotFoundError:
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
