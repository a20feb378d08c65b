"""Free text: telling it from categories and identifiers, and cutting it into terms."""

import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

_PROBED, _LEAST_DISTINCT = 500, 20
# A run of letters that is no part of a code, or one sign of a script that parts no words.
WORD = re.compile(r"[\u0e00-\u0eff\u2e80-\U0010ffff]|(?<![\w@/])[^\W\d_]+(?![\w@])")
_PERSONAL = re.compile(
    r"((full|first|last|sur|nick|user|customer|client|patient|passenger|employee|contact|"
    r"applicant|student|person)[_ .-]?)?name|.*(address|e-?mail|phone|url|agent)",
    re.IGNORECASE,
)

Texts = Sequence[str | None]


def is_free_text(name: str, values: Sequence[Any]) -> bool:
    """Whether cells seldom repeat and hold several words, other than names and addresses."""
    texts = [value for value in values if isinstance(value, str) and value.strip()]
    distinct = list(dict.fromkeys(texts))
    if len(distinct) < _LEAST_DISTINCT:
        return False
    words = np.mean([len(WORD.findall(text)) for text in distinct[:_PROBED]])
    if words >= 10:  # sentences are no categories, however often they were copied
        return len(distinct) > len(texts) / 20
    capitalised = np.mean([text.istitle() for text in distinct[:_PROBED]]) > 0.9
    enough = words >= (3.5 if capitalised else 1.8) and len(distinct) > len(texts) / 2
    return bool(enough and not _PERSONAL.fullmatch(name.strip()))


def cell_of(text: str) -> float:
    """Below every category's code, and equal for equal texts, so that copies can be found."""
    return -2.0 - zlib.crc32(text.strip().encode(errors="replace"))
