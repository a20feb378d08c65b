"""The Try page's two forms: a typed or pasted row, and a file with the options to read it."""

import re
from typing import Any

from demur.app.api.json_bodies import parse_json
from demur.app.api.predict import Upload, read_file
from demur.app.console.context import PageContext
from demur.app.console.template_filters import cell
from demur.app.console.typed_values import read_cell, read_numbers, split_cells
from demur.app.tables.read_options import WAVEFORM_OPTIONS
from demur.core.data.schema import NUMBER, Schema
from demur.core.errors import DemurError

_MOST_FIELDS = 64  # a wider row is pasted whole
_JSON = re.compile(r'\s*(\{|\[\s*[\["])')
# Each option's label, and the choices where there are few.
OPTIONS: dict[str, tuple[str, dict[str, str]]] = {
    "start": ("Start", {}),
    "channel": ("Channels", {}),
    "sheet": ("Sheet", {}),
    "header_row": ("Header row", {}),
    "decimal": ("Decimal mark", {"point": "point", "comma": "comma"}),
    "date_order": ("Dates", {"dmy": "day first", "mdy": "month first"}),
    "delimiter": ("Delimiter", {}),
    "encoding": ("Encoding", {}),
    "missing": ("Word for missing", {}),
}


def own_fields(schema: Schema) -> range:
    """The columns that get a field each. The others are pasted."""
    count = len(schema.names)
    return range(schema.trace_width if schema.signal else count * (count > _MOST_FIELDS), count)


def pasted_fields(schema: Schema) -> dict[str, tuple[str, range]]:
    """Each one's label and columns, by its name in the form."""
    if not schema.signal:
        return {} if own_fields(schema) else {"row": ("The row", range(len(schema.names)))}
    if schema.channel_count == 1:
        return {"row": ("The trace", range(schema.samples))}
    return {
        f"channel{k}": (f"Channel {name}", range(k * schema.samples, (k + 1) * schema.samples))
        for k, name in enumerate(schema.channels)
    }


def as_pasted(values: list[Any]) -> str:
    """Text that `read_row` reads back as these values."""
    texts = ["NA" if value is None else cell(value) for value in values]
    return ", ".join(
        '"{}"'.format(text.replace('"', '""')) if re.search(r'[,;"\s\[{]', text) else text
        for text in texts
    )


def read_row(ctx: PageContext, schema: Schema) -> Any:
    """`cells` comes from a file's listing. A pasted row may also be the API's JSON."""
    if whole := ctx.text("cells") or (_JSON.match(ctx.text("row")) and ctx.text("row")):
        return parse_json(whole.encode(errors="replace"))
    row: list[Any] = []
    for field, (label, columns) in pasted_fields(schema).items():
        numbers = bool((schema.kinds[columns.start : columns.stop] == NUMBER).all())
        text = ctx.text(field)
        if not numbers and text.lstrip().startswith("["):
            return parse_json(text.encode(errors="replace"))
        texts = split_cells(text, len(columns), label, numbers)
        row += (
            read_numbers(texts, label)
            if numbers
            else [_cell(schema, j, own) for j, own in zip(columns, texts, strict=True)]
        )
    return row + [_cell(schema, j, ctx.text(f"c{j}")) for j in own_fields(schema)]


def _cell(schema: Schema, j: int, text: str) -> Any:
    return read_cell(text, int(schema.kinds[j]), schema.names[j])


def read_upload(ctx: PageContext, schema: Schema, most: int) -> Upload:
    from demur.app.waveforms.trace import format_of

    data = ctx.file()[0]
    waveform = bool(schema.signal and format_of(data))
    suitable = (name for name in OPTIONS if (name in WAVEFORM_OPTIONS) == waveform)
    options = {name: text for name in suitable if (text := ctx.text(name).strip())}
    if re.fullmatch("[0-9,]+", options.get("start", "")):  # or else it may be a time
        options["start"] = str(ctx.number("start", OPTIONS["start"][0]))
    for j in own_fields(schema) if waveform else ():
        value = _cell(schema, j, ctx.text(f"beside{j}"))
        options[schema.names[j]] = "" if value is None else str(value)
    try:
        return read_file(data, schema, most, options)
    except DemurError as error:  # its advice is in the words of the API's query
        error.args = (re.sub(rf"\?({'|'.join(OPTIONS)})=(\w+)", _as_on_page, str(error)),)
        raise


def _as_on_page(found: re.Match[str]) -> str:
    (label, choices), value = OPTIONS[found[1]], found[2]
    return f"“{label}”" if value.isupper() else f"“{label}: {choices.get(value, value)}”"
