"""CSV and TSV. polars splits what is regular; the csv module takes the rest, and names faults."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import polars as pl

from demur.app.tables import grid
from demur.app.tables.grid import Block, Grid, Request, Row
from demur.core.data.schema import MAX_COLUMNS
from demur.core.errors import InputError, LimitError

_DELIMITERS = ",;\t|"
_SMALL, _SMALL_COLUMN = 8192, 400  # characters that the csv module splits before polars starts
_CELL = 8  # characters, roughly
_PADDING = re.compile(r'" +(?=[,;\t|]|$)')  # after a closing quote
_EMPTY_LINES = re.compile(rb"\n\n+")


def open_delimited(text: IO[str], request: Request) -> Grid:
    lines = list(islice(text, max(grid.HEAD_ROWS, request.options.header_row or 0)))
    delimiter = request.options.delimiter or _delimiter(lines)
    rows = (_split_line(line, delimiter) for line in lines)
    head, place = list(islice(rows, 1)), 0
    if not (head and grid.is_header(head[0], request)):
        head += rows
        place = grid.find_header(head, request)
    splitter = _Splitter(text, delimiter, line=max(place, 0))
    if place >= 0:  # again, since a name may hold a line break
        head[place] = next(splitter.records(lines[place:]))
    names = grid.names_of(head, place, request)
    named = len(names) if place < 0 else max(j for j, c in enumerate(head[place], 1) if c.strip())
    body = _Body(splitter, len(names), named, request)
    blocks = body.blocks(ahead="".join(lines[splitter.line :]))
    index = grid.unnamed_first(head[place] if place >= 0 else ())
    return Grid(names, blocks, delimiter == ",", grid.header_note(place), row_names=index)


def _delimiter(lines: list[str]) -> str:
    """Only the marks on the most lines compete, since a header holds no decimal commas."""
    spread = {mark: sum(mark in line for line in lines) for mark in _DELIMITERS}
    marks = [mark for mark, count in spread.items() if count == max(spread.values())]
    if len(marks) == 1 or not spread[marks[0]]:
        return marks[0]
    import clevercsv

    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines)
    dialect = clevercsv.Sniffer().sniff(sample[:20_000], delimiters=marks)
    return (dialect and dialect.delimiter) or marks[0]


def _bounded(line: str, delimiter: str) -> str:
    """Refused before it is split, which would take far longer."""
    if len(line) > MAX_COLUMNS and line.count(delimiter) > MAX_COLUMNS:
        raise LimitError(f"A line has over {MAX_COLUMNS:,} cells, the limit on columns.")
    return line


def _split_line(line: str, delimiter: str) -> Row:
    """One line by itself, since a title need not be sound CSV."""
    try:
        return next(
            csv.reader([_bounded(line, delimiter)], delimiter=delimiter, skipinitialspace=True), []
        )
    except csv.Error:
        return [line]


@dataclass
class _Splitter:
    text: IO[str]
    delimiter: str
    line: int  # how many have been used

    def records(self, lines: list[str]) -> Iterator[Row]:
        """Reads on in the file if the lines end inside a quoted cell."""
        more = (_bounded(line, self.delimiter) for line in chain(lines, self.text))
        tidy = (_PADDING.sub('"', line) if '" ' in line else line for line in more)
        reader = csv.reader(tidy, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        start = self.line
        try:
            while reader.line_num < len(lines):
                record = next(reader)
                self.line = start + reader.line_num
                yield record
        except csv.Error as error:
            raise InputError(
                f"Line {self.line + 1} has a misplaced quote, or an overlong cell ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None


@dataclass
class _Body:
    """The rows under a header of `width` cells, of which those after `named` are blank."""

    splitter: _Splitter
    width: int
    named: int
    request: Request
    rows: int = 0
    first_length: int = 0

    def blocks(self, ahead: str) -> Iterator[Block]:
        text = self.splitter.text
        size = min(self.request.block_rows(self.width) * self.width * _CELL, 2**27)
        while chunk := ahead + text.read(size) + text.readline():
            block, ahead = self._with_polars(chunk) or self._with_csv_module(chunk), ""
            self.rows += block.height
            if block.height:
                yield block

    def _with_csv_module(self, chunk: str) -> Block:
        rows, width = list[Row](), self.width
        for record in self.splitter.records(io.StringIO(chunk).readlines()):
            if not "".join(record).strip():
                continue
            self.first_length = self.first_length or len(record)
            if len(record) != width or self.first_length > width:
                record = self._fitted(record, self.rows + len(rows) + 1)
            rows.append(record)
        return Block.of_rows(rows, width)

    def _fitted(self, record: Row, number: int) -> Row:
        """Empty cells may follow every row. After one row alone they show a shifted cell."""
        fits = self.named <= len(record) <= self.width
        if self.first_length > self.width:
            fits = len(record) == self.first_length and not grid.filled(record[self.width :])
        if not fits:
            other = "row 1" if number > 1 and self.first_length > self.width else "the header"
            raise InputError(
                f"Row {number} (line {self.splitter.line}) has {len(record)} values, but {other} "
                f"has {self.first_length if other == 'row 1' else self.named}. Give every row a "
                f"cell for each column, and put quotes around a cell that holds "
                f"{self.splitter.delimiter!r}."
            )
        if number * self.width > self.request.max_cells:
            raise self.request.too_large()
        return [*record[: self.width], *[""] * (self.width - len(record))]

    def _with_polars(self, chunk: str) -> Block | None:
        """None unless every line is empty, or one row of `width` cells."""
        delimiter = self.splitter.delimiter
        small = len(chunk) < max(_SMALL, _SMALL_COLUMN * self.width)
        if small or self.first_length > self.width or ('"' in chunk and f'{delimiter} "' in chunk):
            return None
        data = _EMPTY_LINES.sub(b"\n", chunk.encode(errors="replace")).strip(b"\n") + b"\n"
        rows = data.count(b"\n")
        if rows * self.width > len(data):
            return None  # too short to be full rows, and padding them could take gigabytes
        # polars pads a short row without a word, so each line gets a last cell that must arrive.
        data = data.replace(b"\n", f"{delimiter}x\n".encode())
        schema = {str(j): pl.String for j in range(self.width + 1)}
        try:
            frame = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        if frame.drop_in_place(str(self.width)).eq("x").sum() != rows:
            return None
        self.splitter.line += chunk.count("\n")
        self.first_length = self.width
        return Block.of_columns(_without_empty_rows(frame).get_columns())


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    blank = pl.all().str.strip_chars().fill_null("") == ""
    if not frame[:, :1].select(blank.any()).item():
        return frame
    return frame.filter(~pl.all_horizontal(blank))
