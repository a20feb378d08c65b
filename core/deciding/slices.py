"""Part rows by a column's values, so that each part can be measured by itself."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from demur.core.arrays import Flags
from demur.core.data.cells import as_number, as_text, is_missing
from demur.core.data.kinds.date import as_days, date_text
from demur.core.deciding.quality import Quality

EMPTY = "(empty)"
OTHERS = "(others)"
# These keep a table of slices short enough to read.
_MOST_CATEGORIES = 30
_MOST_SINGLE_AMOUNTS = 12
_STRETCHES = 5
_WATCHED_CLASSES = 3


def slices_of(values: list[Any]) -> dict[str, Flags]:
    """Return each slice's name and a mask of its rows.

    Many numbers or dates are cut into fifths, and rare categories share one slice.
    """
    texts = [None if is_missing(value) else as_text(value).strip() for value in values]
    counts = Counter(text for text in texts if text is not None)
    slice_of_text = (
        _by_amount(counts, as_number, "{:.7g}".format)
        or _by_amount(counts, as_days, date_text)
        or _by_category(counts)
    )
    names = dict.fromkeys([*slice_of_text.values(), EMPTY])
    code_of_name = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of_name[EMPTY if t is None else slice_of_text[t]] for t in texts])
    return {name: codes == code for name, code in code_of_name.items() if code in codes}


def _by_category(counts: Counter[str]) -> dict[str, str]:
    """Return the slice of each text: its own if it is among the commonest, and else OTHERS."""
    ranked = [text for text, _ in counts.most_common()]
    return {text: text if rank < _MOST_CATEGORIES else OTHERS for rank, text in enumerate(ranked)}


def _by_amount(
    counts: Counter[str], read: Callable[[str], float | None], show: Callable[[float], str]
) -> dict[str, str] | None:
    """Return the slice of each text, in rising order, or None unless `read` can read them all."""
    amounts = {}
    for text in counts:
        amount = read(text)
        if amount is None:
            return None
        amounts[text] = amount
    rising = sorted(amounts, key=amounts.__getitem__)
    if len(rising) <= _MOST_SINGLE_AMOUNTS:
        return {text: text for text in rising}

    rows_before = np.cumsum([0, *(counts[text] for text in rising)])
    cuts = np.unique(np.searchsorted(rows_before, np.linspace(0, rows_before[-1], _STRETCHES + 1)))
    slice_of_text: dict[str, str] = {}
    for start, stop in pairwise(cuts.tolist()):
        lowest, highest = show(amounts[rising[start]]), show(amounts[rising[stop - 1]])
        name = lowest if lowest == highest else f"{lowest} to {highest}"
        slice_of_text |= dict.fromkeys(rising[start:stop], name)
    return slice_of_text


def watched_classes(quality: Quality) -> list[str]:
    """Return the few classes that are missed most often, for which a table of slices has room."""
    present = [key for key, of_class in quality.classes.items() if of_class.rows]
    return sorted(present, key=lambda key: -(quality.classes[key].miss_rate or 0))[
        :_WATCHED_CLASSES
    ]
