"""Unpack files that are compressed with gzip, bzip2 or xz, up to a limit on their size."""

import bz2
import gzip
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from demur.core.errors import InputError, LimitError

MB = 1 << 20

_MOST_IN_MEMORY = 256 * MB  # a larger unpacked copy moves to disk
_SIGNATURE_BYTES = 10  # the length of bzip2's, which is the longest
# By a pattern for the first bytes of a file, the function that opens it.
_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_SIGN_OF_PACKING = re.compile(rb"\A(?:%b)|\0|(?i:@data)" % b"|".join(_OPENERS))


def may_unpack(data: bytes) -> bool:
    """Say whether a file may hold far more than its size shows.

    A compressed file may. So may workbooks, Parquet files and waveforms, which all hold zero
    bytes, and ARFF, whose sparse rows leave their zeros out.
    """
    return bool(_SIGN_OF_PACKING.search(data))


def unpacks_too_far(limit: int) -> LimitError:
    """Return the error for a file that unpacks to more than `limit` bytes."""
    return LimitError(f"The file unpacks to over {limit // MB:,} MB. Split it.")


def unpacked(file: IO[bytes], limit: int) -> IO[bytes]:
    """Return a temporary copy of a compressed file's content, or any other file as it is.

    Content of more than `limit` bytes is refused. The caller closes the copy.
    """
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    for signature, open_packed in _OPENERS.items():
        if re.match(signature, start):
            with open_packed(file) as packed:
                return _copy_of(packed, limit)
    return file


def _copy_of(packed: IO[bytes], limit: int) -> IO[bytes]:
    """Unpack at most `limit` bytes into a temporary file, and return that rewound."""
    copy = tempfile.SpooledTemporaryFile(min(limit, _MOST_IN_MEMORY) + MB)  # noqa: SIM115
    while chunk := _next_chunk(packed):
        if copy.tell() + len(chunk) > limit:
            raise unpacks_too_far(limit)
        copy.write(chunk)
    copy.seek(0)
    return copy


def _next_chunk(packed: IO[bytes]) -> bytes:
    """Return the next megabyte of a compressed file's content, or report that it is damaged."""
    try:
        return packed.read(MB)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"The compressed file is damaged or cut short ({error}).") from error
