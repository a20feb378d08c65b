"""Records: frozen dataclasses that are stored as safetensors bytes, with no code in the bytes.

A record becomes JSON that names its class, and each of its arrays becomes a tensor that is named by
the hash of its content. Reading follows the type annotations, so a file can only ever produce the
types that they allow.
"""

from demur.core.records.reading import from_bytes
from demur.core.records.record import F32, F64, I32, I64, U8, Record, require
from demur.core.records.writing import FORMAT_VERSION, to_bytes

__all__ = [
    "F32",
    "F64",
    "FORMAT_VERSION",
    "I32",
    "I64",
    "U8",
    "Record",
    "from_bytes",
    "require",
    "to_bytes",
]
