"""Work out what a Parquet file's columns would unpack to, without unpacking them.

polars does not tell, and the totals in a file's footer need not be true. The sizes that a reader
obeys stand in the header of each page, so those are read here.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from demur.app.tables.thrift import Struct, ThriftReader

_TRAILER_BYTES = 8  # a file ends with its footer's length in four bytes, and then "PAR1"

# The ids of the fields that are used, by struct, from the format's parquet.thrift.
_FILE_SCHEMA = 2
_FILE_ROW_GROUPS = 4

_ELEMENT_TYPE = 1
_ELEMENT_TYPE_LENGTH = 2
_ELEMENT_NAME = 4
_ELEMENT_CHILDREN = 5

_ROW_GROUP_CHUNKS = 1
_CHUNK_METADATA = 3

_METADATA_PACKED_SIZE = 7
_METADATA_DATA_OFFSET = 9
_METADATA_DICTIONARY_OFFSET = 11

_PAGE_UNPACKED_SIZE = 2
_PAGE_PACKED_SIZE = 3
_PAGE_V1_HEADER = 5
_PAGE_V2_HEADER = 8
_V1_ENCODING = 2
_V2_ENCODING = 4

# Two values of the format's enumerations.
_FIXED_LEN_BYTE_ARRAY = 7  # the type whose values all have one declared length
_DELTA_BYTE_ARRAY = 7  # the encoding in which a value repeats a prefix of the one before it


class Page(NamedTuple):
    """The memory that one page of a column can take, in bytes."""

    size: int  # of the unpacked page
    widest_value: int  # what each row may take if rows copy bytes that are stored once; else 0


class Footer:
    """The description at the end of a Parquet file, which says where each column's pages lie.

    A damaged file raises ValueError, LookupError, TypeError or AttributeError.
    """

    def __init__(self, data: bytes) -> None:
        footer_length = int.from_bytes(data[-_TRAILER_BYTES:][:4], "little")
        self._reader = ThriftReader(data)
        self._reader.position = len(data) - _TRAILER_BYTES - footer_length
        self._description = self._reader.read_struct()
        self._fixed_lengths = {
            element[_ELEMENT_NAME]: element[_ELEMENT_TYPE_LENGTH]
            for element in self._description[_FILE_SCHEMA]
            if element.get(_ELEMENT_TYPE) == _FIXED_LEN_BYTE_ARRAY
        }

    def pages(self, names: Collection[str]) -> Iterator[Page]:
        """Yield every page of the named columns."""
        wanted = {name.encode() for name in names}
        chunk_names = list(self._chunk_names())
        for row_group in self._description[_FILE_ROW_GROUPS]:
            for name, chunk in zip(chunk_names, row_group[_ROW_GROUP_CHUNKS], strict=True):
                if name in wanted:
                    fixed_length = self._fixed_lengths.get(name, 0)
                    yield from self._chunk_pages(chunk[_CHUNK_METADATA], fixed_length)

    def _chunk_pages(self, metadata: Struct, fixed_length: int) -> Iterator[Page]:
        """Yield the pages of a chunk, which is one column of one row group.

        `fixed_length` is the declared length of the column's values, or 0 if there is none.
        """
        reader = self._reader
        # A dictionary, if there is one, comes before the data.
        start = metadata.get(_METADATA_DICTIONARY_OFFSET) or metadata[_METADATA_DATA_OFFSET]
        end = start + metadata[_METADATA_PACKED_SIZE]
        reader.position = start
        while reader.position < end:
            page_header = reader.read_struct()
            size = page_header[_PAGE_UNPACKED_SIZE]
            packed_size = page_header[_PAGE_PACKED_SIZE]
            if min(size, packed_size) < 0:
                raise ValueError("a page has a negative size")
            reader.position += packed_size
            longest_prefix = size if _encoding(page_header) == _DELTA_BYTE_ARRAY else 0
            yield Page(size, max(longest_prefix, fixed_length))

    def _chunk_names(self) -> Iterator[bytes]:
        """Yield, for each chunk of a row group, the name of the table's column that it belongs to.

        The schema is a tree, listed depth first after its root. Each leaf has a chunk, so a nested
        column has several.
        """
        column_name = b""
        parts_to_come = 0  # of the current column
        for element in self._description[_FILE_SCHEMA][1:]:
            if parts_to_come:
                parts_to_come = max(parts_to_come - 1, 0)
            else:
                column_name = element[_ELEMENT_NAME]
            children = element.get(_ELEMENT_CHILDREN, 0)
            parts_to_come += children
            if not children:
                yield column_name


def _encoding(page_header: Struct) -> object:
    """Return the encoding of a page of data in either version, or None for another page."""
    if _PAGE_V2_HEADER in page_header:
        return page_header[_PAGE_V2_HEADER][_V2_ENCODING]
    return page_header.get(_PAGE_V1_HEADER, {}).get(_V1_ENCODING)
