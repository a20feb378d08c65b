"""Open a table from a path or an upload. All commands and routes read their tables through this."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import IO

from demur.app.tables.columns import ColumnReader
from demur.app.tables.formats import open_grid
from demur.app.tables.grid import Block, Grid, ReadRequest
from demur.app.tables.packing import MB, unpacked
from demur.app.tables.read_options import TABLE_OPTIONS, ReadOptions
from demur.core.data.cells import Vocabulary
from demur.core.data.encoding import encode, find_columns
from demur.core.data.frames import is_row_names
from demur.core.data.kinds import NUMBER
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table, numbered_order
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError

MAX_UPLOAD_CELLS = 20_000_000  # it bounds the memory that one request can take
MAX_UPLOAD_TEXT = 64 * MB  # what an upload may unpack to, however small it is
_UNPACKING_RATIO = 4  # a large upload may grow so much, so the limit rises with that on bodies
_MOST_LINES = 2**21  # twice what a spreadsheet holds
_LINES_PER_ROW = 2  # if more rows are allowed, each may still be followed by an empty line
_UPLOAD_BLOCK_CELLS = 2_000_000  # the limit on rows is checked after each block of this size

# An error lists the header's names. Of a long header it shows only the start and the end.
_MOST_NAMES_SHOWN = 24
_FIRST_NAMES_SHOWN = 12
_LAST_NAMES_SHOWN = 4


class Source:
    """An open table of any format, whose rows can be read once: by `blocks`, or by `whole`.

    Attributes
    ----------
    names
        The column names.
    notes
        Choices that were made in reading, to report to the user.
    reader
        Gives this table's cells their types.
    rows
        How many rows have been read so far.
    """

    def __init__(self, file: IO[bytes], request: ReadRequest) -> None:
        self._file = file
        self._file_size = file.seek(0, os.SEEK_END)
        file.seek(0)
        self._options = request.options
        self._narrowed_places: list[int | None] | None = None
        self._use_grid(open_grid(file, request))
        self.rows = 0

    def _use_grid(self, grid: Grid) -> None:
        """Take the table's names, notes and rows from `grid`, which its format's reader made."""
        self._grid = grid
        self.names = grid.names
        self.notes = grid.notes
        self.reader = ColumnReader(grid, self._options)

    @cached_property
    def row_names(self) -> set[int]:
        """The columns that hold a saved index, as the format or their name shows."""
        named_like_index = {j for j, name in enumerate(self.names) if is_row_names(name)}
        return named_like_index.union(self._grid.row_names)

    def declares_amounts(self, column: int) -> bool:
        """Say whether the file's format declares that the column at a place holds amounts."""
        return column in self._grid.amounts

    def narrow(self, schema: Schema, *extra_names: str) -> None:
        """Keep only the schema's columns, in its order, and then any of `extra_names` that exist.

        It must be called before any row is read. A Parquet file then never unpacks the others.
        """
        schema_places = self.places(schema)
        places = [j for j in schema_places if j is not None]
        header = Vocabulary(self.names)
        extra_places = [header.find(name) for name in extra_names]
        places += [j for j in extra_places if j is not None and j not in places]
        if places != list(range(len(self.names))):
            grid = self._grid
            if grid.blocks_of is None:
                blocks: Iterator[Block] = (block.select(places) for block in grid.blocks)
            else:
                blocks = grid.blocks_of(places)
            self._use_grid(replace(grid, names=[grid.names[j] for j in places], blocks=blocks))
        new_places = count()
        self._narrowed_places = [None if j is None else next(new_places) for j in schema_places]

    def blocks(self) -> Iterator[Block]:
        """Yield the rows a batch at a time, telling `reader` the number of each batch's first."""
        for block in self._grid.blocks:
            self.reader.first_row = self.rows + 1
            self.rows += block.height
            yield block

    def whole(self, max_rows: int = sys.maxsize) -> Block:
        """Return the untyped cells of all rows, or raise a LimitError once there are too many."""
        if self._grid.rows is not None:
            _check_row_count(self._grid.rows, max_rows)
        blocks = []
        for block in self.blocks():
            _check_row_count(self.rows, max_rows)
            blocks.append(block)
        self.reader.first_row = 1
        return Block.join(blocks, len(self.names))

    @property
    def share_read(self) -> float:
        """The share that has been read: of the rows if their number is known, else of the bytes."""
        if self._grid.rows:
            return self.rows / self._grid.rows
        return self._file.tell() / max(self._file_size, 1)

    def find(self, name: str) -> int:
        """Return the place of the column of that name, or raise an error that lists the header."""
        place = Vocabulary(self.names).find(name)
        if place is None:
            raise _no_such_column(name, self.names)
        return place

    def header_advice(self) -> str:
        """Return advice for a user whose file seems to lack a header, or to use another mark."""
        flag = self._options.flag
        return (
            f"If the file has no header, pass {flag('header_row', '0')}, and the columns are x0, "
            f"x1 and so on. If they are not told apart, pass {flag('delimiter', 'space')} or "
            "another mark."
        )

    def places(self, schema: Schema, labels_at: int | None = None) -> list[int | None]:
        """Return the place of each of the schema's columns, or None for an absent identifier.

        They are matched by name if both sides have names, and otherwise by their order, in which
        the column of labels at `labels_at` does not count.
        """
        if self._narrowed_places is not None:
            return self._narrowed_places
        if tuple(self.names) == schema.names:
            return list(range(len(schema.names)))
        has_header = self._options.header_row != 0
        if (schema.named and has_header) or set(schema.input_names) <= set(self.names):
            return self._places_by_name(schema)
        return self._places_by_order(schema, labels_at)

    def _places_by_name(self, schema: Schema) -> list[int | None]:
        """Find the schema's columns by name. If none is there, the error doubts the header."""
        try:
            return find_columns(schema, self.names, "The header")
        except InputError as error:
            if any(schema.positions.find(name) is not None for name in self.names):
                raise
            raise InputError(f"{error} {self.header_advice()}") from None

    def _places_by_order(self, schema: Schema, labels_at: int | None) -> list[int | None]:
        """Take the columns, but for the labels and a saved index, to stand in training order."""
        skipped = {labels_at, *self.row_names}
        inputs = [j for j in range(len(self.names)) if j not in skipped]
        used_positions = schema.places(len(inputs))
        if used_positions is None:
            names = schema.input_names
            raise InputError(
                f"There are {len(inputs)} columns, but the model takes {len(names)}, "
                f"in training order or named {names[0]} to {names[-1]}."
            )
        # Names like 2, 0, 1 give each column's position in training.
        order = numbered_order([self.names[j] for j in inputs])
        if order:
            inputs = [inputs[position] for position in order]
        return [None if position is None else inputs[position] for position in used_positions]

    def inputs(self, block: Block, schema: Schema, labels_at: int | None = None) -> Table:
        """Return the schema's columns of a batch of rows, in its order and of its types."""
        places = self.places(schema, labels_at)
        if schema.all_numbers and not schema.words:
            columns = [j for j in places if j is not None]
            flags = [columns[j] for j in schema.flag_columns]
            return Table(None, self.reader.as_numbers(block, columns, flags), block.height)
        return Table(None, self.reader.by_schema(block, schema, places), block.height)

    def rows_of(self, block: Block, schema: Schema) -> Rows:
        """Encode a batch of the table's rows as a model of that schema scores them."""
        return encode(schema, self.inputs(block, schema), self.reader.first_row)


def _check_row_count(row_count: int, max_rows: int) -> None:
    """Raise a LimitError if there are more rows than allowed."""
    if row_count > max_rows:
        raise LimitError(f"There are over {max_rows:,} rows. Send them in several parts.")


def _no_such_column(name: str, header: Sequence[str]) -> InputError:
    """Return the error for a column that the header lacks, which shows what the header has."""
    shown = [repr(column) for column in header]
    if len(shown) > _MOST_NAMES_SHOWN:
        shown = [*shown[:_FIRST_NAMES_SHOWN], "...", *shown[-_LAST_NAMES_SHOWN:]]
    return InputError(f"There is no column {name!r}. The header has: {', '.join(shown)}.")


@contextmanager
def errors_prefixed(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put a file's name before the message of any InputError that is raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


@contextmanager
def open_table(path: str | os.PathLike[str], request: ReadRequest) -> Iterator[Source]:
    """Open the table at `path`, or standard input for `-`. Errors inside name the path."""
    with errors_prefixed(path), ExitStack() as stack:
        is_stdin = str(path) == "-"
        file: IO[bytes]
        file = sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).open("rb"))
        if is_stdin or not file.seekable():
            # The readers need to seek, so a pipe is copied to disk first.
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.flush()
            file = stack.enter_context(Path(copy.name).open("rb"))
        content = stack.enter_context(unpacked(file, request.max_bytes))
        yield Source(content, request)


def columns_of_numbers(schema: Schema, echoed: Sequence[str] = ()) -> list[str]:
    """Return the schema's columns that hold only numbers, but for any that are `echoed`."""
    echoed_places = {schema.positions.find(name) for name in echoed}
    return [
        name
        for place, (name, kind) in enumerate(zip(schema.names, schema.column_kinds, strict=True))
        if kind is NUMBER and name not in schema.words and place not in echoed_places
    ]


def open_upload(
    data: bytes,
    expected: Sequence[str],
    max_rows: int,
    options: Mapping[str, str] | None,
    numbers: Sequence[str] = (),
) -> Source:
    """Open the table in a request's body, under the limits for uploads.

    `expected` lists likely column names, which help to find the header. `options` are the URL's
    query parameters. `max_rows` only bounds the lines here: pass it to `Source.whole` as well.
    `numbers` are as in `ReadRequest`.
    """
    check_options(options or (), TABLE_OPTIONS)
    request = ReadRequest(
        ReadOptions.of(options, in_url=True) if options else ReadOptions(in_url=True),
        expected,
        block_cells=_UPLOAD_BLOCK_CELLS,
        max_cells=MAX_UPLOAD_CELLS,
        max_bytes=max(MAX_UPLOAD_TEXT, _UNPACKING_RATIO * len(data)),
        numbers=numbers,
    )
    content = unpacked(io.BytesIO(data), request.max_bytes).read()
    # Empty lines make no rows, so the limit on rows misses them, but they take time.
    most_lines = max(_MOST_LINES, _LINES_PER_ROW * max_rows)
    if len(content) > most_lines:
        for line_end in (b"\n", b"\r"):
            # Looking for a byte is faster than counting it, and most files lack one of the two.
            if line_end in content and content.count(line_end) > most_lines:
                raise request.too_large()
    return Source(io.BytesIO(content), request)


def read_upload(
    data: bytes, schema: Schema, max_rows: int, options: Mapping[str, str] | None = None
) -> Rows:
    """Read the table in a request's body, and encode it as rows for a model of `schema`.

    A table of more than `max_rows` rows is refused whole with a LimitError, and never cut short.
    `options` are the URL's query parameters, which say how to read the table.
    """
    source = open_upload(data, schema.names, max_rows, options, columns_of_numbers(schema))
    source.narrow(schema)
    return source.rows_of(source.whole(max_rows), schema)
