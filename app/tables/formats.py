"""Tell a table's format and encoding from its content, and hand it to that format's reader."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import chardet

from demur.app.tables.arff import is_arff, open_arff
from demur.app.tables.delimited import open_delimited
from demur.app.tables.grid import Block, Grid, ReadRequest
from demur.app.tables.json_lines import COMMENT_MARKS, open_json
from demur.app.tables.packing import MB
from demur.app.tables.parquet import open_parquet
from demur.app.tables.ts import is_ts, open_ts
from demur.core.errors import InputError

_SIGNATURE_BYTES = 8  # enough for the longest signature below
_ZIP_SIGNATURE = b"PK\x03\x04"  # a workbook is a zip archive
_PARQUET_SIGNATURE = b"PAR1"
_UNSUPPORTED_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first, or use gzip",
    b"ARROW1\0": "an Arrow or Feather file. Save it as Parquet",
    b"%PDF": "a PDF. Save the table as .xlsx or CSV",
}
# A table has few letters, so with more to choose from, Western ones pass for Polish or Thai.
_GUESSED_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
)
_ENCODING_SAMPLE = 4 * MB  # the only accented word may stand far down the file
_FORMAT_SAMPLE = 1024  # characters: room for some comments, and the start of what follows
_LEADING_COMMENTS = re.compile(rf"\A(\s*({'|'.join(COMMENT_MARKS)}).*\n)+")
_JSON_ARRAY_START = re.compile(r"\[\s*[{\]]")


def open_grid(file: IO[bytes], request: ReadRequest) -> Grid:
    """Read the header of a table in any supported format, and return its grid."""
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if start.startswith(_ZIP_SIGNATURE):
        # Imported here, so that only a workbook pays for loading openpyxl.
        from demur.app.tables.workbook import open_workbook

        return open_workbook(file, request)
    if _is_parquet(start):
        return open_parquet(file, request)
    for signature, description in _UNSUPPORTED_SIGNATURES.items():
        if start.startswith(signature):
            raise InputError(f"The file is {description}.")
    return _open_text(file, request)


def _is_parquet(start: bytes) -> bool:
    """Say whether a file's first bytes are Parquet's, and not a column name such as PAR1_low."""
    if not start.startswith(_PARQUET_SIGNATURE):
        return False
    next_byte = start.removeprefix(_PARQUET_SIGNATURE)[:1]
    return not next_byte.isalnum() and next_byte not in b",;\t_"


def _open_text(file: IO[bytes], request: ReadRequest) -> Grid:
    """Decode a text file and return its grid, with a note if an encoding had to be guessed."""
    encoding = request.options.encoding or _guess_encoding(file)
    if encoding.lower() in ("ascii", "utf-8", "utf8"):
        encoding = "utf-8-sig"  # which also drops a byte-order mark
    file.seek(0)
    text = io.TextIOWrapper(file, encoding)
    with _decoding_errors_reported(encoding, request):
        grid = _open_text_format(text, request)
    if not request.options.encoding and not encoding.lower().startswith("utf"):
        grid.notes.append(
            f"The file is not UTF-8, and was read as {encoding}. If its letters come out wrong, "
            f"pass {request.options.flag('encoding', 'NAME')}."
        )
    return replace(grid, blocks=_decoded_blocks(grid.blocks, text, request))


def _open_text_format(text: IO[str], request: ReadRequest) -> Grid:
    """Return the grid of JSON, a .ts file or ARFF, if the text begins so, and otherwise of CSV."""
    start = _LEADING_COMMENTS.sub("", text.read(_FORMAT_SAMPLE)).lstrip()
    text.seek(0)
    is_array = bool(_JSON_ARRAY_START.match(start))
    if is_array or start.startswith("{"):
        return open_json(text, is_array, request)
    if is_ts(text):
        return open_ts(text, request)
    if start.startswith(("%", "@")) and is_arff(text):
        return open_arff(text, request)
    return open_delimited(text, request)


def _guess_encoding(file: IO[bytes]) -> str:
    """Return the name of a file's most likely encoding, or refuse a file that is not text."""
    guess = chardet.detect(
        file.read(_ENCODING_SAMPLE),
        include_encodings=_GUESSED_ENCODINGS,
        max_bytes=_ENCODING_SAMPLE,
        prefer_superset=False,
    )
    if guess["encoding"] is None:
        raise InputError(
            "This is not a table. demur reads CSV, xlsx, Parquet, JSON Lines and ARFF."
        )
    return guess["encoding"]


@contextmanager
def _decoding_errors_reported(encoding: str, request: ReadRequest) -> Iterator[None]:
    """Turn a UnicodeError into an InputError that says how to name another encoding."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"The file is not all {encoding.removesuffix('-sig')} ({error}). Save it as UTF-8, or "
            f"pass {request.options.flag('encoding', 'NAME')}."
        ) from None


def _decoded_blocks(
    blocks: Iterator[Block], text: io.TextIOWrapper, request: ReadRequest
) -> Iterator[Block]:
    """Yield the batches of rows read from `text`, and report any bytes that cannot be decoded."""
    with _decoding_errors_reported(text.encoding, request):
        yield from blocks
    text.detach()  # or it would close the caller's file
