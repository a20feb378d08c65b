"""Open a file in the format that its content shows. Each reader has its own module."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import chardet

from demur.app.tables.arff import is_arff, open_arff
from demur.app.tables.delimited import open_delimited
from demur.app.tables.grid import Block, Grid, Request
from demur.app.tables.json_lines import COMMENTS, open_json
from demur.app.tables.parquet import open_parquet
from demur.app.tables.ts import is_ts, open_ts
from demur.core.errors import InputError

_EXAMINED = 4 << 20  # bytes
_NUMERIC_RUNS = re.compile(rb"[-0-9.,;\t\r\n]{3,}")  # among these, a detector overlooks the words
_COMMENTS = re.compile(rf"\A(\s*({'|'.join(COMMENTS)}).*\n)+")
_ARRAY = re.compile(r"\[\s*[{\]]")
_OTHERS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first, or use gzip",
    b"ARROW1\0": "an Arrow or Feather file. Save it as Parquet",
    b"%PDF": "a PDF. Save the table as .xlsx or CSV",
}


def open_grid(file: IO[bytes], request: Request) -> Grid:
    start = file.read(8)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        from demur.app.tables.workbook import open_workbook

        return open_workbook(file, request)
    if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b",;\t_":
        return open_parquet(file, request)
    for magic, what in _OTHERS.items():
        if start.startswith(magic):
            raise InputError(f"The file is {what}.")
    return _open_text(file, request)


def _open_text(file: IO[bytes], request: Request) -> Grid:
    encoding = request.options.encoding or _encoding(file)
    encoding = "utf-8-sig" if encoding.lower() in ("ascii", "utf-8", "utf8") else encoding
    file.seek(0)
    text = io.TextIOWrapper(file, encoding)
    with _decodable(encoding, request):
        start = _COMMENTS.sub("", text.read(1024)).lstrip()
        text.seek(0)
        array = bool(_ARRAY.match(start))
        if array or start.startswith("{"):
            grid = open_json(text, array, request)
        elif is_ts(text):
            grid = open_ts(text, request)
        elif start.startswith(("%", "@")) and is_arff(text):
            grid = open_arff(text, request)
        else:
            grid = open_delimited(text, request)
    if not (request.options.encoding or encoding.lower().startswith("utf")):
        grid.notes.append(
            f"The file is not UTF-8, and was read as {encoding}. If its letters come out wrong, "
            f"pass {request.options.flag('encoding', 'NAME')}."
        )
    return replace(grid, blocks=_decoded(grid.blocks, text, request))


def _encoding(file: IO[bytes]) -> str:
    words, era = _NUMERIC_RUNS.sub(b" ", file.read(_EXAMINED)), chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(words, encoding_era=era, max_bytes=_EXAMINED, prefer_superset=False)
    if found["encoding"] is None:
        raise InputError(
            "This is not a table. demur reads CSV, xlsx, Parquet, JSON Lines and ARFF."
        )
    return found["encoding"]


@contextmanager
def _decodable(encoding: str, request: Request) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"The file is not all {encoding.removesuffix('-sig')} ({error}). Save it as UTF-8, or "
            f"pass {request.options.flag('encoding', 'NAME')}."
        ) from None


def _decoded(blocks: Iterator[Block], text: io.TextIOWrapper, request: Request) -> Iterator[Block]:
    with _decodable(text.encoding, request):
        yield from blocks
    text.detach()  # or it would close the caller's file
