"""The options that settle what a file leaves ambiguous, alike on the command line and in a URL."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from demur.core.errors import OptionError

TABLE_OPTIONS = ("encoding", "delimiter", "header_row", "sheet", "decimal", "date_order", "missing")
WAVEFORM_OPTIONS = ("start", "channel", "channels")

# Marks are awkward to type in a shell or a URL, so they may be given by name.
_MARKS_BY_NAME = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "point": ".",
    "space": " ",
}
_DELIMITERS = "\t ,;|:^~!#$%&*/@"
_HEADER_ROW_DIGITS = 4  # all rows above the header are held in memory
_QUOTED_CHARACTERS = 60  # of a bad value, so that its error stays short


@dataclass(frozen=True)
class ReadOptions:
    """How the user says that a table is to be read. What is None is worked out from the file."""

    encoding: str | None = None
    delimiter: str | None = None
    header_row: int | None = None  # from 1; 0 says that there is no header
    sheet: str | None = None  # the title of a workbook's sheet
    decimal: str | None = None  # the decimal mark: "." or ","
    date_order: str | None = None  # "dmy" or "mdy"
    missing: tuple[str, ...] = ()  # further words for a missing value, in lower case
    in_url: bool = False  # whether messages show options as query parameters, and not as flags

    @classmethod
    def of(cls, values: Mapping[str, object], in_url: bool = False) -> "ReadOptions":
        """Check and return the options among query parameters, a command's or the client's.

        Other keys are ignored, and so are values that are None or empty.
        """
        texts = {name: spelled(value) for name, value in values.items() if value not in (None, "")}
        encoding = texts.get("encoding")
        delimiter = _as_mark(texts.get("delimiter"))
        decimal = _as_mark(texts.get("decimal"))
        date_order = texts.get("date_order")
        header_row = texts.get("header_row")
        _check("encoding", encoding, _is_encoding, "an encoding such as cp1252")
        _check("delimiter", delimiter, _is_delimiter, "tab or one punctuation mark")
        _check("decimal", decimal, lambda mark: mark in (".", ","), "point or comma")
        _check("date order", date_order, lambda order: order in ("dmy", "mdy"), "dmy or mdy")
        _check("header row", header_row, _is_row_number, "from 0 to 9999")
        missing_words = texts.get("missing", "").split(",")
        return cls(
            encoding=encoding,
            delimiter=delimiter,
            header_row=None if header_row is None else int(header_row),
            sheet=texts.get("sheet"),
            decimal=decimal,
            date_order=date_order,
            missing=tuple(word.strip().lower() for word in missing_words if word),
            in_url=in_url,
        )

    def flag(self, name: str, value: str) -> str:
        """Return an option and its value as this user would type them, for use in a message."""
        return flag(name, value, self.in_url)


def flag(name: str, value: str, in_url: bool) -> str:
    """Return an option as it is typed: `?header_row=0` in a URL, and otherwise `--header-row 0`."""
    if in_url:
        return f"?{name}={value}"
    return f"--{name.replace('_', '-')} {value}"


def spelled(value: object) -> str:
    """Return an option's value as text, with commas between the items of a list."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value)


def _as_mark(text: str | None) -> str | None:
    """Return the mark that a name such as "tab" stands for, and any other text as it is."""
    return None if text is None else _MARKS_BY_NAME.get(text, text)


def _check(name: str, value: str | None, is_valid: Callable[[str], bool], rule: str) -> None:
    """Raise an OptionError that states the rule, if an option has a value that breaks it."""
    if value is not None and not is_valid(value):
        raise OptionError(f"The {name} must be {rule}, not {value[:_QUOTED_CHARACTERS]!r}.")


def _is_delimiter(mark: str) -> bool:
    """Say whether a text is one character that may separate cells."""
    return len(mark) == 1 and mark in _DELIMITERS


def _is_row_number(text: str) -> bool:
    """Say whether a text is a whole number that is small enough for the header's row."""
    return text.isdecimal() and len(text) <= _HEADER_ROW_DIGITS


def _is_encoding(name: str) -> bool:
    """Say whether Python knows an encoding of that name which is meant for text files."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return False
    return codecs.lookup(name).name not in ("idna", "punycode")  # these are for host names
