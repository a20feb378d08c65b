"""aeon's and sktime's .ts files, as a table with a column for each sample and one for the label."""

from collections.abc import Iterator
from itertools import chain
from typing import IO

from demur.app.tables import grid
from demur.app.tables.grid import Block, Grid, Request, Row
from demur.core.data.traces import sample_names
from demur.core.errors import InputError


def _content(text: IO[str], most: int = -1) -> Iterator[str]:
    lines = map(str.strip, iter(lambda: text.readline(most), ""))
    return (line for line in lines if line and not line.startswith(("#", "%")))


def is_ts(text: IO[str]) -> bool:
    first = next(_content(text, 4096), "")
    text.seek(0)
    return first.lower().startswith("@problemname")


def open_ts(text: IO[str], request: Request) -> Grid:
    lines, header = _content(text), {}
    for line in lines:
        tag, value, *_ = [*line.lower().split(), ""]
        if tag == "@data":
            break
        header[tag] = value == "true"
    if header.get("@timestamps"):
        raise InputError("The .ts file has timestamps. Write it with evenly spaced samples.")
    labelled = bool(header.get("@classlabel") or header.get("@targetlabel"))
    if (first := next(lines, None)) is None:
        raise InputError("The .ts file has no rows after @data.")
    shape = [len(channel) for channel in _channels(first, labelled)[0]]
    if not shape:
        raise InputError("The .ts file's first row has a label and no samples.")
    channels = [str(k + 1) for k in range(len(shape))]
    names = grid.checked_names([*sample_names(channels, shape[0]), *["label"] * labelled])
    rows = _rows(chain([first], lines), labelled, [shape[0]] * len(shape))
    batches = grid.batches(rows, len(names), request)
    return Grid(names, (Block.of_rows(some, len(names)) for some in batches))


def _channels(line: str, labelled: bool) -> tuple[list[list[str]], list[str]]:
    parts = line.split(":")
    label = [parts.pop().strip()] if labelled else []
    return [part.split(",") for part in parts], label


def _rows(lines: Iterator[str], labelled: bool, shape: list[int]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        channels, label = _channels(line, labelled)
        if (found := [*map(len, channels)]) != shape:
            raise InputError(
                f"Row {number} has {len(found)} channels of {max(found, default=0):,} samples, and "
                f"row 1 has {len(shape)} of {shape[0]:,}. Cut or pad all to one length."
            )
        yield [*(cell.replace("?", "") for cell in chain(*channels)), *label]
