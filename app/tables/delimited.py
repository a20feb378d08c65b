"""Read CSV, TSV and the like.

The rows are read in chunks. polars splits a chunk that is regular, since it is fast. The csv
module takes any other, since it can say which line is at fault.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import IO, TYPE_CHECKING

import polars as pl

from demur.app.tables import header
from demur.app.tables.grid import Block, Grid, ReadRequest, Row
from demur.core.data.cells import Vocabulary
from demur.core.data.schema import MAX_COLUMNS
from demur.core.errors import InputError, LimitError

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = ",;\t|"  # those that are recognised unasked; in a tie, the earlier one wins
_NO_DELIMITER = "\x1f"  # for a table of one column: a control character that no text holds
_SNIFFED_LINE = 2000  # characters of each line, so that a wide table's sample has several lines
_SNIFFED_TEXT = 20_000  # characters in all, which bounds the time that the sniffer takes
_SMALL_CHUNK = 8192  # characters that the csv module splits in the time that polars needs to start
_SMALL_CHUNK_PER_COLUMN = 400  # the same for a wide table, since polars sets up each column
_CELL_CHARACTERS = 8  # a rough size of a cell, to turn a block's cells into characters to read
_LARGEST_CHUNK = 2**27  # characters; it bounds the memory when a block may have any size
_END_MARK = "x"  # the text of a cell that is added to each line, to show that the line was full
_PADDING_AFTER_QUOTE = re.compile(r'" +(?=[,;\t|]|$)')
_QUOTED_CELL = re.compile(
    r'(?<![^,;\t|\n])"[^"]*(?:""[^"]*)*"(?![^,;\t|\n])'
    r'|(?<=[,;\t|])"[^"]*\Z'  # the lines that were read may end inside one
)


def open_delimited(text: IO[str], request: ReadRequest) -> Grid:
    """Find the delimiter and the header of a text file, and return its grid."""
    lines = list(islice(text, header.head_length(request)))
    delimiter = request.options.delimiter or _guess_delimiter(lines)
    if not request.options.delimiter and _is_one_column(lines, delimiter, request):
        delimiter = _NO_DELIMITER
    head = _Head(lines, text, delimiter)
    place = head.locate_header(request)
    splitter = _Splitter(text, delimiter)
    rows = head.rows
    if place != header.NO_HEADER:
        # The header is split again, as strict CSV, so that a misplaced quote in it is reported.
        splitter.lines_used = head.first_lines[place]
        rows[place] = next(splitter.records(lines[splitter.lines_used :]))
    names = header.column_names(rows, place, request)
    named_width = len(names)
    if place != header.NO_HEADER:
        named_width = max(number for number, cell in enumerate(rows[place], 1) if cell.strip())
    body = _Body(
        splitter, len(names), named_width, request, _plain_numbers(names, delimiter, request)
    )
    return Grid(
        names,
        body.blocks(read_ahead="".join(lines[splitter.lines_used :])),
        decimal_point=delimiter in (",", _NO_DELIMITER),
        notes=header.skipped_rows_notes(place),
        row_names=header.index_columns(rows, place),
    )


def _plain_numbers(names: list[str], delimiter: str, request: ReadRequest) -> set[int]:
    """Return the columns that polars may parse as numbers, which is far quicker than as text.

    There are none if the spelling matters: a point may part thousands, or a number mean a gap.
    """
    options, wanted = request.options, set(request.numbers)
    has_decimal_points = options.decimal == "." or (delimiter == "," and not options.decimal)
    if not has_decimal_points or options.missing:
        return set()
    return {j for j, name in enumerate(names) if name in wanted}


def _guess_delimiter(lines: list[str]) -> str:
    """Return the mark that separates the cells of these lines.

    Only the marks that occur on the most lines compete. That rules out a decimal comma, which the
    header lacks. Marks inside quotes do not count. CleverCSV settles a tie.
    """
    unquoted_lines = lines
    if any('"' in line for line in lines):  # the search is slow on a wide table's long lines
        unquoted_lines = _QUOTED_CELL.sub("", "".join(lines)).split("\n")
    lines_with = {mark: sum(mark in line for line in unquoted_lines) for mark in _DELIMITERS}
    most_lines = max(lines_with.values())
    candidates = [mark for mark, count in lines_with.items() if count == most_lines]
    if len(candidates) == 1 or most_lines == 0:
        return candidates[0]
    import clevercsv

    sample = "".join(line[:_SNIFFED_LINE].rstrip("\n") + "\n" for line in lines)
    dialect = clevercsv.Sniffer().sniff(sample[:_SNIFFED_TEXT], delimiters=candidates)
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    return candidates[0]


def _is_one_column(lines: list[str], delimiter: str, request: ReadRequest) -> bool:
    """Say whether each line is one cell, whatever marks it holds.

    That is so under a header that is an expected name and nothing else. Without a header, it is so
    if one column is expected, and the delimiter is punctuation: a space follows it, and it would
    not give the lines one width.
    """
    filled = [line.strip("\n ") for line in lines if line.strip()]
    if request.options.header_row == 0:
        if len(request.expected) != 1 or not any(f"{delimiter} " in line for line in filled):
            return False
        return len({len(_split_line(line, delimiter)) for line in filled}) > 1
    if filled and delimiter in filled[0] and len(request.expected) > 1:
        return False  # the usual case, which needs no closer look
    rows = [_split_line(line, delimiter) for line in filled]
    # A title above a wider table may be a column's name too.
    if any(len(row) > 1 and header.count_expected(row, request.expected) for row in rows):
        return False
    expected = Vocabulary(list(request.expected))
    return any(expected.find(line.strip('"')) is not None for line in filled)


class _Head:
    """The first rows of a file, among which the header is looked for.

    `rows` has those that are split so far, and `first_lines` the place in `lines` where each
    begins. If a quoted cell runs on past the end of `lines`, more are added to them from `text`.
    """

    def __init__(self, lines: list[str], text: IO[str], delimiter: str) -> None:
        self.rows: list[Row] = []
        self.first_lines: list[int] = []
        self._lines = lines
        self._text = text
        self._delimiter = delimiter
        self._next_line = 0

    def locate_header(self, request: ReadRequest) -> int:
        """Split as many rows as it takes, and return the header's place among them."""
        while len(self.rows) < header.head_length(request) and self._has_line(self._next_line):
            self._split_next_row()
            if len(self.rows) == 1 and header.is_surely_header(self.rows[0], request):
                return 0
        return header.find_header(self.rows, request)

    def _has_line(self, place: int) -> bool:
        """Say whether there is a line at this place, after reading it if it is the next one."""
        if place == len(self._lines) and (line := self._text.readline()):
            self._lines.append(line)
        return place < len(self._lines)

    def _split_next_row(self) -> None:
        """Add a row to `rows`. A line that begins no sound record, as a title may, stands alone."""
        first = self._next_line
        places = takewhile(self._has_line, range(first, first + MAX_COLUMNS))
        reader = _strict_reader((self._lines[place] for place in places), self._delimiter)
        try:
            self.rows.append(next(reader))
            self._next_line += reader.line_num
        except csv.Error:
            self.rows.append(_split_line(self._lines[first], self._delimiter))
            self._next_line += 1
        self.first_lines.append(first)


def _strict_reader(lines: Iterable[str], delimiter: str) -> "Reader":
    """Return a reader of these lines that refuses a misplaced quote, but allows padding."""
    checked = (_within_column_limit(line, delimiter) for line in lines)
    unpadded = (_PADDING_AFTER_QUOTE.sub('"', line) if '" ' in line else line for line in checked)
    return csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)


def _within_column_limit(line: str, delimiter: str) -> str:
    """Return the line, or refuse it if it has too many cells. Splitting would take far longer."""
    if len(line) > MAX_COLUMNS and line.count(delimiter) > MAX_COLUMNS:
        raise LimitError(f"A line has over {MAX_COLUMNS:,} cells, the limit on columns.")
    return line


def _split_line(line: str, delimiter: str) -> Row:
    """Split one line by itself. A line that is not sound CSV, as a title may be, is one cell."""
    _within_column_limit(line, delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return [line]


@dataclass
class _Splitter:
    """Splits a file's lines with the csv module, and counts them so that errors can name one."""

    text: IO[str]
    delimiter: str
    lines_used: int = 0

    def records(self, lines: list[str]) -> Iterator[Row]:
        """Yield the cells of each record that begins in `lines`, which were read from the file.

        If the last line ends inside a quoted cell, the rest of its record is read from the file.
        """
        reader = _strict_reader(chain(lines, self.text), self.delimiter)
        used_before = self.lines_used
        try:
            while reader.line_num < len(lines):
                record = next(reader)
                self.lines_used = used_before + reader.line_num
                yield record
        except csv.Error as error:
            raise InputError(
                f"Line {self.lines_used + 1} has a misplaced quote, or an overlong cell ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None


@dataclass
class _Body:
    """Reads the rows under the header, a batch at a time."""

    splitter: _Splitter
    width: int  # the cells of the header
    named_width: int  # the same, without any blank cells at its end
    request: ReadRequest
    numbers: set[int]  # the columns to parse as numbers, for as long as all their cells are plain
    rows_read: int = 0
    first_row_width: int = 0  # the cells of the first row under the header, once it is read

    def blocks(self, read_ahead: str) -> Iterator[Block]:
        """Yield the rows of each piece of the file, beginning with the text in `read_ahead`."""
        text = self.splitter.text
        block_cells = self.request.block_rows(self.width) * self.width
        chunk_size = min(block_cells * _CELL_CHARACTERS, _LARGEST_CHUNK)
        # `readline` completes the chunk's last line.
        while chunk := read_ahead + text.read(chunk_size) + text.readline():
            read_ahead = ""
            block = self._split_with_polars(chunk) if self._suits_polars(chunk) else None
            if block is None:
                block = self._split_with_csv_module(chunk)
            self.rows_read += block.height
            if block.height:
                yield block

    def _suits_polars(self, chunk: str) -> bool:
        """Say whether polars is worth starting for a chunk, and might split it correctly."""
        if len(chunk) < max(_SMALL_CHUNK, _SMALL_CHUNK_PER_COLUMN * self.width):
            return False
        if self.first_row_width > self.width:
            return False
        # polars does not skip a space before an opening quote. One character is found faster.
        return '"' not in chunk or f'{self.splitter.delimiter} "' not in chunk

    def _split_with_polars(self, chunk: str) -> Block | None:
        """Split a piece of text into cells, or return None if a line is not empty or a full row."""
        delimiter = self.splitter.delimiter
        lines = chunk.removesuffix("\n").split("\n")
        filled_lines = list(filter(None, lines))
        line_count = len(filled_lines)
        if not 0 < line_count * self.width <= len(chunk) + 1:
            return None  # too short to be full rows, and padding them could take gigabytes
        # polars pads a short row without a word, so each line gets a last cell that must arrive.
        ending = f"{delimiter}{_END_MARK}\n"
        frame = self._read_csv(ending.join([*filled_lines, ""]).encode(errors="replace"))
        if frame is None:
            return None
        last_cells = frame.drop_in_place(str(self.width))
        if last_cells.eq(_END_MARK).sum() != line_count:
            return None
        self.splitter.lines_used += len(lines)
        self.first_row_width = self.width
        return Block.of_columns(_without_blank_rows(frame).get_columns())

    def _read_csv(self, data: bytes) -> pl.DataFrame | None:
        """Have polars split lines that end in the mark. Return None if it cannot."""
        schema = {
            str(j): pl.Float64 if j in self.numbers else pl.String for j in range(self.width + 1)
        }
        try:
            return pl.read_csv(
                data, has_header=False, separator=self.splitter.delimiter, schema=schema
            )
        except pl.exceptions.PolarsError:
            if not self.numbers:
                return None
        self.numbers = set()  # some cell may be NA or 1,000, which is read from its text
        return self._read_csv(data)

    def _split_with_csv_module(self, chunk: str) -> Block:
        """Split a piece of text into cells, without blank rows, or name the first ragged row."""
        rows: list[Row] = []
        width = self.width
        for record in self.splitter.records(io.StringIO(chunk).readlines()):
            if not "".join(record).strip():
                continue
            if not self.first_row_width:
                self.first_row_width = len(record)
            if len(record) != width or self.first_row_width > width:
                record = self._fit_to_header(record, self.rows_read + len(rows) + 1)
            rows.append(record)
        return Block.of_rows(rows, width)

    def _fit_to_header(self, record: Row, row_number: int) -> Row:
        """Return a record cut or padded to the header's width, or refuse it as ragged.

        A row may lack the cells under blank names at the header's end. Empty cells beyond the
        header are allowed if every row has as many; in one row alone, they show a shifted cell.
        """
        if self.first_row_width > self.width:
            surplus = record[self.width :]
            fits = len(record) == self.first_row_width and not header.count_filled(surplus)
        else:
            fits = self.named_width <= len(record) <= self.width
        if not fits:
            raise self._ragged_row(record, row_number)
        if row_number * self.width > self.request.max_cells:
            raise self.request.too_large()
        padding = [""] * (self.width - len(record))
        return [*record[: self.width], *padding]

    def _ragged_row(self, record: Row, row_number: int) -> InputError:
        """Return the error for a record that has the wrong number of cells."""
        if row_number > 1 and self.first_row_width > self.width:
            standard = f"row 1 has {self.first_row_width}"
        else:
            standard = f"the header has {self.named_width}"
        return InputError(
            f"Row {row_number} (line {self.splitter.lines_used}) has {len(record)} values, but "
            f"{standard}. Give every row a cell for each column, and put quotes around a cell "
            f"that holds {self.splitter.delimiter!r}."
        )


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    """Return a frame without the rows in which every cell is blank."""
    is_blank = pl.all().cast(pl.String).str.strip_chars().fill_null("") == ""
    first_column = frame[:, :1]
    if not first_column.select(is_blank.any()).item():
        return frame  # the usual case, which spares a look at the other columns
    return frame.filter(~pl.all_horizontal(is_blank))
