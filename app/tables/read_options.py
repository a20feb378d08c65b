"""The options that settle what a file leaves ambiguous, alike on the command line and in a URL."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from demur.core.errors import OptionError

TABLE_OPTIONS = ("encoding", "delimiter", "header_row", "sheet", "decimal", "date_order", "missing")
WAVEFORM_OPTIONS = ("start", "channel", "channels")

_MARKS = ("delimiter", "decimal")
_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "point": ".", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None  # from 1; 0 says that there is no header
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()  # further words for a missing value, in lower case
    in_url: bool = False

    @classmethod
    def of(cls, given: Mapping[str, object], in_url: bool = False) -> "ReadOptions":
        """From query parameters, a command's options or the client's. Other keys are ignored."""
        text = {name: spelled(value) for name, value in given.items() if value not in (None, "")}
        delimiter, decimal = (_WORDS.get(text[k], text[k]) if k in text else None for k in _MARKS)
        row, order = text.get("header_row"), text.get("date_order")
        _expect("encoding", text.get("encoding"), _is_codec, "an encoding such as cp1252")
        _expect("delimiter", delimiter, _is_delimiter, "tab or one punctuation mark")
        _expect("decimal", decimal, (".", ",").__contains__, "point or comma")
        _expect("date order", order, ("dmy", "mdy").__contains__, "dmy or mdy")
        _expect("header row", row, lambda r: r.isdecimal() and len(r) < 5, "from 0 to 9999")
        missing = tuple(word.strip().lower() for word in text.get("missing", "").split(",") if word)
        header_row = None if row is None else int(row)
        encoding, sheet = text.get("encoding"), text.get("sheet")
        return cls(encoding, delimiter, header_row, sheet, decimal, order, missing, in_url)

    def flag(self, name: str, value: str) -> str:
        return flag(name, value, self.in_url)


def flag(name: str, value: str, in_url: bool) -> str:
    """An option as its reader would type it."""
    return f"?{name}={value}" if in_url else f"--{name.replace('_', '-')} {value}"


def _expect(name: str, value: str | None, valid: Callable[[str], bool], wanted: str) -> None:
    if value is not None and not valid(value):
        raise OptionError(f"The {name} must be {wanted}, not {value[:60]!r}.")


def _is_delimiter(mark: str) -> bool:
    return len(mark) == 1 and mark in "\t ,;|:^~!#$%&*/@"


def _is_codec(name: str) -> bool:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in ("idna", "punycode")


def spelled(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
