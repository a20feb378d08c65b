"""Read Weka's and OpenML's ARFF files, dense or sparse, with the library liac-arff."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from demur.app.tables.arff_dates import DateFormat
from demur.app.tables.grid import Grid, ReadRequest, Row, text_blocks
from demur.app.tables.header import checked_names
from demur.core.data.cells import as_text
from demur.core.data.schema import MAX_COLUMNS
from demur.core.errors import InputError, LimitError

_FIRST_TAG = "@relation"
_MOST_DECLARATIONS = MAX_COLUMNS + 2  # an @attribute for each column, with @relation and @data
_LONGEST_CAUSE = 300  # characters of the library's message, which may quote a whole line
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_DATE_OR_INTEGER = re.compile(
    rf"""\s*(?P<tag>@attribute)\s+(?P<name>{_QUOTED}|[^\s"']\S*)\s+"""
    rf"(?:(?P<date>date)\b\s*(?P<format>{_QUOTED}|[^\s%]*)|integer\s*$)",
    re.IGNORECASE,
)


def is_arff(text: IO[str]) -> bool:
    """Say whether the first line that is no comment is ARFF's @relation. The file is rewound."""
    lines = map(str.strip, iter(text.readline, ""))
    first = next((line for line in lines if line and not line.startswith("%")), "")
    text.seek(0)
    return first[: len(_FIRST_TAG)].lower() == _FIRST_TAG


def open_arff(text: IO[str], request: ReadRequest) -> Grid:
    """Read an ARFF file's declarations, and return its grid. Nominal attributes are categories."""
    import arff

    lines = _Lines(text)
    with lines.damage_reported():
        content = arff.load(lines, return_type=arff.DENSE_GEN)
    attributes = content["attributes"]
    names = checked_names([name for name, _ in attributes])
    # The type of a nominal attribute is the list of its values.
    nominal = {j for j, (_, declared) in enumerate(attributes) if isinstance(declared, list)}
    formats = {j: DateFormat.of(names[j], pattern) for j, pattern in lines.date_formats.items()}
    rows = _text_rows(content["data"], lines, formats, request)
    return Grid(names, text_blocks(rows, len(names), request), categories=nominal)


class _Lines:
    """The lines of an ARFF file as the library needs them, counted so that errors can name one."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._line_number = 0
        self._attribute_count = 0
        self.date_formats: dict[int, str] = {}  # by column, for those that declare one

    def __iter__(self) -> Iterator[str]:
        """Yield each line, refusing too many columns before the library makes room for them."""
        declarations = 0
        while line := self._text.readline():
            self._line_number += 1
            is_declaration = line.lstrip().startswith("@")
            if is_declaration:
                declarations += 1
            if declarations > _MOST_DECLARATIONS or line.count(",") > MAX_COLUMNS:
                raise LimitError(f"There are over {MAX_COLUMNS:,} columns, or values on one line.")
            yield self._adapted_declaration(line) if is_declaration else line

    def _adapted_declaration(self, line: str) -> str:
        """Rewrite a line that begins with @, so that the library reads it as Weka does.

        The library has no dates, so they become strings, and their formats are noted. It cuts the
        fraction off an "integer", which Weka keeps, so those become numeric. It also needs a
        space, and not a tab, after the tag.
        """
        if match := _DATE_OR_INTEGER.match(line):
            if match["format"]:
                self.date_formats[self._attribute_count] = _unquoted(match["format"])
            new_type = "string" if match["date"] else "numeric"
            line = f"{match['tag']} {match['name']} {new_type}"
        if line.lstrip().lower().startswith("@attribute"):
            self._attribute_count += 1
        return " ".join(line.split(None, 1))

    @contextmanager
    def damage_reported(self) -> Iterator[None]:
        """Turn the library's errors into an InputError that names the current line."""
        import arff

        try:
            yield
        except (InputError, UnicodeError):
            raise
        except (arff.ArffException, ValueError, LookupError) as error:
            # Not `str(error)`, which fails on a value that holds a per cent sign.
            template = getattr(error, "message", None) or "Bad declaration, at line %d."
            words = template.replace("%d", str(self._line_number)).split()
            cause = " ".join(words)[:_LONGEST_CAUSE]
            raise InputError(f"This ARFF file cannot be read: {cause}") from error


def _unquoted(text: str) -> str:
    """Return a text without any quotes around it, and without the backslashes that escape."""
    if re.fullmatch(_QUOTED, text):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text


def _text_rows(
    records: Iterator[list[Any]],
    lines: _Lines,
    formats: dict[int, DateFormat],
    request: ReadRequest,
) -> Iterator[Row]:
    """Yield the library's records as rows of text, within the request's limit on cells."""
    with lines.damage_reported():
        for count, record in enumerate(records, 1):
            if count * len(record) > request.max_cells:
                raise request.too_large()
            row = ["" if value is None else as_text(value) for value in record]
            for j, date_format in formats.items():
                if row[j]:
                    row[j] = date_format.as_iso(row[j], count)
            yield row
