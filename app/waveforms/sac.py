"""What ObsPy leaves out of the SAC format: the footer of version 7, and the picks by name.

A pick is a time that is marked in a file's header, such as the arrival of the P wave.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.errors import InputError

HEADER_BYTES = 632  # 70 floats, 40 integers, and then text

_NUMBERED_PICKS = tuple(f"t{number}" for number in range(10))
PICK_FIELDS = ("a", "o", "f", *_NUMBERED_PICKS)  # the header's fields that may hold a pick

_WORD_BYTES = 4  # of each number in the header, and of each sample
_INTEGERS_OFFSET = 70 * _WORD_BYTES
_INTEGER_COUNT = 40
# Places among the header's integers.
_VERSION = 6
_SAMPLE_COUNT = 9
_CONTENT_TYPE = 15
_IS_EVENLY_SPACED = 35

_SPECTRA_AND_GRIDS = (2, 3, 51)  # the types of content that are not a series in time
_VERSION_OFFSET = _INTEGERS_OFFSET + _VERSION * _WORD_BYTES
# SAC has no signature. The bytes of its version show both the format and the byte order.
_BYTE_ORDER_OF_VERSION = {
    np.array(version, f"{order}i4").tobytes(): order for version in (6, 7) for order in "<>"
}

# After the samples, version 7 has 22 numbers in double precision. The first repeat these fields.
_FOOTER_BYTES = 22 * 8
_FOOTER_FIELDS = ("delta", "b", "e", "o", "a", *_NUMBERED_PICKS, "f")


def byte_order(data: bytes) -> str | None:
    """Return "<" or ">" if the data begins with a SAC header, and otherwise None."""
    return _BYTE_ORDER_OF_VERSION.get(data[_VERSION_OFFSET : _VERSION_OFFSET + _WORD_BYTES])


def split_footer(data: bytes) -> tuple[bytes, dict[str, float]]:
    """Return a SAC file without its footer, as ObsPy needs it, and the footer's values by field.

    The values are empty if there is no footer. A file that holds no even trace is refused.
    """
    order = byte_order(data)
    integers = np.frombuffer(data, f"{order}i4", _INTEGER_COUNT, offset=_INTEGERS_OFFSET).tolist()
    if not integers[_SAMPLE_COUNT]:
        raise InputError("The SAC file has no samples.")
    if not integers[_IS_EVENLY_SPACED] or integers[_CONTENT_TYPE] in _SPECTRA_AND_GRIDS:
        raise InputError("The SAC file holds a spectrum or uneven samples. Give an even trace.")
    samples_end = HEADER_BYTES + _WORD_BYTES * integers[_SAMPLE_COUNT]
    if integers[_VERSION] == 6 or len(data) != samples_end + _FOOTER_BYTES:
        return data, {}
    values = np.frombuffer(data, f"{order}f8", len(_FOOTER_FIELDS), offset=samples_end).tolist()
    return data[:samples_end], dict(zip(_FOOTER_FIELDS, values, strict=True))


def precise_header(header: Mapping[str, Any], footer: dict[str, float]) -> dict[str, Any]:
    """Return the header with the footer's more precise values, wherever the two agree.

    Where they differ the header counts, since a program for version 6 may have changed it alone.
    """
    agreeing = {
        name: value
        for name, value in footer.items()
        if name in header and np.float32(value) == header[name]
    }
    return {**header, **agreeing}


def picks_of(header: Mapping[str, Any]) -> dict[str, tuple[float, ...]]:
    """Return a header's picks in seconds after the first sample, by phase name and by field.

    A field such as "t0" has one time. A phase such as "P" may have been picked several times.
    Phases keep their case, since P, p and pP all differ.
    """
    first_sample = float(header.get("b", 0))
    by_field = {name: float(header[name]) - first_sample for name in PICK_FIELDS if name in header}
    by_phase = defaultdict(set)
    for name, seconds in by_field.items():
        phase = str(header.get(f"k{name}", "")).strip()  # kt0 holds the phase name of t0
        if phase:
            by_phase[phase].add(seconds)
    picks = {phase: tuple(sorted(times)) for phase, times in by_phase.items()}
    return picks | {name: (seconds,) for name, seconds in by_field.items()}
