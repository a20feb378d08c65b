"""The one reader behind the commands and the routes."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

from demur.app.tables.columns import ColumnReader
from demur.app.tables.formats import open_grid
from demur.app.tables.grid import Block, Grid, Request
from demur.app.tables.packing import MB, unpacked
from demur.app.tables.read_options import TABLE_OPTIONS, ReadOptions
from demur.core.data.cells import Vocabulary
from demur.core.data.encoding import encode, find_columns
from demur.core.data.frames import is_row_names
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table, numbered_order
from demur.core.data.validation import check_options
from demur.core.errors import InputError, LimitError

MAX_UPLOAD_CELLS = 20_000_000
MAX_UPLOAD_TEXT = 64 * MB
_MOST_LINES = 2**21  # twice what a spreadsheet holds
_UPLOAD_BLOCK = 2_000_000


class Source:
    """An open table, of any format."""

    def __init__(self, file: IO[bytes], request: Request) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        self._options, self._is_narrowed = request.options, False
        self._adopt(open_grid(file, request))
        self.rows = 0  # read so far

    def _adopt(self, grid: Grid) -> None:
        self._grid, self.names, self.notes = grid, grid.names, grid.notes
        self.reader = ColumnReader(grid, self._options)

    @cached_property
    def row_names(self) -> set[int]:
        """The columns that hold a saved index."""
        return {*self._grid.row_names, *(j for j, n in enumerate(self.names) if is_row_names(n))}

    def narrow(self, schema: Schema, *others: str) -> None:
        """Read only the schema's columns, and any of `others`. Call it before a block is read."""
        grid, places = self._grid, self.places(schema)
        found = map(Vocabulary(self.names).find, others)
        places += [j for j in found if j is not None and j not in places]
        if places != list(range(len(self.names))):
            selected = (block.select(places) for block in grid.blocks)
            blocks = grid.blocks_of(places) if grid.blocks_of else selected
            self._adopt(replace(grid, names=[grid.names[j] for j in places], blocks=blocks))
        self._is_narrowed = True

    def blocks(self) -> Iterator[Block]:
        for block in self._grid.blocks:
            self.reader.first_row = self.rows + 1
            self.rows += block.height
            yield block

    def whole(self, max_rows: int = sys.maxsize) -> Block:
        blocks = []
        _check_rows(self._grid.rows or 0, max_rows)
        for block in self.blocks():
            _check_rows(self.rows, max_rows)
            blocks.append(block)
        self.reader.first_row = 1
        return Block.join(blocks, len(self.names))

    @property
    def share_read(self) -> float:
        rows = self._grid.rows
        return self.rows / rows if rows else self._file.tell() / max(self._size, 1)

    def find(self, name: str) -> int:
        place = Vocabulary(self.names).find(name)
        if place is None:
            raise _no_such_column(name, self.names)
        return place

    def header_advice(self) -> str:
        flag = self._options.flag
        return (
            f"If the file has no header, pass {flag('header_row', '0')}, and the columns are x0, "
            f"x1 and so on. If they are not told apart, pass {flag('delimiter', 'space')} or "
            "another mark."
        )

    def places(self, schema: Schema, labels_at: int | None = None) -> list[int]:
        """Where the schema's columns stand: by name, or else in order."""
        if self._is_narrowed or tuple(self.names) == schema.names:
            return list(range(len(schema.names)))
        headless = self._options.header_row == 0
        if (schema.named and not headless) or set(schema.names) <= set(self.names):
            return self._by_name(schema)
        skipped = {labels_at, *self.row_names}
        places = [j for j in range(len(self.names)) if j not in skipped]
        if (used := schema.places(len(places))) is None:
            raise InputError(
                f"There are {len(places)} columns, but the model takes {len(schema.names)}, "
                f"in training order or named {schema.names[0]} to {schema.names[-1]}."
            )
        order = numbered_order([self.names[j] for j in places]) or range(len(places))
        return [places[order[j]] for j in used]

    def _by_name(self, schema: Schema) -> list[int]:
        try:
            return find_columns(schema, self.names, "The header")
        except InputError as error:
            if any(schema.positions.find(name) is not None for name in self.names):
                raise
            raise InputError(f"{error} {self.header_advice()}") from None

    def inputs(self, block: Block, schema: Schema, labels_at: int | None = None) -> Table:
        """The schema's columns, in its order and of its types."""
        places = self.places(schema, labels_at)
        if schema.all_numbers:
            return Table(None, self.reader.as_numbers(block, places), block.height)
        return Table(None, self.reader.by_schema(block, schema, places), block.height)

    def rows_of(self, block: Block, schema: Schema) -> Rows:
        return encode(schema, self.inputs(block, schema), self.reader.first_row)


def _check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise LimitError(f"There are over {most:,} rows. Send them in several parts.")


def _no_such_column(name: str, names: Sequence[str]) -> InputError:
    shown = (
        [repr(n) for n in names]
        if len(names) <= 24
        else [*map(repr, names[:12]), "...", *map(repr, names[-4:])]
    )
    return InputError(f"There is no column {name!r}. The header has: {', '.join(shown)}.")


@contextmanager
def errors_prefixed(path: str | os.PathLike[str]) -> Iterator[None]:
    """Prefix the file's name to any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


@contextmanager
def open_table(path: str | os.PathLike[str], request: Request) -> Iterator[Source]:
    """`-` is standard input. A pipe is copied to disk first, since formats need to seek."""
    with errors_prefixed(path), ExitStack() as stack:
        file: IO[bytes]
        piped = str(path) == "-"
        file = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
        if piped or not file.seekable():
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(file, copy)
            copy.flush()
            file = stack.enter_context(Path(copy.name).open("rb"))
        yield Source(stack.enter_context(unpacked(file, request.max_bytes)), request)


def open_upload(
    data: bytes, expected: Sequence[str], max_rows: int, options: Mapping[str, str] | None
) -> Source:
    """A request's body. `options` are the URL's query parameters."""
    check_options(options or (), TABLE_OPTIONS)
    chosen = ReadOptions.of(options, in_url=True) if options else ReadOptions(in_url=True)
    limit = max(MAX_UPLOAD_TEXT, 4 * len(data))  # so that it rises with the limit on bodies
    request = Request(chosen, expected, _UPLOAD_BLOCK, MAX_UPLOAD_CELLS, limit)
    data = unpacked(io.BytesIO(data), limit).read()
    most = max(_MOST_LINES, 2 * max_rows)  # empty lines make no rows, but take time
    if len(data) > most and any(end in data and data.count(end) > most for end in (b"\n", b"\r")):
        raise request.too_large()
    return Source(io.BytesIO(data), request)


def read_upload(
    data: bytes, schema: Schema, max_rows: int, options: Mapping[str, str] | None = None
) -> Rows:
    source = open_upload(data, schema.names, max_rows, options)
    source.narrow(schema)
    return source.rows_of(source.whole(max_rows), schema)
