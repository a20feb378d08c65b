"""Read Weka's and OpenML's ARFF files, dense or sparse, with the library liac-arff."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from demur.app.tables.grid import Grid, ReadRequest, Row, text_blocks
from demur.app.tables.header import checked_names
from demur.core.data.cells import as_text
from demur.core.data.schema import MAX_COLUMNS
from demur.core.errors import InputError, LimitError

_FIRST_TAG = "@relation"
_MOST_DECLARATIONS = MAX_COLUMNS + 2  # an @attribute for each column, with @relation and @data
_LONGEST_CAUSE = 300  # characters of the library's message, which may quote a whole line
_DATE_OR_INTEGER = re.compile(
    r"""\s*(?P<tag>@attribute)\s+(?P<name>"[^"]*"|'[^']*'|\S+)\s+"""
    r"(?:(?P<date>date)\b.*|integer\s*$)",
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
    rows = _text_rows(content["data"], lines, request)
    return Grid(names, text_blocks(rows, len(names), request), categories=nominal)


class _Lines:
    """The lines of an ARFF file as the library needs them, counted so that errors can name one."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._line_number = 0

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
            yield _adapted_declaration(line) if is_declaration else line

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


def _adapted_declaration(line: str) -> str:
    """Rewrite a line that begins with @, so that the library reads it as Weka does.

    The library has no dates, so they become strings. It cuts the fraction off an "integer", which
    Weka keeps, so those become numeric. It also needs a space, and not a tab, after the tag.
    """
    if match := _DATE_OR_INTEGER.match(line):
        new_type = "string" if match["date"] else "numeric"
        line = f"{match['tag']} {match['name']} {new_type}"
    return " ".join(line.split(None, 1))


def _text_rows(records: Iterator[list[Any]], lines: _Lines, request: ReadRequest) -> Iterator[Row]:
    """Yield the library's records as rows of text, within the request's limit on cells."""
    with lines.damage_reported():
        for count, record in enumerate(records, 1):
            if count * len(record) > request.max_cells:
                raise request.too_large()
            yield ["" if value is None else as_text(value) for value in record]
