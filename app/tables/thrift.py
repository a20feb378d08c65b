"""Read Thrift's compact protocol, in which a Parquet file describes itself."""

from typing import Any

Struct = dict[int, Any]  # the values of a struct's fields, by their ids

_MOST_VALUES = 3_000_000  # in the footer and the page headers together; it bounds time and memory
_MOST_NESTING = 16  # deeper than Parquet's structs go, and far from Python's limit on recursion

# The protocol's codes for types. 4 and 5 are shorter integers, and 9 is a list.
_TRUE = 1
_FALSE = 2
_BYTE = 3
_INT64 = 6
_DOUBLE = 7
_BINARY = 8
_SET = 10
_STRUCT = 12

_DOUBLE_BYTES = 8
_LONG_LIST = 15  # in place of a list's length, it says that the length follows
_LONGEST_VARINT = 10  # bytes of seven bits each, which hold a 64-bit integer


class ThriftReader:
    """Reads values from bytes, beginning at `position`, which the caller may move.

    Damaged data raises ValueError or IndexError, with a message about the Parquet file.
    """

    def __init__(self, data: bytes) -> None:
        self.position = 0
        self._data = data
        self._values_left = _MOST_VALUES

    def read_struct(self, depth: int = 0) -> Struct:
        """Read a struct that lies inside `depth` other values, and return its fields by id."""
        fields: Struct = {}
        field_id = 0
        # A field starts with one byte: the step from the last id, and the type. Zero ends them.
        while first_byte := self._read_byte():
            id_step = first_byte >> 4
            type_code = first_byte & 0x0F
            field_id = field_id + id_step if id_step else self._read_signed()
            if type_code <= _FALSE:  # a boolean field's type is also its value
                fields[field_id] = type_code == _TRUE
            else:
                fields[field_id] = self._read_value(type_code, depth + 1)
        return fields

    def _read_value(self, type_code: int, depth: int) -> Any:
        """Read one value of that type. A double stays bytes, and a set becomes a list."""
        self._values_left -= 1
        if self._values_left < 0 or depth > _MOST_NESTING:
            raise ValueError("it has too many row groups, pages or columns")
        if type_code <= _BYTE:  # in a list, a boolean takes a byte too
            return self._read_byte()
        if type_code <= _INT64:
            return self._read_signed()
        if type_code <= _BINARY:
            size = _DOUBLE_BYTES if type_code == _DOUBLE else self._read_unsigned()
            self.position += size
            return self._data[self.position - size : self.position]
        if type_code <= _SET:
            return self._read_list(depth)
        if type_code == _STRUCT:
            return self.read_struct(depth)
        raise ValueError("its description holds an unknown type")

    def _read_list(self, depth: int) -> list[Any]:
        """Read a list, whose first byte holds its length and the type of its items."""
        first_byte = self._read_byte()
        length = first_byte >> 4
        type_code = first_byte & 0x0F
        if length == _LONG_LIST:
            length = self._read_unsigned()
        return [self._read_value(type_code, depth + 1) for _ in range(length)]

    def _read_byte(self) -> int:
        """Read one byte. A negative position is refused, since it would count from the end."""
        if self.position < 0:
            raise ValueError("it points before its own start")
        self.position += 1
        return self._data[self.position - 1]

    def _read_unsigned(self) -> int:
        """Read a varint: seven bits a byte, lowest first, with the top bit set if more follow."""
        value = 0
        for shift in range(0, 7 * _LONGEST_VARINT, 7):
            byte = self._read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number has no end")

    def _read_signed(self) -> int:
        """Read a zigzag varint, in which 0, 1, 2, 3 and so on stand for 0, -1, 1, -2."""
        value = self._read_unsigned()
        return (value >> 1) ^ -(value & 1)
