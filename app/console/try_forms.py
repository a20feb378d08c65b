"""The Try page's two forms: a typed or pasted row, and a file with the options to read it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from demur.app.api.json_bodies import parse_json
from demur.app.api.predict import Upload, read_file
from demur.app.console import file_options
from demur.app.console.context import PageContext
from demur.app.console.template_filters import cell
from demur.app.console.typed_values import read_cell, read_numbers, split_cells
from demur.core.data.kinds import NUMBER
from demur.core.data.schema import Schema

_MOST_FIELDS = 64  # a wider row is pasted whole
_JSON_START = re.compile(r'\s*(\{|\[\s*[\["])')  # an object, or a list of lists or of strings
_NEEDS_QUOTES = re.compile(r'[,;"\s\[{]')  # these could pass for a separator, or for JSON


class PastedField(NamedTuple):
    """A field into which the values of several columns are pasted."""

    name: str  # in the form
    label: str
    columns: Sequence[int]


def typed_columns(schema: Schema) -> Sequence[int]:
    """Return the positions of the columns that get a field each. The others are pasted."""
    count = len(schema.names)
    if schema.signal:
        return range(schema.trace_width, count)
    return range(count) if count <= _MOST_FIELDS else schema.identifier_columns


def pasted_fields(schema: Schema) -> list[PastedField]:
    """Return a field for each channel of a signal, one for a wide row, or none for a narrow one."""
    if not schema.signal:
        if len(schema.names) <= _MOST_FIELDS:
            return []
        return [PastedField(name="row", label="The row", columns=schema.input_columns)]
    if schema.channel_count == 1:
        return [PastedField(name="row", label="The trace", columns=range(schema.samples))]
    fields = []
    for position, channel in enumerate(schema.channels):
        columns = range(position * schema.samples, (position + 1) * schema.samples)
        fields.append(
            PastedField(name=f"channel{position}", label=f"Channel {channel}", columns=columns)
        )
    return fields


def in_column_order(schema: Schema, row: dict[str, Any]) -> list[Any]:
    """Return a row's value in each of the schema's columns, with None for an absent identifier."""
    return [row.get(name) for name in schema.names]


def values_at(values: list[Any], columns: Sequence[int]) -> list[Any]:
    """Return those of a row's values that stand at these positions."""
    return [values[column] for column in columns]


def as_pasted(values: list[Any]) -> str:
    """Return a line of CSV that `read_row` reads back as these values."""
    texts = []
    for value in values:
        text = "NA" if value is None else cell(value)
        if _NEEDS_QUOTES.search(text):
            text = '"' + text.replace('"', '""') + '"'
        texts.append(text)
    return ", ".join(texts)


def read_row(ctx: PageContext, schema: Schema) -> Any:
    """Return the form's row, as the API would take it in JSON.

    It is JSON already if it comes from a file's listing, as `cells`, or if JSON was pasted.
    """
    if ctx.text("cells"):
        return _read_json(ctx.text("cells"))
    if _JSON_START.match(ctx.text("row")):
        return _read_json(ctx.text("row"))
    row: list[Any] = [None] * len(schema.names)
    for field in pasted_fields(schema):
        text = ctx.text(field.name)
        all_numbers = all(
            schema.column_kinds[column] is NUMBER and column not in schema.word_vocabularies
            for column in field.columns
        )
        if not all_numbers and text.lstrip().startswith("["):
            return _read_json(text)
        texts = split_cells(text, len(field.columns), field.label, all_numbers)
        if all_numbers:
            for column, number in zip(field.columns, read_numbers(texts, field.label), strict=True):
                row[column] = number
        else:
            for column, cell_text in zip(field.columns, texts, strict=True):
                row[column] = _read_column(schema, column, cell_text)
    for column in typed_columns(schema):
        row[column] = _read_column(schema, column, ctx.text(f"c{column}"))
    return row


def _read_json(text: str) -> Any:
    """Parse a field's text as the API parses a body."""
    return parse_json(text.encode(errors="replace"))


def _read_column(schema: Schema, column: int, text: str) -> Any:
    """Read a text as a value of the column at this position, or as one of its words."""
    words = schema.word_vocabularies.get(column)
    if words and words.find(text) is not None:
        return text
    return read_cell(text, schema.column_kinds[column], schema.names[column])


def read_upload(ctx: PageContext, schema: Schema, most_rows: int) -> Upload:
    """Read the form's file with the form's options, as the predict route would."""
    # Imported here, so that a worker which gets no files never loads the readers' libraries.
    from demur.app.waveforms.trace import format_of

    content, _ = ctx.file()
    if schema.signal and format_of(content):
        options = _waveform_options(ctx, schema)
    else:
        options = ctx.filled_in(file_options.FOR_TABLES)
    with file_options.advice_as_on_page():
        return read_file(content, schema, most_rows, options)


def _waveform_options(ctx: PageContext, schema: Schema) -> dict[str, str]:
    """Return the options for a waveform, with the values of the columns that go beside it."""
    options = ctx.filled_in(file_options.FOR_WAVEFORMS)
    if re.fullmatch("[0-9,]+", options.get("start", "")):  # seconds, perhaps with a decimal comma
        options["start"] = str(ctx.number("start", file_options.OPTIONS["start"].label))
    for column in typed_columns(schema):
        value = _read_column(schema, column, ctx.text(f"beside{column}"))
        options[schema.names[column]] = "" if value is None else str(value)
    return options
