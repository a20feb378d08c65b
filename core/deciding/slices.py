"""Part rows by a column's values, so that each part can be measured by itself."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from demur.core.arrays import Flags
from demur.core.data.cells import as_days, as_number, as_text, date_text, is_missing
from demur.core.deciding.quality import Quality

_MOST_VALUES = 30  # the rarer ones are pooled
_FEW_AMOUNTS, _STRETCHES = 12, 5
EMPTY, OTHERS = "(empty)", "(others)"


def slices_of(values: list[Any]) -> dict[str, Flags]:
    """By each slice's name, its rows. Many numbers or dates are cut into fifths."""
    texts = [None if is_missing(value) else as_text(value).strip() for value in values]
    counts = Counter(text for text in texts if text is not None)
    names = _by_amount(counts) or _by_value(counts)
    places = {name: k for k, name in enumerate(dict.fromkeys([*names.values(), EMPTY]))}
    codes = np.array([places[EMPTY if text is None else names[text]] for text in texts])
    return {name: codes == k for name, k in places.items() if k in codes}


def _by_value(counts: Counter[str]) -> dict[str, str]:
    ranked = [text for text, _ in counts.most_common()]
    return {text: text if k < _MOST_VALUES else OTHERS for k, text in enumerate(ranked)}


def _by_amount(counts: Counter[str]) -> dict[str, str] | None:
    for read, show in ((as_number, "{:.7g}".format), (as_days, date_text)):
        amounts = {text: amount for text in counts if (amount := read(text)) is not None}
        if not amounts or len(amounts) < len(counts):
            continue
        rising = sorted(amounts, key=amounts.__getitem__)
        if len(rising) <= _FEW_AMOUNTS:
            return {text: text for text in rising}
        before = np.cumsum([0, *(counts[text] for text in rising)])
        cuts = np.unique(np.searchsorted(before, np.linspace(0, before[-1], _STRETCHES + 1)))
        names: dict[str, str] = {}
        for first, end in pairwise(cuts.tolist()):
            ends = dict.fromkeys(show(amounts[rising[k]]) for k in (first, end - 1))
            names |= dict.fromkeys(rising[first:end], " to ".join(ends))
        return names
    return None


def watched_classes(quality: Quality) -> list[str]:
    """The few whose misses a table of slices has room for: those that are missed most often."""
    present = [name for name, own in quality.classes.items() if own.rows]
    return sorted(present, key=lambda name: -(quality.classes[name].miss_rate or 0))[:3]
