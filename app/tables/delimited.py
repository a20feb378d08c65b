"""CSV and TSV. polars splits what is regular; the csv module takes the rest, and names faults."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

import polars as pl

from demur.app.tables import grid
from demur.app.tables.grid import Block, Grid, Request, Row
from demur.core.errors import InputError

_DELIMITERS = ",;\t|"
_SMALL = 8192  # characters that the csv module splits sooner than polars starts
_CELL = 8  # characters, roughly
_PADDING = re.compile(r'" +(?=[,;\t|]|$)')  # after a closing quote
_FENCE = re.compile(r"```\w*\s*")


def open_delimited(text: IO[str], request: Request) -> Grid:
    lines = list(islice(text, max(grid.HEAD_ROWS, request.options.header_row or 0)))
    delimiter = request.options.delimiter or _delimiter(lines)
    # Line by line, since a title need not be sound CSV.
    rows = (_loosely(line, delimiter) for line in lines)
    head = list(islice(rows, 1))
    place = 0
    if not (head and grid.is_header(head[0], request)):
        head += rows
        place = grid.find_header(head, request)
    splitter = _Splitter(chain(lines[max(place, 0) :], text), delimiter, max(place, 0))
    if place >= 0:
        head[place] = next(splitter.records(splitter.rest))  # a name may hold a line break
    names = grid.names_of(head, place, request)
    least = len(names) if place < 0 else max(j for j, c in enumerate(head[place], 1) if c.strip())
    ahead = "".join(lines[splitter.line :])
    size = min(request.block_rows(len(names)) * len(names) * _CELL, 2**27)
    blocks = _blocks(
        text, ahead, size, _Splitter(text, delimiter, splitter.line), len(names), least
    )
    return Grid(names, blocks, delimiter == ",", grid.header_note(place))


def _delimiter(lines: list[str]) -> str:
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines)
    present = [mark for mark in _DELIMITERS if mark in sample]
    if len(present) < 2:
        return present[0] if present else ","
    # A delimiter stands in every row, the header included.
    everywhere = [m for m in present if all(m in line for line in lines if line.strip())]
    if len(everywhere) == 1:
        return everywhere[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample[:20_000], delimiters=present)
    return (dialect and dialect.delimiter) or present[0]


def _loosely(line: str, delimiter: str) -> Row:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


class _Splitter:
    """Splits lines strictly, and counts them for messages."""

    def __init__(self, rest: Iterable[str], delimiter: str, line: int) -> None:
        self.rest, self.delimiter, self.line = rest, delimiter, line

    def records(self, lines: Iterable[str]) -> Iterator[Row]:
        tidy = (_PADDING.sub('"', line) if '" ' in line else line for line in lines)
        reader = csv.reader(tidy, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        start = self.line
        try:
            for record in reader:
                self.line = start + reader.line_num
                yield record
        except csv.Error as error:
            raise InputError(
                f"Line {self.line + 1} has a quote that is not closed, or an overlong cell "
                f'({error}). Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None

    def carefully(self, chunk: str, width: int, least: int, done: int) -> Block:
        """Reads on past the chunk if that ends inside a quoted cell."""
        lines, rows = io.StringIO(chunk).readlines(), list[Row]()
        end = self.line + len(lines)
        for record in self.records(chain(lines, self.rest)):
            if "".join(record).strip() and not (len(record) == 1 and _FENCE.fullmatch(record[0])):
                if len(record) < least or "".join(record[width:]).strip():
                    raise InputError(
                        f"Row {done + len(rows) + 1} (line {self.line}) has {len(record)} values, "
                        f"but the header has {least}. Give every row a cell for each column, and "
                        f"put quotes around a cell that holds {self.delimiter!r}."
                    )
                rows.append(record if len(record) == width else [*record, *[""] * width][:width])
            if self.line >= end:
                break
        return Block.of_rows(rows, width)

    def quickly(self, chunk: str, width: int) -> Block | None:
        """None unless every line is one row of `width` cells."""
        if len(chunk) < _SMALL or ('"' in chunk and f'{self.delimiter} "' in chunk):
            return None
        schema = {str(j): pl.String for j in range(width)}
        try:
            frame = pl.read_csv(
                chunk.encode(), has_header=False, separator=self.delimiter, schema=schema
            )
        except (pl.exceptions.PolarsError, UnicodeError):
            return None
        lines = chunk.count("\n") + (not chunk.endswith("\n"))
        kept = grid.without_empty_rows(frame)
        block = Block.of_columns(kept.get_columns())
        if frame.height != lines or not self._all_full(chunk, block, frame.height - kept.height):
            return None
        self.line += lines
        return block

    def _all_full(self, chunk: str, block: Block, dropped: int) -> bool:
        """polars pads a short row without a word, so count the delimiters."""
        if not block.column(block.width - 1).has_nulls():
            return True
        marks = chunk.count(self.delimiter)
        if dropped:
            blank = re.findall(rf'(?m)^[ \t"{re.escape(self.delimiter)}]+$', chunk)
            marks -= "".join(blank).count(self.delimiter)
        if '"' in chunk:
            marks -= int(block.cells.str.count_matches(self.delimiter, literal=True).sum())
        return marks == block.height * (block.width - 1)


def _blocks(
    text: IO[str], ahead: str, size: int, splitter: _Splitter, width: int, least: int
) -> Iterator[Block]:
    done = 0
    while chunk := ahead + text.read(size) + text.readline():
        block = splitter.quickly(chunk, width) or splitter.carefully(chunk, width, least, done)
        ahead, done = "", done + block.height
        if block.height:
            yield block
