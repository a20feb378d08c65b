"""What a Parquet file's columns would unpack to, read from its page headers.

polars does not tell, and the sizes in a file's footer need not be those that a reader obeys. The
numbers below are the field ids in the format's parquet.thrift.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

_MOST_VALUES = 3_000_000  # in the footer and the headers together
_MOST_NESTING = 16
_FIXED_LENGTH, _SHARED_PREFIXES = 7, 7  # the type FIXED_LEN_BYTE_ARRAY; DELTA_BYTE_ARRAY


class Page(NamedTuple):
    size: int  # in bytes
    widest: int  # what one value may take, if it repeats bytes that the page holds once; else 0


class Footer:
    """Raises ValueError, LookupError or TypeError at a damaged file."""

    def __init__(self, data: bytes) -> None:
        self._reader = _Thrift(data)
        self._reader.at = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
        self._content = self._reader.struct()
        self._lengths = {one[4]: one[2] for one in self._content[2] if one.get(1) == _FIXED_LENGTH}

    def pages(self, names: Collection[str]) -> Iterator[Page]:
        reader, wanted = self._reader, {name.encode() for name in names}
        leaves = list(self._top_level_names())
        for group in self._content[4]:
            for name, chunk in zip(leaves, group[1], strict=True):
                if name not in wanted:
                    continue
                reader.at = chunk[3].get(11) or chunk[3][9]  # the dictionary, or else the data
                end = reader.at + chunk[3][7]
                while reader.at < end:
                    header = reader.struct()
                    if min(header[2], header[3]) < 0:
                        raise ValueError("a page has a negative size")
                    reader.at += header[3]
                    encoding = header[8][4] if 8 in header else header.get(5, {}).get(2)
                    shared = header[2] * (encoding == _SHARED_PREFIXES)
                    yield Page(header[2], max(shared, self._lengths.get(name, 0)))

    def _top_level_names(self) -> Iterator[bytes]:
        """For each stored column, the name of the table's column that it is a part of."""
        name, open_parts = b"", 0
        for element in self._content[2][1:]:
            name = name if open_parts else element[4]
            open_parts = max(open_parts - 1, 0) + element.get(5, 0)
            if not element.get(5):
                yield name


class _Thrift:
    """The compact protocol, with a struct as a dictionary by field id."""

    def __init__(self, data: bytes) -> None:
        self._data, self._left, self.at = data, _MOST_VALUES, 0

    def struct(self, depth: int = 0) -> dict[int, Any]:
        fields, number = {}, 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self._signed()
            kind = head & 15
            fields[number] = kind == 1 if kind <= 2 else self._value(kind, depth + 1)
        return fields

    def _value(self, kind: int, depth: int) -> Any:
        self._left -= 1
        if self._left < 0 or depth > _MOST_NESTING:
            raise ValueError("it has too many row groups, pages or columns")
        if kind <= 3:
            return self._byte()
        if kind <= 6:
            return self._signed()
        if kind <= 8:
            size = 8 if kind == 7 else self._unsigned()
            self.at += size
            return self._data[self.at - size : self.at]
        if kind <= 10:
            head = self._byte()
            count = self._unsigned() if head >> 4 == 15 else head >> 4
            return [self._value(head & 15, depth + 1) for _ in range(count)]
        if kind == 12:
            return self.struct(depth)
        raise ValueError("its description holds an unknown type")

    def _byte(self) -> int:
        if self.at < 0:
            raise ValueError("it points before its own start")
        self.at += 1
        return self._data[self.at - 1]

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return value
        raise ValueError("a number has no end")

    def _signed(self) -> int:
        value = self._unsigned()
        return (value >> 1) ^ -(value & 1)
