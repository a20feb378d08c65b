"""Read aeon's and sktime's .ts files as a table with a column for each sample, and the label.

After some lines of tags and then `@data`, each line is one row. Colons separate its channels and
its label, and commas separate the samples of a channel: `1,2,3:4,5,6:quake`.
"""

from collections.abc import Iterator
from itertools import chain
from typing import IO

from demur.app.tables.grid import Grid, ReadRequest, Row, text_blocks
from demur.app.tables.header import checked_names
from demur.core.data.traces import sample_names
from demur.core.errors import InputError

_PEEKED_CHARACTERS = 4096  # of a line, since a file of another format may be one huge line
_TAGS = frozenset(
    {
        "@problemname",
        "@timestamps",
        "@missing",
        "@univariate",
        "@dimension",
        "@dimensions",
        "@equallength",
        "@serieslength",
        "@classlabel",
        "@targetlabel",
    }
)


def is_ts(text: IO[str]) -> bool:
    """Say whether the first line that is no comment has a .ts tag. The file is rewound."""
    first = next(_content_lines(text, _PEEKED_CHARACTERS), "")
    text.seek(0)
    return any(word in _TAGS for word in first.lower().split()[:1])


def open_ts(text: IO[str], request: ReadRequest) -> Grid:
    """Read a .ts file's tags, and return its grid. The first row sets the shape of all rows."""
    lines = _content_lines(text)
    is_true = _read_tags(lines)
    if is_true.get("@timestamps"):
        raise InputError("The .ts file has timestamps. Write it with evenly spaced samples.")
    has_label = bool(is_true.get("@classlabel") or is_true.get("@targetlabel"))
    first_line = next(lines, None)
    if first_line is None:
        raise InputError("The .ts file has no rows after @data.")
    channels, _ = _split_row(first_line, has_label)
    if not channels:
        raise InputError("The .ts file's first row has a label and no samples.")
    sample_count = len(channels[0])
    channel_names = [str(number) for number in range(1, len(channels) + 1)]
    names = list(sample_names(channel_names, sample_count))
    if has_label:
        names.append("label")
    rows = _text_rows(chain([first_line], lines), has_label, len(channels), sample_count)
    label_column = [len(names) - 1]
    return Grid(
        checked_names(names),
        text_blocks(rows, len(names), request),
        categories=label_column if is_true.get("@classlabel") else (),
        amounts=label_column if is_true.get("@targetlabel") else (),
    )


def _content_lines(text: IO[str], longest: int = -1) -> Iterator[str]:
    """Yield the stripped lines that are neither empty nor comments, split at `longest` if given."""
    lines = map(str.strip, iter(lambda: text.readline(longest), ""))
    return (line for line in lines if line and not line.startswith(("#", "%")))


def _read_tags(lines: Iterator[str]) -> dict[str, bool]:
    """Consume the lines up to @data. Return, by lower-case tag, whether its value is "true"."""
    is_true = {}
    for line in lines:
        tag, *values = line.lower().split()
        if tag == "@data":
            break
        is_true[tag] = values[:1] == ["true"]
    return is_true


def _split_row(line: str, has_label: bool) -> tuple[list[list[str]], str | None]:
    """Return the samples of each channel on a line, and its label, if rows have one."""
    parts = line.split(":")
    label = parts.pop().strip() if has_label else None
    return [part.split(",") for part in parts], label


def _text_rows(
    lines: Iterator[str], has_label: bool, channel_count: int, sample_count: int
) -> Iterator[Row]:
    """Yield each line's samples, channel after channel, and its label. A "?" is an empty cell."""
    expected_lengths = [sample_count] * channel_count
    for number, line in enumerate(lines, 1):
        channels, label = _split_row(line, has_label)
        lengths = [len(channel) for channel in channels]
        if lengths != expected_lengths:
            raise InputError(
                f"Row {number} has {len(lengths)} channels of {max(lengths, default=0):,} samples, "
                f"and row 1 has {channel_count} of {sample_count:,}. Cut or pad all to one length."
            )
        row = [cell.replace("?", "") for cell in chain(*channels)]
        if label is not None:
            row.append(label)
        yield row
