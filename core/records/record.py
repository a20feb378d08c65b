"""The base class of everything that a model file can hold."""

import dataclasses
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from demur.core.arrays import Array
from demur.core.errors import ModelFileError
from demur.core.records.layouts import layout_of
from demur.core.records.writing import checksum_of, describe

# The types of the arrays that a record can hold. Reading refuses an array of any other type.
F32 = Annotated[Array, np.float32]
F64 = Annotated[Array, np.float64]
I32 = Annotated[Array, np.int32]
I64 = Annotated[Array, np.int64]
U8 = Annotated[Array, np.uint8]

CLASSES_BY_STORED_NAME: dict[str, type["Record"]] = {}


class Record:
    """A frozen dataclass that can be stored. `layouts` lists its names in files."""

    def __init_subclass__(cls) -> None:
        # Subclasses may share their base's stored name. The base's `from_fields` then picks one.
        record_class: type = cls
        CLASSES_BY_STORED_NAME.setdefault(layout_of(record_class).stored_class, cls)

    @classmethod
    def from_fields(cls, **fields: Any) -> "Record":
        """Make a record from the values that were read from a file."""
        return cls(**fields)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the record's stored form, which names it in the registry."""
        description, _ = describe(self)
        return checksum_of(description)

    def stored_under(self, digest: str) -> Self:
        """Note the digest that a record had where it was read from, and return the record.

        So a model that was converted from an older format is still known by its file's digest.
        """
        self.__dict__["digest"] = digest
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Give the fields alone to another process. What is cached is cheap to make again."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}


def require(condition: object, rule: str) -> None:
    """Refuse a model as damaged unless `condition` holds. `rule` says what must be so."""
    if not condition:
        raise ModelFileError(f"The model is damaged: {rule}.")
