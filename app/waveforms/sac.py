"""What ObsPy leaves out of SAC: the footer of version 7, and the picks by name."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from demur.core.errors import InputError

HEADER = 632  # bytes
PICKS = ("a", "o", "f", *(f"t{n}" for n in range(10)))
VERSIONS = {
    np.array(version, f"{order}i4").tobytes(): order for version in (6, 7) for order in "<>"
}
# Version 7 repeats these after the samples, as the first of 22 numbers in double precision.
_FOOTER, _FOOTER_BYTES = ("delta", "b", "e", "o", "a", *PICKS[3:], "f"), 22 * 8
_VERSION, _SAMPLES, _CONTENT, _EVEN = 6, 9, 15, 35  # among the header's integers
_SPECTRA_AND_GRIDS = (2, 3, 51)


def split_footer(data: bytes) -> tuple[bytes, dict[str, float]]:
    """The file as ObsPy reads it, and the footer's values, if it has one."""
    order = VERSIONS[data[304:308]]
    integers = np.frombuffer(data, f"{order}i4", 40, offset=280).tolist()
    if not integers[_SAMPLES]:
        raise InputError("The SAC file has no samples.")
    if not integers[_EVEN] or integers[_CONTENT] in _SPECTRA_AND_GRIDS:
        raise InputError("The SAC file holds a spectrum or uneven samples. Give an even trace.")
    end = HEADER + 4 * integers[_SAMPLES]
    if integers[_VERSION] == 6 or len(data) != end + _FOOTER_BYTES:
        return data, {}
    values = np.frombuffer(data, f"{order}f8", len(_FOOTER), offset=end).tolist()
    return data[:end], dict(zip(_FOOTER, values, strict=True))


def precise(header: Mapping[str, Any], footer: dict[str, float]) -> dict[str, Any]:
    """A program of version 6 may have changed the header alone, which then counts."""
    agreeing = {k: v for k, v in footer.items() if k in header and np.float32(v) == header[k]}
    return {**header, **agreeing}


def picks_of(header: Mapping[str, Any]) -> dict[str, tuple[float, ...]]:
    """Seconds after the first sample, by header field and by phase name. P, p and pP all differ."""
    zero = float(header.get("b", 0))
    fields = {name: float(header[name]) - zero for name in PICKS if name in header}
    phases = defaultdict(set)
    for name, seconds in fields.items():
        phases[str(header.get(f"k{name}", "")).strip()].add(seconds)
    named = {phase: tuple(sorted(times)) for phase, times in phases.items() if phase}
    return named | {name: (seconds,) for name, seconds in fields.items()}
