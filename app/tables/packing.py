"""Compressed files."""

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

_OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
# Workbooks, Parquet files and traces hold zero bytes. A sparse ARFF row leaves its zeros out.
_PACKED = re.compile(rb"\A(?:%b)|\0|(?i:@data)" % b"|".join(_OPENERS))


def may_unpack(data: bytes) -> bool:
    """Whether a file may hold far more than its size shows."""
    return bool(_PACKED.search(data))


def unpacks_too_far(limit: int) -> LimitError:
    return LimitError(f"The file unpacks to over {limit // MB:,} MB. Split it.")


def unpacked(file: IO[bytes], limit: int) -> IO[bytes]:
    """The file itself, or a temporary copy of what it holds under gzip, bzip2 or xz."""
    start = file.read(10)
    file.seek(0)
    opener = next((one for magic, one in _OPENERS.items() if re.match(magic, start)), None)
    if opener is None:
        return file
    copy = tempfile.SpooledTemporaryFile(min(limit, 256 * MB) + MB)  # noqa: SIM115
    with opener(file) as packed:
        while chunk := _next_chunk(packed):
            if copy.tell() + len(chunk) > limit:
                raise unpacks_too_far(limit)
            copy.write(chunk)
    copy.seek(0)
    return copy


def _next_chunk(packed: IO[bytes]) -> bytes:
    try:
        return packed.read(MB)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"The compressed file is damaged or cut short ({error}).") from error
